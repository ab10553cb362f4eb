//! Brings the inputs' rows to a running plan.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::RecordBatch;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use parking_lot::{Mutex, RwLock};
use transship_core::{Chunk, Error, Kind, Reading, Result, Split, parallel};

/// Settling waits for the threads that still read.
pub type Shared = Arc<RwLock<Box<dyn Reading>>>;

/// Reads one split, and says in an error where it happened.
pub fn read_split(
    reading: &dyn Reading,
    split: &Split,
    take: &mut dyn FnMut(RecordBatch, u64, u64) -> Result<()>,
) -> Result<()> {
    let (mut first_row, mut is_downstream) = (0, false);
    let outcome = reading.read(split, &mut |Chunk { rows, reached, bad }| {
        if let Some(bad) = bad.into_iter().next() {
            return Err(bad.error.in_batch_row(bad.row));
        }
        let count = rows.num_rows() as u64;
        take(rows, first_row, reached).inspect_err(|_| is_downstream = true)?;
        first_row += count;
        Ok(())
    });
    outcome.map_err(|error| match error.batch_row() {
        Some(row) if !is_downstream && error.kind() != Kind::Surprise => {
            error.at(reading.locate(split, first_row + row as u64))
        }
        _ => error,
    })
}

/// Without the spare room of its buffers.
pub fn bytes_in(rows: &RecordBatch) -> usize {
    rows.columns().iter().filter_map(|column| column.to_data().get_slice_memory_size().ok()).sum()
}

/// Where the scans of one run get their rows.
pub enum Feed {
    Batch(RecordBatch),
    Inputs(Arc<Inputs>),
}

/// The splits of an input that one partition reads.
#[derive(Clone, Copy)]
pub struct Share {
    pub input: usize,
    pub partition: usize,
    pub of: usize,
}

impl Share {
    pub fn all(input: usize) -> Self {
        Self { input, partition: 0, of: 1 }
    }
}

#[derive(Default)]
pub struct Inputs {
    readings: Vec<Shared>,
    splits: Vec<Vec<Split>>,
    /// Each input and split that was read to its end.
    finished: Mutex<HashSet<(usize, usize)>>,
    pub reached: AtomicU64,
    /// The mean size of a row in an input's first batch, for the input where that is largest.
    pub row_bytes: AtomicUsize,
}

impl Feed {
    pub fn batches(&self, share: Share) -> BoxStream<'static, Result<RecordBatch>> {
        let inputs = match self {
            Self::Batch(rows) => return stream::iter([Ok(rows.clone())]).boxed(),
            Self::Inputs(inputs) => inputs.clone(),
        };
        // Readings block, so each partition gets a thread, once its rows are asked for.
        let start = async move {
            let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
            std::thread::spawn(move || {
                let send = |rows| sender.blocking_send(rows).map_err(|_| Error::cancelled());
                let outcome = parallel::guarded(|| inputs.read(share, &|rows| send(Ok(rows))));
                outcome.or_else(|error| send(Err(error)))
            });
            stream::poll_fn(move |context| receiver.poll_recv(context))
        };
        stream::once(start).flatten().boxed()
    }
}

impl Inputs {
    pub fn new(readings: &[Shared]) -> Self {
        Self::with_splits(readings, readings.iter().map(|reading| reading.read_recursive().splits()).collect())
    }

    pub fn with_splits(readings: &[Shared], splits: Vec<Vec<Split>>) -> Self {
        Self { readings: readings.to_vec(), splits, ..Self::default() }
    }

    fn splits_of(&self, share: Share) -> impl Iterator<Item = (usize, &Split)> {
        self.splits.get(share.input).into_iter().flatten().enumerate().skip(share.partition).step_by(share.of)
    }

    fn read(&self, share: Share, send: &dyn Fn(RecordBatch) -> Result<()>) -> Result<()> {
        let reading = self.readings[share.input].read_recursive();
        for (index, split) in self.splits_of(share) {
            let mut before = 0;
            read_split(&**reading, split, &mut |rows, first_row, reached| {
                self.reached.fetch_add(reached.saturating_sub(std::mem::replace(&mut before, reached)), Relaxed);

                if index == 0 && first_row == 0 {
                    self.row_bytes.fetch_max(bytes_in(&rows) / rows.num_rows().max(1), Relaxed);
                }
                send(rows)
            })?;
            self.finished.lock().insert((share.input, index));
        }
        Ok(())
    }

    /// Checks the guesses about the splits that the plan did not read to their end.
    pub fn verify(&self, share: Share, goes_on: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let reading = self.readings[share.input].read_recursive();
        let is_owed = |index: usize| !reading.is_settled() && !self.finished.lock().contains(&(share.input, index));
        let mut owed = self.splits_of(share).filter(|(index, _)| is_owed(*index));
        owed.try_for_each(|(_, split)| read_split(&**reading, split, &mut |_, _, _| goes_on()))
    }

    /// Whether every guess about the inputs was checked against all their rows.
    pub fn are_verified(&self) -> bool {
        self.readings.iter().enumerate().all(|(input, reading)| {
            let (reading, finished) = (reading.read_recursive(), self.finished.lock());
            reading.is_settled() || (0..reading.splits().len()).all(|split| finished.contains(&(input, split)))
        })
    }
}
