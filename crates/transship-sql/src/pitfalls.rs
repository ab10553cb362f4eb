//! The forms that DataFusion would answer otherwise than standard SQL does. Each is said in other words, or refused.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, GroupByExpr, Ident, JoinConstraint, JoinOperator, Query, Select, SelectItem,
    SetExpr, SetOperator, SetQuantifier, TableFactor, UnaryOperator, Value, Visit, VisitMut, VisitorMut,
    visit_expressions, visit_expressions_mut,
};
use datafusion::sql::sqlparser::parser::Parser;
use transship_core::{Error, Result};

use crate::clauses::is_aggregate;
use crate::dialect::Grammar;
use crate::syntax;
use crate::values::arguments;

pub fn avoid(tree: &mut impl VisitMut) -> Result<()> {
    tree.visit(&mut Pitfalls).break_value().map_or(Ok(()), Err)
}

struct Pitfalls;

fn refuse_if(is_wrong: bool, what: &str, instead: &str) -> ControlFlow<Error> {
    if is_wrong {
        ControlFlow::Break(Error::usage(format!("the SQL cannot use {what}")).hint(instead))
    } else {
        ControlFlow::Continue(())
    }
}

pub fn has(tree: &impl Visit, test: impl Fn(&Expr) -> bool) -> bool {
    visit_expressions(tree, |expr| if test(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        .is_break()
}

fn is_named(expr: &Expr, name: &Ident) -> bool {
    matches!(expr, Expr::Identifier(own) if own.value == name.value)
}

fn counts_repeats(body: &SetExpr) -> bool {
    let SetExpr::SetOperation { op, set_quantifier, left, right } = body else { return false };
    (*op != SetOperator::Union && *set_quantifier == SetQuantifier::All)
        || counts_repeats(left)
        || counts_repeats(right)
}

/// Whether a condition holds `IN (subquery)`, or with `negated` its opposite. There DataFusion takes unknown for false.
fn tests_subquery(expr: &Expr, negated: bool) -> bool {
    match expr {
        Expr::InSubquery { negated: own, .. } => *own == negated,
        Expr::Nested(inner) => tests_subquery(inner, negated),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => tests_subquery(expr, !negated),
        Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } => {
            tests_subquery(left, negated) || tests_subquery(right, negated)
        }
        _ => false,
    }
}

fn needs_unknown(expr: &Expr) -> bool {
    match expr {
        Expr::BinaryOp { op: BinaryOperator::Or, .. } => tests_subquery(expr, true),
        Expr::UnaryOp { op: UnaryOperator::Not, expr: inner } => {
            matches!(&**inner, Expr::Nested(within) if matches!(**within, Expr::BinaryOp { .. }))
                && tests_subquery(expr, true)
        }
        Expr::IsNull(inner)
        | Expr::IsNotNull(inner)
        | Expr::IsUnknown(inner)
        | Expr::IsNotUnknown(inner)
        | Expr::IsFalse(inner)
        | Expr::IsNotFalse(inner) => tests_subquery(inner, true) || tests_subquery(inner, false),
        _ => false,
    }
}

fn always_has_a_row(query: &Query) -> bool {
    let SetExpr::Select(select) = &*query.body else { return false };
    let is_ungrouped = matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    is_ungrouped && has(&select.projection, |expr| matches!(expr, Expr::Function(function) if is_aggregate(function)))
}

/// Under a name of its own, the subquery's column is not taken for the outer one of the same table.
fn set_apart(query: &mut Box<Query>) -> Option<()> {
    let mut outer =
        Parser::new(&Grammar).try_with_sql("select * from (select 1) as \"\u{1}\"").ok()?.parse_query().ok()?;
    let SetExpr::Select(select) = &mut *outer.body else { return None };
    let TableFactor::Derived { subquery, .. } = &mut select.from.first_mut()?.relation else { return None };
    std::mem::swap(subquery, query);
    *query = outer;
    Some(())
}

fn qualifier(factor: &TableFactor) -> Option<Ident> {
    match factor {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(alias.name.clone())
        }
        TableFactor::Table { name, .. } => syntax::parts(name).next_back().cloned(),
        _ => None,
    }
}

/// A column of `USING` is one column, but DataFusion reads it from the left side, and finds it ambiguous in `WHERE`.
fn shared_columns(select: &mut Select) -> ControlFlow<Error> {
    use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    let takes_all = select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
    for from in select.from.clone() {
        for (index, join) in from.joins.iter().enumerate() {
            let (constraint, side) = match &join.join_operator {
                Join(constraint) | Inner(constraint) => (constraint, Some(&join.relation)),
                Left(constraint) | LeftOuter(constraint) => (constraint, (index == 0).then_some(&from.relation)),
                Right(constraint) | RightOuter(constraint) | FullOuter(constraint) => {
                    let is_used = |name: &Ident| takes_all || has(&*select, |expr| is_named(expr, name));
                    let is_lost = match constraint {
                        JoinConstraint::Using(names) => names.iter().flat_map(syntax::parts).any(is_used),
                        other => *other == JoinConstraint::Natural,
                    };
                    refuse_if(
                        is_lost,
                        "the shared column of a RIGHT or FULL join",
                        "name its table, as in `coalesce(a.id, b.id)`",
                    )?;
                    continue;
                }
                _ => continue,
            };
            let (JoinConstraint::Using(names), Some(table)) = (constraint, side.and_then(qualifier)) else { continue };
            // Within a subquery the name may be another table's.
            if has(&select.selection, |expr| {
                matches!(expr, Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. })
            }) {
                continue;
            }
            let _ = visit_expressions_mut(&mut select.selection, |expr| {
                if let Some(name) = names.iter().flat_map(syntax::parts).find(|name| is_named(expr, name)) {
                    *expr = Expr::CompoundIdentifier(vec![table.clone(), name.clone()]);
                }
                ControlFlow::<()>::Continue(())
            });
        }
    }
    ControlFlow::Continue(())
}

/// DataFusion knows only `strftime` patterns, and would print `YYYY-MM` as it stands.
fn in_percents(call: &mut Function) -> ControlFlow<Error> {
    for argument in arguments(call).into_iter().skip(1) {
        if let Expr::Value(value) = argument
            && let Value::SingleQuotedString(pattern) = &mut value.value
            && !pattern.contains('%')
        {
            let percents = transship_transform::in_percents(pattern);
            refuse_if(
                percents.is_none(),
                &format!("the pattern {pattern:?}"),
                "write it like 'YYYY-MM-DD HH24:MI:SS' or '%Y-%m-%d'",
            )?;
            *pattern = percents.unwrap_or_default();
        }
    }
    ControlFlow::Continue(())
}

impl VisitorMut for Pitfalls {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        refuse_if(
            counts_repeats(&query.body),
            "EXCEPT ALL or INTERSECT ALL",
            "leave out ALL, or number the repeats with `row_number()` first",
        )
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        shared_columns(select)
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        refuse_if(needs_unknown(expr), "`NOT IN (subquery)` within another condition", "write it with `NOT EXISTS`")?;
        match expr {
            Expr::SimilarTo { .. } => refuse_if(true, "SIMILAR TO", "use LIKE, or `~` with a regular expression")?,
            Expr::Exists { subquery, .. } => refuse_if(
                always_has_a_row(subquery),
                "EXISTS on an aggregate, which always has a row",
                "select 1 there instead",
            )?,
            Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } => {
                if let Expr::Subquery(query) = &mut **right {
                    set_apart(query);
                }
            }
            Expr::Function(call)
                if ["to_char", "date_format", "to_date", "to_timestamp"].contains(&&*call.name.to_string()) =>
            {
                in_percents(call)?
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
