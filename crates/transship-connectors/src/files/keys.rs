//! Keys in text files, where one value may have several spellings and nothing says what type a column has.

use arrow_array::RecordBatch;
use arrow_schema::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};
use transship_core::{Result, tag};
use transship_formats::json;
use transship_formats::value::moment::Moment;
use transship_formats::value::number::Number;
use transship_formats::value::{Renderer, Style};

/// What all the values of a key column are. In a column of text, `1.10` and `1.1` are two keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyKind {
    Numbers,
    Moments,
    Booleans,
    Texts,
}

impl KeyKind {
    /// What values of this type are certain to be, once they are written as text.
    pub fn of(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Date32 | DataType::Timestamp(..) => Some(Self::Moments),
            other => (other.is_integer() || other.is_decimal()).then_some(Self::Numbers),
        }
    }
}

pub struct KeyColumn {
    values: Renderer,
    is_json: bool,
    printed: Vec<u8>,
    unquoted: Vec<u8>,
}

impl KeyColumn {
    pub fn all(keys: &RecordBatch) -> Result<Vec<Self>> {
        let column = |(field, array): (&arrow_schema::FieldRef, _)| {
            let values = Renderer::new(field, array, Style::Plain)?;
            Ok(Self { values, is_json: tag::is_json(field), printed: Vec::new(), unquoted: Vec::new() })
        };
        keys.schema_ref().fields().iter().zip(keys.columns()).map(column).collect()
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.values.is_null(row)
    }

    /// Appends the value in one spelling. `None` if it is not of that kind.
    pub fn identify(&mut self, row: usize, kind: KeyKind, key: &mut Vec<u8>) -> Option<()> {
        let written = self.values.get(row, &mut self.printed)?;
        let text = if self.is_json { json::unquote(written, &mut self.unquoted) } else { written };
        let value = match kind {
            KeyKind::Numbers => Number::parse_plain(written).map(|_| without_trailing_zeros(written))?,
            KeyKind::Booleans => matches!(written, b"true" | b"false").then_some(written)?,
            KeyKind::Moments => {
                let moment = Moment::parse_iso(text)?;
                let nanos = moment.time.map(|time| time % 1_000_000_000);
                let seconds = Moment { time: moment.time.zip(nanos).map(|(time, nanos)| time - nanos), ..moment }
                    .ticks(TimeUnit::Second)?;
                key.extend(
                    [seconds, nanos.unwrap_or(-1), moment.offset.is_some().into()].map(i64::to_le_bytes).as_flattened(),
                );
                return Some(());
            }
            KeyKind::Texts => text,
        };
        key.extend(value.len().to_le_bytes());
        key.extend_from_slice(value);
        Some(())
    }
}

fn without_trailing_zeros(mut number: &[u8]) -> &[u8] {
    while number.contains(&b'.')
        && let [rest @ .., b'0' | b'.'] = number
    {
        number = rest;
    }
    number
}
