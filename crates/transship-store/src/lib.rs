//! What transship keeps for itself. All rows and secrets here are encrypted.

mod history;
mod key;
mod rejects;
mod secrets;
mod spool;
mod state;
mod streams;

pub use history::{Begun, RunRecord};
pub use key::Keys;
pub use rejects::{KeptReject, NewReject};
pub use spool::EncryptedSpool;
pub use state::State;
pub use streams::{ColumnChange, StreamId, StreamRecord};
