//! What a step may remember, and the keys that protect it.

use std::sync::Arc;

use transship_connectors::{Context, Store};
use transship_core::Result;
use transship_store::{EncryptedSpool, Keys, State};

#[derive(Clone)]
pub struct Home {
    pub keys: Arc<Keys>,
    /// A copy outside a project has none.
    pub state: Option<Arc<State>>,
}

impl Home {
    pub fn outside_project() -> Result<Self> {
        Ok(Self { keys: Arc::new(Keys::from_environment()?), state: None })
    }

    pub fn context(&self, threads: usize) -> Context {
        let keys = self.keys.clone();
        let store = |state: Arc<State>| Store {
            folder: state.folder().join("store"),
            key: Arc::new(move || state.key_for("transship store 1")),
        };
        Context {
            spools: Arc::new(move || Arc::new(EncryptedSpool::new(keys.clone()))),
            threads,
            store: self.state.clone().map(store),
        }
    }
}
