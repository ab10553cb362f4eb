//! The reconciliation as a workbook: a summary, the differences, and each record's new id.

use std::path::{Path, PathBuf};

use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};
use tempfile::NamedTempFile;
use transship_core::{Error, Result};

use super::reconciliation::{DIFFERENCE_HEADS, Reconciliation, SUMMARY_HEADS};

const SHEET_ROWS: u32 = 1 << 20;
const CELL_CHARACTERS: usize = 16_000;

/// Records are streamed to the file. It takes its name when it is finished.
pub struct Book {
    book: Workbook,
    draft: NamedTempFile,
    path: PathBuf,
    /// How many sheets of records there are, and how many rows the last has.
    sheets: usize,
    rows: u32,
}

fn heads(sheet: &mut Worksheet, row: u32, names: &[&str]) -> Result<(), XlsxError> {
    for (name, column) in names.iter().zip(0..) {
        sheet.set_column_width(column, if *name == "Cause" { 100 } else { 24 })?;
    }
    sheet.write_row_with_format(row, 0, names.iter().copied(), &Format::new().set_bold()).map(drop)
}

fn texts(sheet: &mut Worksheet, (row, column): (u32, u16), cells: &[&str]) -> Result<(), XlsxError> {
    let cells = cells.iter().map(|text| text.chars().take(CELL_CHARACTERS).collect::<String>());
    sheet.write_row(row, column, cells).map(drop)
}

impl Book {
    pub fn new(path: &Path) -> Result<Self> {
        let folder = transship_connectors::files::parent(path);
        let begin = || -> Result<Self, XlsxError> {
            std::fs::create_dir_all(folder)?;
            let (mut book, draft) = (Workbook::new(), NamedTempFile::new_in(folder)?);
            book.set_zip_compression_level(2).save_to_writer_start(draft.reopen()?)?;
            for name in ["Summary", "Differences"] {
                book.add_worksheet().set_name(name)?;
            }
            Ok(Self { book, draft, path: path.to_owned(), sheets: 0, rows: SHEET_ROWS })
        };
        begin().map_err(|cause| failed(path, cause))
    }

    /// A stream, a key and an id.
    pub fn add_record(&mut self, cells: [&str; 3]) -> Result<()> {
        let mut add = || {
            if self.rows == SHEET_ROWS {
                (self.sheets, self.rows) = (self.sheets + 1, 1);
                let name = if self.sheets == 1 { "Records".to_owned() } else { format!("Records {}", self.sheets) };
                let sheet = self.book.add_worksheet_with_streaming()?.set_name(name)?.set_freeze_panes(1, 0)?;
                heads(sheet, 0, &DIFFERENCE_HEADS[..3])?;
            }
            self.rows += 1;
            texts(self.book.worksheet_from_index(self.sheets + 1)?, (self.rows - 1, 0), &cells)
        };
        add().map_err(|cause| failed(&self.path, cause))
    }

    pub fn finish(mut self, facts: &[(&str, &str)], found: &Reconciliation) -> Result<()> {
        let mut fill = || {
            let (summary, first) = (self.book.worksheet_from_index(0)?, found.streams.len() as u32 + 2);
            heads(summary, 0, &SUMMARY_HEADS)?;
            for (stream, row) in found.streams.iter().zip(1..) {
                let (counts, words) = stream.summary();
                texts(summary, (row, 0), &[&stream.name])?;
                summary.write_row(row, 1, counts.map(|count| count as f64))?;
                texts(summary, (row, 6), &words)?;
            }
            facts.iter().zip(first..).try_for_each(|((name, value), row)| texts(summary, (row, 0), &[name, value]))?;
            let differences = self.book.worksheet_from_index(1)?.set_freeze_panes(1, 0)?;
            heads(differences, 0, &DIFFERENCE_HEADS)?;
            found.differences.iter().zip(1..).try_for_each(|(own, row)| texts(differences, (row, 0), &own.cells()))?;
            self.book.save_to_writer_finish()
        };
        fill().map_err(|cause| failed(&self.path, cause))?;
        self.draft.persist(&self.path).map(drop).map_err(|cause| Error::io("write", self.path.display(), cause.error))
    }
}

fn failed(path: &Path, cause: XlsxError) -> Error {
    match cause {
        XlsxError::IoError(cause) => Error::io("write", path.display(), cause),
        other => Error::system(format!("cannot write {}: {other}", path.display())),
    }
}
