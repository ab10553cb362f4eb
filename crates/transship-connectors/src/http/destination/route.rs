//! A stream's options for writing, checked and completed with the connection's.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use reqwest::Method;
use transship_core::{Error, Place, Result};

use super::options::{Batch, Call, Upload};
use crate::Connection;
use crate::http::client::header;
use crate::http::template::{Body, columns};
use crate::http::{Endpoint, JsonPath};

/// The placeholders that no column fills.
pub const NEW_ID: &str = "new_id";
pub const RECORDS: &str = "records";
pub const INDEX: &str = "index";
pub const FILE: &str = "file";

const MOST_BATCH: u64 = 10_000;

/// A request with placeholders.
#[derive(Clone)]
pub struct Form {
    pub method: Method,
    pub path: String,
    pub call: Call,
}

pub struct Route {
    pub name: String,
    pub create: Form,
    pub find: Option<Form>,
    pub read: Option<Form>,
    pub update: Option<Form>,
    pub undo: Option<Form>,
    pub goes_with_parent: bool,
    pub new_id: Option<JsonPath>,
    pub keeps_key: bool,
    pub is_repeatable: bool,
    /// The header, and how long the API remembers a key.
    pub idempotency: Option<(String, Duration)>,
    pub settle: Duration,
    pub batch: Option<Batch>,
    pub upload: Option<Upload>,
    /// Where the API's lists have their rows.
    pub rows: Option<JsonPath>,
}

pub fn names_in<'a>(texts: impl IntoIterator<Item = &'a String>) -> impl Iterator<Item = &'a str> {
    texts.into_iter().flat_map(|text| columns(text)).map(|(_, name)| name)
}

impl Form {
    fn new(setting: &str, call: &Call, connection: &Connection) -> Result<Self> {
        let Call { get, post, put, patch, delete, .. } = call;
        let ways = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
        let mut ways =
            ways.into_iter().zip([get, post, put, patch, delete]).filter_map(|(way, path)| Some((way, path.clone()?)));
        let (Some((method, path)), None) = (ways.next(), ways.next()) else {
            return Err(Error::usage(format!("{setting} takes one of `get`, `post`, `put`, `patch` and `delete`")));
        };
        call.headers.iter().try_for_each(|(name, value)| header(name, value).map(drop))?;
        let params = connection.params.clone().into_iter().chain(call.params.clone()).collect();
        Ok(Self { method, path, call: Call { params, ..call.clone() } })
    }

    /// The placeholders that say where it goes.
    pub fn address(&self) -> impl Iterator<Item = &str> {
        names_in([&self.path].into_iter().chain(self.call.params.values()))
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &str> {
        let Call { headers, conditions, body, .. } = &self.call;
        let others = headers.values().chain(conditions.values()).chain(body.iter().flat_map(Body::texts));
        self.address().chain(names_in(others))
    }
}

impl Route {
    fn new(name: &str, own: &Endpoint, connection: &Connection) -> Result<Self> {
        let form = |setting, call: Option<&Call>| call.map(|call| Form::new(setting, call, connection)).transpose();
        let Endpoint { post, put, params, headers, body, .. } = own.clone();
        let create = Form::new("a stream", &Call { post, put, params, headers, body, ..Call::default() }, connection)
            .map_err(|error| {
            if own.post.is_some() && own.put.is_some() {
                Error::usage("a stream takes either `post` or `put`")
            } else {
                error
            }
        })?;
        let expiry = connection.idempotency_expiry.map_or(Duration::from_secs(24 * 3600), |span| span.0);
        let idempotency = own.idempotency_header.as_ref().or(connection.idempotency_header.as_ref());
        idempotency.iter().try_for_each(|name| header(name, "").map(drop))?;
        let route = Self {
            name: name.to_owned(),
            create,
            find: form("`find`", own.find.as_ref())?,
            read: form("`read`", own.read.as_ref())?,
            update: form("`update`", own.update.as_ref())?,
            undo: form("`undo`", own.undo.as_ref().filter(|undo| !undo.with_parent))?,
            goes_with_parent: own.undo.as_ref().is_some_and(|undo| undo.with_parent),
            new_id: own.new_id.clone().or(connection.new_id.clone()).filter(|_| !own.keeps_key),
            keeps_key: own.keeps_key,
            is_repeatable: own.repeatable,
            idempotency: idempotency.map(|name| (name.clone(), expiry)),
            settle: connection.settle.map_or(Duration::from_secs(3), |span| span.0),
            batch: own.batch.clone(),
            upload: own.upload.clone(),
            rows: own.rows.clone().or(connection.rows.clone()),
        };
        route.check().map(|()| route)
    }

    fn check(&self) -> Result<()> {
        let Self { create, batch, upload, .. } = self;
        let names =
            |body: Option<&Body>, wanted| names_in(body.into_iter().flat_map(Body::texts)).any(|own| own == wanted);
        let asks =
            |form: &Option<Form>| form.as_ref().is_none_or(|form| [Method::GET, Method::POST].contains(&form.method));
        let changes = |form: &Option<Form>| form.as_ref().is_none_or(|form| form.method != Method::GET);
        let is_about_one = |form: &Form| form.placeholders().next().is_some();
        let rules = [
            (self.uses_id() && !self.has_ids(), "{new_id} needs `new_id`, such as `$.id`, or `keeps_key: true`"),
            (
                create.placeholders().chain(self.find.iter().flat_map(Form::placeholders)).any(|name| name == NEW_ID),
                "a new record and its `find` have no {new_id} yet",
            ),
            (!asks(&self.find) || !asks(&self.read), "`find` and `read` take `get` or `post`"),
            (!changes(&self.update) || !changes(&self.undo), "`update` and `undo` cannot use `get`"),
            (
                !self.later_forms().all(is_about_one),
                "`find`, `read`, `update` and `undo` must name their record, with {new_id} or a {column}",
            ),
            (batch.is_some() && upload.is_some(), "a `batch` cannot `upload` files"),
            (
                batch.iter().any(|batch| !(1..=MOST_BATCH).contains(&batch.size.unwrap_or(1))),
                "a batch's `size` is from 1 to 10000",
            ),
            (
                batch.iter().any(|batch| batch.body.is_some() && !names(batch.body.as_ref(), RECORDS)),
                "a batch's `body` needs \"{records}\"",
            ),
            (
                upload.iter().any(|upload| upload.from.is_empty() || upload.file.is_empty()),
                "an `upload` needs `from` and `file`",
            ),
            (
                upload.iter().any(|upload| upload.base64 && upload.field.is_some()),
                "an `upload` takes either `field` or `base64`",
            ),
            (
                upload.iter().any(|upload| upload.base64 && !names(create.call.body.as_ref(), FILE)),
                "an `upload` in `base64` needs a `body` with \"{file}\"",
            ),
            (
                upload.iter().any(|upload| !upload.base64 && upload.field.is_none() && create.call.body.is_some()),
                "an `upload` beside a `body` needs `field` or `base64`",
            ),
        ];
        rules.iter().find(|(is_broken, _)| *is_broken).map_or(Ok(()), |(_, rule)| Err(Error::usage(rule)))
    }

    pub fn place(&self) -> Place {
        Place::source(format!("stream {:?}", self.name))
    }

    pub fn later_forms(&self) -> impl Iterator<Item = &Form> {
        [&self.find, &self.read, &self.update, &self.undo].into_iter().flatten()
    }

    pub fn uses_id(&self) -> bool {
        self.later_forms().flat_map(Form::placeholders).any(|name| name == NEW_ID)
    }

    pub fn has_ids(&self) -> bool {
        self.new_id.is_some() || self.keeps_key
    }

    /// Whether `name` is filled by other means than a column.
    pub fn provides(&self, name: &str) -> bool {
        let is_encoded = self.upload.as_ref().is_some_and(|upload| upload.base64);
        name == NEW_ID || (name == FILE && is_encoded)
    }

    /// Whether a new record is sent its whole row.
    pub fn sends_rows(&self) -> bool {
        self.create.call.body.is_none() && self.upload.as_ref().is_none_or(|upload| upload.field.is_some())
    }

    /// The placeholders of what is sent for a row, new or changed.
    pub fn sent(&self) -> impl Iterator<Item = &str> {
        let of_file =
            self.upload.iter().flat_map(|own| [&own.file].into_iter().chain(&own.name).chain(&own.media_type));
        let of_batch = self.batch.iter().flat_map(|own| {
            names_in(own.params.values().chain(own.params.keys()))
                .filter(|name| *name != INDEX)
                .chain(names_in(&own.keyed_by))
        });
        let forms = [&self.create].into_iter().chain(&self.update).flat_map(Form::placeholders);
        forms.chain(names_in(of_file)).chain(of_batch).filter(|name| !self.provides(name))
    }

    /// The placeholders that a whole batch has in common.
    pub fn shared(&self) -> impl Iterator<Item = &str> {
        let around = self.batch.iter().flat_map(|batch| &batch.body).flat_map(Body::texts);
        let around = names_in(around).filter(|name| *name != RECORDS);
        self.create.address().chain(names_in(self.create.call.headers.values())).chain(around)
    }

    /// The placeholders whose values are kept with a record, since its row may be gone when they are needed.
    pub fn kept(&self) -> impl Iterator<Item = &str> {
        [&self.find, &self.read, &self.undo]
            .into_iter()
            .flatten()
            .flat_map(Form::placeholders)
            .filter(|name| *name != NEW_ID)
    }
}

/// The streams that can be written. Without `streams`, rows are posted to the URL itself.
pub fn routes(connection: &Connection) -> Result<IndexMap<String, Arc<Route>>> {
    let mut endpoints = connection.streams.clone();
    if endpoints.is_empty() {
        endpoints.insert("rows".to_owned(), Endpoint { post: Some(String::new()), ..Endpoint::default() });
    }
    let one = |(name, own): (&String, &Endpoint)| {
        let route =
            Route::new(name, own, connection).map_err(|error| error.at(Place::source(format!("stream {name:?}"))));
        route.map(|route| (name.clone(), Arc::new(route)))
    };
    endpoints.iter().filter(|(_, own)| own.post.is_some() || own.put.is_some()).map(one).collect()
}
