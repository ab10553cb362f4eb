//! Says in DataFusion's terms what other dialects allow.

use std::ops::ControlFlow;

use datafusion::common::{self, Column, DFSchema};
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{self as logical};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, Ident, LimitClause, OrderBy, OrderByKind, Query, SelectItem, SetExpr, TableFactor,
    Value, VisitMut, VisitorMut, visit_expressions_mut,
};
use transship_core::{Error, Result};

use crate::values::arguments;

/// An operator that no query can spell. Its left side is an input's column, even if an alias has the same name.
const OF_INPUT: &str = "of input";

pub fn adapt(tree: &mut impl VisitMut) -> Result<()> {
    crate::pitfalls::avoid(tree)?;
    tree.visit(&mut Clauses).break_value().map_or(Ok(()), Err)
}

#[derive(Debug)]
pub struct Clauses;

fn number(value: usize) -> Expr {
    Expr::value(Value::Number(value.to_string(), false))
}

pub fn is_aggregate(function: &Function) -> bool {
    let name = function.name.to_string();
    function.over.is_none() && all_default_aggregate_functions().iter().any(|known| known.name() == name)
}

/// In `select sum(total) as total ... order by sum(total)`, the last `total` is the input's.
fn look_past_aliases(clause: &mut Expr, aliases: &[&Ident]) {
    let mark = |expr: &mut Expr| {
        if matches!(expr, Expr::Identifier(name) if aliases.iter().any(|alias| alias.value == name.value)) {
            let op = BinaryOperator::Custom(OF_INPUT.to_owned());
            *expr = Expr::BinaryOp { left: Box::new(expr.clone()), op, right: Box::new(number(0)) };
        }
        ControlFlow::<()>::Continue(())
    };
    let _ = visit_expressions_mut(clause, |expr| match expr {
        Expr::Function(function) if is_aggregate(function) => visit_expressions_mut(function, mark),
        _ => ControlFlow::Continue(()),
    });
}

impl VisitorMut for Clauses {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if let Some(fetch) = query.fetch.take_if(|fetch| !fetch.percent && !fetch.with_ties) {
            let none = LimitClause::LimitOffset { limit: None, offset: None, limit_by: Vec::new() };
            if let LimitClause::LimitOffset { limit, .. } = query.limit_clause.get_or_insert(none) {
                *limit = fetch.quantity.or(Some(number(1)));
            }
        }
        let SetExpr::Select(select) = &mut *query.body else { return ControlFlow::Continue(()) };
        let aliased = select.projection.iter().filter_map(|item| match item {
            SelectItem::ExprWithAlias { expr, alias } => Some((expr, alias)),
            _ => None,
        });
        let (exprs, aliases): (Vec<&Expr>, Vec<&Ident>) = aliased.unzip();
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by {
            for key in keys.iter_mut().filter(|key| !matches!(key.expr, Expr::Identifier(_) | Expr::Value(_))) {
                match exprs.iter().position(|expr| **expr == key.expr) {
                    Some(selected) if select.distinct.is_some() => {
                        key.expr = Expr::Identifier(aliases[selected].clone())
                    }
                    _ => look_past_aliases(&mut key.expr, &aliases),
                }
            }
        }

        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        match factor {
            TableFactor::UNNEST { array_exprs, .. }
                if matches!(array_exprs[..], [Expr::Identifier(_) | Expr::CompoundIdentifier(_)]) =>
            {
                let error = Error::usage("the SQL cannot unnest a column in FROM");
                ControlFlow::Break(
                    error.hint("unnest it in the select list, as in `select id, unnest(tags) as tag from t`"),
                )
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match expr {
            Expr::BinaryOp { op: BinaryOperator::BitwiseXor, .. } => {
                let error = Error::usage("`^` is a power in some dialects of SQL, and an exclusive or in others");
                return ControlFlow::Break(error.hint("write `power(a, b)` or `(a | b) - (a & b)`"));
            }
            Expr::Function(function) => match (function.name.to_string().as_str(), arguments(function).as_slice()) {
                // DataFusion's own would turn decimals into floats.
                ("ifnull" | "nvl", _) => function.name = vec![Ident::new("coalesce")].into(),
                ("mod", [left, right]) => {
                    let [left, right] = [left, right].map(|operand| Box::new((**operand).clone()));
                    *expr = Expr::BinaryOp { left, op: BinaryOperator::Modulo, right };
                }
                _ => {}
            },
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

impl ExprPlanner for Clauses {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> common::Result<PlannerResult<RawBinaryExpr>> {
        if !matches!(&raw.op, BinaryOperator::Custom(name) if name == OF_INPUT) {
            return Ok(PlannerResult::Original(raw));
        }
        let name = raw.left.try_as_col().map(|column| column.name.as_str());
        let input = schema.iter().find(|(table, field)| table.is_some() && name == Some(field.name()));
        Ok(PlannerResult::Planned(input.map_or(raw.left, |found| logical::Expr::from(Column::from(found)))))
    }
}
