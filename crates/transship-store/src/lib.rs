//! What transship keeps for itself. All rows and secrets here are encrypted.

mod archive;
mod backup;
mod data_keys;
mod database;
mod disk;
mod history;
mod home;
pub mod http;
mod journal;
mod key;
mod kms;
mod lease;
mod lock;
mod memory;
mod options;
pub mod records;
mod rejects;
mod ring;
mod schema;
mod secrets;
mod spool;
mod state;
mod streams;
mod table;
mod vault;

pub use history::{Begun, RunRecord};
pub use home::StatePlace;
pub use key::Keys;
pub use lease::{Holding, Lease, POLL};
pub use lock::Lock;
pub use options::{KeyOptions, MasterKeyOptions, SecretsOptions, VaultOptions};
pub use rejects::{KeptReject, NewReject};
pub use spool::EncryptedSpool;
pub use state::State;
pub use streams::{ColumnChange, StreamId, StreamRecord};
