//! Finds a file's delimiter and header from its first lines.

use transship_core::{Error, Result, limits, names, set_flag};

use super::tokens::Dialect;
use super::trial::Trial;
use super::{CsvOptions, Delimiter};
use crate::text::TextFile;
use crate::value::trim;

const DELIMITERS: [u8; 4] = [b',', b'|', b';', b'\t'];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layout {
    pub(super) dialect: Dialect,
    /// Where the first row below the header starts.
    pub(super) body: u64,
    pub(super) names: Vec<String>,
    /// How many columns there are up to the last that has a name. A trailing delimiter adds one that has none.
    pub(super) named: usize,
    /// Whether even empty fields are quoted, so that `""` is the only way to leave out a value.
    pub(super) all_quoted: bool,
    /// How many rows with text in them were found above the header.
    pub title_rows: usize,
    /// Whether another delimiter fits as well.
    pub(super) has_rival: bool,
    /// Whether the header may itself be a title.
    pub(super) may_be_title: bool,
    /// Whether a row of UTF-8, with bare fields and nothing after each delimiter, would fit in below.
    pub takes_plain_rows: bool,
    /// The names given to columns whose own name repeats.
    pub(super) renamed: Vec<String>,
}

/// The length of the first `count` lines.
pub(super) fn lines_length(bytes: &[u8], count: usize) -> Option<usize> {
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
            let found = match &options.ruler {
                Some(ruler) => super::fixed::layout(file, (&head, head.len() < size), ruler, options)?,
                None => Self::from_head(file, &head, head.len() < size, least_rows, options)?,
            };
            if let Some(layout) = found {
                return Ok(layout);
            }
            size *= 4;
            if size > limits::ROW_BYTES {
                let error = Error::data("the first row does not end").at(file.place(0));
                return Err(error.hint("check that the file has lines, and that its first quote is closed"));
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
        let mut has_rival = false;
        let trial = match options.delimiter.map(|delimiter| delimiter.0).or(stated) {
            Some(delimiter) => attempt(delimiter),
            None => {
                let present =
                    DELIMITERS.into_iter().filter(|delimiter| *delimiter == usual || head.contains(delimiter));
                let trials: Vec<Trial> = present.map(attempt).collect();
                has_rival = trials.iter().filter(|trial| trial.fits_throughout()).count() > 1;
                let best = trials.into_iter().max_by_key(|trial| trial.merit(usual));
                best.filter(|trial| !trial.is_decimal_column()).unwrap_or_else(|| attempt(b';'))
            }
        };
        if !is_whole && trial.tokens.rows.len() < least_rows {
            return Ok(None);
        }
        Self::from_trial(file, &trial, start as u64, options).map(|layout| Some(Self { has_rival, ..layout }))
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
        // Quotes that were needed say nothing of the writer's habits.
        let needs_none = |name: &String| !name.is_empty() && !name.contains([',', ';', '|', '\t', '"', '\r', '\n']);
        let all_quoted = trial.body_fields().all(|(index, field)| is_quoted(field) || index >= named)
            && (!options.header || written.iter().any(needs_none));
        Ok(Self {
            dialect: trial.dialect,
            body,
            named,
            all_quoted,
            title_rows: trial.header,
            has_rival: false,
            may_be_title: options.header && options.skip_lines.is_none() && trial.header_may_be_title(),
            takes_plain_rows: !trial.dialect.spaced && !all_quoted && file.is_utf8(),
            renamed: renamed.map(|(new, _)| new.clone()).collect(),
            names,
        })
    }
}
