//! Writes every stream in one transaction, whose lock is the fence against other processes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use transship_core::{
    Abilities, Commit, Destination, Error, Existing, Fence, Load, Nested, Notice, Opened, Position, Result, Staged,
    Stager, StreamName, Target, id, tag,
};

use super::insert::Binder;
use super::land::{self, PROOF, create_table, has_ledger, is_direct, is_retyped, staging};
use super::types::{self, Affinity};
use super::{ColumnInfo, InDatabase, PATIENCE, SYSTEM};
use crate::fault::{self, Point};
use crate::files;
use crate::sql::rank::{self, RANK_COLUMN};
use crate::sql::{self, LEDGER, ORDER_COLUMN, quote};

pub struct SqliteDestination {
    path: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    database: Option<Connection>,
    /// The latest to open each table. SQLite's names ignore case, so they are lower-cased here.
    fences: HashMap<String, (StreamName, Fence)>,
    /// For each of those that is prepared in this transaction, the table in which its rows wait.
    staging: HashMap<String, String>,
    /// The folders that were made for the file, if the file itself is new.
    created: Option<Vec<PathBuf>>,
}

/// Text columns are sent text. The others take any type, and each value is checked against the affinity.
fn existing_field(column: &ColumnInfo) -> Field {
    let field = match types::suggested(&column.name, &column.declared).into_iter().next() {
        Some(field) if tag::is_json(&field) => field,
        None if Affinity::of(&column.declared) == Affinity::Text => tag::text(&column.name),
        _ => Field::new(&column.name, DataType::Null, true),
    };
    // SQLite would make up a number for a null in an integer key.
    tag::with_origin(field, SYSTEM, &column.declared).with_nullable(!column.not_null && column.key_order == 0)
}

fn folded(target: &Target) -> String {
    target.name.to_string().to_ascii_lowercase()
}

impl SqliteDestination {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), state: Mutex::default() }
    }

    fn with<T>(&self, load: &Load, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let state = self.state.lock();
        let is_latest = state.fences.get(&folded(&load.target)).is_some_and(|(_, fence)| *fence == load.fence);
        work(
            state
                .database
                .as_ref()
                .filter(|database| is_latest && !database.is_autocommit())
                .ok_or_else(|| Error::superseded(self.path.display()))?,
        )
    }

    fn begin<'a>(&self, state: &'a mut State) -> Result<&'a Connection> {
        if state.database.is_none() && !self.path.exists() {
            state.created = Some(files::create_folders(files::parent(&self.path))?);
        }
        let connect = || super::connect(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE);
        let database = state.database.take().map_or_else(connect, Ok).within(&self.path)?;
        let database = state.database.insert(database);
        if database.is_autocommit() {
            state.staging.clear();
            // With foreign keys on, emptying a table could delete rows of others.
            database
                .execute_batch("pragma foreign_keys = off; pragma cache_size = -32000; begin immediate")
                .within(&self.path)?;
            // While another program reads, each attempt to write the cache out would wait in vain.
            database.busy_timeout(Duration::ZERO).within(&self.path)?;
        }
        Ok(database)
    }
}

impl Destination for SqliteDestination {
    fn abilities(&self) -> Abilities {
        Abilities { nested: Nested::Text, ..Abilities::of_json(SYSTEM) }
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        let (name, fence, mut state) = (target.name.to_string(), Fence(id::random()?), self.state.lock());
        sql::refuse_reserved(&name)?;
        let earlier = state.fences.insert(folded(target), (target.name.clone(), fence.clone()));
        if let Some((other, _)) = earlier.filter(|(other, _)| *other != target.name) {
            return Err(Error::usage(format!("the streams {other} and {name} would be one table in SQLite"))
                .hint("copy one of them alone, with `--stream` and `--as`"));
        }
        let database = self.begin(&mut state)?;
        let columns = super::columns(database, &name).within(&self.path)?;
        if columns.is_empty() {
            return Ok(Opened { fence, position: None, existing: None });
        }
        let saved = || -> rusqlite::Result<Option<(String, i32)>> {
            let query =
                format!("select value, format from {LEDGER} where stream = ?1 and owner = ?2 and proof = {PROOF}");
            if has_ledger(database)? {
                database.query_row(&query, [&name, &target.owner], |row| row.try_into()).optional()
            } else {
                Ok(None)
            }
        };
        let position: Option<Position> = saved().within(&self.path)?.map(sql::position).transpose()?;
        let field = |column: &ColumnInfo| {
            let values = format!("select 1 from {} where {} is not null", quote(&name), quote(&column.name));
            let is_vacant = column.declared == types::VACANT && !super::exists(database, &values)?;
            Ok(if is_vacant { tag::vacant(&column.name) } else { existing_field(column) })
        };
        let fields = columns.iter().map(field).collect::<rusqlite::Result<Vec<_>>>().within(&self.path)?;
        let existing = Existing {
            schema: Some(Arc::new(Schema::new(fields))),
            has_rows: super::exists(database, &format!("select 1 from {}", quote(&name))).within(&self.path)?,
            key: super::primary_key(&columns),
            partition_by: Vec::new(),
        };
        Ok(Opened { fence, position, existing: Some(existing) })
    }

    fn fit(&self, fields: Vec<Field>) -> Vec<Field> {
        sql::rename(fields, str::to_owned, str::to_ascii_lowercase)
    }

    fn prepare(&self, load: &Load) -> Result<()> {
        let staging = staging(load);
        let untyped = sql::list(load.schema.fields(), |field| quote(field.name()));
        let rank = rank::cursor(load).map_or(String::new(), |_| format!(", {RANK_COLUMN}"));
        let create = match () {
            () if untyped.is_empty() => String::new(),
            () if is_direct(load) => create_table(load),
            () => format!("create table {staging} ({untyped}, {ORDER_COLUMN} integer primary key{rank})"),
        };
        self.with(load, |database| {
            database.execute_batch(&format!("drop table if exists {staging}; {create}")).within(&self.path)
        })?;
        self.state.lock().staging.insert(folded(&load.target), staging);
        Ok(())
    }

    fn stage<'a>(&'a self, load: &'a Load, part: usize) -> Result<Box<dyn Stager + 'a>> {
        let earlier =
            self.with(load, |database| super::columns(database, &load.target.name.to_string()).within(&self.path))?;
        let declared = |field: &Arc<Field>| match earlier
            .iter()
            .find(|column| column.name == *field.name() && !is_retyped(load, field))
        {
            Some(column) => column.declared.clone(),
            None => types::declared(field),
        };
        let ours = if is_direct(load) { 0 } else { 1 + rank::cursor(load).iter().count() };
        let places = sql::list(0..load.schema.fields().len() + ours, |_| "?".to_owned());
        let insert = format!("insert into {} values ({places})", staging(load));
        Ok(Box::new(Inserter {
            destination: self,
            load,
            insert,
            declared: load.schema.fields().iter().map(declared).collect(),
            part,
            rows: 0,
        }))
    }

    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        let mut notices = Vec::new();
        self.state
            .lock()
            .database
            .iter()
            .try_for_each(|database| database.busy_timeout(PATIENCE))
            .within(&self.path)?;
        commits.iter().try_for_each(|commit| {
            self.with(&commit.load, |database| land::land(&self.path, database, commit, &mut notices))
        })?;
        let mut state = self.state.lock();
        state.staging.retain(|name, _| commits.iter().all(|commit| folded(&commit.load.target) != *name));
        let unused: String = state.staging.drain().map(|(_, table)| format!("drop table if exists {table};")).collect();
        fault::pass(Point::BeforeDecision);
        state
            .database
            .iter()
            .try_for_each(|database| database.execute_batch(&format!("{unused} commit")))
            .within(&self.path)?;
        fault::pass(Point::AfterDecision);
        state.created = None;
        state.fences.retain(|_, (_, fence)| commits.iter().all(|commit| commit.load.fence != *fence));
        Ok(notices)
    }

    fn abandon(&self, target: &Target, fence: &Fence) {
        let mut state = self.state.lock();
        if state.fences.extract_if(|_, (_, latest)| latest == fence).count() == 0 {
            return;
        }
        // The transaction is also that of the streams which are still open.
        let drop = state
            .staging
            .remove(&folded(target))
            .map_or(String::new(), |table| format!("drop table if exists {table}"));
        let is_dropped = |database: &Connection| !database.is_autocommit() && database.execute_batch(&drop).is_ok();
        if !state.fences.is_empty() && state.database.as_ref().is_some_and(is_dropped) {
            return;
        }
        // Closing rolls back.
        state.database = None;
        // After a failed write the journal is left, and the next reader plays it back.
        let _ = super::connect(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE).and_then(|database| {
            database.busy_timeout(Duration::ZERO)?;
            has_ledger(&database)
        });
        if let Some(folders) = state.created.take().filter(|_| self.path.metadata().is_ok_and(|file| file.len() == 0)) {
            let _ = std::fs::remove_file(&self.path);
            files::remove_empty(folders);
        }
    }

    fn release(&self, owner: &str) -> Result<()> {
        let mut state = self.state.lock();
        let database = self.begin(&mut state)?;
        let forget = || {
            if has_ledger(database)? {
                database.execute(&format!("delete from {LEDGER} where owner = ?"), [owner])?;
                if !super::exists(database, &format!("select 1 from {LEDGER}"))? {
                    database.execute_batch(&format!("drop table {LEDGER}"))?;
                }
            }
            database.busy_timeout(PATIENCE)?;
            // Freed now, so that little is left to do between the commit and the end of the process.
            database.execute_batch("pragma shrink_memory; commit")
        };
        forget().within(&self.path)
    }
}

struct Inserter<'a> {
    destination: &'a SqliteDestination,
    load: &'a Load,
    insert: String,
    declared: Vec<String>,
    part: usize,
    rows: u64,
}

impl Stager for Inserter<'_> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let columns = self.load.schema.fields().iter().zip(rows.columns()).zip(&self.declared);
        let mut binders = columns
            .map(|((field, array), declared)| Binder::new(field, array, declared))
            .collect::<Result<Vec<_>>>()?;
        let (path, ranks) = (&self.destination.path, rank::ranks(self.load, rows)?);
        let mut insert_all = |database: &Connection| {
            let mut insert = database.prepare_cached(&self.insert).within(path)?;
            for row in 0..rows.num_rows() {
                for (place, binder) in (1..).zip(&mut binders) {
                    insert.raw_bind_parameter::<usize, _>(place, binder.value(row)?).within(path)?;
                }
                if !is_direct(self.load) {
                    let order = sql::row_order(self.part, self.rows + row as u64);
                    insert.raw_bind_parameter(binders.len() + 1, order).within(path)?;
                }
                if let Some(ranks) = &ranks {
                    insert.raw_bind_parameter(binders.len() + 2, ranks.value(row)).within(path)?;
                }
                insert
                    .raw_execute()
                    .within(path)
                    .map_err(|error| if error.place().source.is_none() { error.in_batch_row(row) } else { error })?;
            }
            Ok(())
        };
        self.destination.with(self.load, |database| {
            if !self.load.rejects {
                return insert_all(database);
            }
            database.execute_batch("savepoint batch").within(path)?;
            let inserted = insert_all(database);
            let ended = database.execute_batch(if inserted.is_ok() {
                "release batch"
            } else {
                "rollback to batch; release batch"
            });
            ended.within(path).and(inserted)
        })?;
        self.rows += rows.num_rows() as u64;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Staged> {
        Ok(Staged { rows: self.rows, files: Vec::new() })
    }
}
