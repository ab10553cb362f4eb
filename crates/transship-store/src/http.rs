//! Short JSON calls to one server, which follow no redirect, so that a credential stays with its origin.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use reqwest::blocking::Client;
use reqwest::header::HeaderMap;
use reqwest::{Certificate, Method, StatusCode, Url, redirect};
use serde_json::Value;
use transship_core::{Error, Kind, Result};

const TIMEOUT: Duration = Duration::from_secs(5);
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
const MOST_REPLY_BYTES: u64 = 32 << 20;

/// Its errors never show the address, which may be a secret.
pub struct Server {
    name: &'static str,
    pub url: Url,
    client: Client,
}

pub struct Reply {
    pub status: StatusCode,
    /// Null if it is not JSON.
    pub body: Value,
}

impl Reply {
    /// Whether the same call may succeed later.
    pub fn is_passing(&self) -> bool {
        self.status.is_server_error() || self.status == StatusCode::TOO_MANY_REQUESTS
    }
}

/// The caller may be a task of an asynchronous runtime, whose thread must not start another.
pub(crate) fn aside<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| scope.spawn(work).join()).map_err(|_| Error::system("the HTTP client failed"))?
}

fn first_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), first_cause)
}

impl Server {
    pub fn address(name: &str, url: &str) -> Result<Url> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        url.ok_or_else(|| Error::usage(format!("the address of {name} is not an https:// or http:// URL")))
    }

    pub fn new(name: &'static str, url: &str, ca_file: Option<&Path>) -> Result<Self> {
        let url = Self::address(name, url)?;
        let mut builder = Client::builder().use_rustls_tls().redirect(redirect::Policy::none()).timeout(TIMEOUT);
        builder = builder.tls_built_in_root_certs(url.scheme() == "https" && ca_file.is_none());
        if let Some(path) = ca_file {
            let pem =
                std::fs::read(path).map_err(|cause| Error::io("read", path.display(), cause).with_kind(Kind::Usage))?;
            let authorities = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
            let authorities =
                authorities.ok_or_else(|| Error::usage(format!("{} holds no PEM certificate", path.display())))?;
            builder = authorities.into_iter().fold(builder, |builder, one| builder.add_root_certificate(one));
        }
        let unusable = |cause| Error::usage(format!("{name} cannot be called: {}", first_cause(&cause)));
        Ok(Self { name, url, client: aside(|| builder.build().map_err(unusable))? })
    }

    /// Tries three times while the server is away or busy. `path` is added to the address, each part escaped.
    pub fn call(&self, method: &Method, path: &[&str], headers: &HeaderMap, body: Option<&Value>) -> Result<Reply> {
        let mut url = self.url.clone();
        if let Some(mut parts) = url.path_segments_mut().ok().filter(|_| !path.is_empty()) {
            parts.pop_if_empty().extend(path.iter().flat_map(|part| part.split('/')).filter(|part| !part.is_empty()));
        }
        let unreachable = |cause: &dyn std::error::Error| {
            Error::system(format!("{} cannot be reached: {}", self.name, first_cause(cause)))
        };
        let once = || {
            let mut request = self.client.request(method.clone(), url.clone()).headers(headers.clone());
            if let Some(body) = body {
                request = request.json(body);
            }
            let response = request.send().map_err(|cause| unreachable(&cause.without_url()))?;
            let (status, mut bytes) = (response.status(), Vec::new());
            response.take(MOST_REPLY_BYTES).read_to_end(&mut bytes).map_err(|cause| unreachable(&cause))?;
            Ok(Reply { status, body: serde_json::from_slice(&bytes).unwrap_or_default() })
        };
        aside(|| {
            for pause in PAUSES {
                match once() {
                    Ok(reply) if !reply.is_passing() => return Ok(reply),
                    _ => std::thread::sleep(pause),
                }
            }
            once()
        })
    }

    pub fn post(&self, body: &Value) -> Result<Reply> {
        self.call(&Method::POST, &[], &HeaderMap::new(), Some(body))
    }
}
