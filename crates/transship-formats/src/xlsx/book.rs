//! Lists a workbook's sheets, and keeps the last workbook open for its next sheet.

use std::io::Read;
use std::sync::Arc;

use calamine::{Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use parking_lot::Mutex;
use transship_core::{Error, Place, Result};

use super::archive::Archive;
use super::scan::Findings;
use crate::Input;
use crate::blocks::Blocks;

/// How files start that are in Office's older container, as .xls files and encrypted workbooks are.
const COMPOUND_FILE: [u8; 8] = [0xd0, 0xcf, 0x11, 0xe0, 0xa1, 0xb1, 0x1a, 0xe1];

/// Holds one open workbook, whose shared texts are slow to load and large to keep.
#[derive(Clone, Default)]
pub struct Shelf(Arc<Mutex<Option<Shelved>>>);

type Shelved = (Arc<Blocks>, Xlsx<Blocks>);

#[derive(Clone)]
pub struct Sheet {
    pub name: String,
    pub is_hidden: bool,
    pub(super) findings: Arc<Findings>,
    pub(super) file: Arc<Blocks>,
    shelf: Shelf,
}

fn refuse_other_kinds(file: &Blocks, input: &Input) -> Result<()> {
    let mut start = Vec::new();
    file.clone().take(8).read_to_end(&mut start).map_err(|cause| file.damaged(cause))?;
    let error = match () {
        () if input.format.compression.is_some() => {
            Error::usage("a workbook cannot be read while it is compressed").hint("unpack it first")
        }
        () if start != COMPOUND_FILE => return Ok(()),
        () if matches!(Xlsx::new(file.clone()), Err(XlsxError::Password)) => {
            Error::data("the workbook is encrypted").hint("open it, and save a copy without a password")
        }
        () => Error::data("the file is in the old .xls format, or encrypted")
            .hint("open it, and save it as an Excel workbook (.xlsx) without a password"),
    };
    Err(error.at(Place::source(&file.name)))
}

impl Shelf {
    fn lend<T>(&self, file: &Arc<Blocks>, job: impl FnOnce(&mut Xlsx<Blocks>) -> Result<T>) -> Result<T> {
        let shelved = self.0.lock().take().filter(|(shelved, _)| Arc::ptr_eq(shelved, file));
        let open = || Xlsx::new(Blocks::clone(file)).map_err(|cause| file.damaged(cause));
        let mut book = shelved.map_or_else(open, |(_, book)| Ok(book))?;
        let outcome = job(&mut book);
        *self.0.lock() = Some((file.clone(), book));
        outcome
    }

    /// The sheets that have cells, and not those of charts or macros.
    pub fn sheets(&self, input: &Input) -> Result<Vec<Sheet>> {
        let file = Arc::new(Blocks::new(&input.name, input.bytes.clone()));
        refuse_other_kinds(&file, input)?;
        let findings = Archive::open(&file)?.sheets()?;
        let listed = self.lend(&file, |book| Ok(book.sheets_metadata().to_vec()))?;
        if listed.len() != findings.len() || listed.is_empty() {
            return Err(file.damaged("its sheets cannot be listed"));
        }
        let sheet = |(sheet, findings): (calamine::Sheet, Findings)| Sheet {
            name: sheet.name,
            is_hidden: sheet.visible != SheetVisible::Visible,
            findings: Arc::new(findings),
            file: file.clone(),
            shelf: self.clone(),
        };
        Ok(listed.into_iter().zip(findings).filter(|(sheet, _)| sheet.typ == SheetType::WorkSheet).map(sheet).collect())
    }
}

impl Sheet {
    pub fn is_empty(&self) -> bool {
        !self.findings.has_values
    }

    /// About the bytes that it would take as CSV.
    pub fn weight(&self) -> u64 {
        self.findings.bytes / 4
    }

    /// As messages show it.
    pub(super) fn shown(&self) -> String {
        format!("{}, sheet {:?}", self.file.name, self.name)
    }

    pub(super) fn place(&self, row: u32) -> Place {
        Place::row(self.shown(), row.into())
    }

    pub(super) fn with_book<T>(&self, job: impl FnOnce(&mut Xlsx<Blocks>) -> Result<T>) -> Result<T> {
        self.shelf.lend(&self.file, job)
    }
}
