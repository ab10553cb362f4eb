//! What text formats share: decoding, blocks, splits, and types that settle.

mod bad;
mod barren;
mod declared;
mod file;
mod reading;

pub(crate) use bad::{bad_row, unread};
pub(crate) use barren::Barren;
pub(crate) use declared::{Declared, unfit};
pub use file::Encoding;
pub(crate) use file::{Block, End, TextFile};
pub(crate) use reading::{RowSyntax, TextReading, Verdict, cut, may_be_cut};

/// A batch is emitted once it has come from this many bytes.
pub const BATCH_BYTES: usize = 1 << 20;

/// The most rows in a batch. Nulls take room too, so it shrinks as the columns grow.
pub fn batch_rows(columns: usize) -> usize {
    ((1 << 19) / columns.max(1)).clamp(16, 1 << 15)
}
