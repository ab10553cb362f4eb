//! A project's state: one SQLite file in its working folder.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use transship_core::{Error, Place, Result, id};

use crate::Keys;

/// The state's format is the number of these that it has had. A release may only add to them.
const MIGRATIONS: [&str; 2] = [include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];

/// One environment's view of the state.
pub struct State {
    database: Mutex<Connection>,
    pub(crate) environment: String,
    pub(crate) keys: Arc<Keys>,
    path: PathBuf,
}

impl State {
    /// Fails if the master key is not the one that the state was sealed with.
    pub fn open(folder: &Path, environment: &str, keys: Arc<Keys>) -> Result<Self> {
        let prepare = || fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(".gitignore"), "*\n"));
        prepare().map_err(|cause| Error::io("create", folder.display(), cause))?;
        let path = folder.join("state.sqlite");
        let database = Connection::open(&path).map_err(|cause| failed(&path, &cause))?;
        let state = Self { database: Mutex::new(database), environment: environment.to_owned(), keys, path };
        state.migrate()?;
        state.check_master_key()?;
        Ok(state)
    }

    fn migrate(&self) -> Result<()> {
        let version =
            || self.run(|database| database.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)));
        if version()? as usize == MIGRATIONS.len() {
            return Ok(());
        }
        self.run(|database| database.execute_batch("begin immediate"))?;
        let Some(missing) = MIGRATIONS.get(version()? as usize..) else {
            return Err(Error::usage(format!("{} was written by a later release of transship", self.path.display()))
                .hint("upgrade transship"));
        };
        let finish = format!("pragma user_version = {}; commit", MIGRATIONS.len());
        self.run(|database| database.execute_batch(&(missing.concat() + &finish)))
    }

    pub(crate) fn run<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.database.lock()).map_err(|cause| failed(&self.path, &cause))
    }

    /// Holds the files that the environment keeps for itself.
    pub fn folder(&self) -> PathBuf {
        self.path.with_file_name("environments").join(id::digest(&self.environment))
    }

    /// Tells this project from another whose pipelines have the same names.
    pub fn project_id(&self) -> Result<String> {
        self.run(|database| database.query_row("select id from project", [], |row| row.get(0)))
    }

    /// Forgets the environment's secrets, data key and runs, and overwrites them in the file.
    pub fn erase(&self) -> Result<()> {
        self.run(|database| {
            database.pragma_update(None, "secure_delete", true)?;
            let transaction = database.unchecked_transaction()?;

            for table in ["open_steps", "runs", "streams", "schema_changes", "rejects", "secrets", "data_keys"] {
                transaction.execute(&format!("delete from {table} where environment = ?"), [&self.environment])?;
            }
            transaction.commit()
        })
    }

    /// Keeps other runs of the pipeline out of this environment, until the file is dropped or the process dies.
    pub fn lock(&self, pipeline: &str) -> Result<File> {
        let path =
            self.path.with_file_name(format!("lock-{}", id::digest(&format!("{:?}", [&self.environment, pipeline]))));
        let file = File::create(&path).map_err(|cause| Error::io("create", path.display(), cause))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => {
                Err(Error::system(format!("the pipeline {pipeline:?} is running already"))
                    .hint("wait until that run ends"))
            }
            Err(TryLockError::Error(cause)) => Err(Error::io("lock", path.display(), cause)),
        }
    }
}

fn failed(path: &Path, cause: &rusqlite::Error) -> Error {
    Error::system(format!("the state cannot be used: {cause}")).at(Place::source(path.display()))
}
