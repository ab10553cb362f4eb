//! Arrow to binary COPY. Values that the server would round, cut or refuse are refused here, where their row is known.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType,
};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, ListArray, StringArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field};
use transship_core::{Error, Kind, Result, excerpt, tag};
use transship_formats::value::number::Number;
use transship_formats::value::{Column, Latitude, Renderer, Spelling, Style};

use super::numeric;
use super::types::{EPOCH_DAYS, EPOCH_MICROS, Storage, TypeName};

/// The days from 1970 that a `date` spans, and the first microsecond of a `timestamp`.
const DAYS: std::ops::Range<i32> = -2_440_588..2_145_042_906;
const FIRST_MICRO: i64 = DAYS.start as i64 * 86_400_000_000;

type Write<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

pub struct Encoder<'a> {
    nulls: Option<&'a NullBuffer>,
    write: Write<'a>,
}

/// A column's types, parsed once for all its batches.
pub struct Target {
    kept: TypeName,
    sent: TypeName,
    name: String,
    /// The labels of an enum.
    labels: Vec<String>,
}

impl Target {
    pub fn new(storage: &Storage, labels: Vec<String>) -> Self {
        Self {
            kept: TypeName::parse(&storage.kept),
            sent: TypeName::parse(&storage.sent),
            name: storage.kept.clone(),
            labels,
        }
    }
}

#[inline(always)]
fn sized(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    write(out);
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

#[inline(always)]
pub fn put(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
    out.extend_from_slice(bytes);
}

fn fixed<'a, T: ArrowPrimitiveType, const N: usize>(
    array: &'a ArrayRef,
    bytes: impl Fn(T::Native) -> [u8; N] + 'a,
) -> Write<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row, out| put(&bytes(values[row]), out))
}

fn first<T: ArrowPrimitiveType>(array: &ArrayRef, is_unfit: impl Fn(T::Native) -> bool) -> Option<usize> {
    array
        .as_primitive::<T>()
        .values()
        .iter()
        .enumerate()
        .position(|(row, value)| is_unfit(*value) && array.is_valid(row))
}

impl<'a> Encoder<'a> {
    pub fn new(field: &Field, array: &'a ArrayRef, target: &Target) -> Result<Self> {
        if let Some(row) = first_unfit(field, array, target) {
            let shown =
                excerpt(Renderer::new(field, array, Style::Plain)?.get(row, &mut Vec::new()).unwrap_or_default());
            return Err(
                Error::new(Kind::Unfit, format!("{shown} does not fit the type {}", target.name)).in_batch_row(row)
            );
        }
        let write: Write = match field.data_type() {
            DataType::Boolean => {
                let values = array.as_boolean();
                Box::new(move |row, out| put(&[values.value(row).into()], out))
            }
            DataType::Int16 => fixed::<Int16Type, _>(array, i16::to_be_bytes),
            DataType::Int32 => fixed::<Int32Type, _>(array, i32::to_be_bytes),
            DataType::Int64 => fixed::<Int64Type, _>(array, i64::to_be_bytes),
            DataType::Float32 => fixed::<Float32Type, _>(array, f32::to_be_bytes),
            DataType::Float64 => fixed::<Float64Type, _>(array, f64::to_be_bytes),
            DataType::Date32 => fixed::<Date32Type, _>(array, |days| (days - EPOCH_DAYS).to_be_bytes()),
            DataType::Time64(_) => fixed::<Time64MicrosecondType, _>(array, i64::to_be_bytes),
            DataType::Timestamp(..) => {
                fixed::<TimestampMicrosecondType, _>(array, |micros| (micros - EPOCH_MICROS).to_be_bytes())
            }
            DataType::Decimal128(_, scale) => {
                let (values, scale) = (array.as_primitive::<Decimal128Type>().values(), scale.unsigned_abs());
                Box::new(move |row, out| sized(out, |out| numeric::encode(values[row], scale, out)))
            }
            DataType::FixedSizeBinary(_) => {
                let values = array.as_fixed_size_binary();
                Box::new(move |row, out| put(values.value(row), out))
            }
            DataType::Binary => {
                let values = array.as_binary::<i32>();
                Box::new(move |row, out| put(values.value(row), out))
            }
            DataType::Utf8 => text(array.as_string(), target.sent.base == "jsonb")?,
            DataType::List(item) => list(array.as_list(), item, target)?,
            other => return Err(Error::new(Kind::Unfit, format!("PostgreSQL has no type like {other}"))),
        };
        Ok(Self { nulls: array.nulls(), write })
    }

    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            out.extend_from_slice(&[0xff; 4])
        } else {
            (self.write)(row, out)
        }
    }
}

fn first_unfit(field: &Field, array: &ArrayRef, target: &Target) -> Option<usize> {
    let size = target.kept.sizes.first().copied();
    let step = size.and_then(|digits| 10i64.checked_pow(u32::try_from(6 - digits).ok()?)).unwrap_or(1);
    let is_rounded = |micros: i64| step > 1 && micros % step != 0;
    let first_text =
        |is_unfit: &dyn Fn(&str) -> bool| array.as_string::<i32>().iter().position(|text| text.is_some_and(is_unfit));
    match field.data_type() {
        DataType::Date32 => first::<Date32Type>(array, |days| !DAYS.contains(&days)),
        DataType::Time64(_) => first::<Time64MicrosecondType>(array, is_rounded),
        DataType::Timestamp(..) => {
            first::<TimestampMicrosecondType>(array, |micros| micros < FIRST_MICRO || is_rounded(micros))
        }
        DataType::Utf8 if tag::is_long_number(field) => {
            let (whole_digits, scale) = match target.kept.sizes[..] {
                [digits, scale] => (digits - scale, scale),
                _ => (131_072, 16_383),
            };
            let is_unfit =
                |number: Number| i64::from(number.whole_digits()) > whole_digits.max(0) || !number.ends_by(scale);
            first_text(&|text| Number::parse(text.as_bytes()).is_some_and(is_unfit))
        }
        DataType::Utf8 if target.kept.is_array && !target.sent.is_array => first_text(&|text| !text.ends_with('}')),
        // The server would also take `03/04/2024` or `today`, and guess.
        DataType::Utf8 if target.kept.scalar("").is_some_and(|field| field.data_type().is_temporal()) => {
            let (kept, spelling) =
                (target.kept.scalar("")?, Spelling { latitude: Latitude::Given, ..Spelling::default() });
            let is_far = |text: &str| {
                (text.ends_with(" BC") && text.get(4..5) == Some("-"))
                    || text
                        .split('-')
                        .next()
                        .is_some_and(|year| year.len() > 4 && year.bytes().all(|byte| byte.is_ascii_digit()))
            };
            let is_own = |text: &str| ["infinity", "-infinity", "24:00:00"].contains(&text) || is_far(text);
            let is_iso = |text: &str| {
                (text.get(4..5) == Some("-") || text.get(2..3) == Some(":"))
                    && Column::new(&kept, spelling).push(text.as_bytes())
            };
            first_text(&|text| !is_own(text) && !is_iso(text))
        }
        DataType::Utf8 if !target.labels.is_empty() => {
            first_text(&|text| !target.labels.iter().any(|label| label == text))
        }
        DataType::Utf8 if target.kept.base.starts_with("character") && target.kept.is_array == target.sent.is_array => {
            let longest = usize::try_from(size?).ok()?;
            first_text(&|text| text.len() > longest && text.chars().count() > longest)
        }
        _ => None,
    }
}

/// Whether a JSON text has the escape `\u0000`, as opposed to an escaped backslash and `u0000`.
fn has_escaped_nul(json: &[u8]) -> bool {
    memchr::memmem::find_iter(json, br"\u0000")
        .any(|at| json[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 0)
}

fn text(values: &StringArray, is_jsonb: bool) -> Result<Write<'_>> {
    let has_nul = |text: &[u8]| memchr::memchr(0, text).is_some() || (is_jsonb && has_escaped_nul(text));
    let is_suspect = memchr::memchr(0, values.value_data()).is_some()
        || (is_jsonb && memchr::memmem::find(values.value_data(), br"\u0000").is_some());
    if let Some(row) =
        is_suspect.then(|| values.iter().position(|text| text.is_some_and(|text| has_nul(text.as_bytes())))).flatten()
    {
        return Err(Error::data(format!(
            "{} has a NUL character, which PostgreSQL cannot store in text",
            excerpt(values.value(row).as_bytes())
        ))
        .in_batch_row(row)
        .hint("remove it from the source, leave the column out with `--select`, or copy to Parquet, which keeps it"));
    }
    if !is_jsonb {
        return Ok(Box::new(move |row, out| put(values.value(row).as_bytes(), out)));
    }
    Ok(Box::new(move |row, out| {
        sized(out, |out| {
            out.push(1);
            out.extend_from_slice(values.value(row).as_bytes());
        });
    }))
}

fn list<'a>(lists: &'a ListArray, item: &Field, target: &Target) -> Result<Write<'a>> {
    let offsets = lists.value_offsets();
    let items = Encoder::new(item, lists.values(), target).map_err(|error| {
        let row = offsets.partition_point(|start| *start as usize <= error.batch_row().unwrap_or(0));
        error.in_batch_row(row.saturating_sub(1))
    })?;
    let element_type = target.sent.oid().unwrap_or_default().cast_signed();
    Ok(Box::new(move |row, out| {
        let (start, end) = (offsets[row], offsets[row + 1]);
        let head = [i32::from(end > start), 0, element_type, end - start, 1];
        sized(out, |out| {
            out.extend(head[..if end > start { 5 } else { 3 }].iter().flat_map(|word| word.to_be_bytes()));
            (start..end).for_each(|index| items.write(index as usize, out));
        });
    }))
}
