//! Arrow values as BSON values.

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_cast::cast;
use arrow_schema::{DataType, Field};
use mongodb::bson::spec::BinarySubtype;
use transship_core::{Error, Kind, Result, tag};
use transship_formats::value::moment::{self, SECONDS_PER_DAY};
use transship_formats::value::{Renderer, Style};

use super::bytes::{self, Type};
use super::json;
use crate::mongodb::decimal;
use crate::mongodb::mark::{Mark, PLACE_BYTES};

/// MongoDB's limit. The document itself is the first.
pub const LEVELS: usize = 100;

/// Why a value cannot be stored.
#[derive(Clone, Copy)]
pub enum Fault {
    TooDeep,
    TooManyDigits,
    TooFine,
    NulInName,
    NotJson,
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::TooDeep => Self::data(format!("a document has more than {LEVELS} levels, which is MongoDB's limit"))
                .hint("set the column's type to `text`, or set such rows aside with `--set on_error=reject`"),
            Fault::TooManyDigits => Self::new(Kind::Unfit, "a number has more than the 34 digits that MongoDB keeps"),
            Fault::TooFine => Self::new(Kind::Unfit, "a time is finer than the milliseconds that MongoDB keeps"),
            Fault::NulInName => Self::data("a key has a NUL character, which no name in MongoDB can have")
                .hint("correct the key, or set the column's type to `text`"),
            Fault::NotJson => Self::data("a value is not valid JSON").hint("set the column's type to `text`"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Setting {
    /// That of the document or array which holds the value.
    pub level: usize,
    pub reads_extended_json: bool,
}

type Write = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<Type, Fault>>;

/// Writes the values of one array.
pub struct Encoder {
    nulls: Option<NullBuffer>,
    /// Whether a null is no field at all.
    omits_nulls: bool,
    write: Write,
}

impl Encoder {
    pub fn new(field: &Field, array: &ArrayRef, setting: Setting) -> Result<Self> {
        let omits_nulls = tag::is_native(field) || Mark::Absent.is_on(field);
        Ok(Self { nulls: array.logical_nulls(), omits_nulls, write: writer(field, array, setting)? })
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline]
    pub fn is_absent(&self, row: usize) -> bool {
        self.omits_nulls && self.is_null(row)
    }

    #[inline]
    pub fn value(&self, row: usize, out: &mut Vec<u8>) -> Result<Type, Fault> {
        if self.is_null(row) { Ok(Type::Null) } else { (self.write)(row, out) }
    }
}

/// A document or an array within one at `level`.
pub fn nested(
    (kind, level): (Type, usize),
    out: &mut Vec<u8>,
    fill: impl FnOnce(&mut Vec<u8>) -> Result<(), Fault>,
) -> Result<Type, Fault> {
    if level >= LEVELS {
        return Err(Fault::TooDeep);
    }
    let start = bytes::open(out);
    fill(out).map(|()| bytes::close(start, out)).map(|()| kind)
}

pub fn member(
    name: &[u8],
    out: &mut Vec<u8>,
    value: impl FnOnce(&mut Vec<u8>) -> Result<Type, Fault>,
) -> Result<(), Fault> {
    if name.contains(&0) { Err(Fault::NulInName) } else { bytes::element(name, out, value) }
}

fn as_decimal(digits: i128, scale: i8, out: &mut Vec<u8>) -> Result<Type, Fault> {
    Ok(bytes::fixed(Type::Decimal128, &decimal::from_scaled(digits, scale).ok_or(Fault::TooManyDigits)?, out))
}

fn from_text(array: &ArrayRef, write: impl Fn(&[u8], &mut Vec<u8>) -> Result<Type, Fault> + 'static) -> Result<Write> {
    let values = cast(array, &DataType::Binary)?.as_binary::<i32>().clone();
    Ok(Box::new(move |row, out| write(values.value(row), out)))
}

fn text_writer(field: &Field, array: &ArrayRef, setting: Setting) -> Result<Write> {
    if tag::is_json(field) {
        let reads_extended_json = setting.reads_extended_json || Mark::Extended.is_on(field);
        return from_text(array, move |text, out| json::write(text, Setting { reads_extended_json, ..setting }, out));
    }
    if tag::is_long_number(field) {
        let is_decimal = Mark::Decimal.is_on(field);
        return from_text(array, move |text, out| {
            let written = if is_decimal { json::as_decimal(text, out) } else { json::number(text, false, out) };
            written.ok_or(Fault::TooManyDigits)
        });
    }
    let (is_id, is_digit) = (tag::is_object_id(field), |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    from_text(array, move |text, out| {
        let mut id = [0; 12];
        let is_id = is_id && text.iter().all(is_digit) && hex::decode_to_slice(text, &mut id).is_ok();
        Ok(if is_id { bytes::fixed(Type::ObjectId, &id, out) } else { bytes::string(text, out) })
    })
}

fn nested_writer(array: &ArrayRef, setting @ Setting { level, .. }: Setting) -> Result<Write> {
    let within = Setting { level: level + 1, ..setting };
    if let DataType::List(item) = array.data_type() {
        let list = array.as_list::<i32>();
        let (offsets, items) = (list.offsets().clone(), Encoder::new(item, list.values(), within)?);
        return Ok(Box::new(move |row, out| {
            let mut places = (offsets[row] as usize..offsets[row + 1] as usize).enumerate();
            nested((Type::Array, level), out, |out| {
                places.try_for_each(|(index, at)| bytes::item(index, out, |out| items.value(at, out)))
            })
        }));
    }
    if let Some(map) = array.as_map_opt() {
        let (key, value) = map.entries_fields();
        let (keys, values) =
            (Renderer::new(key, map.keys(), Style::Plain)?, Encoder::new(value, map.values(), within)?);
        let offsets = map.offsets().clone();
        return Ok(Box::new(move |row, out| {
            let (mut entries, mut key) = (offsets[row] as usize..offsets[row + 1] as usize, Vec::new());
            nested((Type::EmbeddedDocument, level), out, |out| {
                entries.try_for_each(|at| {
                    member(keys.get(at, &mut key).unwrap_or_default(), out, |out| values.value(at, out))
                })
            })
        }));
    }
    let members = array.as_struct().fields().iter().zip(array.as_struct().columns());
    let members = members.map(|(field, values)| Ok((field.name().clone(), Encoder::new(field, values, within)?)));
    let members = members.collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, out| {
        let mut present = members.iter().filter(|(_, values)| !values.is_absent(row));
        nested((Type::EmbeddedDocument, level), out, |out| {
            present.try_for_each(|(name, values)| member(name.as_bytes(), out, |out| values.value(row, out)))
        })
    }))
}

fn writer(field: &Field, array: &ArrayRef, setting: Setting) -> Result<Write> {
    let integers = || Ok::<_, Error>(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone());
    let date = |millis: i64, out: &mut Vec<u8>| bytes::fixed(Type::DateTime, &millis.to_le_bytes(), out);
    Ok(match array.data_type() {
        _ if tag::is_native(field) => from_text(array, |value, out| {
            let kind = value.get(PLACE_BYTES).copied().and_then(Type::from).ok_or(Fault::NotJson)?;
            Ok(bytes::fixed(kind, &value[PLACE_BYTES + 1..], out))
        })?,
        DataType::Utf8 => text_writer(field, array, setting)?,
        DataType::Binary | DataType::FixedSizeBinary(_) => {
            let kind = if tag::is_uuid(field) { BinarySubtype::Uuid } else { BinarySubtype::Generic };
            from_text(array, move |value, out| Ok(bytes::binary(kind, value, out)))?
        }
        DataType::Boolean => {
            let values = array.as_boolean().clone();
            Box::new(move |row, out| Ok(bytes::fixed(Type::Boolean, &[values.value(row).into()], out)))
        }
        DataType::UInt64 => {
            let values = array.as_primitive::<UInt64Type>().clone();
            Box::new(move |row, out| match i64::try_from(values.value(row)) {
                Ok(value) => Ok(bytes::integer(value, false, out)),
                Err(_) => as_decimal(values.value(row).into(), 0, out),
            })
        }
        other if other.is_integer() && Mark::Decimal.is_on(field) => {
            let values = integers()?;
            Box::new(move |row, out| as_decimal(values.value(row).into(), 0, out))
        }
        other if other.is_integer() => {
            let is_narrow = !matches!(other, DataType::Int64 | DataType::UInt32) || Mark::Int32.is_on(field);
            let values = integers()?;
            Box::new(move |row, out| Ok(bytes::integer(values.value(row), is_narrow, out)))
        }
        other if other.is_floating() => {
            let values = cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().clone();
            Box::new(move |row, out| Ok(bytes::fixed(Type::Double, &values.value(row).to_le_bytes(), out)))
        }
        &DataType::Decimal128(_, scale) => {
            let values = array.as_primitive::<Decimal128Type>().clone();
            Box::new(move |row, out| as_decimal(values.value(row), scale, out))
        }
        DataType::Decimal256(..) => from_text(&cast(array, &DataType::Utf8)?, |text, out| {
            json::as_decimal(text, out).ok_or(Fault::TooManyDigits)
        })?,
        DataType::Date32 => {
            let values = array.as_primitive::<Date32Type>().clone();
            Box::new(move |row, out| Ok(date(i64::from(values.value(row)) * SECONDS_PER_DAY * 1000, out)))
        }
        DataType::Timestamp(unit, _) => {
            let (values, per_second) = (integers()?, moment::per_second(*unit));
            Box::new(move |row, out| {
                let millis = match (values.value(row), per_second / 1000) {
                    (seconds, 0) => seconds.checked_mul(1000),
                    (ticks, per_milli) => (ticks % per_milli == 0).then(|| ticks / per_milli),
                };
                Ok(date(millis.ok_or(Fault::TooFine)?, out))
            })
        }
        DataType::List(_) | DataType::Map(..) | DataType::Struct(_) => nested_writer(array, setting)?,
        _ => {
            let values = Renderer::new(field, array, Style::Plain)?;
            Box::new(move |row, out| {
                // A string is framed like a document, but its length leaves itself out.
                let start = bytes::open(out);
                values.write(row, out);
                out.push(0);
                let length = (out.len() - start - 4) as i32;
                out[start..start + 4].copy_from_slice(&length.to_le_bytes());
                Ok(Type::String)
            })
        }
    })
}
