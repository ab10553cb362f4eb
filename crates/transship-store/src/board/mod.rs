//! What is running and what is due, in all the environments of one state. Nothing here needs a key.

mod jobs;
mod pipelines;
mod sealed;

use std::fs::{File, TryLockError};
use std::path::PathBuf;

use transship_core::Result;

pub use self::jobs::{Conclusion, Heard, JobRecord, JobStatus, NewJob};
pub use self::pipelines::PipelineRecord;
use crate::State;
use crate::database::{Database, params};
use crate::state::lock_path;

pub struct Board {
    pub(crate) database: Database,
    pub(crate) locks: PathBuf,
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

    /// Whether any process, from a shell or a server, has the pipeline's lock.
    pub fn is_running(&self, environment: &str, pipeline: &str) -> Result<bool> {
        if self.database.is_shared() {
            let query = "select 1 from @leases where environment = ?1 and kin = ?2 and expires > @now limit 1";
            return Ok(self.database.value::<i64>(query, params![environment, format!("pipeline {pipeline}")])?.is_some());
        }
        let file = File::open(lock_path(&self.locks, &[environment, pipeline]));
        Ok(file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))))
    }

    /// Lets pages read a SQLite state while a run writes to it. The file remembers this.
    pub fn favour_readers(&self) -> Result<()> {
        match self.database.is_shared() {
            true => Ok(()),
            false => self.database.value::<String>("pragma journal_mode = wal", &[]).map(drop),
        }
    }
}
