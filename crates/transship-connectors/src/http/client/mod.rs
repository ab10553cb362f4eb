//! Sends a connection's requests: with its credentials where they may go, within its rate, and again if they fail.

mod auth;
mod guard;
mod limiter;
mod payload;
mod redactor;
mod reply;
mod tokens;
mod transport;

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, LOCATION, RANGE};
use reqwest::{Method, StatusCode};
use transship_core::{Error, Memory, Result, id};
use url::{Origin, Url};

pub use self::auth::Auth;
use self::auth::{Authenticator, Credential};
pub use self::guard::Allowed;
use self::guard::Guard;
use self::limiter::{LONGEST_WAIT, Limiter};
pub use self::payload::Payload;
pub(crate) use self::redactor::Redactor;
pub use self::reply::Reply;
pub use self::transport::Tls;
use self::transport::Transport;
use super::template::set_param;
use crate::Connection;

const MOST_REDIRECTS: u32 = 10;
/// How often one request may be told to slow down.
const MOST_THROTTLES: u64 = 20;
/// How many tokens may lapse under one request, if each has served others.
const MOST_RENEWALS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    /// They may hold credentials, and go only where those do.
    pub headers: HeaderMap,
    pub body: Option<Payload>,
}

impl Request {
    pub fn get(url: Url) -> Self {
        Self { method: Method::GET, url, headers: HeaderMap::new(), body: None }
    }
}

#[derive(Clone)]
pub enum Failure {
    /// The same request may succeed later.
    Passing(Error),
    /// The server's last word.
    Refused(StatusCode, Error),
    Final(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<Failure> for Error {
    fn from((Failure::Passing(error) | Failure::Refused(_, error) | Failure::Final(error)): Failure) -> Self {
        error
    }
}

pub type Outcome<T> = Result<T, Failure>;

/// What became of one attempt, short of a reply to read.
enum Setback {
    Throttled(Option<Duration>, Error),
    Busy(Option<Duration>, Error),
    Failed(Failure),
}

impl<T: Into<Failure>> From<T> for Setback {
    fn from(failure: T) -> Self {
        match failure.into() {
            Failure::Passing(error) => Self::Busy(None, error),
            other => Self::Failed(other),
        }
    }
}

/// Follows a request that must not be repeated blindly.
struct Departure<'a> {
    announce: &'a dyn Fn() -> Result<()>,
    may_have_arrived: Cell<bool>,
}

/// It blocks, so it is not for the threads of an asynchronous runtime.
#[derive(Clone)]
pub struct Client {
    /// Without its user and password.
    pub base: Url,
    pub concurrency: usize,
    origins: Vec<Origin>,
    headers: HeaderMap,
    params: Vec<(String, String)>,
    retries: u64,
    auth: Arc<Authenticator>,
    limiter: Arc<Limiter>,
    transport: Arc<Transport>,
    redactor: Arc<Redactor>,
}

/// A URL that is not shown in the error, since it may hold a secret.
fn web_url(setting: &str, parsed: Result<Url, url::ParseError>) -> Result<Url> {
    let url = parsed.ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| Error::usage(format!("{setting} is not an https:// or http:// URL")))
}

pub fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let parsed = name.parse().ok().zip(HeaderValue::from_str(value.trim()).ok());
    parsed.ok_or_else(|| {
        Error::usage(format!("the header {name:?} has a line break or another character that cannot be sent"))
    })
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Doubles with each failure, and is spread so that requests which failed together do not return together.
fn back_off(failures: u64) -> Result<Duration> {
    let longest = FIRST_PAUSE.saturating_mul(1 << failures.min(16)).min(LONGEST_PAUSE);
    Ok(longest.mul_f32(0.5 + f32::from(id::random_bytes::<1>()?[0]) / 512.0))
}

impl Client {
    /// Touches neither the network nor a file.
    pub fn new(connection: &Connection, memory: Option<Arc<dyn Memory>>) -> Result<Self> {
        let mut base = web_url("the API's `url`", Url::parse(connection.url.expose()))?;
        let redactor = Arc::new(Redactor::of(connection, &base));
        let auth = Arc::new(Authenticator::new(connection, &base, memory, &redactor)?);
        let _ = (base.set_username(""), base.set_password(None));
        let listed = connection.origins.iter().map(|origin| web_url("one of `origins`", Url::parse(origin)));
        let origins = listed.chain([Ok(base.clone())]).map(|url| Ok(url?.origin())).collect::<Result<_>>()?;
        // Enough to keep up the rate when an answer takes a third of a second.
        let usual = connection
            .rate
            .map_or(16, |rate| (f64::from(rate.requests) / rate.window.as_secs_f64() / 3.0) as u64)
            .clamp(16, 64);
        let concurrency = match connection.concurrency.unwrap_or(usual) {
            concurrency @ 1..=64 => concurrency as usize,
            _ => return Err(Error::usage("`concurrency` takes a number from 1 to 64")),
        };
        let client = Self {
            headers: connection.headers.iter().map(|(name, value)| header(name, value)).collect::<Result<_>>()?,
            params: connection.params.clone().into_iter().collect(),
            retries: connection.retries.unwrap_or(8),
            limiter: Limiter::shared(base.origin(), connection.rate, concurrency),
            transport: Arc::new(Transport::new(connection)?),
            base,
            concurrency,
            origins,
            auth,
            redactor,
        };
        client.auth.check(&client).map(|()| client)
    }

    /// With the same token and rate, for links that rows give. They may be signed, and may lead anywhere.
    pub fn for_links(&self, allowed: &[Allowed]) -> Self {
        let guard = Guard::new(&self.origins, allowed);
        Self { transport: Arc::new(self.transport.guarded(guard)), ..self.clone() }
    }

    pub fn with_retries(&self, retries: u64) -> Self {
        Self { retries, ..self.clone() }
    }

    /// Refuses what would fail every request, whatever the server does.
    pub fn prepare(&self) -> Result<()> {
        self.auth.check_memory().and_then(|()| self.transport.certificates().map(drop))
    }

    /// Stands for all the connection's credentials.
    pub fn identity(&self) -> &str {
        &self.redactor.identity
    }

    /// A path below the connection's URL, whose query it keeps, or else a whole URL.
    pub fn resolve(&self, path: &str) -> Result<Url> {
        if path.is_empty() {
            return Ok(self.base.clone());
        }
        if path.starts_with("https://") || path.starts_with("http://") {
            return web_url("a request's address", Url::parse(path));
        }
        let folder = self.base[..url::Position::AfterPath].trim_end_matches('/');
        let mut url =
            web_url("a request's address", Url::parse(&format!("{folder}/{}", path.trim_start_matches('/'))))?;
        for (name, value) in self.base.query_pairs() {
            if !url.query_pairs().any(|(own, _)| own == name) {
                set_param(&mut url, &name, Some(&value));
            }
        }
        Ok(url)
    }

    /// With those of the connection's `params` that it lacks, unless it leads to another origin.
    pub fn with_params(&self, mut url: Url) -> Url {
        for (name, value) in &self.params {
            if self.trusts(&url) && !url.query_pairs().any(|(own, _)| own == *name) {
                set_param(&mut url, name, Some(value));
            }
        }
        url
    }

    pub fn trusts(&self, url: &Url) -> bool {
        self.origins.contains(&url.origin())
    }

    /// A query may hold a key, and another server's path may be a signed link.
    pub fn shown(&self, url: &Url) -> String {
        let is_plain = self.trusts(url) && self.transport.guard.is_none();
        let path = if is_plain { self.redactor.redact(url.path()) } else { String::new() };
        url.origin().ascii_serialization() + &path
    }

    /// The start of what a server said, fit for a message.
    pub fn quote(&self, text: &[u8]) -> String {
        self.redactor.excerpt(&String::from_utf8_lossy(text))
    }

    /// Hands `read` a successful reply. If it fails with [`Failure::Passing`], the request is sent again.
    pub fn call<T>(&self, request: &Request, read: impl Fn(Reply) -> Outcome<T>) -> Outcome<T> {
        let mut renewals = 0;
        self.persist(|| Ok(read(self.exchange(request, &mut renewals, None)?)?))
    }

    /// Like [`Self::call`], but the request is sent again only while it is sure to have had no effect. The inner error
    /// says why that is in doubt. `announce` is called just before each sending.
    pub fn call_once<T>(
        &self,
        request: &Request,
        announce: &dyn Fn() -> Result<()>,
        read: impl Fn(Reply) -> Outcome<T>,
    ) -> Outcome<Result<T>> {
        let (mut renewals, departure) = (0, Departure { announce, may_have_arrived: Cell::new(false) });
        self.persist(|| {
            departure.may_have_arrived.set(false);
            match self.exchange(request, &mut renewals, Some(&departure)) {
                Ok(reply) => Ok(read(reply).map_err(Error::from)),
                Err(Setback::Busy(asked, doubt)) if departure.may_have_arrived.get() => {
                    std::thread::sleep(asked.unwrap_or_default().min(LONGEST_WAIT));
                    Ok(Err(doubt))
                }
                Err(setback) => Err(setback),
            }
        })
    }

    /// Repeats `attempt` as it would a request, while that fails with [`Failure::Passing`].
    pub fn retry<T>(&self, mut attempt: impl FnMut() -> Outcome<T>) -> Outcome<T> {
        self.persist(|| Ok(attempt()?))
    }

    /// One successful reply, with a new token if the old one has lapsed.
    fn exchange(&self, request: &Request, renewals: &mut u32, departure: Option<&Departure>) -> Result<Reply, Setback> {
        loop {
            let credential = self.trusts(&request.url).then(|| self.auth.credential(self)).transpose()?;
            let reply = self.follow(request, credential.as_deref(), departure)?;
            if let Some(used) = credential.filter(|_| self.trusts(&reply.url)) {
                let most = if used.has_served() { MOST_RENEWALS } else { 1 };
                if reply.status != StatusCode::UNAUTHORIZED {
                    used.note_served();
                } else if used.is_renewable && *renewals < most {
                    *renewals += 1;
                    // Its turn must be free for the token's request.
                    drop(reply);
                    departure.inspect(|departure| departure.may_have_arrived.set(false));
                    self.auth.forget(&used);
                    continue;
                }
            }
            return self.accept(reply, departure.is_some());
        }
    }

    /// A request for a token. It follows no redirect, since its body is a credential.
    fn call_for_token(&self, request: &Request) -> Outcome<(HeaderMap, Vec<u8>)> {
        self.persist(|| {
            let reply = self.send(request, true, None)?;
            let mut reply = if reply.status.is_redirection() { reply } else { self.accept(reply, false)? };
            Ok((reply.headers.clone(), reply.block(1 << 20)?))
        })
    }

    fn persist<T>(&self, mut attempt: impl FnMut() -> Result<T, Setback>) -> Outcome<T> {
        let (mut failures, mut throttles) = (0, 0);
        loop {
            let (asked, error, count, most) = match attempt() {
                Ok(done) => return Ok(done),
                Err(Setback::Failed(failure)) => return Err(failure),
                Err(Setback::Busy(asked, error)) => (asked, error, &mut failures, self.retries),
                Err(Setback::Throttled(asked, error)) => (asked, error, &mut throttles, MOST_THROTTLES),
            };
            if let Some(long) = asked.filter(|asked| *asked > LONGEST_WAIT) {
                let minutes = long.as_secs().div_ceil(60);
                return Err(Failure::Passing(error.hint(format!("the server asks to come back in {minutes} minutes"))));
            }
            if *count >= most {
                let tries = if *count == 0 { "once".to_owned() } else { format!("{} times", *count + 1) };
                return Err(Failure::Passing(error.hint(format!("it was tried {tries}; run the command again later"))));
            }
            // A server that says how long to wait is taken at its word.
            std::thread::sleep(asked.unwrap_or_default().max(back_off(if asked.is_some() { 0 } else { *count })?));
            *count += 1;
        }
    }

    /// Follows redirects. Once one has led elsewhere, no later one is sent a credential.
    fn follow(
        &self,
        request: &Request,
        mut credential: Option<&Credential>,
        departure: Option<&Departure>,
    ) -> Outcome<Reply> {
        let mut request = request.clone();
        for _ in 0..=MOST_REDIRECTS {
            self.transport.guard.iter().try_for_each(|guard| guard.check(&request.url))?;
            credential = credential.filter(|_| self.trusts(&request.url));
            let mut sent = request.clone();
            match credential {
                Some(credential) => {
                    sent.headers = self.headers.clone();
                    sent.headers.extend(request.headers.clone());
                    credential.apply(&mut sent);
                }
                None => self.disarm(&mut sent)?,
            }
            let mut reply = self.send(&sent, credential.is_some(), departure)?;
            let keeps_method = matches!(reply.status.as_u16(), 307 | 308);
            // The answer to a GET would be taken for that to the change.
            let is_followed = keeps_method || (reply.status.is_redirection() && departure.is_none());
            let location = reply.header(LOCATION.as_str()).filter(|_| is_followed);
            let Some(location) = location else {
                reply.url = request.url;
                return Ok(reply);
            };
            request.url = reply.link(location)?;
            if !keeps_method {
                (request.method, request.body) = (Method::GET, None);
            }
        }
        Err(Error::system(format!("{} redirects more than {MOST_REDIRECTS} times", self.shown(&request.url))).into())
    }

    /// Readies a request for a server that is not the connection's.
    fn disarm(&self, request: &mut Request) -> Result<()> {
        let range = request.headers.remove(RANGE);
        request.headers = range.map(|range| (RANGE, range)).into_iter().collect();
        self.auth.remove_from(&mut request.url);
        match request.body {
            None => Ok(()),
            Some(_) => Err(Error::system(format!("a request's body would go to {}", self.shown(&request.url)))
                .hint("if that server is to be trusted, list it in the connection's `origins`")),
        }
    }

    fn send(&self, request: &Request, is_trusted: bool, departure: Option<&Departure>) -> Outcome<Reply> {
        let label = format!("{} {}", request.method, self.shown(&request.url));
        let client = self.transport.client(&request.url, is_trusted)?;
        let mut builder = client.request(request.method.clone(), request.url.clone());
        if let Some(body) = &request.body {
            builder = body.attach(builder, self.transport.timeout)?;
        }
        let mut permit = self.trusts(&request.url).then(|| self.limiter.admit());
        departure.map_or(Ok(()), |departure| (departure.announce)())?;
        let response = builder.headers(request.headers.clone()).send();
        let has_left = !response.as_ref().is_err_and(|cause| cause.is_connect() || cause.is_builder());
        departure.inspect(|departure| departure.may_have_arrived.set(has_left));
        let response = response.map_err(|cause| transport::failure(&label, cause, &self.redactor))?;
        permit.iter_mut().for_each(|permit| permit.answered(response.status(), response.headers()));
        Ok(Reply::new(label, response, permit, self.transport.timeout))
    }

    /// Lets only a success through, and for a change also the replies that may tell of records that were made.
    fn accept(&self, mut reply: Reply, is_change: bool) -> Result<Reply, Setback> {
        let (status, asked) = (reply.status, limiter::asked_wait(&reply.headers));
        if status.is_success() || (is_change && [303, 400, 409, 422].contains(&status.as_u16())) {
            return Ok(reply);
        }
        let said = reply.block(16 << 10).ok().filter(|text| !text.trim_ascii_start().starts_with(b"<"));
        let is_stranger = !self.trusts(&reply.url) && !self.auth.is_token_url(&reply.url);
        // A server may repeat the signed link that it refuses.
        let said = said.filter(|_| self.transport.guard.is_none() && !is_stranger);
        let said = said.map(|text| self.quote(&text)).filter(|text| !text.is_empty());
        let said = said.map(|text| format!(": {text}")).unwrap_or_default();
        let error = Error::system(format!("{} answered {status}{said}", reply.label));
        let refused = |error| Setback::Failed(Failure::Refused(status, error));
        Err(match status.as_u16() {
            429 => Setback::Throttled(asked, error.hint("set the connection's `rate`, or lower it")),
            // Some servers refuse in this way once the allowance is used up.
            403 if asked.is_some() => Setback::Throttled(asked, error),
            408 | 425 | 499 | 500 | 502.. => Setback::Busy(asked, error),
            401 | 403 if is_stranger && self.auth.is_set() => {
                refused(error.hint("credentials go to another origin only if the connection's `origins` lists it"))
            }
            401 | 403 => refused(error.hint("check the connection's `auth`, and what the account may read")),
            407 => refused(error.hint("check the user and the password in `proxy`")),
            _ => refused(error),
        })
    }
}
