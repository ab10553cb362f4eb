//! What transship keeps for itself. All rows and secrets here are encrypted.

mod history;
mod key;
mod secrets;
mod spool;
mod state;

pub use history::{Begun, RunRecord};
pub use key::Keys;
pub use spool::EncryptedSpool;
pub use state::State;
