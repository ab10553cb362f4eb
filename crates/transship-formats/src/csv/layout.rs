//! Finds a file's delimiter and header from its first lines.

use std::collections::HashSet;

use transship_core::{Error, Result, limits, names, set_flag};

use super::evidence::looks_typed;
use super::tokens::{Dialect, Row, Tokens};
use super::{CsvOptions, Delimiter};
use crate::text::TextFile;
use crate::value::{number, trim};

/// Among equally good ones the last wins, since commas are the most common in ordinary text.
const DELIMITERS: [u8; 4] = [b',', b'|', b';', b'\t'];
const JUDGED_ROWS: usize = 200;
const MOST_TITLE_ROWS: usize = 50;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layout {
    pub(super) dialect: Dialect,
    /// Where the first row below the header starts.
    pub(super) body: u64,
    pub(super) names: Vec<String>,
    /// How many columns there are up to the last that has a name. A trailing delimiter adds one that has none.
    pub(super) named: usize,
    /// Whether even empty fields are quoted, so that `""` is the only way to leave out a number.
    pub(super) all_quoted: bool,
    /// How many rows with text in them were found above the header.
    pub title_rows: usize,
    /// Whether a row of UTF-8, with nothing after each delimiter, would fit in below.
    pub takes_plain_rows: bool,
    /// The names given to columns whose own name repeats.
    pub(super) renamed: Vec<String>,
}

/// The first rows, as one delimiter cuts them.
struct Trial<'a> {
    bytes: &'a [u8],
    dialect: Dialect,
    tokens: Tokens,
    /// The rows that are not blank, each with whether a blank one precedes it.
    rows: Vec<(Row, bool)>,
    header: usize,
}

impl<'a> Trial<'a> {
    fn new(bytes: &'a [u8], is_whole: bool, dialect: Dialect, find_title: bool) -> Self {
        let mut trial = Self { bytes, dialect, tokens: Tokens::default(), rows: Vec::new(), header: 0 };
        trial.tokens.scan(bytes, dialect, is_whole);
        let mut after_blank = false;
        for &row in trial.tokens.rows.iter().take(JUDGED_ROWS) {
            let is_blank = trial.cells(row).all(<[u8]>::is_empty);
            trial.rows.extend((!is_blank).then_some((row, after_blank)));
            after_blank = is_blank;
        }
        if find_title {
            trial.header = trial.header_below_title().unwrap_or(0);
        }
        trial
    }

    fn cells(&self, row: Row) -> impl Iterator<Item = &'a [u8]> + Clone {
        self.tokens.fields(self.bytes, row).map(|field| self.dialect.bare(field))
    }

    fn filled(&self, row: Row) -> usize {
        self.cells(row).filter(|cell| !cell.is_empty()).count()
    }

    /// Passing over a row of data would lose it, so every row above must look like a title and this one like names.
    fn header_below_title(&self) -> Option<usize> {
        let mut fullest_above = 0;
        for (index, &(row, after_blank)) in self.rows.iter().enumerate().take(MOST_TITLE_ROWS) {
            let filled = self.filled(row);
            let below = self.rows[index + 1..].iter().take(20);
            let is_widest = below.clone().filter(|(other, _)| self.filled(*other) > 2 * filled - 1).count() == 0;
            let is_set_apart = after_blank && self.rows[..index].iter().all(|(above, _)| self.is_label(*above));
            let stands_out = index > 0 && (filled >= 2 * fullest_above || is_set_apart);
            let heads_rows = below.clone().next().is_none_or(|(next, _)| next.fields.abs_diff(row.fields) <= 1);
            if stands_out && is_widest && heads_rows && self.looks_like_names(row) {
                return Some(index);
            }
            let is_unnamed_index =
                index == 0 && row.fields == 2 && self.cells(row).next().is_some_and(<[u8]>::is_empty);
            let is_comment = self.cells(row).next().is_some_and(|first| first.starts_with(b"# ")) && filled <= 2;
            let is_label = is_comment || self.is_label(row);
            if is_unnamed_index || (is_widest && filled > 1 && !is_label) {
                return None;
            }
            fullest_above = fullest_above.max(if is_label { 1 } else { filled });
        }
        None
    }

    /// Whether a row is a lone cell, or reads like `Exported:,2024-01-31`.
    fn is_label(&self, row: Row) -> bool {
        let filled = self.filled(row);
        filled == 1 || (filled <= 3 && self.cells(row).next().is_some_and(|first| first.ends_with(b":")))
    }

    fn looks_like_names(&self, row: Row) -> bool {
        let is_year = |cell: &[u8]| matches!(number::short(cell, b'.'), Some((1900..=2100, 0)));
        let mut seen = HashSet::new();
        let mut names = self.cells(row).filter(|cell| !cell.is_empty());
        !self.is_label(row) && names.all(|name| seen.insert(name) && (!looks_typed(name) || is_year(name)))
    }

    /// Higher is better: several columns, sound quotes, rows as wide as the header, and little passed over.
    fn merit(&self, usual: u8) -> impl Ord + use<> {
        let width = self.rows.get(self.header).map_or(0, |(row, _)| row.fields);
        let body = self.rows.get(self.header..).unwrap_or_default();
        let matching =
            body.iter().filter(|(row, _)| row.fields == width || row.fields == width + 1 && self.ends_empty(*row));
        let agreement = matching.count() * 10 / body.len().max(1);
        let is_usual = self.dialect.delimiter == usual;
        (
            width > 1,
            agreement,
            self.has_sound_quotes(),
            is_usual && usual == b'\t',
            self.header == 0,
            width,
            width <= 1 && is_usual,
        )
    }

    fn ends_empty(&self, row: Row) -> bool {
        self.cells(row).last().is_some_and(<[u8]>::is_empty)
    }

    fn body_fields(&self) -> impl Iterator<Item = (usize, &'a [u8])> {
        self.rows.iter().skip(self.header).flat_map(|(row, _)| self.tokens.fields(self.bytes, *row).enumerate())
    }

    fn has_sound_quotes(&self) -> bool {
        !self.tokens.stray_quotes
            && self.body_fields().all(|(_, field)| self.tokens.value(field, self.dialect, &mut Vec::new()).is_ok())
    }

    /// Whether every delimiter in the header, and every one before a bare value, is followed by a space.
    fn is_spaced(&self) -> bool {
        let Some((header, _)) = self.rows.get(self.header) else { return false };
        let mut names = self.tokens.fields(self.bytes, *header).skip(1).filter(|name| !name.is_empty()).peekable();
        let follows_space =
            |field: &[u8]| field.first().is_none_or(|first| *first == b' ' || Some(*first) == self.dialect.quote);
        names.peek().is_some()
            && names.all(|name| name.starts_with(b" "))
            && self.body_fields().all(|(index, field)| index == 0 || follows_space(field))
    }

    /// Whether the file is one column of numbers such as `1,5`.
    fn is_decimal_column(&self) -> bool {
        let lines = self.bytes.split(|byte| matches!(byte, b'\r' | b'\n')).take(JUDGED_ROWS).skip(1);
        let mut lines = lines.filter(|line| !line.is_empty());
        self.rows.first().is_some_and(|(row, _)| row.fields == 1)
            && self.rows.iter().filter(|(row, _)| row.fields == 2).count() * 2 >= self.rows.len()
            && lines.all(looks_typed)
    }
}

/// The length of the first `count` lines.
fn lines_length(bytes: &[u8], count: usize) -> Option<usize> {
    (0..count).try_fold(0, |start, _| {
        let end = start + memchr::memchr2(b'\r', b'\n', &bytes[start..])?;
        Some(end + 1 + usize::from(bytes[end..].starts_with(b"\r\n")))
    })
}

impl Layout {
    pub fn delimiter(&self) -> Delimiter {
        Delimiter(self.dialect.delimiter)
    }

    /// The names in the header, without those of trailing delimiters.
    pub fn columns(&self) -> &[String] {
        &self.names[..self.named]
    }

    pub(super) fn find(file: &TextFile, options: &CsvOptions) -> Result<Self> {
        let mut size = 16 << 10;
        loop {
            let head = file.window(0, size)?;
            // A few rows are enough to judge by, however long they are.
            let least_rows = if size < 1 << 20 { 30 } else { 1 };
            if let Some(layout) = Self::from_head(file, &head, head.len() < size, least_rows, options)? {
                return Ok(layout);
            }
            size *= 4;
            if size > limits::ROW_BYTES {
                let error = Error::data("the first row does not end").at(file.place(0));
                return Err(error.hint("check that the file is delimited text, and that its first quote is closed"));
            }
        }
    }

    /// `None` if `head` is too short to tell.
    fn from_head(
        file: &TextFile,
        head: &[u8],
        is_whole: bool,
        least_rows: usize,
        options: &CsvOptions,
    ) -> Result<Option<Self>> {
        let usual = options.usual_delimiter(file.input.format.syntax);
        let (stated, sep_lines) = match head.strip_prefix(b"\"").unwrap_or(head) {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter @ 1..128, b'\r' | b'\n' | b'"', ..] => {
                (Some(*delimiter), 1)
            }
            _ => (None, 0),
        };
        let skipped = lines_length(head, options.skip_lines.unwrap_or(0).max(sep_lines));
        let Some(start) = skipped.or(is_whole.then_some(head.len())) else { return Ok(None) };
        let find_title = options.header && options.skip_lines.is_none();
        let attempt = |delimiter: u8| {
            let with = |spaced| {
                Trial::new(&head[start..], is_whole, Dialect { delimiter, quote: options.quote.0, spaced }, find_title)
            };
            Some(with(true)).filter(Trial::is_spaced).unwrap_or_else(|| with(false))
        };
        let trial = match options.delimiter.map(|delimiter| delimiter.0).or(stated) {
            Some(delimiter) => attempt(delimiter),
            None => {
                let present =
                    DELIMITERS.into_iter().filter(|delimiter| *delimiter == usual || head.contains(delimiter));
                let best = present.map(attempt).max_by_key(|trial| trial.merit(usual));
                best.filter(|trial| !trial.is_decimal_column()).unwrap_or_else(|| attempt(b';'))
            }
        };
        if !is_whole && trial.tokens.rows.len() < least_rows {
            return Ok(None);
        }
        Self::from_trial(file, &trial, start as u64, options).map(Some)
    }

    fn from_trial(file: &TextFile, trial: &Trial, start: u64, options: &CsvOptions) -> Result<Self> {
        let header = trial.rows.get(trial.header).map(|(row, _)| *row);
        let header_at = start + header.map_or(0, |row| row.start.into());
        let mut written = Vec::new();
        for field in header.iter().flat_map(|row| trial.tokens.fields(trial.bytes, *row)) {
            let mut buffer = Vec::new();
            let name = trial.tokens.value(field, trial.dialect, &mut buffer);
            let name =
                name.map_err(|_| super::rows::broken_quotes(field).at(file.place(header_at)))?.unwrap_or_default();
            // UTF-16 without a byte-order mark is valid UTF-8, with a NUL beside each letter.
            let name = str::from_utf8(trim(name)).ok().filter(|name| !(options.header && name.contains('\0')));
            written.push(name.ok_or_else(|| file.wrong_encoding(header_at))?.to_owned());
        }
        limits::check_columns(written.len()).map_err(|error| error.at(file.place(header_at)))?;
        if written.first().is_some_and(|first| first.starts_with("```")) {
            let error = Error::data("the table is inside a Markdown code fence").at(file.place(header_at));
            let settings = [set_flag("from.csv.skip_lines", 1), set_flag("from.csv.skip_footer", 1)].join(" and ");
            return Err(error.hint(format!("remove the ``` lines, or use {settings}")));
        }
        let named = written.iter().rposition(|name| !name.is_empty() || !options.header).map_or(0, |last| last + 1);
        let mut body = if header.is_some() { start } else { start + trial.tokens.rest as u64 };
        if options.header {
            let next = header.and_then(|header| trial.tokens.rows.iter().find(|row| row.start > header.start));
            body = start + next.map_or(trial.tokens.rest as u64, |row| row.start.into());
        } else {
            written.fill(String::new());
        }
        let names = names::distinct(&written, str::to_owned);
        let renamed = names.iter().zip(&written).filter(|(new, old)| new != old && !old.is_empty());
        let is_quoted = |field: &[u8]| trim(field).first().is_some_and(|first| Some(*first) == trial.dialect.quote);
        Ok(Self {
            dialect: trial.dialect,
            body,
            named,
            all_quoted: trial.body_fields().all(|(index, field)| is_quoted(field) || index >= named),
            title_rows: trial.header,
            takes_plain_rows: !trial.dialect.spaced && file.is_utf8(),
            renamed: renamed.map(|(new, _)| new.clone()).collect(),
            names,
        })
    }
}
