//! Turns a scan's filters into conditions that a source can use.

use std::cmp::Ordering::{Equal, Greater, Less};

use datafusion::arrow::datatypes::{DataType, Schema, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use transship_core::{Bound, Condition, tag};
use transship_formats::value::moment::{NANOS_PER_SECOND, SECONDS_PER_DAY, per_second};

use crate::scan::Table;

/// Conditions that every row meets which passes `filter`.
pub fn conditions(filter: &Expr, table: &Table) -> Vec<Condition> {
    let condition = |expr: &Expr, wanted: &[_], value: &ScalarValue| {
        let column = table.spelled.field(column(expr, &table.folded)?).name().clone();
        Some(Condition { column, wanted: wanted.to_vec(), bound: bound(value)?, or_unknown: false })
    };
    if let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter
        && let Some(value) = right.as_literal()
    {
        let wanted: &[_] = match op {
            Operator::Eq => &[Equal],
            Operator::NotEq => &[Less, Greater],
            Operator::Lt => &[Less],
            Operator::LtEq => &[Less, Equal],
            Operator::Gt => &[Greater],
            Operator::GtEq => &[Greater, Equal],
            _ => return Vec::new(),
        };
        return condition(left, wanted, value).into_iter().collect();
    }
    let Some((expr, mut values)) = choices(filter) else { return Vec::new() };
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Equal));
    let ends = [(values.first(), Greater), (values.last(), Less)];
    ends.into_iter().filter_map(|(value, side)| condition(expr, &[side, Equal], value?)).collect()
}

/// The `x` and the values of `x IN (1, 2)` or `x = 1 OR x = 2`.
fn choices(filter: &Expr) -> Option<(&Expr, Vec<&ScalarValue>)> {
    match filter {
        Expr::InList(list) if !list.negated => {
            Some((&list.expr, list.list.iter().map(Expr::as_literal).collect::<Option<_>>()?))
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => Some((left, vec![right.as_literal()?])),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            let (left, right) = (choices(left)?, choices(right)?);
            (left.0 == right.0).then(|| (left.0, [left.1, right.1].concat()))
        }
        _ => None,
    }
}

/// The column that `expr` is, if a source orders its values as the query does.
fn column(expr: &Expr, schema: &Schema) -> Option<usize> {
    let index = schema.index_of(&expr.try_as_col()?.name).ok()?;
    let field = schema.field(index);
    (field.data_type() != &DataType::Utf8 || tag::is_plain_text(field)).then_some(index)
}

fn bound(value: &ScalarValue) -> Option<Bound> {
    let moment = |ticks: i64, unit| Bound::Moment(i128::from(ticks) * i128::from(NANOS_PER_SECOND / per_second(unit)));
    Some(match *value {
        ScalarValue::Utf8(Some(ref text)) => Bound::Text(text.clone()),
        ScalarValue::Decimal128(Some(digits), _, scale) => Bound::Number { digits, scale: scale.try_into().ok()? },
        ScalarValue::Date32(Some(days)) => moment(i64::from(days) * SECONDS_PER_DAY, TimeUnit::Second),
        ScalarValue::TimestampMillisecond(Some(ticks), _) => moment(ticks, TimeUnit::Millisecond),
        ScalarValue::TimestampMicrosecond(Some(ticks), _) => moment(ticks, TimeUnit::Microsecond),
        ScalarValue::TimestampNanosecond(Some(ticks), _) => moment(ticks, TimeUnit::Nanosecond),
        _ if value.data_type().is_integer() => return bound(&value.cast_to(&DataType::Decimal128(20, 0)).ok()?),
        _ => return None,
    })
}
