//! What the server keeps for the whole project: who may use it, and with what.

mod accounts;
mod credentials;
mod grant;

use std::path::PathBuf;

use transship_core::Result;

pub use self::accounts::{Account, AccountChange};
pub use self::credentials::{Credential, CredentialKind};
pub use self::grant::{Grant, Role};
use crate::database::Database;
use crate::{State, StatePlace};

/// The project's state, of no environment. It holds no lock, so a backup, a restore or an erase can go on beside it.
#[derive(Clone)]
pub struct ServerState {
    pub(crate) place: StatePlace,
    pub(crate) working_folder: PathBuf,
    /// A file is opened anew each time, since a restore replaces it.
    shared: Option<Database>,
}

impl State {
    pub fn for_server(&self) -> ServerState {
        ServerState {
            place: self.place.clone(),
            working_folder: self.working_folder.clone(),
            shared: self.is_shared().then(|| self.database.clone()),
        }
    }
}

impl ServerState {
    pub(crate) fn database(&self) -> Result<Database> {
        self.shared.clone().map_or_else(|| self.place.connect(&self.working_folder), Ok)
    }
}
