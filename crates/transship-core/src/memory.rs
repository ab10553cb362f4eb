//! What a connector may remember from one run to the next. All of it is encrypted.

use std::sync::Arc;

use crate::{Result, Secret, Spool};

pub trait Memory: Send + Sync {
    /// Hands `change` the value kept under `name`, and keeps what it gives back, durably. Other processes wait meanwhile.
    fn change(&self, name: &str, change: &mut dyn FnMut(Option<Secret>) -> Result<Option<Secret>>) -> Result<()>;

    /// The journal that the run being continued left under `name`, or a new one. `None` if another process has it.
    fn journal(&self, name: &str) -> Result<Option<Arc<dyn Journal>>>;
}

/// A spool that outlives a killed process. Marks say what its blobs are.
pub trait Journal: Spool {
    /// When it was begun, in microseconds from 1970.
    fn begun(&self) -> i64;

    /// A mark survives only if all that was put before it does.
    fn mark(&self, bytes: Vec<u8>) -> Result<()>;

    /// Visits the marks of earlier runs, in order.
    fn replay(&self, visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;

    /// No later run will find it.
    fn discard(&self);
}
