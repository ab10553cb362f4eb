//! The state's database, which is SQLite or PostgreSQL. Each statement is written once for both.
//!
//! In a statement, `@name` is a table, `?1` a value, `@now` the database's clock in milliseconds and `@time` that in
//! ISO 8601. Columns are `text`, `blob` or `integer`.

mod param;
mod postgres;
mod sqlite;

use std::path::Path;
use std::sync::Arc;

use rusqlite::types::{FromSql, Value};
use transship_connectors::Connection;
use transship_core::{Error, Result};

pub use self::param::{Param, Params};
pub(crate) use self::param::{params, values};
use self::postgres::Postgres;
use self::sqlite::Sqlite;

pub struct Row(pub Vec<Value>);

impl Row {
    pub fn get<T: FromSql>(&self, index: usize) -> Result<T> {
        let damaged = || Error::system("the state is damaged").hint("restore it with `transship state restore`");
        self.0.get(index).and_then(|value| T::column_result(value.into()).ok()).ok_or_else(damaged)
    }
}

#[derive(Clone, Copy)]
enum Access {
    /// Sees the state as it was at one moment.
    Read,
    Write,
}

/// One connection, within a transaction or not.
pub trait Link {
    /// Runs statements that take no values.
    fn script(&self, statements: &str) -> Result<()>;

    /// Gives the number of rows that it changed.
    fn execute(&self, statement: &str, params: Params) -> Result<u64>;

    fn visit(&self, query: &str, params: Params, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()>;

    /// Runs the statement with each list of values, and gives each run's first row.
    fn for_each(&self, statement: &str, lists: &[Vec<Value>]) -> Result<Vec<Option<Row>>>;

    /// Makes other transactions that call this wait until this one ends.
    fn serialize(&self) -> Result<()>;

    /// How many migrations it has had.
    fn format(&self) -> Result<usize>;

    /// Runs the definitions of tables, and notes the format that they lead to.
    fn migrate(&self, definitions: &str, format: usize) -> Result<()>;

    /// Makes a table's next `id` follow those that were copied into it.
    fn continue_ids(&self, table: &str) -> Result<()>;
}

impl dyn Link + '_ {
    fn all(&self, query: &str, params: Params) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.visit(query, params, &mut |row| {
            rows.push(row);
            Ok(())
        })?;
        Ok(rows)
    }

    pub fn rows<T>(&self, query: &str, params: Params, each: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
        self.all(query, params)?.iter().map(each).collect()
    }

    /// The first column of the first row, unless that is missing or null.
    pub fn value<T: FromSql>(&self, query: &str, params: Params) -> Result<Option<T>> {
        self.all(query, params)?.first().map_or(Ok(None), |row| row.get(0))
    }
}

#[derive(Clone)]
pub enum Database {
    Sqlite(Arc<Sqlite>),
    Postgres(Arc<Postgres>),
}

impl Database {
    pub fn sqlite(path: &Path) -> Result<Self> {
        Sqlite::open(path).map(|sqlite| Self::Sqlite(sqlite.into()))
    }

    pub fn postgres(connection: &Connection) -> Result<Self> {
        Postgres::shared(connection).map(Self::Postgres)
    }

    /// Whether instances on several machines may be using it.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    /// For work outside a transaction. It is repeated if the connection is lost.
    pub fn with<T>(&self, work: impl Fn(&dyn Link) -> Result<T>) -> Result<T> {
        match self {
            Self::Sqlite(sqlite) => sqlite.with(work),
            Self::Postgres(postgres) => postgres.with(work),
        }
    }

    fn within<T>(&self, access: Access, work: impl FnOnce(&dyn Link) -> Result<T>) -> Result<T> {
        match self {
            Self::Sqlite(sqlite) => sqlite.within(access, work),
            Self::Postgres(postgres) => postgres.within(access, work),
        }
    }

    pub fn transaction<T>(&self, work: impl FnOnce(&dyn Link) -> Result<T>) -> Result<T> {
        self.within(Access::Write, work)
    }

    pub fn snapshot<T>(&self, work: impl FnOnce(&dyn Link) -> Result<T>) -> Result<T> {
        self.within(Access::Read, work)
    }

    pub fn execute(&self, statement: &str, params: Params) -> Result<u64> {
        self.with(|link| link.execute(statement, params))
    }

    pub fn rows<T>(&self, query: &str, params: Params, each: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
        self.with(|link| link.all(query, params))?.iter().map(each).collect()
    }

    /// The first column of the first row, unless that is missing or null.
    pub fn value<T: FromSql>(&self, query: &str, params: Params) -> Result<Option<T>> {
        self.with(|link| link.value(query, params))
    }
}

fn translated(statement: &str, words: &[(&str, &str)]) -> String {
    words.iter().fold(statement.to_owned(), |statement, (ours, its)| statement.replace(ours, its))
}
