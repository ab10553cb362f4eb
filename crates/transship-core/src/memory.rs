//! What a connector may remember from one run to the next. All of it is encrypted.

use std::sync::Arc;

use crate::{Result, Secret, Spool};

pub trait Memory: Send + Sync {
    /// Hands `change` the value kept under `name`, and keeps what it gives back, durably. Other processes wait meanwhile.
    fn change(&self, name: &str, change: &mut dyn FnMut(Option<Secret>) -> Result<Option<Secret>>) -> Result<()>;

    /// The journal that the run being continued left under `name`, or a new one. `None` if another process has it.
    fn journal(&self, name: &str) -> Result<Option<Arc<dyn Journal>>>;

    /// The table called `name`, which starts empty. It fails while another process has it.
    fn table(&self, name: &str) -> Result<Arc<dyn Table>>;
}

/// Any number of values by their keys, in bounded memory.
pub trait Table: Send + Sync {
    fn get(&self, keys: &[&str]) -> Result<Vec<Option<Vec<u8>>>>;

    /// `None` removes the key. The changes outlive a killed process at once, and a power cut after [`Self::sync`].
    fn put(&self, entries: &[(&str, Option<&[u8]>)]) -> Result<()>;

    /// Threads that call it together share one write to the disk.
    fn sync(&self) -> Result<()>;

    /// Visits every key and value, in no useful order. `visit` may change the table, and need not see its changes.
    fn each(&self, visit: &mut dyn FnMut(&str, &[u8]) -> Result<()>) -> Result<()>;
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
