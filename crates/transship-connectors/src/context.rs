//! What the engine lends to a connector.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use indexmap::IndexMap;
use transship_core::{DataKey, Memory, Result, Spools};

use crate::Connection;
use crate::files::Location;
use crate::singer::program::Host;

#[derive(Clone)]
pub struct Context {
    pub spools: Spools,
    pub threads: usize,
    /// Only a project has a store.
    pub store: Option<Store>,
    /// The project's connections that the step's options name.
    pub connections: Arc<IndexMap<String, Connection>>,
    pub programs: Host,
    /// Whether other instances write to the destination too. No lock may then outlast a pause of this one.
    pub is_shared: bool,
    /// Counts the rows of a source that must be fetched whole before it is read.
    pub fetched_rows: Arc<AtomicU64>,
}

impl Context {
    /// For a connector that is used apart from any project.
    pub fn new(spools: Spools, threads: usize) -> Self {
        Self {
            spools,
            threads,
            store: None,
            connections: Arc::default(),
            programs: Host::default(),
            is_shared: false,
            fetched_rows: Arc::default(),
        }
    }

    /// Without the lock, the writers of a folder keep each other out as they do in a bucket.
    pub fn lock(&self, folder: &Location) -> Option<File> {
        (!self.is_shared).then(|| folder.storage.lock(&folder.path)).flatten()
    }

    /// Only a project has one.
    pub fn memory(&self) -> Option<Arc<dyn Memory>> {
        self.store.as_ref()?.memory.clone()
    }

    /// The connection that an option gives by its name, URL or path.
    pub fn connection(&self, name: &str) -> Connection {
        self.connections.get(name).cloned().unwrap_or_else(|| Connection::new(name))
    }
}

/// Where an environment's `store.NAME` connections are kept, and what else its connectors remember.
#[derive(Clone)]
pub struct Store {
    pub folder: PathBuf,
    /// Makes the key on first need.
    pub key: Arc<dyn Fn() -> Result<DataKey> + Send + Sync>,
    pub memory: Option<Arc<dyn Memory>>,
}
