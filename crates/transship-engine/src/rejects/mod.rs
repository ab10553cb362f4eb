//! Rows that are set aside: gathered while a stream is staged, and kept in the state before it commits.

mod cause;
pub mod lines;
pub mod mend;
mod messages;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use transship_core::{BadRow, Blob, Envelope, Error, Place, Reading, Ref, Result, Split, Spool, WHOLE_ROW, tag};
use transship_store::{NewReject, State, StreamId};
use transship_transform::patch::find;

pub use self::messages::plain_headers;

const MOST_ROWS: u64 = 1_000_000;
/// So many rows are located with one look at the source.
const LOCATED_AT_ONCE: usize = 50_000;

/// What is sealed for one row.
#[derive(Default, Serialize, Deserialize)]
pub struct Reject {
    /// A JSON object.
    pub row: String,
    pub error: String,
    pub column: Option<String>,
    pub at: String,
    pub shape: Shape,
    /// Whether it only waits for a row that it refers to.
    #[serde(default)]
    pub waits: bool,
    /// Its key in an API's ledger.
    pub key: Option<String>,
    /// Whether it is not known if that API made its record.
    #[serde(default)]
    pub in_doubt: bool,
    /// That of the message which it is, or which it was made of if it is [`Shape::shaped`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub envelope: Option<Envelope>,
    /// Its row's number, if its place has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub number: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mended: Option<mend::Mended>,
    /// Whether a person has said what became of it, since it is in doubt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_settled: bool,
}

/// Of rows that an API did not take, which have been through all of their step.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shaped {
    pub key: Vec<String>,
    pub refs: Vec<Ref>,
}

/// What a retry must know of the rows as they were read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shape {
    pub columns: IndexMap<String, Held>,
    /// For the result of SQL: the rules in `columns` that went before the query, and whether `select` did.
    pub ruled: Vec<String>,
    pub selected: bool,
    /// [`crate::Step::call`].
    pub call: Option<String>,
    pub shaped: Option<Shaped>,
    /// Whether its step has `protect` or `reveal`, so that no listing may show its values.
    #[serde(default)]
    pub is_protected: bool,
}

/// What a column held. In a CSV file all of it is text.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Held {
    Text,
    /// Numbers, booleans, objects or lists.
    Typed,
    Json,
}

impl Shape {
    pub fn columns(schema: &Schema) -> IndexMap<String, Held> {
        let held = |field: &Field| match field.data_type() {
            _ if tag::is_json(field) => Held::Json,
            other
                if other.is_numeric()
                    || other.is_nested()
                    || other == &DataType::Boolean
                    || tag::is_long_number(field) =>
            {
                Held::Typed
            }
            _ => Held::Text,
        };
        schema.fields().iter().map(|field| (field.name().clone(), held(field))).collect()
    }
}

/// The bad rows of one batch, which wait in the spool.
struct Waiting {
    split: usize,
    rows: Vec<u64>,
    blob: Blob,
}

pub struct Gathered {
    spool: Arc<dyn Spool>,
    waiting: Mutex<(Vec<Waiting>, u64)>,
}

fn put(spool: &dyn Spool, rejects: &[Reject]) -> Result<Blob> {
    spool.put(serde_json::to_vec(rejects).map_err(Error::system)?)
}

fn get(spool: &dyn Spool, blob: Blob) -> Result<Vec<Reject>> {
    serde_json::from_slice(&spool.get(blob)?).map_err(Error::system)
}

impl Gathered {
    pub fn new(spool: Arc<dyn Spool>) -> Self {
        Self { spool, waiting: Mutex::default() }
    }

    pub fn add(&self, split: usize, first_row: u64, bad: Vec<BadRow>) -> Result<()> {
        if bad.is_empty() {
            return Ok(());
        }
        let rows: Vec<u64> = bad.iter().map(|bad| first_row + bad.row as u64).collect();
        let reject = |BadRow { json, error, .. }| Reject {
            row: find(json.as_bytes(), &[WHOLE_ROW])
                .map(|whole| String::from_utf8_lossy(whole).into_owned())
                .unwrap_or(json),
            error: error.message().to_owned(),
            column: error.place().column.clone(),
            ..Reject::default()
        };
        let rejects: Vec<Reject> = bad.into_iter().map(reject).collect();
        self.add_batch(split, rows, serde_json::to_vec(&rejects).map_err(Error::system)?)
    }

    /// Visits what [`Self::add_batch`] takes.
    pub fn each_batch(&self, mut visit: impl FnMut(usize, Vec<u64>, &[u8]) -> Result<()>) -> Result<()> {
        self.waiting.lock().0.iter().try_for_each(|own| visit(own.split, own.rows.clone(), &self.spool.get(own.blob)?))
    }

    /// `rejects` are those of these `rows` of the split, as JSON.
    pub fn add_batch(&self, split: usize, rows: Vec<u64>, rejects: Vec<u8>) -> Result<()> {
        let blob = self.spool.put(rejects)?;
        let (waiting, count) = &mut *self.waiting.lock();
        *count += rows.len() as u64;
        waiting.push(Waiting { split, rows, blob });
        if *count <= MOST_ROWS {
            return Ok(());
        }
        let cause = get(&*self.spool, blob)?.into_iter().next().unwrap_or_default().error;
        Err(Error::data(format!("more than {MOST_ROWS} rows are bad, one because {cause}"))
            .hint("correct the source or the step's options"))
    }

    /// Finds each row's place in the source, while that is still open.
    pub fn locate(self, reading: &dyn Reading, splits: &[Split], shape: &Shape) -> Result<SetAside> {
        let ((mut waiting, count), mut blobs) = (self.waiting.into_inner(), Vec::new());
        waiting.sort_by_key(|batch| (batch.split, batch.rows[0]));
        let mut rest = &waiting[..];
        while let Some(first) = rest.first() {
            let mut rows = Vec::new();
            let is_together = |batch: &&Waiting| {
                let fits = batch.split == first.split && rows.len() < LOCATED_AT_ONCE;
                rows.extend(batch.rows.iter().filter(|_| fits));
                fits
            };
            let together;
            (together, rest) = rest.split_at(rest.iter().take_while(is_together).count());
            let mut places = reading.locate_all(&splits[first.split], &rows).into_iter();
            for batch in together {
                let located = |(reject, place): (Reject, Place)| Reject {
                    at: place.to_string(),
                    number: place.row,
                    shape: shape.clone(),
                    ..reject
                };
                let rejects: Vec<Reject> =
                    get(&*self.spool, batch.blob)?.into_iter().zip(&mut places).map(located).collect();
                blobs.push(put(&*self.spool, &rejects)?);
            }
        }
        Ok(SetAside { blobs, count, ..SetAside::new(self.spool) })
    }
}

pub struct SetAside {
    spool: Arc<dyn Spool>,
    blobs: Vec<Blob>,
    pub count: u64,
    /// Those of the messages that rows were made of, by the rows' JSON.
    pub envelopes: HashMap<String, Envelope>,
}

impl SetAside {
    pub fn new(spool: Arc<dyn Spool>) -> Self {
        Self { spool, blobs: Vec::new(), count: 0, envelopes: HashMap::new() }
    }

    pub fn add(&mut self, rejects: &[Reject]) -> Result<()> {
        self.count += rejects.len() as u64;
        if !rejects.is_empty() {
            self.blobs.push(put(&*self.spool, rejects)?);
        }
        Ok(())
    }

    /// The first few.
    pub fn first(&self, most: usize) -> Result<Vec<Reject>> {
        let mut rejects = Vec::new();
        for blob in &self.blobs {
            rejects.extend(get(&*self.spool, *blob)?.into_iter().take(most - rejects.len()));
        }
        Ok(rejects)
    }

    /// Takes the place of what an earlier try at the commit `tag` has left. With `merges`, a row is kept only once.
    pub fn keep(&self, state: &State, stream: &StreamId, tag: &str, merges: bool) -> Result<()> {
        let new = |reject: Reject| {
            let (content, column) = (reject.content()?, reject.column.as_deref().unwrap_or_default());
            let cause = format!("{column}\0{}", reject.cause());
            Ok(NewReject { identity: merges.then_some(reject.row), cause, content })
        };
        let batches = self.blobs.iter().map(|blob| get(&*self.spool, *blob)?.into_iter().map(new).collect());
        state.add_rejects(stream, tag, batches)
    }
}
