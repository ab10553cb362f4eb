//! An account in the new system. It gives ids of its own, refuses orphans, and takes a duplicate if it is sent one.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;

use indexmap::IndexMap;
use oxhttp::model::{Body, Method, Request, StatusCode};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use transship_core::{Error, Place, Result};

use super::{Reply, not_found, query, refusal, reply};

const STREAMS: [&str; 5] = ["jobs", "candidates", "applications", "notes", "files"];
const REFS: [(&str, &str); 3] =
    [("job_id", "jobs"), ("candidate_id", "candidates"), ("application_id", "applications")];
const STAGES: [&str; 5] = ["New", "Screen", "Interview", "Offer", "Hired"];
const MOST_BODY_BYTES: u64 = 1 << 20;

type Fields = Map<String, Value>;

#[derive(PartialEq, Serialize)]
pub struct Totals {
    /// By stream.
    pub records: IndexMap<&'static str, u64>,
    file_bytes: u64,
    /// The records whose `external_id` an earlier one has.
    duplicates: u64,
}

impl Totals {
    pub fn new(counts: [u64; STREAMS.len()], file_bytes: u64) -> Self {
        Self { records: STREAMS.into_iter().zip(counts).collect(), file_bytes, duplicates: 0 }
    }
}

/// A line of the account's file. A null record is a deleted one.
#[derive(Serialize, Deserialize)]
struct Change {
    stream: String,
    id: u64,
    record: Option<Fields>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotency_key: Option<String>,
}

struct Record {
    stream: String,
    json: String,
    file_bytes: u64,
}

struct Records {
    log: File,
    next_id: u64,
    by_id: HashMap<u64, Record>,
    /// By stream and `external_id`. Some may have been deleted since.
    by_origin: HashMap<(String, String), Vec<u64>>,
    by_idempotency_key: HashMap<String, u64>,
    changes: u64,
}

pub struct Account(Mutex<Records>);

pub fn small_body(request: &mut Request<Body>) -> Vec<u8> {
    let mut bytes = Vec::new();
    request.body_mut().take(MOST_BODY_BYTES).read_to_end(&mut bytes).map_or_else(|_| Vec::new(), |_| bytes)
}

/// A file is the whole body, with its fields in the query. Only its size is kept.
fn fields(request: &mut Request<Body>, stream: &str) -> Option<Fields> {
    if stream != "files" {
        return serde_json::from_slice(&small_body(request)).ok();
    }
    let size = std::io::copy(request.body_mut(), &mut std::io::sink()).ok()?;
    let typed = |(name, text): (String, String)| (name, text.parse::<u64>().map_or(text.into(), Value::from));
    Some(query(request).into_iter().map(typed).chain([("size".to_owned(), size.into())]).collect())
}

impl Records {
    fn get(&self, stream: &str, id: u64) -> Option<&Record> {
        self.by_id.get(&id).filter(|record| record.stream == stream)
    }

    fn fault(&self, fields: &Fields) -> Option<String> {
        let is_orphan = |(name, parents): &&(&str, &str)| {
            let id = fields.get(*name).filter(|id| !id.is_null());
            id.is_some_and(|id| id.as_u64().and_then(|id| self.get(parents, id)).is_none())
        };
        let stage = fields.get("stage").filter(|stage| !STAGES.iter().any(|known| stage == known));
        let orphan =
            REFS.iter().find(is_orphan).map(|(name, parents)| format!("{name} is not the id of one of the {parents}"));
        orphan.or(stage.map(|stage| format!("{stage} is not a stage")))
    }

    fn apply(&mut self, Change { stream, id, record, idempotency_key }: Change) {
        self.by_idempotency_key.extend(idempotency_key.map(|key| (key, id)));
        let Some(mut fields) = record else { return drop(self.by_id.remove(&id)) };
        if let Some(origin) = fields.get("external_id").filter(|_| id >= self.next_id) {
            let origin = origin.as_str().map_or_else(|| origin.to_string(), str::to_owned);
            self.by_origin.entry((stream.clone(), origin)).or_default().push(id);
        }
        self.next_id = self.next_id.max(id.saturating_add(1));
        fields.shift_insert(0, "id".to_owned(), id.into());
        let file_bytes = fields.get("size").and_then(Value::as_u64).unwrap_or_default();
        self.by_id.insert(id, Record { stream, json: Value::from(fields).to_string(), file_bytes });
    }

    fn change(&mut self, change: Change, status: StatusCode) -> Reply {
        if let Some(fault) = change.record.as_ref().and_then(|fields| self.fault(fields)) {
            return refusal(StatusCode::UNPROCESSABLE_ENTITY, &fault);
        }
        let line = serde_json::to_string(&change).map_err(std::io::Error::from);
        if let Err(cause) = line.and_then(|line| self.log.write_all((line + "\n").as_bytes())) {
            return refusal(StatusCode::INSUFFICIENT_STORAGE, &cause.to_string());
        }
        let id = change.id;
        self.apply(change);
        self.changes += 1;
        reply(status, json!({"id": id}))
    }
}

impl Account {
    pub fn open(path: &Path, first_id: u64) -> Result<Self> {
        let fail = |cause| Error::io("open", path.display(), cause);
        let log = File::options().append(true).create(true).open(path).map_err(fail)?;
        let (by_id, by_origin, by_idempotency_key) = Default::default();
        let mut records = Records { log, next_id: first_id, by_id, by_origin, by_idempotency_key, changes: 0 };
        for (number, line) in (1..).zip(BufReader::new(File::open(path).map_err(fail)?).lines()) {
            let change = serde_json::from_str(&line.map_err(fail)?);
            records.apply(change.map_err(|cause| Error::data(cause).at(Place::line(path.display(), number)))?);
        }
        Ok(Self(Mutex::new(records)))
    }

    pub fn answer(&self, request: &mut Request<Body>, path: &[&str]) -> Reply {
        let Some((stream, rest)) = path.split_first().filter(|(stream, _)| STREAMS.contains(stream)) else {
            return not_found();
        };
        let key = request.headers().get("idempotency-key").and_then(|key| key.to_str().ok()).map(str::to_owned);
        let method = request.method().clone();
        let sent = matches!(method, Method::POST | Method::PATCH).then(|| fields(request, stream)).flatten();
        let records = &mut *self.0.lock();
        let change = |id, record, idempotency_key| Change { stream: (*stream).to_owned(), id, record, idempotency_key };
        let named = rest.first().and_then(|id| id.parse().ok()).and_then(|id| Some((id, records.get(stream, id)?)));
        match (method, rest, named, sent) {
            (Method::GET, [], ..) => {
                let origin = ((*stream).to_owned(), query(request).remove("external_id").unwrap_or_default());
                let found =
                    records.by_origin.get(&origin).into_iter().flatten().filter_map(|id| records.get(stream, *id));
                reply(
                    StatusCode::OK,
                    format!("[{}]", found.map(|record| &record.json[..]).collect::<Vec<_>>().join(",")),
                )
            }
            (Method::POST, [], _, Some(fields)) => {
                match key.as_ref().and_then(|key| records.by_idempotency_key.get(key)) {
                    Some(id) => reply(StatusCode::OK, json!({"id": id})),
                    None => records.change(change(records.next_id, Some(fields), key), StatusCode::CREATED),
                }
            }
            (Method::GET, [_], Some((_, record)), _) => reply(StatusCode::OK, &record.json),
            (Method::PATCH, [_], Some((id, record)), Some(new)) => {
                let old: Fields = serde_json::from_str(&record.json).unwrap_or_default();
                records.change(change(id, Some(old.into_iter().chain(new).collect()), None), StatusCode::OK)
            }
            (Method::DELETE, [_], Some((id, _)), _) => records.change(change(id, None, None), StatusCode::OK),
            (_, [_, ..], None, _) => not_found(),
            _ => refusal(StatusCode::BAD_REQUEST, "the request is not understood"),
        }
    }

    /// How many records have been made, changed or deleted since it started.
    pub fn changes(&self) -> u64 {
        self.0.lock().changes
    }

    pub fn totals(&self) -> Totals {
        let Records { by_id, by_origin, .. } = &*self.0.lock();
        let count = |stream: &str| by_id.values().filter(|record| record.stream == stream).count() as u64;
        let repeats = |ids: &Vec<u64>| ids.iter().filter(|id| by_id.contains_key(id)).skip(1).count() as u64;
        let totals = Totals::new(STREAMS.map(count), by_id.values().map(|record| record.file_bytes).sum());
        Totals { duplicates: by_origin.values().map(repeats).sum(), ..totals }
    }
}
