//! Delimited and fixed-width text, as people really save it.

mod evidence;
mod fixed;
mod footer;
mod layout;
mod options;
mod read;
mod rows;
mod ruler;
mod screen;
mod tokens;
mod trial;
mod write;

pub use evidence::looks_typed;
pub use fixed::{FixedOptions, open_fixed};
pub(crate) use footer::{Grid, is_total, notes};
pub use layout::Layout;
pub use options::{CsvOptions, DecimalMark, Delimiter, Quote};
pub use read::{layout, open};
pub(crate) use trial::find_header;
pub(crate) use write::{header, rows};
