//! The table on a sheet: its header below any title, and its rows above any notes.

use std::collections::{BTreeMap, VecDeque};

use calamine::Dimensions;
use transship_core::{Error, Result, excerpt, names, set_flag};

use super::cell::{Kind, Row};
use super::header::{self, Header, looks_like_data};
use super::tail::{Ending, Tail};
use super::{Sheet, XlsxOptions, rows};

/// So many of the first rows, and so many bytes of them, are looked at for the header.
const HEAD_ROWS: usize = 75;
/// So many of the last rows are compared, to tell notes from data.
const TAIL_ROWS: usize = 100;
const HELD_BYTES: usize = 4 << 20;

pub struct Table {
    pub sheet: Sheet,
    /// The number of the last row that is not data.
    above: u32,
    /// The header's texts, by column. They are empty where it has none.
    written: Vec<String>,
    pub has_title: bool,
    pub may_be_title: bool,
    /// Whether no cell of the header is text.
    pub may_be_data: bool,
}

/// A row of the table, with the share of the sheet that has been read. A note comes with the error that it is.
pub type Visit<'a> = &'a mut dyn FnMut(&Row, f64, Option<Error>) -> Result<bool>;

/// Gives the cells of merged ranges the values of their first.
struct Filler<'a> {
    waiting: &'a [Dimensions],
    /// By first column.
    open: BTreeMap<u32, (Dimensions, Kind, Vec<u8>)>,
}

impl Filler<'_> {
    fn fill(&mut self, sheet: &Sheet, row: &mut Row) -> Result<()> {
        let (index, started) = (row.number - 1, self.waiting.partition_point(|range| range.start.0 < row.number));
        self.open.retain(|_, (range, ..)| range.end.0 >= index);
        for range in self.waiting.split_off(..started).unwrap_or_default() {
            if let Some(first) = row.at(range.start.1 as usize).filter(|_| range.start.0 == index) {
                self.open.insert(range.start.1, (*range, first.kind, row.text(first).to_vec()));
            }
        }
        let (mut filled, mut next) = (row.clone(), 0);
        for (range, kind, text) in self.open.values() {
            let columns = next.max(range.start.1 as usize)..range.end.1 as usize + 1;
            next = next.max(columns.end);
            for column in columns.filter(|column| row.at(*column).is_none()) {
                filled.push(column, |out| {
                    out.extend_from_slice(text);
                    Some(*kind)
                });
                rows::check_size(sheet, &filled)?;
            }
        }
        filled.cells.sort_unstable_by_key(|cell| cell.column);
        *row = filled;
        Ok(())
    }
}

pub fn unsaved(column: &str) -> Error {
    Error::data("a formula has no saved value")
        .in_column(column)
        .hint("open the workbook in Excel or LibreOffice and save it, which works out every formula")
}

impl Table {
    pub fn find(sheet: &Sheet, options: &XlsxOptions) -> Result<Self> {
        let skipped = u32::try_from(options.skip_lines.unwrap_or(0)).unwrap_or(u32::MAX);
        let mut table = Self {
            sheet: sheet.clone(),
            above: skipped,
            written: Vec::new(),
            has_title: false,
            may_be_title: false,
            may_be_data: false,
        };
        if !options.header {
            return Ok(table);
        }
        let (mut head, mut bytes) = (Vec::new(), 0);
        rows::walk(sheet, |row, _| {
            if row.number > skipped {
                bytes += row.bytes();
                head.push(std::mem::take(row));
            }
            Ok(head.len() < HEAD_ROWS && bytes < HELD_BYTES)
        })?;
        let Header { at, may_be_title } =
            if options.skip_lines.is_none() { header::find(&head, &sheet.findings) } else { Header::default() };
        let Some(header) = head.get(at) else { return Ok(table) };
        if let Some(cell) = header.cells.iter().find(|cell| cell.kind == Kind::Unsaved) {
            return Err(unsaved(&format!("column_{}", cell.column + 1)).at(sheet.place(header.number)));
        }
        if head[..at].iter().filter(|row| looks_like_data(row)).count() > 1 {
            let skip = set_flag("from.xlsx.skip_lines", header.number - 1);
            return Err(Error::data("there seems to be another table above this one")
                .at(sheet.place(header.number))
                .hint(format!("give each table a sheet of its own; or to read only this one, use {skip}")));
        }
        table.written = header::texts(&head, at, &sheet.findings);
        let has_title = head[..at].iter().any(|row| row.filled().next().is_some());
        let may_be_data = options.skip_lines.is_none() && header.filled().all(|cell| cell.kind != Kind::Text);
        Ok(Self { above: header.number, has_title, may_be_title, may_be_data, ..table })
    }

    /// The header's text above a column, if any.
    pub fn written(&self, column: usize) -> Option<&str> {
        self.written.get(column).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// The names of the header's columns, and of any others before `width`.
    pub fn names(&self, width: usize) -> Vec<String> {
        let written = (0..width.max(self.written.len())).map(|column| self.written(column).unwrap_or_default());
        names::distinct(&written.collect::<Vec<_>>(), str::to_owned)
    }

    pub fn has_merged_rows(&self) -> bool {
        self.sheet.findings.merged.iter().any(|range| range.start.0 >= self.above)
    }

    /// Visits the rows until `visit` says false.
    pub fn walk(&self, options: &XlsxOptions, visit: Visit) -> Result<Ending> {
        let skipped = options.skip_footer.unwrap_or(0);
        let mut filler = Filler { waiting: &self.sheet.findings.merged, open: BTreeMap::new() };
        let (mut held, mut bytes, mut goes_on) = (VecDeque::new(), 0, true);
        rows::walk(&self.sheet, |row, reached| {
            if row.number <= self.above {
                return Ok(true);
            }
            if options.fill_merged {
                filler.fill(&self.sheet, row)?;
            }
            bytes += row.bytes();
            held.push_back(std::mem::take(row));
            while goes_on && held.len() > skipped && (held.len() > TAIL_ROWS || bytes > HELD_BYTES) {
                *row = held.pop_front().unwrap_or_default();
                bytes -= row.bytes();
                goes_on = visit(row, reached, None)?;
            }
            Ok(goes_on)
        })?;
        held.truncate(held.len().saturating_sub(skipped));
        let named = self.written.iter().filter(|name| !name.is_empty()).count();
        let width = held.iter().map(|row| row.filled().count()).fold(named, usize::max);
        let tail = Tail(&held, width);
        let (mut notes, mut ending) =
            if options.skip_footer.is_none() { (tail.notes(), tail.ending()) } else { Default::default() };
        let marked =
            self.sheet.findings.table.filter(|table| table.start.0 + 1 == self.above && options.skip_footer.is_none());
        let outside = marked.map_or(0, |table| held.iter().filter(|row| row.number > table.end.0 + 1).count());
        if (1..=notes.max(tail.remarks())).contains(&outside) {
            held.truncate(held.len() - outside);
            (notes, ending) = (0, Ending::Skipped(outside));
        }
        let first_note = held.len() - notes;
        let note = |row: &Row| {
            let text = excerpt(row.text(row.filled().next()?));
            let skip = set_flag("from.xlsx.skip_footer", notes);
            Some(
                Error::data(format!("{text} looks like a note below the table"))
                    .hint(format!("to skip notes below the table, use {skip}"))
                    .hint(format!("to keep it as a row, use {}", set_flag("from.xlsx.skip_footer", 0))),
            )
        };
        for (at, row) in held.iter().enumerate() {
            goes_on = goes_on && visit(row, 1.0, if at >= first_note { note(row) } else { None })?;
        }
        Ok(if goes_on && notes == 0 { ending } else { Ending::Rows })
    }
}
