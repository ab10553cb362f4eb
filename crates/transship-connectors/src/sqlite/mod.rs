//! SQLite database files.

mod destination;
mod filter;
mod insert;
mod land;
mod query;
mod reading;
mod source;
mod types;

use std::path::Path;
use std::time::Duration;

use rusqlite::{ErrorCode, OpenFlags};
use transship_core::{Destination, Error, Place, Result, Source};

pub use self::reading::candidates;
use crate::{Connection, Connector, Context, sql};

const SYSTEM: &str = "sqlite";
const EXTENSIONS: [&str; 4] = ["sqlite", "sqlite3", "db", "db3"];
/// How long to wait for another program's lock.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Sqlite;

fn path_of(connection: &Connection) -> &Path {
    let url = connection.url.expose();
    url.strip_prefix("sqlite://").or(url.strip_prefix("sqlite:")).unwrap_or(url).as_ref()
}

impl Connector for Sqlite {
    fn accepts(&self, url: &str) -> bool {
        let has_extension = url
            .rsplit_once('.')
            .is_some_and(|(_, last)| EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(last)));
        url.starts_with("sqlite:") || (has_extension && !url.contains("://") && !Path::new(url).is_dir())
    }

    fn source(&self, connection: &Connection, _: &Context) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::SqliteSource::new(path_of(connection))?))
    }

    fn destination(&self, connection: &Connection, _: &Context) -> Result<Box<dyn Destination>> {
        Ok(Box::new(destination::SqliteDestination::new(path_of(connection))))
    }
}

fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<rusqlite::Connection> {
    // The leading dot keeps a name such as `:memory:` or `file:x` an ordinary file's.
    let database =
        rusqlite::Connection::open_with_flags(Path::new(".").join(path), flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    database.busy_timeout(PATIENCE)?;
    Ok(database)
}

/// Adds the file and a hint to SQLite's error.
trait InDatabase<T> {
    fn within(self, path: &Path) -> Result<T>;
}

impl<T> InDatabase<T> for rusqlite::Result<T> {
    fn within(self, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            let message = format!("SQLite: {cause}");
            let error = match cause.sqlite_error_code() {
                Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch) => {
                    let hint = if message.contains("UNIQUE") {
                        sql::REPEATED_KEY_HINT
                    } else {
                        "correct the value, or change the table so that it takes it"
                    };
                    return Error::data(message).hint(hint);
                }
                Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                    Error::data(message).hint("it is damaged, encrypted or of another format; restore it from a backup")
                }
                Some(ErrorCode::DatabaseBusy) => {
                    Error::system(message).hint("close the program that is using it, and try again")
                }
                Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
                    Error::system(message).hint("free some space there, or use another disk")
                }
                Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => {
                    Error::system(message).hint("check its owner and permissions, and its folder's")
                }
                _ if message.contains("too many columns") => {
                    Error::data("SQLite takes at most 2,000 columns").hint("copy fewer with `--select`")
                }
                _ => Error::system(message),
            };
            error.at(Place::source(path.display()))
        })
    }
}

struct ColumnInfo {
    name: String,
    declared: String,
    not_null: bool,
    /// Its place in the primary key, from 1.
    key_order: u32,
    is_generated: bool,
}

fn columns(database: &rusqlite::Connection, table: &str) -> rusqlite::Result<Vec<ColumnInfo>> {
    let mut query = database
        .prepare_cached("select name, type, \"notnull\", pk, hidden from pragma_table_xinfo(?) where hidden <> 1")?;
    let column = |row: &rusqlite::Row| {
        Ok(ColumnInfo {
            name: row.get(0)?,
            declared: row.get(1)?,
            not_null: row.get(2)?,
            key_order: row.get(3)?,
            is_generated: row.get(4)?,
        })
    };
    query.query_map([table], column)?.collect()
}

fn primary_key(columns: &[ColumnInfo]) -> Vec<String> {
    let mut key: Vec<&ColumnInfo> = columns.iter().filter(|column| column.key_order > 0).collect();
    key.sort_by_key(|column| column.key_order);
    key.into_iter().map(|column| column.name.clone()).collect()
}

fn exists(database: &rusqlite::Connection, query: &str) -> rusqlite::Result<bool> {
    database.query_row(&format!("select exists ({query})"), [], |row| row.get(0))
}
