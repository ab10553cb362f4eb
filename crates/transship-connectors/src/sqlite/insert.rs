//! Binds Arrow values to an insert, and refuses those that a column's affinity would alter.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BinaryArray, Float64Array, Int64Array, StringArray};
use arrow_schema::{DataType, Field};
use rusqlite::types::ValueRef;
use transship_core::{ColumnType, Error, Kind, Result, excerpt, tag};
use transship_formats::json;
use transship_formats::value::number::{Number, exact_float};
use transship_formats::value::{Latitude, Renderer, Style};

use super::types::{self, Affinity};

enum Values {
    Integers(Int64Array),
    Floats(Float64Array),
    Texts(StringArray),
    /// JSON, for a column that is not known to hold JSON.
    Unquoted(StringArray),
    Blobs(BinaryArray),
    Native(BinaryArray),
    Printed(Renderer),
}

pub struct Binder<'a> {
    field: &'a Field,
    array: &'a ArrayRef,
    values: Values,
    affinity: Affinity,
    buffer: Vec<u8>,
}

/// Whether SQLite takes this text for a number.
fn looks_numeric(text: &[u8]) -> bool {
    let text = text.trim_ascii();
    let is_plain = text.iter().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte));
    is_plain && str::from_utf8(text).is_ok_and(|text| text.parse::<f64>().is_ok())
}

/// The number that stands for `text` exactly.
fn as_number(text: &[u8]) -> Option<ValueRef<'static>> {
    let integer = Number::parse(text)?.scaled(0).and_then(|whole| i64::try_from(whole).ok());
    integer.map(ValueRef::Integer).or_else(|| exact_float(text).map(ValueRef::Real))
}

impl<'a> Binder<'a> {
    pub fn new(field: &'a Field, array: &'a ArrayRef, declared: &str) -> Result<Self> {
        let (affinity, declared) = (Affinity::of(declared), declared.to_ascii_uppercase());
        let cast = |data_type| arrow_cast::cast(array, &data_type);
        let values = match field.data_type() {
            _ if tag::is_native(field) => Values::Native(array.as_binary().clone()),
            DataType::Utf8 if tag::is_json(field) && !declared.contains("JSON") => {
                Values::Unquoted(array.as_string().clone())
            }
            DataType::Utf8
                if declared.contains("BLOB")
                    && let Ok(bytes) =
                        transship_transform::cast(array, field, &ColumnType::Binary.field(""), Latitude::Given) =>
            {
                Values::Blobs(bytes.as_binary().clone())
            }
            DataType::Utf8 => Values::Texts(array.as_string().clone()),
            DataType::Binary | DataType::FixedSizeBinary(_) if !tag::is_uuid(field) => {
                Values::Blobs(cast(DataType::Binary)?.as_binary().clone())
            }
            other if other.is_floating() && affinity != Affinity::Text => {
                Values::Floats(cast(DataType::Float64)?.as_primitive::<Float64Type>().clone())
            }
            other if other == &DataType::Boolean || (other.is_integer() && other != &DataType::UInt64) => {
                Values::Integers(cast(DataType::Int64)?.as_primitive::<Int64Type>().clone())
            }
            _ => Values::Printed(Renderer::new(field, array, Style::Plain)?),
        };
        Ok(Self { field, array, values, affinity, buffer: Vec::new() })
    }

    pub fn value(&mut self, row: usize) -> Result<ValueRef<'_>> {
        let value = match &self.values {
            Values::Printed(values) => values.get(row, &mut self.buffer).map_or(ValueRef::Null, ValueRef::Text),
            _ if self.array.is_null(row) => ValueRef::Null,
            Values::Integers(values) => ValueRef::Integer(values.value(row)),
            Values::Floats(values) => ValueRef::Real(values.value(row)),
            Values::Texts(values) => ValueRef::Text(values.value(row).as_bytes()),
            Values::Unquoted(values) => ValueRef::Text(json::unquote(values.value(row).as_bytes(), &mut self.buffer)),
            Values::Blobs(values) => ValueRef::Blob(values.value(row)),
            Values::Native(values) => types::unpack(values.value(row)),
        };
        let converts = !matches!(self.affinity, Affinity::Text | Affinity::Nothing);
        let is_number = self.field.data_type().is_numeric() || tag::is_long_number(self.field);
        let stored = match value {
            ValueRef::Text(text) if converts && looks_numeric(text) => {
                as_number(text).filter(|_| is_number || !text.iter().any(u8::is_ascii_alphabetic))
            }
            ValueRef::Text(text) if is_number && self.affinity == Affinity::Nothing => as_number(text).or(Some(value)),
            other => Some(other),
        };
        let exact = stored.filter(|stored| match *stored {
            ValueRef::Real(real) => !real.is_nan(),
            ValueRef::Integer(integer) => self.affinity != Affinity::Real || integer as f64 as i128 == integer.into(),
            _ => true,
        });
        exact.ok_or_else(|| {
            let shown = match value {
                ValueRef::Text(text) => excerpt(text),
                ValueRef::Integer(integer) => integer.to_string(),
                _ => "NaN".to_owned(),
            };
            Error::new(Kind::Unfit, format!("SQLite would alter {shown} in a column of numbers"))
                .in_column(self.field.name())
                .in_batch_row(row)
        })
    }
}
