//! Reads one container file. A split has the blocks that start within it.

use std::io::{BufRead, BufReader, Read};

use arrow_schema::SchemaRef;
use arrow_select::concat::concat_batches;
use transship_core::{Chunk, Emit, Error, Kind, Place, Reading, Result, Split, limits};

use super::container::{Container, Marker, Packed, unreadable};
use super::types;
use crate::{BATCH_BYTES, Input};

const SPLIT_BYTES: u64 = 4 << 20;

struct AvroReading {
    input: Input,
    container: Container,
    schema: SchemaRef,
}

fn placed(error: Error, input: &Input) -> Error {
    let error = error.at(Place::source(&input.name));
    match error.kind() {
        Kind::Data => error.hint("fetch or export it again, or name its format with `--set from.format=...`"),
        _ => error,
    }
}

pub fn open(input: &Input) -> Result<Box<dyn Reading>> {
    let container =
        Container::open(|| input.bytes.read_from(0).map(BufReader::new)).map_err(|error| placed(error, input))?;
    let schema = types::as_read(&container.schema, container.notes.as_deref());
    limits::check_columns(schema.fields().len()).map_err(|error| error.at(Place::source(&input.name)))?;
    Ok(Box::new(AvroReading { input: input.clone(), container, schema }))
}

/// Reads past the next marker, and gives how far that is.
fn pass_marker(input: &mut impl BufRead, marker: &Marker) -> Result<u64> {
    let (mut passed, mut recent) = (0, Vec::new());
    while !recent.ends_with(marker) {
        recent.drain(..recent.len().saturating_sub(marker.len()));
        match input.take(1 << 16).read_until(marker[15], &mut recent).map_err(unreadable)? {
            0 => break,
            count => passed += count as u64,
        }
    }
    Ok(passed)
}

impl AvroReading {
    /// Visits each block with the offset at which it ends. Damage that hides a split's first block fails the one before.
    fn each_block(&self, start: u64, end: u64, mut visit: impl FnMut(Packed, u64) -> Result<()>) -> Result<()> {
        let (marker, mut at) = (self.container.marker(), start - size_of::<Marker>() as u64);
        let mut input = BufReader::with_capacity(64 << 10, self.input.bytes.read_from(at).map_err(unreadable)?);
        at += pass_marker(&mut input, &marker)?;
        while at < end
            && let Some(block) = self.container.next_block(&mut input).map_err(|error| placed(error, &self.input))?
        {
            at += block.length;
            visit(block, at)?;
        }
        Ok(())
    }
}

impl Reading for AvroReading {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self) -> Vec<Split> {
        let size = self.input.bytes.size();
        let split =
            |start| Split { piece: 0, start, end: Some(start + SPLIT_BYTES), weight: SPLIT_BYTES.min(size - start) };
        (self.container.header.len() as u64..size).step_by(SPLIT_BYTES as usize).map(split).collect()
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let (mut waiting, mut bytes) = (Vec::new(), 0);
        let mut flush = |waiting: Vec<_>, reached| match waiting.is_empty() {
            true => Ok(()),
            false => emit(Chunk::new(concat_batches(&self.schema, &waiting)?, reached)),
        };
        self.each_block(split.start, split.end.unwrap_or(u64::MAX), |block, end| {
            let rows =
                self.container.decode(block.rows, &block.data).and_then(|rows| types::convert_all(&rows, &self.schema));
            let rows = rows.map_err(|error| placed(error, &self.input))?;
            bytes += rows.get_array_memory_size();
            waiting.extend((rows.num_rows() > 0).then_some(rows));
            if bytes < BATCH_BYTES {
                return Ok(());
            }
            bytes = 0;
            flush(std::mem::take(&mut waiting), end - split.start)
        })?;
        flush(waiting, split.weight)
    }

    fn locate(&self, split: &Split, row: u64) -> Place {
        self.locate_all(split, &[row]).pop().unwrap_or_default()
    }

    fn locate_all(&self, split: &Split, rows: &[u64]) -> Vec<Place> {
        let mut before = 0;
        let _ = self.each_block(self.container.header.len() as u64, split.start, |block, _| {
            before += block.rows;
            Ok(())
        });
        rows.iter().map(|row| Place::row(&self.input.name, before + row + 1)).collect()
    }
}
