//! Binds a query's values in its syntax tree, and gives values, numbers and arguments the types of their places.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, ExactNumberInfo, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentList, FunctionArguments, Ident, LimitClause, Query, Select, UnaryOperator, Value, ValueWithSpan,
    VisitMut, VisitorMut,
};
use transship_core::{Error, Result};

use crate::exact::{Coerce, Digits, LONG_NUMBER};
use crate::kernel::Kernel;

/// Functions with the position, counted from 0, of an argument that is a whole number.
const COUNTING: [(&str, usize); 2] =
    [("round trunc left right lpad rpad repeat lag lead nth_value", 1), ("split_part", 2)];
/// Whether a column is text or a number depends on its values, so these take either as their first argument.
const OF_TEXT: &str = "upper lower length char_length left right lpad rpad replace split_part starts_with ends_with \
                       strpos regexp_like regexp_replace regexp_match md5 string_agg";
const OF_NUMBER: &str = "round trunc abs sqrt ln log10 exp power pow stddev var";

pub fn bind(tree: &mut impl VisitMut, values: &[String]) -> Result<()> {
    crate::clauses::adapt(tree)?;
    tree.visit(&mut Binder(values)).break_value().map_or(Ok(()), Err)
}

struct Binder<'a>(&'a [String]);

/// Says the type where DataFusion would not look for it.
pub fn expect(expr: &mut Expr, data_type: DataType) {
    match expr {
        Expr::Nested(inner) => expect(inner, data_type),
        Expr::Value(ValueWithSpan { value: Value::Placeholder(_), .. }) => *expr = cast(expr.clone(), data_type),
        _ => {}
    }
}

/// DataFusion takes no number beyond 76 digits, and gives `1e3` a negative scale.
fn respell_number(expr: &mut Expr) -> Option<()> {
    let Expr::Value(ValueWithSpan { value: Value::Number(text, _), .. }) = expr else { return None };
    let size = Digits::parse(text.as_bytes())?.size();
    let data_type = match size {
        Some(_) if !text.contains(['e', 'E']) => return None,
        Some((digits, scale)) => DataType::Decimal(ExactNumberInfo::PrecisionAndScale(digits.into(), scale.into())),
        None => LONG_NUMBER,
    };
    *expr = cast(Expr::value(Value::SingleQuotedString(text.clone())), data_type);
    Some(())
}

fn cast(value: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(value), data_type, format: None, array: false }
}

pub fn arguments(function: &mut Function) -> Vec<&mut Expr> {
    let FunctionArguments::List(list) = &mut function.args else { return Vec::new() };
    let plain = list.args.iter_mut().map_while(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect()
}

fn coerce(expr: &mut Expr, to: Coerce) {
    let args = vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(std::mem::replace(expr, Expr::value(Value::Null))))];
    *expr = Expr::Function(Function {
        name: vec![Ident::new(to.name())].into(),
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    });
}

fn is_text_later(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(value) if matches!(value.value, Value::Placeholder(_)) || respell_number(&mut expr.clone()).is_some())
}

fn expect_truth(expr: &mut Expr) {
    expect(expr, DataType::Boolean);
}

impl Binder<'_> {
    fn value(&self, placeholder: &str) -> Option<&String> {
        self.0.get(placeholder.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)?)
    }

    /// The type of a function's result may depend on such a number, so it must be a literal.
    fn expect_count(&self, expr: &mut Expr) {
        if let Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) = expr
            && let Some(count) = self.value(name).and_then(|text| text.parse::<i64>().ok())
        {
            *expr = Expr::value(Value::Number(count.to_string(), false));
        }
        expect(expr, DataType::BigInt(None));
    }
}

impl VisitorMut for Binder<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        match &mut query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                limit
                    .iter_mut()
                    .chain(offset.iter_mut().map(|offset| &mut offset.value))
                    .for_each(|count| self.expect_count(count));
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => {
                [offset, limit].into_iter().for_each(|count| self.expect_count(count))
            }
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
            // DataFusion negates no text, which a value and a long number are.
            Expr::UnaryOp { op: UnaryOperator::Minus, expr: inner } if is_text_later(inner) => {
                let zero = Box::new(Expr::value(Value::Number("0".to_owned(), false)));
                *expr = Expr::BinaryOp { left: zero, op: BinaryOperator::Minus, right: inner.clone() };
            }
            Expr::Case { operand: None, conditions, .. } => {
                conditions.iter_mut().for_each(|when| expect_truth(&mut when.condition))
            }
            Expr::Substring { expr, substring_from, substring_for, .. } => {
                coerce(expr, Coerce::Text);
                substring_from.iter_mut().chain(substring_for).for_each(|count| self.expect_count(count));
            }
            Expr::Trim { expr, .. } => coerce(expr, Coerce::Text),
            Expr::Floor { expr, .. } | Expr::Ceil { expr, .. } => coerce(expr, Coerce::Number),
            Expr::Function(function) => {
                let name = function.name.to_string();
                let is_among = |names: &str| names.split(' ').any(|known| known == name);
                for (position, argument) in arguments(function).into_iter().enumerate() {
                    match position {
                        0 if is_among(OF_TEXT) => coerce(argument, Coerce::Text),
                        0 if is_among(OF_NUMBER) => coerce(argument, Coerce::Number),
                        _ if COUNTING.iter().any(|(names, at)| *at == position && is_among(names)) => {
                            self.expect_count(argument)
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        respell_number(expr);
        ControlFlow::Continue(())
    }

    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<Error> {
        if let Value::Placeholder(name) = &value.value {
            let Some(text) = self.value(name) else {
                let error = Error::usage(format!("{name} has no value in the SQL"));
                return ControlFlow::Break(error.hint("write a variable as `${var:name}`"));
            };
            value.value = Value::SingleQuotedString(text.clone());
        }
        ControlFlow::Continue(())
    }
}
