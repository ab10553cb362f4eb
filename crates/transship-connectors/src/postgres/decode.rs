//! Binary COPY to Arrow. `None` anywhere means that a value does not fit the guessed type.

use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, FixedSizeBinaryBuilder};
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType,
};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, ListArray, NullArray, PrimitiveArray, StringArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use transship_formats::value::Validity;

use super::numeric;
use super::types::{EPOCH_DAYS, EPOCH_MICROS};

/// The signature, the flags, and the length of an extension that there is not.
pub const HEADER: &[u8; 19] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub const TRAILER: [u8; 2] = [0xff; 2];
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// Where a value starts, and its length, which is negative for a null.
#[derive(Clone, Copy)]
pub struct Cell(u32, i32);

fn word(bytes: &[u8], at: usize) -> Option<i32> {
    bytes.get(at..)?.first_chunk().map(|word| i32::from_be_bytes(*word))
}

/// The cell at `at`, which moves past it.
#[inline(always)]
fn cell(bytes: &[u8], at: &mut usize) -> Option<Cell> {
    let cell = Cell((*at + 4) as u32, word(bytes, *at)?);
    *at += 4 + cell.1.max(0) as usize;
    (*at <= bytes.len()).then_some(cell)
}

/// Sorts whole rows into the cells of each column, and counts them.
pub fn split_rows(bytes: &[u8], columns: &mut [Vec<Cell>]) -> Option<usize> {
    columns.iter_mut().for_each(Vec::clear);
    let (mut at, mut rows) = (0, 0);
    while let Some(count) = bytes[at..].first_chunk() {
        if usize::from(u16::from_be_bytes(*count)) != columns.len() {
            return None;
        }
        (at, rows) = (at + 2, rows + 1);
        for column in &mut *columns {
            column.push(cell(bytes, &mut at)?);
        }
    }
    Some(rows)
}

fn values<'a>(bytes: &'a [u8], cells: &'a [Cell]) -> impl Iterator<Item = Option<&'a [u8]>> {
    cells.iter().map(|&Cell(start, length)| (length >= 0).then(|| &bytes[start as usize..][..length as usize]))
}

#[inline(always)]
fn primitive<T: ArrowPrimitiveType>(
    field: &Field,
    bytes: &[u8],
    cells: &[Cell],
    read: impl Fn(&[u8]) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let (mut natives, mut validity) = (Vec::with_capacity(cells.len()), Validity::default());
    for (row, value) in values(bytes, cells).enumerate() {
        if value.is_none() {
            validity.mark_null(row);
        }
        natives.push(value.map_or(Some(T::Native::default()), &read)?);
    }
    Some(Arc::new(
        PrimitiveArray::<T>::new(natives.into(), validity.finish(cells.len()))
            .with_data_type(field.data_type().clone()),
    ))
}

pub fn column(field: &Field, bytes: &[u8], cells: &[Cell]) -> Option<ArrayRef> {
    let int32 = |value: &[u8]| value.try_into().ok().map(i32::from_be_bytes);
    let int64 = |value: &[u8]| value.try_into().ok().map(i64::from_be_bytes);
    match field.data_type() {
        DataType::Null => Some(Arc::new(NullArray::new(cells.len()))),
        DataType::Boolean => {
            Some(Arc::new(values(bytes, cells).map(|value| value.map(|value| value != [0])).collect::<BooleanArray>()))
        }
        DataType::Int16 => {
            primitive::<Int16Type>(field, bytes, cells, |value| value.try_into().ok().map(i16::from_be_bytes))
        }
        DataType::Int32 => primitive::<Int32Type>(field, bytes, cells, int32),
        DataType::Int64 => primitive::<Int64Type>(field, bytes, cells, int64),
        DataType::Float32 => {
            primitive::<Float32Type>(field, bytes, cells, |value| value.try_into().ok().map(f32::from_be_bytes))
        }
        DataType::Float64 => {
            primitive::<Float64Type>(field, bytes, cells, |value| value.try_into().ok().map(f64::from_be_bytes))
        }
        &DataType::Decimal128(digits, scale) => {
            primitive::<Decimal128Type>(field, bytes, cells, |value| numeric::decode(value, digits, scale))
        }
        // The extremes stand for the infinities. The upper one overflows when the epoch is added.
        DataType::Date32 => primitive::<Date32Type>(field, bytes, cells, |value| {
            int32(value).filter(|days| *days != i32::MIN)?.checked_add(EPOCH_DAYS)
        }),
        DataType::Timestamp(..) => primitive::<TimestampMicrosecondType>(field, bytes, cells, |value| {
            int64(value).filter(|micros| *micros != i64::MIN)?.checked_add(EPOCH_MICROS)
        }),
        DataType::Time64(_) => primitive::<Time64MicrosecondType>(field, bytes, cells, |value| {
            int64(value).filter(|micros| *micros < MICROS_PER_DAY)
        }),
        &DataType::FixedSizeBinary(size) => {
            let mut builder = FixedSizeBinaryBuilder::with_capacity(cells.len(), size);
            for value in values(bytes, cells) {
                match value {
                    Some(value) => builder.append_value(value).ok()?,
                    None => builder.append_null(),
                }
            }
            Some(Arc::new(builder.finish()))
        }
        DataType::List(item) => list(item, bytes, cells),
        data_type => {
            let mut builder =
                BinaryBuilder::with_capacity(cells.len(), cells.iter().map(|cell| cell.1.max(0) as usize).sum());
            // `jsonb` starts with its version, 1, which no JSON text does.
            let is_json = transship_core::tag::is_json(field);
            builder.extend(
                values(bytes, cells)
                    .map(|value| value.map(|value| value.strip_prefix(&[1]).filter(|_| is_json).unwrap_or(value))),
            );
            if data_type == &DataType::Binary {
                return Some(Arc::new(builder.finish()));
            }
            Some(Arc::new(StringArray::try_from_binary(builder.finish()).ok()?))
        }
    }
}

/// An array starts with its dimensions, a flag and its element type, then each dimension's length and first index.
fn list(item: &Arc<Field>, bytes: &[u8], cells: &[Cell]) -> Option<ArrayRef> {
    let (mut items, mut offsets, mut validity) = (Vec::new(), vec![0], Validity::default());
    for (row, &Cell(start, length)) in cells.iter().enumerate() {
        let start = start as usize;
        if length < 0 {
            validity.mark_null(row);
        } else if word(bytes, start)? != 0 {
            let (mut at, count) = (start + 20, word(bytes, start + 12)?);
            if (word(bytes, start)?, word(bytes, start + 16)?) != (1, 1) {
                return None;
            }
            for _ in 0..count {
                items.push(cell(bytes, &mut at)?);
            }
        }
        offsets.push(items.len() as i32);
    }
    let items = column(item, bytes, &items)?;
    Some(Arc::new(
        ListArray::try_new(item.clone(), OffsetBuffer::new(offsets.into()), items, validity.finish(cells.len()))
            .ok()?,
    ))
}
