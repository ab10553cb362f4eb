//! Writes rows to one sheet, as they come. A value that Excel would alter is written as text, with a [`mark`].

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use parking_lot::Mutex;
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};
use transship_core::{Error, Result, names, tag};

use super::cell::mark;
use super::serial;
use crate::json;
use crate::value::moment::{self, Moment};
use crate::value::number::{self, Number};
use crate::value::{Renderer, Style};

const SHEET_ROWS: u32 = 1 << 20;
const CELL_CHARACTERS: usize = 32_767;
/// The columns are made as wide as the values in so many rows.
const MEASURED_ROWS: usize = 200;
/// Fractions of up to so many digits are shown with as many as they have.
const SHOWN_SCALE: u32 = 14;

/// The place of a number format in [`formats`].
#[derive(Clone, Copy)]
struct Look(u8);

const FORMATS: [&str; 9] = [
    mark::NUMBER,
    mark::MOMENT,
    mark::EMPTY,
    mark::NULLS,
    "yyyy-mm-dd",
    "hh:mm:ss",
    "hh:mm:ss.000",
    "yyyy-mm-dd hh:mm:ss",
    "yyyy-mm-dd hh:mm:ss.000",
];

impl Look {
    const NUMBER: Self = Self(0);
    const MOMENT: Self = Self(1);
    const EMPTY: Self = Self(2);
    const NULLS: Self = Self(3);
    const DATE: Self = Self(4);
    const TIME: [Self; 2] = [Self(5), Self(6)];
    const TIMESTAMP: [Self; 2] = [Self(7), Self(8)];

    fn scale(scale: u32) -> Option<Self> {
        (scale <= SHOWN_SCALE).then(|| Self(FORMATS.len() as u8 + scale as u8))
    }
}

fn formats() -> Vec<Format> {
    let scaled = (0..=SHOWN_SCALE as usize).map(|scale| format!("{:.scale$}", 0.0));
    FORMATS.map(str::to_owned).into_iter().chain(scaled).map(|code| Format::new().set_num_format(code)).collect()
}

enum Value {
    Null,
    Boolean(bool),
    Number(f64, Option<Look>),
    Text(String, Option<Look>),
}

/// Rows that are ready to be written.
pub struct Cells {
    /// Row by row.
    values: Vec<Value>,
    /// The length of each column's longest value, among the first.
    widths: Vec<usize>,
    pub bytes: usize,
}

fn text(text: &[u8], look: Option<Look>) -> Value {
    Value::Text(String::from_utf8_lossy(text).into_owned(), if text.is_empty() { Some(Look::EMPTY) } else { look })
}

/// Excel keeps a float, but only 15 digits of what is typed. Digits beyond those go in only if they came from a float.
fn as_number(printed: &[u8], data_type: &DataType) -> Option<Value> {
    let (number, float) = (Number::parse(printed)?, number::exact_float(printed)?);
    let is_printed_float = number.scale() > 0 && !matches!(data_type, DataType::Decimal128(_, ..15));
    let is_typable = number.is_brief() && (number.whole_digits() <= 15 || printed.iter().any(u8::is_ascii_alphabetic));
    let is_held =
        (is_typable || is_printed_float || data_type.is_floating()) && (float.is_normal() || float.to_bits() == 0);
    let has_own_scale = !data_type.is_floating() && !printed.iter().any(u8::is_ascii_alphabetic);
    // Without a format, Excel hides trailing zeros and abbreviates a long number.
    let needs_format = printed.len() > 10 || i64::from(number.written_scale) > number.scale();
    is_held.then(|| Value::Number(float, Look::scale(number.written_scale).filter(|_| has_own_scale && needs_format)))
}

fn as_moment(printed: &[u8]) -> Option<Value> {
    let (day, nanos, looks) = match Moment::parse_iso(printed) {
        Some(Moment { offset: Some(_), .. }) => return None,
        Some(Moment { days, time: None, .. }) => (Some(days), 0, [Look::DATE; 2]),
        Some(Moment { days, time: Some(nanos), .. }) => (Some(days), nanos, Look::TIMESTAMP),
        None => (None, moment::time_of_day(printed)?, Look::TIME),
    };
    let look = if nanos % moment::NANOS_PER_SECOND == 0 { looks[0] } else { looks[1] };
    Some(Value::Number(serial::of(day, nanos)?, Some(look)))
}

/// How the printed values of a column become cells.
fn converter(field: &Field) -> fn(&[u8], &DataType) -> Value {
    match field.data_type() {
        DataType::Boolean => |printed, _| Value::Boolean(printed == b"true"),
        data_type if data_type.is_numeric() || tag::is_long_number(field) => {
            |printed, data_type| as_number(printed, data_type).unwrap_or_else(|| text(printed, Some(Look::NUMBER)))
        }
        DataType::Date32 | DataType::Time32(_) | DataType::Time64(_) | DataType::Timestamp(..) => {
            |printed, _| as_moment(printed).unwrap_or_else(|| text(printed, Some(Look::MOMENT)))
        }
        // As in CSV, a string in a mixture that was read from a file is just text.
        _ if tag::is_json(field) && !tag::has_origin(field) => {
            |printed, _| text(json::unquote(printed, &mut Vec::new()), None)
        }
        _ => |printed, _| text(printed, None),
    }
}

pub fn prepare(batch: &RecordBatch) -> Result<Cells> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns =
        columns.map(|(field, array)| Ok((field, Renderer::new(field, array, Style::Plain)?, converter(field))));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let mut values = Vec::with_capacity(batch.num_rows() * columns.len());
    let (mut widths, mut bytes, mut buffer) =
        (vec![0; columns.len()], values.capacity() * size_of::<Value>(), Vec::new());
    for row in 0..batch.num_rows() {
        for ((field, renderer, convert), width) in columns.iter().zip(&mut widths) {
            let Some(printed) = renderer.get(row, &mut buffer) else {
                values.push(Value::Null);
                continue;
            };
            if row < MEASURED_ROWS {
                *width = printed.len().max(*width);
            }
            let value = convert(printed, field.data_type());
            if let Value::Text(text, _) = &value {
                bytes += text.len();
                if text.len() > CELL_CHARACTERS && text.encode_utf16().count() > CELL_CHARACTERS {
                    return Err(Error::data("the value is longer than the 32,767 characters that a cell holds")
                        .in_column(field.name())
                        .in_batch_row(row)
                        .hint("leave the column out, or write CSV or Parquet"));
                }
            }
            values.push(value);
        }
    }
    Ok(Cells { values, widths, bytes })
}

/// The nearest name that Excel allows a sheet.
pub fn sheet_name(wanted: &str) -> String {
    let mut room = 31_usize;
    let allowed = |letter: char| if letter.is_control() || r"[]:*?/\".contains(letter) { '_' } else { letter };
    let fits = |letter: &char| room.checked_sub(letter.len_utf16()).map(|left| room = left).is_some();
    let name: String = wanted.chars().map(allowed).take_while(fits).collect();
    match name.trim_matches('\'') {
        "" => "Sheet1".to_owned(),
        reserved if reserved.eq_ignore_ascii_case("history") => format!("{reserved}_"),
        name => name.to_owned(),
    }
}

/// What the workbook has written and the file has not yet been given. The library must own its writer.
#[derive(Clone, Default)]
struct Packed(Arc<Mutex<Vec<u8>>>);

impl Write for Packed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct SheetWriter<W> {
    out: W,
    book: Workbook,
    packed: Packed,
    names: Vec<String>,
    formats: Vec<Format>,
    /// How many rows are written, the header included.
    rows: u32,
}

fn header(sheet: &mut Worksheet, names: &[String], widths: &[usize]) -> Result<(), XlsxError> {
    sheet.set_freeze_panes(1, 0)?;
    for (at, name) in names.iter().enumerate() {
        let width = widths.get(at).copied().filter(|width| *width > 0).unwrap_or(19).max(name.len());
        sheet.set_column_width(at as u16, width.clamp(8, 60) as f64 + 2.0)?;
    }
    sheet.write_row_with_format(0, 0, names, &Format::new().set_bold()).map(drop)
}

fn write_row(sheet: &mut Worksheet, row: u32, values: &mut [Value], formats: &[Format]) -> Result<(), XlsxError> {
    let format = |Look(at): Look| &formats[usize::from(at)];
    if values.iter().all(|value| matches!(value, Value::Null)) {
        sheet.write_blank(row, 0, format(Look::NULLS))?;
    }
    for (value, column) in values.iter_mut().zip(0..) {
        match std::mem::replace(value, Value::Null) {
            Value::Null => continue,
            Value::Boolean(truth) => sheet.write_boolean(row, column, truth),
            Value::Number(number, None) => sheet.write_number(row, column, number),
            Value::Number(number, Some(look)) => sheet.write_number_with_format(row, column, number, format(look)),
            Value::Text(text, None) => sheet.write_string(row, column, text),
            Value::Text(text, Some(look)) => sheet.write_string_with_format(row, column, text, format(look)),
        }?;
    }
    Ok(())
}

impl<W: Write> SheetWriter<W> {
    pub fn new(out: W, name: &str, schema: &Schema) -> io::Result<Self> {
        let (mut book, packed) = (Workbook::new(), Packed::default());
        book.set_zip_compression_level(2).save_to_writer_start(packed.clone()).map_err(io::Error::other)?;
        book.add_worksheet_with_streaming().and_then(|sheet| sheet.set_name(name)).map_err(io::Error::other)?;
        let names = names::of(schema.fields()).into_iter().map(str::to_owned).collect();
        Ok(Self { out, book, packed, names, formats: formats(), rows: 0 })
    }

    pub fn append(&mut self, mut cells: Cells) -> io::Result<()> {
        let sheet = self.book.worksheet_from_index(0).map_err(io::Error::other)?;
        if self.rows == 0 {
            header(sheet, &self.names, &cells.widths).map_err(io::Error::other)?;
            self.rows = 1;
        }
        for values in cells.values.chunks_mut(self.names.len().max(1)) {
            if self.rows == SHEET_ROWS {
                let error = Error::data("there are more rows than the 1,048,575 that a sheet holds below its header");
                return Err(io::Error::other(
                    error.hint("write CSV or Parquet, or split the rows over a folder with `partition_by`"),
                ));
            }
            write_row(sheet, self.rows, values, &self.formats).map_err(io::Error::other)?;
            self.rows += 1;
        }
        self.drain()
    }

    fn drain(&mut self) -> io::Result<()> {
        self.out.write_all(&std::mem::take(&mut *self.packed.0.lock()))
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.append(Cells { values: Vec::new(), widths: Vec::new(), bytes: 0 })?;
        self.book.save_to_writer_finish().map_err(io::Error::other)?;
        self.drain().map(|()| self.out)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, read_to_string};

    use arrow_array::{ArrayRef, Date32Array, Int64Array, StringArray};

    use super::*;

    #[test]
    fn cells_are_numbers_only_where_excel_holds_them() {
        let columns: [(_, ArrayRef); 3] = [
            ("text", Arc::new(StringArray::from(vec!["=1+1", "7"]))),
            ("id", Arc::new(Int64Array::from(vec![999_999_999_999_999, 1_000_000_000_000_001]))),
            ("day", Arc::new(Date32Array::from(vec![0, -30_000]))),
        ];
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let mut writer = SheetWriter::new(Vec::new(), "S", batch.schema_ref()).unwrap();
        writer.append(prepare(&batch).unwrap()).unwrap();
        let mut zip = zip::ZipArchive::new(Cursor::new(writer.finish().unwrap())).unwrap();
        let sheet = read_to_string(zip.by_name("xl/worksheets/sheet1.xml").unwrap()).unwrap();
        let texts = ["<t>=1+1<", "<t>7<", "<t>1000000000000001<", "<t>1887-11-12<"];
        for wanted in texts.iter().chain(&["<v>999999999999999<", "<v>25569<", r#"state="frozen""#]) {
            assert!(sheet.contains(wanted), "{wanted} is not in {sheet}");
        }
        assert!(read_to_string(zip.by_name("xl/styles.xml").unwrap()).unwrap().contains("<b/>"));
    }
}
