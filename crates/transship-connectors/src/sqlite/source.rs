//! Reads tables in one transaction. A column gets the first of its candidate types that holds all its values.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parking_lot::Mutex;
use rusqlite::OpenFlags;
use rusqlite::types::ValueRef;
use transship_core::{
    Chunk, Emit, Error, Notice, Place, Reading, Result, Source, Split, Stream, StreamName, Wishes, tag,
};
use transship_formats::value::{Column, Latitude, Spelling};
use transship_formats::{BATCH_BYTES, batch_rows, json};

use super::types::{self, Affinity};
use super::{ColumnInfo, InDatabase, SYSTEM};
use crate::sql::{self, quote};

const SAMPLED_ROWS: u64 = 1000;
/// What a row is taken to weigh.
const ROW_WEIGHT: u64 = 100;

#[derive(Clone)]
pub struct SqliteSource {
    path: PathBuf,
    database: Arc<Mutex<rusqlite::Connection>>,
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

fn describe(database: &rusqlite::Connection, name: String, is_view: bool) -> rusqlite::Result<Stream> {
    if is_view {
        return Ok(Stream { only_by_name: true, ..Stream::new(StreamName::plain(name), ROW_WEIGHT) });
    }
    let (table, columns) = (quote(&name), super::columns(database, &name)?);
    let rows: i64 = database.query_row(&format!("select count(*) from {table}"), [], |row| row.get(0))?;
    // Unlike any other database, SQLite lets a primary key be null.
    let mut key_is_enforced = true;
    for column in columns.iter().filter(|column| column.key_order > 0 && !column.not_null) {
        key_is_enforced &=
            !super::exists(database, &format!("select 1 from {table} where {} is null", quote(&column.name)))?;
    }
    let (alias, weight) = (Some(format!("main.{name}")), rows.unsigned_abs() * ROW_WEIGHT);
    Ok(Stream {
        key: super::primary_key(&columns),
        key_is_enforced,
        alias,
        ..Stream::new(StreamName::plain(name), weight)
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
        let names: Vec<&String> = columns.iter().map(|column| &column.name).collect();
        let (declared, existing) = (wishes.declared_types(&names), wishes.existing_fields(&names));
        let plan = |(index, column): (usize, &ColumnInfo)| {
            let is_text = declared[index] == Some(transship_core::ColumnType::Text)
                || existing[index].is_some_and(tag::is_plain_text);
            let is_alike = existing[index].is_some_and(|field| tag::origin(field, SYSTEM) == Some(&column.declared));
            let candidates = match () {
                () if !(wishes.selects)(&column.name) => vec![Field::new(&column.name, DataType::Null, true)],
                () if wishes.system == SYSTEM && declared[index].is_none() && (is_alike || !is_text) => {
                    vec![tag::native(&column.name, SYSTEM, &column.declared)]
                }
                () => candidates(column, is_text),
            };
            let never_null = !candidates[0].data_type().is_null()
                && (column.not_null || (column.key_order > 0 && stream.key_is_enforced));
            candidates.into_iter().map(|field| field.with_nullable(!never_null)).collect()
        };
        let candidates: Vec<Vec<Field>> = columns.iter().enumerate().map(plan).collect();
        let selected = sql::list(&candidates, |fields| {
            if fields[0].data_type().is_null() { "null".to_owned() } else { quote(fields[0].name()) }
        });
        let query = format!("select {selected} from {}", quote(&stream.name.table));
        let mut table = Table { source: self.clone(), stream: stream.clone(), query, candidates, settled: false };
        table.settled = table.candidates.iter().all(|fields| fields.len() == 1) || table.narrow(SAMPLED_ROWS)?;
        Ok(Box::new(table))
    }
}

fn candidates(column: &ColumnInfo, is_text: bool) -> Vec<Field> {
    let by_affinity: &[DataType] = match Affinity::of(&column.declared) {
        _ if is_text => &[DataType::Utf8],
        Affinity::Text => &[DataType::Utf8],
        Affinity::Real => &[DataType::Float64, DataType::Utf8],
        Affinity::Nothing if !column.declared.is_empty() => {
            &[DataType::Binary, DataType::Int64, DataType::Float64, DataType::Utf8]
        }
        _ => &[DataType::Int64, DataType::Float64, DataType::Utf8],
    };
    let mut fields = if is_text { Vec::new() } else { types::suggested(&column.name, &column.declared) };
    fields.extend(by_affinity.iter().map(|data_type| Field::new(&column.name, data_type.clone(), true)));
    fields.push(Field::new(&column.name, DataType::Binary, true));
    fields
}

/// Builds one candidate type.
struct Builder {
    column: Column,
    takes: Takes,
    buffer: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    Native,
    Numbers,
    Blobs,
    Json,
    /// Numbers, and texts that its parser accepts.
    Texts,
    /// Only texts, spelt so that they print the same again.
    Moments,
    Anything,
}

impl Builder {
    fn new(field: &Field, is_last_resort: bool) -> Self {
        let takes = match field.data_type() {
            _ if tag::is_native(field) => Takes::Native,
            _ if tag::is_json(field) => Takes::Json,
            DataType::Binary if is_last_resort => Takes::Anything,
            DataType::Binary => Takes::Blobs,
            DataType::Int64 | DataType::Float64 => Takes::Numbers,
            other if other.is_temporal() => Takes::Moments,
            _ => Takes::Texts,
        };
        let latitude = if takes == Takes::Moments { Latitude::Inferred } else { Latitude::Given };
        Self { column: Column::new(field, Spelling { latitude, ..Spelling::default() }), takes, buffer: Vec::new() }
    }

    fn push(&mut self, value: ValueRef) -> bool {
        match (self.takes, value) {
            (_, ValueRef::Null) => {
                self.column.push_null();
                true
            }
            (Takes::Native, _) => {
                types::pack(value, &mut self.buffer);
                self.column.push_bytes(&self.buffer)
            }
            (Takes::Blobs | Takes::Anything, ValueRef::Blob(bytes)) | (Takes::Anything, ValueRef::Text(bytes)) => {
                self.column.push_bytes(bytes)
            }
            (Takes::Anything, ValueRef::Integer(integer)) => self.column.push_bytes(integer.to_string().as_bytes()),
            (Takes::Anything, ValueRef::Real(real)) => self.column.push_bytes(format!("{real:?}").as_bytes()),
            (Takes::Numbers | Takes::Texts | Takes::Json, ValueRef::Integer(integer)) => {
                self.column.push_integer(integer)
            }
            (Takes::Numbers | Takes::Texts | Takes::Json, ValueRef::Real(real)) => {
                (real.is_finite() || self.takes != Takes::Json) && self.column.push_float(real)
            }
            (Takes::Texts | Takes::Moments | Takes::Json, ValueRef::Text(text)) => {
                str::from_utf8(text).is_ok()
                    && (self.takes != Takes::Json || json::is_valid(text))
                    && self.column.push(text)
            }
            _ => false,
        }
    }
}

struct Table {
    source: SqliteSource,
    stream: Stream,
    query: String,
    /// For each column, the types that no value has ruled out. The last holds anything.
    candidates: Vec<Vec<Field>>,
    settled: bool,
}

impl Table {
    /// `visit` says whether to go on. The result says whether the table ended.
    fn scan(&self, mut visit: impl FnMut(&rusqlite::Row) -> Result<bool>) -> Result<bool> {
        let (database, path) = (self.source.database.lock(), &self.source.path);
        let mut query = database.prepare(&self.query).within(path)?;
        let mut rows = query.raw_query();
        while let Some(row) = rows.next().within(path)? {
            if !visit(row)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Rules out candidates by up to `limit` rows, and says whether those were all.
    fn narrow(&mut self, mut limit: u64) -> Result<bool> {
        let builders = |fields: &Vec<Field>| {
            fields[..fields.len() - 1].iter().map(|field| (field.clone(), Builder::new(field, false))).collect()
        };
        let mut trials: Vec<Vec<(Field, Builder)>> = self.candidates.iter().map(builders).collect();
        let ended = self.scan(|row| {
            for (index, trials) in trials.iter_mut().enumerate() {
                let value = row.get_ref(index).within(&self.source.path)?;
                trials.retain_mut(|(_, builder)| {
                    builder.column.truncate(0);
                    builder.push(value)
                });
            }
            limit -= 1;
            Ok(limit > 0)
        })?;
        for (fields, trials) in self.candidates.iter_mut().zip(trials) {
            fields.splice(..fields.len() - 1, trials.into_iter().map(|(field, _)| field));
        }
        Ok(ended)
    }
}

impl Reading for Table {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.candidates.iter().map(|fields| fields[0].clone()).collect::<Vec<_>>()))
    }

    fn splits(&self) -> Vec<Split> {
        vec![Split::whole(0, self.stream.weight)]
    }

    fn read(&self, _: &Split, emit: Emit) -> Result<()> {
        let schema = self.schema();
        let mut builders: Vec<Builder> =
            self.candidates.iter().map(|fields| Builder::new(&fields[0], fields.len() == 1)).collect();
        let mut reached = 0;
        let mut flush = |builders: &mut [Builder], rows: usize| {
            let columns = builders.iter_mut().map(|builder| builder.column.finish()).collect::<Result<_>>()?;
            reached += rows as u64 * ROW_WEIGHT;
            emit(Chunk::new(transship_formats::batch(&schema, columns, rows)?, reached))
        };
        let (mut rows, mut bytes, most_rows) = (0, 0, batch_rows(builders.len()));
        self.scan(|row| {
            for (index, builder) in builders.iter_mut().enumerate() {
                let value = row.get_ref(index).within(&self.source.path)?;
                bytes += if let ValueRef::Text(data) | ValueRef::Blob(data) = value { data.len() } else { 8 };
                builder.push(value).then_some(()).ok_or_else(Error::surprise)?;
            }
            rows += 1;
            if rows >= most_rows || bytes >= BATCH_BYTES {
                bytes = 0;
                flush(&mut builders, std::mem::take(&mut rows))?;
            }
            Ok(true)
        })?;
        if rows > 0 { flush(&mut builders, rows) } else { Ok(()) }
    }

    fn is_settled(&self) -> bool {
        self.settled
    }

    fn settle(&mut self, _: usize) -> Result<()> {
        self.settled = self.narrow(u64::MAX)?;
        Ok(())
    }

    fn notices(&self) -> Vec<Notice> {
        let is_last_resort = |fields: &&Vec<Field>| {
            fields.len() == 1 && fields[0].data_type() == &DataType::Binary && !tag::is_native(&fields[0])
        };
        let warn = |fields: &Vec<Field>| {
            Notice::warning(format!(
                "column {:?} is copied as bytes: it mixes blobs, or text that is not UTF-8, with other values",
                fields[0].name()
            ))
        };
        self.candidates.iter().filter(is_last_resort).map(warn).collect()
    }

    fn locate(&self, _: &Split, row: u64) -> Place {
        Place::row(format!("{}, table {:?}", self.source.path.display(), self.stream.name.table), row + 1)
    }
}
