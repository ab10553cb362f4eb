//! Sends a file through an upload session, whose address is itself a secret and takes no credentials.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;
use transship_core::{Error, Result, Spooled};
use transship_formats::Stored;
use url::Url;

use super::Drive;
use super::graph::{self, Graph, ON_CONFLICT, parsed, unless};
use crate::Connection;
use crate::files::disk::OnPath;
use crate::files::storage::{NewFile, Stat};
use crate::http::client::{Client, Failure, Payload, Request, header};

/// It must be a multiple of 320 KiB.
const RANGE_BYTES: u64 = 16 * (320 << 10);
const BYTES: &str = "application/octet-stream";
/// How often a session may lapse, or be out of step, under one file.
const MOST_SETBACKS: usize = 5;
const CHANGED: [StatusCode; 2] = [StatusCode::CONFLICT, StatusCode::PRECONDITION_FAILED];

/// What the file must be for it to be written.
#[derive(Clone, Copy)]
pub enum Condition<'a> {
    Anything,
    Missing,
    Still(&'a Stat),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Session {
    upload_url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    next_expected_ranges: Vec<String>,
}

impl Drive {
    /// A client for a server that is sent no credentials.
    fn stranger(&self, url: &Url) -> Result<Arc<Client>> {
        let (origin, mut last) = (url.origin().ascii_serialization(), self.stranger.lock());
        if let Some(known) = last.as_ref().filter(|known| known.trusts(url)) {
            return Ok(known.clone());
        }
        let Connection { proxy, timeout, retries, mut tls, .. } = self.api.clone();
        (tls.cert_file, tls.key_file) = (None, None);
        let client = Client::new(&Connection { proxy, timeout, retries, tls, ..Connection::new(origin) }, None)?;
        Ok(last.insert(Arc::new(client)).clone())
    }

    /// False if the condition does not hold.
    pub(super) fn upload(&self, path: &Path, bytes: &dyn Stored, condition: Condition) -> Result<bool> {
        let on_conflict = if matches!(condition, Condition::Missing) { "fail" } else { "replace" };
        let mut request = match bytes.size() {
            // A session takes no empty range.
            0 => {
                let url = self.graph.at(path, &format!("/content?{ON_CONFLICT}={on_conflict}"))?;
                Request { method: Method::PUT, body: Some(Payload::of(BYTES, Vec::new())), ..Request::get(url) }
            }
            _ => {
                let body = json!({"item": {ON_CONFLICT: on_conflict}});
                Graph::request(Method::POST, self.graph.at(path, "/createUploadSession")?, &body)
            }
        };
        if let Condition::Still(stat) = condition {
            request.headers.extend([header("if-match", graph::revision(stat).1)?]);
        }
        let changed = if matches!(condition, Condition::Anything) { &[][..] } else { &CHANGED };
        if bytes.size() == 0 {
            return Ok(unless(changed, self.graph.client.call(&request, |_| Ok(())))?.is_some());
        }
        for _ in 0..MOST_SETBACKS {
            let Some(Session { upload_url }) = unless(changed, self.graph.client.call(&request, parsed))? else {
                return Ok(false);
            };
            let upload_url = Url::parse(&upload_url).map_err(|_| Error::system("an upload session has no URL"))?;
            match self.send(&upload_url, path, bytes, condition) {
                Err(Failure::Refused(StatusCode::NOT_FOUND, _)) => {}
                sent => {
                    let hide = |error: Error| error.rewritten(|text| without(&upload_url, text));
                    return Ok(unless(changed, sent).map_err(hide)? == Some(true));
                }
            }
        }
        Err(Error::system(format!("cannot write {}: its upload sessions keep lapsing", self.shown(path))))
    }

    fn send(&self, url: &Url, path: &Path, bytes: &dyn Stored, condition: Condition) -> Result<bool, Failure> {
        let (client, size) = (self.stranger(url)?, bytes.size());
        let (mut start, mut setbacks) = (0, 0);
        while start < size {
            let (end, mut range) = (size.min(start + RANGE_BYTES), Vec::new());
            bytes
                .read_from(start)
                .and_then(|own| own.take(end - start).read_to_end(&mut range))
                .on("write", self.shown(path))?;
            // `if-match` was tested only when the session began.
            if let (Condition::Still(stat), true) = (condition, end == size)
                && !self.is_still(path, stat)?
            {
                return Ok(false);
            }
            let mut request =
                Request { method: Method::PUT, body: Some(Payload::of(BYTES, range)), ..Request::get(url.clone()) };
            request.headers.extend([header("content-range", &format!("bytes {start}-{}/{size}", end - 1))?]);
            start = match client.call(&request, |reply| Ok(reply.status)) {
                Ok(StatusCode::ACCEPTED) if end == size => {
                    return Err(Error::system(format!("the server has not completed {}", self.shown(path))).into());
                }
                // The range has arrived before, and the reply to that was lost.
                Err(Failure::Refused(StatusCode::RANGE_NOT_SATISFIABLE, error)) if setbacks < MOST_SETBACKS => {
                    setbacks += 1;
                    let Status { next_expected_ranges } = client.call(&Request::get(url.clone()), parsed)?;
                    let next = next_expected_ranges.first().and_then(|range| range.split('-').next()?.parse().ok());
                    next.filter(|next| *next < size).ok_or(Failure::Refused(StatusCode::NOT_FOUND, error))?
                }
                sent => sent.map(|_| end)?,
            };
        }
        Ok(true)
    }
}

/// Takes a session's path and query out of a message.
fn without(url: &Url, text: &str) -> String {
    let secrets = [url.path(), url.query().unwrap_or_default()].map(super::address::decoded);
    secrets.iter().filter(|secret| secret.len() > 1).fold(text.to_owned(), |text, secret| text.replace(secret, "/***"))
}

/// A session must be told the size first, so the bytes wait in the encrypted spool.
pub struct Upload {
    pub drive: Arc<Drive>,
    pub path: PathBuf,
    pub bytes: Spooled,
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.push(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Upload {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.drive.upload(&self.path, &Arc::new(self.bytes), Condition::Anything).map(drop).map_err(io::Error::other)
    }
}
