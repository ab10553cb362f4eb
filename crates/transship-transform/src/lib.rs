//! Batch to batch.

mod align;
mod cast;
mod columns;
pub mod fingerprint;
pub mod nested;
mod ordinal;
pub mod patch;
pub mod protect;
mod select;
mod spelling;

pub use align::Aligner;
pub use cast::cast;
pub use columns::{Column, ColumnOptions, ColumnRule, ColumnRules, Columns};
pub use ordinal::{Line, Ordinal, ordinals, rank};
pub use select::{Paths, Patterns};
pub use spelling::in_percents;
