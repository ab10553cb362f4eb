//! An application that keeps any kind of record, and refuses one that would be an orphan or leave one.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::http::mock::{Answer, Asked, Mock, ok, status};

#[derive(Default)]
pub struct Records {
    /// By id: the kind, and the record.
    pub all: BTreeMap<u64, (String, Value)>,
    made: u64,
    replies: HashMap<String, String>,
}

pub struct Target {
    pub mock: Mock,
    pub records: Arc<Mutex<Records>>,
}

pub fn lost() -> Answer {
    Answer { is_lost: true, ..Answer::default() }
}

fn parents(record: &Value) -> Vec<&Value> {
    let refs =
        record.as_object().into_iter().flatten().filter(|(name, _)| name.ends_with("_id") && *name != "external_id");
    refs.map(|(_, id)| id).filter(|id| !id.is_null()).collect()
}

impl Records {
    pub fn add(&mut self, kind: &str, mut record: Value) -> Value {
        self.made += 1;
        record["id"] = json!(1000 + self.made);
        self.all.insert(1000 + self.made, (kind.to_owned(), record.clone()));
        record
    }

    pub fn serve(&mut self, asked: &Asked) -> Answer {
        let mut parts = asked.path().split('/').skip(1);
        let (kind, id) = (parts.next().unwrap(), parts.next().map(|id| id.parse::<u64>().unwrap()));
        let (sent, key) = (serde_json::from_str(&asked.body).unwrap_or(json!({})), asked.header("idempotency-key"));
        let is_there = |id: &Value| id.as_u64().is_some_and(|id| self.all.contains_key(&id));
        match (asked.method.as_str(), id) {
            ("POST", _) if self.replies.contains_key(key) => ok(&self.replies[key]),
            (_, Some(id)) if !self.all.contains_key(&id) => status(404, "{}"),
            _ if !parents(&sent).into_iter().all(is_there) => status(422, r#"{"error":"no such parent"}"#),
            ("POST", _) => {
                let reply = self.add(kind, sent).to_string();
                self.replies.extend((!key.is_empty()).then(|| (key.to_owned(), reply.clone())));
                status(201, reply)
            }
            ("GET", Some(id)) => ok(&self.all[&id].1),
            ("GET", None) => {
                let is_it = |record: &Value| Some(record["external_id"].to_string()) == asked.param("external_id");
                ok(self
                    .all
                    .values()
                    .filter(|(own, record)| own == kind && is_it(record))
                    .map(|(_, own)| own.clone())
                    .collect::<Value>())
            }
            ("DELETE", Some(id))
                if self.all.values().any(|(_, own)| own["id"] != id && parents(own).contains(&&json!(id))) =>
            {
                status(409, "in use")
            }
            ("DELETE", Some(id)) => ok(self.all.remove(&id).unwrap().1),
            (_, id) => {
                let record = &mut self.all.get_mut(&id.unwrap()).unwrap().1;
                record.as_object_mut().unwrap().extend(sent.as_object().unwrap().clone());
                ok(record)
            }
        }
    }
}

impl Target {
    pub fn new(answer: impl Fn(&Asked, &mut Records) -> Answer + Send + Sync + 'static) -> Self {
        let records = Arc::<Mutex<Records>>::default();
        let shared = records.clone();
        Self { mock: Mock::new(move |asked| answer(asked, &mut shared.lock().unwrap())), records }
    }

    pub fn calm() -> Self {
        Self::new(|asked, records| records.serve(asked))
    }

    fn of(&self, kind: &str) -> Vec<Value> {
        self.records
            .lock()
            .unwrap()
            .all
            .values()
            .filter(|(own, _)| own == kind)
            .map(|(_, record)| record.clone())
            .collect()
    }

    /// The source's keys, in order.
    pub fn keys(&self, kind: &str) -> Vec<u64> {
        let mut keys: Vec<u64> = self.of(kind).iter().map(|record| record["external_id"].as_u64().unwrap()).collect();
        keys.sort_unstable();
        keys
    }

    #[track_caller]
    pub fn record(&self, kind: &str, key: u64) -> Value {
        self.of(kind).into_iter().find(|record| record["external_id"] == key).unwrap()
    }

    pub fn is_empty(&self) -> bool {
        self.records.lock().unwrap().all.is_empty()
    }
}
