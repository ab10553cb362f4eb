//! Rows that can only be read from their start to their end.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use transship_core::{Chunk, Emit, Error, Place, Reading, Result, Split};

pub struct Batches {
    schema: SchemaRef,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>>>,
}

impl Batches {
    pub fn new(schema: SchemaRef, batches: impl IntoIterator<Item = Result<RecordBatch>, IntoIter: 'static>) -> Self {
        Self { schema, batches: Box::new(batches.into_iter()) }
    }

    /// A reading of one split. `start` is called for the columns, and again for each pass over the rows.
    /// `name` is how messages show it, and `weight` is roughly its bytes.
    pub fn reading(
        name: &str,
        weight: u64,
        start: impl Fn() -> Result<Self> + Send + Sync + 'static,
    ) -> Result<Box<dyn Reading>> {
        let schema = start().map_err(|error| error.at(Place::source(name)))?.schema;
        Ok(Box::new(InOnePiece { name: name.to_owned(), weight, schema, start }))
    }
}

struct InOnePiece<F> {
    name: String,
    weight: u64,
    schema: SchemaRef,
    start: F,
}

impl<F: Fn() -> Result<Batches> + Send + Sync> Reading for InOnePiece<F> {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self) -> Vec<Split> {
        vec![Split::whole(0, self.weight)]
    }

    fn read(&self, _: &Split, emit: Emit) -> Result<()> {
        let (placed, mut reached) = (|error: Error| error.at(Place::source(&self.name)), 0);
        for rows in (self.start)().map_err(placed)?.batches {
            let rows = rows.map_err(placed)?;
            if rows.schema_ref().fields() != self.schema.fields() {
                return Err(placed(Error::data("a batch has other columns than were announced")));
            }
            reached = self.weight.min(reached + rows.get_array_memory_size() as u64);
            emit(Chunk::new(rows, reached))?;
        }
        Ok(())
    }

    fn locate(&self, _: &Split, row: u64) -> Place {
        Place::row(&self.name, row + 1)
    }
}
