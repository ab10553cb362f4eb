//! An export: it is started, asked about until it is done, and then downloaded like any page.

use std::time::{Duration, Instant};

use transship_core::{Error, Result};
use url::Url;

use super::options::Export;
use super::paging::Position;
use super::plan::{EXPORT, parts};
use super::receive::document;
use super::walk::Walk;
use crate::http::client::{Outcome, Reply, Request};
use crate::http::json::{Json, plain};
use crate::http::template::{fill_url, placeholders, whole};

const FAILED: [&str; 5] = ["failed", "error", "aborted", "canceled", "cancelled"];

impl Walk<'_> {
    /// `None` if none of the `replies`, the latest first, has a value for it.
    fn export_url(&self, template: &str, replies: &[&str], latest: &Reply) -> Result<Option<Url>> {
        let mut values = self.values.clone();
        for (_, name) in placeholders(template) {
            if let (EXPORT, path) = parts(name)? {
                let found = replies.iter().find_map(|reply| Json::parse(reply).ok()?.value(&path));
                let Some(found) = found else { return Ok(None) };
                values.insert(name.to_owned(), found.to_owned());
            }
        }
        match whole(template, &values) {
            Some(link) => latest.link(&plain(link)).map(Some),
            None => self.api.client.resolve(&fill_url(template, &values)?).map(Some),
        }
    }

    pub fn advance_export(&self, export: &Export, at: &Position) -> Outcome<Position> {
        let (client, request) = (&self.api.client, self.request(&Position::First)?);
        let Position::Export(first, url) = at else {
            return client.call(&request, |mut reply| {
                let first = document(&mut reply)?;
                let url = match &export.poll {
                    Some(poll) => self.export_url(poll, &[&first], &reply)?,
                    None => reply.header("location").map(|location| reply.link(location)).transpose()?,
                };
                let lacks = || {
                    Error::data(format!("the reply to {} does not say where to ask about the export", reply.label))
                        .hint("check the names in `export.poll`")
                };
                Ok(Position::Export(first, url.ok_or_else(lacks)?.into()))
            });
        };
        let poll = Request { headers: request.headers, ..Request::get(Url::parse(url).map_err(Error::system)?) };
        let (started, mut pause) = (Instant::now(), Duration::from_millis(200));
        let within = export.within.map_or(Duration::from_secs(2 * 3600), |within| within.0);
        loop {
            if let Some(download) = client.call(&poll, |reply| self.download_if_done(export, first, reply))? {
                return Ok(Position::Link(download.into()));
            }
            if started.elapsed() >= within {
                let waited = humantime::format_duration(within);
                return Err(Error::system(format!(
                    "the export at {} is not done after {waited}",
                    client.shown(&poll.url)
                ))
                .hint("check `export.status` and `export.done`, or raise `export.within`")
                .into());
            }
            std::thread::sleep(export.every.map_or(pause, |every| every.0));
            pause = pause.mul_f32(1.5).min(Duration::from_secs(10));
        }
    }

    fn download_if_done(&self, export: &Export, first: &str, mut reply: Reply) -> Outcome<Option<Url>> {
        let latest = document(&mut reply)?;
        let download = || self.export_url(&export.download, &[&latest, first], &reply);
        let Some(path) = &export.status else { return Ok(download()?) };
        let state = Json::parse(&latest).ok().and_then(|json| json.value(path)).map(plain);
        let fault = |what: &str| {
            let said = self.api.client.quote(latest.as_bytes());
            Err(Error::data(format!("the export at {} {what}: {said}", self.api.client.shown(&reply.url))).into())
        };
        let is_state = |own: &str| state.as_ref().is_some_and(|state| state.eq_ignore_ascii_case(own));
        if export.done.iter().any(|done| is_state(done)) {
            return download()?
                .map_or_else(|| fault("is done, but has no value for `export.download`"), |url| Ok(Some(url)));
        }
        match state {
            None if reply.status != 202 => fault(&format!("has no state at {path}")),
            _ if export.failed.iter().map(String::as_str).chain(FAILED).any(is_state) => fault("has failed"),
            _ => Ok(None),
        }
    }
}
