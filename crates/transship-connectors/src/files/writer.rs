//! A file that one thread writes from start to end.

use std::fmt::Display;
use std::io;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use transship_core::{Error, Result};
use transship_formats::{Assembler, Encoder, Output, Piece};

use super::disk::OnPath;
use super::storage::Sink;

/// An assembler may also refuse rows, with an error of our own.
pub fn failed(name: &str, cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| Error::io("write", name, cause))
}

pub struct FileWriter {
    name: String,
    encoder: Encoder,
    pub assembler: Assembler<Sink>,
    pub rows: u64,
    /// About how many have been written out.
    pub bytes: u64,
}

impl FileWriter {
    /// Errors speak of `shown`, since the file itself is hidden and temporary.
    pub fn new(out: Sink, shown: impl Display, output: &Output, schema: &SchemaRef) -> Result<Self> {
        let assembler = Assembler::new(output, schema, out).on("write", &shown)?;
        Ok(Self { name: shown.to_string(), encoder: Encoder::new(output, schema), assembler, rows: 0, bytes: 0 })
    }

    fn append(&mut self, piece: Option<Piece>) -> Result<()> {
        self.bytes += piece.as_ref().map_or(0, Piece::bytes) as u64;
        piece.map_or(Ok(()), |piece| self.assembler.append(piece)).map_err(|cause| failed(&self.name, cause))
    }

    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.rows += rows.num_rows() as u64;
        // A folder regroups its rows, so a place among these would blame another row of the source.
        let without_row = |error: Error| match error.batch_row() {
            Some(_) => Error::data(error.message()).at(error.place().clone()).hint("write CSV or Parquet"),
            None => error,
        };
        self.encoder.push(rows).map_err(without_row).and_then(|piece| self.append(piece))
    }

    /// Writes out what is buffered.
    pub fn flush(&mut self) -> Result<()> {
        self.encoder.flush().and_then(|piece| self.append(piece))
    }

    /// Gives the file's size.
    pub fn finish(mut self) -> Result<u64> {
        self.flush()?;
        self.assembler.finish().and_then(Sink::finish).on("write", &self.name)
    }
}
