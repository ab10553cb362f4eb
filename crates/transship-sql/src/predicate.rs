//! A condition on one row, for `checks`.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::find_aggregate_exprs;
use datafusion::logical_expr::{EmptyRelation, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::sql::sqlparser::ast::{self, ExprWithAlias};
use transship_core::{Error, Result, Sql};

use crate::names::Spellings;
use crate::{errors, output, session, syntax, values, with_room};

/// Checks a condition's syntax.
pub fn check_condition(sql: &Sql) -> Result<()> {
    with_room(sql, || syntax::condition(sql).map(drop))
}

pub struct Predicate {
    sql: Sql,
    physical: Arc<dyn PhysicalExpr>,
    folded: SchemaRef,
    columns: Vec<String>,
}

impl Predicate {
    pub fn new(sql: &Sql, schema: &SchemaRef) -> Result<Self> {
        with_room(sql, || {
            let syntax::Parsed { mut tree, values, .. } = syntax::condition(sql)?;
            let mut spellings = Spellings::default();
            spellings.keep_fields_apart(schema.fields());
            spellings.fold_tree(&mut tree);
            values::expect(&mut tree, ast::DataType::Boolean);
            values::bind(&mut tree, &values)?;
            Self::plan(sql, tree, schema, spellings.fold_schema(schema)).map_err(errors::planning)
        })
    }

    fn plan(sql: &Sql, tree: ast::Expr, schema: &SchemaRef, folded: SchemaRef) -> datafusion::common::Result<Self> {
        let (state, row) = (session::new(), Arc::new(DFSchema::try_from(folded.clone())?));
        let condition = state.create_logical_expr_from_sql_expr(ExprWithAlias { expr: tree, alias: None }, &row)?;
        let refuse = |why: &str| Err(errors::carried(Error::usage(why).hint("write it like `total >= 0`")));
        if !matches!(condition.get_type(&row)?, DataType::Boolean | DataType::Null) {
            return refuse("the condition is not true or false");
        }
        if !find_aggregate_exprs([&condition]).is_empty() {
            return refuse("a condition looks at one row, so it cannot hold an aggregate");
        }
        let used = condition.column_refs();
        let is_used = |index: &usize| used.iter().any(|column| column.name == *folded.field(*index).name());
        let columns =
            (0..folded.fields().len()).filter(is_used).map(|index| schema.field(index).name().clone()).collect();
        let rows = LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema: row.clone() });
        let plan = LogicalPlanBuilder::from(rows).project([condition.alias("condition")])?.build()?;
        let typed = state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})?;
        let context = SimplifyContext::builder()
            .with_schema(row.clone())
            .with_config_options(state.config_options().clone())
            .with_current_time()
            .build();
        let simple = ExprSimplifier::new(context).simplify(typed.expressions().swap_remove(0))?;
        Ok(Self { sql: sql.clone(), physical: state.create_physical_expr(simple, &row)?, folded, columns })
    }

    /// Null where the condition is unknown. An error names the first row that cannot be tested.
    pub fn test(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        with_room(&self.sql, || {
            let rows = transship_formats::batch(&self.folded, rows.columns().to_vec(), rows.num_rows())?;
            let outcome = self.physical.evaluate(&rows).and_then(|truth| truth.into_array(rows.num_rows()));
            let truth = outcome.map_err(|cause| {
                let row = errors::first_failing_row(&rows, |rows| self.physical.evaluate(&rows).is_ok());
                errors::running(cause).in_batch_row(row)
            })?;
            Ok(output::strictly(&truth, &DataType::Boolean)?.as_boolean().clone())
        })
    }

    /// The columns that it looks at, as the schema spells them.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }
}
