//! Plans a query for the present types of its inputs.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use transship_core::{Result, Sql, names};

use crate::names::Spellings;
use crate::scan::Table;
use crate::{Input, Resources, errors, output, session, syntax, values};

/// Aggregates whose result depends on the order in which rows arrive.
const ORDER_SENSITIVE: [&str; 5] = ["array_agg", "string_agg", "first_value", "last_value", "nth_value"];

pub struct Plan {
    pub state: SessionState,
    pub logical: LogicalPlan,
    pub schema: SchemaRef,
    pub shape: Shape,
    /// Whether an input is an incremental read, which may be read only once.
    pub is_partial: bool,
}

/// What the plan does, as far as that decides how it is run.
#[derive(Default)]
pub struct Shape {
    pub scans: Vec<(Table, TableScan)>,
    /// The first thing in it that looks beyond one row, other than sorting and appending.
    pub looks_across: Option<&'static str>,
    pub appends: bool,
    pub sorts_all: bool,
    pub aggregates: bool,
    pub changes_row_count: bool,
    pub reorders: bool,
    /// Whether it calls a function such as `random`.
    pub is_volatile: bool,
    depends_on_order: bool,
}

impl Plan {
    pub fn new(sql: &Sql, inputs: &[Input], schemas: Vec<SchemaRef>, resources: &Resources) -> Result<Self> {
        let syntax::Parsed { mut tree, outline, values } = syntax::query(sql)?;
        let mut spellings = Spellings::new(outline.qualifiers);
        schemas.iter().for_each(|schema| spellings.keep_fields_apart(schema.fields()));
        let stream_names: Vec<&String> = inputs.iter().filter_map(|input| input.reference.last()).collect();
        let mut references: Vec<String> = inputs.iter().map(|input| input.reference.join(".").to_lowercase()).collect();
        references.sort();
        if references.windows(2).any(|pair| pair[0] == pair[1]) {
            spellings.keep_apart(&stream_names);
        }
        if schemas.iter().any(|schema| schema.index_of(crate::ORIGIN_COLUMN).is_ok()) {
            crate::origin::carry(&mut tree);
        }
        spellings.fold_tree(&mut tree);
        values::bind(&mut tree, &values)?;
        let mut state = session::new();
        if let Some(now) = resources.cluster_time() {
            state.execution_props_mut().query_execution_start_time = Some(now.into());
        }
        for (index, (input, spelled)) in inputs.iter().zip(schemas).enumerate() {
            let table = Table { index, folded: spellings.fold_schema(&spelled), spelled, weight: input.weight };
            let name = input.reference.iter().map(|part| spellings.fold(part)).collect();
            session::register(&state, name, Arc::new(table)).map_err(errors::planning)?;
        }
        let statement = Statement::Statement(Box::new(ast::Statement::Query(Box::new(tree))));
        let written = resources.runtime()?.block_on(state.statement_to_plan(statement)).map_err(errors::planning)?;
        let spelled: Vec<String> =
            (0..written.schema().fields().len()).map(|index| spellings.restore(&written, index)).collect();
        let typed =
            state.analyzer().execute_and_check(written, state.config_options(), |_, _| {}).map_err(errors::planning)?;
        let fields = typed.schema().fields().iter().zip(names::distinct(&spelled, str::to_owned));
        let schema =
            Schema::new(fields.map(|(field, name)| output::ordinary(field).with_name(name)).collect::<Fields>());
        let logical = state.optimizer().optimize(typed, &state, |_, _| {}).map_err(errors::planning)?;
        let is_partial = inputs.iter().any(|input| input.is_partial);
        Ok(Self { is_partial, shape: Shape::of(&logical), state, logical, schema: schema.into() })
    }
}

fn reorders(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Join(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Sort(_) | LogicalPlan::Window(_))
}

impl Shape {
    fn of(plan: &LogicalPlan) -> Self {
        let mut shape = Self::default();
        let _ = plan.apply_with_subqueries(|node| {
            let across = shape.note(node);
            shape.looks_across = shape.looks_across.or(across);
            Ok(TreeNodeRecursion::Continue)
        });
        shape
    }

    fn note(&mut self, node: &LogicalPlan) -> Option<&'static str> {
        use LogicalPlan as Node;
        self.reorders |= reorders(node);
        self.is_volatile |= node.expressions().iter().any(Expr::is_volatile);
        self.changes_row_count |= matches!(node, Node::Filter(_) | Node::Unnest(_));
        match node {
            Node::Projection(_) | Node::Filter(_) | Node::Unnest(_) | Node::SubqueryAlias(_) => None,
            Node::TableScan(scan) if let Some(table) = Table::of(scan) => {
                self.scans.push((table, scan.clone()));
                None
            }
            Node::Union(_) | Node::TableScan(_) | Node::EmptyRelation(_) | Node::Values(_) => {
                self.appends = true;
                None
            }
            Node::Sort(sort) => {
                self.sorts_all |= sort.fetch.is_none();
                sort.fetch.map(|_| "LIMIT")
            }
            Node::Aggregate(aggregate) => {
                let is_sensitive = |expr: &Expr| {
                    matches!(expr.clone().unalias(), Expr::AggregateFunction(call)
                        if call.params.order_by.is_empty() && ORDER_SENSITIVE.contains(&call.func.name()))
                };
                self.aggregates = true;
                self.depends_on_order |= aggregate.aggr_expr.iter().any(is_sensitive);
                Some("an aggregate or DISTINCT")
            }
            Node::Window(window) => {
                let is_unordered = |expr: &Expr| matches!(expr.clone().unalias(), Expr::WindowFunction(call) if call.params.order_by.is_empty());
                self.depends_on_order |= window.window_expr.iter().any(is_unordered);
                Some("a window function")
            }
            Node::Limit(limit) => {
                self.depends_on_order |= !limit.input.exists(|node| Ok(reorders(node))).unwrap_or(false);
                Some("LIMIT")
            }
            Node::Join(_) => Some("a join or a subquery"),
            _ => Some("a subquery"),
        }
    }

    /// Whether each row of the one input gives its rows of the result alone.
    pub fn is_row_wise(&self) -> bool {
        self.scans.len() == 1 && self.looks_across.is_none() && !self.appends && !self.reorders
    }

    /// Whether rows must flow in their input's order.
    pub fn is_serial(&self) -> bool {
        self.depends_on_order || !self.reorders
    }
}
