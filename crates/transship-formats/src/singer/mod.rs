//! Recorded Singer messages. One file holds several streams.

mod index;
mod message;
mod schema;

pub use index::Recording;
pub(crate) use message::{Filter, Taken, Unwrapper};
