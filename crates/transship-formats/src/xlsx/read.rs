//! Reads sheets as one stream. Types are guessed from the first rows, and checked against every cell.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use transship_core::{
    Chunk, Emit, Error, Notice, Place, Reading, Remark, Result, Split, Wishes, excerpt, limits, names, parallel,
    set_flag,
};

use super::cell::{Cell, Kind, Row};
use super::table::{self, Table};
use super::tail::Ending;
use super::{Sheet, XlsxOptions};
use crate::text::{self, BATCH_BYTES, Declared, batch_rows};
use crate::value::Column;
use crate::value::kinds::{DECLARED, Evidence, Plan};

const SAMPLED_ROWS: usize = 5000;

pub fn open(sheets: &[Sheet], options: &XlsxOptions, wishes: &Wishes) -> Result<Box<dyn Reading>> {
    let (options, wishes, schema) = (options.clone(), wishes.clone(), Schema::empty().into());
    let (pieces, plans, passed) = (Vec::new(), Vec::new(), Mutex::default());
    let mut reading = Sheets { options, wishes, pieces, plans, schema, is_settled: false, passed };
    let sample = |sheet: &Sheet| reading.examine(Arc::new(Table::find(sheet, &reading.options)?), SAMPLED_ROWS);
    let surveys = parallel::map(sheets, reading.wishes.threads, sample)?;
    reading.decide(surveys)?;
    Ok(Box::new(reading))
}

/// What some rows of a sheet show, for each of its columns.
struct Survey {
    table: Arc<Table>,
    columns: Vec<Evidence>,
    is_whole: bool,
}

struct Piece {
    table: Arc<Table>,
    /// The stream's column for each of the sheet's. One with no name and no value has none.
    columns: Vec<Option<usize>>,
}

/// What reading a sheet came across, for the notices.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Passed {
    errors: u64,
    first_error: Option<(String, Place)>,
    ending: Ending,
}

struct Sheets {
    options: XlsxOptions,
    wishes: Wishes,
    pieces: Vec<Piece>,
    plans: Vec<Plan>,
    schema: SchemaRef,
    is_settled: bool,
    passed: Mutex<BTreeMap<usize, Passed>>,
}

/// Picks the cells of a sheet that are read, and finds the rows that cannot be.
struct Screen<'a> {
    sheets: &'a Sheets,
    table: &'a Table,
    names: Vec<String>,
    /// For each column, whether it is selected, and its declared type.
    columns: Vec<(bool, Option<Declared>)>,
}

impl<'a> Screen<'a> {
    fn new(sheets: &'a Sheets, table: &'a Table) -> Self {
        let mut screen = Self { sheets, table, names: Vec::new(), columns: Vec::new() };
        screen.widen(0);
        screen
    }

    fn widen(&mut self, width: usize) {
        let wishes = &self.sheets.wishes;
        self.names = self.table.names(width);
        let column =
            |(name, declared): (&String, _)| ((wishes.selects)(name), Declared::new(name, declared, &[DECLARED]));
        self.columns = self.names.iter().zip(wishes.declared_types(&self.names)).map(column).collect();
    }

    fn is_null(&self, row: &Row, cell: &Cell) -> bool {
        let is_text = matches!(cell.kind, Kind::Text | Kind::Error);
        is_text && self.sheets.options.nulls.iter().any(|null| null.as_bytes() == crate::value::trim(row.text(cell)))
    }

    /// Why a row is set aside. Without [`Wishes::keeps_bad_rows`], that is an error.
    fn judge(&mut self, row: &Row, mut flaw: Option<Error>) -> Result<Option<Error>> {
        if let Some(last) = row.cells.last().filter(|last| last.column >= self.names.len()) {
            self.widen((last.column + 1).next_power_of_two());
        }
        for cell in &row.cells {
            if flaw.is_some() || self.is_null(row, cell) {
                continue;
            }
            match &mut self.columns[cell.column] {
                (true, _) if cell.kind == Kind::Unsaved => flaw = Some(table::unsaved(&self.names[cell.column])),
                (true, Some(declared)) => {
                    flaw = (!declared.takes(row.text(cell))).then(|| text::unfit(&declared.field, row.text(cell)));
                }
                _ => {}
            }
        }
        match flaw {
            Some(error) if !self.sheets.wishes.keeps_bad_rows => Err(error.at(self.table.sheet.place(row.number))),
            flaw => Ok(flaw),
        }
    }

    fn values<'r>(&self, row: &'r Row) -> impl Iterator<Item = &'r Cell> {
        row.cells.iter().filter(|cell| self.columns[cell.column].0 && !self.is_null(row, cell))
    }

    fn json(&self, row: &Row) -> String {
        let mut object = Map::new();
        for (column, name) in self.names.iter().enumerate() {
            let cell = row.at(column).filter(|cell| cell.kind != Kind::Unsaved && !self.is_null(row, cell));
            if cell.is_some() || self.table.written(column).is_some() {
                object.insert(name.clone(), cell.map(|cell| String::from_utf8_lossy(row.text(cell))).into());
            }
        }
        Value::Object(object).to_string()
    }
}

impl Sheets {
    fn examine(&self, table: Arc<Table>, mut most_rows: usize) -> Result<Survey> {
        let (mut screen, mut columns) = (Screen::new(self, &table), Vec::new());
        table.walk(&self.options, &mut |row, _, note| {
            if screen.judge(row, note)?.is_none() {
                columns.resize_with(screen.names.len(), Evidence::default);
                screen.values(row).for_each(|cell| columns[cell.column].observe(cell.kind, row.text(cell)));
            }
            most_rows -= 1;
            Ok(most_rows > 0)
        })?;
        columns.resize_with(screen.names.len(), Evidence::default);
        Ok(Survey { table, columns, is_whole: most_rows > 0 })
    }

    fn decide(&mut self, surveys: Vec<Survey>) -> Result<()> {
        let (mut names, mut evidence) = (Vec::new(), Vec::new());
        self.is_settled = surveys.iter().all(|survey| survey.is_whole);
        self.pieces.clear();
        for Survey { table, columns, .. } in surveys {
            let (own, mut places) = (table.names(columns.len()), vec![None; columns.len()]);
            let is_delivered = |(at, column): &(usize, Evidence)| table.written(*at).is_some() || column.any_value();
            let delivered: Vec<_> = columns.into_iter().enumerate().filter(is_delivered).collect();
            let united = names::unite(&mut names, &delivered.iter().map(|(at, _)| &own[*at]).collect::<Vec<_>>());
            limits::check_columns(names.len()).map_err(|error| error.at(Place::source(table.sheet.shown())))?;
            evidence.resize_with(names.len(), Evidence::default);
            for ((at, column), place) in delivered.into_iter().zip(united) {
                evidence[place].absorb(column);
                places[at] = Some(place);
            }
            self.pieces.push(Piece { table, columns: places });
        }
        let known = self.wishes.declared_types(&names).into_iter().zip(self.wishes.existing_fields(&names));
        let plan = |((name, evidence), known): ((&String, _), _)| Plan::new(name, evidence, known, &self.wishes);
        self.plans = names.iter().zip(&evidence).zip(known).map(plan).collect();
        self.schema = Arc::new(Schema::new(self.plans.iter().map(|plan| plan.field.clone()).collect::<Vec<_>>()));
        Ok(())
    }

    fn layout_notices(&self) -> impl Iterator<Item = Notice> {
        let tables = || self.pieces.iter().map(|piece| &*piece.table);
        let title = tables().find(|table| table.has_title).map(|table| {
            let first = (0..1 << 14).find_map(|column| table.written(column)).unwrap_or_default();
            Notice::warning(format!(
                "the text above the header in {} is taken for a title and skipped; the header starts with {first:?}. \
                 If that is wrong, set `from.xlsx.skip_lines`",
                table.sheet.shown()
            ))
        });
        let doubt = tables().find(|table| table.may_be_title).map(|table| {
            Notice::warning(format!(
                "the first row of {} is taken for the header. If it is a title, set `from.xlsx.skip_lines` to the \
                 number of rows above the header",
                table.sheet.shown()
            ))
        });
        let data = tables().find(|table| table.may_be_data).map(|table| {
            let (name, keep) = (table.sheet.shown(), set_flag("from.xlsx.header", false));
            Notice::warning(format!("the header of {name} has no text. If it is a row of data, use {keep}"))
        });
        let repeats = tables().find_map(|table| {
            let is_renamed = |(at, name): &(usize, String)| table.written(*at).is_some_and(|written| written != name);
            let renamed: Vec<_> =
                table.names(0).into_iter().enumerate().filter(is_renamed).map(|(_, name)| name).collect();
            let message = format!("column names repeat in {}; the repeats are called {renamed:?}", table.sheet.shown());
            (!renamed.is_empty()).then(|| Notice::warning(message))
        });
        let merged = tables().find(|table| table.has_merged_rows() && !self.options.fill_merged).map(|table| {
            Notice::warning(format!(
                "{} has merged cells, of which only the first has the value. To repeat it in the others, use {}",
                table.sheet.shown(),
                set_flag("from.xlsx.fill_merged", true)
            ))
        });
        [title, doubt, data, repeats, merged].into_iter().flatten()
    }
}

impl Reading for Sheets {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self) -> Vec<Split> {
        let split = |(at, piece): (usize, &Piece)| Split::whole(at, piece.table.sheet.weight());
        self.pieces.iter().enumerate().map(split).collect()
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let Piece { table, columns: places } = &self.pieces[split.piece];
        let (mut screen, mut passed) = (Screen::new(self, table), Passed::default());
        let mut columns: Vec<Column> = self.plans.iter().map(Plan::column).collect();
        let (mut count, mut bytes, mut bad, most_rows) = (0, 0, Vec::new(), batch_rows(columns.len()));
        let mut hand_over = |columns: &mut [Column], count, bad, share: f64| {
            let arrays = columns.iter_mut().map(|column| column.finish_at(count)).collect::<Result<_>>()?;
            let reached = (split.weight as f64 * share.min(1.0)) as u64;
            emit(Chunk { rows: crate::batch(&self.schema, arrays, count)?, reached, bad })
        };
        passed.ending = table.walk(&self.options, &mut |row, share, note| {
            if let Some(error) = screen.judge(row, note)? {
                bad.push(text::bad_row(count, screen.json(row), error));
            } else {
                for cell in screen.values(row) {
                    let Some(at) = places.get(cell.column).copied().flatten() else {
                        if cell.kind == Kind::Blank { continue } else { return Err(Error::surprise()) }
                    };
                    let column = &mut columns[at];
                    (column.rows()..count).for_each(|_| column.push_null());
                    if !self.plans[at].push(column, cell.kind, row.text(cell)) {
                        return Err(Error::surprise());
                    }
                    if cell.kind == Kind::Error {
                        passed.errors += 1;
                        let first = || (String::from_utf8_lossy(row.text(cell)).into(), table.sheet.place(row.number));
                        passed.first_error.get_or_insert_with(first);
                    }
                }
            }
            (count, bytes) = (count + 1, bytes + row.bytes());
            if count >= most_rows || bytes >= 4 * BATCH_BYTES {
                hand_over(&mut columns, count, std::mem::take(&mut bad), share)?;
                (count, bytes) = (0, 0);
            }
            Ok(true)
        })?;
        self.passed.lock().insert(split.piece, passed);
        if count > 0 { hand_over(&mut columns, count, bad, 1.0) } else { Ok(()) }
    }

    fn is_settled(&self) -> bool {
        self.is_settled
    }

    fn settle(&mut self, _read_well: usize) -> Result<()> {
        let examine = |piece: &Piece| self.examine(piece.table.clone(), usize::MAX);
        let surveys = parallel::map(&self.pieces, self.wishes.threads, examine)?;
        self.decide(surveys)
    }

    fn locate(&self, split: &Split, row: u64) -> Place {
        self.locate_all(split, &[row]).pop().unwrap_or_default()
    }

    fn locate_all(&self, split: &Split, rows: &[u64]) -> Vec<Place> {
        let (table, mut places, mut count) = (&self.pieces[split.piece].table, Vec::new(), 0);
        let _ = table.walk(&self.options, &mut |row, _, _| {
            while rows.get(places.len()) == Some(&count) {
                places.push(table.sheet.place(row.number));
            }
            count += 1;
            Ok(places.len() < rows.len())
        });
        places.resize(rows.len(), Place::source(table.sheet.shown()));
        places
    }

    fn take_remarks(&self) -> Vec<Remark> {
        crate::remarks::take(0, &self.passed)
    }

    fn add_remark(&self, remark: Remark) {
        crate::remarks::add(0, &self.passed, &remark);
    }

    fn notices(&self) -> Vec<Notice> {
        let (mut notices, passed) = (Vec::from_iter(self.layout_notices()), self.passed.lock());
        if let Some((error, place)) = passed.values().find_map(|passed| passed.first_error.as_ref()) {
            notices.push(Notice::warning(format!(
                "cells with errors were copied as text ({}), first {} at {place}. To read it as null, use {}",
                passed.values().map(|passed| passed.errors).sum::<u64>(),
                excerpt(error.as_bytes()),
                set_flag("from.xlsx.nulls", error.escape_debug())
            )));
        }
        notices.extend(
            passed.iter().find_map(|(piece, passed)| passed.ending.notice(&self.pieces[*piece].table.sheet.shown())),
        );
        notices.extend(self.plans.iter().filter_map(|plan| plan.notice.clone()));
        notices
    }
}
