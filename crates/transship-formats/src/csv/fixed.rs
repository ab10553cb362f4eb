//! Fixed-width text: its settings, and its header. The rest is read as CSV is.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::{Error, Reading, Result, Wishes, limits, names, set_flag};

use super::layout::lines_length;
use super::ruler::Ruler;
use super::tokens::{Dialect, Row, Tokens};
use super::{CsvOptions, DecimalMark, Layout};
use crate::text::{End, TextFile};
use crate::value::moment::DateOrder;
use crate::value::trim;
use crate::{Encoding, Input};

pub const ENCODING_SETTING: &str = "from.fixed.encoding";

/// How fixed-width text is read.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FixedOptions {
    /// Each column's width, as in `{id: 6, name: 20}`, or its first and last position from 1, as in `{id: 1-6, name: 7-26}`.
    #[schemars(with = "IndexMap<String, String>")]
    pub columns: IndexMap<String, Span>,
    /// The same without names, as in `[6, 20]`, for columns that `names` or a header line names.
    #[schemars(with = "Vec<String>")]
    pub widths: Vec<Span>,
    /// A name for each of `widths`.
    pub names: Vec<String>,
    /// Whether the first line is a header. If not set, it is one if it has the columns' names, or if they have none yet.
    pub header: Option<bool>,
    /// What widths and positions count: `characters`, or the `bytes` of the file's encoding.
    pub unit: Unit,
    /// The file's text encoding, such as `windows-1252`, if it is not UTF-8 and has no byte-order mark.
    pub encoding: Option<Encoding>,
    /// How many lines stand above the table and its header.
    pub skip_lines: Option<usize>,
    /// How many lines stand below the table, not counting blank ones. 0 keeps what looks like a note.
    pub skip_footer: Option<usize>,
    /// Whether a line may end early. If not set, any may but the last of a file whose other lines are all of one length.
    pub pad_short_rows: Option<bool>,
    /// Whether text keeps the spaces around it.
    pub keep_padding: bool,
    /// Texts that mean null, such as `NA`. A field of spaces always does.
    pub nulls: Vec<String>,
    /// The decimal mark, `point` or `comma`, where the numbers leave it open.
    pub decimal: Option<DecimalMark>,
    /// `dmy` or `mdy`, where the dates leave it open.
    pub date_order: Option<DateOrder>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    #[default]
    #[serde(alias = "chars")]
    Characters,
    Bytes,
}

/// A width, or a first and a last position.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Span {
    /// Counted from 0. `None` follows the column before.
    start: Option<usize>,
    width: usize,
}

impl TryFrom<String> for Span {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let number = |text: &str| text.trim().parse().ok().filter(|number| (1..=limits::ROW_BYTES).contains(number));
        let span = match text.split_once(['-', '–']) {
            None => number(&text).map(|width| Self { start: None, width }),
            Some((first, last)) => (number(first).zip(number(last)).filter(|(first, last)| first <= last))
                .map(|(first, last)| Self { start: Some(first - 1), width: last + 1 - first }),
        };
        span.ok_or("it takes a width such as 6, or a first and a last position such as 1-6, counted from 1")
    }
}

impl FixedOptions {
    pub fn has_columns(&self) -> bool {
        !(self.columns.is_empty() && self.widths.is_empty())
    }

    fn ruler(&self) -> Result<Ruler> {
        let (spans, names): (Vec<Span>, Vec<String>) = match (self.columns.len(), self.widths.len(), self.names.len()) {
            (0, 0, _) => {
                return Err(Error::usage("fixed-width text needs the places of its columns")
                    .hint(format!(
                        "for a file with a header line, use as in {}",
                        set_flag("from.fixed.widths", "6,20,8")
                    ))
                    .hint(
                        "otherwise name them, as in `fixed: {columns: {id: 6, name: 20}}` or `{id: 1-6, name: 7-26}`",
                    ));
            }
            (_, 0, 0) => self.columns.iter().map(|(name, span)| (*span, name.clone())).unzip(),
            (0, widths, names) if names == 0 || names == widths => (self.widths.clone(), self.names.clone()),
            (0, widths, names) => {
                return Err(Error::usage(format!(
                    "`fixed.widths` has {widths} columns, but `fixed.names` has {names}"
                )));
            }
            _ => return Err(Error::usage("`fixed.columns` gives both widths and names").hint("leave those two out")),
        };
        limits::check_columns(spans.len())?;
        let place = |end: &mut usize, span: &Span| -> Option<Range<usize>> {
            let start = span.start.unwrap_or(*end);
            *end = start + span.width;
            Some(start..*end)
        };
        Ok(Ruler {
            fields: spans.iter().scan(0, place).collect(),
            names,
            header: self.header,
            covers_line: spans.iter().all(|span| span.start.is_none()),
            counts_bytes: self.unit == Unit::Bytes,
            keeps_padding: self.keep_padding,
            pads_short_rows: self.pad_short_rows,
        })
    }
}

pub fn open_fixed(inputs: &[Input], options: &FixedOptions, wishes: &Wishes) -> Result<Box<dyn Reading>> {
    let FixedOptions { encoding, skip_lines, skip_footer, nulls, decimal, date_order, .. } = options.clone();
    let ruler = Some(Arc::new(options.ruler()?));
    // A line may have text only between the columns.
    let plain = CsvOptions { keep_blank_rows: true, ..CsvOptions::default() };
    super::open(
        inputs,
        &CsvOptions { encoding, skip_lines, skip_footer, nulls, decimal, date_order, ruler, ..plain },
        wishes,
    )
}

/// `None` if `head` is too short to tell.
pub fn layout(
    file: &TextFile,
    (head, is_whole): (&[u8], bool),
    ruler: &Ruler,
    options: &CsvOptions,
) -> Result<Option<Layout>> {
    let skipped = lines_length(head, options.skip_lines.unwrap_or(0));
    let Some(start) = skipped.or(is_whole.then_some(head.len())) else { return Ok(None) };
    let (bytes, mut tokens) = (&head[start..], Tokens::default());
    ruler.cut((bytes, if is_whole { End::Cut } else { End::More }), file.encoding(), &mut tokens);
    let mut lines = tokens.rows.iter().copied().filter(|row| !trim(tokens.text(bytes, *row)).is_empty());
    let (first, second) = (lines.next(), lines.next());
    if !is_whole && lines.next().is_none() {
        return Ok(None);
    }
    let field = |index: usize| first.map_or(&[][..], |row| trim(tokens.field(bytes, row, index as u32)));
    let names_columns =
        ruler.names.iter().enumerate().all(|(at, name)| name.as_bytes().eq_ignore_ascii_case(field(at)));
    let header = first.filter(|_| ruler.header.unwrap_or(names_columns));
    let is_flawed = |row: &Row| row.fields as usize > ruler.fields.len() && ruler.pads_short_rows != Some(false);
    if let Some(row) = header.filter(|row| ruler.names.is_empty() && is_flawed(row)) {
        let error =
            ruler.flaw(tokens.text(bytes, row), file.encoding()).at(file.place(start as u64 + u64::from(row.start)));
        return Err(error.hint("if it is not the header, set `from.fixed.skip_lines`"));
    }
    let mut written = ruler.names.clone();
    for index in written.len()..ruler.fields.len() {
        let name = str::from_utf8(if header.is_some() { field(index) } else { &[] });
        written.push(name.map_err(|_| file.wrong_encoding(start as u64))?.to_owned());
    }
    let underline = second.filter(|row| {
        let text = tokens.text(bytes, *row);
        text.len() > 2 && text.iter().all(|byte| b"-= ".contains(byte))
    });
    let above = header.map(|header| underline.unwrap_or(header).start as usize);
    let body = above.map_or(0, |at| lines_length(&bytes[at..], 1).map_or(bytes.len(), |length| at + length));
    let names = names::distinct(&written, str::to_owned);
    let renamed = names.iter().zip(&written).filter(|(new, old)| new != old && !old.is_empty());
    Ok(Some(Layout {
        dialect: Dialect { delimiter: b' ', quote: None, spaced: false },
        body: (start + body) as u64,
        named: names.len(),
        all_quoted: false,
        title_rows: 0,
        has_rival: false,
        may_be_title: false,
        takes_plain_rows: false,
        renamed: renamed.map(|(new, _)| new.clone()).collect(),
        names,
    }))
}
