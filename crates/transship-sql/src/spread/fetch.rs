//! The rows of an earlier stage, as a leaf of a plan.

use std::fmt;
use std::io::Cursor;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures_util::{StreamExt, TryStreamExt, stream};
use transship_core::{Exchange, Task};

use crate::errors::carried;

pub struct Upstream(pub Arc<dyn Exchange>);

/// What each partition gets.
#[derive(Debug, Clone, Copy)]
pub enum Takes {
    /// The output of its number, from every task.
    Output,
    /// The rows of the task of its number.
    Task,
    /// The first gets the rows of every task.
    All,
}

#[derive(Debug)]
pub struct Fetch {
    pub stage: usize,
    pub tasks: usize,
    pub takes: Takes,
    pub properties: Arc<PlanProperties>,
}

impl DisplayAs for Fetch {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Fetch: {:?} of stage {}", self.takes, self.stage)
    }
}

impl ExecutionPlan for Fetch {
    fn name(&self) -> &str {
        "Fetch"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let upstream = context.session_config().get_extension::<Upstream>();
        let upstream = upstream.ok_or_else(|| internal_datafusion_err!("no exchange"))?;
        let (stage, tasks) = (self.stage, self.tasks);
        let (turns, output) = match self.takes {
            // Each starts with another task, so that they do not all ask one machine at once.
            Takes::Output => (partition..partition + tasks, partition),
            Takes::Task => (partition..partition + 1, 0),
            Takes::All => (0..if partition == 0 { tasks } else { 0 }, 0),
        };
        let blocks = turns.flat_map(move |turn| upstream.0.get(Task { stage, index: turn % tasks }, output));
        let decoded = blocks.map(|block| -> Result<Vec<RecordBatch>> {
            let batches = StreamReader::try_new(Cursor::new(block.map_err(carried)?), None)?;
            Ok(batches.collect::<Result<_, _>>()?)
        });
        let lists = stream::unfold(Some(decoded), |decoded| async move {
            let mut decoded = decoded?;
            match tokio::task::spawn_blocking(move || (decoded.next(), decoded)).await {
                Ok((next, rest)) => Some((next?, Some(rest))),
                Err(cause) => Some((Err(internal_datafusion_err!("{cause}")), None)),
            }
        });
        let batches = lists.map_ok(|list| stream::iter(list).map(Ok::<_, DataFusionError>)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
