//! Batch to batch.

mod align;
mod cast;
mod select;

pub use align::Aligner;
pub use cast::cast;
pub use select::Patterns;
