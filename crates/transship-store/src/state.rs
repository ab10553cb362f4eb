//! A project's state: a database, and the files that stay in its working folder.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use transship_core::{DataKey, Error, Result, id};

use crate::database::{Database, params};
use crate::lock::{self, Lock};
use crate::table::KeptTable;
use crate::vault::Fields;
use crate::{Keys, Lease, StatePlace, disk, schema};

pub(crate) const FILE: &str = "state.sqlite";
pub(crate) const ENVIRONMENTS: &str = "environments";
/// Held by every command that has the state open.
pub(crate) const SHARED_LOCK: &str = "lock";

/// One environment's view of the state.
pub struct State {
    pub(crate) database: Database,
    /// The tables that are open, by their veiled names.
    pub(crate) tables: Mutex<HashMap<String, Weak<KeptTable>>>,
    /// The turns that this process has, by pipeline and step.
    pub(crate) turns: Mutex<HashMap<(String, String), Weak<Lease>>>,
    pub(crate) environment: String,
    pub(crate) keys: Arc<Keys>,
    pub(crate) place: StatePlace,
    pub(crate) working_folder: PathBuf,
    /// Set once this folder is known to have the store and records.
    pub(crate) is_home: OnceLock<()>,
    pub(crate) data_key: OnceLock<DataKey>,
    pub(crate) vault_fields: OnceLock<Result<Fields>>,
    /// Keeps a restore out.
    pub(crate) project_lock: File,
    /// Keeps an erase out.
    environment_lock: File,
}

impl State {
    /// The state in a working folder. Fails if the master key is not the one that it was sealed with.
    pub fn open(folder: &Path, environment: &str, keys: Arc<Keys>) -> Result<Self> {
        Self::open_at(&StatePlace::Project, folder, environment, keys)
    }

    /// Likewise for a state that may be kept elsewhere.
    pub fn open_at(place: &StatePlace, folder: &Path, environment: &str, keys: Arc<Keys>) -> Result<Self> {
        let state = Self::open_sealed(place, folder, environment, keys)?;
        state.check_master_key().map(|()| state)
    }

    /// Leaves the master key untried until it is needed.
    pub fn open_sealed(place: &StatePlace, folder: &Path, environment: &str, keys: Arc<Keys>) -> Result<Self> {
        let prepare = || fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(".gitignore"), "*\n"));
        prepare().map_err(|cause| Error::io("create", folder.display(), cause))?;
        let locks = place.locks(folder);
        fs::create_dir_all(&locks).map_err(|cause| Error::io("create", locks.display(), cause))?;
        let state = Self {
            project_lock: lock::shared(&locks.join(SHARED_LOCK))?,
            environment_lock: lock::shared(&lock_path(&locks, &[environment]))?,
            database: place.connect(folder)?,
            tables: Mutex::default(),
            turns: Mutex::default(),
            environment: environment.to_owned(),
            keys,
            place: place.clone(),
            working_folder: folder.to_owned(),
            is_home: OnceLock::new(),
            data_key: OnceLock::new(),
            vault_fields: OnceLock::new(),
        };
        schema::migrate(&state.database, || state.folder_identity()).map(|()| state)
    }

    /// A new state's id, so that one that is made again in the same project folder finds its positions in destinations.
    /// The folder's birth time tells it from one of the same name on another machine.
    fn folder_identity(&self) -> Option<String> {
        let project = self.project_folder().canonicalize().ok()?;
        let born = project.metadata().ok()?.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos();
        (born > 0).then(|| id::digest(&format!("{} {born}", project.display())))
    }

    pub fn environment(&self) -> &str {
        &self.environment
    }

    /// Whether instances on several machines may be using it.
    pub fn is_shared(&self) -> bool {
        self.database.is_shared()
    }

    /// Holds the files that the environment keeps for itself.
    pub fn folder(&self) -> PathBuf {
        self.working_folder.join(ENVIRONMENTS).join(id::digest(&self.environment))
    }

    pub fn project_folder(&self) -> PathBuf {
        disk::folder_of(&self.working_folder).to_owned()
    }

    pub(crate) fn locks(&self) -> PathBuf {
        self.place.locks(&self.working_folder)
    }

    /// Tells this project from another whose pipelines have the same names.
    pub fn project_id(&self) -> Result<String> {
        self.database.value("select id from @project", &[])?.ok_or_else(|| Error::system("the state has lost its id"))
    }

    /// Whether the environment has a data key or has been run.
    pub fn is_used(&self) -> Result<bool> {
        let query = "select ?1 in (select environment from @data_keys union select environment from @runs)";
        Ok(self.database.value(query, params![self.environment])? == Some(true))
    }

    /// No other command here can use the environment while the file is held, and none is running elsewhere.
    pub fn keep_others_out(&self) -> Result<File> {
        let if_held = format!("a command is running in the environment {}", self.environment);
        self.refuse_leases("environment = ?1 and name <> ?2", "", &if_held)?;
        lock::upgrade(&self.environment_lock, &lock_path(&self.locks(), &[&self.environment]), &if_held)
    }

    /// Forgets all that the environment has, and removes its files. The key goes first, so what is left is unreadable.
    pub fn erase(&self) -> Result<()> {
        let _lock = self.keep_others_out()?;
        let mut tables = schema::tables()?;
        tables.retain(|table| table.columns.iter().any(|column| column == "environment"));
        for database in self.left_behind().iter().chain([&self.database]) {
            schema::migrate(database, || None)?;
            database.transaction(|link| {
                let delete = |name: &str| format!("delete from @{name} where environment = ?1");
                tables
                    .iter()
                    .try_for_each(|table| link.execute(&delete(&table.name), params![self.environment]).map(drop))
            })?;
        }
        [self.folder(), self.journals()].iter().try_for_each(|folder| {
            disk::absent_is_fine(fs::remove_dir_all(folder))
                .map_err(|cause| Error::io("remove", folder.display(), cause))
        })
    }

    /// Keeps other runs of the pipeline out of this environment, until the lock is dropped or the process dies.
    pub fn lock(&self, pipeline: &str) -> Result<Lock> {
        let if_held = format!("the pipeline {pipeline:?} is running already");
        match self.is_shared() {
            true => self.lease_alone(&format!("pipeline {pipeline}"), &if_held).map(Lock::Lease),
            false => lock::alone(&lock_path(&self.locks(), &[&self.environment, pipeline]), &if_held).map(Lock::File),
        }
    }

    /// Like [`Self::lock`], but lets in the other instances that share the pipeline's files.
    pub fn join(&self, pipeline: &str) -> Result<Lock> {
        if !self.is_shared() {
            let hint = "for instances that share the files, keep the `state` in PostgreSQL";
            return self.lock(pipeline).map_err(|error| error.hint(hint));
        }
        let if_held = format!("another command is using the pipeline {pipeline:?}");
        self.lease_together(&format!("pipeline {pipeline}"), &if_held).map(Lock::Lease)
    }
}

pub(crate) fn lock_path(locks: &Path, names: &[&str]) -> PathBuf {
    locks.join(format!("lock-{}", id::digest(&format!("{names:?}"))))
}
