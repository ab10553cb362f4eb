//! Walks a sheet's cells, and gathers them into rows.

use std::io::Write;

use calamine::{DataRef, Style, Xlsx};
use transship_core::{Error, Result};

use super::Sheet;
use super::cell::{Kind, Row, mark};
use super::{ahead, serial};
use crate::blocks::Blocks;
use crate::value::moment::{self, Moment};
use crate::value::number::{self, Number};
use crate::value::{self, print_float};

/// The most that one row may take. A text that many cells share counts for each.
const ROW_BYTES: usize = 16 << 20;

/// What a cell's number format says of its value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Look {
    Plain,
    WithTime,
    Number,
    Moment,
    Empty,
    Nulls,
}

impl Look {
    fn of(style: &Style) -> Self {
        let Some(format) = &style.number_format else { return Self::Plain };
        match format.format_code.as_str() {
            mark::NUMBER => Self::Number,
            mark::MOMENT => Self::Moment,
            mark::EMPTY => Self::Empty,
            mark::NULLS => Self::Nulls,
            code if serial::shows_time(code) => Self::WithTime,
            _ => Self::Plain,
        }
    }
}

/// The shortest digits that are this float, and so the ones that were typed.
fn print_number(number: f64, out: &mut Vec<u8>) -> Kind {
    match number.abs() {
        ..1e15 if number.fract() == 0.0 => out.extend_from_slice(itoa::Buffer::new().format(number as i64).as_bytes()),
        1e-20..1e-5 | 1e15..1e21 => drop(write!(out, "{number}")),
        _ => print_float(number, value::Style::Plain, out),
    }
    Kind::Number
}

fn print_text(text: &str, look: Look, out: &mut Vec<u8>) -> Kind {
    let text = text.as_bytes();
    out.extend_from_slice(text);
    match look {
        Look::Number if Number::parse(text).is_some() || number::special(text).is_some() => Kind::Number,
        Look::Moment if moment::time_of_day(text).is_some_and(|nanos| nanos % 1000 == 0) => Kind::Time,
        Look::Moment => Moment::parse(text, Default::default())
            .map_or(Kind::Text, |moment| if moment.time.is_some() { Kind::Timestamp } else { Kind::Date }),
        _ if value::trim(text).is_empty() => Kind::Blank,
        _ => Kind::Text,
    }
}

fn print(value: &DataRef, look: Look, is_1904: bool, out: &mut Vec<u8>) -> Option<Kind> {
    Some(match value {
        DataRef::Empty => (look == Look::Empty).then_some(Kind::Text)?,
        DataRef::Float(number) => print_number(*number, out),
        DataRef::Int(number) => print_text(itoa::Buffer::new().format(*number), Look::Number, out),
        DataRef::SharedString(text) => print_text(text, look, out),
        DataRef::String(text) | DataRef::DurationIso(text) => print_text(text, look, out),
        DataRef::DateTimeIso(text) => print_text(text, Look::Moment, out),
        DataRef::Bool(truth) => write!(out, "{truth}").ok().map(|()| Kind::Boolean)?,
        DataRef::Error(error) => write!(out, "{error}").ok().map(|()| Kind::Error)?,
        DataRef::DateTime(days) => match days.is_duration() {
            true => serial::print_duration(days.as_f64(), out),
            false => serial::print_moment(days.as_f64(), look == Look::WithTime, is_1904, out),
        }
        .unwrap_or_else(|| print_number(days.as_f64(), out)),
    })
}

pub fn check_size(sheet: &Sheet, row: &Row) -> Result<()> {
    if row.bytes() > ROW_BYTES {
        let error = Error::data(format!("a row is longer than {} MiB, which is the limit", ROW_BYTES >> 20));
        return Err(error.at(sheet.place(row.number)));
    }
    Ok(())
}

/// Some cells in order, each with its look.
type Cells<'a> = Vec<(calamine::Cell<DataRef<'a>>, Look)>;

fn read_cells<'a>(sheet: &Sheet, book: &'a mut Xlsx<Blocks>, send: &dyn Fn(Cells<'a>) -> Result<()>) -> Result<()> {
    const SENT_CELLS: usize = 2048;
    const SENT_BYTES: usize = 1 << 20;
    let mut reader = book.worksheet_cells_reader(&sheet.name).map_err(|cause| sheet.file.damaged(cause))?;
    let looks: Vec<Look> = reader.styles().iter().map(Look::of).collect();
    let (mut cells, mut bytes) = (Vec::new(), 0);
    loop {
        let (cell, style) = match reader.next_cell_with_style_id() {
            Ok(Some(next)) => next,
            end => return send(cells).and(end.map(drop).map_err(|cause| sheet.file.damaged(cause))),
        };
        if let DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) = cell.get_value() {
            bytes += text.len();
        }
        cells.push((cell, looks.get(style).copied().unwrap_or(Look::Plain)));
        if cells.len() >= SENT_CELLS || bytes >= SENT_BYTES {
            send(std::mem::replace(&mut cells, Vec::with_capacity(SENT_CELLS)))?;
            bytes = 0;
        }
    }
}

/// Gives `visit` each row that is not blank, until it says false, with the share of the cells that have been read.
/// `visit` may swap the row for another.
pub fn walk(sheet: &Sheet, mut visit: impl FnMut(&mut Row, f64) -> Result<bool>) -> Result<()> {
    let findings = &sheet.findings;
    let (mut long_numbers, mut unsaved) = (findings.long_numbers.iter().peekable(), findings.unsaved.iter().peekable());
    let (mut row, mut is_blank, mut above) = (Row::default(), true, 0);
    let (mut count, mut last) = (0, None);
    let mut hand_over = |row: &mut Row, count: u64| {
        (row.follows_blank, above) = (row.number > above + 1, row.number);
        visit(row, count as f64 / findings.cells as f64)
    };
    let is_whole = sheet.with_book(|book| {
        let is_1904 = book.has_1904_epoch();
        let take = |cells: Cells| {
            for (cell, look) in &cells {
                let (index, column) = cell.get_position();
                if index.saturating_add(1) != row.number {
                    if !is_blank && !hand_over(&mut row, count)? {
                        return Ok(false);
                    }
                    row.clear();
                    is_blank = true;
                }
                if Some((index, column)) <= last || column >= 1 << 14 || index >= 1 << 20 {
                    return Err(sheet.file.damaged(format!("a cell of sheet {:?} is out of place", sheet.name)));
                }
                (row.number, count, last) = (index + 1, count + 1, Some((index, column)));
                let digits = long_numbers.next_if(|(cell, _)| *cell == count).map(|(_, digits)| digits);
                let is_unsaved = unsaved.next_if_eq(&&count).is_some();
                row.push(column as usize, |out| match (cell.get_value(), digits) {
                    (DataRef::Float(_), Some(digits)) if Number::parse(digits).is_some() => {
                        out.extend_from_slice(digits);
                        Some(Kind::Number)
                    }
                    (DataRef::Empty, _) if is_unsaved => Some(Kind::Unsaved),
                    (value, _) => print(value, *look, is_1904, out),
                });
                // Formulas that give "" often run on far below a table.
                let shows = |cell: &super::cell::Cell| cell.kind != Kind::Blank || !row.text(cell).is_empty();
                is_blank = is_blank && *look != Look::Nulls && !row.cells.last().is_some_and(shows);
                check_size(sheet, &row)?;
            }
            Ok(true)
        };
        ahead::run(move |send| read_cells(sheet, book, send), take)
    })?;
    if !is_whole || !(is_blank || hand_over(&mut row, count)?) {
        return Ok(());
    }
    // Otherwise the findings may have been applied to the wrong cells.
    let is_in_step = count == findings.cells || (findings.long_numbers.is_empty() && findings.unsaved.is_empty());
    if is_in_step { Ok(()) } else { Err(sheet.file.damaged("its cells cannot be counted")) }
}
