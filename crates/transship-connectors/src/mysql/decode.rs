//! The values of the binary protocol as cells.

use std::io::Write;

use mysql_async::consts::ColumnType;
use mysql_async::{Column, Row, Value};
use transship_core::Result;

use crate::sql::typed::{Cell, Sink};

pub const BINARY_CHARSET: u16 = 63;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Bits,
    Decimal,
    Date,
    /// A TIMESTAMP, which arrives in UTC.
    Instant,
    Bytes,
    Plain,
}

pub struct Decoder {
    forms: Vec<Form>,
    printed: Vec<u8>,
}

/// Appends the last `N` digits.
#[inline(always)]
fn digits<const N: usize>(out: &mut Vec<u8>, mut number: u32, after: &[u8]) {
    let mut digits = [b'0'; N];
    for digit in digits.iter_mut().rev() {
        (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
    }
    out.extend_from_slice(&digits);
    out.extend_from_slice(after);
}

#[inline(always)]
fn after_hours(out: &mut Vec<u8>, minutes: u8, seconds: u8, micros: u32) {
    digits::<2>(out, minutes.into(), b":");
    digits::<2>(out, seconds.into(), b"");
    if micros > 0 {
        out.push(b'.');
        digits::<6>(out, micros, b"");
    }
}

/// Leaves out the zeros of a ZEROFILL column.
fn unpadded(mut number: &[u8]) -> &[u8] {
    while let [b'0', b'0'..=b'9', ..] = number {
        number = &number[1..];
    }
    number
}

fn unsigned(number: u64, out: &mut Vec<u8>) -> Cell<'_> {
    if let Ok(number) = i64::try_from(number) {
        return Cell::Integer(number);
    }
    let _ = write!(out, "{number}");
    Cell::Digits(out)
}

/// Writing to a vector cannot fail.
#[inline(always)]
fn cell<'a>(value: &'a Value, form: Form, out: &'a mut Vec<u8>) -> Cell<'a> {
    out.clear();
    match *value {
        Value::NULL => Cell::Null,
        Value::Int(number) => Cell::Integer(number),
        Value::UInt(number) => unsigned(number, out),
        Value::Double(number) => Cell::Real(number),
        Value::Float(number) => Cell::Real(number.into()),
        Value::Bytes(ref bytes) => match form {
            Form::Bits => unsigned(bytes.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte)), out),
            Form::Decimal => Cell::Digits(unpadded(bytes)),
            Form::Bytes => Cell::Bytes(bytes),
            _ => Cell::Text(bytes),
        },
        Value::Date(year, month, day, hours, minutes, seconds, micros) => {
            digits::<4>(out, year.into(), b"-");
            digits::<2>(out, month.into(), b"-");
            digits::<2>(out, day.into(), b"");
            if form != Form::Date {
                out.push(b' ');
                digits::<2>(out, hours.into(), b":");
                after_hours(out, minutes, seconds, micros);
                out.extend((form == Form::Instant && year > 0).then_some(b'Z'));
            }
            Cell::Text(out)
        }
        Value::Time(is_negative, days, hours, minutes, seconds, micros) => {
            let _ =
                write!(out, "{}{:02}:", if is_negative { "-" } else { "" }, u64::from(days) * 24 + u64::from(hours));
            after_hours(out, minutes, seconds, micros);
            Cell::Text(out)
        }
    }
}

impl Decoder {
    pub fn new(columns: &[Column]) -> Self {
        let form = |column: &Column| match column.column_type() {
            ColumnType::MYSQL_TYPE_BIT => Form::Bits,
            ColumnType::MYSQL_TYPE_DECIMAL | ColumnType::MYSQL_TYPE_NEWDECIMAL => Form::Decimal,
            ColumnType::MYSQL_TYPE_DATE | ColumnType::MYSQL_TYPE_NEWDATE => Form::Date,
            ColumnType::MYSQL_TYPE_TIMESTAMP => Form::Instant,
            ColumnType::MYSQL_TYPE_JSON => Form::Plain,
            _ if column.character_set() == BINARY_CHARSET => Form::Bytes,
            _ => Form::Plain,
        };
        Self { forms: columns.iter().map(form).collect(), printed: Vec::new() }
    }

    /// Says whether to go on.
    pub fn row(&mut self, row: &Row, sink: &mut dyn Sink) -> Result<bool> {
        for (index, form) in self.forms.iter().enumerate() {
            sink.cell(index, cell(row.as_ref(index).unwrap_or(&Value::NULL), *form, &mut self.printed))?;
        }
        sink.end_row()
    }
}
