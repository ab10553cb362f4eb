//! What is running and what is due, in all the environments of one state. Nothing here needs a key.

mod jobs;
mod pipelines;
mod sealed;

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::path::PathBuf;

use transship_core::Result;

pub use self::jobs::{Conclusion, Heard, JobRecord, JobStatus, NewJob};
pub use self::pipelines::PipelineRecord;
use crate::database::{Database, params};
use crate::home::MARK;
use crate::state::lock_path;
use crate::{ServerState, State, StatePlace};

pub struct Board {
    pub(crate) database: Database,
    locks: PathBuf,
}

impl State {
    pub fn board(&self) -> Board {
        Board { database: self.database.clone(), locks: self.locks() }
    }
}

impl Board {
    /// In milliseconds from 1970, by the database's clock, which all servers share.
    pub fn now(&self) -> Result<i64> {
        self.database.value("select @now", &[]).map(Option::unwrap_or_default)
    }

    /// The names of those that were added in the console.
    pub fn added_environments(&self) -> Result<HashSet<String>> {
        self.database.rows("select environment from @environments", &[], |row| row.get(0)).map(HashSet::from_iter)
    }

    /// Whether any process, from a shell or a server, has the pipeline's lock.
    pub fn is_running(&self, environment: &str, pipeline: &str) -> Result<bool> {
        if self.database.is_shared() {
            let query = "select 1 from @leases where environment = ?1 and kin = ?2 and expires > @now limit 1";
            return Ok(self
                .database
                .value::<i64>(query, params![environment, format!("pipeline {pipeline}")])?
                .is_some());
        }
        let file = File::open(lock_path(&self.locks, &[environment, pipeline]));
        Ok(file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))))
    }
}

impl ServerState {
    pub fn board(&self) -> Result<Board> {
        Ok(Board { database: self.database()?, locks: self.place.locks(&self.working_folder) })
    }

    pub fn is_at(&self, place: &StatePlace) -> bool {
        match (&self.place, place) {
            (StatePlace::Server(own), StatePlace::Server(other)) => own.url.expose() == other.url.expose(),
            (own, other) => own.file(&self.working_folder) == other.file(&self.working_folder),
        }
    }

    /// Whether the environment's store and records are in another server's project folder.
    pub fn has_other_home(&self, board: &Board, environment: &str) -> Result<bool> {
        let own = std::fs::read_to_string(self.working_folder.join(MARK)).unwrap_or_default();
        let query = "select 1 from @homes where environment = ?1 and mark <> ?2";
        Ok(board.database.is_shared() && board.database.value::<i64>(query, params![environment, own])?.is_some())
    }

    /// Gives a SQLite file a write-ahead log, so that pages can read while a run writes. It also empties that log,
    /// unless it is in use, so that what was deleted does not linger there.
    pub fn tend_file(&self) -> Result<()> {
        let (database, tend) = (self.database()?, "pragma journal_mode = wal; pragma wal_checkpoint(truncate)");
        if database.is_shared() {
            return Ok(());
        }
        database.with(|link| link.script(&format!("pragma busy_timeout = 20; {tend}")))
    }
}
