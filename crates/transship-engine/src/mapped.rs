//! A reading whose batches get other columns, row for row.

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use transship_core::{Chunk, Emit, Notice, Place, Reading, Remark, Result, Split};
use transship_transform::Aligner;

type Apply = Box<dyn Fn(&Split, &RecordBatch) -> Result<RecordBatch> + Send + Sync>;

pub struct Mapping {
    /// Of the rows that it gives.
    pub schema: SchemaRef,
    pub apply: Apply,
}

impl Mapping {
    /// Lines columns up by name, and casts them exactly.
    pub fn aligning(from: &Schema, to: Schema) -> Self {
        let aligner = Aligner::new(from, &to);
        Self { schema: to.into(), apply: Box::new(move |_, rows| aligner.apply(rows)) }
    }
}

struct Mapped<B> {
    reading: Box<dyn Reading>,
    bind: B,
    mapping: Mapping,
}

/// `bind` is called again whenever the reading's types are revised.
pub fn mapped(
    reading: Box<dyn Reading>,
    bind: impl Fn(&Schema) -> Mapping + Send + Sync + 'static,
) -> Box<dyn Reading> {
    Box::new(Mapped { mapping: bind(&reading.schema()), reading, bind })
}

impl<B: Fn(&Schema) -> Mapping + Send + Sync> Reading for Mapped<B> {
    fn schema(&self) -> SchemaRef {
        self.mapping.schema.clone()
    }

    fn splits(&self) -> Vec<Split> {
        self.reading.splits()
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        self.reading.read(split, &mut |chunk| emit(Chunk { rows: (self.mapping.apply)(split, &chunk.rows)?, ..chunk }))
    }

    fn is_settled(&self) -> bool {
        self.reading.is_settled()
    }

    fn settle(&mut self, read_well: usize) -> Result<()> {
        self.reading.settle(read_well).map(|()| self.mapping = (self.bind)(&self.reading.schema()))
    }

    fn locate(&self, split: &Split, row: u64) -> Place {
        self.reading.locate(split, row)
    }

    fn locate_all(&self, split: &Split, rows: &[u64]) -> Vec<Place> {
        self.reading.locate_all(split, rows)
    }

    fn take_remarks(&self) -> Vec<Remark> {
        self.reading.take_remarks()
    }

    fn add_remark(&self, remark: Remark) {
        self.reading.add_remark(remark);
    }

    fn notices(&self) -> Vec<Notice> {
        self.reading.notices()
    }
}
