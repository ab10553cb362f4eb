//! Carries the column that says which message a row came from through a query that does not name it.

use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, SelectItem, SetExpr, TableFactor};

/// An input's column of this name is in the result too.
pub const ORIGIN_COLUMN: &str = "_transship_message";

pub fn carry(query: &mut Query) {
    query.with.iter_mut().flat_map(|with| &mut with.cte_tables).for_each(|defined| carry(&mut defined.query));
    carry_through(&mut query.body);
}

fn carry_through(body: &mut SetExpr) {
    match body {
        SetExpr::Query(query) => carry(query),
        SetExpr::Select(select) if !select.from.is_empty() => {
            for source in &mut select.from {
                if let TableFactor::Derived { subquery, .. } = &mut source.relation {
                    carry(subquery);
                }
            }
            if !select
                .projection
                .iter()
                .any(|item| matches!(item, SelectItem::Wildcard(_)) || is_whole_source(item, select))
            {
                select.projection.push(SelectItem::UnnamedExpr(Expr::Identifier(Ident::new(ORIGIN_COLUMN))));
            }
        }
        _ => {}
    }
}

/// `t.*` has the column, unless `t` is an object that is spread.
fn is_whole_source(item: &SelectItem, select: &datafusion::sql::sqlparser::ast::Select) -> bool {
    let SelectItem::QualifiedWildcard(name, _) = item else { return false };
    let name = name.to_string().to_lowercase();
    select.from.iter().any(|source| source.relation.to_string().to_lowercase().ends_with(name.trim_end_matches(".*")))
}
