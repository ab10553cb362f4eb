//! Checks an API's streams, and finds which hangs on which.

use reqwest::Method;
use transship_core::{Error, Place, Result, names};
use transship_formats::{FileName, Format};

use super::options::{Carrier, Endpoint};
use super::paging::Paging;
use crate::Connection;
use crate::http::JsonPath;
use crate::http::client::{Client, header};
use crate::http::template::{Body, placeholders};

/// In an export's paths, this stands for the server's last word on it.
pub const EXPORT: &str = "export";

#[derive(Debug)]
pub struct Plan {
    pub name: String,
    /// With the connection's `params` and `rows` where it has none of its own.
    pub endpoint: Endpoint,
    pub method: Method,
    pub path: String,
    pub paging: Paging,
    pub format: Option<Format>,
    pub parent: Option<usize>,
    /// The placeholders without which no request can be made.
    pub required: Vec<String>,
    /// The placeholders that are filled from its parent's rows, for itself or for its descendants.
    pub wanted: Vec<(String, JsonPath)>,
    pub has_children: bool,
}

/// A placeholder's stream, and the path within that stream's rows.
pub fn parts(placeholder: &str) -> Result<(&str, JsonPath)> {
    let (stream, path) = placeholder.split_once('.').unwrap_or_default();
    let path = path.to_owned().try_into().map_err(|_| Error::usage(format!("{{{placeholder}}} names no column")))?;
    Ok((stream, path))
}

fn all_placeholders<'a>(texts: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    texts.into_iter().flat_map(|text| placeholders(text)).map(|(_, name)| name.to_owned()).collect()
}

impl Plan {
    fn new(name: &str, own: &Endpoint, connection: &Connection, client: &Client) -> Result<Self> {
        let (method, path) = match (&own.get, &own.post) {
            // Beside `get`, `post` and its `body` are for writing.
            (Some(path), post) if own.body.is_none() || post.is_some() || own.put.is_some() => {
                (Method::GET, path.clone())
            }
            (Some(_), _) => return Err(Error::usage("a `body` needs `post`")),
            (None, Some(path)) => (Method::POST, path.clone()),
            _ => return Err(Error::usage("an API's stream is read with `get` or `post`")),
        };
        let mut endpoint = Endpoint { body: own.body.clone().filter(|_| own.get.is_none()), ..own.clone() };
        if client.trusts(&client.resolve(&path)?) {
            endpoint.params = connection.params.clone().into_iter().chain(endpoint.params).collect();
        }
        // The connection's settings are about its lists, and not about the files that it exports.
        let inherits = own.export.is_none();
        endpoint.rows = endpoint.rows.or(connection.rows.clone().filter(|_| inherits));
        let paging = Paging::of(own.paginate.as_ref().or(connection.paginate.as_ref().filter(|_| inherits)))?;
        let texts =
            endpoint.params.values().chain(own.headers.values()).chain(endpoint.body.iter().flat_map(Body::texts));
        let plan = Self {
            name: name.to_owned(),
            required: all_placeholders(texts.chain([&path])),
            format: own.format.or(connection.format),
            endpoint,
            method,
            path,
            paging,
            parent: None,
            wanted: Vec::new(),
            has_children: false,
        };
        plan.check().map(|()| plan)
    }

    fn check(&self) -> Result<()> {
        let Endpoint { cursor, export, ignore, key, headers, body, .. } = &self.endpoint;
        headers.iter().try_for_each(|(name, value)| header(name, value).map(drop))?;
        let carriers = [cursor.as_ref().and_then(|cursor| cursor.carrier), self.paging.options.carrier];
        let rules = [
            (cursor.as_ref().is_some_and(|cursor| cursor.param.is_empty()), "a `cursor` needs `param`"),
            (export.as_ref().is_some_and(|export| export.download.is_empty()), "an `export` needs `download`"),
            (carriers.contains(&Some(Carrier::Body)) && body.is_none(), "`in: body` needs a `body`"),
            (
                ignore.iter().any(|status| !matches!(status.parse(), Ok(400..500))),
                "`ignore` takes statuses from 400 to 499",
            ),
            (
                cursor.as_ref().is_some_and(|cursor| cursor.column.is_some() == cursor.clock),
                "a `cursor` takes either `column` or `clock: true`",
            ),
            (
                cursor.as_ref().is_some_and(|cursor| cursor.clock) && key.is_empty(),
                "a cursor that follows the clock needs a `key`, to know the rows that it reads again",
            ),
            (
                cursor.iter().flat_map(|cursor| &cursor.template).any(|template| !template.contains("{value}")),
                "a cursor's `template` needs {value}",
            ),
            (
                export.as_ref().is_some_and(|export| export.status.is_some() == export.done.is_empty()),
                "an export's `status` and `done` go together",
            ),
            (export.is_some() && !self.paging.follows_links(), "an export's pages can follow each other only by links"),
        ];
        rules.iter().find(|(is_broken, _)| *is_broken).map_or(Ok(()), |(_, rule)| Err(Error::usage(rule)))
    }

    pub fn place(&self) -> Place {
        Place::source(format!("stream {:?}", self.name))
    }

    /// Those that other streams fill.
    fn placeholders(&self) -> Vec<String> {
        let of_export = self.endpoint.export.iter().flat_map(|export| export.poll.iter().chain([&export.download]));
        let mut all = all_placeholders(of_export);
        all.retain(|name| name.split('.').next() != Some(EXPORT));
        [all, self.required.clone(), all_placeholders(self.endpoint.add.values())].concat()
    }
}

/// Each stream's ancestors, the nearest first. Its parent is the lowest of the streams that it names.
fn ancestors(at: usize, named: &[Vec<usize>], depth: usize) -> Result<Vec<usize>> {
    if depth > 8 {
        return Err(Error::usage("the stream hangs on itself, or on more than 8 levels of others"));
    }
    let mut longest = Vec::new();
    for parent in &named[at] {
        let line = [vec![*parent], ancestors(*parent, named, depth + 1)?].concat();
        longest = std::cmp::max_by_key(longest, line, Vec::len);
    }
    match named[at].iter().all(|other| longest.contains(other)) {
        true => Ok(longest),
        false => Err(Error::usage("a request can name only its parent stream and that stream's own ancestors")),
    }
}

/// Without `streams`, the URL itself is the one stream.
pub fn plan(connection: &Connection, client: &Client) -> Result<Vec<Plan>> {
    let mut endpoints = connection.streams.clone();
    if endpoints.is_empty() {
        let shown = client.shown(&client.base);
        let last = shown.split('/').skip(3).filter(|part| !part.is_empty()).last().unwrap_or("rows");
        endpoints.insert(
            FileName::parse(last).stem.to_owned(),
            Endpoint { get: Some(String::new()), ..Endpoint::default() },
        );
    }
    let one = |(name, own): (&String, &Endpoint)| {
        Plan::new(name, own, connection, client).map_err(|error| error.at(Place::source(format!("stream {name:?}"))))
    };
    let mut plans = endpoints.iter().map(one).collect::<Result<Vec<_>>>()?;
    let source_of = |placeholder: &String| {
        let (stream, path) = parts(placeholder)?;
        let missing = || {
            Error::usage(format!("{{{placeholder}}} names no stream of this connection"))
                .hint(names::suggest(stream, &endpoints.keys().collect::<Vec<_>>()))
        };
        Ok((endpoints.get_index_of(stream).ok_or_else(missing)?, (placeholder.clone(), path)))
    };
    let uses = |plan: &Plan| {
        plan.placeholders().iter().map(source_of).collect::<Result<Vec<_>>>().map_err(|error| error.at(plan.place()))
    };
    let used = plans.iter().map(uses).collect::<Result<Vec<_>>>()?;
    let distinct =
        |own: &Vec<(usize, _)>| (0..plans.len()).filter(|at| own.iter().any(|(from, _)| from == at)).collect();
    let named: Vec<Vec<usize>> = used.iter().map(distinct).collect();
    for (at, used) in used.into_iter().enumerate() {
        let line = [vec![at], ancestors(at, &named, 0).map_err(|error| error.at(plans[at].place()))?].concat();
        for (&child, &parent) in line.iter().zip(&line[1..]) {
            (plans[child].parent, plans[parent].has_children) = (Some(parent), true);
            plans[child].wanted.extend(used.iter().filter(|(from, _)| *from == parent).map(|(_, own)| own.clone()));
        }
    }
    Ok(plans)
}
