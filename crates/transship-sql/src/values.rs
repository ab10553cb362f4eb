//! Binds a query's values in its syntax tree. Each is a text that, like a quoted one, takes the type of its place.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, LimitClause, Query,
    Select, UnaryOperator, Value, ValueWithSpan, VisitMut, VisitorMut,
};
use transship_core::{Error, Result};

/// The arguments, counted from 0, that are whole numbers.
const COUNTING: [(&[&str], usize); 2] = [
    (&["round", "trunc", "left", "right", "lpad", "rpad", "repeat", "lag", "lead", "nth_value"], 1),
    (&["split_part"], 2),
];

pub fn bind(tree: &mut impl VisitMut, values: &[String]) -> Result<()> {
    tree.visit(&mut Binder(values)).break_value().map_or(Ok(()), Err)
}

struct Binder<'a>(&'a [String]);

/// Says the type where DataFusion would not look for it.
pub fn expect(expr: &mut Expr, data_type: DataType) {
    match expr {
        Expr::Nested(inner) => expect(inner, data_type),
        Expr::Value(ValueWithSpan { value: Value::Placeholder(_), .. }) => {
            let value = Box::new(expr.clone());
            *expr = Expr::Cast { kind: CastKind::Cast, expr: value, data_type, format: None, array: false };
        }
        _ => {}
    }
}

fn expect_truth(expr: &mut Expr) {
    expect(expr, DataType::Boolean);
}

fn expect_count(expr: &mut Expr) {
    expect(expr, DataType::BigInt(None));
}

impl VisitorMut for Binder<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        match &mut query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                limit.iter_mut().chain(offset.iter_mut().map(|offset| &mut offset.value)).for_each(expect_count);
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => [offset, limit].into_iter().for_each(expect_count),
            None => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        select.selection.iter_mut().chain(&mut select.having).for_each(expect_truth);
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match expr {
            Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } => {
                expect_truth(left);
                expect_truth(right);
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr }
            | Expr::IsTrue(expr)
            | Expr::IsFalse(expr)
            | Expr::IsNotTrue(expr)
            | Expr::IsNotFalse(expr) => expect_truth(expr),
            Expr::Case { operand: None, conditions, .. } => {
                conditions.iter_mut().for_each(|when| expect_truth(&mut when.condition))
            }
            Expr::Substring { substring_from, substring_for, .. } => {
                substring_from.iter_mut().chain(substring_for).for_each(|count| expect_count(count));
            }
            Expr::Function(function) => {
                let name = function.name.to_string();
                if let Some((_, position)) = COUNTING.iter().find(|(names, _)| names.contains(&name.as_str()))
                    && let FunctionArguments::List(list) = &mut function.args
                    && let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(count))) = list.args.get_mut(*position)
                {
                    expect_count(count);
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<Error> {
        if let Value::Placeholder(name) = &value.value {
            let number = name.strip_prefix('$').and_then(|number| number.parse::<usize>().ok());
            let Some(text) = number.and_then(|number| self.0.get(number.checked_sub(1)?)) else {
                let error = Error::usage(format!("{name} has no value in the SQL"));
                return ControlFlow::Break(error.hint("write a variable as `${var:name}`"));
            };
            value.value = Value::SingleQuotedString(text.clone());
        }
        ControlFlow::Continue(())
    }
}
