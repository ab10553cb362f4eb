//! Oracle's types and Arrow's.

use std::fmt::Write;

use arrow_schema::{DataType, Field, TimeUnit};
use oracledb::OracleTimestamp;
use transship_core::{ColumnType, column_type, tag};

use crate::sql::quote;
use crate::sql::source::{Column, Kind, decimal};

/// `type_name` is as the driver spells it, such as `NUMBER(10,2)` or `TIMESTAMP(9) WITH TIME ZONE`.
pub fn column(name: &str, type_name: &str) -> Column {
    let (base, rest) = type_name.split_once('(').unwrap_or((type_name, ""));
    let sizes: Vec<i64> = rest.split([',', ')']).map_while(|size| size.parse().ok()).collect();
    let (digits, scale) = (sizes.first().copied().unwrap_or(0), sizes.get(1).copied().unwrap_or(0));
    let (typed, text, own) = (|data_type| vec![Field::new(name, data_type, true)], vec![tag::text(name)], quote(name));
    let (kind, fields, expression) = match base {
        "NUMBER" if (1..=18).contains(&digits) && scale == 0 => (Kind::Integer, typed(DataType::Int64), None),
        // A FLOAT has the scale -127, and so no size.
        "NUMBER" | "BINARY_INTEGER" => (Kind::Decimal, vec![decimal(name, digits, scale)], None),
        "BINARY_FLOAT" => (Kind::Other, typed(DataType::Float32), None),
        "BINARY_DOUBLE" => (Kind::Other, typed(DataType::Float64), None),
        "BOOLEAN" => (Kind::Other, typed(DataType::Boolean), None),
        "DATE" | "TIMESTAMP" => {
            let is_zoned = rest.ends_with("TIME ZONE");
            let unit = if digits > 6 { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
            let fields = [typed(column_type::timestamp(unit, is_zoned)), text].concat();
            (
                if is_zoned { Kind::Instant } else { Kind::Moment },
                fields,
                is_zoned.then(|| format!("sys_extract_utc({own})")),
            )
        }
        "VARCHAR2" => (Kind::Text, text, None),
        "CHAR" | "NCHAR" | "NVARCHAR2" => (Kind::Other, text, None),
        "CLOB" | "NCLOB" | "LONG" | "LONG NVARCHAR" => (Kind::Long, text, None),
        "RAW" => (Kind::Bytes, typed(DataType::Binary), None),
        "BLOB" | "LONG RAW" => (Kind::Long, typed(DataType::Binary), None),
        "ROWID" | "UROWID" => (Kind::Other, text, Some(format!("cast({own} as varchar2(4000))"))),
        "INTERVAL DAY" | "INTERVAL YEAR" => (Kind::Other, text, Some(format!("to_char({own})"))),
        "JSON" => {
            (Kind::Long, vec![ColumnType::Json.field(name)], Some(format!("json_serialize({own} returning clob)")))
        }
        "VECTOR" => (Kind::Long, text, Some(format!("vector_serialize({own} returning clob)"))),
        "XMLTYPE" => (Kind::Long, text, Some(format!("xmlserialize(content {own} as clob)"))),
        _ => (Kind::Other, Vec::new(), None),
    };
    Column { expression, ..Column::new(name, kind, fields) }
}

/// A year before 1 ends in `BC`, which no timestamp takes, since Oracle counts such years otherwise.
pub fn print_moment(moment: &OracleTimestamp, is_utc: bool, out: &mut String) {
    let (year, month, day) = (moment.year().unsigned_abs(), moment.month(), moment.day());
    let _ =
        write!(out, "{year:04}-{month:02}-{day:02} {:02}:{:02}:{:02}", moment.hour(), moment.minute(), moment.second());
    if moment.nanoseconds() > 0 {
        let _ = write!(out, ".{:09}", moment.nanoseconds());
    }
    out.extend([is_utc.then_some("Z"), (moment.year() < 1).then_some(" BC")].into_iter().flatten());
}

#[cfg(test)]
mod tests {
    use oracledb::OracleNumber;
    use transship_formats::value::{Renderer, Style};

    use super::*;
    use crate::sql::typed::{Cell, Sink, Types};

    /// The type that a column of these values gets, and how they then print.
    fn read(type_name: &str, cells: &[Cell]) -> (String, Vec<String>) {
        let mut scan =
            |sink: &mut dyn Sink| cells.iter().try_for_each(|cell| sink.cell(0, *cell).and(sink.end_row().map(drop)));
        let (mut types, mut printed) = (Types::new(vec![column("C", type_name).fields], true), Vec::new());
        types.narrow(&mut scan, u64::MAX).unwrap();
        let field = types.schema().field(0).clone();
        let mut emit = |chunk: transship_core::Chunk| {
            let texts = Renderer::new(&field, chunk.rows.column(0), Style::Plain)?;
            let text = |row| String::from_utf8(texts.get(row, &mut Vec::new()).unwrap().to_vec()).unwrap();
            printed.extend((0..chunk.rows.num_rows()).map(text));
            Ok(())
        };
        types.read(&mut scan, 1, &mut emit).unwrap();
        (field.data_type().to_string(), printed)
    }

    #[test]
    fn numbers_keep_every_digit() {
        let (forty, tiny) = ("1234567890123456789012345678901234567.891", format!("0.{}1", "0".repeat(100)));
        let cases: [(&str, &[&str], &str); 9] = [
            ("NUMBER(18)", &["-999999999999999999"], "Int64"),
            ("NUMBER(19)", &["9999999999999999999"], "Decimal128(19, 0)"),
            ("NUMBER(19,2)", &["12345678901234567.89"], "Decimal128(19, 2)"),
            ("NUMBER(5,-2)", &["9999900"], "Decimal128(7, 0)"),
            ("NUMBER(2,5)", &["0.00012"], "Decimal128(5, 5)"),
            ("NUMBER", &["7", "0"], "Int64"),
            ("NUMBER(126,-127)", &["0.25", "-41.75"], "Decimal128(18, 2)"),
            ("NUMBER", &["6", forty], "Utf8"),
            ("NUMBER", &[&tiny], "Utf8"),
        ];
        for (type_name, values, wanted) in cases {
            let sent: Vec<String> =
                values.iter().map(|text| text.parse::<OracleNumber>().unwrap().to_string()).collect();
            let (found, printed) =
                read(type_name, &Vec::from_iter(sent.iter().map(|text| Cell::Digits(text.as_bytes()))));
            assert_eq!((found.as_str(), printed), (wanted, Vec::from_iter(values.iter().map(|text| text.to_string()))));
        }
    }

    #[test]
    fn moments_keep_their_time_or_become_text() {
        let cases = [
            ("DATE", (2024, 1, 0), "Timestamp(µs)", "2024-01-29 08:09:10"),
            ("DATE", (-4712, 1, 0), "Utf8", "4712-01-29 08:09:10 BC"),
            ("DATE", (1500, 2, 0), "Utf8", "1500-02-29 08:09:10"),
            ("TIMESTAMP(9)", (2024, 1, 123_456_789), "Timestamp(ns)", "2024-01-29 08:09:10.123456789"),
            ("TIMESTAMP(9)", (9999, 1, 1), "Utf8", "9999-01-29 08:09:10.000000001"),
            (
                "TIMESTAMP(6) WITH LOCAL TIME ZONE",
                (2024, 1, 1000),
                "Timestamp(µs, \"UTC\")",
                "2024-01-29T08:09:10.000001Z",
            ),
        ];
        for (type_name, (year, month, nanos), wanted, value) in cases {
            let (moment, mut sent) = (OracleTimestamp::new_timestamp(year, month, 29, 8, 9, 10, nanos), String::new());
            print_moment(&moment, column("C", type_name).kind == Kind::Instant, &mut sent);
            assert_eq!(read(type_name, &[Cell::Text(sent.as_bytes())]), (wanted.to_owned(), vec![value.to_owned()]));
        }
    }
}
