//! Sets the bad rows of a block aside, so that the others can be read as if they were alone.

use arrow_schema::Field;
use serde_json::{Map, Value};
use transship_core::{BadRow, Error, Result, Wishes};

use super::rows::Table;
use super::tokens::Row;
use super::{CsvOptions, DecimalMark};
use crate::text::{self, Declared};
use crate::value::moment::{DateOrder, DateSpelling};
use crate::value::number::Notation;
use crate::value::{self, Spelling};

pub fn unfit(field: &Field, text: &[u8], options: &CsvOptions) -> Error {
    let (error, setting) =
        (text::unfit(field, text), if field.data_type().is_temporal() { "date_order" } else { "decimal" });
    if super::evidence::looks_typed(value::trim(text)) {
        return error.hint(format!("if its spelling is in doubt, set `{}`", options.setting(setting)));
    }
    error
}

/// Every spelling that a column could turn out to have.
fn spellings(options: &CsvOptions) -> Vec<Spelling> {
    let spelling = |(numbers, order): (Notation, Option<DateOrder>)| Spelling {
        numbers: match options.decimal {
            Some(DecimalMark::Point) => Notation::Point,
            Some(DecimalMark::Comma) => Notation::Comma,
            None => numbers,
        },
        dates: DateSpelling { order: options.date_order.or(order), short_years: options.date_order.is_some() },
        ..Spelling::default()
    };
    let each =
        [(Notation::Plain, None), (Notation::Point, Some(DateOrder::Dmy)), (Notation::Comma, Some(DateOrder::Mdy))];
    each.map(spelling).into()
}

pub struct Screen {
    /// The selected fields of a row, each with its declared type.
    fields: Vec<(usize, Option<Declared>)>,
    buffer: Vec<u8>,
}

impl Screen {
    /// `columns` are the places among `names` of a file's fields. `spelling` gives a column's, once that is certain.
    pub fn new(
        (options, wishes): (&CsvOptions, &Wishes),
        (names, columns): (&[String], &[usize]),
        spelling: impl Fn(usize) -> Option<Spelling>,
    ) -> Self {
        let (declared, any) = (wishes.declared_types(names), spellings(options));
        let field = |(index, &column): (usize, &usize)| {
            let certain = spelling(column).map(|spelling| [spelling]);
            (index, Declared::new(&names[column], declared[column], certain.as_ref().map_or(&any, |one| one)))
        };
        let selected = columns.iter().enumerate().filter(|(_, column)| (wishes.selects)(&names[**column]));
        Self { fields: selected.map(field).collect(), buffer: Vec::new() }
    }

    /// The rows with a stand-in for each bad one, which is added to `bad`. `first` is the first's place in its batch.
    pub fn sift(&mut self, table: &Table, rows: &[Row], first: usize, bad: &mut Vec<BadRow>) -> Result<Vec<Row>> {
        let mut sifted = rows.to_vec();
        for (at, row) in sifted.iter_mut().enumerate() {
            let found = match table.flaw(&rows[at..]) {
                Some(error) => Some((text::unread(table.text(*row)), error)),
                None => self.judge(table, *row).map(|error| (self.json(table, *row), error)),
            };
            if let Some((json, error)) = found {
                table.check_extent(*row)?;
                bad.push(text::bad_row(first + at, json, error));
                row.fields = 0;
            }
        }
        Ok(sifted)
    }

    fn judge(&mut self, table: &Table, row: Row) -> Option<Error> {
        self.fields.iter_mut().find_map(|(index, declared)| {
            match (table.value(row, *index, &mut self.buffer), declared) {
                (Err(error), _) => Some(error),
                (Ok(Some(text)), Some(declared)) => {
                    (!declared.takes(text)).then(|| unfit(&declared.field, text, table.options))
                }
                _ => None,
            }
        })
    }

    fn json(&mut self, table: &Table, row: Row) -> String {
        let mut object = Map::new();
        for (index, name) in table.layout.names.iter().enumerate() {
            let Ok(value) = table.value(row, index, &mut self.buffer) else { return text::unread(table.text(row)) };
            if index < table.layout.named || value.is_some() {
                object.insert(name.clone(), value.map(String::from_utf8_lossy).into());
            }
        }
        Value::Object(object).to_string()
    }
}
