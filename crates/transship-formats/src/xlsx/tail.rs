//! The last rows of a sheet, and which of them are not its table's.

use std::collections::VecDeque;

use transship_core::{Notice, set_flag};

use super::cell::{Kind, Row};
use crate::csv::{self, Grid};

/// What a table ends in, apart from the notes that stop a copy.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub enum Ending {
    #[default]
    Rows,
    Total,
    /// So many rows that look like remarks, but may be data.
    Remarks(usize),
    /// So many rows of notes, which the workbook itself keeps out of its table.
    Skipped(usize),
}

impl Ending {
    pub fn notice(self, sheet: &str) -> Option<Notice> {
        let skip = |count: usize| set_flag("from.xlsx.skip_footer", count);
        Some(Notice::warning(match self {
            Self::Rows => return None,
            Self::Total => {
                format!("the last row of {sheet} looks like a total, and was copied. To skip it, use {}", skip(1))
            }
            Self::Remarks(count) => {
                format!("{sheet} seems to end in notes, which were copied. To skip them, use {}", skip(count))
            }
            Self::Skipped(count) => format!(
                "the notes below the Excel table in {sheet} are skipped (rows: {count}). To keep them, use {}",
                skip(0)
            ),
        }))
    }
}

/// The rows, and the table's width.
pub struct Tail<'a>(pub &'a VecDeque<Row>, pub usize);

impl Grid for Tail<'_> {
    type Row = usize;

    fn width(&self) -> usize {
        self.1
    }

    fn cells(&self, row: usize) -> impl Iterator<Item = &[u8]> {
        self.0[row].shown(0..self.0[row].cells.last().map_or(0, |last| last.column + 1))
    }

    fn written_fields(&self, row: usize) -> usize {
        self.0[row].filled().count()
    }

    fn follows_blank(&self, row: usize) -> bool {
        self.0[row].follows_blank
    }
}

impl Tail<'_> {
    /// How many rows there are from the first note on.
    pub fn notes(&self) -> usize {
        let all = Vec::from_iter(0..self.0.len());
        let mut with_text = all.iter().rev().filter(|at| self.written_fields(**at) > 0);
        csv::notes(self, &all).checked_sub(1).and_then(|last| with_text.nth(last)).map_or(0, |at| all.len() - at)
    }

    /// How many of the last rows have only a few texts, if one of those is below numbers or dates.
    pub fn remarks(&self) -> usize {
        let is_sparse =
            |row: &&Row| row.filled().count() * 2 <= self.1 && row.filled().all(|cell| cell.kind == Kind::Text);
        let count = self.0.iter().rev().take_while(is_sparse).count();
        let first = self.0.len() - count;
        let is_typed = |column: usize| {
            let kinds = self.0.range(..first).filter_map(|row| row.at(column)).map(|cell| cell.kind);
            let mut kinds = kinds.filter(|kind| *kind != Kind::Blank).peekable();
            kinds.peek().is_some() && kinds.all(|kind| kind != Kind::Text)
        };
        if self.0.range(first..).flat_map(Row::filled).any(|cell| is_typed(cell.column)) { count } else { 0 }
    }

    pub fn ending(&self) -> Ending {
        match self.remarks() {
            _ if self.1 > 1 && !self.0.is_empty() && csv::is_total(self, self.0.len() - 1) => Ending::Total,
            0 => Ending::Rows,
            count => Ending::Remarks(count),
        }
    }
}
