//! Gives values of different types one type, in which they can be compared or can share a column.

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};
use transship_core::column_type::timestamp;
use transship_core::{Error, Result, excerpt, tag, widen};
use transship_formats::value::moment::Moment;

use super::convert::{SortKey, scale};
use super::{Convert, Digits, Leeway};
use crate::errors;
use crate::kernel::{Kernel, typed};

#[derive(Clone)]
pub struct Operand {
    pub expr: Expr,
    pub field: FieldRef,
}

impl Operand {
    pub fn new(expr: Expr, schema: &DFSchema) -> Result<Self> {
        Ok(Self { field: expr.to_field(schema).map_err(errors::planning)?.1, expr })
    }

    fn data_type(&self) -> &DataType {
        self.field.data_type()
    }

    /// A quoted text or a bound value, which takes the type of its place.
    pub fn quoted(&self) -> Option<&str> {
        self.expr.as_literal()?.try_as_str()?.filter(|_| tag::is_plain_text(&self.field))
    }

    fn is_number(&self) -> bool {
        self.data_type().is_numeric() || tag::is_long_number(&self.field)
    }

    fn is_text(&self) -> bool {
        self.data_type().is_string() && !self.is_number()
    }

    pub fn convert(self, to: &Field, leeway: Leeway) -> Result<Self> {
        if tag::same_type(&self.field, to) {
            return Ok(self);
        }
        Ok(Self { expr: Convert { to: to.clone(), leeway }.expr(self.expr, &self.field)?, field: to.clone().into() })
    }

    /// Reads a quoted text as the number that it spells, with every digit.
    pub fn spelt_number(self) -> Result<Self> {
        let Some(text) = self.quoted() else { return Ok(self) };
        if let Ok(whole) = text.trim().parse::<i64>() {
            return Ok(Self { expr: lit(whole), field: typed(DataType::Int64).into() });
        }
        if Digits::sort_key(text.as_bytes()).is_none() {
            return Err(Error::usage(format!("the SQL uses {} as a number", excerpt(text.as_bytes()))));
        }
        let size = Digits::parse(text.as_bytes()).and_then(|number| number.size());
        let to =
            size.map_or_else(|| tag::long_number(""), |(digits, scale)| typed(DataType::Decimal128(digits, scale)));
        self.convert(&to, Leeway::Exact)
    }

    /// Reads a quoted text as a value like `model`. Beside a date it may have a time, and beside a time more digits.
    fn spelt_like(self, model: &Self) -> Result<Self> {
        let Some(text) = self.quoted() else { return Ok(self) };
        if model.is_number() {
            return self.spelt_number();
        }
        let moment = Moment::parse_iso(text.as_bytes());
        let to = match (model.data_type(), moment.map(|moment| moment.time)) {
            (DataType::Timestamp(..), Some(None)) => typed(DataType::Date32),
            (DataType::Date32 | DataType::Timestamp(..), Some(Some(nanos))) => {
                let unit = if nanos % 1000 == 0 { TimeUnit::Microsecond } else { TimeUnit::Nanosecond };
                typed(timestamp(unit, moment.is_some_and(|moment| moment.offset.is_some())))
            }
            _ => model.field.as_ref().clone(),
        };
        self.convert(&to, Leeway::Round)
    }

    fn key(self, key: SortKey) -> Result<Self> {
        Ok(Self { expr: key.call([self.expr]), field: tag::text("").into() })
    }
}

fn each(operands: Vec<Operand>, change: impl FnMut(Operand) -> Result<Operand>) -> Result<Vec<Operand>> {
    operands.into_iter().map(change).collect()
}

fn known(operands: &[Operand]) -> impl Iterator<Item = &Operand> + Clone {
    operands.iter().filter(|operand| !operand.data_type().is_null())
}

/// Gives quoted texts the type of the operands beside them, unless those are text.
fn adapt_quoted(operands: Vec<Operand>) -> Result<Vec<Operand>> {
    let model = known(&operands).find(|operand| operand.quoted().is_none()).cloned();
    match model.filter(|model| !model.is_text() && !model.data_type().is_nested()) {
        Some(model) => each(operands, |operand| operand.spelt_like(&model)),
        None => Ok(operands),
    }
}

/// A float, if there is one among numbers. A literal beside a 32-bit float is rounded as that was.
fn common_float(operands: &[Operand]) -> Option<Field> {
    let is_short = |operand: &Operand| operand.data_type() == &DataType::Float32 || operand.expr.as_literal().is_some();
    let float =
        if known(operands).all(is_short) && known(operands).all(|operand| operand.data_type() != &DataType::Float64) {
            DataType::Float32
        } else {
            DataType::Float64
        };
    (known(operands).all(Operand::is_number) && known(operands).any(|operand| operand.data_type().is_floating()))
        .then(|| typed(float))
}

/// A decimal of 76 digits, if one of 38 might not hold all the operands.
fn long_decimal(operands: &[Operand]) -> Option<Field> {
    let finest = known(operands).map(|operand| scale(operand.data_type())).max()??;
    let may_overflow = |operand: &Operand| match (operand.expr.as_literal(), operand.data_type()) {
        (Some(value), _) => value.cast_to(&DataType::Decimal128(38, finest)).is_err(),
        (None, DataType::Decimal128(digits, scale)) => i16::from(*digits) + i16::from(finest - scale) > 38,
        (None, _) => finest > 18,
    };
    (finest <= 38 && known(operands).any(may_overflow)).then(|| typed(DataType::Decimal256(76, finest)))
}

/// The finest of the timestamps, if there are only timestamps and dates. DataFusion would take the coarsest.
fn common_moment(operands: &[Operand]) -> Option<Field> {
    let (mut finest, mut first_zone) = (None, None);
    for operand in known(operands) {
        match operand.data_type() {
            DataType::Timestamp(unit, zone) => {
                (finest, first_zone) = (finest.max(Some(*unit)), first_zone.or(zone.clone()))
            }
            DataType::Date32 => {}
            _ => return None,
        }
    }
    Some(typed(DataType::Timestamp(finest?, first_zone)))
}

/// Whatever it leaves as it is, DataFusion compares rightly or refuses.
pub fn for_comparing(operands: Vec<Operand>) -> Result<Vec<Operand>> {
    if known(&operands).all(|operand| tag::is_json(&operand.field)) && known(&operands).count() > 1 {
        return each(operands, |operand| operand.key(SortKey::Json));
    }
    let unquote = |operand: Operand| {
        if tag::is_json(&operand.field) { operand.convert(&tag::text(""), Leeway::Exact) } else { Ok(operand) }
    };
    let mut operands = adapt_quoted(each(operands, unquote)?)?;
    if known(&operands).any(Operand::is_number) {
        if known(&operands).any(|operand| operand.data_type().is_temporal()) {
            return Err(Error::usage("the SQL compares a date or a time with a number")
                .hint("put a date in quotes, as in '2024-01-31'"));
        }
        if let Some(float) = common_float(&operands) {
            return each(operands, |operand| operand.convert(&float, Leeway::Round));
        }
        if known(&operands).any(|operand| operand.data_type().is_string()) {
            return each(operands, |operand| operand.key(SortKey::Number));
        }
        if let Some(long) = long_decimal(&operands) {
            return each(operands, |operand| operand.convert(&long, Leeway::Exact));
        }
        // SQLite keeps true and false as 1 and 0.
        let count = |operand: Operand| match operand.data_type() {
            DataType::Boolean => operand.convert(&typed(DataType::Int64), Leeway::Exact),
            _ => Ok(operand),
        };
        return each(operands, count);
    }
    let model = known(&operands).find(|operand| !operand.is_text() && !operand.data_type().is_nested());
    if let Some(model) = model.map(|model| model.field.clone()) {
        let to = match model.data_type() {
            DataType::Date32 | DataType::Timestamp(..) => typed(timestamp(TimeUnit::Microsecond, true)),
            _ => model.as_ref().clone(),
        };
        operands = each(
            operands,
            |operand| if operand.is_text() { operand.convert(&to, Leeway::Round) } else { Ok(operand) },
        )?;
    }
    let Some(moment) = common_moment(&operands) else { return Ok(operands) };
    // With DataFusion's own cast, it can still move the conversion from a column to a literal.
    let convert = |operand: Operand| {
        let is_alike = operand.data_type() == moment.data_type();
        let expr = if is_alike { operand.expr } else { cast(operand.expr, moment.data_type().clone()) };
        Ok(Operand { expr, field: moment.clone().into() })
    };
    each(operands, convert)
}

/// The operands in a type that holds them all, and that type. Without one they are left to DataFusion.
pub fn for_sharing(operands: Vec<Operand>) -> Result<(Vec<Operand>, Option<Field>)> {
    let is_json = |operand: &Operand| {
        tag::is_json(&operand.field)
            || operand.quoted().is_some_and(|text| transship_formats::json::is_valid(text.as_bytes()))
    };
    let operands = adapt_quoted(operands.clone()).unwrap_or(operands);
    let fields: Vec<Field> = known(&operands).map(|operand| operand.field.as_ref().clone()).collect();
    let common = if known(&operands).any(|operand| tag::is_json(&operand.field)) && known(&operands).all(is_json) {
        Some(tag::json(""))
    } else if let Some(common) = common_float(&operands).or_else(|| common_moment(&operands)) {
        Some(common)
    } else if known(&operands).any(|operand| operand.data_type().is_string()) {
        fields.into_iter().reduce(|a, b| widen::widen(&a, &b).unwrap_or_else(|| tag::text("")))
    } else {
        fields.first().filter(|first| fields.iter().all(|field| tag::same_type(first, field))).cloned()
    };
    let Some(mut common) = common else { return Ok((operands, None)) };
    // A source's own type may be too narrow for the other operands.
    if tag::has_origin(&common) && known(&operands).any(|operand| operand.field.metadata() != common.metadata()) {
        common = without_origin(&common);
    }
    let convert = |operand: Operand| {
        let leeway = if operand.expr.as_literal().is_some() { Leeway::Round } else { Leeway::Exact };
        operand.convert(&common, leeway)
    };
    Ok((each(operands, convert)?, Some(common)))
}

pub fn without_origin(field: &Field) -> Field {
    let tagged = [tag::json(""), tag::uuid(""), tag::long_number("")];
    tagged.into_iter().find(|model| tag::same_type(model, field)).unwrap_or_else(|| typed(field.data_type().clone()))
}

/// A literal beyond the signed integers calculates as a decimal.
pub fn for_calculating(operand: Operand) -> Result<Expr> {
    Ok(match operand.spelt_number()?.expr {
        Expr::Literal(ScalarValue::UInt64(whole), _) => lit(ScalarValue::Decimal128(whole.map(i128::from), 20, 0)),
        other => other,
    })
}
