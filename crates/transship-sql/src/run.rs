//! Runs a plan: batch by batch on the caller's thread if it is row-wise, and otherwise as a whole.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use parking_lot::{Mutex, RwLock};
use transship_core::{Chunk, Emit, Error, Kind, Reading, Result, Split, parallel};

use crate::plan::Plan;
use crate::{Resources, errors, output};

/// How often a query that has no rows yet reports its progress, and so learns that it should stop.
const HEARTBEAT: Duration = Duration::from_millis(50);

/// Settling waits for the threads that still read.
pub type Shared = Arc<RwLock<Box<dyn Reading>>>;

/// Reads one split, and says in an error where it happened.
fn read_split(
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

/// Where the scans of one run get their rows.
pub enum Feed {
    Batch(RecordBatch),
    Inputs(Arc<Inputs>),
}

pub struct Inputs {
    readings: Vec<Shared>,
    /// Each input and split that was read to its end.
    finished: Mutex<HashSet<(usize, usize)>>,
    reached: AtomicU64,
}

impl Feed {
    pub fn batches(
        &self,
        input: usize,
        partition: usize,
        partitions: usize,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let inputs = match self {
            Self::Batch(rows) => return stream::iter([Ok(rows.clone())]).boxed(),
            Self::Inputs(inputs) => inputs.clone(),
        };
        // Readings block, so each partition gets a thread, once its rows are asked for.
        let start = async move {
            let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
            std::thread::spawn(move || {
                let send = |rows| sender.blocking_send(rows).map_err(|_| Error::cancelled());
                let outcome = parallel::guarded(|| inputs.read(input, partition, partitions, &|rows| send(Ok(rows))));
                outcome.or_else(|error| send(Err(error)))
            });
            stream::poll_fn(move |context| receiver.poll_recv(context))
        };
        stream::once(start).flatten().boxed()
    }
}

impl Inputs {
    fn read(
        &self,
        input: usize,
        partition: usize,
        partitions: usize,
        send: &dyn Fn(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let reading = self.readings[input].read_recursive();
        for (index, split) in reading.splits().iter().enumerate().skip(partition).step_by(partitions) {
            let mut before = 0;
            read_split(&**reading, split, &mut |rows, _, reached| {
                self.reached.fetch_add(reached.saturating_sub(std::mem::replace(&mut before, reached)), Relaxed);
                send(rows)
            })?;
            self.finished.lock().insert((input, index));
        }
        Ok(())
    }

    /// Whether every guess about the inputs was checked against all their rows.
    fn are_verified(&self) -> bool {
        self.readings.iter().enumerate().all(|(input, reading)| {
            let (reading, finished) = (reading.read_recursive(), self.finished.lock());
            reading.is_settled() || (0..reading.splits().len()).all(|split| finished.contains(&(input, split)))
        })
    }
}

/// How much memory a run trades for speed.
#[derive(Clone, Copy)]
struct Gear {
    is_parallel: bool,
    /// A hash join cannot spill.
    hashes_joins: bool,
    batch_rows: usize,
}

/// A run that is out of memory before its first row starts again in the next gear.
const GEARS: [Gear; 4] = [
    Gear { is_parallel: true, hashes_joins: true, batch_rows: 8192 },
    Gear { is_parallel: true, hashes_joins: false, batch_rows: 2048 },
    Gear { is_parallel: false, hashes_joins: false, batch_rows: 256 },
    Gear { is_parallel: false, hashes_joins: false, batch_rows: 16 },
];

pub struct Executable {
    state: SessionState,
    physical: Arc<dyn ExecutionPlan>,
}

impl Executable {
    pub fn new(plan: &Plan, resources: &Resources) -> Result<Self> {
        Self::in_gear(plan, resources, GEARS[0])
    }

    fn in_gear(plan: &Plan, resources: &Resources, gear: Gear) -> Result<Self> {
        let mut config = plan.state.config().clone().with_batch_size(gear.batch_rows);
        let options = config.options_mut();
        options.execution.target_partitions =
            if gear.is_parallel && !plan.shape.is_serial() { resources.partitions() } else { 1 };
        options.execution.sort_spill_reservation_bytes = resources.pool() / 32 / options.execution.target_partitions;
        options.optimizer.prefer_hash_join = gear.hashes_joins;
        let environment = resources.environment().map_err(errors::running)?;
        let state = SessionStateBuilder::new_from_existing(plan.state.clone())
            .with_config(config)
            .with_runtime_env(environment)
            .build();
        let physical = resources.runtime()?.block_on(state.query_planner().create_physical_plan(&plan.logical, &state));
        Ok(Self { physical: physical.map_err(errors::planning)?, state })
    }

    /// Must be polled within the runtime.
    fn start(&self, feed: Feed, in_order: bool) -> BoxStream<'static, datafusion::common::Result<RecordBatch>> {
        let config = self.state.config().clone().with_extension(Arc::new(feed));
        let context =
            Arc::new(TaskContext::default().with_session_config(config).with_runtime(self.state.runtime_env().clone()));
        let physical = self.physical.clone();
        if in_order {
            let partitions = 0..physical.properties().partitioning.partition_count();
            stream::iter(partitions)
                .map(move |partition| physical.execute(partition, context.clone()))
                .try_flatten()
                .boxed()
        } else {
            stream::once(async { datafusion::physical_plan::execute_stream(physical, context) }).try_flatten().boxed()
        }
    }

    /// Runs a row-wise plan over one split of its input.
    pub fn run_split(
        &self,
        plan: &Plan,
        resources: &Resources,
        reading: &dyn Reading,
        split: &Split,
        emit: Emit,
    ) -> Result<()> {
        let runtime = resources.runtime()?;
        let start = |rows| self.start(Feed::Batch(rows), true);
        read_split(reading, split, &mut |rows, first_row, reached| {
            let (mut results, mut is_silent) = (start(rows.clone()), true);
            while let Some(result) = runtime.block_on(results.next()) {
                let result = result.map_err(|cause| {
                    let row = errors::first_failing_row(&rows, |rows| {
                        runtime.block_on(start(rows).try_for_each(async |_| Ok(()))).is_ok()
                    });
                    errors::running(cause).at(reading.locate(split, first_row + row as u64))
                })?;
                emit(Chunk::new(output::conform(&result, &plan.schema)?, reached))?;
                is_silent = false;
            }
            if is_silent { emit(Chunk::new(RecordBatch::new_empty(plan.schema.clone()), reached)) } else { Ok(()) }
        })
    }
}

/// Runs any plan. It is a surprise if the plan ends before it has checked the guesses about its inputs.
pub fn run_whole(plan: &Plan, resources: &Resources, readings: &[Shared], emit: Emit) -> Result<()> {
    let no_rows = || RecordBatch::new_empty(plan.schema.clone());
    let _turn = loop {
        match resources.turn().try_lock_for(HEARTBEAT) {
            Some(turn) => break turn,
            None => emit(Chunk::new(no_rows(), 0))?,
        }
    };
    let runtime = resources.runtime()?;
    let weight: u64 = plan.shape.scans.iter().map(|(table, _)| table.weight).sum();
    // One branch of a union may give rows before the join of another is built.
    let is_wary = plan.shape.appends && weight > resources.pool() as u64 / 16;
    let mut gears = GEARS[if plan.is_partial {
        1..2
    } else if is_wary {
        1..4
    } else {
        0..4
    }]
    .iter()
    .peekable();
    'gears: while let Some(gear) = gears.next() {
        let inputs =
            Arc::new(Inputs { readings: readings.to_vec(), finished: Mutex::default(), reached: AtomicU64::new(0) });
        let mut results =
            Executable::in_gear(plan, resources, *gear)?.start(Feed::Inputs(inputs.clone()), plan.shape.is_serial());
        // On a task of its own, so that a long stretch of work delays no heartbeat.
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        let _task = {
            let _context = runtime.enter();
            datafusion::common::runtime::SpawnedTask::spawn(async move {
                loop {
                    let next = results.try_next().await;
                    let is_last = !matches!(next, Ok(Some(_)));
                    if sender.send(next).await.is_err() || is_last {
                        break;
                    }
                }
            })
        };
        let mut has_emitted = false;
        loop {
            let rows = match runtime.block_on(async { tokio::time::timeout(HEARTBEAT, receiver.recv()).await }) {
                Err(_) => no_rows(),
                Ok(Some(Ok(Some(rows)))) => output::conform(&rows, &plan.schema)?,
                Ok(Some(Ok(None))) if inputs.are_verified() => return Ok(()),
                Ok(Some(Ok(None))) => return Err(Error::surprise()),
                Ok(Some(Err(cause))) if errors::is_out_of_memory(&cause) && !has_emitted && gears.peek().is_some() => {
                    continue 'gears;
                }
                Ok(Some(Err(cause))) => return Err(errors::running(cause)),
                Ok(None) => break 'gears,
            };
            has_emitted |= rows.num_rows() > 0;
            emit(Chunk::new(rows, inputs.reached.load(Relaxed)))?;
        }
    }
    Err(Error::system("the SQL stopped before its end").hint("this is a bug in transship"))
}
