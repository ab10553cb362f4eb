//! What transship keeps for itself. All rows here are encrypted.

mod key;
mod spool;

pub use key::Keys;
pub use spool::EncryptedSpool;
