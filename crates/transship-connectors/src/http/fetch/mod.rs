//! Downloads the files that rows link to, with the token and within the rate of the API that gave the rows.

mod options;
mod signed;

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use reqwest::StatusCode;
use transship_core::{Error, Result, Source};
use url::{Origin, Url};

pub use self::options::{Attachment, OnMissing};
pub use self::signed::Unsigned;
use super::JsonPath;
use super::client::{Client, Failure, Outcome, Reply, Request};
use super::json::Json;
use super::source::ApiSource;
pub use super::source::document;
use crate::Connection;

/// Fewer than for rows, since the next run tries again.
const RETRIES: u64 = 5;
/// Once so many files in a row have failed at one origin, each is tried only once.
const OUTAGE: u32 = 32;
/// Stands in for the API of rows that have none. No link leads there.
const NO_API: &str = "https://links.invalid/";

/// It blocks, like the client.
pub struct Fetcher {
    api: Option<Arc<ApiSource>>,
    client: Client,
    /// Whether the project makes the links, which then take the connection's `params` like its other requests.
    makes_links: bool,
    failures: Mutex<HashMap<Origin, u32>>,
}

/// The last part of a link's path.
pub fn last_name(url: &Url) -> String {
    let last = url.path().rsplit('/').find(|part| !part.is_empty()).unwrap_or_default();
    percent_decode_str(last).decode_utf8_lossy().into_owned()
}

/// Whether a new link might be accepted where this one was refused.
pub fn may_have_expired(url: &Url, failure: &Failure) -> bool {
    let Failure::Refused(status, _) = failure else { return false };
    let has_token = url.query().is_some() || url.path().split(['/', '.']).any(|part| part.len() >= 32);
    matches!(status.as_u16(), 401 | 403 | 410) || (matches!(status.as_u16(), 400 | 404) && has_token)
}

impl Fetcher {
    /// If `source` is no API, links must be whole URLs, and are sent no credentials.
    pub fn new(source: Arc<dyn Source>, options: &Attachment) -> Result<Self> {
        let api = (source as Arc<dyn Any + Send + Sync>).downcast::<ApiSource>().ok();
        let (client, retries) = match &api {
            Some(api) => (api.client.clone(), api.connection.retries),
            None => (Client::new(&Connection::new(NO_API), None)?, None),
        };
        let client = client.for_links(&options.allow).with_retries(retries.unwrap_or(RETRIES));
        Ok(Self { api, client, makes_links: options.get.is_some(), failures: Mutex::default() })
    }

    pub fn has_api(&self) -> bool {
        self.api.is_some()
    }

    pub fn concurrency(&self) -> usize {
        self.client.concurrency
    }

    /// A link in a row that starts with a slash starts from the host. A path in the project never does.
    pub fn address(&self, link: &str, is_from_row: bool) -> Result<Url> {
        let url = match Url::parse(link) {
            Err(url::ParseError::RelativeUrlWithoutBase) if !self.has_api() => {
                return Err(Error::data(
                    "the link is no whole URL, and `from` names no folder or API that it starts from",
                ));
            }
            Err(url::ParseError::RelativeUrlWithoutBase) if is_from_row && link.starts_with('/') => {
                self.client.base.join(link).ok()
            }
            Err(url::ParseError::RelativeUrlWithoutBase) => self.client.resolve(link).ok(),
            parsed => parsed.ok(),
        };
        let url = url.filter(|url| ["http", "https"].contains(&url.scheme()));
        url.ok_or_else(|| Error::data("the link is not an https:// or http:// URL"))
    }

    /// Hands `read` the reply that has the file.
    pub fn download<T>(&self, url: &Url, read: impl Fn(Reply) -> Outcome<T>) -> Outcome<T> {
        let is_down = self.failures.lock().get(&url.origin()).is_some_and(|count| *count >= OUTAGE);
        let hasty = is_down.then(|| self.client.with_retries(0));
        let request = Request::get(if self.makes_links { self.client.with_params(url.clone()) } else { url.clone() });
        let outcome = hasty.as_ref().unwrap_or(&self.client).call(&request, |reply| {
            let error = || Error::system(format!("{} answered {} in place of the file", reply.label, reply.status));
            match reply.status {
                StatusCode::OK | StatusCode::NON_AUTHORITATIVE_INFORMATION => read(reply),
                StatusCode::ACCEPTED => Err(Failure::Passing(error())),
                _ => Err(error().into()),
            }
        });
        match outcome {
            Err(Failure::Passing(_)) => *self.failures.lock().entry(url.origin()).or_default() += 1,
            _ => drop(self.failures.lock().remove(&url.origin())),
        }
        outcome
    }

    /// The JSON rows that a request for one of `stream` gives. They may be wrapped like those of its list, or not at all.
    pub fn rows_at(&self, stream: &str, path: &str) -> Result<Vec<String>> {
        let Some(api) = &self.api else { return Ok(Vec::new()) };
        let request = Request::get(api.client.with_params(api.client.resolve(path)?));
        let text = api.client.call(&request, |mut reply| document(&mut reply))?;
        let (json, whole) = (Json::parse(&text).map_err(Error::data)?, JsonPath::default());
        let own = api.connection.streams.get(stream).and_then(|endpoint| endpoint.rows.as_ref());
        let rows = own.or(api.connection.rows.as_ref()).and_then(|path| json.rows(path)).or_else(|| json.rows(&whole));
        Ok(rows.into_iter().flatten().map(str::to_owned).collect())
    }

    /// Hands `visit` the JSON rows that `stream` has now, until it wants no more.
    pub fn read_again(&self, stream: &str, visit: &mut dyn FnMut(&str) -> bool) -> Result<()> {
        self.api.iter().try_for_each(|api| api.read_again(stream, visit))
    }
}
