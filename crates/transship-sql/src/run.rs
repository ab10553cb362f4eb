//! Runs a plan: batch by batch on the caller's thread if it is row-wise, and otherwise as a whole.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::DataFusionError;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::runtime::Runtime;
use tokio::sync::mpsc::Receiver;
use transship_core::spread::Layout;
use transship_core::{Chunk, Emit, Error, Reading, Result, Split};

use crate::feed::{Feed, Inputs, Shared, read_split};
use crate::plan::Plan;
use crate::scan::Partitions;
use crate::{Resources, errors, output};

/// How often a query that has no rows yet reports its progress, and so learns that it should stop.
pub const HEARTBEAT: Duration = Duration::from_millis(50);

const BATCHES_PER_POOL: usize = 64;
/// For a side of a join whose bytes are not known.
const BROADCAST_ROW_BYTES: usize = 128;

type Batches = BoxStream<'static, datafusion::common::Result<RecordBatch>>;

/// How much memory a run trades for speed.
#[derive(Clone, Copy)]
pub struct Gear {
    /// Otherwise a machine runs one partition of it, and merges its joins, since a hash join cannot spill.
    is_fast: bool,
    batch_rows: usize,
}

impl Gear {
    const FIRST: Self = Self { is_fast: true, batch_rows: 8192 };
    const FRUGAL: Self = Self { is_fast: false, batch_rows: 2048 };

    /// After so many runs that were out of memory.
    pub fn after(failures: usize) -> Option<Self> {
        std::iter::successors(Some(Self::FIRST), |gear| gear.lower()).nth(failures)
    }

    fn config(self, plan: &Plan) -> SessionConfig {
        let mut config = plan.state.config().clone().with_batch_size(self.batch_rows);
        let options = config.options_mut();
        options.execution.sort_spill_reservation_bytes = 0;
        options.optimizer.prefer_hash_join = self.is_fast;
        config
    }

    /// For a run that was out of memory.
    fn lower(self) -> Option<Self> {
        let batch_rows = if self.is_fast { self.batch_rows.min(Self::FRUGAL.batch_rows) } else { self.batch_rows / 16 };
        (batch_rows > 0).then_some(Self { is_fast: false, batch_rows })
    }

    /// For rows so wide that the batches between operators, which nothing reserves for, would be too large.
    fn narrower(self, row_bytes: usize, pool: usize) -> Option<Self> {
        let fitting = pool / BATCHES_PER_POOL / row_bytes.max(1);
        (fitting < self.batch_rows && self.batch_rows > 1).then_some(Self { batch_rows: (fitting / 2).max(1), ..self })
    }
}

pub struct Executable {
    pub config: SessionConfig,
    environment: Arc<RuntimeEnv>,
    pub physical: Arc<dyn ExecutionPlan>,
}

fn physical(plan: &Plan, resources: &Resources, planner: SessionStateBuilder) -> Result<Arc<dyn ExecutionPlan>> {
    let state = planner.build();
    resources
        .runtime()?
        .block_on(state.query_planner().create_physical_plan(&plan.logical, &state))
        .map_err(errors::planning)
}

impl Executable {
    pub fn new(plan: &Plan, resources: &Resources) -> Result<Self> {
        Self::in_gear(plan, resources, Gear::FIRST)
    }

    fn in_gear(plan: &Plan, resources: &Resources, gear: Gear) -> Result<Self> {
        let partitions = if gear.is_fast && !plan.shape.is_serial() { resources.partitions() } else { 1 };
        let config = gear.config(plan).with_target_partitions(partitions);
        // DataFusion plans a merge join only for several partitions, though it runs in one.
        let drafting = config.clone().with_target_partitions(if gear.is_fast { partitions } else { 2 });
        let drafter = SessionStateBuilder::new_from_existing(plan.state.clone())
            .with_config(drafting.with_extension(Arc::new(Partitions(partitions))))
            .with_physical_optimizer_rules(Vec::new());
        let mut rules = plan.state.physical_optimizers().iter();
        let physical = rules
            .try_fold(physical(plan, resources, drafter)?, |physical, rule| rule.optimize(physical, config.options()))
            .map_err(errors::planning)?;
        Ok(Self { physical, config, environment: resources.environment(resources.pool())? })
    }

    /// With the same plan on every machine.
    pub fn spread(plan: &Plan, resources: &Resources, gear: Gear, layout: &Layout) -> Result<Self> {
        let mut config = gear.config(plan).with_target_partitions(layout.partitions);
        let optimizer = &mut config.options_mut().optimizer;
        optimizer.enable_round_robin_repartition = false;
        optimizer.hash_join_single_partition_threshold = layout.broadcast_bytes;
        optimizer.hash_join_single_partition_threshold_rows = layout.broadcast_bytes / BROADCAST_ROW_BYTES;
        let planner = SessionStateBuilder::new_from_existing(plan.state.clone())
            .with_config(config.clone().with_extension(Arc::new(layout.clone())));
        let physical = physical(plan, resources, planner)?;
        Ok(Self { physical, config, environment: resources.environment(resources.pool_per_thread())? })
    }

    fn context(&self, feed: Feed) -> Arc<TaskContext> {
        let config = self.config.clone().with_extension(Arc::new(feed));
        Arc::new(TaskContext::default().with_session_config(config).with_runtime(self.environment.clone()))
    }

    /// Must be polled within the runtime.
    fn start(&self, feed: Feed, in_order: bool) -> Batches {
        if in_order {
            self.start_in_order(feed, 0..self.physical.properties().partitioning.partition_count())
        } else {
            let (physical, context) = (self.physical.clone(), self.context(feed));
            stream::once(async { datafusion::physical_plan::execute_stream(physical, context) }).try_flatten().boxed()
        }
    }

    fn start_in_order(&self, feed: Feed, partitions: Range<usize>) -> Batches {
        let (physical, context) = (self.physical.clone(), self.context(feed));
        stream::iter(partitions)
            .map(move |partition| physical.execute(partition, context.clone()))
            .try_flatten()
            .boxed()
    }

    /// Without a partition, all of them.
    pub fn start_partition(&self, feed: Feed, partition: Option<usize>) -> Batches {
        match partition {
            Some(partition) => self.start_in_order(feed, partition..partition + 1),
            None => self.start(feed, false),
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
    let _turn = loop {
        match resources.turn().try_lock_for(HEARTBEAT) {
            Some(turn) => break turn,
            None => emit(Chunk::new(RecordBatch::new_empty(plan.schema.clone()), 0))?,
        }
    };
    let weight: u64 = plan.shape.scans.iter().map(|(table, _)| table.weight).sum();
    // One branch of a union may give rows before the join of another is built.
    let is_wary = plan.is_partial || (plan.shape.appends && weight > resources.pool() as u64 / 16);
    let mut gear = Some(if is_wary { Gear::FRUGAL } else { Gear::FIRST });
    while let Some(next) = gear {
        gear = attempt(plan, resources, readings, next, emit)?;
    }
    Ok(())
}

pub enum Next {
    Rows(RecordBatch),
    Waiting,
    Failed(DataFusionError),
    End,
}

/// A plan on a task of its own, so that a long stretch of work delays no heartbeat. Dropping it stops it.
pub struct Running<'a> {
    runtime: &'a Runtime,
    receiver: Receiver<datafusion::common::Result<Option<RecordBatch>>>,
    _task: SpawnedTask<()>,
}

impl<'a> Running<'a> {
    pub fn new(resources: &'a Resources, mut results: Batches) -> Result<Self> {
        let runtime = resources.runtime()?;
        let (sender, receiver) = tokio::sync::mpsc::channel(1);
        let forward = async move {
            let mut goes_on = true;
            while goes_on {
                let next = results.try_next().await;
                goes_on = matches!(next, Ok(Some(_)));
                goes_on &= sender.send(next).await.is_ok();
            }
        };
        let _context = runtime.enter();
        Ok(Self { runtime, receiver, _task: SpawnedTask::spawn(forward) })
    }

    pub fn next(&mut self, patience: Duration) -> Result<Next> {
        let receiver = &mut self.receiver;
        match self.runtime.block_on(async { tokio::time::timeout(patience, receiver.recv()).await }) {
            Err(_) => Ok(Next::Waiting),
            Ok(Some(Ok(rows))) => Ok(rows.map_or(Next::End, Next::Rows)),
            Ok(Some(Err(cause))) => Ok(Next::Failed(cause)),
            Ok(None) => Err(Error::system("the SQL stopped before its end").hint("this is a bug in transship")),
        }
    }
}

/// Gives the gear in which to start again, if the run must and has emitted no row.
fn attempt(plan: &Plan, resources: &Resources, readings: &[Shared], gear: Gear, emit: Emit) -> Result<Option<Gear>> {
    let inputs = Arc::new(Inputs::new(readings));
    let results =
        Executable::in_gear(plan, resources, gear)?.start(Feed::Inputs(inputs.clone()), plan.shape.is_serial());
    let mut running = Running::new(resources, results)?;
    let (mut may_restart, started) = (!plan.is_partial, Instant::now());
    loop {
        // Batches that are too large must be noticed before many are under way.
        let patience = if started.elapsed() < HEARTBEAT { HEARTBEAT / 25 } else { HEARTBEAT };
        let rows = match running.next(patience)? {
            Next::Waiting => match gear.narrower(inputs.row_bytes.load(Relaxed), resources.pool()) {
                Some(narrower) if may_restart && plan.shape.reorders => return Ok(Some(narrower)),
                _ => RecordBatch::new_empty(plan.schema.clone()),
            },
            Next::Rows(rows) => output::conform(&rows, &plan.schema)?,
            Next::End => return if inputs.are_verified() { Ok(None) } else { Err(Error::surprise()) },
            Next::Failed(cause) => {
                let lower = gear.lower().filter(|_| may_restart && errors::is_out_of_memory(&cause));
                return lower.map(Some).ok_or_else(|| errors::running(cause));
            }
        };
        may_restart &= rows.num_rows() == 0;
        emit(Chunk::new(rows, inputs.reached.load(Relaxed)))?;
    }
}
