//! The connection to the state's SQLite file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};
use transship_core::{Error, Place, Result};

#[derive(Clone)]
pub struct Database {
    connection: Arc<Mutex<Connection>>,
    path: PathBuf,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path).map_err(|cause| failed(path, &cause))?;
        Ok(Self { connection: Arc::new(Mutex::new(connection)), path: path.to_owned() })
    }

    pub fn run<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.connection.lock()).map_err(|cause| failed(&self.path, &cause))
    }
}

fn failed(path: &Path, cause: &rusqlite::Error) -> Error {
    let error = Error::system(format!("the state cannot be used: {cause}")).at(Place::source(path.display()));
    match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            error.hint("put a backup in its place with `transship state restore`")
        }
        _ => error,
    }
}
