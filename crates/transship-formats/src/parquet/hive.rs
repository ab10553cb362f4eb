//! The older forms that Hive needs: timestamps as INT96, and decimals as bytes.
//!
//! The library cannot write INT96 from Arrow. Its plain encoding is that of 12 fixed bytes, so a column is written as
//! those, and then called INT96.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, FixedSizeBinaryArray, ListArray, StructArray};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::basic::{LogicalType, Type as Physical};
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::read::map_types;
use crate::value::moment;

const INT96_BYTES: i32 = 12;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

/// They keep Hive from shifting a timestamp into its own zone, and an early date into the Julian calendar.
pub fn notes() -> Vec<KeyValue> {
    let notes =
        [("writer.time.zone", "UTC"), ("writer.date.proleptic", "true"), ("writer.zone.conversion.legacy", "false")];
    notes.map(|(key, value)| KeyValue::new(key.to_owned(), value.to_owned())).into()
}

/// The fewest bytes that hold so many digits and a sign.
fn decimal_bytes(digits: i32) -> i32 {
    ((f64::from(digits) * 10f64.log2() + 1.0) / 8.0).ceil() as i32
}

fn older(own: &TypePtr) -> Result<TypePtr> {
    let info = own.get_basic_info();
    let leaf = |physical| Type::primitive_type_builder(own.name(), physical).with_repetition(info.repetition());
    let built = match (&**own, info.logical_type_ref()) {
        (Type::GroupType { fields, .. }, _) => {
            Type::GroupType { basic_info: info.clone(), fields: fields.iter().map(older).collect::<Result<_>>()? }
        }
        (_, Some(LogicalType::Timestamp { .. })) => leaf(Physical::INT96).build()?,
        (_, Some(LogicalType::Json)) => {
            leaf(Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::String)).build()?
        }
        (_, Some(decimal @ LogicalType::Decimal { .. })) => leaf(Physical::FIXED_LEN_BYTE_ARRAY)
            .with_length(decimal_bytes(own.get_precision()))
            .with_logical_type(Some(decimal.clone()))
            .with_precision(own.get_precision())
            .with_scale(own.get_scale())
            .build()?,
        _ => return Ok(own.clone()),
    };
    Ok(Arc::new(built))
}

pub fn descriptor(schema: &Schema) -> Result<SchemaDescriptor> {
    older(&ArrowSchemaConverter::new().convert(schema)?.root_schema_ptr()).map(SchemaDescriptor::new)
}

/// The field in which a column's timestamps are bytes.
pub fn disguised(field: &Field) -> FieldRef {
    let mut leaf = |own: &DataType| match own {
        DataType::Timestamp(..) => DataType::FixedSizeBinary(INT96_BYTES),
        other => other.clone(),
    };
    Arc::new(map_types(field, &mut leaf))
}

/// `to` is of a [`disguised`] field.
pub fn disguise(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), to) {
        (DataType::Timestamp(unit, _), _) => {
            let (ticks, a_second) = (arrow_cast::cast(array, &DataType::Int64)?, moment::per_second(*unit));
            let (a_day, nanoseconds) = (a_second * 86_400, 1_000_000_000 / a_second);
            let mut bytes = Vec::with_capacity(array.len() * INT96_BYTES as usize);
            for ticks in ticks.as_primitive::<Int64Type>().values() {
                bytes.extend_from_slice(&(ticks.rem_euclid(a_day) * nanoseconds).to_le_bytes());
                bytes.extend_from_slice(&((ticks.div_euclid(a_day) + JULIAN_DAY_OF_1970) as i32).to_le_bytes());
            }
            Arc::new(FixedSizeBinaryArray::try_new(INT96_BYTES, bytes.into(), nulls)?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let lists = array.as_list::<i32>();
            let items = disguise(lists.values(), item.data_type())?;
            Arc::new(ListArray::try_new(item.clone(), lists.offsets().clone(), items, nulls)?)
        }
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let members = array.as_struct().columns().iter().zip(fields).map(|(own, to)| disguise(own, to.data_type()));
            Arc::new(StructArray::try_new(fields.clone(), members.collect::<Result<_>>()?, nulls)?)
        }
        _ => array.clone(),
    })
}

/// Gives the chunks of a disguised column their true type. INT96 has no order, and so no statistics.
pub fn reveal(chunks: &mut [ArrowColumnChunk], field: &FieldRef) -> Result<()> {
    let stored = descriptor(&Schema::new([field.clone()]))?;
    for (chunk, column) in
        chunks.iter_mut().zip(stored.columns()).filter(|(_, own)| own.physical_type() == Physical::INT96)
    {
        let written = &mut chunk.close_mut().metadata;
        *written = ColumnChunkMetaData::builder(column.clone())
            .set_compression_codec(written.compression_codec())
            .set_encodings_mask(*written.encodings_mask())
            .set_total_compressed_size(written.compressed_size())
            .set_total_uncompressed_size(written.uncompressed_size())
            .set_num_values(written.num_values())
            .set_data_page_offset(written.data_page_offset())
            .set_dictionary_page_offset(written.dictionary_page_offset())
            .build()?;
    }
    Ok(())
}
