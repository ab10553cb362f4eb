//! An input as DataFusion sees it. The rows come from the [`Feed`] of the run in hand.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_datafusion_err};
use datafusion::datasource::{TableType, source_as_provider};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableScan};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures_util::StreamExt;
use transship_core::spread::Layout;

use crate::errors::carried;
use crate::feed::{Feed, Share};

/// For guessing rows from bytes.
const BYTES_PER_VALUE: usize = 8;

/// How many threads read each input.
pub struct Partitions(pub usize);

#[derive(Debug, Clone)]
pub struct Table {
    /// Its place among the inputs.
    pub index: usize,
    pub spelled: SchemaRef,
    pub folded: SchemaRef,
    pub weight: u64,
}

impl Table {
    pub fn of(scan: &TableScan) -> Option<Self> {
        source_as_provider(&scan.source).ok()?.downcast_ref::<Self>().cloned()
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.folded.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        columns: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = columns.cloned().unwrap_or_else(|| (0..self.folded.fields().len()).collect());
        let mut table = self.clone();
        let mut partitions = state.config().get_extension::<Partitions>().map_or(1, |count| count.0);
        if let Some(layout) = state.config().get_extension::<Layout>() {
            let input = layout.inputs.get(self.index).ok_or_else(|| internal_datafusion_err!("no such input"))?;
            (table.weight, partitions) = (input.weight, input.tasks);
        }
        let properties = PlanProperties::new(
            EquivalenceProperties::new(self.folded.project(&columns)?.into()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Arc::new(Scan { table, columns, properties: properties.into() }))
    }
}

#[derive(Debug)]
pub struct Scan {
    pub table: Table,
    columns: Vec<usize>,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for Scan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Scan: {}", self.table.index)
    }
}

impl ExecutionPlan for Scan {
    fn name(&self) -> &str {
        "Scan"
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

    fn partition_statistics(&self, _: Option<usize>) -> Result<Arc<Statistics>> {
        let rows = self.table.weight as usize / (BYTES_PER_VALUE * self.table.folded.fields().len().max(1)) + 1;
        let statistics = Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(rows));
        Ok(Arc::new(
            statistics.with_total_byte_size(Precision::Inexact(rows * BYTES_PER_VALUE * self.columns.len().max(1))),
        ))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let feed =
            context.session_config().get_extension::<Feed>().ok_or_else(|| internal_datafusion_err!("no feed"))?;
        let (schema, columns) = (self.schema(), self.columns.clone());
        let share = Share { input: self.table.index, partition, of: self.properties.partitioning.partition_count() };
        let batches = feed.batches(share).map(move |rows| {
            let rows = rows.map_err(carried)?;
            let columns = columns.iter().map(|index| rows.column(*index).clone()).collect();
            transship_formats::batch(&schema, columns, rows.num_rows()).map_err(carried)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
