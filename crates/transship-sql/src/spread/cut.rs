//! Cuts a plan into stages, wherever rows pass from one partition to another.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::{Partitioning, PhysicalExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use transship_core::Stage;

use super::fetch::{Fetch, Takes};
use crate::feed::Share;
use crate::scan::Scan;

type Node = Arc<dyn ExecutionPlan>;
/// The node that gives the values of the subqueries below it.
type Scope<'a> = Option<&'a Node>;

/// Operators whose partitions know nothing of each other. Any other has all its partitions run by one task.
const PARTITION_WISE: [&str; 18] = [
    "AggregateExec",
    "BoundedWindowAggExec",
    "CooperativeExec",
    "DataSourceExec",
    "EmptyExec",
    "FilterExec",
    "GlobalLimitExec",
    "InterleaveExec",
    "LocalLimitExec",
    "PlaceholderRowExec",
    "ProjectionExec",
    "Scan",
    "SortExec",
    "SortExec(TopK)",
    "SortMergeJoinExec",
    "UnionExec",
    "UnnestExec",
    "WindowAggExec",
];

pub struct CutStage {
    pub outline: Stage,
    pub plan: Node,
    /// How its rows are shared among its outputs. Without it, it has one.
    pub routing: Option<Partitioning>,
}

#[derive(Default)]
pub struct Cut {
    pub stages: Vec<CutStage>,
    /// Whether one task runs a join that many could, if its smaller side were not broadcast.
    pub has_lone_join: bool,
}

/// The top of a stage, as far as it is known.
struct Piece {
    plan: Node,
    inputs: Vec<usize>,
    is_lone: bool,
}

fn partitions(node: &Node) -> usize {
    node.output_partitioning().partition_count()
}

/// Whether it is a join whose partitions each need all of its left side, and nothing of each other.
fn may_broadcast(node: &Node) -> bool {
    use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
    let kind = match node.downcast_ref::<HashJoinExec>() {
        Some(join) if *join.partition_mode() == PartitionMode::CollectLeft && !join.null_aware => {
            Some(join.join_type())
        }
        Some(_) => None,
        None => node.downcast_ref::<NestedLoopJoinExec>().map(NestedLoopJoinExec::join_type),
    };
    // The others emit a row of the left side by whether any partition matched it.
    node.is::<CrossJoinExec>() || matches!(kind, Some(Inner | Right | RightSemi | RightAnti | RightMark))
}

impl Piece {
    fn tasks(&self) -> usize {
        if self.is_lone { 1 } else { partitions(&self.plan) }
    }

    fn over(node: &Node, children: Vec<Self>, is_lone: bool) -> Result<Self> {
        let inputs = children.iter().flat_map(|child| child.inputs.clone()).collect();
        let is_lone = (is_lone || children.iter().any(|child| child.is_lone)) && partitions(node) > 1;
        let plan = replace_children_if_necessary(node.clone(), children.into_iter().map(|child| child.plan).collect())?;
        Ok(Self { plan, inputs, is_lone })
    }
}

impl Cut {
    pub fn new(root: &Node) -> Result<Self> {
        let mut cut = Self::default();
        let piece = cut.piece(root, None)?;
        cut.close(piece, None, None)?;
        Ok(cut)
    }

    fn piece(&mut self, node: &Node, scope: Scope) -> Result<Piece> {
        let children = node.children();
        if let Some(repartition) = node.downcast_ref::<RepartitionExec>()
            && matches!(repartition.partitioning(), Partitioning::Hash(..))
            && !repartition.preserve_order()
        {
            let below = self.piece(repartition.input(), scope)?;
            return self.fetched(below, Some(repartition.partitioning().clone()), scope, (Takes::Output, node));
        }
        if let [child] = children[..]
            && (node.is::<CoalescePartitionsExec>() || node.is::<SortPreservingMergeExec>())
        {
            let mut below = self.piece(child, scope)?;
            if below.tasks() > 1 {
                let takes = if node.is::<CoalescePartitionsExec>() { (Takes::All, node) } else { (Takes::Task, child) };
                below = self.fetched(below, None, scope, takes)?;
            }
            return Piece::over(node, vec![below], false);
        }
        if let Some(subqueries) = node.downcast_ref::<ScalarSubqueryExec>() {
            let below = self.piece(subqueries.input(), Some(node))?;
            return self.with_subqueries(below, None, Some(node));
        }
        if node.is::<RecursiveQueryExec>() {
            return Ok(Piece { plan: node.clone(), inputs: Vec::new(), is_lone: true });
        }
        let join = node.downcast_ref::<HashJoinExec>();
        if let [left, right] = children[..]
            && may_broadcast(node)
            && partitions(right) > 1
        {
            let sides = vec![self.broadcast(left, scope)?, self.piece(right, scope)?];
            return Piece::over(node, sides, false);
        }
        let is_partition_wise = join.map_or(PARTITION_WISE.contains(&node.name()), |join| {
            *join.partition_mode() == PartitionMode::Partitioned && !join.null_aware
        });
        self.has_lone_join |= join.is_some() && !is_partition_wise && partitions(node) > 1;
        let below = children.into_iter().map(|child| self.piece(child, scope)).collect::<Result<_>>()?;
        Piece::over(node, below, !is_partition_wise)
    }

    /// Makes the rows of a node once, for every task that needs them.
    fn broadcast(&mut self, node: &Node, scope: Scope) -> Result<Piece> {
        let gathering = node.downcast_ref::<CoalescePartitionsExec>().filter(|_| node.fetch().is_none());
        let below = self.piece(gathering.map_or(node, CoalescePartitionsExec::input), scope)?;
        self.fetched(below, None, scope, (Takes::All, node))
    }

    /// Ends a stage, and gives what stands for its rows in the next, with the properties of `like`.
    fn fetched(
        &mut self,
        below: Piece,
        routing: Option<Partitioning>,
        scope: Scope,
        (takes, like): (Takes, &Node),
    ) -> Result<Piece> {
        let tasks = below.tasks();
        let stage = self.close(below, routing, scope)?;
        let plan = Arc::new(Fetch { stage, tasks, takes, properties: like.properties().clone() });
        Ok(Piece { plan, inputs: vec![stage], is_lone: false })
    }

    fn close(&mut self, piece: Piece, routing: Option<Partitioning>, scope: Scope) -> Result<usize> {
        let piece = self.with_subqueries(piece, routing.as_ref(), scope)?;
        let outline = Stage { tasks: piece.tasks(), inputs: piece.inputs };
        self.stages.push(CutStage { outline, plan: piece.plan, routing });
        Ok(self.stages.len() - 1)
    }

    /// Each stage that uses the value of a subquery needs the scope's node above it.
    fn with_subqueries(&mut self, piece: Piece, routing: Option<&Partitioning>, scope: Scope) -> Result<Piece> {
        let Some(scope) = scope else { return Ok(piece) };
        let mut is_used = false;
        let mut note = |root: &Arc<dyn PhysicalExpr>| -> Result<TreeNodeRecursion> {
            is_used |= root.exists(|expr| Ok(expr.downcast_ref::<ScalarSubqueryExpr>().is_some()))?;
            Ok(TreeNodeRecursion::Continue)
        };
        piece.plan.apply(|node| node.apply_expressions(&mut note))?;
        if let Some(Partitioning::Hash(keys, _)) = routing {
            keys.iter().try_for_each(|key| note(key).map(drop))?;
        }
        if !is_used {
            return Ok(piece);
        }
        let (is_lone, mut children) = (piece.is_lone, vec![piece]);
        for subquery in scope.children().into_iter().skip(1) {
            children.push(self.broadcast(subquery, None)?);
        }
        Ok(Piece { is_lone, ..Piece::over(scope, children, false)? })
    }
}

/// What the scans of a stage read for one of its partitions, or for all.
pub fn scans(node: &Node, partition: Option<usize>) -> Vec<Share> {
    if let Some(scan) = node.downcast_ref::<Scan>() {
        let input = scan.table.index;
        return vec![partition.map_or(Share::all(input), |partition| Share { input, partition, of: partitions(node) })];
    }
    let (mut found, mut first) = (Vec::new(), 0);
    for child in node.children() {
        let own = first..first + partitions(child);
        first = own.end;
        match partition.filter(|_| node.is::<UnionExec>()) {
            Some(partition) if own.contains(&partition) => found.extend(scans(child, Some(partition - own.start))),
            Some(_) => {}
            None => found.extend(scans(child, partition.filter(|_| own.len() == partitions(node)))),
        }
    }
    found
}
