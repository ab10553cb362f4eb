//! Walks the rows of one split: passes over blank ones, and finds ragged ones and notes below the table.

use std::cell::Cell;

use transship_core::{Error, Result, Split, excerpt, set_flag};

use super::tokens::{Row, Tokens};
use super::{CsvOptions, Grid, Layout, footer};
use crate::text::{Block, End, TextFile};
use crate::value::trim;

/// So much of a block's end waits for the next, so that the last block holds the footer and some rows above it.
const HELD_BYTES: usize = 8 << 10;

/// The rows of one block.
pub struct Table<'a> {
    pub file: &'a TextFile,
    pub layout: &'a Layout,
    pub block: &'a Block<'a>,
    pub tokens: &'a Tokens,
    /// Whether any row has a [`Self::flaw`]. Never so unless bad rows are kept.
    pub is_flawed: bool,
    pub options: &'a CsvOptions,
    /// Where the notes below the table start, and how many there are.
    notes: Option<(u32, usize)>,
    has_quoted_nulls: Cell<bool>,
}

/// What a walk came across, for the notices.
#[derive(Debug, Default, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Passed {
    pub delimiter_rows: u64,
    pub ends_in_total: bool,
    pub has_quoted_nulls: bool,
}

pub fn broken_quotes(field: &[u8]) -> Error {
    Error::data(format!("text follows the closing quote in {}", excerpt(field)))
        .hint("inside a quoted field, write each quote twice")
        .hint(format!("if quotes are ordinary text in this file, use {}", set_flag("from.csv.quote", "none")))
}

impl Grid for Table<'_> {
    type Row = Row;

    fn width(&self) -> usize {
        self.layout.named
    }

    fn cells(&self, row: Row) -> impl Iterator<Item = &[u8]> {
        self.tokens.fields(self.block.bytes, row).map(|field| self.layout.dialect.bare(field))
    }

    fn written_fields(&self, row: Row) -> usize {
        self.written(row).count()
    }

    fn follows_blank(&self, row: Row) -> bool {
        let before = &self.tokens.rows[..self.tokens.rows.partition_point(|other| other.start < row.start)];
        before.last().is_some_and(|before| self.is_blank(*before))
    }
}

impl<'a> Table<'a> {
    pub fn offset(&self, row: Row) -> u64 {
        self.block.offset + u64::from(row.start)
    }

    pub fn text(&self, row: Row) -> &'a [u8] {
        self.tokens.text(self.block.bytes, row)
    }

    /// Rows that are set aside are located later, all at once.
    pub fn fail(&self, row: Row, error: Error) -> Error {
        if self.file.keeps_bad_rows { error } else { error.at(self.file.place(self.offset(row))) }
    }

    /// The value of a field, or `None` for a null.
    #[inline(always)]
    pub fn value<'b>(&'b self, row: Row, index: usize, buffer: &'b mut Vec<u8>) -> Result<Option<&'b [u8]>> {
        let field = self.tokens.field(self.block.bytes, row, index as u32);
        if self.options.nulls.iter().any(|null| null.as_bytes() == trim(field)) {
            return Ok(None);
        }
        let broken = |_| self.fail(row, broken_quotes(field).in_column(&self.layout.names[index]));
        let value = self.tokens.value(field, self.layout.dialect, buffer).map_err(broken)?;
        if self.layout.all_quoted && value.is_some_and(<[u8]>::is_empty) && !self.options.keep_empty_strings {
            self.has_quoted_nulls.set(true);
            return Ok(None);
        }
        Ok(value)
    }

    /// Why the first of `rows` has no values that could be told apart.
    pub fn flaw(&self, rows: &[Row]) -> Option<Error> {
        let row = *rows.first().filter(|_| self.is_flawed)?;
        match self.notes {
            _ if !self.block.is_valid && str::from_utf8(self.text(row)).is_err() => Some(self.file.invalid_text()),
            _ if self.is_ragged(row) => Some(self.ragged(rows)),
            Some((start, count)) if row.start >= start && !self.is_blank(row) => Some(self.note(row, count)),
            _ => None,
        }
    }

    /// Refuses a bad row whose broken quotes span lines. A quote was left open, and has swallowed other rows.
    pub fn check_extent(&self, row: Row) -> Result<()> {
        let is_broken = |field: &&[u8]| {
            memchr::memchr2(b'\r', b'\n', field).is_some()
                && self.tokens.value(field, self.layout.dialect, &mut Vec::new()).is_err()
        };
        let broken = self.tokens.fields(self.block.bytes, row).find(is_broken);
        broken.map_or(Ok(()), |field| Err(broken_quotes(field).at(self.file.place(self.offset(row)))))
    }

    fn is_blank(&self, row: Row) -> bool {
        self.written(row).next().is_none()
    }

    /// `""` counts, unless even empty fields are quoted.
    fn written(&self, row: Row) -> impl Iterator<Item = &[u8]> {
        let is_blank =
            |field| if self.layout.all_quoted { self.layout.dialect.is_blank(field) } else { trim(field).is_empty() };
        self.tokens.fields(self.block.bytes, row).filter(move |field| !is_blank(field))
    }

    fn is_ragged(&self, row: Row) -> bool {
        let (fields, width) = (row.fields as usize, self.layout.names.len());
        (fields < self.layout.named && !self.options.pad_short_rows)
            || (fields > width && self.cells(row).skip(width).any(|cell| !cell.is_empty()))
    }

    /// `rows` starts at the ragged one.
    fn ragged(&self, rows: &[Row]) -> Error {
        if let Some(ruler) = &self.options.ruler {
            let mut error = ruler.flaw(self.text(rows[0]), self.file.encoding());
            if self.block.end == End::File
                && rows.len() <= footer::MOST_NOTES
                && rows.iter().all(|row| self.is_ragged(*row))
            {
                error = error.hint(skip_notes(rows.len(), self.options));
            }
            if self.offset(rows[0]) == self.layout.body {
                error = error.hint("to skip lines above the table, set `from.fixed.skip_lines`");
            }
            return self.fail(rows[0], error);
        }
        let (fields, named) = (rows[0].fields as usize, self.layout.named);
        let counted = if fields == 1 { "1 field".to_owned() } else { format!("{fields} fields") };
        let mut error = Error::data(format!("the row has {counted}, but the table has {named}"));
        let is_footer = rows.len() <= footer::MOST_NOTES
            && self.offset(rows[0]) > self.layout.body
            && !(fields > named && rows.len() > 1)
            && rows.iter().all(|row| self.is_ragged(*row) || self.cells(*row).skip(1).all(<[u8]>::is_empty));
        if self.block.end == End::File && is_footer {
            error = error
                .hint(skip_notes(rows.len(), self.options))
                .hint("if the file was cut short, fetch or export it again");
        }
        error = match self.layout.names.get(fields).filter(|_| fields < named) {
            Some(missing) => error
                .in_column(missing)
                .hint(format!("to fill short rows with nulls, use {}", set_flag("from.csv.pad_short_rows", true))),
            None => error.hint(format!(
                "put quotes around a value that contains {:?}",
                char::from(self.layout.dialect.delimiter)
            )),
        };
        let heads_another_table = fields > named && rows.len() > 1 && self.follows_blank(rows[0]);
        if self.offset(rows[0]) == self.layout.body || heads_another_table {
            error = error
                .hint("if the header or delimiter was misjudged, set `from.csv.skip_lines` or `from.csv.delimiter`");
        }
        self.fail(rows[0], error)
    }

    /// Refuses an end of the file that is not the end of a row of data, or marks the notes there as flawed.
    fn check_end(&mut self, rows: &[Row]) -> Result<()> {
        if self.tokens.unclosed.is_some() {
            let error = Error::data("a quote is opened and never closed")
                .hint("close it, or fetch the file again if it was cut short")
                .hint(format!("if quotes are ordinary text in this file, use {}", set_flag("from.csv.quote", "none")));
            return Err(error.at(self.file.place(self.block.offset + self.tokens.rest as u64)));
        }
        let rows: Vec<Row> = rows.iter().copied().filter(|row| !self.is_ragged(*row)).collect();
        let count = if self.options.skip_footer.is_none() { footer::notes(self, &rows) } else { 0 };
        let mut with_text = rows.iter().rev().filter(|row| !self.is_blank(**row));
        let Some(&first) = count.checked_sub(1).and_then(|last| with_text.nth(last)) else { return Ok(()) };
        (self.notes, self.is_flawed) = (Some((first.start, count)), true);
        if self.file.keeps_bad_rows { Ok(()) } else { Err(self.note(first, count)) }
    }

    fn note(&self, row: Row, count: usize) -> Error {
        let note = excerpt(self.cells(row).find(|cell| !cell.is_empty()).unwrap_or_default());
        let error = Error::data(format!("{note} looks like a note below the table"))
            .hint(skip_notes(count, self.options))
            .hint(format!("to keep it as a row, use {}", set_flag(self.options.setting("skip_footer"), 0)));
        self.fail(row, error)
    }
}

fn skip_notes(count: usize, options: &CsvOptions) -> String {
    let total = count + options.skip_footer.unwrap_or(0);
    format!("to skip notes below the table, use {}", set_flag(options.setting("skip_footer"), total))
}

pub fn walk(
    (file, layout, options): (&TextFile, &Layout, &CsvOptions),
    split: &Split,
    sample: Option<usize>,
    mut visit: impl FnMut(&Table, &[Row]) -> Result<()>,
) -> Result<Passed> {
    let (mut tokens, mut rows, mut passed) = (Tokens::default(), Vec::new(), Passed::default());
    let (width, footer_rows) = (layout.names.len(), options.skip_footer.unwrap_or(0));
    file.scan(split, sample, |block| {
        match &options.ruler {
            Some(ruler) => ruler.cut((block.bytes, block.end), file.encoding(), &mut tokens),
            None => tokens.scan(block.bytes, layout.dialect, block.end != End::More),
        }
        let (is_flawed, has_quoted_nulls) = (!block.is_valid, Cell::new(false));
        let mut table =
            Table { file, layout, block, tokens: &tokens, is_flawed, options, notes: None, has_quoted_nulls };
        let mut used = tokens.rest;
        let mut all = &tokens.rows[..];
        if block.end == End::More {
            let mut with_text = all.iter().rev().filter(|row| !table.is_blank(**row));
            let footer_start =
                (footer_rows > 0).then(|| with_text.nth(footer_rows).map_or(0, |row| row.start as usize));
            let held_from = footer_start.unwrap_or(used).min(used.saturating_sub(HELD_BYTES));
            let held;
            (all, held) = all.split_at(all.partition_point(|row| (row.start as usize) < held_from));
            used = held.first().map_or(used, |row| row.start as usize);
        }
        rows.clear();
        for &row in all {
            let starts_with_text = block.bytes.get(row.start as usize).is_some_and(u8::is_ascii_alphanumeric);
            let is_row_of_nulls = width == 1 || (options.keep_blank_rows && row.fields > 1);
            if starts_with_text || is_row_of_nulls || !table.is_blank(row) {
                rows.push(row);
            } else {
                passed.delimiter_rows += u64::from(row.fields > 1);
            }
        }
        if block.end == End::File && footer_rows > 0 {
            let mut with_text = rows.iter().enumerate().rev().filter(|(_, row)| !table.is_blank(**row));
            rows.truncate(with_text.nth(footer_rows).map_or(0, |(index, _)| index + 1));
        }
        if let Some(at) = rows.iter().position(|row| row.fields as usize != width && table.is_ragged(*row)) {
            if !file.keeps_bad_rows {
                return Err(table.ragged(&rows[at..]));
            }
            table.is_flawed = true;
        }
        if block.end == End::File {
            table.check_end(&rows)?;
            passed.ends_in_total = options.skip_footer.is_none()
                && width > 1
                && rows.last().is_some_and(|row| footer::is_total(&table, *row));
        }
        visit(&table, &rows)?;
        passed.has_quoted_nulls |= table.has_quoted_nulls.get();
        Ok(used)
    })?;
    Ok(passed)
}

/// Where a row starts in `window`: after a line end from which the text reads as whole rows with sound quotes.
pub fn find_start(window: &[u8], layout: &Layout) -> Option<usize> {
    const TRIED_LINES: usize = 50;
    let (mut tokens, mut buffer) = (Tokens::default(), Vec::new());
    let line_ends = memchr::memchr2_iter(b'\r', b'\n', window).filter(|at| !window[*at..].starts_with(b"\r\n"));
    line_ends.map(|at| at + 1).take(TRIED_LINES).find(|start| {
        let bytes = &window[*start..];
        tokens.scan(bytes, layout.dialect, false);
        let is_row = |row: &Row| {
            let mut fields = tokens.fields(bytes, *row);
            let is_whole = (layout.named..=layout.names.len() + 1).contains(&(row.fields as usize));
            is_whole
                && fields.all(|field| {
                    // A closing quote that was never opened shows that the line started inside a field.
                    let closes_nothing = field.last().copied() == layout.dialect.quote && field.first() != field.last();
                    (layout.dialect.spaced || !closes_nothing)
                        && tokens.value(field, layout.dialect, &mut buffer).is_ok()
                })
        };
        let mut rows = tokens
            .rows
            .iter()
            .filter(|row| row.fields > 1 || layout.names.len() == 1 || !tokens.field(bytes, **row, 0).is_empty());
        rows.clone().count() >= 2 && rows.by_ref().take(TRIED_LINES).all(is_row)
    })
}
