//! ODBC's types and Arrow's.

use arrow_schema::{DataType, Field, TimeUnit};
use transship_core::{ColumnType, column_type, tag};

use super::System;
use super::manager::Described;
use crate::sql::source::{Column, Kind, decimal, or_text};

const NUMERIC: i16 = 2;
const DECIMAL: i16 = 3;
const INTEGER: i16 = 4;
const SMALLINT: i16 = 5;
const FLOAT: i16 = 6;
const REAL: i16 = 7;
const DOUBLE: i16 = 8;
const DATE: i16 = 91;
const TIME: i16 = 92;
const TIMESTAMP: i16 = 93;
const BINARY: i16 = -2;
const LONG_BINARY: i16 = -4;
const BIGINT: i16 = -5;
const TINYINT: i16 = -6;
const BIT: i16 = -7;
const GUID: i16 = -11;
const DB2_BLOB: i16 = -98;
const SQL_SERVER_TIME: i16 = -154;

fn standard(Described { name, kind, type_name, size, scale, is_unsigned, .. }: &Described) -> (Kind, Vec<Field>) {
    let typed = |data_type| vec![Field::new(name, data_type, true)];
    match (*kind, is_unsigned) {
        (BIT, _) => (Kind::Other, or_text(name, ColumnType::Boolean)),
        (TINYINT, _) | (SMALLINT, false) => (Kind::Integer, typed(DataType::Int16)),
        (SMALLINT, true) | (INTEGER, false) => (Kind::Integer, typed(DataType::Int32)),
        (INTEGER, true) | (BIGINT, false) => (Kind::Integer, typed(DataType::Int64)),
        (BIGINT, true) => (Kind::Integer, vec![decimal(name, 20, 0)]),
        (NUMERIC | DECIMAL, _) => {
            let sized = decimal(name, i64::try_from(*size).unwrap_or(0), (*scale).into());
            let sized = Some(sized).filter(|field| !tag::is_long_number(field));
            (Kind::Decimal, sized.into_iter().chain([tag::long_number(name)]).collect())
        }
        // Decimal floating point, which drivers pass off as binary.
        (FLOAT | DOUBLE, _) if ["NUMBER", "DECFLOAT"].contains(&type_name.to_uppercase().as_str()) => {
            (Kind::Decimal, vec![tag::long_number(name)])
        }
        (REAL, _) => (Kind::Float, [typed(DataType::Float32), typed(DataType::Float64)].concat()),
        (FLOAT | DOUBLE, _) => (Kind::Float, typed(DataType::Float64)),
        (DATE, _) => (Kind::Moment, or_text(name, ColumnType::Date)),
        (TIME | SQL_SERVER_TIME, _) => (Kind::Other, or_text(name, ColumnType::Time)),
        (TIMESTAMP, _) => {
            let [micros, nanos] =
                [TimeUnit::Microsecond, TimeUnit::Nanosecond].map(|unit| typed(column_type::timestamp(unit, false)));
            (Kind::Moment, [micros, nanos, vec![tag::text(name)]].concat())
        }
        (GUID, _) => (Kind::Other, or_text(name, ColumnType::Uuid)),
        (LONG_BINARY..=BINARY | DB2_BLOB, _) => (Kind::Bytes, typed(DataType::Binary)),
        _ => (Kind::Other, vec![tag::text(name)]),
    }
}

/// `quoted` is its name in SQL.
pub fn column(system: System, described: &Described, quoted: &str) -> Column {
    let Described { name, type_name, size, scale, .. } = described;
    let ((kind, fields), as_text) = (standard(described), Some(format!("cast({quoted} as text)")));
    let (kind, fields, expression) = match (system, type_name.as_str()) {
        // The driver drops a zone, turns `infinity` into a day, and takes money for a float.
        (System::Postgres, "timestamptz") => (Kind::Instant, or_text(name, ColumnType::TimestampTz), as_text),
        (System::Postgres, "date" | "time" | "timestamp") => (kind, fields, as_text),
        (System::Postgres, "timetz" | "interval" | "money") => (Kind::Other, vec![tag::text(name)], as_text),
        // It makes up this size where there is none.
        (System::Postgres, "numeric") if (*size, *scale) == (28, 6) => (kind, vec![tag::long_number(name)], None),
        // Any column can hold any value, and the driver rounds floats. A literal tells both class and value.
        (System::Sqlite, _) => {
            let fields = crate::sqlite::candidates(name, type_name, false);
            let kind = match fields[0].data_type() {
                DataType::Int64 => Kind::Integer,
                other if other.is_numeric() => Kind::Float,
                _ => Kind::Other,
            };
            (kind, fields, Some(format!("quote({quoted})")))
        }
        _ => (kind, fields, None),
    };
    Column { expression, ..Column::new(name, kind, fields) }
}
