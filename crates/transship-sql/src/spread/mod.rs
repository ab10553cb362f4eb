//! Runs a query as tasks on several machines.
//!
//! No plan travels, since it holds bound values. Each task plans the query from the same [`Layout`], and runs its part.

mod cut;
mod fetch;
mod route;

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use transship_core::spread::{Layout, SpreadInput, short_of_memory};
use transship_core::{Chunk, Emit, Error, Exchange, Result, Spread, Task, id};

use self::cut::Cut;
use self::fetch::Upstream;
use self::route::Router;
use crate::feed::{Feed, Inputs, Shared};
use crate::plan::Plan;
use crate::run::{Executable, Gear, HEARTBEAT, Next, Running};
use crate::{Resources, errors, output};

/// What a task reads, unless that would leave a slot idle or make too many tasks. Each shuffles all the groups it sees.
const TASK_WEIGHT: u64 = 1 << 30;
/// Every task of the next stage asks each of them for its rows.
const MOST_TASKS_PER_SLOT: u64 = 8;
const MOST_PARTITIONS: u64 = 1024;

/// `None` if one task must do it all.
pub fn spread(
    plan: &Plan,
    resources: &Resources,
    readings: &[Shared],
    (slots, thrift): (usize, usize),
) -> Result<Option<Spread>> {
    // A task that runs again must give the rows that it gave before.
    if plan.shape.is_serial() || plan.shape.is_volatile || plan.is_partial {
        return Ok(None);
    }
    let mut layout = layout(plan, resources, readings, slots.max(1) as u64, thrift);
    let mut planned = Planned::new(plan, resources, &layout)?;
    if planned.cut.has_lone_join {
        layout.broadcast_bytes = 0;
        planned = Planned::new(plan, resources, &layout)?;
    }
    let stages = planned.cut.stages.iter().map(|stage| stage.outline.clone()).collect();
    Ok(Some(Spread { stages, layout, outline: planned.outline }))
}

fn layout(plan: &Plan, resources: &Resources, readings: &[Shared], slots: u64, thrift: usize) -> Layout {
    let scans = &plan.shape.scans;
    let input = |(index, reading): (usize, &Shared)| {
        let splits = reading.read_recursive().splits();
        let weight = scans.iter().find(|(table, _)| table.index == index).map_or(0, |(table, _)| table.weight);
        let wanted = weight.div_ceil(TASK_WEIGHT).next_multiple_of(slots).clamp(slots, slots * MOST_TASKS_PER_SLOT);
        SpreadInput { tasks: (wanted as usize).min(splits.len()).max(1), splits, weight }
    };
    // A join holds a partition of its smaller side in memory.
    let weights = scans.iter().map(|(table, _)| table.weight);
    let held = weights.clone().sum::<u64>() - weights.max().unwrap_or(0);
    let fitting = held.div_ceil(resources.pool() as u64 / 4).min(MOST_PARTITIONS);
    Layout {
        inputs: readings.iter().enumerate().map(input).collect(),
        partitions: fitting.next_multiple_of(slots).max(slots).max(2) as usize,
        broadcast_bytes: resources.pool() / 8,
        thrift,
    }
}

struct Planned {
    executable: Executable,
    cut: Cut,
    outline: u64,
}

impl Planned {
    fn new(plan: &Plan, resources: &Resources, layout: &Layout) -> Result<Self> {
        let gear = Gear::after(layout.thrift).ok_or_else(short_of_memory)?;
        let executable = Executable::spread(plan, resources, gear, layout)?;
        let cut = Cut::new(&executable.physical).map_err(errors::planning)?;
        Ok(Self { outline: outline(&executable.physical).map_err(errors::planning)?, executable, cut })
    }
}

/// Leaves out names and literals, which may hold bound values. Rows hash differently on another kind of processor.
fn outline(physical: &Arc<dyn ExecutionPlan>) -> datafusion::common::Result<u64> {
    let mut text = std::env::consts::ARCH.to_owned();
    physical.apply(|node| {
        let schema = node.schema();
        let types: Vec<_> = schema.fields().iter().map(|field| std::mem::discriminant(field.data_type())).collect();
        let _ = write!(text, "\n{} {} {types:?}", node.name(), node.output_partitioning().partition_count());
        node.apply_expressions(&mut |root| {
            root.apply(|expr| {
                let _ = write!(text, " {:?}", expr.downcast_ref::<Column>().map(Column::index));
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(u64::from_str_radix(&id::digest(&text), 16).unwrap_or_default())
}

pub fn run_task(
    (plan, resources, readings): (&Plan, &Resources, &[Shared]),
    spread: &Spread,
    task: Task,
    exchange: Arc<dyn Exchange>,
    emit: Emit,
) -> Result<()> {
    let Planned { mut executable, cut, outline } = Planned::new(plan, resources, &spread.layout)?;
    let Some(stage) = cut.stages.get(task.stage).filter(|_| outline == spread.outline) else {
        return Err(Error::system("an executor plans the SQL otherwise than the coordinator")
            .hint("run the same build on the same kind of processor everywhere, and leave the inputs as they are"));
    };
    let partition = (stage.outline.tasks > 1).then_some(task.index);
    let splits = spread.layout.inputs.iter().map(|input| input.splits.clone());
    let inputs = Arc::new(Inputs::with_splits(readings, splits.collect()));
    let is_last = task.stage + 1 == cut.stages.len();
    let mut router = Router::new(stage, executable.config.batch_size(), exchange.clone())?;
    executable.physical = stage.plan.clone();
    executable.config.set_extension(Arc::new(Upstream(exchange)));

    let progress = || Chunk::new(RecordBatch::new_empty(plan.schema.clone()), inputs.reached.load(Relaxed));
    let mut running = Running::new(resources, executable.start_partition(Feed::Inputs(inputs.clone()), partition))?;
    loop {
        match running.next(HEARTBEAT)? {
            Next::Rows(rows) if is_last => emit(Chunk { rows: output::conform(&rows, &plan.schema)?, ..progress() })?,
            Next::Rows(rows) => router.add(rows).and_then(|()| emit(progress()))?,
            Next::Waiting => emit(progress())?,
            Next::Failed(cause) => return Err(errors::running(cause)),
            Next::End => break,
        }
    }
    drop(running);
    router.flush()?;

    // A plan may stop early, or not need an input at all, but the guesses about it must still be checked.
    let mut owed = cut::scans(&stage.plan, partition);
    if is_last && task.index == 0 {
        let scanned: Vec<_> = cut.stages.iter().flat_map(|stage| cut::scans(&stage.plan, None)).collect();
        let unscanned = (0..readings.len()).filter(|input| scanned.iter().all(|share| share.input != *input));
        owed.extend(unscanned.map(crate::feed::Share::all));
    }
    owed.into_iter().try_for_each(|share| inputs.verify(share, &mut || emit(progress())))?;
    emit(progress())
}
