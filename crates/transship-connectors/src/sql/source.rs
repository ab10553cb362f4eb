//! A source over any database that is read row by row. What differs between them is in [`Database`].

use std::sync::{Arc, LazyLock, OnceLock};

use arrow_schema::{DataType, Field};
use parking_lot::Mutex;
use regex::Regex;
use transship_core::{ColumnType, Error, Notice, Reading, Result, Source, Spools, Sql, Stream, Wishes, names, tag};

use super::catalog::{Catalog, Name, Table};
use super::filter::Range;
use super::pool::{Lease, Pool};
use super::ranges::{self, Dialect};
use super::selection::Selection;
use super::typed::Sink;
use crate::Context;

/// What a row is taken to weigh where the database does not say.
pub const ROW_WEIGHT: u64 = 100;
/// More connections than this rarely make a read quicker, so they must be asked for.
const USUAL_READERS: usize = 8;

/// How a column's values are fetched, and how the database compares them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Decimal,
    Float,
    Moment,
    /// A moment, which is fetched and compared in UTC.
    Instant,
    Text,
    Bytes,
    /// A large object.
    Long,
    /// It does not compare as its text does.
    Other,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    /// The types to try, in turn. There is none if it cannot be read.
    pub fields: Vec<Field>,
    /// What selects its values, if not its name.
    pub expression: Option<String>,
    pub not_null: bool,
}

impl Column {
    pub fn new(name: &str, kind: Kind, fields: Vec<Field>) -> Self {
        Self { name: name.to_owned(), kind, fields, expression: None, not_null: false }
    }
}

/// The type, and then text for the values that Arrow lacks.
pub fn or_text(name: &str, kind: ColumnType) -> Vec<Field> {
    vec![kind.field(name), tag::text(name)]
}

/// The type for numbers of so many digits, of which `scale` follow the point. Without one, the values decide.
pub fn decimal(name: &str, digits: i64, scale: i64) -> Field {
    match (u8::try_from(digits.max(scale) - scale.min(0)), i8::try_from(scale.max(0))) {
        (Ok(all @ 1..=38), Ok(scale)) if digits > 0 => Field::new(name, DataType::Decimal128(all, scale), true),
        _ => tag::long_number(name),
    }
}

#[derive(Clone, Default)]
pub struct Select {
    pub text: String,
    /// Of its parameters.
    pub values: Vec<String>,
    /// Of its columns. Those that are not listed are text.
    pub kinds: Vec<Kind>,
    /// No more rows than this will be taken. Only a query without a WHERE clause has one.
    pub limit: Option<u64>,
    /// Whether values may be longer than their columns say. Unless so, such a value may be a surprise.
    pub has_long_values: bool,
}

impl Select {
    pub fn of(text: impl Into<String>) -> Self {
        Self { text: text.into(), has_long_values: true, ..Self::default() }
    }
}

/// A user's query, described.
pub struct Query {
    pub select: Select,
    pub columns: Vec<Column>,
    /// What follows `from` to read it, if it can stand there.
    pub from: Option<String>,
}

/// A statement without its last semicolon, if it is a query.
pub fn statement(text: &str) -> Result<&str> {
    static START: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?is)^(\s|\(|(--|#)[^\n]*\n|/\*.*?\*/)*(select|with|values|table)\b").ok());
    let text = text.trim_end_matches(|c: char| c == ';' || c.is_whitespace());
    START.as_ref().filter(|start| start.is_match(text)).map(|_| text).ok_or_else(super::not_a_select)
}

/// The names of a query's columns, made distinct, and what follows `from` if they were so already.
pub fn subquery(text: &str, written: &[String]) -> (Vec<String>, Option<String>) {
    let can_nest = names::distinct(written, str::to_lowercase) == written;
    (names::distinct(written, str::to_owned), can_nest.then(|| format!("({text}\n) queried")))
}

/// Connections that see the same snapshot.
pub struct Readers<S> {
    pub sessions: Vec<S>,
    pub notice: Option<Notice>,
}

pub trait Database: Send + Sync + 'static {
    type Session: Send;

    const DIALECT: Dialect;
    /// Whether [`Select::has_long_values`] matters.
    const GUESSES_LENGTHS: bool = false;

    fn label(&self) -> &str;

    fn quote(&self, name: &str) -> String;

    /// Takes the snapshot, on `first` or on up to `wanted` connections. No more than `cap` may ever be open.
    fn readers(
        &self,
        first: Self::Session,
        catalog: &Catalog,
        wanted: usize,
        cap: usize,
    ) -> Result<Readers<Self::Session>>;

    fn columns(&self, session: &mut Self::Session, name: &Name, table: &Table) -> Result<Vec<Column>>;

    fn describe(&self, session: &mut Self::Session, query: &Sql) -> Result<Query>;

    /// A test that leaves out only rows that are outside the range.
    fn test(&self, column: &Column, range: &Range) -> Option<String>;

    fn scan(&self, session: &mut Self::Session, select: &Select, sink: &mut dyn Sink) -> Result<()>;
}

/// What all the readings of a source share.
pub struct Snapshot<D: Database> {
    pub database: Arc<D>,
    pub sessions: Pool<D::Session>,
    pub spools: Spools,
    pub notice: Option<Notice>,
}

pub struct RowSource<D: Database> {
    database: Arc<D>,
    catalog: Catalog,
    cap: usize,
    spools: Spools,
    first: Mutex<Option<D::Session>>,
    snapshot: OnceLock<Result<Arc<Snapshot<D>>>>,
}

impl<D: Database> RowSource<D> {
    pub fn open(
        database: D,
        (first, catalog): (D::Session, Catalog),
        cap: usize,
        context: &Context,
    ) -> Box<dyn Source> {
        let (database, spools, first) = (Arc::new(database), context.spools.clone(), Mutex::new(Some(first)));
        Box::new(Self { database, catalog, cap, spools, first, snapshot: OnceLock::new() })
    }

    /// Sharing a snapshot has its cost, so it is taken at the first read, and shared only if that may pay.
    fn snapshot(&self, wishes: &Wishes) -> Result<&Arc<Snapshot<D>>> {
        let take = || {
            let may_be_large = |table: &Table| table.rows.is_none() || ranges::count(table.bytes) > 1;
            let is_large = self.catalog.tables.values().any(|table| !table.is_secondary && may_be_large(table));
            let most = if self.cap == usize::MAX { USUAL_READERS } else { self.cap };
            let wanted = if is_large && wishes.conditions.is_empty() { wishes.threads.min(most) } else { 1 };
            let first = self.first.lock().take().ok_or_else(Error::cancelled)?;
            let Readers { sessions, notice } = self.database.readers(first, &self.catalog, wanted, self.cap)?;
            let (database, spools) = (self.database.clone(), self.spools.clone());
            Ok(Arc::new(Snapshot { database, sessions: Pool::new(sessions), spools, notice }))
        };
        self.snapshot.get_or_init(take).as_ref().map_err(Error::clone)
    }
}

impl<D: Database> Snapshot<D> {
    pub fn session(&self) -> Lease<'_, D::Session> {
        self.sessions.take()
    }

    pub fn scan(&self, select: &Select, sink: &mut dyn Sink) -> Result<()> {
        self.database.scan(&mut self.session(), select, sink)
    }
}

impl<D: Database> Source for RowSource<D> {
    fn streams(&self) -> Result<Vec<Stream>> {
        Ok(self.catalog.streams())
    }

    fn open(&self, stream: &Stream, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        let (snapshot, (name, table)) = (self.snapshot(wishes)?, self.catalog.find(stream)?);
        let columns = self.database.columns(&mut snapshot.session(), name, table)?;
        Ok(Box::new(Selection::of_table(snapshot, &stream.name.to_string(), table, columns, wishes)?))
    }

    fn query(&self, query: &Sql, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        let snapshot = self.snapshot(&Wishes { threads: 1, ..wishes.clone() })?;
        let query = self.database.describe(&mut snapshot.session(), query)?;
        Ok(Box::new(Selection::of_query(snapshot, query, wishes)?))
    }
}
