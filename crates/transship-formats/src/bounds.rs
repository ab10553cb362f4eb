//! Whether any value between two bounds can meet a condition.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field};
use transship_core::{Bound, Condition, tag};

use crate::value::moment::{self, NANOS_PER_SECOND, SECONDS_PER_DAY};

/// `None` for a null, and where the two are not of one kind.
fn compare(field: &Field, value: &ArrayRef, bound: &Bound) -> Option<Ordering> {
    let whole = || {
        let value = arrow_cast::cast(value, &DataType::Int64).ok()?;
        value.as_primitive::<Int64Type>().iter().next()?.map(i128::from)
    };
    let scaled = |digits: i128, scale: u8| digits.checked_mul(10_i128.checked_pow(scale.into())?);
    match (value.data_type(), bound) {
        _ if value.is_null(0) => None,
        (DataType::Utf8, Bound::Text(text)) if tag::is_plain_text(field) => {
            Some(value.as_string::<i32>().value(0).cmp(text))
        }
        (DataType::Date32, Bound::Moment(nanos)) => {
            Some((whole()? * i128::from(SECONDS_PER_DAY * NANOS_PER_SECOND)).cmp(nanos))
        }
        (DataType::Timestamp(unit, _), Bound::Moment(nanos)) => {
            Some((whole()? * i128::from(NANOS_PER_SECOND / moment::per_second(*unit))).cmp(nanos))
        }
        (DataType::Decimal128(_, own), Bound::Number { digits, scale }) => {
            let own = u8::try_from(*own).ok()?;
            let (value, common) = (value.as_primitive::<Decimal128Type>().value(0), own.max(*scale));
            Some(scaled(value, common - own)?.cmp(&scaled(*digits, common - scale)?))
        }
        (integer, Bound::Number { digits, scale }) if integer.is_integer() => {
            Some(scaled(whole()?, *scale)?.cmp(digits))
        }
        _ => None,
    }
}

/// `least` and `most` hold one value each. Says yes whenever it cannot tell.
pub fn may_meet(condition: &Condition, field: &Field, least: &ArrayRef, most: &ArrayRef) -> bool {
    let [least, most] = [least, most].map(|value| compare(field, value, &condition.bound));
    let Some((least, most)) = least.zip(most) else { return true };
    [Less, Equal, Greater].iter().any(|order| (least..=most).contains(order) && condition.wanted.contains(order))
}
