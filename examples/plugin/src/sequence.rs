//! A source: `sequence://NAME` is a stream of that name, with the numbers from 1 in the column `n`.

use std::sync::Arc;

use serde::Deserialize;
use transship_engine::plugin::arrow_array::{Int64Array, RecordBatch};
use transship_engine::plugin::arrow_schema::{DataType, Field, Schema};
use transship_engine::plugin::{Batches, Reading, Result, Source, Stream, StreamName, Wishes};

const BATCH_ROWS: u32 = 8192;

#[derive(Deserialize)]
pub struct Options {
    /// The last number.
    rows: u32,
}

pub struct Sequence {
    name: String,
    rows: u32,
}

impl Sequence {
    pub fn new(name: &str, Options { rows }: Options) -> Result<Self> {
        Ok(Self { name: name.to_owned(), rows })
    }
}

impl Source for Sequence {
    fn streams(&self) -> Result<Vec<Stream>> {
        let stream = Stream::new(StreamName::plain(&self.name), u64::from(self.rows) * 8);
        Ok(vec![Stream { key: vec!["n".to_owned()], key_is_enforced: true, ..stream }])
    }

    fn open(&self, stream: &Stream, _: &Wishes) -> Result<Box<dyn Reading>> {
        let (last, schema) = (self.rows, Arc::new(Schema::new(vec![Field::new("n", DataType::Int64, true)])));
        Batches::reading(&self.name, stream.weight, move || {
            let columns = schema.clone();
            let batch = move |first: u32| {
                let numbers = (first..=last.min(first.saturating_add(BATCH_ROWS - 1))).map(i64::from);
                Ok(RecordBatch::try_new(columns.clone(), vec![Arc::new(Int64Array::from_iter_values(numbers))])?)
            };
            Ok(Batches::new(schema.clone(), (1..=last).step_by(BATCH_ROWS as usize).map(batch)))
        })
    }
}
