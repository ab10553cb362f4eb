//! What the SQL destinations have in common of Arrow's types.

use arrow_schema::{DataType, Field, TimeUnit};
use transship_core::{column_type, tag};

/// The nearest Arrow type that databases have.
pub fn fit(field: Field) -> Field {
    let data_type = match field.data_type() {
        DataType::Null | DataType::Duration(_) | DataType::Interval(_) => DataType::Utf8,
        DataType::Int8 | DataType::UInt8 => DataType::Int16,
        DataType::UInt16 => DataType::Int32,
        DataType::UInt32 => DataType::Int64,
        DataType::UInt64 => DataType::Decimal128(20, 0),
        DataType::Float16 => DataType::Float32,
        DataType::Time32(_) | DataType::Time64(_) => DataType::Time64(TimeUnit::Microsecond),
        DataType::Timestamp(_, zone) => column_type::timestamp(TimeUnit::Microsecond, zone.is_some()),
        DataType::FixedSizeBinary(_) if !tag::is_uuid(&field) => DataType::Binary,
        DataType::Decimal256(..) | DataType::Decimal128(_, ..0) => {
            return tag::long_number(field.name()).with_nullable(field.is_nullable());
        }
        other if other.is_nested() => return tag::json(field.name()).with_nullable(field.is_nullable()),
        _ => return field,
    };
    field.with_data_type(data_type)
}
