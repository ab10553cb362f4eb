//! Arrow values as text that reads back to the same values.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_cast::cast;
use arrow_schema::{DataType, Field, TimeUnit};
use transship_core::{Result, tag};

use super::moment::{self, NANOS_PER_SECOND, SECONDS_PER_DAY};
use super::number;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Nothing is quoted. Nested values are JSON.
    Plain,
    Json,
}

type Print = Box<dyn Fn(usize, &mut Vec<u8>)>;

/// Prints the values of one array.
pub struct Renderer {
    nulls: Option<NullBuffer>,
    print: Print,
}

impl Renderer {
    pub fn new(field: &Field, array: &ArrayRef, style: Style) -> Result<Self> {
        Ok(Self { nulls: array.logical_nulls(), print: printer(field, array, style)? })
    }

    #[inline]
    /// Prints each row as a JSON object.
    pub fn objects(rows: &arrow_array::RecordBatch) -> Result<Self> {
        let field = Field::new("", DataType::Struct(rows.schema_ref().fields().clone()), false);
        Self::new(&field, &(std::sync::Arc::new(arrow_array::StructArray::from(rows.clone())) as ArrayRef), Style::Json)
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends the value to `out`. A null is printed as `null`.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) { out.extend_from_slice(b"null") } else { (self.print)(row, out) }
    }

    /// The value alone, in `buffer`.
    #[inline]
    pub fn get<'a>(&self, row: usize, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        if self.is_null(row) {
            return None;
        }
        buffer.clear();
        (self.print)(row, buffer);
        Some(buffer)
    }
}

pub fn json_string(text: &str, out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    let _ = serde_json::to_writer(out, text);
}

pub fn interval(months: u32, days: u32, millis: u32) -> String {
    format!("P{months}M{days}DT{}.{:03}S", millis / 1000, millis % 1000)
}

/// Wraps a printer whose output needs quotes in JSON, but no escapes.
fn quoted(style: Style, print: impl Fn(usize, &mut Vec<u8>) + 'static) -> Print {
    match style {
        Style::Plain => Box::new(print),
        Style::Json => Box::new(move |row, out| {
            out.push(b'"');
            print(row, out);
            out.push(b'"');
        }),
    }
}

fn printer(field: &Field, array: &ArrayRef, style: Style) -> Result<Print> {
    let as_integers =
        || Ok::<_, transship_core::Error>(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone());
    Ok(match array.data_type() {
        DataType::Null => Box::new(|_, _| {}),
        DataType::Utf8 => text_printer(field, array, style),
        DataType::Boolean => {
            let values = array.as_boolean().clone();
            Box::new(move |row, out| out.extend_from_slice(if values.value(row) { b"true" } else { b"false" }))
        }
        DataType::UInt64 => {
            let values = array.as_primitive::<UInt64Type>().clone();
            Box::new(move |row, out| integer(values.value(row), out))
        }
        other if other.is_integer() => {
            let values = as_integers()?;
            Box::new(move |row, out| integer(values.value(row), out))
        }
        DataType::Float64 => {
            let values = array.as_primitive::<Float64Type>().clone();
            Box::new(move |row, out| float(values.value(row), style, out))
        }
        DataType::Float16 | DataType::Float32 => {
            let values = cast(array, &DataType::Float32)?.as_primitive::<Float32Type>().clone();
            Box::new(move |row, out| float(values.value(row), style, out))
        }
        DataType::Decimal128(_, scale @ 0..) => {
            let (values, scale) = (array.as_primitive::<Decimal128Type>().clone(), scale.unsigned_abs().into());
            Box::new(move |row, out| decimal(values.value(row), scale, out))
        }
        DataType::Decimal128(..) | DataType::Decimal256(..) => {
            text_printer(field, &cast(array, &DataType::Utf8)?, Style::Plain)
        }
        DataType::Date32 => {
            let values = array.as_primitive::<Date32Type>().clone();
            quoted(style, move |row, out| date(values.value(row).into(), out))
        }
        &(DataType::Time32(unit) | DataType::Time64(unit)) => {
            let values = as_integers()?;
            quoted(style, move |row, out| {
                let (seconds, nanos) = seconds_and_nanos(values.value(row), unit);
                clock(seconds, nanos, out);
            })
        }
        DataType::Timestamp(unit, zone) => {
            let (values, unit, zoned) = (as_integers()?, *unit, zone.is_some());
            // Spreadsheets and SQLite understand a space, but neither understands a zone.
            let separator = if zoned || style == Style::Json { b'T' } else { b' ' };
            quoted(style, move |row, out| {
                let (seconds, nanos) = seconds_and_nanos(values.value(row), unit);
                date(seconds.div_euclid(SECONDS_PER_DAY), out);
                out.push(separator);
                clock(seconds.rem_euclid(SECONDS_PER_DAY), nanos, out);
                out.extend(zoned.then_some(b'Z'));
            })
        }
        DataType::FixedSizeBinary(_) if tag::is_uuid(field) => {
            let values = array.as_fixed_size_binary().clone();
            quoted(style, move |row, out| {
                let uuid = uuid::Uuid::from_slice(values.value(row)).unwrap_or_default();
                out.extend_from_slice(uuid.hyphenated().encode_lower(&mut [0; 36]).as_bytes());
            })
        }
        DataType::Binary | DataType::FixedSizeBinary(_) => {
            let values = cast(array, &DataType::Binary)?.as_binary::<i32>().clone();
            quoted(style, move |row, out| {
                out.extend_from_slice(if style == Style::Json { br"\\x" } else { br"\x" });
                let start = out.len();
                out.resize(start + 2 * values.value(row).len(), 0);
                let _ = hex::encode_to_slice(values.value(row), &mut out[start..]);
            })
        }
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            let (offsets, items) = (list.offsets().clone(), Renderer::new(item, list.values(), Style::Json)?);
            Box::new(move |row, out| {
                joined(*b"[]", offsets[row]..offsets[row + 1], out, |i, out| items.write(i as usize, out))
            })
        }
        DataType::Struct(fields) => {
            let object = Object::new(fields, array.as_struct().columns())?;
            Box::new(move |row, out| object.write(row, out))
        }
        DataType::Map(..) => map_printer(array)?,
        _ => text_printer(&tag::text(""), &cast(array, &DataType::Utf8)?, style),
    })
}

fn text_printer(field: &Field, array: &ArrayRef, style: Style) -> Print {
    let values = array.as_string::<i32>().clone();
    match style {
        Style::Plain => Box::new(move |row, out| out.extend_from_slice(values.value(row).as_bytes())),
        Style::Json if tag::is_json(field) => Box::new(move |row, out| {
            let document = values.value(row).as_bytes();
            let start = out.len();
            out.extend_from_slice(document);
            // In JSON a raw line end can only be white space, and it would break a file of lines.
            memchr::memchr2_iter(b'\n', b'\r', document).for_each(|at| out[start + at] = b' ');
        }),
        Style::Json => {
            let numbers = tag::is_long_number(field);
            Box::new(move |row, out| match values.value(row) {
                text if numbers && number::special(text.as_bytes()).is_none() => out.extend_from_slice(text.as_bytes()),
                text => json_string(text, out),
            })
        }
    }
}

/// Prints rows of named columns as JSON objects.
pub struct Object(Vec<(Vec<u8>, Renderer)>);

impl Object {
    pub fn new(fields: &arrow_schema::Fields, columns: &[ArrayRef]) -> Result<Self> {
        let member = |(field, column): (&arrow_schema::FieldRef, &ArrayRef)| {
            let mut key = Vec::new();
            json_string(field.name(), &mut key);
            key.push(b':');
            Ok((key, Renderer::new(field, column, Style::Json)?))
        };
        fields.iter().zip(columns).map(member).collect::<Result<_>>().map(Self)
    }

    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        joined(*b"{}", self.0.iter(), out, |(key, value), out| {
            out.extend_from_slice(key);
            value.write(row, out);
        });
    }
}

fn map_printer(array: &ArrayRef) -> Result<Print> {
    let map = array.as_map();
    let (key_field, value_field) = map.entries_fields();
    let keys = Renderer::new(key_field, map.keys(), Style::Plain)?;
    let (offsets, values) = (map.offsets().clone(), Renderer::new(value_field, map.values(), Style::Json)?);
    Ok(Box::new(move |row, out| {
        let mut key = Vec::new();
        joined(*b"{}", offsets[row]..offsets[row + 1], out, |entry, out| {
            json_string(&String::from_utf8_lossy(keys.get(entry as usize, &mut key).unwrap_or_default()), out);
            out.push(b':');
            values.write(entry as usize, out);
        });
    }))
}

fn joined<T>(
    brackets: [u8; 2],
    items: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    mut print: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(brackets[0]);
    for (index, item) in items.enumerate() {
        out.extend((index > 0).then_some(b','));
        print(item, out);
    }
    out.push(brackets[1]);
}

fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

pub(crate) fn float<F: ryu::Float + Into<f64>>(value: F, style: Style, out: &mut Vec<u8>) {
    let name = match value.into() {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        other if other.is_nan() => "NaN",
        _ => {
            let mut buffer = ryu::Buffer::new();
            let text = buffer.format_finite(value).as_bytes();
            // `1e21` would be read back from CSV as a code, but `1e+21` is a number.
            return match memchr::memchr(b'e', text).filter(|at| text[at + 1] != b'-') {
                Some(at) => out.extend([&text[..=at], b"+", &text[at + 1..]].into_iter().flatten()),
                None => out.extend_from_slice(text),
            };
        }
    };
    if style == Style::Json { json_string(name, out) } else { out.extend_from_slice(name.as_bytes()) }
}

pub(super) fn decimal(value: i128, scale: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(value.unsigned_abs()) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(value.unsigned_abs()),
    };
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
    out.extend((value < 0).then_some(b'-'));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

fn seconds_and_nanos(ticks: i64, unit: TimeUnit) -> (i64, i64) {
    let per_second = moment::per_second(unit);
    (ticks.div_euclid(per_second), ticks.rem_euclid(per_second) * (NANOS_PER_SECOND / per_second))
}

fn two_digits(value: u32) -> [u8; 2] {
    [b'0' + (value / 10 % 10) as u8, b'0' + (value % 10) as u8]
}

pub(crate) fn date(days: i64, out: &mut Vec<u8>) {
    let (year, month, day) = moment::civil(days);
    match u32::try_from(year) {
        Ok(year @ 1..=9999) => out.extend([two_digits(year / 100), two_digits(year)].as_flattened()),
        _ => drop(write!(out, "{year:+05}")),
    }
    let ([m1, m2], [d1, d2]) = (two_digits(month), two_digits(day));
    out.extend_from_slice(&[b'-', m1, m2, b'-', d1, d2]);
}

pub(crate) fn clock(seconds: i64, nanos: i64, out: &mut Vec<u8>) {
    let [[h1, h2], [m1, m2], [s1, s2]] =
        [seconds / 3600, seconds / 60 % 60, seconds % 60].map(|n| two_digits(n as u32));
    out.extend_from_slice(&[h1, h2, b':', m1, m2, b':', s1, s2]);
    if nanos > 0 {
        // The leading 1 holds the place of the point and keeps the fraction's leading zeros.
        let start = out.len();
        integer(NANOS_PER_SECOND + nanos, out);
        out[start] = b'.';
        while out.ends_with(b"000") {
            out.truncate(out.len() - 3);
        }
    }
}
