//! A stream without rows may have no columns for a query to name, as when an API gives an empty list.

use datafusion::sql::sqlparser::ast::{Expr, GroupByExpr, JoinOperator, Query, SetExpr, TableFactor};
use transship_core::{Reading, Result};

use crate::clauses::is_aggregate;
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
