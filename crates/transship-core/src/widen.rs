//! The narrowest type that holds every value of two others.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};

use crate::{names, tag};

/// A decimal of 18 digits, or 38 where needed.
pub fn decimal(whole_digits: u32, scale: u32) -> Option<DataType> {
    let digits = [18, 38].into_iter().find(|digits| whole_digits.saturating_add(scale) <= u32::from(*digits))?;
    Some(DataType::Decimal128(digits, i8::try_from(scale).ok()?))
}

/// Digits before and after the point.
fn exact_digits(data_type: &DataType) -> Option<(u32, u32)> {
    Some(match data_type {
        DataType::Int8 | DataType::UInt8 => (3, 0),
        DataType::Int16 | DataType::UInt16 => (5, 0),
        DataType::Int32 | DataType::UInt32 => (10, 0),
        DataType::Int64 => (19, 0),
        DataType::UInt64 => (20, 0),
        DataType::Decimal128(digits, scale) => {
            let scale = u32::try_from(*scale).ok()?;
            (u32::from(*digits).checked_sub(scale)?, scale)
        }
        _ => return None,
    })
}

/// A type of the same family as both, named like `a`. `None` if only text would do.
pub fn widen(a: &Field, b: &Field) -> Option<Field> {
    let nullable = a.is_nullable() || b.is_nullable();
    let like = |model: &Field| Some(model.clone().with_name(a.name()).with_nullable(nullable));
    let typed = |data_type: DataType| Some(Field::new(a.name(), data_type, nullable));
    let is_number = |field: &Field| field.data_type().is_numeric() || tag::is_long_number(field);
    match (a.data_type(), b.data_type()) {
        _ if tag::is_vacant(b) && !a.data_type().is_null() => like(a),
        _ if tag::is_vacant(a) && !b.data_type().is_null() => like(b),
        _ if tag::same_type(a, b) && a.metadata() != b.metadata() && tag::is_plain_text(a) => typed(DataType::Utf8),
        _ if tag::same_type(a, b) => like(a),
        (_, DataType::Null) => like(a),
        (DataType::Null, _) => like(b),
        (DataType::Struct(x), DataType::Struct(y)) => typed(DataType::Struct(unite(x, y, widen)?)),
        (DataType::List(x), DataType::List(y)) => typed(DataType::List(Arc::new(widen(x, y)?))),
        (DataType::Timestamp(x, zone), DataType::Timestamp(y, other)) if zone.is_some() == other.is_some() => {
            typed(DataType::Timestamp(*x.max(y), zone.clone()))
        }
        (x, y) if x.is_floating() && y.is_floating() => typed(DataType::Float64),
        (x, y) if x.is_integer() && y.is_integer() && ![x, y].contains(&&DataType::UInt64) => typed(DataType::Int64),
        (x, y) if is_number(a) && is_number(b) => {
            let both = exact_digits(x).zip(exact_digits(y));
            match both.and_then(|(x, y)| decimal(x.0.max(y.0), x.1.max(y.1))) {
                Some(data_type) => typed(data_type),
                None => like(&tag::long_number("")),
            }
        }
        _ => None,
    }
}

/// Like [`widen`], but falls back on JSON for nested values and on text for the rest.
pub fn widen_or_text(a: &Field, b: &Field) -> Field {
    let nested = |field: &Field| field.data_type().is_nested() || tag::is_json(field);
    widen(a, b).unwrap_or_else(|| if nested(a) || nested(b) { tag::json(a.name()) } else { tag::text(a.name()) })
}

/// Lines two sets of fields up by name and joins each pair. A field that only one side has becomes nullable.
pub fn unite(a: &Fields, b: &Fields, join: impl Fn(&Field, &Field) -> Option<Field>) -> Option<Fields> {
    let optional = |field: &Field| field.clone().with_nullable(true);
    let mut united: Vec<Field> = a.iter().map(|field| optional(field)).collect();
    for (position, field) in names::line_up(&names::of(b), &names::of(a)).into_iter().zip(b) {
        match position {
            Some(position) => united[position] = join(&a[position], field)?,
            None => united.push(optional(field)),
        }
    }
    Some(united.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn widened(a: DataType, b: DataType) -> Option<DataType> {
        widen(&Field::new("a", a, true), &Field::new("b", b, true)).map(|field| field.data_type().clone())
    }

    #[test]
    fn numbers_widen_without_passing_through_a_float() {
        assert_eq!(widened(DataType::Int32, DataType::UInt32), Some(DataType::Int64));
        assert_eq!(widened(DataType::Int64, DataType::UInt64), Some(DataType::Decimal128(38, 0)));
        assert_eq!(widened(DataType::Int16, DataType::Decimal128(6, 4)), Some(DataType::Decimal128(18, 4)));
        assert_eq!(widened(DataType::Int64, DataType::Float64), Some(DataType::Utf8));
        assert_eq!(widened(DataType::Int64, DataType::Date32), None);
    }
}
