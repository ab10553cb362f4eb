//! Recorded Singer messages. One file holds several streams.

mod index;
mod message;
mod schema;
mod write;

pub use index::Recording;
pub(crate) use message::{Filter, Taken, Unwrapper};
pub use write::{Messages, json_schema, state_message};
