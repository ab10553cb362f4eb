//! A table that people fill in, found by its headings wherever they have moved it.

use std::ops::Range;

use transship_core::{Error, Result};
use transship_formats::xlsx::{At, Editor, Grid, Kind, Typed, cell_name, sheet_name};

use super::label::folded;

pub const UNSAVED: &str = "its formula has no saved result; open the workbook in a spreadsheet program, and save it";

/// A sheet's columns as it is made: each one's heading, its width, and whether it holds text. The first says what a row
/// is about, and the last has the answer. Those between may be removed.
pub type Layout = &'static [(&'static str, u32, bool)];

pub const LIST: Layout =
    &[("Source value", 36, true), ("Rows", 10, false), ("Suggestion", 28, true), ("Map to", 28, true)];
pub const FLAGS: Layout = &[("Flag", 36, true), ("Value", 12, true)];

pub struct Sheet {
    pub name: String,
    grid: Grid,
    /// Where each column of the layout is.
    pub columns: Vec<Option<u32>>,
    pub subject: u32,
    pub answer: u32,
    /// From below the headings to the last row that has anything.
    pub rows: Range<u32>,
}

impl Sheet {
    /// One that is missing or blank is made.
    pub fn open(editor: &mut Editor, name: &str, layout: Layout) -> Result<Self> {
        let name = sheet_name(name);
        let mut grid = editor.cells(&name)?;
        grid.retain(|_, cell| cell.kind != Kind::Blank);
        let Some(&(last, _)) = grid.keys().next_back() else {
            editor.head(&name, layout, false)?;
            let count = layout.len() as u32;
            return Ok(Self {
                name,
                grid,
                columns: (0..count).map(Some).collect(),
                subject: 0,
                answer: count - 1,
                rows: 1..1,
            });
        };
        let headed = |row: u32, title: &str| -> Vec<u32> {
            let cells = grid.range((row, 0)..(row + 1, 0)).filter(|(_, cell)| folded(&cell.text) == folded(title));
            cells.map(|((_, column), _)| *column).collect()
        };
        let [subject, answer] = [layout[0].0, layout[layout.len() - 1].0];
        let mut rows = grid.iter().filter(|(_, cell)| folded(&cell.text) == folded(subject)).map(|((row, _), _)| *row);
        let top = rows.find(|row| !headed(*row, answer).is_empty());
        match top.map(|top| (top, headed(top, subject), headed(top, answer))) {
            Some((top, subject, answer)) if subject.len() + answer.len() == 2 => {
                let columns = layout.iter().map(|(title, ..)| headed(top, title).first().copied()).collect();
                Ok(Self { name, grid, columns, subject: subject[0], answer: answer[0], rows: top + 1..last + 1 })
            }
            _ => Err(Error::waiting(format!(
                "the sheet {name:?} needs one column headed {subject:?} and one headed {answer:?}"
            ))
            .hint("put the headings back; or rename the sheet, and the next run makes a new one")),
        }
    }

    pub fn cell(&self, at: At) -> Option<&Typed> {
        self.grid.get(&at)
    }

    /// Each row that is about something, with what that is and its answer.
    pub fn answers(&self) -> impl Iterator<Item = (u32, &Typed, Option<&Typed>)> {
        let cells = self.grid.range((self.rows.start, 0)..).filter(|((_, column), _)| *column == self.subject);
        cells.map(|((row, _), subject)| (*row, subject, self.cell((*row, self.answer))))
    }

    pub fn append(&mut self) -> u32 {
        self.rows.end += 1;
        self.rows.end - 1
    }

    /// Says what is wrong with a row's answer.
    pub fn fault(&self, row: u32, why: &str) -> String {
        format!("sheet {:?}, cell {}: {why}", self.name, cell_name((row, self.answer)))
    }

    /// Adds a row's answer to those that other rows have given for the same subject.
    pub fn agree<T: PartialEq>(&self, known: &mut Option<Answer<T>>, row: u32, answer: Result<T, String>) {
        let next = match (known.take(), answer) {
            (Some(Err(fault)), _) => Err(fault),
            (_, Err(why)) => Err(self.fault(row, &why)),
            (Some(Ok((first, earlier))), Ok(answer)) if earlier != answer => {
                let other = cell_name((first, self.answer));
                Err(self.fault(row, &format!("it disagrees with {other}, which is about the same; clear one of them")))
            }
            (_, Ok(answer)) => Ok((row, answer)),
        };
        *known = Some(next);
    }
}

/// With its row, or else what is wrong with it.
pub type Answer<T> = Result<(u32, T), String>;
