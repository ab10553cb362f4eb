//! Rows of cells, each with its kind and its value as text.

use std::ops::Range;

pub use crate::value::kinds::Kind;

/// Number formats that change nothing on screen, and tell what a cell stands for where Excel has no such value.
pub mod mark {
    /// A text that is a number.
    pub const NUMBER: &str = r#"""@"#;
    /// A text that is a date, a time or both.
    pub const MOMENT: &str = r#"@"""#;
    /// An empty cell that is the empty string.
    pub const EMPTY: &str = r#"""@"""#;
    /// An empty cell in a row of nulls.
    pub const NULLS: &str = r#"General"""#;
}

#[derive(Clone)]
pub struct Cell {
    /// Counted from 0.
    pub column: usize,
    pub kind: Kind,
    text: Range<usize>,
}

/// The cells of a row that have values, from left to right.
#[derive(Clone, Default)]
pub struct Row {
    /// Counted from 1.
    pub number: u32,
    pub follows_blank: bool,
    pub cells: Vec<Cell>,
    text: Vec<u8>,
}

impl Row {
    /// Adds the cell that `print` writes, unless it gives no kind.
    #[inline]
    pub fn push(&mut self, column: usize, print: impl FnOnce(&mut Vec<u8>) -> Option<Kind>) {
        let start = self.text.len();
        if let Some(kind) = print(&mut self.text) {
            self.cells.push(Cell { column, kind, text: start..self.text.len() });
        }
    }

    pub fn text(&self, cell: &Cell) -> &[u8] {
        &self.text[cell.text.clone()]
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + self.cells.len() * size_of::<Cell>()
    }

    pub fn clear(&mut self) {
        self.cells.clear();
        self.text.clear();
        self.text.shrink_to(64 << 10);
    }

    pub fn at(&self, column: usize) -> Option<&Cell> {
        self.cells.binary_search_by_key(&column, |cell| cell.column).ok().map(|at| &self.cells[at])
    }

    /// The cells that show something.
    pub fn filled(&self) -> impl Iterator<Item = &Cell> + Clone {
        self.cells.iter().filter(|cell| cell.kind != Kind::Blank)
    }

    /// What each of `columns` shows, without padding.
    pub fn shown(&self, columns: Range<usize>) -> impl Iterator<Item = &[u8]> {
        columns.map(|column| self.at(column).map_or(&[][..], |cell| crate::value::trim(self.text(cell))))
    }
}
