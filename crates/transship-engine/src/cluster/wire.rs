//! What the coordinator and the executors tell each other. Both are of one version, and none of it is stored.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::SystemTime;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Fence, Remark, Result, Split, Spread, Staged, StreamName, Target, id};
use transship_store::{ParcelKey, WrappedKey};

use super::opening::{Inquiry, Opening};
use crate::checks::Suspects;
use crate::cursor::Returned;
use crate::parts::Failure;
use crate::plan::Yielded;
use crate::progress::Counts;
use crate::project::recipe::{KeySettings, Recipe, StateNeed};
use crate::protect::Witnessed;

/// A job. `brief` and `order` are sealed if the cover has a key.
pub struct Parcel<'a> {
    pub step_id: &'a [u8],
    pub job_id: &'a [u8],
    pub cover: &'a [u8],
    pub brief: &'a [u8],
    pub order: &'a [u8],
}

#[derive(Serialize, Deserialize)]
pub struct Cover {
    pub keys: KeySettings,
    /// With the reason for sealing.
    pub key: Option<(WrappedKey, String)>,
}

/// What all the jobs of a step share.
#[derive(Serialize, Deserialize)]
pub struct Brief {
    pub recipe: Recipe,
    pub state: StateNeed,
    /// `from` and `to`, as `protect` knows them in the state. They may be made of secrets, so only a sealed one has them.
    pub places: Option<[String; 2]>,
    /// By the connection's name.
    pub snapshots: HashMap<String, String>,
    /// The streams that executors read, each with its revision.
    pub streams: Vec<(StreamName, String)>,
    /// Whether executors stage any of them.
    pub stages: bool,
    pub is_one_of_many: bool,
    pub now: SystemTime,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Finds out whether an executor has all that it needs, and sees the stream that was opened.
    Probe(Option<(Target, Fence)>),
    Inquiry(Box<Inquiry>),
    Errand(Box<Errand>),
}

/// One attempt at a stream.
#[derive(Serialize, Deserialize)]
pub struct Errand {
    pub opening: Opening,
    pub cuts: Option<String>,
    /// The [`digest`] of the reading's columns.
    pub columns: String,
    /// Each with whether it compares protected values.
    pub suspects: Vec<(Suspects, bool)>,
    pub spread: Option<Spread>,
    pub splits: Vec<Split>,
    /// For each task of the last stage, its part's number and splits.
    pub parts: Vec<(usize, Range<usize>)>,
    /// Without it, the rows are sent to the coordinator as they are read.
    pub staging: Option<Staging>,
}

/// The fields of [`transship_core::Existing`].
type ExistingFields = (Option<Columns>, bool, Vec<String>, Vec<String>);

/// What a plan and a load are made of.
#[derive(Serialize, Deserialize)]
pub struct Staging {
    pub target: Target,
    pub fence: Fence,
    pub existing: Option<ExistingFields>,
    pub frozen: Option<Columns>,
    pub yielded: Yielded,
    /// The [`digest`] of the load's columns.
    pub columns: String,
    pub invitation: String,
}

/// A task's message. Some come with bytes.
#[derive(Serialize, Deserialize)]
pub enum Told {
    /// All of the task's so far.
    Counts(Counts),
    Remarks(Vec<Remark>),
    /// The executor cannot make what the coordinator has made.
    Refused(Error),
    Failed(Failure),
    /// With those of its share of an inquiry.
    Findings,
    /// With a batch.
    Rows,
    /// With the rejects of these rows of a split.
    Rejects(usize, Vec<u64>),
    /// With records for the pass that is told next.
    Records,
    Pass(Returned),
    /// With how many rows of each split only stand for a parent.
    Staged(Staged, Vec<(usize, u64)>),
    Witnessed(Witnessed),
}

fn garbled() -> Error {
    Error::system("a message within the cluster is not understood")
        .hint("run the same build of transship on the coordinator and on every executor")
}

fn frame(pieces: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(pieces.iter().map(|piece| piece.len() + 8).sum());
    for piece in pieces {
        bytes.extend((piece.len() as u64).to_be_bytes());
        bytes.extend_from_slice(piece);
    }
    bytes
}

fn unframe<const N: usize>(mut bytes: &[u8]) -> Result<[&[u8]; N]> {
    let mut pieces = [&[][..]; N];
    for piece in &mut pieces {
        let (length, rest) = bytes.split_first_chunk().ok_or_else(garbled)?;
        (*piece, bytes) = rest.split_at_checked(u64::from_be_bytes(*length) as usize).ok_or_else(garbled)?;
    }
    Ok(pieces)
}

impl<'a> Parcel<'a> {
    pub fn bytes(&self) -> Vec<u8> {
        frame(&[self.step_id, self.job_id, self.cover, self.brief, self.order])
    }

    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let [step_id, job_id, cover, brief, order] = unframe(bytes)?;
        Ok(Self { step_id, job_id, cover, brief, order })
    }
}

/// A value and the bytes that go with it, sealed if there is a key.
pub fn pack(value: &impl Serialize, bytes: &[u8], key: Option<&ParcelKey>) -> Result<Vec<u8>> {
    let packed = frame(&[&serde_json::to_vec(value).map_err(Error::system)?, bytes]);
    match key {
        Some(key) => key.seal(&packed),
        None => Ok(packed),
    }
}

pub fn unpack<T: DeserializeOwned>(packed: &[u8], key: Option<&ParcelKey>) -> Result<(T, Vec<u8>)> {
    let opened = key.map(|key| key.open(packed).ok_or_else(garbled)).transpose()?;
    let [json, bytes] = unframe(opened.as_deref().unwrap_or(packed))?;
    Ok((serde_json::from_slice(json).map_err(|_| garbled())?, bytes.to_vec()))
}

pub fn encode(rows: &RecordBatch) -> Result<Vec<u8>> {
    let mut stream = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
    stream.write(rows)?;
    Ok(stream.into_inner()?)
}

pub fn decode(bytes: &[u8]) -> Result<RecordBatch> {
    Ok(StreamReader::try_new(bytes, None)?.next().ok_or_else(garbled)??)
}

/// A schema that can be serialised.
#[derive(Clone)]
pub struct Columns(pub SchemaRef);

impl Serialize for Columns {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = StreamWriter::try_new(Vec::new(), &self.0).and_then(StreamWriter::into_inner);
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes.map_err(serde::ser::Error::custom)?))
    }
}

impl<'de> Deserialize<'de> for Columns {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)?;
        Ok(Self(StreamReader::try_new(&bytes[..], None).map_err(serde::de::Error::custom)?.schema()))
    }
}

fn spelt(field: &Field) -> String {
    let kind = match field.data_type() {
        DataType::Struct(members) => members.iter().map(|member| spelt(member)).collect(),
        DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => format!("[{}]", spelt(item)),
        other => other.to_string(),
    };
    format!("({:?} {kind} {} {:?})", field.name(), field.is_nullable(), BTreeMap::from_iter(field.metadata()))
}

/// The same in every process for the same columns.
pub fn digest(schema: &Schema) -> String {
    id::digest(&schema.fields().iter().map(|field| spelt(field)).collect::<String>())
}
