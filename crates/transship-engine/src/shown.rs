//! Values and rows as a page shows them: as text with every digit, and cut where they are huge.

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Reading, Result};
use transship_formats::value::{Renderer, Style};
use utoipa::ToSchema;

use crate::drift::type_name;

/// So much is shown of a value among many, and of one that is looked at alone.
pub(crate) const BRIEF_BYTES: usize = 2 << 10;
pub(crate) const FULL_BYTES: usize = 1 << 20;
/// A page ends early with the row that takes it past this.
pub(crate) const PAGE_BYTES: usize = 4 << 20;

/// A value as text. One that is too long has only its `start`, and says how many `bytes` it has.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum ShownValue {
    Whole(String),
    Cut { start: String, bytes: usize },
}

impl ShownValue {
    pub(crate) fn new(text: &str, most_bytes: usize) -> Self {
        match text.len() {
            bytes if bytes > most_bytes => {
                Self::Cut { start: text[..text.floor_char_boundary(most_bytes)].to_owned(), bytes }
            }
            _ => Self::Whole(text.to_owned()),
        }
    }

    /// A string loses its quotes, and null is `None`.
    pub(crate) fn of_json(json: &str, most_bytes: usize) -> Option<Self> {
        let text: Option<String> = serde_json::from_str(json).ok();
        (json != "null").then(|| Self::new(text.as_deref().unwrap_or(json), most_bytes))
    }

    /// Roughly what it adds to a page.
    pub(crate) fn weight(value: &Option<Self>) -> usize {
        size_of_val(value) + value.as_ref().map_or(0, |(Self::Whole(text) | Self::Cut { start: text, .. })| text.len())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ShownColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ShownRows {
    pub columns: Vec<ShownColumn>,
    pub rows: Vec<Vec<Option<ShownValue>>>,
}

/// A row's place in a reading.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Spot {
    pub split: usize,
    pub row: usize,
}

impl ShownRows {
    pub(crate) fn new(schema: &arrow_schema::Schema) -> Self {
        let columns =
            schema.fields().iter().map(|field| ShownColumn { name: field.name().clone(), kind: type_name(field) });
        Self { columns: columns.collect(), rows: Vec::new() }
    }

    /// Reads no more than it shows. Also gives the place of the next row, if there is one.
    pub(crate) fn read(mut reading: Box<dyn Reading>, from: Spot, most: usize) -> Result<(Self, Option<Spot>)> {
        if !reading.is_settled() {
            reading.settle(0)?;
        }
        let (mut shown, mut bytes) = (Self::new(&reading.schema()), 0);
        for (number, split) in reading.splits().iter().enumerate().skip(from.split) {
            let (start, mut passed, mut next) = (if number == from.split { from.row } else { 0 }, 0, None);
            let outcome = reading.read(split, &mut |chunk| {
                let left = shown.take(&chunk.rows, start.saturating_sub(passed), most, &mut bytes)?;
                next = left.map(|row| Spot { split: number, row: passed + row });
                passed += chunk.rows.num_rows();
                if next.is_some() { Err(Error::cancelled()) } else { Ok(()) }
            });
            if next.is_some() {
                return Ok((shown, next));
            }
            outcome?;
        }
        Ok((shown, None))
    }

    /// Gives the first row for which there is no room.
    pub(crate) fn take(
        &mut self,
        batch: &RecordBatch,
        start: usize,
        most: usize,
        bytes: &mut usize,
    ) -> Result<Option<usize>> {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let columns = columns.map(|(field, array)| Renderer::new(field, array, Style::Plain));
        let (columns, mut buffer) = (columns.collect::<Result<Vec<_>>>()?, Vec::new());
        for row in start..batch.num_rows() {
            if self.rows.len() >= most || *bytes > PAGE_BYTES {
                return Ok(Some(row));
            }
            let value = |column: &Renderer| {
                Some(ShownValue::new(&String::from_utf8_lossy(column.get(row, &mut buffer)?), BRIEF_BYTES))
            };
            let values: Vec<_> = columns.iter().map(value).collect();
            *bytes += values.iter().map(ShownValue::weight).sum::<usize>();
            self.rows.push(values);
        }
        Ok(None)
    }
}
