//! A stream without rows may have no columns for a query to name, as when an API gives an empty list.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, JoinOperator, Query, Select, SetExpr, TableFactor, Visit, Visitor, visit_expressions,
};
use transship_core::{Emit, Place, Reading, Result, Split, names};

use crate::clauses::is_aggregate;
use crate::lineage;
use crate::pitfalls::has;
use crate::syntax;

/// Whether it has neither columns nor rows.
pub fn is_blank(reading: &dyn Reading) -> Result<bool> {
    let mut is_blank = reading.schema().fields().is_empty();
    for split in if is_blank { reading.splits() } else { Vec::new() } {
        reading.read(&split, &mut |chunk| {
            is_blank &= chunk.rows.num_rows() == 0;
            Ok(())
        })?;
    }
    Ok(is_blank)
}

/// Whether the query is sure to give no rows when this table has none.
pub fn depends_on(query: &Query, table: &[String]) -> bool {
    let (SetExpr::Select(select), None) = (&*query.body, &query.with) else { return false };
    let is_grouped = matches!(&select.group_by, GroupByExpr::Expressions(by, _) if by.iter().any(is_plain_group));
    let aggregates = has(&**select, |expr| matches!(expr, Expr::Function(function) if is_aggregate(function)));
    let is_of_it = |factor: &TableFactor| match factor {
        TableFactor::Table { name, .. } => syntax::parts(name).map(|part| &part.value).eq(table),
        TableFactor::Derived { subquery, .. } => depends_on(subquery, table),
        _ => false,
    };
    let is_empty = select.from.iter().any(|from| {
        from.joins.iter().fold(is_of_it(&from.relation), |is_empty, join| match join.join_operator {
            JoinOperator::Join(_) | JoinOperator::Inner(_) => is_empty || is_of_it(&join.relation),
            JoinOperator::Left(_) | JoinOperator::LeftOuter(_) => is_empty,
            _ => false,
        })
    });
    is_empty && (is_grouped || !aggregates)
}

/// The others also give a row of totals.
fn is_plain_group(by: &Expr) -> bool {
    !matches!(by, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_))
}

/// Stands in for a blank table, with a column of nulls for each name that a query asks of it.
pub struct StandIn {
    table: Vec<String>,
    columns: Vec<String>,
}

impl StandIn {
    pub fn new(query: &Query, table: &[String]) -> Self {
        let mut stand_in = Self { table: table.to_vec(), columns: Vec::new() };
        let _ = query.visit(&mut stand_in);
        stand_in
    }
}

impl Visitor for StandIn {
    type Break = ();

    /// Beside other tables, a name is its own only if it is qualified so.
    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        let factors = lineage::factors(select);
        let ours = factors.iter().filter_map(|factor| lineage::table(factor)).find(|(parts, _)| *parts == self.table);
        let Some((_, qualifier)) = ours else { return ControlFlow::Continue(()) };
        visit_expressions(select, |expr| {
            let path = match expr {
                Expr::Identifier(name) => std::slice::from_ref(name),
                Expr::CompoundIdentifier(path) => path,
                _ => &[],
            };
            let column = match path {
                [table, column, ..] if table.value.eq_ignore_ascii_case(&qualifier) => Some(column),
                _ => path.first().filter(|_| factors.len() == 1),
            };
            names::unite(&mut self.columns, &Vec::from_iter(column.map(|column| &column.value)));
            ControlFlow::Continue(())
        })
    }
}

impl Reading for StandIn {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(
            self.columns.iter().map(|name| Field::new(name, DataType::Null, true)).collect::<Vec<_>>(),
        ))
    }

    fn splits(&self) -> Vec<Split> {
        Vec::new()
    }

    fn read(&self, _: &Split, _: Emit) -> Result<()> {
        Ok(())
    }

    fn locate(&self, _: &Split, _: u64) -> Place {
        Place::default()
    }
}
