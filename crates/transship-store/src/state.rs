//! A project's state: one SQLite file in its working folder.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use rusqlite::Connection;
use transship_core::{DataKey, Error, Result, id};

use crate::database::Database;
use crate::table::KeptTable;
use crate::vault::Fields;
use crate::{Keys, disk, lock};

pub(crate) const FILE: &str = "state.sqlite";
pub(crate) const ENVIRONMENTS: &str = "environments";
/// Held by every command that has the state open.
pub(crate) const SHARED_LOCK: &str = "lock";

/// The state's format is the number of these that it has had. A release may only add to them.
const MIGRATIONS: [&str; 5] = [
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
];

/// One environment's view of the state.
pub struct State {
    pub(crate) database: Database,
    /// The tables that are open, by their veiled names.
    pub(crate) tables: Mutex<HashMap<String, Weak<KeptTable>>>,
    pub(crate) environment: String,
    pub(crate) keys: Arc<Keys>,
    pub(crate) path: PathBuf,
    pub(crate) data_key: OnceLock<DataKey>,
    pub(crate) vault_fields: OnceLock<Result<Fields>>,
    /// Keeps a restore out.
    pub(crate) project_lock: File,
    /// Keeps an erase out.
    environment_lock: File,
}

impl State {
    /// Fails if the master key is not the one that the state was sealed with.
    pub fn open(folder: &Path, environment: &str, keys: Arc<Keys>) -> Result<Self> {
        let state = Self::open_sealed(folder, environment, keys)?;
        state.check_master_key().map(|()| state)
    }

    /// Leaves the master key untried until it is needed.
    pub fn open_sealed(folder: &Path, environment: &str, keys: Arc<Keys>) -> Result<Self> {
        let prepare = || fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(".gitignore"), "*\n"));
        prepare().map_err(|cause| Error::io("create", folder.display(), cause))?;
        let (path, project_lock) = (folder.join(FILE), lock::shared(&folder.join(SHARED_LOCK))?);
        let state = Self {
            environment_lock: lock::shared(&lock_path(&path, &[environment]))?,
            project_lock,
            database: Database::open(&path)?,
            tables: Mutex::default(),
            environment: environment.to_owned(),
            keys,
            path,
            data_key: OnceLock::new(),
            vault_fields: OnceLock::new(),
        };
        // What is deleted or replaced is overwritten in the file.
        state.run(|database| database.pragma_update(None, "secure_delete", true))?;
        state.migrate().map(|()| state)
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
        let id = self.folder_identity().filter(|_| missing.len() == MIGRATIONS.len());
        let naming = id.map(|id| format!("update project set id = '{id}';")).unwrap_or_default();
        let finish = format!("{naming} pragma user_version = {}; commit", MIGRATIONS.len());
        self.run(|database| database.execute_batch(&(missing.concat() + &finish)))
    }

    /// A new state's id, so that one that is made again in the same project folder finds its positions in destinations.
    /// The folder's birth time tells it from one of the same name on another machine.
    fn folder_identity(&self) -> Option<String> {
        let project = self.project_folder().canonicalize().ok()?;
        let born = project.metadata().ok()?.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos();
        (born > 0).then(|| id::digest(&format!("{} {born}", project.display())))
    }

    pub(crate) fn run<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.database.run(work)
    }

    pub fn environment(&self) -> &str {
        &self.environment
    }

    /// Holds the files that the environment keeps for itself.
    pub fn folder(&self) -> PathBuf {
        self.path.with_file_name(ENVIRONMENTS).join(id::digest(&self.environment))
    }

    pub fn project_folder(&self) -> PathBuf {
        disk::folder_of(disk::folder_of(&self.path)).to_owned()
    }

    /// Tells this project from another whose pipelines have the same names.
    pub fn project_id(&self) -> Result<String> {
        self.run(|database| database.query_row("select id from project", [], |row| row.get(0)))
    }

    /// Whether the environment has a data key or has been run.
    pub fn is_used(&self) -> Result<bool> {
        let query = "select ? in (select environment from data_keys union select environment from runs)";
        self.run(|database| database.query_row(query, [&self.environment], |row| row.get(0)))
    }

    /// No other command can use the environment while the file is held.
    pub fn keep_others_out(&self) -> Result<File> {
        let path = lock_path(&self.path, &[&self.environment]);
        lock::upgrade(
            &self.environment_lock,
            &path,
            &format!("a command is running in the environment {}", self.environment),
        )
    }

    /// Forgets all that the environment has, and removes its files. The key goes first, so what is left is unreadable.
    pub fn erase(&self) -> Result<()> {
        let _lock = self.keep_others_out()?;
        let tables = "select t.name from sqlite_schema t, pragma_table_info(t.name) c where t.type = 'table' and c.name = 'environment'";
        self.run(|database| {
            let tables: Vec<String> =
                database.prepare(tables)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
            let transaction = database.unchecked_transaction()?;
            for table in tables {
                transaction.execute(&format!("delete from {table} where environment = ?"), [&self.environment])?;
            }
            transaction.commit()
        })?;
        [self.folder(), self.journals()].iter().try_for_each(|folder| {
            disk::absent_is_fine(fs::remove_dir_all(folder))
                .map_err(|cause| Error::io("remove", folder.display(), cause))
        })
    }

    /// Keeps other runs of the pipeline out of this environment, until the file is dropped or the process dies.
    pub fn lock(&self, pipeline: &str) -> Result<File> {
        let path = lock_path(&self.path, &[&self.environment, pipeline]);
        lock::alone(&path, &format!("the pipeline {pipeline:?} is running already"))
    }
}

fn lock_path(state: &Path, names: &[&str]) -> PathBuf {
    state.with_file_name(format!("lock-{}", id::digest(&format!("{names:?}"))))
}
