//! Cuts lines into fields of fixed widths.

use std::ops::Range;

use transship_core::{Error, set_flag};

use super::tokens::Tokens;
use crate::Encoding;
use crate::text::End;

/// So many lines of one length show that a shorter last line is not like them.
const TELLING_LINES: usize = 3;
/// Stands for the offset of a position that lies within a character.
const WITHIN: usize = usize::MAX;

#[derive(Debug, PartialEq)]
pub struct Ruler {
    /// Counted from 0.
    pub(super) fields: Vec<Range<usize>>,
    /// Empty if the file is to name the fields.
    pub(super) names: Vec<String>,
    pub(super) header: Option<bool>,
    /// Whether the fields are meant to cover the line, so that text after the last would be lost.
    pub(super) covers_line: bool,
    pub(super) counts_bytes: bool,
    pub(super) keeps_padding: bool,
    pub(super) pads_short_rows: Option<bool>,
}

/// A line, and where each of its positions is.
#[derive(Default)]
struct Line {
    length: usize,
    /// Empty if each position is a byte.
    offsets: Vec<usize>,
}

impl Line {
    #[inline]
    fn offset(&self, position: usize) -> usize {
        let position = position.min(self.length);
        self.offsets.get(position).copied().unwrap_or(position)
    }
}

/// Old programs end a file with the character 26.
fn is_blank(text: &[u8]) -> bool {
    text.iter().all(|byte| matches!(byte, b' ' | b'\t' | 26))
}

impl Ruler {
    fn end(&self) -> usize {
        self.fields.iter().map(|field| field.end).max().unwrap_or(0)
    }

    #[inline]
    fn measure(&self, text: &[u8], encoding: Option<Encoding>, line: &mut Line) {
        line.offsets.clear();
        line.length = text.len();
        if text.is_ascii() && encoding.is_none_or(|encoding| !self.counts_bytes || encoding.width(" ") == 1) {
            return;
        }
        let mut offset = 0;
        for character in text.chunk_by(|_, next| next & 0xc0 == 0x80) {
            let width = match encoding {
                _ if !self.counts_bytes => 1,
                Some(encoding) => encoding.width(str::from_utf8(character).unwrap_or("?")),
                None => character.len(),
            };
            line.offsets.push(offset);
            line.offsets.extend(std::iter::repeat_n(WITHIN, width.saturating_sub(1)));
            offset += character.len();
        }
        line.length = line.offsets.len();
        line.offsets.push(offset);
    }

    fn cuts_character(&self, line: &Line) -> bool {
        let is_within = |field: &Range<usize>| line.offset(field.start) == WITHIN || line.offset(field.end) == WITHIN;
        !line.offsets.is_empty() && self.fields.iter().any(is_within)
    }

    /// A line with a [`Self::flaw`] gets one more field, which holds all of it.
    pub(super) fn cut(&self, (bytes, after): (&[u8], End), encoding: Option<Encoding>, tokens: &mut Tokens) {
        tokens.start_measured();
        let (mut line, end) = (Line::default(), self.end());
        // The length of the first line, how many have it, and whether any other has come.
        let (mut usual, mut alike, mut is_uneven) = (0, 0, false);
        while tokens.rest < bytes.len() {
            let start = tokens.rest;
            let stop = memchr::memchr2(b'\r', b'\n', &bytes[start..]).map_or(bytes.len(), |at| start + at);
            // A line feed may follow in the next block.
            if after == End::More && matches!(bytes[stop..], [] | [b'\r']) {
                return;
            }
            tokens.rest = bytes.len().min(stop + 1 + usize::from(bytes[stop..].starts_with(b"\r\n")));
            let text = &bytes[start..stop];
            tokens.push_row(start..stop);
            if is_blank(text) {
                tokens.push_field(start..start);
                continue;
            }
            self.measure(text, encoding, &mut line);
            let is_split = self.cuts_character(&line);
            for field in &self.fields {
                let field = if is_split { 0..0 } else { line.offset(field.start)..line.offset(field.end) };
                let mut range = start + field.start..start + field.end;
                if !self.keeps_padding {
                    range.end -= bytes[range.clone()].iter().rev().take_while(|byte| **byte == b' ').count();
                    range.start += bytes[range.clone()].iter().take_while(|byte| **byte == b' ').count();
                }
                tokens.push_field(range);
            }
            let is_short = line.length < end
                && match self.pads_short_rows {
                    Some(pads) => !pads,
                    // It is a trailer, or the file was cut short.
                    None => {
                        let is_odd = alike >= TELLING_LINES && !is_uneven && line.length < usual;
                        is_odd && after == End::File && bytes[stop..].iter().all(|byte| *byte <= b' ')
                    }
                };
            if is_split || is_short || (self.covers_line && !is_blank(&text[line.offset(end)..])) {
                tokens.push_field(start..stop);
            }
            is_uneven |= alike > 0 && line.length != usual;
            (usual, alike) = (line.length, alike + 1);
        }
    }

    pub(super) fn flaw(&self, text: &[u8], encoding: Option<Encoding>) -> Error {
        let mut line = Line::default();
        self.measure(text, encoding, &mut line);
        let (unit, other) = if self.counts_bytes { ("bytes", "characters") } else { ("characters", "bytes") };
        let recount = format!("if the widths count {other}, use {}", set_flag("from.fixed.unit", other));
        if self.cuts_character(&line) {
            return Error::data("a field ends within a character").hint(recount);
        }
        let error = Error::data(format!("the line has {} {unit}, but the columns take {}", line.length, self.end()));
        let error = if line.offsets.is_empty() { error } else { error.hint(recount) };
        match line.length > self.end() {
            true => error.hint("check the widths, and add a column for the rest of the line"),
            false => error
                .hint(format!("to read what is missing as nulls, use {}", set_flag("from.fixed.pad_short_rows", true)))
                .hint("if the file was cut short, fetch or export it again"),
        }
    }
}
