//! Gives a result the types that every writer knows.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef, TimeUnit};
use transship_core::{Result, tag};

pub fn ordinary(field: &Field) -> Field {
    let inner = |field: &Field| Arc::new(ordinary(field));
    let data_type = match field.data_type() {
        DataType::Decimal256(39.., _) | DataType::Decimal128(_, ..0) => return tag::long_number(field.name()),
        DataType::Dictionary(_, values) => return ordinary(&field.clone().with_data_type((**values).clone())),
        DataType::Utf8View | DataType::LargeUtf8 | DataType::Interval(_) | DataType::Duration(_) => DataType::Utf8,
        DataType::BinaryView | DataType::LargeBinary => DataType::Binary,
        DataType::Decimal256(digits, scale) => DataType::Decimal128(*digits, *scale),
        DataType::Date64 => DataType::Date32,
        DataType::Timestamp(unit, zone) => DataType::Timestamp(*unit.max(&TimeUnit::Millisecond), zone.clone()),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            DataType::List(inner(item))
        }
        DataType::Struct(members) => DataType::Struct(members.iter().map(|member| inner(member)).collect()),
        other => other.clone(),
    };
    field.clone().with_data_type(data_type).with_nullable(true)
}

/// Arrow's cast, failing where it would give a null.
pub fn strictly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(|cause| crate::errors::of_arrow(&cause))
}

/// Converts to the type that [`ordinary`] gave.
pub fn conform_array(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let converted = strictly(array, field.data_type())?;
    // The zeros come from the type's room, not from the value.
    if matches!(array.data_type(), DataType::Decimal256(_, 1..)) && tag::is_long_number(field) {
        let trimmed =
            converted.as_string::<i32>().iter().map(|text| Some(text?.trim_end_matches('0').trim_end_matches('.')));
        return Ok(Arc::new(trimmed.collect::<StringArray>()));
    }
    Ok(converted)
}

pub fn conform(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = rows.columns().iter().zip(schema.fields()).map(|(column, field)| conform_array(column, field));
    transship_formats::batch(schema, columns.collect::<Result<_>>()?, rows.num_rows())
}
