//! Excel workbooks: each sheet is a table of cells that have kinds of their own.

mod ahead;
mod archive;
mod book;
mod cell;
mod edit;
mod header;
mod read;
mod rows;
mod scan;
mod serial;
mod table;
mod tail;
mod write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use book::{Sheet, Shelf};
pub use cell::Kind;
pub use edit::{At, Content, Editor, Grid, Page, Typed, cell_name};
pub use read::open;
pub use write::sheet_name;
pub(crate) use write::{Cells, SheetWriter, prepare};

/// How workbooks are read and written.
#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct XlsxOptions {
    /// The one sheet to read, even if it is hidden, or the name of the sheet that is written.
    pub sheet: Option<String>,
    /// Whether a row names the columns. Without one they are `column_1`, `column_2` and so on. Reading only.
    pub header: bool,
    /// How many rows stand above the header, blank ones included, if that is not to be found from the sheet.
    pub skip_lines: Option<usize>,
    /// How many rows of notes stand below the table, not counting blank ones. 0 keeps what looks like one.
    pub skip_footer: Option<usize>,
    /// Texts and errors that mean null, such as `#N/A`. An empty cell always does.
    pub nulls: Vec<String>,
    /// Whether every cell of a merged range below the header has its value. Otherwise only the first has.
    pub fill_merged: bool,
}

impl Default for XlsxOptions {
    fn default() -> Self {
        Self { sheet: None, header: true, skip_lines: None, skip_footer: None, nulls: Vec::new(), fill_merged: false }
    }
}
