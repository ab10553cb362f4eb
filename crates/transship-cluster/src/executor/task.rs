//! Runs what Ballista's executor is given.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::error::BallistaError;
use ballista_core::execution_plans::ShuffleReaderExec;
use ballista_core::serde::protobuf::ShuffleWritePartition;
use ballista_core::serde::scheduler::PartitionLocation;
use ballista_executor::execution_engine::{ExecutionEngine, QueryStageExecutor};
use bytes::Bytes;
use datafusion::common::{DataFusionError, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;
use tokio::sync::{Notify, oneshot};
use transship_core::{Error, Result, Task, parallel};

use super::shuffle::Carrier;
use super::{Held, Process};
use crate::calls::{Begin, Describe, Tell, Turn};
use crate::graph::StageExec;
use crate::wire::{Parcel, Peer};

/// As much as the main thread of a local run has.
const STACK_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub(super) struct Tasks {
    pub process: Arc<Process>,
    pub scheduler: Peer,
    /// Has Ballista report to the scheduler at once.
    pub wake: Arc<Notify>,
}

fn locations(node: &Arc<dyn ExecutionPlan>) -> Vec<PartitionLocation> {
    match node.downcast_ref::<ShuffleReaderExec>() {
        Some(reader) => reader.partition.concat(),
        None => node.children().into_iter().flat_map(locations).collect(),
    }
}

impl ExecutionEngine for Tasks {
    fn create_query_stage_exec(
        &self,
        _: JobId,
        _: usize,
        _: usize,
        partitions: Vec<usize>,
        writer: Arc<dyn ExecutionPlan>,
        _: &str,
        _: &SessionConfig,
    ) -> datafusion::common::Result<Arc<dyn QueryStageExecutor>> {
        let stage = writer.children().into_iter().find_map(|child| child.downcast_ref::<StageExec>());
        let (Some(stage), &[index]) = (stage, &partitions[..]) else {
            return internal_err!("a task is one partition of a stage");
        };
        let mut inputs = HashMap::new();
        for (input, child) in stage.label.stage.inputs.iter().zip(stage.children()) {
            for location in locations(child) {
                inputs.insert(Task { stage: *input, index: location.partition_id.partition_id }, location);
            }
        }
        let (job, task) = (stage.label.job.clone(), Task { stage: stage.label.number, index });
        Ok(Arc::new(Given(Arc::new(Assignment { tasks: self.clone(), job, task, inputs }))))
    }
}

pub(super) struct Assignment {
    pub tasks: Tasks,
    pub job: String,
    pub task: Task,
    /// Where the blocks of earlier tasks are.
    pub inputs: HashMap<Task, PartitionLocation>,
}

fn final_failure(error: Error) -> BallistaError {
    BallistaError::General(error.to_string())
}

impl Assignment {
    /// Gives the attempt's number. Ballista tries again after `Cancelled` and `FetchFailed`.
    async fn run(self: Arc<Self>) -> Result<u64, BallistaError> {
        let Tasks { process, scheduler, .. } = &self.tasks;
        // Held first, so that word of the job's end finds it.
        let held = process.hold(&self.job);
        let turn = scheduler.ask(Parcel::bare(Begin { job: self.job.clone(), task: self.task })).await;
        let attempt = match turn.map(|turn| turn.head) {
            Ok(Turn::Attempt(attempt)) => attempt,
            Ok(Turn::Needless) => return Ok(0),
            Ok(Turn::JobIsOver) => {
                process.forget(&self.job);
                return Err(final_failure(Error::cancelled()));
            }
            Err(_) => return Err(BallistaError::Cancelled),
        };
        let description = held.description.get_or_try_init(|| self.describe()).await;
        let description = description.map_err(|_| BallistaError::Cancelled)?.clone();
        let (sender, receiver) = oneshot::channel();
        let assignment = self.clone();
        let work = move || {
            let _ = sender.send(assignment.work(&held, &description, attempt));
        };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work)?;
        receiver.await.map_err(|_| BallistaError::Cancelled)?.map(|()| attempt)
    }

    async fn describe(&self) -> Result<Bytes> {
        let reply = self.tasks.scheduler.ask(Parcel::bare(Describe { job: self.job.clone() })).await?;
        Ok(reply.bodies.into_iter().next().unwrap_or_default())
    }

    fn work(self: Arc<Self>, held: &Arc<Held>, description: &[u8], attempt: u64) -> Result<(), BallistaError> {
        let Tasks { process, scheduler, .. } = &self.tasks;
        let is_unwanted = AtomicBool::new(false);
        let send = |bodies: Vec<Bytes>, has_ended: bool| -> Result<()> {
            let head = Tell { job: self.job.clone(), task: self.task, attempt, has_ended };
            if process.runtime.block_on(scheduler.ask(Parcel { head, bodies })).is_ok_and(|reply| reply.head) {
                return Ok(());
            }
            is_unwanted.store(true, Relaxed);
            Err(Error::cancelled())
        };
        let carrier = Arc::new(Carrier::new(self.clone(), held.clone(), attempt));
        let tell = |message: Vec<u8>| send(vec![message.into()], false);
        let outcome =
            parallel::guarded(|| process.worker.run(description, self.task, carrier.clone(), &held.stop, &tell));
        if held.stop.load(Relaxed) {
            // The worker may have taken the job up again.
            process.worker.forget(description);
            return Err(BallistaError::Cancelled);
        }
        if let Some(lost) = carrier.lost() {
            return Err(lost);
        }
        match outcome.and_then(|()| send(Vec::new(), true)) {
            Err(_) if is_unwanted.load(Relaxed) => Err(BallistaError::Cancelled),
            outcome => outcome.map_err(final_failure),
        }
    }
}

struct Given(Arc<Assignment>);

impl Drop for Given {
    // Ballista drops it once the task's status is ready and its slot is free.
    fn drop(&mut self) {
        self.0.tasks.wake.notify_one();
    }
}

impl fmt::Debug for Given {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.0.task)
    }
}

impl fmt::Display for Given {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[async_trait]
impl QueryStageExecutor for Given {
    async fn execute_query_stage(
        &self,
        _: usize,
        _: Arc<TaskContext>,
    ) -> datafusion::common::Result<Vec<ShuffleWritePartition>> {
        // A thread that is started from one of Ballista's would inherit its low priority.
        let outcome = self.0.tasks.process.runtime.spawn(self.0.clone().run()).await;
        let attempt = outcome.map_err(|cause| DataFusionError::External(Box::new(cause)))?;
        let file_id = Some(attempt.map_err(BallistaError::into_datafusion)?);
        Ok(vec![ShuffleWritePartition { partition_id: self.0.task.index as u64, file_id, ..Default::default() }])
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        Vec::new()
    }
}
