//! A state in a SQLite file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::types::Value;
use rusqlite::{CachedStatement, Connection, ErrorCode, TransactionBehavior, params_from_iter};
use transship_core::{Error, Place, Result};

use super::{Access, Link, Params, Row, translated};

const WORDS: [(&str, &str); 3] =
    [("@now", "cast(unixepoch('subsec') * 1000 as integer)"), ("@time", "strftime('%Y-%m-%dT%H:%M:%SZ')"), ("@", "")];
/// How long a writer waits for another, which may be adding a million rejects.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Sqlite {
    connection: Mutex<Connection>,
    path: PathBuf,
}

struct Open<'a>(&'a Connection, &'a Path);

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path).map_err(|cause| failed(path, &cause))?;
        connection.busy_timeout(PATIENCE).map_err(|cause| failed(path, &cause))?;
        // What is deleted or replaced is overwritten in the file.
        connection.pragma_update(None, "secure_delete", true).map_err(|cause| failed(path, &cause))?;
        Ok(Self { connection: Mutex::new(connection), path: path.to_owned() })
    }

    pub fn with<T>(&self, work: impl FnOnce(&dyn Link) -> Result<T>) -> Result<T> {
        work(&Open(&self.connection.lock(), &self.path))
    }

    pub(super) fn within<T>(&self, access: Access, work: impl FnOnce(&dyn Link) -> Result<T>) -> Result<T> {
        let behavior = match access {
            Access::Read => TransactionBehavior::Deferred,
            Access::Write => TransactionBehavior::Immediate,
        };
        let (mut connection, failed) = (self.connection.lock(), |cause| failed(&self.path, &cause));
        let transaction = connection.transaction_with_behavior(behavior).map_err(failed)?;
        let result = work(&Open(&transaction, &self.path))?;
        transaction.commit().map_err(failed).map(|()| result)
    }
}

fn owned(row: &rusqlite::Row) -> rusqlite::Result<Row> {
    (0..row.as_ref().column_count()).map(|index| row.get(index)).collect::<rusqlite::Result<_>>().map(Row)
}

impl Open<'_> {
    fn checked<T>(&self, outcome: rusqlite::Result<T>) -> Result<T> {
        outcome.map_err(|cause| failed(self.1, &cause))
    }

    fn prepare(&self, statement: &str) -> Result<CachedStatement<'_>> {
        self.checked(self.0.prepare_cached(&translated(statement, &WORDS)))
    }
}

impl Link for Open<'_> {
    fn script(&self, statements: &str) -> Result<()> {
        self.checked(self.0.execute_batch(&translated(statements, &WORDS)))
    }

    fn execute(&self, statement: &str, params: Params) -> Result<u64> {
        self.checked(self.prepare(statement)?.execute(params_from_iter(params))).map(|count| count as u64)
    }

    fn visit(&self, query: &str, params: Params, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let mut query = self.prepare(query)?;
        let mut rows = self.checked(query.query_map(params_from_iter(params), owned))?;
        rows.try_for_each(|row| visit(self.checked(row)?))
    }

    fn for_each(&self, statement: &str, lists: &[Vec<Value>]) -> Result<Vec<Option<Row>>> {
        let mut statement = self.prepare(statement)?;
        let first = |list: &Vec<Value>| statement.query_map(params_from_iter(list), owned)?.next().transpose();
        self.checked(lists.iter().map(first).collect())
    }

    fn serialize(&self) -> Result<()> {
        Ok(())
    }

    fn format(&self) -> Result<usize> {
        let version = self.0.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        self.checked(version).map(|version| version as usize)
    }

    fn migrate(&self, definitions: &str, format: usize) -> Result<()> {
        self.script(&format!("{definitions} pragma user_version = {format};"))
    }

    fn continue_ids(&self, _table: &str) -> Result<()> {
        Ok(())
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
