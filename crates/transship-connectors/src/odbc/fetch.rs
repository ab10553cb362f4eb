//! A statement's rows as cells. Numbers other than floats, and times, are fetched as text, which loses nothing.

use transship_core::{Error, Result};

use super::manager::{Form, Statement, wide_units};
use crate::sql::source::{Kind, Select};
use crate::sql::typed::{self, Cell, Sink};

/// In blocks, a column has room for as many characters as it declares, within these bounds.
const ROOM: std::ops::Range<usize> = 64..1024;

/// False if it is not UTF-16.
fn to_utf8(wide: &[u8], out: &mut Vec<u8>) -> bool {
    out.clear();
    if wide_units(wide).all(|unit| unit < 0x80) {
        out.extend(wide_units(wide).map(|unit| unit as u8));
        return true;
    }
    let mut append = |c: char| out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
    char::decode_utf16(wide_units(wide)).all(|c| c.map(&mut append).is_ok())
}

/// Some drivers write `.5` for `0.5`.
fn digits<'a>(text: &'a [u8], out: &'a mut Vec<u8>) -> Cell<'a> {
    let (sign, rest) = text.split_at(usize::from(text.starts_with(b"-")));
    if !rest.starts_with(b".") {
        return Cell::Digits(text);
    }
    out.clear();
    out.extend(sign.iter().chain(b"0").chain(rest));
    Cell::Digits(out)
}

/// Reads what SQLite's `quote` prints.
fn unquoted<'a>(text: &'a [u8], out: &'a mut Vec<u8>) -> Cell<'a> {
    out.clear();
    match text {
        b"NULL" => Cell::Null,
        [b'\'', inner @ .., b'\''] => {
            let mut is_second = false;
            out.extend(inner.iter().filter(|byte| {
                is_second = **byte == b'\'' && !is_second;
                **byte != b'\'' || is_second
            }));
            Cell::Text(out)
        }
        [b'X', b'\'', inner @ .., b'\''] => {
            let digit = |byte: u8| char::from(byte).to_digit(16).unwrap_or(0) as u8;
            out.extend(inner.as_chunks().0.iter().map(|&[high, low]| digit(high) << 4 | digit(low)));
            Cell::Bytes(out)
        }
        _ => {
            let number = str::from_utf8(text).unwrap_or_default();
            number.parse().map(Cell::Integer).or_else(|_| number.parse().map(Cell::Real)).unwrap_or(Cell::Text(text))
        }
    }
}

/// With `is_quoted`, every value is one of SQLite's literals.
pub fn rows(statement: Statement, select: &Select, is_quoted: bool, sink: &mut dyn Sink) -> Result<()> {
    let kind = |index: usize| select.kinds.get(index).copied().unwrap_or(Kind::Other);
    let form = |index| match kind(index) {
        _ if is_quoted => Form::Narrow,
        Kind::Float => Form::Double,
        Kind::Bytes => Form::Bytes,
        Kind::Text | Kind::Long | Kind::Other => statement.link.text_form(),
        Kind::Integer | Kind::Decimal | Kind::Moment | Kind::Instant => Form::Narrow,
    };
    let forms: Vec<Form> = (0..statement.width()?.into()).map(form).collect();
    let (mut narrowed, mut respelt) = (Vec::new(), Vec::new());
    let mut visit = |index: usize, value: Option<&[u8]>| {
        let cell = match (value, forms[index]) {
            (None, _) => Cell::Null,
            (Some(text), _) if is_quoted => unquoted(text, &mut respelt),
            (Some(bytes), Form::Double) => {
                bytes.first_chunk().map_or(Cell::Null, |own| Cell::Real(f64::from_ne_bytes(*own)))
            }
            (Some(bytes), Form::Bytes) => Cell::Bytes(bytes),
            (Some(text), Form::Narrow) if matches!(kind(index), Kind::Integer | Kind::Decimal) => {
                digits(text, &mut respelt)
            }
            (Some(text), Form::Narrow) => Cell::Text(text),
            (Some(wide), Form::Wide) => {
                let invalid = || Error::data(format!("the text in column {} is not valid UTF-16", index + 1));
                to_utf8(wide, &mut narrowed).then_some(()).ok_or_else(invalid)?;
                Cell::Text(&narrowed)
            }
        };
        sink.cell(index, cell)?;
        if index + 1 == forms.len() { sink.end_row() } else { Ok(true) }
    };
    if select.has_long_values {
        return statement.fetch_singly(&forms, &mut visit);
    }
    // A character takes up to four bytes in either encoding.
    let room = |size: usize| 4 * if size == 0 || is_quoted { ROOM.end } else { size.clamp(ROOM.start, ROOM.end) };
    let sized = forms.iter().zip(statement.columns()?).map(|(form, column)| (*form, room(column.size)));
    statement.fetch_blocks(&sized.collect::<Vec<_>>(), &mut visit)
}

pub fn texts<const N: usize>(statement: Statement) -> Result<Vec<[String; N]>> {
    let mut statement = Some(statement);
    typed::texts(&mut |sink| statement.take().map_or(Ok(()), |own| rows(own, &Select::of(""), false, sink)))
}
