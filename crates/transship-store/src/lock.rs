//! Locks between processes. Each lasts until its file is dropped or the process dies.

use std::fs::{File, TryLockError};
use std::path::Path;

use transship_core::{Error, Result};

use crate::Lease;

/// A lock on a file, or in a shared state the lease that stands for one.
pub enum Lock {
    File(File),
    Lease(Lease),
}

/// Waits for whoever holds it alone.
pub fn shared(path: &Path) -> Result<File> {
    let file = File::create(path).and_then(|file| file.lock_shared().map(|()| file));
    file.map_err(|cause| Error::io("lock", path.display(), cause))
}

/// Fails with `if_held` instead of waiting.
pub fn alone(path: &Path, if_held: &str) -> Result<File> {
    let file = File::create(path).map_err(|cause| Error::io("create", path.display(), cause))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::system(if_held).hint("wait until it ends")),
        Err(TryLockError::Error(cause)) => Err(Error::io("lock", path.display(), cause)),
    }
}

/// Gives up a shared lock, to hold it alone.
pub fn upgrade(shared: &File, path: &Path, if_held: &str) -> Result<File> {
    shared.unlock().map_err(|cause| Error::io("unlock", path.display(), cause))?;
    alone(path, if_held)
}
