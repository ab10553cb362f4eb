//! `+`, `-`, `*`, `/` and `%` on numbers, which fail rather than wrap.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Decimal256Array, Int64Array};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::compute::try_binary;
use datafusion::arrow::datatypes::{DataType, Decimal256Type, Field, FieldRef, Float64Type, Int64Type, i256};
use datafusion::arrow::error::ArrowError;
use datafusion::logical_expr::Operator;
use transship_core::{ColumnType, Error, Result, tag};

use super::convert::{check_digits, exactly, scale};
use crate::errors;
use crate::kernel::{Kernel, typed};

/// The fewest digits after the point in a quotient of decimals.
const QUOTIENT_SCALE: i8 = 12;
/// With more digits after the point, 38 digits would leave too few before it.
const LONGEST_SHORT_SCALE: i8 = 28;

/// The type in which a column's values are numbers.
pub fn as_number(field: &Field) -> Result<DataType> {
    Ok(match field.data_type() {
        _ if tag::is_long_number(field) => DataType::Decimal256(76, 30),
        // A column without any value is text too, and so is a member of a JSON document.
        DataType::Utf8 | DataType::Utf8View => DataType::Decimal128(38, 9),
        DataType::Null | DataType::Boolean => DataType::Int64,
        whole if whole.is_integer() => DataType::Int64,
        float if float.is_floating() => DataType::Float64,
        decimal if scale(decimal).is_some() => decimal.clone(),
        _ => {
            return Err(Error::usage(format!(
                "the SQL calculates with {}, which is not a number",
                ColumnType::of(field)
            )));
        }
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Arithmetic(pub Operator);

impl Arithmetic {
    /// The types of the two operands, and of the result.
    fn types(&self, left: &Field, right: &Field) -> Result<[DataType; 3]> {
        let (left, right) = (as_number(left)?, as_number(right)?);
        let Some((a, b)) = scale(&left).zip(scale(&right)) else { return Ok([const { DataType::Float64 }; 3]) };
        if left.is_integer() && right.is_integer() {
            return Ok([const { DataType::Int64 }; 3]);
        }
        let scale = match self.0 {
            Operator::Multiply => a.saturating_add(b),
            Operator::Divide => a.max(QUOTIENT_SCALE),
            _ => a.max(b),
        };
        if scale > 76 {
            return Err(Error::usage("a product in the SQL would have more than 76 digits after the point")
                .hint("cast its factors to a shorter decimal, or to `double`"));
        }
        let is_long =
            scale > LONGEST_SHORT_SCALE || [&left, &right].iter().any(|side| matches!(side, DataType::Decimal256(..)));
        let decimal = |scale| if is_long { DataType::Decimal256(76, scale) } else { DataType::Decimal128(38, scale) };
        Ok([decimal(a), decimal(b), decimal(scale)])
    }
}

impl Kernel for Arithmetic {
    fn name(&self) -> String {
        format!("{:?}", self.0).to_lowercase()
    }

    fn field(&self, arguments: &[FieldRef]) -> Result<Field> {
        let [.., result] = self.types(&arguments[0], &arguments[1])?;
        Ok(typed(result))
    }

    fn apply(&self, arguments: &[ArrayRef], fields: &[FieldRef], _: &Field) -> Result<ArrayRef> {
        let [left, right, result] = self.types(&fields[0], &fields[1])?;
        let (left, right) = (exactly(&arguments[0], &fields[0], left)?, exactly(&arguments[1], &fields[1], right)?);
        let is_zero = |divisor: Option<f64>| divisor == Some(0.0);
        let has_zero = || {
            right.as_primitive_opt::<Float64Type>().is_some_and(|divisors| {
                divisors.iter().enumerate().any(|(row, divisor)| is_zero(divisor) && left.is_valid(row))
            })
        };
        let outcome = match self.0 {
            Operator::Divide | Operator::Modulo if has_zero() => Err(ArrowError::DivideByZero),
            Operator::BitwiseShiftLeft => shift(&left, &right),
            Operator::Divide if result.is_decimal() => return divide(&left, &right, result),
            Operator::Plus => numeric::add(&left, &right),
            Operator::Minus => numeric::sub(&left, &right),
            Operator::Multiply => numeric::mul(&left, &right),
            Operator::Divide => numeric::div(&left, &right),
            _ => numeric::rem(&left, &right),
        };
        let values = check_digits(outcome.map_err(|cause| errors::of_arrow(&cause))?)?;
        exactly(&values, &typed(values.data_type().clone()), result)
    }
}

fn shift(values: &ArrayRef, bits: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let (Some(values), Some(bits)) = (values.as_primitive_opt::<Int64Type>(), bits.as_primitive_opt::<Int64Type>())
    else {
        return Err(ArrowError::InvalidArgumentError("`<<` takes whole numbers".to_owned()));
    };
    let shift = |value: i64, bits: i64| {
        let shifted = u32::try_from(bits).ok().and_then(|bits| value.checked_mul(2i64.checked_pow(bits)?));
        shifted.ok_or_else(|| ArrowError::ArithmeticOverflow(format!("{value} << {bits}")))
    };
    Ok(Arc::new(try_binary(values, bits, shift)? as Int64Array))
}

/// Rounds the last digit, which Arrow's division cuts off.
fn divide(left: &ArrayRef, right: &ArrayRef, result: DataType) -> Result<ArrayRef> {
    let [a, b, wanted] = [left.data_type(), right.data_type(), &result].map(|data_type| scale(data_type).unwrap_or(0));
    let long =
        |array: &ArrayRef, scale| exactly(array, &typed(array.data_type().clone()), DataType::Decimal256(76, scale));
    let (left, right) = (long(left, a)?, long(right, b)?);
    let (ten, shift) = (i256::from_i128(10), u32::from(wanted.abs_diff(a)) + u32::from(b.unsigned_abs()));
    let factor = ten.checked_pow(shift + 1);
    let quotient = |left: i256, right: i256| {
        let shifted = factor.and_then(|factor| left.checked_mul(factor));
        let shifted =
            shifted.ok_or_else(|| ArrowError::ArithmeticOverflow("a quotient has too many digits".to_owned()))?;
        let tenths = shifted.checked_div(right).ok_or(ArrowError::DivideByZero)?;
        Ok((tenths + tenths.signum() * i256::from_i128(5)) / ten)
    };
    let quotients: Decimal256Array =
        try_binary(left.as_primitive::<Decimal256Type>(), right.as_primitive::<Decimal256Type>(), quotient)
            .map_err(|cause| errors::of_arrow(&cause))?;
    let quotients = check_digits(Arc::new(quotients.with_precision_and_scale(76, wanted)?))?;
    exactly(&quotients, &typed(quotients.data_type().clone()), result)
}

/// Makes a function's argument what the function takes.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Coerce {
    Text,
    Number,
}

impl Kernel for Coerce {
    fn name(&self) -> String {
        format!("as_{self:?}").to_lowercase()
    }

    fn field(&self, arguments: &[FieldRef]) -> Result<Field> {
        Ok(typed(match (self, arguments[0].data_type()) {
            (Self::Text, DataType::Binary) => DataType::Binary,
            (Self::Text, nested) if nested.is_nested() => nested.clone(),
            (Self::Text, _) => DataType::Utf8,
            (Self::Number, number) if number.is_numeric() => number.clone(),
            (Self::Number, _) => as_number(&arguments[0])?,
        }))
    }

    fn apply(&self, arguments: &[ArrayRef], fields: &[FieldRef], result: &Field) -> Result<ArrayRef> {
        exactly(&arguments[0], &fields[0], result.data_type().clone())
    }
}
