//! The stated limits. Past them input is refused.

use crate::{Error, Result};

/// The longest row of a text format.
pub const ROW_BYTES: usize = 128 << 20;
/// About the most that the messages of one poll may weigh.
pub const POLL_BYTES: usize = 8 << 20;
/// The most columns in a stream.
pub const COLUMNS: usize = 10_000;
/// The deepest nesting of a JSON value.
pub const NESTING: usize = 200;

pub fn check_columns(count: usize) -> Result<()> {
    if count <= COLUMNS {
        return Ok(());
    }
    Err(Error::data(format!("there are more than {COLUMNS} columns, which is the limit"))
        .hint("check that the file is a table with one row per line, or cut it into narrower ones"))
}
