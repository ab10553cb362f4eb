//! Shares a task's rows among its outputs, as blocks of Arrow IPC.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::repartition::BatchPartitioner;
use transship_core::{Exchange, Result};

use super::cut::CutStage;
use crate::errors;
use crate::feed::bytes_in;

/// A merge holds one block of each task.
const BLOCK_BYTES: usize = 256 << 10;
const MOST_WAITING_BYTES: usize = 8 << 20;

pub struct Router {
    exchange: Arc<dyn Exchange>,
    partitioner: Option<BatchPartitioner>,
    schema: SchemaRef,
    batch_rows: usize,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    room: usize,
}

/// A slice of views would be written with all the text that the whole had.
fn compact(column: &ArrayRef) -> ArrayRef {
    column.as_string_view_opt().map_or_else(|| column.clone(), |views| Arc::new(views.gc()) as ArrayRef)
}

impl Router {
    pub fn new(stage: &CutStage, batch_rows: usize, exchange: Arc<dyn Exchange>) -> Result<Self> {
        let partitioner = stage.routing.clone().map(|routing| BatchPartitioner::try_new(routing, Time::new(), 0, 1));
        let outputs = stage.routing.as_ref().map_or(1, |routing| routing.partition_count());
        Ok(Self {
            exchange,
            partitioner: partitioner.transpose().map_err(errors::planning)?,
            schema: stage.plan.schema(),
            batch_rows,
            waiting: Vec::new(),
            waiting_bytes: 0,
            room: (outputs * BLOCK_BYTES).min(MOST_WAITING_BYTES),
        })
    }

    pub fn add(&mut self, rows: RecordBatch) -> Result<()> {
        // Rows may have no columns.
        self.waiting_bytes += bytes_in(&rows).max(rows.num_rows());
        self.waiting.push(rows);
        if self.waiting_bytes >= self.room { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        let rows = concat_batches(&self.schema, &std::mem::take(&mut self.waiting))?;
        self.waiting_bytes = 0;
        let shares = match &mut self.partitioner {
            _ if rows.num_rows() == 0 => Ok(Vec::new()),
            Some(partitioner) => partitioner.partition_iter(rows).and_then(|shares| shares.collect()),
            None => Ok(vec![(0, rows)]),
        };
        for (output, rows) in shares.map_err(errors::running)? {
            self.exchange.put(output, self.encode(&rows)?)?;
        }
        Ok(())
    }

    fn encode(&self, rows: &RecordBatch) -> Result<Vec<u8>> {
        let room = bytes_in(rows) / 8 * 9 + 4096;
        let mut writer = StreamWriter::try_new(Vec::with_capacity(room), &self.schema)?;
        for start in (0..rows.num_rows()).step_by(self.batch_rows) {
            let slice = rows.slice(start, self.batch_rows.min(rows.num_rows() - start));
            let columns = slice.columns().iter().map(compact).collect();
            writer.write(&transship_formats::batch(&self.schema, columns, slice.num_rows())?)?;
        }
        Ok(writer.into_inner()?)
    }
}
