//! One file that many threads write, with its parts in order.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use parking_lot::{Condvar, Mutex};
use transship_core::{Abilities, Error, Result, Staged, Stager};
use transship_formats::{Assembler, Encoder, Output, Piece, TEXT_SYSTEM};
use transship_transform::Aligner;

use super::storage::Sink;
use super::writer;

/// How much may be encoded ahead of its turn.
const WAITING_BYTES: usize = 48 << 20;

/// What one file of this format can do.
pub fn abilities(output: &Output) -> Abilities {
    let is_typed = output.format.syntax.is_typed();
    Abilities {
        system: if is_typed { "" } else { TEXT_SYSTEM },
        takes_native_rows: false,
        nested: output.format.syntax.nested(),
        many_streams: false,
        partitions: false,
        stages_unseen: true,
        keeps_ledger: false,
        parallel: true,
        // About one row group, or as much text as can wait for its turn.
        part_weight: if is_typed { 20 << 20 } else { 4 << 20 },
    }
}

pub fn failed(name: &str, cause: std::io::Error) -> Error {
    if cause.kind() == std::io::ErrorKind::BrokenPipe {
        return Error::new(transship_core::Kind::Closed, format!("the program reading {name} has stopped"));
    }
    writer::failed(name, cause)
}

pub struct OrderedFile {
    name: String,
    output: Output,
    schema: SchemaRef,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    assembler: Option<Assembler<Sink>>,
    /// The part whose pieces are being written.
    turn: usize,
    /// The pieces of later parts, and whether each part is finished.
    waiting: BTreeMap<usize, (Vec<Piece>, bool)>,
    waiting_bytes: usize,
    /// The first part that was given up. The turn will never pass it.
    abandoned: usize,
}

impl OrderedFile {
    pub fn new(name: String, output: &Output, schema: &SchemaRef, assembler: Assembler<Sink>) -> Arc<Self> {
        let state = State {
            assembler: Some(assembler),
            turn: 0,
            waiting: BTreeMap::new(),
            waiting_bytes: 0,
            abandoned: usize::MAX,
        };
        Arc::new(Self {
            name,
            output: output.clone(),
            schema: schema.clone(),
            state: Mutex::new(state),
            changed: Condvar::new(),
        })
    }

    pub fn stager(self: &Arc<Self>, rows: &Schema, part: usize) -> Box<dyn Stager> {
        let (aligner, encoder) = (Aligner::new(rows, &self.schema), Encoder::new(&self.output, &self.schema));
        Box::new(PartWriter { file: self.clone(), part, aligner, encoder, rows: 0, is_finished: false })
    }

    fn failed(&self, cause: std::io::Error) -> Error {
        failed(&self.name, cause)
    }

    fn deliver(&self, part: usize, piece: Option<Piece>, is_last: bool) -> Result<()> {
        let mut guard = self.state.lock();
        let bytes = piece.as_ref().map_or(0, Piece::bytes);
        let must_wait = |state: &mut State| {
            part != state.turn && part < state.abandoned && state.waiting_bytes + bytes > WAITING_BYTES
        };
        self.changed.wait_while(&mut guard, must_wait);
        let state = &mut *guard;
        let Some(assembler) = state.assembler.as_mut().filter(|_| part < state.abandoned) else {
            return Err(Error::cancelled());
        };
        let (pieces, is_finished) = state.waiting.entry(part).or_default();
        pieces.extend(piece);
        *is_finished = is_last;
        state.waiting_bytes += bytes;
        while let Some((pieces, is_finished)) = state.waiting.remove(&state.turn) {
            for piece in pieces {
                state.waiting_bytes -= piece.bytes();
                assembler.append(piece).map_err(|cause| self.failed(cause))?;
            }
            state.turn += usize::from(is_finished);
        }
        self.changed.notify_all();
        Ok(())
    }

    /// Ends the file, once every part is finished.
    pub fn finish(&self) -> Result<()> {
        let assembler = self.state.lock().assembler.take().ok_or_else(Error::cancelled)?;
        assembler.finish().and_then(Sink::finish).map(drop).map_err(|cause| self.failed(cause))
    }
}

struct PartWriter {
    file: Arc<OrderedFile>,
    part: usize,
    aligner: Aligner,
    encoder: Encoder,
    rows: u64,
    is_finished: bool,
}

impl Stager for PartWriter {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let piece = self.encoder.push(&self.aligner.apply(rows)?)?;
        self.rows += rows.num_rows() as u64;
        piece.map_or(Ok(()), |piece| self.file.deliver(self.part, Some(piece), false))
    }

    fn finish(mut self: Box<Self>) -> Result<Staged> {
        self.file.deliver(self.part, self.encoder.flush()?, true)?;
        self.is_finished = true;
        Ok(Staged { rows: self.rows, files: Vec::new() })
    }
}

impl Drop for PartWriter {
    fn drop(&mut self) {
        if !self.is_finished {
            let mut state = self.file.state.lock();
            state.abandoned = state.abandoned.min(self.part);
            self.file.changed.notify_all();
        }
    }
}
