//! An HTTP service, and its answers as the state keeps them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use arrow_array::StringArray;
use indexmap::IndexSet;
use parking_lot::Mutex;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use transship_connectors::Connection;
use transship_connectors::http::client::{Client, Failure, Payload, Request};
use transship_connectors::http::fetch::document;
use transship_connectors::http::json::{Json, plain};
use transship_connectors::http::template::{Values, fill_url};
use transship_core::{ColumnType, Error, Memory, Result, Table, id, parallel};
use transship_store::State;

use super::options::OnMissing;
use super::{Answers, Lookup, Verdict};

/// One connection, for all the lookups of a step that ask it.
pub struct Service {
    client: Client,
    /// By request. It is held while the service is asked, so that no two batches ask the same.
    cache: Mutex<Arc<dyn Table>>,
    run: String,
    stop: Arc<AtomicBool>,
}

#[derive(Serialize, Deserialize)]
struct Cached {
    reply: Reply,
    /// In milliseconds from 1970.
    at: u128,
    run: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    /// JSON.
    Found(String),
    Absent,
    /// Nothing but an error with status 200, which may mean that the value is unknown or that the service is unwell.
    Doubtful,
    Refused(String),
}

fn now() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis()
}

impl Service {
    /// `name` stands for the connection in the state.
    pub fn new(name: &str, connection: &Connection, state: Arc<State>, stop: Arc<AtomicBool>) -> Result<Self> {
        // Another language or edition, say, has other answers.
        let manner = id::digest(&format!("{:?}", [&connection.params, &connection.headers]));
        let cache = state.table(&format!("lookups 1 {name} {manner}"))?;
        let client = Client::new(connection, Some(state))?;
        client.prepare()?;
        Ok(Self { client, cache: Mutex::new(cache), run: id::random()?, stop })
    }

    fn request(&self, options: &Lookup, path: &str, body: Option<&String>) -> Result<Request> {
        let request = Request::get(self.client.with_params(self.client.resolve(path)?));
        let method = if options.post.is_some() { Method::POST } else { Method::GET };
        Ok(Request { method, body: body.cloned().map(Payload::json), ..request })
    }

    fn ask(&self, options: &Lookup, request: &Request) -> Result<Reply> {
        let place = options.place_in_reply().map_err(Error::usage)?;
        match self.client.call(request, |mut reply| document(&mut reply)) {
            Ok(text) => {
                let json = Json::parse(&text).map_err(Error::data)?;
                let otherwise = if json.complaint().is_some() { Reply::Doubtful } else { Reply::Absent };
                Ok(json.value(&place).map_or(otherwise, |found| Reply::Found(found.to_owned())))
            }
            Err(Failure::Refused(status, _)) if status == 404 => Ok(Reply::Absent),
            Err(Failure::Refused(status, error)) if matches!(status.as_u16(), 400 | 414 | 422) => {
                Ok(Reply::Refused(error.message().to_owned()))
            }
            Err(failure) => Err(failure.into()),
        }
    }

    /// What makes a row bad is asked again in the next run, as the service may have been mended.
    fn holds(&self, cached: &Cached, options: &Lookup) -> bool {
        let lasts = match cached.reply {
            Reply::Found(_) => true,
            Reply::Absent => options.on_missing != OnMissing::Bad,
            Reply::Doubtful | Reply::Refused(_) => false,
        };
        let is_fresh = options.expires.is_none_or(|expires| now() < cached.at + expires.0.as_millis());
        cached.run == self.run || (lasts && is_fresh)
    }

    fn replies(&self, options: &Lookup, questions: &IndexSet<(String, Option<String>)>) -> Result<Vec<Reply>> {
        let keys: Vec<String> =
            questions.iter().map(|own| format!("{own:?} {} {:?}", options.post.is_some(), options.take)).collect();
        let cache = &*self.cache.lock();
        let known = cache.get(&keys.iter().map(String::as_str).collect::<Vec<_>>())?.into_iter();
        let known = known.map(|own| serde_json::from_slice(&own?).ok().filter(|own| self.holds(own, options)));
        let known: Vec<Option<Cached>> = known.collect();
        let ask = |at: &usize| {
            if self.stop.load(Relaxed) {
                return Err(Error::cancelled());
            }
            let (path, body) = &questions[*at];
            let reply = self.ask(options, &self.request(options, path, body.as_ref())?)?;
            let cached = Cached { reply, at: now(), run: self.run.clone() };
            cache.put(&[(&keys[*at], Some(&serde_json::to_vec(&cached).map_err(Error::system)?))]).map(|()| cached)
        };
        let unknown: Vec<usize> = (0..known.len()).filter(|at| known[*at].is_none()).collect();
        let mut asked = parallel::map(&unknown, self.client.concurrency, ask)?.into_iter();
        Ok(known.into_iter().filter_map(|own| Some(own.or_else(|| asked.next())?.reply)).collect())
    }

    /// The results are texts.
    pub fn answer(&self, options: &Lookup, values: impl Iterator<Item = Values>) -> Result<Answers> {
        let mut questions = IndexSet::new();
        let mut place = |values: Values| {
            let path = fill_url(options.path().map_or("", String::as_str), &values)?;
            Ok(questions.insert_full((path, options.body.as_ref().map(|body| body.filled(&values)).transpose()?)).0)
        };
        let places: Vec<Result<usize>> = values.map(&mut place).collect();
        let replies = self.replies(options, &questions)?;
        let read = |place: Result<usize>| match place.map(|at| &replies[at]) {
            Ok(Reply::Found(json)) if options.kind == Some(ColumnType::Json) => (Verdict::Found, Some(json.clone())),
            Ok(Reply::Found(json)) => (Verdict::Found, Some(plain(json))),
            Ok(Reply::Absent | Reply::Doubtful) => (Verdict::Absent, None),
            Ok(Reply::Refused(cause)) => (Verdict::Bad(cause.clone()), None),
            Err(error) => (Verdict::Bad(error.message().to_owned()), None),
        };
        let (verdicts, results): (_, Vec<_>) = places.into_iter().map(read).unzip();
        Ok(Answers { verdicts, results: Arc::new(StringArray::from(results)) })
    }
}
