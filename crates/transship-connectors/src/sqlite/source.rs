//! Lists a file's tables, and opens them and queries, all in one transaction.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::OpenFlags;
use transship_core::{Reading, Ref, Result, Source, Sql, Stream, StreamName, Wishes};

use super::query::{self, Rows};
use super::{ColumnInfo, InDatabase, reading};
use crate::sql::source::ROW_WEIGHT;
use crate::sql::{self, quote};

const COUNTED_ROWS: i64 = 10_000;

#[derive(Clone)]
pub struct SqliteSource {
    pub path: PathBuf,
    pub database: Arc<Mutex<rusqlite::Connection>>,
}

impl SqliteSource {
    pub fn new(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Err(crate::files::missing(path));
        }
        let database = super::connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY).within(path)?;
        database.execute_batch("begin").within(path)?;
        Ok(Self { path: path.to_owned(), database: Arc::new(Mutex::new(database)) })
    }
}

/// A small table is counted. A larger one's row ids tell, unless it has none or they are too sparse for the file.
fn weight(database: &rusqlite::Connection, table: &str) -> rusqlite::Result<u64> {
    let number = |query: &str| database.query_row(query, [], |row| row.get::<_, i64>(0));
    let mut rows = number(&format!("select count(*) from (select 1 from {table} limit {COUNTED_ROWS})"))?;
    if rows == COUNTED_ROWS {
        let bytes = number("select page_count * page_size from pragma_page_count, pragma_page_size")?;
        let span =
            number(&format!("select (select max(_rowid_) from {table}) - (select min(_rowid_) from {table}) + 1"));
        rows = span.ok().filter(|span| (rows..bytes / 8).contains(span)).unwrap_or(bytes / ROW_WEIGHT.cast_signed());
    }
    Ok(rows.unsigned_abs() * ROW_WEIGHT)
}

/// A foreign key may spell its parent in another case, or name one that does not exist.
fn refs(database: &rusqlite::Connection, table: &str) -> rusqlite::Result<Vec<Ref>> {
    let mut query = database.prepare_cached(
        r#"select seq, name, "from", "to" from pragma_foreign_key_list(?), sqlite_schema
        where type = 'table' and name = "table" collate nocase order by id desc, seq"#,
    )?;
    let mut refs: Vec<Ref> = Vec::new();
    for row in query.query_map([table], |row| row.try_into())? {
        let (place, parent, column, parent_column): (u32, String, String, Option<String>) = row?;
        if place == 0 {
            refs.push(Ref { columns: Vec::new(), parent: StreamName::plain(parent), parent_columns: Vec::new() });
        }
        if let Some(last) = refs.last_mut() {
            last.columns.push(column);
            last.parent_columns.extend(parent_column);
        }
    }
    Ok(refs)
}

fn describe(database: &rusqlite::Connection, name: String, is_view: bool) -> rusqlite::Result<Stream> {
    if is_view {
        return Ok(Stream { only_by_name: true, ..Stream::new(StreamName::plain(name), ROW_WEIGHT) });
    }
    let (table, columns) = (quote(&name), super::columns(database, &name)?);
    // Unlike any other database, SQLite lets a primary key be null.
    let mut key_is_enforced = true;
    for column in columns.iter().filter(|column| column.key_order > 0 && !column.not_null) {
        key_is_enforced &=
            !super::exists(database, &format!("select 1 from {table} where {} is null", quote(&column.name)))?;
    }
    Ok(Stream {
        key: super::primary_key(&columns),
        key_is_enforced,
        alias: Some(format!("main.{name}")),
        refs: refs(database, &name)?,
        ..Stream::new(StreamName::plain(name), weight(database, &table)?)
    })
}

impl Source for SqliteSource {
    fn streams(&self) -> Result<Vec<Stream>> {
        let database = self.database.lock();
        let list = || -> rusqlite::Result<Vec<Stream>> {
            let mut query = database.prepare(
                "select name, type <> 'table' from pragma_table_list where schema = 'main' and type <> 'shadow' and \
                 name not like 'sqlite\\_%' escape '\\' order by name",
            )?;
            let tables: Vec<(String, bool)> = query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
            tables
                .into_iter()
                .filter(|(name, _)| !sql::is_ours(name))
                .map(|(name, is_view)| describe(&database, name, is_view))
                .collect()
        };
        list().within(&self.path)
    }

    fn open(&self, stream: &Stream, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        let columns = super::columns(&self.database.lock(), &stream.name.table).within(&self.path)?;
        let named = |column: ColumnInfo| {
            let expression = quote(&column.name);
            (column, expression)
        };
        let (from, columns) = (quote(&stream.name.table), columns.into_iter().map(named).collect());
        reading::open(self, Rows { with: String::new(), from, values: Vec::new(), columns }, Some(stream), wishes)
    }

    fn query(&self, query: &Sql, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        let rows = query::describe(&self.path, &self.database.lock(), query)?;
        reading::open(self, rows, None, wishes)
    }
}
