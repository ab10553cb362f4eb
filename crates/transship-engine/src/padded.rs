//! The new rows of a stream, with nulls for the columns that only its earlier rows had.

use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use parking_lot::Mutex;
use transship_core::{Chunk, Emit, Notice, Place, Reading, Result, Split, names, tag};
use transship_transform::Aligner;

use crate::drift::{self, Outline};

/// The columns that a stream has had.
#[derive(Clone)]
pub struct Known {
    pub columns: Arc<Mutex<Outline>>,
    /// Whether a column may be missing even from a format that lists its columns.
    pub may_lack: bool,
}

struct Padded {
    reading: Box<dyn Reading>,
    known: Arc<Mutex<Outline>>,
    schema: SchemaRef,
}

impl Known {
    pub fn pad(&self, reading: Box<dyn Reading>) -> Box<dyn Reading> {
        if !self.may_lack && !reading.is_sparse() {
            return reading;
        }
        let mut padded = Padded { schema: reading.schema(), reading, known: self.columns.clone() };
        padded.complete();
        Box::new(padded)
    }
}

impl Padded {
    fn complete(&mut self) {
        let (own, mut known) = (self.reading.schema(), self.known.lock());
        let (typed, names) = (drift::frozen_fields(&known), known.keys().collect::<Vec<_>>());
        let lacking =
            names::line_up(&names, &names::of(own.fields())).into_iter().zip(names).filter(|(at, _)| at.is_none());
        let field = |(_, name): (_, &String)| {
            Arc::new(typed.field_with_name(name).map_or_else(|_| tag::json(name), Clone::clone))
        };
        let fields = own.fields().iter().cloned().chain(lacking.filter(|_| !own.fields().is_empty()).map(field));
        self.schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        known.extend(drift::type_names(&own));
    }
}

impl Reading for Padded {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self) -> Vec<Split> {
        self.reading.splits()
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let aligner = Aligner::new(&self.reading.schema(), &self.schema);
        self.reading.read(split, &mut |chunk| emit(Chunk { rows: aligner.apply(&chunk.rows)?, ..chunk }))
    }

    fn is_settled(&self) -> bool {
        self.reading.is_settled()
    }

    fn settle(&mut self, read_well: usize) -> Result<()> {
        self.reading.settle(read_well).map(|()| self.complete())
    }

    fn locate(&self, split: &Split, row: u64) -> Place {
        self.reading.locate(split, row)
    }

    fn locate_all(&self, split: &Split, rows: &[u64]) -> Vec<Place> {
        self.reading.locate_all(split, rows)
    }

    fn notices(&self) -> Vec<Notice> {
        self.reading.notices()
    }
}
