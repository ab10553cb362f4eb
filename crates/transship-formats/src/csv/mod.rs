//! Delimited text, as people really save it.

mod evidence;
mod footer;
mod layout;
mod options;
mod read;
mod rows;
mod screen;
mod tokens;
mod trial;
mod write;

pub use evidence::looks_typed;
pub use layout::Layout;
pub use options::{CsvOptions, DecimalMark, Delimiter, Quote};
pub use read::{layout, open};
pub(crate) use write::{header, rows};
