//! The names and types that Hive 2, 3 and 4 and Spark all read exactly.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, TimeUnit};
use transship_core::{Error, Kind, Result, names, tag};

/// What Hive's and Spark's readers of a schema take for punctuation.
const RESERVED: &str = ",;:.=`{}()<>\\'\"";
/// The most that a metastore keeps of a type, unless it is set otherwise.
const LONGEST_TYPE: usize = 2000;
/// The years 1 to 9999, in days since 1970.
const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;
const MICROSECONDS_A_DAY: i64 = 86_400_000_000;

pub fn column_name(name: &str) -> String {
    name.to_lowercase().replace(|c: char| c.is_whitespace() || c.is_control() || RESERVED.contains(c), "_")
}

/// A table's, a database's or a struct member's name has only such characters.
pub fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// `None` for a type that Hive would misread.
pub fn type_name(data_type: &DataType) -> Option<String> {
    let member =
        |field: &Arc<Field>| Some(format!("{}:{}", field.name().to_lowercase(), type_name(field.data_type())?));
    Some(match data_type {
        DataType::Boolean => "boolean".to_owned(),
        DataType::Int8 => "tinyint".to_owned(),
        DataType::Int16 => "smallint".to_owned(),
        DataType::Int32 => "int".to_owned(),
        DataType::Int64 => "bigint".to_owned(),
        DataType::Float32 => "float".to_owned(),
        DataType::Float64 => "double".to_owned(),
        DataType::Utf8 => "string".to_owned(),
        DataType::Binary => "binary".to_owned(),
        DataType::Date32 => "date".to_owned(),
        DataType::Timestamp(..) => "timestamp".to_owned(),
        DataType::Decimal128(digits, scale) if (0..=digits.cast_signed()).contains(scale) => {
            format!("decimal({digits},{scale})")
        }
        DataType::List(item) => format!("array<{}>", type_name(item.data_type())?),
        DataType::Struct(fields) => {
            format!("struct<{}>", fields.iter().map(member).collect::<Option<Vec<_>>>()?.join(","))
        }
        _ => return None,
    })
}

/// Hive would not take the other types' values as a folder's name spells them, so they are declared as text.
pub fn partition_type_name(data_type: &DataType) -> String {
    let is_spelt_alike = data_type.is_integer() || matches!(data_type, DataType::Date32 | DataType::Decimal128(..));
    type_name(data_type).filter(|_| is_spelt_alike).unwrap_or_else(|| "string".to_owned())
}

/// The nearest type that holds every value. Spark drops nanoseconds, so a column that has any becomes text.
pub fn fit(field: Field) -> Field {
    let name = field.name();
    let typed = |data_type| Field::new(name, data_type, true);
    let child = |child: &Arc<Field>| fit(child.as_ref().clone().with_name(child.name().to_lowercase()));
    let fitted = match field.data_type() {
        DataType::UInt8 => typed(DataType::Int16),
        DataType::UInt16 => typed(DataType::Int32),
        DataType::UInt32 => typed(DataType::Int64),
        DataType::UInt64 => typed(DataType::Decimal128(20, 0)),
        DataType::Float16 => typed(DataType::Float32),
        DataType::FixedSizeBinary(_) if !tag::is_uuid(&field) => typed(DataType::Binary),
        DataType::Timestamp(_, zone) => typed(DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
        DataType::List(item) => typed(DataType::List(child(item).into())),
        DataType::Struct(fields) => {
            let own = names::of(fields);
            let are_words =
                own.iter().all(|name| name.chars().all(is_word)) && names::distinct(&own, str::to_lowercase) == own;
            if are_words && !own.is_empty() {
                typed(DataType::Struct(fields.iter().map(child).collect()))
            } else {
                tag::json(name)
            }
        }
        _ => field.clone(),
    };
    match fitted.data_type() {
        own if type_name(own).is_some_and(|name| name.len() <= LONGEST_TYPE) => fitted,
        own if own.is_nested() => tag::json(name),
        own if own.is_numeric() => tag::long_number(name),
        _ => tag::text(name),
    }
    .with_nullable(true)
}

fn is_beyond_calendar(array: &ArrayRef) -> bool {
    match array.data_type() {
        DataType::Date32 => array.as_primitive::<Date32Type>().iter().flatten().any(|day| !DAYS.contains(&day.into())),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            let mut moments = array.as_primitive::<TimestampMicrosecondType>().iter().flatten();
            moments.any(|moment| !DAYS.contains(&moment.div_euclid(MICROSECONDS_A_DAY)))
        }
        DataType::Struct(_) => array.as_struct().columns().iter().any(is_beyond_calendar),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let [start, end] = [0, array.len()].map(|row| lists.value_offsets()[row] as usize);
            is_beyond_calendar(&lists.values().slice(start, end - start))
        }
        _ => false,
    }
}

/// Hive reads such a day as null, or as another.
pub fn refuse_far_days(rows: &RecordBatch) -> Result<()> {
    let mut columns = rows.schema_ref().fields().iter().zip(rows.columns());
    let Some((field, array)) = columns.find(|(_, array)| is_beyond_calendar(array)) else { return Ok(()) };
    let row = (0..rows.num_rows()).find(|row| is_beyond_calendar(&array.slice(*row, 1))).unwrap_or_default();
    Err(Error::new(Kind::Unfit, "Hive has no date outside the years 1 to 9999")
        .in_column(field.name())
        .in_batch_row(row))
}
