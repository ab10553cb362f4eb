//! `CAST`, and the conversions that a query implies.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Decimal256Array, StringArray, new_null_array};
use datafusion::arrow::compute::{can_cast_types, concat};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Field, FieldRef, Float64Type, i256};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use transship_core::column_type::describe;
use transship_core::{ColumnType, Error, Result, excerpt, tag};
use transship_formats::value::{Latitude, Renderer, Style};

use super::Digits;
use crate::kernel::{Kernel, typed};
use crate::output::{conform_array, ordinary, strictly};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Leeway {
    /// The value stays what it is.
    Exact,
    /// A number may be rounded.
    Round,
    /// As `Round`, and what does not fit is null.
    Try,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Convert {
    pub to: Field,
    pub leeway: Leeway,
}

impl Convert {
    /// A literal is converted at once, so that a wrong one is wrong SQL.
    pub fn expr(self, expr: Expr, from: &Field) -> Result<Expr> {
        let Expr::Literal(value, _) = &expr else { return Ok(self.call([expr])) };
        let array = self.convert(&value.to_array().map_err(Error::usage)?, from)?;
        Ok(Expr::Literal(ScalarValue::try_from_array(&array, 0).map_err(Error::usage)?, Some((&self.to).into())))
    }

    pub fn convert(&self, array: &ArrayRef, from: &Field) -> Result<ArrayRef> {
        match self.convert_all(array, from) {
            Err(_) if self.leeway == Leeway::Try && array.len() <= 1 => {
                Ok(new_null_array(self.to.data_type(), array.len()))
            }
            Err(_) if self.leeway == Leeway::Try => {
                let middle = array.len() / 2;
                let first = self.convert(&array.slice(0, middle), from)?;
                Ok(concat(&[&first, &self.convert(&array.slice(middle, array.len() - middle), from)?])?)
            }
            outcome => outcome,
        }
    }

    fn convert_all(&self, array: &ArrayRef, from: &Field) -> Result<ArrayRef> {
        let (to, is_exact) = (self.to.data_type(), self.leeway == Leeway::Exact);
        // The result's own names and row numbers would mislead.
        let ours = |array: &ArrayRef, from: &Field, latitude| {
            transship_transform::cast(array, from, &self.to, latitude).map_err(|error| unfit(error.message()))
        };
        let plain = ordinary(from);
        match (from.data_type(), to) {
            _ if tag::same_type(from, &self.to) => Ok(array.clone()),
            (DataType::Null, _) => Ok(new_null_array(to, array.len())),
            (DataType::Boolean, _) if to.is_decimal() => strictly(&strictly(array, &DataType::Int64)?, to),
            (from, to)
                if plain.data_type() != from
                    && !(from.is_numeric() && to.is_numeric())
                    && !(from.is_temporal() && to.is_temporal()) =>
            {
                self.convert_all(&conform_array(array, &plain)?, &plain)
            }
            (DataType::Utf8, _) if tag::is_json(from) && !to.is_nested() => {
                let text =
                    transship_transform::cast(&json_nulls_as_nulls(array), from, &tag::text(""), Latitude::Declared)?;
                self.convert_all(&text, &tag::text(""))
            }
            (from, to) if widens(from, to) => strictly(array, to).or_else(|_| self.through_digits(array, &plain)),
            (DataType::Decimal128(_, scale @ 0..=22), DataType::Float64) if !is_exact && is_short(array) => {
                let divisor = 10f64.powi((*scale).into());
                Ok(Arc::new(
                    array
                        .as_primitive::<Decimal128Type>()
                        .unary::<_, Float64Type>(|digits| digits as i64 as f64 / divisor),
                ))
            }
            (source, _) if (source.is_integer() || source.is_floating()) && to.is_floating() && !is_exact => {
                strictly(array, to)
            }
            (source, _) if source.is_numeric() && to.is_floating() => ours(
                &conform_array(array, &plain)?,
                &plain,
                if is_exact { Latitude::Given } else { Latitude::Declared },
            ),
            (DataType::Decimal128(..), _) if let Some(shorter) = shortened(array, to, is_exact) => Ok(shorter),
            (source, _)
                if (source.is_numeric() || source == &DataType::Utf8) && (to.is_integer() || to.is_decimal()) =>
            {
                self.through_digits(array, &plain)
            }
            (DataType::Utf8, DataType::Interval(_) | DataType::Binary) => strictly(array, to),
            // A date is cut from a timestamp, and Arrow also reads a date as its midnight.
            (DataType::Utf8, DataType::Date32 | DataType::Timestamp(..)) if !is_exact => {
                let moment = if to == &DataType::Date32 { ColumnType::Timestamp.field("") } else { self.to.clone() };
                let leniently = || {
                    let moments = transship_transform::cast(array, from, &moment, Latitude::Declared);
                    strictly(&moments.or_else(|_| strictly(array, moment.data_type()))?, to)
                };
                ours(array, from, Latitude::Declared).or_else(|error| leniently().map_err(|_| error))
            }
            (DataType::Utf8, _) | (_, DataType::Utf8) => ours(array, from, Latitude::Declared),
            _ => strictly(array, to),
        }
    }

    fn through_digits(&self, array: &ArrayRef, plain: &Field) -> Result<ArrayRef> {
        let (digits, scale) = match *self.to.data_type() {
            DataType::Decimal128(digits, scale) | DataType::Decimal256(digits, scale) => (digits, scale),
            _ => (20, 0),
        };
        let (values, mut printed) = (Renderer::new(plain, &conform_array(array, plain)?, Style::Plain)?, Vec::new());
        let range = range(self.to.data_type(), digits);
        let convert = |row| {
            let Some(text) = values.get(row, &mut printed) else { return Ok(None) };
            let refusal = |what: &str| format!("{} is not {what}", excerpt(text));
            let number = Digits::parse(text).ok_or_else(|| unfit(&refusal("a number")))?;
            let wanted = || {
                if self.to.data_type().is_decimal() {
                    format!("a number of {digits} digits with {scale} after the point")
                } else {
                    describe(&self.to)
                }
            };
            match number.scaled(scale, self.leeway != Leeway::Exact) {
                Some(scaled) if range.contains(&scaled) => Ok(Some(scaled)),
                None if number.scaled(scale, true).is_some() => Err(unfit(&refusal(&wanted()))),
                _ => Err(crate::errors::overflow(&refusal(&wanted()))),
            }
        };
        let scaled: Decimal256Array = (0..array.len()).map(convert).collect::<Result<_>>()?;
        strictly(&(Arc::new(scaled.with_precision_and_scale(digits, scale)?) as _), self.to.data_type())
    }
}

fn unfit(why: &str) -> Error {
    Error::data(format!("a value does not fit the SQL: {why}")).hint("`try_cast(x as TYPE)` gives null for such values")
}

fn json_nulls_as_nulls(array: &ArrayRef) -> ArrayRef {
    Arc::new(array.as_string::<i32>().iter().map(|text| text.filter(|text| *text != "null")).collect::<StringArray>())
}

/// The quick way to fewer places, if every value fits.
fn shortened(array: &ArrayRef, to: &DataType, is_exact: bool) -> Option<ArrayRef> {
    let rounded = strictly(array, &DataType::Decimal128(38, scale(to)?)).ok()?;
    let is_kept = !is_exact || *strictly(&rounded, array.data_type()).ok()? == **array;
    strictly(&rounded, to).ok().filter(|_| is_kept)
}

/// Whether floats hold all the digits, so that one division gives the nearest.
fn is_short(array: &ArrayRef) -> bool {
    array.as_primitive::<Decimal128Type>().values().iter().all(|digits| digits.unsigned_abs() < 1 << 53)
}

/// Whether Arrow's cast keeps each value or fails.
fn widens(from: &DataType, to: &DataType) -> bool {
    scale(from).zip(scale(to)).is_some_and(|scales| scales.0 <= scales.1) && (from.is_integer() || to.is_decimal())
}

/// The digits after the point, if the type holds exact numbers.
pub fn scale(data_type: &DataType) -> Option<i8> {
    match data_type {
        DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => Some(*scale),
        other => other.is_integer().then_some(0),
    }
}

fn range(data_type: &DataType, digits: u8) -> std::ops::Range<i256> {
    let bits = data_type.primitive_width().unwrap_or(8) as u32 * 8;
    let power = |base: i128, exponent| i256::from_i128(base).wrapping_pow(exponent);
    match data_type {
        signed if signed.is_signed_integer() => -power(2, bits - 1)..power(2, bits - 1),
        unsigned if unsigned.is_unsigned_integer() => i256::ZERO..power(2, bits),
        _ => i256::ONE - power(10, digits.into())..power(10, digits.into()),
    }
}

/// Fails if a decimal has more digits than its type says, which Arrow's arithmetic allows.
pub fn check_digits(array: ArrayRef) -> Result<ArrayRef> {
    let (outcome, digits) = match *array.data_type() {
        DataType::Decimal128(38, _) => (array.as_primitive::<Decimal128Type>().validate_decimal_precision(38), 38),
        DataType::Decimal256(76, _) => (array.as_primitive::<Decimal256Type>().validate_decimal_precision(76), 76),
        _ => return Ok(array),
    };
    outcome.map(|()| array).map_err(|_| crate::errors::overflow(&format!("a result has more than {digits} digits")))
}

pub fn exactly(array: &ArrayRef, from: &Field, to: DataType) -> Result<ArrayRef> {
    let leeway = if to.is_floating() { Leeway::Round } else { Leeway::Exact };
    Convert { to: typed(to), leeway }.convert(array, from)
}

impl Kernel for Convert {
    fn name(&self) -> String {
        format!("cast_{:?}_to_{}_{}", self.leeway, ColumnType::of(&self.to), self.to.data_type())
    }

    fn field(&self, arguments: &[FieldRef]) -> Result<Field> {
        let (from, to) = (arguments[0].data_type(), self.to.data_type());
        if from == &DataType::Utf8 || to == &DataType::Utf8 || can_cast_types(from, to) {
            return Ok(self.to.clone());
        }
        Err(Error::usage(format!(
            "the SQL cannot cast {} to {}",
            ColumnType::of(&arguments[0]),
            ColumnType::of(&self.to)
        )))
    }

    fn apply(&self, arguments: &[ArrayRef], fields: &[FieldRef], _: &Field) -> Result<ArrayRef> {
        self.convert(&arguments[0], &fields[0])
    }
}

/// A text that sorts as its argument does as a number. In JSON, what is no number follows the numbers.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum SortKey {
    Number,
    Json,
}

impl SortKey {
    /// What a column must be sorted by, if not by its own text.
    pub fn of(field: &Field) -> Option<Self> {
        if tag::is_json(field) { Some(Self::Json) } else { tag::is_long_number(field).then_some(Self::Number) }
    }
}

impl Kernel for SortKey {
    fn field(&self, _: &[FieldRef]) -> Result<Field> {
        Ok(tag::text(""))
    }

    fn apply(&self, arguments: &[ArrayRef], fields: &[FieldRef], _: &Field) -> Result<ArrayRef> {
        let texts = if *self == Self::Json {
            arguments[0].clone()
        } else {
            exactly(&arguments[0], &fields[0], DataType::Utf8)?
        };
        let key = |text: &str| match Digits::sort_key(text.as_bytes()) {
            None if *self == Self::Json => Ok(format!("6{text}")),
            key => key.ok_or_else(|| {
                Error::data(format!("the SQL compares {} with a number", excerpt(text.as_bytes()))).hint(
                    "to compare text, put the number in quotes; `try_cast(x as decimal)` gives null for such values",
                )
            }),
        };
        Ok(Arc::new(
            texts.as_string::<i32>().iter().map(|text| text.map(key).transpose()).collect::<Result<StringArray>>()?,
        ))
    }
}
