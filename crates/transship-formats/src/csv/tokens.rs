//! Finds the fields and rows of delimited text, 64 bytes at a time.
//!
//! The CSV crates either go byte by byte, or lose the row after a stray quote such as `5" pipe`.

use std::ops::Range;

use wide::u8x16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Whether a space follows each delimiter and belongs to it.
    pub spaced: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub start: u32,
    /// The place of its first field in [`Tokens::ends`].
    first: u32,
    pub fields: u32,
}

/// Text follows a field's closing quote.
#[derive(Debug)]
pub struct BrokenQuotes;

#[derive(Default)]
pub struct Tokens {
    /// Where each field ends. With `has_starts`: for each row where it ends, and where each field starts and ends.
    ends: Vec<u32>,
    has_starts: bool,
    pub rows: Vec<Row>,
    /// Where the text after the last whole row starts.
    pub rest: usize,
    /// Where a quote opens that the text does not close.
    pub unclosed: Option<usize>,
    /// Whether any quote stands in the middle of an unquoted field, or after a closing one.
    pub stray_quotes: bool,
    doubled_quotes: bool,
}

#[inline(always)]
fn positions(chunk: &[u8x16; 4], byte: u8) -> u64 {
    let wanted = u8x16::splat(byte);
    let quarter = |index: usize| u64::from(chunk[index].simd_eq(wanted).to_bitmask()) << (16 * index);
    quarter(0) | quarter(1) | quarter(2) | quarter(3)
}

impl Tokens {
    /// `bytes` starts at a row. If it `is_whole`, its end also ends a row.
    pub fn scan(&mut self, bytes: &[u8], dialect: Dialect, is_whole: bool) {
        // A line feed may follow in the next block.
        let bytes = if is_whole { bytes } else { bytes.strip_suffix(b"\r").unwrap_or(bytes) };
        *self = Self { ends: std::mem::take(&mut self.ends), rows: std::mem::take(&mut self.rows), ..Self::default() };
        self.rows.clear();
        let (chunks, remainder) = bytes.as_chunks::<64>();
        let mut padded = [0; 64];
        padded[..remainder.len()].copy_from_slice(remainder);
        let (mut count, mut first, mut after_return, mut last_closed) = (0, 0, 0, usize::MAX);
        for (index, chunk) in chunks.iter().chain([&padded]).enumerate() {
            let base = index * 64;
            let quarters = chunk.as_chunks::<16>().0;
            let chunk = std::array::from_fn(|index| u8x16::from_array(quarters[index]));
            let quotes = dialect.quote.map_or(0, |quote| positions(&chunk, quote));
            let outside = !self.quoted_positions(bytes, base, quotes, dialect, &mut last_closed);
            let returns = positions(&chunk, b'\r') & outside;
            let feeds = positions(&chunk, b'\n') & outside & !(returns << 1 | after_return);
            after_return = returns >> 63;
            let mut row_ends = returns | feeds;
            let field_ends = row_ends | positions(&chunk, dialect.delimiter) & outside;
            while row_ends != 0 {
                let end = base + row_ends.trailing_zeros() as usize;
                let next = count + (field_ends & (row_ends ^ (row_ends - 1))).count_ones();
                self.rows.push(Row { start: self.rest as u32, first, fields: next - first });
                (first, self.rest) = (next, end + 1 + usize::from(bytes[end..].starts_with(b"\r\n")));
                row_ends &= row_ends - 1;
            }
            count += self.note_ends(count as usize, base as u32, field_ends);
        }
        if is_whole && self.unclosed.is_none() && self.rest < bytes.len() {
            self.note_ends(count as usize, bytes.len() as u32, 1);
            self.rows.push(Row { start: self.rest as u32, first, fields: count + 1 - first });
            self.rest = bytes.len();
        }
    }

    /// Makes room for rows whose fields no delimiter parts.
    pub fn start_measured(&mut self) {
        self.ends.clear();
        self.rows.clear();
        (self.has_starts, self.rest) = (true, 0);
    }

    #[inline]
    pub fn push_row(&mut self, line: Range<usize>) {
        self.rows.push(Row { start: line.start as u32, first: self.ends.len() as u32, fields: 0 });
        self.ends.push(line.end as u32);
    }

    /// Adds to the last row.
    #[inline]
    pub fn push_field(&mut self, field: Range<usize>) {
        self.ends.extend([field.start as u32, field.end as u32]);
        self.rows.last_mut().into_iter().for_each(|row| row.fields += 1);
    }

    /// Writes eight at a time, whether or not there are so many, because a loop of varying length is mispredicted.
    #[inline(always)]
    fn note_ends(&mut self, at: usize, base: u32, mut ends: u64) -> u32 {
        let count = ends.count_ones();
        if self.ends.len() < at + 64 {
            self.ends.resize(at * 2 + 64, 0);
        }
        for eight in self.ends[at..at + 64].as_chunks_mut::<8>().0 {
            for slot in eight {
                *slot = base + ends.trailing_zeros();
                ends &= ends.wrapping_sub(1);
            }
            if ends == 0 {
                break;
            }
        }
        count
    }

    /// Which positions of a chunk lie within quotes. A quote opens only at the start of a field.
    #[inline(always)]
    fn quoted_positions(
        &mut self,
        bytes: &[u8],
        base: usize,
        mut quotes: u64,
        dialect: Dialect,
        closed: &mut usize,
    ) -> u64 {
        let mut inside = if self.unclosed.is_some() { u64::MAX } else { 0 };
        while quotes != 0 {
            let bit = quotes.trailing_zeros();
            let at = base + bit as usize;
            quotes &= quotes - 1;
            if self.unclosed.take().is_some() {
                *closed = at;
            } else if dialect.starts_field(&bytes[..at]) {
                self.unclosed = Some(at);
            } else if *closed == at - 1 {
                (self.unclosed, self.doubled_quotes) = (Some(at), true);
            } else {
                self.stray_quotes = true;
                continue;
            }
            inside ^= u64::MAX << bit;
        }
        inside
    }

    /// A field as it is written. One beyond the row's end is empty.
    #[inline(always)]
    pub fn field<'a>(&self, bytes: &'a [u8], row: Row, index: u32) -> &'a [u8] {
        if index >= row.fields {
            return &[];
        }
        if self.has_starts {
            let at = (row.first + 2 * index) as usize;
            return &bytes[self.ends[at + 1] as usize..self.ends[at + 2] as usize];
        }
        let at = (row.first + index) as usize;
        let start = if index == 0 { row.start } else { self.ends[at - 1] + 1 };
        &bytes[start as usize..self.ends[at] as usize]
    }

    /// A row as it is written, without its line end.
    pub fn text<'a>(&self, bytes: &'a [u8], row: Row) -> &'a [u8] {
        let last = if self.has_starts { row.first } else { row.first + row.fields - 1 };
        &bytes[row.start as usize..self.ends[last as usize] as usize]
    }

    pub fn fields<'a>(&self, bytes: &'a [u8], row: Row) -> impl Iterator<Item = &'a [u8]> + Clone {
        (0..row.fields).map(move |index| self.field(bytes, row, index))
    }

    /// The value of a field. `None` is a bare empty field.
    #[inline(always)]
    pub fn value<'a>(
        &self,
        field: &'a [u8],
        dialect: Dialect,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, BrokenQuotes> {
        let field = if dialect.spaced { field.strip_prefix(b" ").unwrap_or(field) } else { field };
        let (quote, rest) = match field {
            [] => return Ok(None),
            [first, rest @ ..] if Some(*first) == dialect.quote => (*first, rest),
            _ => return Ok(Some(field)),
        };
        let mut inner = rest.trim_ascii_end().strip_suffix(&[quote]).ok_or(BrokenQuotes)?;
        if !(self.doubled_quotes || self.stray_quotes) || memchr::memchr(quote, inner).is_none() {
            return Ok(Some(inner));
        }
        buffer.clear();
        while let Some(at) = memchr::memchr(quote, inner) {
            buffer.extend_from_slice(&inner[..=at]);
            inner = inner[at + 1..].strip_prefix(&[quote]).ok_or(BrokenQuotes)?;
        }
        buffer.extend_from_slice(inner);
        Ok(Some(buffer))
    }
}

impl Dialect {
    #[inline(always)]
    fn starts_field(self, before: &[u8]) -> bool {
        match before {
            [] | [.., b'\n' | b'\r'] => true,
            [.., last] if *last == self.delimiter => true,
            [.., last, b' '] => self.spaced && *last == self.delimiter,
            _ => false,
        }
    }

    /// Whether a field as it is written holds nothing but white space.
    pub fn is_blank(self, field: &[u8]) -> bool {
        self.bare(field).is_empty()
    }

    /// A field without its padding and outer quotes. Good enough to judge what a line is, but not for values.
    pub fn bare(self, field: &[u8]) -> &[u8] {
        match crate::value::trim(field) {
            [first, inner @ .., last] if Some(*first) == self.quote && first == last => crate::value::trim(inner),
            other => other,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const DIALECT: Dialect = Dialect { delimiter: b',', quote: Some(b'"'), spaced: false };

    fn table(text: &str) -> Vec<Vec<Option<String>>> {
        let (mut tokens, mut buffer) = (Tokens::default(), Vec::new());
        tokens.scan(text.as_bytes(), DIALECT, true);
        let mut value =
            |field| Some(String::from_utf8(tokens.value(field, DIALECT, &mut buffer).unwrap()?.to_vec()).unwrap());
        tokens.rows.iter().map(|row| tokens.fields(text.as_bytes(), *row).map(&mut value).collect()).collect()
    }

    #[test]
    fn a_stray_quote_is_text_and_costs_no_row() {
        let text = |value: &str| Some(value.to_owned());
        assert_eq!(table("1,5\" x\n2,y"), [[text("1"), text("5\" x")], [text("2"), text("y")]]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn reads_back_any_table_across_chunk_edges(
            rows in prop::collection::vec(prop::collection::vec(prop::option::of("[a,\"\r\n é]{0,40}"), 2..6), 0..12),
            line_end in "\n|\r\n|\r",
        ) {
            let quoted = |field: &Option<String>| {
                field.as_ref().map_or(String::new(), |text| format!("\"{}\"", text.replace('"', "\"\"")))
            };
            let text: String =
                rows.iter().map(|row| row.iter().map(quoted).collect::<Vec<_>>().join(",") + &line_end).collect();
            prop_assert_eq!(table(&text), rows);
        }
    }
}
