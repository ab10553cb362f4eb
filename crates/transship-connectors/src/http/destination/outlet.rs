//! One stream of one account: its requests, and its part of the ledger.

use parking_lot::Mutex;
use std::sync::OnceLock;
use transship_core::{Error, Observer, Result};

use super::Api;
use super::account::Account;
use super::book::{Book, Draft, Entry, Record};
use super::request::values_of;
use super::route::{Form, NEW_ID, Route};
use crate::files::{Location, locate};
use crate::http::client::Client;
use crate::http::json::{Json, plain, quoted};
use crate::http::template::Values;

pub struct Outlet<'a> {
    pub client: &'a Client,
    pub route: &'a Route,
    pub observer: Option<&'a dyn Observer>,
    pub book: Book,
    /// The columns of its key.
    pub key: Vec<String>,
    /// Those of the rows in hand.
    pub columns: Vec<String>,
    pub files: Option<Location>,
    /// Whether a record is of no use without its id.
    pub needs_id: bool,
    /// The values of a record that is known to be there, and whether `find` finds it.
    pub witness: OnceLock<Values>,
    pub finds_witness: OnceLock<Result<bool>>,
    /// Held while a batch of an earlier run is settled, since each of its rows leads to it.
    pub recovering: Mutex<()>,
}

impl Api {
    pub(super) fn outlet(&self, account: &Account, stream: &str) -> Result<Outlet<'_>> {
        let route = self.route(stream)?;
        let files = route.upload.as_ref().map(|upload| locate(&self.context.connection(&upload.from), &self.context));
        Ok(Outlet {
            client: &self.client,
            route,
            observer: None,
            book: account.book(&route.name)?,
            key: account.keys()?.remove(&route.name).unwrap_or_default(),
            columns: Vec::new(),
            files: files.transpose()?,
            needs_id: route.uses_id(),
            witness: OnceLock::new(),
            finds_witness: OnceLock::new(),
            recovering: Mutex::default(),
        })
    }
}

impl Outlet<'_> {
    /// Whether a new record is PUT at its own key, so that sending it again only changes it.
    pub fn puts_at_key(&self) -> bool {
        let Route { create, batch, .. } = self.route;
        let keyed_by = super::route::names_in(batch.iter().flat_map(|batch| &batch.keyed_by));
        let named: Vec<&str> = create.address().chain(keyed_by).collect();
        let is_named = |column: &String| named.iter().any(|name| name.eq_ignore_ascii_case(column));
        create.method == reqwest::Method::PUT
            && self.route.keeps_key
            && !self.key.is_empty()
            && self.key.iter().all(is_named)
    }

    pub fn can_update(&self) -> bool {
        self.route.update.is_some() || self.puts_at_key()
    }

    pub fn record(&self, draft: &Draft, id: Option<String>) -> Result<Record> {
        let own_key = || match &self.key[..] {
            [column] => values_of(&draft.row, [column.as_str()]).map(|mut values| values.pop().map(|(_, value)| value)),
            _ => Ok(Some(quoted(&draft.key))),
        };
        Ok(Record {
            id: if self.route.keeps_key { own_key()? } else { id },
            content: draft.content.clone(),
            stands_for: draft.stands_for.clone(),
            is_leaving: false,
            origin: draft.origin.clone(),
            values: values_of(&draft.row, self.route.kept())?,
        })
    }

    /// Whether all that the request needs was kept with the record.
    pub fn can_fill(&self, form: &Form, record: &Record) -> bool {
        form.placeholders()
            .all(|name| if name == NEW_ID { record.id.is_some() } else { record.values.contains_key(name) })
    }

    pub fn settle(&self, key: &str, id: Option<&str>) -> Result<()> {
        let not_in_doubt = || Error::usage(format!("the row {key} of {} is not in doubt", self.route.name));
        let intent = self.book.entry(key)?.intent.ok_or_else(not_in_doubt)?;
        // An id is sent in the type that the API's others have.
        let is_text = self.book.some_records(1)?.iter().flat_map(|record| &record.id).any(|id| plain(id) != *id);
        let is_number = |id: &str| id.bytes().all(|byte| byte.is_ascii_digit()) && Json::parse(id).is_ok();
        let id = id.map(|id| if is_number(id) && !is_text { id.to_owned() } else { quoted(id) });
        let record = id.map(|id| self.record(&intent.draft, Some(id))).transpose()?;
        self.book.put(&[(key, Entry { record, ..Entry::default() })]).and_then(|()| self.book.0.sync())
    }
}
