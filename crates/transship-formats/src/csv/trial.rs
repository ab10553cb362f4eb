//! Judges how well one delimiter reads a file's first lines, and which of them is the header.

use std::collections::HashSet;

use super::evidence::looks_typed;
use super::tokens::{Dialect, Row, Tokens};
use crate::value::number;

const JUDGED_ROWS: usize = 200;
const MOST_TITLE_ROWS: usize = 50;

/// The first rows, as one delimiter cuts them.
pub struct Trial<'a> {
    pub bytes: &'a [u8],
    pub dialect: Dialect,
    pub tokens: Tokens,
    /// The rows that are not blank, each with whether a blank one precedes it.
    pub rows: Vec<(Row, bool)>,
    pub header: usize,
}

/// Judges a sheet's first rows as their CSV would be. Each comes with whether a blank one precedes it, and is not blank.
///
/// Gives the header's place among them, and whether it may itself be a title.
pub fn find_header<'a>(rows: impl Iterator<Item = (bool, impl Iterator<Item = &'a [u8]>)>) -> (usize, bool) {
    let mut text = Vec::new();
    for (follows_blank, cells) in rows {
        text.extend(follows_blank.then_some(b'\n'));
        for cell in cells {
            text.extend(cell.iter().map(|byte| if b"\t\r\n".contains(byte) { b'_' } else { *byte }));
            text.push(b'\t');
        }
        text.pop();
        text.push(b'\n');
    }
    let trial = Trial::new(&text, true, Dialect { delimiter: b'\t', quote: None, spaced: false }, true);
    (trial.header, trial.header_may_be_title())
}

impl<'a> Trial<'a> {
    pub fn new(bytes: &'a [u8], is_whole: bool, dialect: Dialect, find_title: bool) -> Self {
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
        if self.rows.iter().all(|(row, _)| self.filled(*row) == 1) {
            return self.header_of_one_column();
        }
        let candidates = 1..self.rows.len().min(MOST_TITLE_ROWS);
        candidates.take_while(|index| self.may_be_title(*index - 1)).find(|index| self.heads_table(*index))
    }

    fn first_cell(&self, row: Row) -> &'a [u8] {
        self.cells(row).next().unwrap_or_default()
    }

    fn below(&self, index: usize) -> impl Iterator<Item = Row> + Clone {
        self.rows.iter().skip(index + 1).take(20).map(|(row, _)| *row)
    }

    /// Whether a row is a lone cell, or reads like `Exported:,2024-01-31`.
    fn is_label(&self, row: Row) -> bool {
        let (filled, first) = (self.filled(row), self.first_cell(row));
        filled == 1 || (filled <= 3 && first.ends_with(b":"))
    }

    /// Whether a row's delimiters are the commas of a sentence.
    fn is_prose(&self, row: Row) -> bool {
        let mut later = self.tokens.fields(self.bytes, row).skip(1).peekable();
        later.peek().is_some() && later.all(|field| field.starts_with(b" "))
    }

    fn may_be_title(&self, index: usize) -> bool {
        let (row, mut below) = (self.rows[index].0, self.below(index));
        let is_unnamed_index = index == 0 && row.fields == 2 && self.first_cell(row).is_empty();
        let is_narrow = below.clone().any(|other| self.filled(other) >= 2 * self.filled(row))
            || below.all(|other| other.fields > row.fields);
        let is_less_than =
            |other: Row| other.fields > row.fields || (self.ends_empty(row) && self.filled(other) > self.filled(row));
        let is_in_block =
            self.rows.iter().skip(index + 1).take(10).any(|(other, after_blank)| *after_blank && is_less_than(*other));
        !is_unnamed_index && (self.is_label(row) || self.is_prose(row) || is_narrow || is_in_block)
    }

    fn heads_table(&self, index: usize) -> bool {
        let ((row, after_blank), below) = (self.rows[index], self.below(index));
        let above = || self.rows[..index].iter().map(|(row, _)| *row);
        let (filled, count) = (self.filled(row), below.clone().count());
        let is_as_wide = |other: &Row| other.fields.abs_diff(row.fields) <= 1 && other.fields > 1;
        let is_full = below.clone().all(|other| self.filled(other) < 2 * filled);
        let heads_rows = below.clone().next().is_none_or(|next| is_as_wide(&next))
            && below.clone().filter(is_as_wide).count() * 3 >= count;
        if self.is_label(row) || !is_full || !heads_rows {
            return false;
        }
        let is_sparse = |other: Row| self.is_label(other) || self.filled(other) * 2 <= filled;
        let is_padded = above().all(|other| is_as_wide(&other)) && filled > 2;
        let is_wordy = above().all(|other| self.first_cell(other).contains(&b' ') || self.filled(other) > 1);
        let is_plain = !self.is_prose(row);
        let has_typed_values = below.clone().any(|other| {
            self.cells(other).zip(self.cells(row)).any(|(value, name)| looks_typed(value) && !looks_typed(name))
        });
        if !self.looks_like_names(row) {
            // Numbers and repeats can be names, under what is clearly a title.
            let is_clear = above().all(|other| self.filled(other) == 1) && is_wordy && (is_padded || after_blank);
            return is_clear
                && count > 0
                && !looks_typed(self.first_cell(row))
                && self.cells(row).all(|name| !name.is_empty());
        }
        let is_heading = |other: Row| self.is_label(other) && (after_blank || !self.first_cell(other).is_empty());
        let is_apart = after_blank && (count > 0 || filled > 2);
        if above().all(is_heading) && (is_padded || is_apart || (is_wordy && is_plain && count > 0)) {
            return true;
        }
        // A row of bare names above wider rows is a header, and those are ragged.
        let is_remark =
            |other: Row| after_blank || self.first_cell(other).contains(&b' ') || self.cells(other).any(looks_typed);
        let is_less = |other: Row| other.fields < row.fields || (after_blank && self.filled(other) < filled);
        let is_sentence = |other: Row| self.is_label(other) || (self.is_prose(other) && is_plain);
        let differs = |other: Row| {
            is_sentence(other) || (is_as_wide(&other) && is_sparse(other)) || (is_less(other) && is_remark(other))
        };
        if has_typed_values {
            above().all(differs)
        } else {
            is_apart && above().all(|other| is_sentence(other) || self.cells(other).any(looks_typed))
        }
    }

    /// With one column, only comments or a column of numbers or dates can show where the table starts.
    fn header_of_one_column(&self) -> Option<usize> {
        let cells: Vec<&[u8]> = self.rows.iter().map(|(row, _)| self.first_cell(*row)).collect();
        let comments = cells.iter().take_while(|cell| cell.starts_with(b"# ")).count();
        let texts = cells.iter().take_while(|cell| !looks_typed(cell)).count();
        let is_titled =
            texts == 2 && self.rows[1].1 && cells.len() > 2 && cells[2..].iter().all(|cell| looks_typed(cell));
        if is_titled { Some(1) } else { Some(comments).filter(|count| *count < texts) }
    }

    /// Whether the first line was taken for the header only because nothing proves it a title.
    pub fn header_may_be_title(&self) -> bool {
        let [(first, _), (second, after_blank), ..] = self.rows[..] else { return false };
        let is_lone = self.header == 0 && self.filled(first) == 1 && !self.first_cell(first).is_empty();
        is_lone && (self.filled(second) > 1 || (after_blank && self.first_cell(first).contains(&b' ')))
    }

    fn looks_like_names(&self, row: Row) -> bool {
        let is_year = |cell: &[u8]| matches!(number::short(cell, b'.'), Some((1900..=2100, 0)));
        let mut seen = HashSet::new();
        self.cells(row)
            .filter(|cell| !cell.is_empty())
            .all(|name| seen.insert(name) && (!looks_typed(name) || is_year(name)))
    }

    /// Higher is better: several columns, sound quotes, rows as wide as the header, and little passed over.
    pub fn merit(&self, usual: u8) -> impl Ord + use<> {
        let width = self.rows.get(self.header).map_or(0, |(row, _)| row.fields);
        let body = self.rows.get(self.header..).unwrap_or_default();
        let matching =
            body.iter().filter(|(row, _)| row.fields == width || row.fields == width + 1 && self.ends_empty(*row));
        let agreement = matching.count() * 10 / body.len().max(1);
        let is_usual = self.dialect.delimiter == usual;
        let is_prose = body.first().is_some_and(|(row, _)| self.is_prose(*row));
        let is_tsv = is_usual && usual == b'\t';
        (width > 1, agreement, self.has_sound_quotes(), is_tsv, self.header == 0, !is_prose, width, is_usual)
    }

    /// Whether it reads the first line and all below as a table.
    pub fn fits_throughout(&self) -> bool {
        let width = self.rows.first().map_or(0, |(row, _)| row.fields);
        width > 1
            && self.rows.len() > 1
            && self.rows.iter().all(|(row, _)| row.fields == width)
            && self.has_sound_quotes()
    }

    fn ends_empty(&self, row: Row) -> bool {
        self.cells(row).last().is_some_and(<[u8]>::is_empty)
    }

    /// Ragged rows are left out, since they say nothing of the writer's habits.
    pub fn body_fields(&self) -> impl Iterator<Item = (usize, &'a [u8])> {
        let body = self.rows.get(self.header..).unwrap_or_default().iter().map(|(row, _)| *row);
        let header = body.clone().next();
        let is_longer = |a: Row, b: Row| a.fields > b.fields && !self.ends_empty(a);
        body.filter(move |row| header.is_some_and(|header| !is_longer(*row, header) && !is_longer(header, *row)))
            .flat_map(|row| self.tokens.fields(self.bytes, row).enumerate())
    }

    fn has_sound_quotes(&self) -> bool {
        !self.tokens.stray_quotes
            && self.body_fields().all(|(_, field)| self.tokens.value(field, self.dialect, &mut Vec::new()).is_ok())
    }

    /// Whether every delimiter in the header, and every one before a bare value, is followed by a space.
    pub fn is_spaced(&self) -> bool {
        let Some((header, _)) = self.rows.get(self.header) else { return false };
        let mut names = self.tokens.fields(self.bytes, *header).skip(1).filter(|name| !name.is_empty()).peekable();
        let follows_space =
            |field: &[u8]| field.first().is_none_or(|first| *first == b' ' || Some(*first) == self.dialect.quote);
        names.peek().is_some()
            && names.all(|name| name.starts_with(b" "))
            && self.body_fields().all(|(index, field)| index == 0 || follows_space(field))
    }

    /// Whether the file is one column of numbers such as `1,5`.
    pub fn is_decimal_column(&self) -> bool {
        let lines = self.bytes.split(|byte| matches!(byte, b'\r' | b'\n')).take(JUDGED_ROWS).skip(1);
        let mut lines = lines.filter(|line| !line.is_empty());
        self.rows.first().is_some_and(|(row, _)| row.fields == 1)
            && self.rows.iter().filter(|(row, _)| row.fields == 2).count() * 2 >= self.rows.len()
            && lines.all(looks_typed)
    }
}
