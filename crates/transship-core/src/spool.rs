//! Temporary storage for what does not fit in memory or cannot be read twice.

use std::sync::Arc;

use crate::Result;

/// Names bytes that were put in a spool.
#[derive(Debug, Clone, Copy)]
pub struct Blob {
    pub offset: u64,
    pub length: usize,
}

/// Encrypted scratch space that vanishes when it is dropped or the process ends.
pub trait Spool: Send + Sync {
    fn put(&self, bytes: Vec<u8>) -> Result<Blob>;
    fn get(&self, blob: Blob) -> Result<Vec<u8>>;
}

/// Makes a spool. Handed to connectors by the engine, which knows where keys live.
pub type Spools = Arc<dyn Fn() -> Arc<dyn Spool> + Send + Sync>;
