//! Recorded Singer messages. One file holds several streams.

mod index;
mod line;
mod message;
mod schema;
mod write;

pub use index::Recording;
pub use line::{Line, LineReader, Message, Verdict, prune, quote_non_finite};
pub(crate) use message::{Filter, Taken, Unwrapper};
pub(crate) use write::announced;
pub use write::{Messages, json_schema, record_start, state_message};
