//! Where a value lies on the line of numbers or of time, whether it is typed or spelt as text.

use std::fmt::{self, Display};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use transship_core::{Result, tag};
use transship_formats::json;
use transship_formats::value::moment::{self, Moment, NANOS_PER_SECOND, SECONDS_PER_DAY};
use transship_formats::value::number::{self, Notation, Number, POWERS};
use transship_formats::value::{Renderer, Style};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Numbers,
    Moments,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ordinal {
    pub line: Line,
    /// In billionths of one or of a second, rounded down. A moment without a zone counts as if in UTC.
    pub value: i128,
}

impl Ordinal {
    pub const SCALE: u8 = 9;
    pub const ONE: i128 = POWERS[Self::SCALE as usize];

    /// Reads an ISO 8601 moment, or a number of at most 29 digits before the point.
    pub fn parse(text: &[u8]) -> Option<Self> {
        if let Some(Moment { days, time, offset }) = Moment::parse_iso(text) {
            let seconds = i64::from(days) * SECONDS_PER_DAY - i64::from(offset.unwrap_or(0));
            let value = i128::from(seconds) * Self::ONE + i128::from(time.unwrap_or(0));
            return Some(Self { line: Line::Moments, value });
        }
        let padded = || {
            let mut json = Vec::new();
            number::respell(text, Notation::Plain, true, &mut json).and_then(|()| Number::parse(&json))
        };
        let number = Number::parse(text).or_else(|| text.iter().all(u8::is_ascii_digit).then(padded)?)?;
        let scale = number.scale().max(Self::SCALE.into());
        let finer = POWERS.get(usize::try_from(scale).ok()? - usize::from(Self::SCALE))?;
        Some(Self { line: Line::Numbers, value: number.scaled(scale)?.div_euclid(*finer) })
    }
}

impl Display for Ordinal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(instant) = instant(self.value).filter(|_| self.line == Line::Moments) {
            return write!(f, "{}", instant.naive_utc());
        }
        let (size, one) = (self.value.unsigned_abs(), Self::ONE.unsigned_abs());
        let digits = format!("{}{}.{:09}", if self.value < 0 { "-" } else { "" }, size / one, size % one);
        f.write_str(digits.trim_end_matches('0').trim_end_matches('.'))
    }
}

pub(crate) fn instant(nanos: i128) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp(nanos.div_euclid(Ordinal::ONE).try_into().ok()?, nanos.rem_euclid(Ordinal::ONE) as u32)
}

/// `None` for a null, and for a value that is neither a number nor a moment.
pub fn ordinals(field: &Field, array: &ArrayRef) -> Result<Vec<Option<Ordinal>>> {
    let (line, step) = match array.data_type() {
        DataType::Timestamp(unit, _) => (Line::Moments, NANOS_PER_SECOND / moment::per_second(*unit)),
        DataType::Date32 => (Line::Moments, SECONDS_PER_DAY * NANOS_PER_SECOND),
        other if other.is_signed_integer() => (Line::Numbers, NANOS_PER_SECOND),
        _ if tag::is_object_id(field) => {
            let made = |id: &str| u32::from_str_radix(id.get(..8)?, 16).ok().filter(|_| id.len() == 24);
            let ordinal = |seconds| Ordinal { line: Line::Moments, value: i128::from(seconds) * Ordinal::ONE };
            return Ok(array.as_string::<i32>().iter().map(|id| made(id?).map(ordinal)).collect());
        }
        _ => {
            let (values, is_json) = (Renderer::new(field, array, Style::Plain)?, tag::is_json(field));
            let (mut printed, mut unquoted) = (Vec::new(), Vec::new());
            let parse = |row| {
                let text = values.get(row, &mut printed)?;
                Ordinal::parse(if is_json { json::unquote(text, &mut unquoted) } else { text })
            };
            return Ok((0..array.len()).map(parse).collect());
        }
    };
    let ticks = arrow_cast::cast(array, &DataType::Int64)?;
    let ordinal = |ticks: i64| Ordinal { line, value: i128::from(ticks) * i128::from(step) };
    Ok(ticks.as_primitive::<Int64Type>().iter().map(|ticks| ticks.map(ordinal)).collect())
}

/// Bytes that sort as the ordinal does. Without one they are lowest.
pub fn rank(ordinal: Option<Ordinal>) -> [u8; 16] {
    ordinal.map_or(0, |ordinal| ordinal.value ^ i128::MIN).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_ordered_by_what_it_means() {
        let value = |text: &str| Ordinal::parse(text.as_bytes()).map(|ordinal| ordinal.value);
        assert!(value("2031-01-01T09:00:00+02:00") < value("2031-01-01 08:00:00.000000001"));
        assert_eq!(value("2031-01-01"), value("2031-01-01T00:00:00Z"));
        assert_eq!(
            [value("0042"), value("-1.5e-9"), value("A9"), value("")],
            [Some(42 * Ordinal::ONE), Some(-2), None, None]
        );
    }
}
