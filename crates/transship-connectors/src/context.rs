//! What the engine lends to a connector.

use std::path::PathBuf;
use std::sync::Arc;

use transship_core::{DataKey, Memory, Result, Spools};

#[derive(Clone)]
pub struct Context {
    pub spools: Spools,
    pub threads: usize,
    /// Only a project has a store.
    pub store: Option<Store>,
}

/// Where an environment's `store.NAME` connections are kept, and what else its connectors remember.
#[derive(Clone)]
pub struct Store {
    pub folder: PathBuf,
    /// Makes the key on first need.
    pub key: Arc<dyn Fn() -> Result<DataKey> + Send + Sync>,
    pub memory: Option<Arc<dyn Memory>>,
}
