//! One stream's part of a ledger: for each row's key, what is known of its record.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Result, Table};

use crate::http::template::Values;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<Record>,
    /// Written before a request that makes a record, and there for as long as its effect is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intent: Option<Intent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    /// Under the name of a batch in flight: the keys of its rows, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    /// As JSON.
    pub id: Option<String>,
    /// Stands for what it was sent. Empty while a change is under way.
    pub content: String,
    /// The [`Draft::source`] of the row that it is a mended form of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stands_for: Option<String>,
    /// Whether an `undo` may have removed it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_leaving: bool,
    pub origin: Origin,
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub values: Values,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub owner: String,
    /// More than that of any record which it referred to when it was made.
    pub depth: u32,
    /// The stream and key of each record that it refers to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parents: Vec<(String, String)>,
    /// For a record in a ring: the row that it was made from, which lacks the parent that closes the ring.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unlinked: Option<String>,
}

/// A row as it is to be sent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Draft {
    pub key: String,
    /// A JSON object, with the ids of its parents' records.
    pub row: String,
    pub content: String,
    /// Stands for the row as the source has it.
    pub source: String,
    pub stands_for: Option<String>,
    pub origin: Origin,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Intent {
    pub draft: Draft,
    /// Random. It names the request, and is its idempotency key.
    pub request: String,
    /// In milliseconds from 1970: when the request first left, and until when it can be repeated under its key.
    pub left: i64,
    pub repeatable_until: i64,
    /// A reply that told of success, but in which no id was found.
    pub reply: Option<String>,
    pub why: Option<String>,
    /// The record that a batch is to overwrite, which is still there if the request comes to nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Box<Record>>,
}

impl Intent {
    /// The row's entry if its request has made nothing.
    pub fn undone(&self) -> Entry {
        Entry { record: self.earlier.as_deref().cloned(), ..Entry::default() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Refusal {
    pub source: String,
    pub why: String,
}

impl Refusal {
    pub fn of(draft: &Draft, why: &str) -> Self {
        Self { source: draft.stands_for.clone().unwrap_or_else(|| draft.source.clone()), why: why.to_owned() }
    }
}

impl Record {
    pub fn holds(&self, draft: &Draft) -> bool {
        !self.is_leaving && self.content == draft.content
    }

    pub fn mends(&self, source: &str) -> bool {
        !self.is_leaving && self.stands_for.as_deref() == Some(source)
    }
}

pub fn decode<T: DeserializeOwned + Default>(bytes: Option<&[u8]>) -> Result<T> {
    bytes.map_or_else(|| Ok(T::default()), |bytes| serde_json::from_slice(bytes).map_err(Error::system))
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(Error::system)
}

#[derive(Clone)]
pub struct Book(pub Arc<dyn Table>);

impl Book {
    pub fn get(&self, keys: &[&str]) -> Result<Vec<Entry>> {
        self.0.get(keys)?.iter().map(|bytes| decode(bytes.as_deref())).collect()
    }

    pub fn entry(&self, key: &str) -> Result<Entry> {
        Ok(self.get(&[key])?.pop().unwrap_or_default())
    }

    /// An empty entry is removed.
    pub fn put(&self, entries: &[(&str, Entry)]) -> Result<()> {
        let encoded = entries.iter().map(|(_, entry)| encode(entry)).collect::<Result<Vec<_>>>()?;
        let values = encoded.iter().map(|json| Some(&json[..]).filter(|json| json != b"{}"));
        self.0.put(&entries.iter().map(|(key, _)| *key).zip(values).collect::<Vec<_>>())
    }

    pub fn each(&self, mut visit: impl FnMut(&str, Entry) -> Result<()>) -> Result<()> {
        self.0.each(&mut |key, bytes| visit(key, decode(Some(bytes))?))
    }

    /// The first few records, in no useful order.
    pub fn some_records(&self, most: usize) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        let visited = self.each(|_, entry| {
            records.extend(entry.record);
            if records.len() < most { Ok(()) } else { Err(Error::cancelled()) }
        });
        if records.len() < most { visited.map(|()| records) } else { Ok(records) }
    }
}
