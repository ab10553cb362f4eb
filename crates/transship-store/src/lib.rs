//! What transship keeps for itself. All rows and secrets here are encrypted.

mod archive;
mod backup;
mod data_keys;
mod database;
mod disk;
mod history;
pub mod http;
mod journal;
mod key;
mod kms;
mod lock;
mod memory;
mod options;
pub mod records;
mod rejects;
mod ring;
mod secrets;
mod spool;
mod state;
mod streams;
mod table;
mod vault;

pub use history::{Begun, RunRecord};
pub use key::Keys;
pub use options::{KeyOptions, MasterKeyOptions, SecretsOptions, VaultOptions};
pub use rejects::{KeptReject, NewReject};
pub use spool::EncryptedSpool;
pub use state::State;
pub use streams::{ColumnChange, StreamId, StreamRecord};
