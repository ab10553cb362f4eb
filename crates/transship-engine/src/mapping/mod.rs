//! `map`: values that people translate in a workbook.

mod choices;
mod counts;
mod drop_down;
mod edit;
mod exchange;
mod flags;
mod label;
mod list;
mod options;
mod sheet;
mod survey;
mod translate;
mod values;
mod workbook;

pub use self::edit::Edit;
pub(crate) use self::options::{Allowed, AllowedRows, ListOptions};
pub(crate) use self::survey::add;
pub(crate) use self::values::as_written;
pub(crate) use self::workbook::Definition;
pub use self::workbook::{Entry, ListSheet, Mappings};

/// The most values in one list, on either side.
const MOST_VALUES: usize = 20_000;
/// So many values or wrong cells of a list are named in a message.
const SHOWN: usize = 8;

/// The sheets that no list can be named after.
pub(crate) const OWN_SHEETS: [&str; 3] = [flags::SHEET, drop_down::SHEET, exchange::SHEET];

fn unmapped(count: usize) -> String {
    if count == 1 { "1 value is unmapped".to_owned() } else { format!("{count} values are unmapped") }
}
