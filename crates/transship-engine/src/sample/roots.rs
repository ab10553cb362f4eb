//! Ranks the roots: by score, and then by key.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use serde::Serialize;
use serde_json::Value;
use transship_core::sorter::part;
use transship_core::{Error, Result, Spool, Spooled};
use transship_formats::value::{Renderer, Style};

use super::filter::Identity;
use super::graph::Room;
use super::options::WEIGHT_PARTS;

/// So many of the chosen roots are named in a report.
const NAMED: usize = 1000;
/// What a chosen root takes at most while they are ranked, if its key is not long.
const ROOT_BYTES: usize = 160;
/// Stands for a key with a null in it. Such a row is never chosen.
const NO_KEY: u128 = 0;

#[derive(Debug, Clone, Serialize)]
pub struct Scored {
    /// Its values, with commas between them.
    pub key: String,
    pub score: Value,
}

/// The chosen roots.
#[derive(Default)]
pub struct Ranking {
    pub hashes: HashSet<u128>,
    /// The best of them.
    pub named: Vec<Scored>,
}

impl Ranking {
    /// Takes the next best, as their key's columns and then their score.
    pub fn extend(&mut self, rows: &RecordBatch, key: &Identity) -> Result<()> {
        let (width, mut buffer) = (key.names.len(), Vec::new());
        let renderer = |at: usize| {
            let style = if at < width { Style::Plain } else { Style::Json };
            Renderer::new(rows.schema_ref().field(at), rows.column(at), style)
        };
        let renderers = (0..=width).map(renderer).collect::<Result<Vec<_>>>()?;
        for (row, hash) in key.of(rows)?.into_iter().enumerate() {
            if self.hashes.insert(hash) && self.named.len() < NAMED {
                let mut text = |at: usize| {
                    String::from_utf8_lossy(renderers[at].get(row, &mut buffer).unwrap_or(b"null")).into_owned()
                };
                let (key, score) = ((0..width).map(&mut text).collect::<Vec<_>>().join(", "), text(width));
                let score = serde_json::from_str(score.strip_suffix(".0").unwrap_or(&score)).unwrap_or_default();
                self.named.push(Scored { key, score });
            }
        }
        Ok(())
    }
}

/// Every root's key in the order of their numbers: its hash, and bytes that sort as it does after their length.
pub struct Roots {
    /// The places of the key's columns.
    pub key: Vec<usize>,
    pub identity: Identity,
    schema: SchemaRef,
    converter: RowConverter,
    keys: Arc<Spooled>,
    pub count: u32,
}

impl Roots {
    pub fn new(schema: &Schema, key: Vec<usize>, spool: Arc<dyn Spool>) -> Result<Self> {
        let (identity, schema) = (Identity::new(schema, key.iter().copied()), Arc::new(schema.project(&key)?));
        let converter =
            RowConverter::new(schema.fields().iter().map(|field| SortField::new(field.data_type().clone())).collect())?;
        Ok(Self { key, identity, schema, converter, keys: Arc::new(Spooled::new(spool)), count: 0 })
    }

    pub fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let (rows, mut bytes) = (rows.project(&self.key)?, Vec::new());
        let (hashes, sortable) = (self.identity.of(&rows)?, self.converter.convert_columns(rows.columns())?);
        let nulls: Vec<_> = rows.columns().iter().filter_map(|column| column.logical_nulls()).collect();
        for (row, (hash, key)) in hashes.into_iter().zip(&sortable).enumerate() {
            bytes.extend((if nulls.iter().any(|nulls| nulls.is_null(row)) { NO_KEY } else { hash }).to_le_bytes());
            bytes.extend((key.data().len() as u32).to_le_bytes());
            bytes.extend(key.data());
        }
        self.count += rows.num_rows() as u32;
        Arc::get_mut(&mut self.keys).ok_or_else(|| Error::system("the roots are being read"))?.push(&bytes)
    }

    /// Visits each that has a key with its number, its hash and its sortable bytes.
    pub fn each(&self, mut visit: impl FnMut(u32, u128, &[u8]) -> Result<()>) -> Result<()> {
        let (mut keys, mut head, mut key) = (self.keys.clone().reader(0), [0; 16 + 4], Vec::new());
        for row in 0..self.count {
            keys.read_exact(&mut head).map_err(Error::system)?;
            key.resize(u32::from_le_bytes(part(&head, 16)) as usize, 0);
            keys.read_exact(&mut key).map_err(Error::system)?;
            match u128::from_le_bytes(part(&head, 0)) {
                NO_KEY => {}
                hash => visit(row, hash, &key)?,
            }
        }
        Ok(())
    }

    /// As many of `top` as there are roots, if they have room.
    pub fn reserve(&self, top: u64, room: &mut Room) -> Result<usize> {
        let top = top.min(self.count.into()) as usize;
        room.take(top * ROOT_BYTES).map(|()| top)
    }

    pub fn best(&self, top: usize, mut score: impl FnMut(u32) -> Result<i64>) -> Result<Ranking> {
        let mut best: BTreeSet<(Reverse<i64>, Vec<u8>)> = BTreeSet::new();
        self.each(|row, _, key| {
            let score = Reverse(score(row)?);
            let is_better = best.len() < top || best.last().is_some_and(|last| (score, key) < (last.0, &last.1[..]));
            if is_better && best.insert((score, key.to_vec())) && best.len() > top {
                best.pop_last();
            }
            Ok(())
        })?;
        let parser = self.converter.parser();
        let mut columns = self.converter.convert_rows(best.iter().map(|(_, key)| parser.parse(key)))?;
        let scores = Float64Array::from_iter_values(best.iter().map(|(score, _)| score.0 as f64 / WEIGHT_PARTS));
        columns.push(Arc::new(scores) as ArrayRef);
        let fields = self.schema.fields().iter().cloned().chain([Field::new("", DataType::Float64, false).into()]);
        let rows = RecordBatch::try_new(Schema::new(fields.collect::<Vec<_>>()).into(), columns)?;
        let mut ranking = Ranking::default();
        ranking.extend(&rows, &self.identity).map(|()| ranking)
    }
}
