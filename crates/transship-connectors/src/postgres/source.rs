//! Reads every table from one snapshot, and large ones in ranges of pages side by side.

use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};
use futures_util::TryStreamExt;
use transship_core::{
    Chunk, Emit, Error, NativeRows, Notice, Place, Reading, Result, Source, Split, Stream, StreamName, Wishes, tag,
};
use transship_formats::{BATCH_BYTES, TEXT_SYSTEM};

use super::catalog::{self, Column, Relation};
use super::session::{Pool, Session};
use super::settings::Settings;
use super::survey::{self, Plan, Route};
use super::types::TypeName;
use super::{SYSTEM, decode};
use crate::sql::{self, quote};

/// Fixes how values that travel as text are spelt, and reads each table from its first page.
const SETUP: &str = "set datestyle = 'ISO, YMD'; set intervalstyle = iso_8601; set timezone = 'UTC'; set \
                     extra_float_digits = 3; set bytea_output = hex; set synchronize_seqscans = off; commit; begin \
                     isolation level repeatable read read only";
const SAMPLED_ROWS: usize = 5000;
/// Small enough to still be in the cache when it is sent on.
const PASSED_BYTES: usize = 256 << 10;
const SPLIT_BYTES: std::ops::Range<u64> = 2 << 20..64 << 20;

struct Database {
    pool: Pool,
    /// A snapshot can be imported only while the transaction that exported it is open.
    _exporter: Session,
}

impl Database {
    /// Works on a table under a lock, if the snapshot can still see it. After a TRUNCATE or a rewrite it would seem empty.
    ///
    /// The lock ends with the work. Held by an idle connection, it would let a waiting ALTER block our other ones for ever.
    fn with_table<T>(&self, table: &str, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        let changed = format!(
            "select from {} left join pg_class on oid = part where coalesce(pg_relation_filenode(part), 0) is \
             distinct from relfilenode",
            catalog::PARTS
        );
        self.pool.with(|session| {
            session.execute(&format!("savepoint unlocked; select from {table} limit 0"))?;
            if session.exists(&changed, &[table])? {
                let error = Error::data(format!("{table} was emptied, rewritten or swapped during the copy"));
                return Err(error.at(Place::source(self.pool.label())).hint("run the same command again"));
            }
            let result = work(session)?;
            session.execute("rollback to unlocked; release unlocked").map(|()| result)
        })
    }
}

pub struct PostgresSource {
    database: Arc<Database>,
    relations: Vec<Relation>,
    default_schema: String,
}

impl PostgresSource {
    pub fn new(settings: Settings) -> Result<Self> {
        let mut pool = Pool::new(settings, SETUP);
        let exporter = pool.take()?;
        let snapshot: String = exporter.column("select pg_export_snapshot()", &[])?.pop().unwrap_or_default();
        pool.setup += &format!("; set transaction snapshot '{}'", snapshot.replace('\'', "''"));
        let (relations, default_schema) = (catalog::relations(&exporter)?, catalog::default_schema(&exporter)?);
        Ok(Self { database: Arc::new(Database { pool, _exporter: exporter }), relations, default_schema })
    }

    fn name(&self, relation: &Relation) -> StreamName {
        StreamName {
            schema: Some(relation.schema.clone()).filter(|schema| *schema != self.default_schema),
            table: relation.name.clone(),
        }
    }
}

fn route(column: &Column, wishes: &Wishes, is_declared: bool, existing: Option<&Field>) -> Route {
    let keeps_type = existing.is_none_or(|field| tag::origin(field, SYSTEM) == Some(&column.type_name));
    match wishes.system {
        _ if !(wishes.selects)(&column.name) => Route::Unread,
        SYSTEM if keeps_type && !is_declared && TypeName::parse(&column.type_name).is_universal() => Route::Native,
        SYSTEM | TEXT_SYSTEM => Route::Written,
        _ if is_declared => Route::Written,
        _ => Route::Decoded,
    }
}

fn cut((bytes, pages): (u64, u64)) -> Vec<Split> {
    let count = (bytes / (bytes / 16).clamp(SPLIT_BYTES.start, SPLIT_BYTES.end)).min(pages).max(1);
    let start = |index: u64| pages * index / count;
    let split = |index| Split {
        piece: 0,
        start: start(index),
        end: (index + 1 < count).then(|| start(index + 1)),
        weight: bytes / count,
    };
    (0..count).map(split).collect()
}

impl Source for PostgresSource {
    fn streams(&self) -> Result<Vec<Stream>> {
        let stream = |relation: &Relation| Stream {
            alias: Some(format!("{}.{}", relation.schema, relation.name)),
            only_by_name: relation.is_secondary,
            key: relation.key.clone(),
            key_is_enforced: true,
            ..Stream::new(self.name(relation), relation.bytes)
        };
        Ok(self.relations.iter().map(stream).collect())
    }

    fn open(&self, stream: &Stream, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        let is_named = |relation: &&Relation| relation.name == stream.name.table && self.name(relation) == stream.name;
        let relation = self.relations.iter().find(is_named).ok_or_else(Error::surprise)?;
        let table = format!("{}.{}", quote(&relation.schema), quote(&relation.name));
        // Tables that inherit from this one are streams of their own.
        let from = if relation.kind == b'r' { format!("only {table}") } else { table.clone() };
        let (plans, splits, is_filtered) = self.database.with_table(&table, |session| {
            let columns = catalog::columns(session, &table)?;
            let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
            let wished = wishes.declared_types(&names).into_iter().zip(wishes.existing_fields(&names));
            let plan = |(column, (declared, existing)): (Column, (Option<_>, _))| {
                let route = route(&column, wishes, declared.is_some(), existing);
                Plan::new(column, route)
            };
            let mut plans: Vec<Plan> = columns.into_iter().zip(wished).map(plan).collect();
            survey::examine(session, &from, Some(SAMPLED_ROWS), &mut plans)?;
            Ok((
                plans,
                cut(catalog::size(session, &table)?),
                session.exists("select where row_security_active($1)", &[&table])?,
            ))
        })?;
        let settled = !plans.iter().any(Plan::can_surprise);
        Ok(Box::new(Table {
            database: self.database.clone(),
            name: stream.name.clone(),
            table,
            from,
            plans,
            splits,
            settled,
            is_filtered,
        }))
    }
}

struct Table {
    database: Arc<Database>,
    name: StreamName,
    table: String,
    from: String,
    plans: Vec<Plan>,
    splits: Vec<Split>,
    settled: bool,
    is_filtered: bool,
}

fn pages(start: u64, end: Option<u64>) -> String {
    match (start, end) {
        (0, None) => String::new(),
        (_, None) => format!("where ctid >= '({start},0)'"),
        (_, Some(end)) => format!("where ctid >= '({start},0)' and ctid < '({end},0)'"),
    }
}

fn not_understood() -> Error {
    Error::system("the server's COPY data is not understood")
}

impl Table {
    /// Hands over the rows of a binary COPY, without its header and trailer, about `size` bytes at a time.
    fn copy_out(&self, split: &Split, size: usize, emit: &mut dyn FnMut(NativeRows) -> Result<()>) -> Result<()> {
        let (selected, pages) = (sql::list(&self.plans, |plan| plan.reading().1), pages(split.start, split.end));
        let query = format!("copy (select {selected} from {} {pages}) to stdout (format binary)", self.from);
        self.database.with_table(&self.table, |session| {
            let mut messages = std::pin::pin!(session.wait(session.client.copy_out(&query))?);
            let (mut is_first, mut reached) = (true, 0);
            loop {
                let (mut bytes, mut rows) = (Vec::with_capacity(size + size / 16), 0);
                // The server sends each row as one message. The header comes with the first, and the trailer alone.
                let outcome = session.wait(async {
                    while let Some(message) = messages.try_next().await? {
                        let row = if std::mem::take(&mut is_first) {
                            message.strip_prefix(decode::HEADER)
                        } else {
                            Some(&message[..])
                        };
                        match row {
                            None => return Ok(Err(not_understood())),
                            Some([0xff, 0xff]) => continue,
                            Some(row) => bytes.extend_from_slice(row),
                        }
                        rows += 1;
                        if bytes.len() >= size {
                            return Ok(Ok(false));
                        }
                    }
                    Ok(Ok(true))
                });
                let has_ended = outcome??;
                reached += bytes.len() as u64;
                if rows > 0 {
                    emit(NativeRows { bytes, rows, reached })?;
                }
                if has_ended {
                    return Ok(());
                }
            }
        })
    }
}

impl Reading for Table {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.plans.iter().map(|plan| plan.reading().0).collect::<Vec<_>>()))
    }

    fn splits(&self) -> Vec<Split> {
        self.splits.clone()
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let (schema, mut cells) = (self.schema(), vec![Vec::new(); self.plans.len()]);
        self.copy_out(split, BATCH_BYTES, &mut |NativeRows { bytes, reached, .. }| {
            let rows = decode::split_rows(&bytes, &mut cells).ok_or_else(not_understood)?;
            let columns = schema.fields().iter().zip(&cells).map(|(field, cells)| decode::column(field, &bytes, cells));
            let columns = columns.collect::<Option<_>>().ok_or_else(Error::surprise)?;
            emit(Chunk::new(transship_formats::batch(&schema, columns, rows)?, reached))
        })
    }

    fn read_native(&self, split: &Split, emit: &mut dyn FnMut(NativeRows) -> Result<()>) -> Result<()> {
        self.copy_out(split, PASSED_BYTES, emit)
    }

    fn is_settled(&self) -> bool {
        self.settled
    }

    fn settle(&mut self, _: usize) -> Result<()> {
        self.database.with_table(&self.table, |session| survey::examine(session, &self.from, None, &mut self.plans))?;
        self.settled = true;
        Ok(())
    }

    fn notices(&self) -> Vec<Notice> {
        let warning = || {
            Notice::warning(format!(
                "{} has row-level security, so only the rows that this user may see were read",
                self.name
            ))
        };
        Vec::from_iter(self.is_filtered.then(warning))
    }

    fn locate(&self, split: &Split, row: u64) -> Place {
        let count = format!("select count(*) from {} {}", self.from, pages(0, Some(split.start)));
        let before = if split.start == 0 {
            Ok(vec![0i64])
        } else {
            self.database.with_table(&self.table, |session| session.column(&count, &[]))
        };
        let row = before.ok().and_then(|mut counts| counts.pop()).map(|before| before.unsigned_abs() + row + 1);
        Place { row, ..Place::source(format!("{}, table {:?}", self.database.pool.label(), self.name.to_string())) }
    }
}
