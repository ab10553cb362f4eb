//! A job's stages as a plan that Ballista's scheduler cuts, orders and recovers.

use std::fmt;
use std::sync::Arc;

use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec, BallistaPhysicalExtensionCodec};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements, PlanProperties,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use serde::{Deserialize, Serialize};
use transship_core::Stage;

type Node = Arc<dyn ExecutionPlan>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Label {
    pub job: String,
    pub number: usize,
    pub stage: Stage,
}

/// Has a partition for each task, and a child for each input, which tells a task where that input's blocks are.
#[derive(Debug)]
pub struct StageExec {
    pub label: Label,
    children: Vec<Node>,
    properties: Arc<PlanProperties>,
}

impl StageExec {
    fn node(label: Label, children: Vec<Node>) -> Node {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(Schema::empty())),
            Partitioning::UnknownPartitioning(label.stage.tasks),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Arc::new(Self { label, children, properties: properties.into() })
    }
}

/// `None` unless the stages make a tree with the last as its root.
pub fn plan(job: &str, stages: &[Stage]) -> Option<Node> {
    let mut unused: Vec<Option<Node>> = Vec::new();
    for (number, stage) in stages.iter().enumerate() {
        let mut children: Vec<Node> = Vec::new();
        for input in &stage.inputs {
            children.push(Arc::new(CoalescePartitionsExec::new(unused.get_mut(*input)?.take()?)));
        }
        // Ballista gives all partitions to one task where a lone child has one partition.
        if children.len() == 1 {
            children.push(Arc::new(EmptyExec::new(Arc::new(Schema::empty()))));
        }
        let label = Label { job: job.to_owned(), number, stage: stage.clone() };
        unused.push((stage.tasks > 0).then(|| StageExec::node(label, children)));
    }
    unused.pop()?
}

impl DisplayAs for StageExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "StageExec: {}", self.label.number)
    }
}

impl ExecutionPlan for StageExec {
    fn name(&self) -> &str {
        "StageExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Node> {
        self.children.iter().collect()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![Distribution::SinglePartition; self.children.len()])
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Node>) -> Result<Node> {
        Ok(Self::node(self.label.clone(), children))
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("a stage is run by the executor's engine")
    }
}

/// Ballista's own nodes are Protocol Buffers, which never start with this.
const OURS: u8 = 0;

#[derive(Debug, Default)]
pub struct Codec(BallistaPhysicalExtensionCodec);

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Node],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Node> {
        let Some(json) = bytes.strip_prefix(&[OURS]) else {
            return self.0.try_decode(bytes, inputs, context, converter);
        };
        let label = serde_json::from_slice(json).map_err(|cause| internal_datafusion_err!("{cause}"))?;
        Ok(StageExec::node(label, inputs.to_vec()))
    }

    fn try_encode(
        &self,
        node: Node,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(stage) = node.downcast_ref::<StageExec>() else { return self.0.try_encode(node, bytes, converter) };
        bytes.push(OURS);
        serde_json::to_writer(bytes, &stage.label).map_err(|cause| internal_datafusion_err!("{cause}"))
    }
}

pub fn codec() -> BallistaCodec<LogicalPlanNode, PhysicalPlanNode> {
    BallistaCodec::new(Arc::new(BallistaLogicalExtensionCodec::default()), Arc::new(Codec::default()))
}
