//! Reads a table, a view or a query. A column gets the first of its candidate types that holds all its values.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use rusqlite::types::{Value, ValueRef};
use transship_core::{Chunk, ColumnType, Emit, Error, Notice, Place, Reading, Result, Split, Stream, Wishes, tag};
use transship_formats::value::{Column, Latitude, Spelling};
use transship_formats::{BATCH_BYTES, batch_rows, json};

use super::query::Rows;
use super::source::{ROW_WEIGHT, SqliteSource};
use super::types::{self, Affinity};
use super::{ColumnInfo, InDatabase, SYSTEM, filter};
use crate::sql;

const SAMPLED_ROWS: u64 = 1000;

/// `stream` is `None` for a query.
pub fn open(source: &SqliteSource, rows: Rows, stream: Option<&Stream>, wishes: &Wishes) -> Result<Box<dyn Reading>> {
    let Rows { with, from, values, columns } = &rows;
    let names: Vec<&String> = columns.iter().map(|(column, _)| &column.name).collect();
    let (declared, existing) = (wishes.declared_types(&names), wishes.existing_fields(&names));
    let ranges = sql::filter::ranges(wishes, &names);
    let test = |(index, range): &(usize, _)| filter::tests(&source.database.lock(), &rows, &columns[*index].1, range);
    let tests: Vec<String> = ranges.iter().flat_map(test).collect();
    let plan = |(index, (column, _)): (usize, &(ColumnInfo, String))| {
        let is_text = declared[index] == Some(ColumnType::Text) || existing[index].is_some_and(tag::is_plain_text);
        let is_alike = existing[index].is_some_and(|field| tag::origin(field, SYSTEM) == Some(&column.declared));
        let stays = wishes.system == SYSTEM && declared[index].is_none() && (is_alike || !is_text);
        let mut candidates = match () {
            () if !(wishes.selects)(&column.name) => vec![Field::new(&column.name, DataType::Null, true)],
            () if stays && (wishes.inspects)(&column.name) => unaltered(column),
            () if stays => vec![tag::native(&column.name, SYSTEM, &column.declared)],
            () => candidates(column, is_text),
        };
        // A few new rows must get the type that all the rows got.
        let is_earlier = |field: &Field| existing[index].is_some_and(|earlier| tag::same_type(earlier, field));
        candidates.drain(..candidates.iter().position(is_earlier).filter(|_| !tests.is_empty()).unwrap_or(0));
        let never_null = !candidates[0].data_type().is_null()
            && (column.not_null || (column.key_order > 0 && stream.is_some_and(|stream| stream.key_is_enforced)));
        candidates.into_iter().map(|field| field.with_nullable(!never_null)).collect()
    };
    let candidates: Vec<Vec<Field>> = columns.iter().enumerate().map(plan).collect();
    let selected = sql::list(candidates.iter().zip(columns), |(fields, (_, expression))| {
        if fields[0].data_type().is_null() { "null".to_owned() } else { expression.clone() }
    });
    let every_row = format!("{with} select {selected} from {from}");
    let what = stream.map_or("the query".to_owned(), |stream| format!("table {:?}", stream.name.table));
    let mut selection = Selection {
        source: source.clone(),
        name: format!("{}, {what}", source.path.display()),
        weight: stream.map_or(ROW_WEIGHT, |stream| stream.weight),
        query: format!("{every_row} {}", sql::filter::clause(&tests)),
        values: values.clone(),
        candidates,
        settled: false,
    };
    // The head of a table is quick to read, and gives the guess that a full read gets.
    let sampled = if stream.is_some_and(|stream| !stream.only_by_name) { every_row } else { selection.query.clone() };
    selection.settled =
        selection.candidates.iter().all(|fields| fields.len() == 1) || selection.narrow(&sampled, SAMPLED_ROWS)?;
    Ok(Box::new(selection))
}

/// The candidates for a column that goes to another SQLite file, where a time must stay as it is spelt.
fn unaltered(column: &ColumnInfo) -> Vec<Field> {
    let fields = candidates(column, false).into_iter().filter(|field| !field.data_type().is_temporal());
    fields.map(|field| tag::with_origin(field, SYSTEM, &column.declared)).collect()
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

struct Selection {
    source: SqliteSource,
    name: String,
    weight: u64,
    query: String,
    values: Vec<Value>,
    /// For each column, the types that no value has ruled out. The last holds anything.
    candidates: Vec<Vec<Field>>,
    settled: bool,
}

impl Selection {
    /// `visit` says whether to go on. The result says whether the table ended.
    fn scan(&self, query: &str, mut visit: impl FnMut(&rusqlite::Row) -> Result<bool>) -> Result<bool> {
        let (database, path) = (self.source.database.lock(), &self.source.path);
        let mut query = database.prepare(query).within(path)?;
        let mut rows = query.query(rusqlite::params_from_iter(&self.values)).within(path)?;
        while let Some(row) = rows.next().within(path)? {
            if !visit(row)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Rules out candidates by up to `limit` rows, and says whether those were all.
    fn narrow(&mut self, query: &str, mut limit: u64) -> Result<bool> {
        let builders = |fields: &Vec<Field>| {
            fields[..fields.len() - 1].iter().map(|field| (field.clone(), Builder::new(field, false))).collect()
        };
        let mut trials: Vec<Vec<(Field, Builder)>> = self.candidates.iter().map(builders).collect();
        let ended = self.scan(query, |row| {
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

impl Reading for Selection {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.candidates.iter().map(|fields| fields[0].clone()).collect::<Vec<_>>()))
    }

    fn splits(&self) -> Vec<Split> {
        vec![Split::whole(0, self.weight)]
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
        self.scan(&self.query, |row| {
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
        self.settled = self.narrow(&self.query.clone(), u64::MAX)?;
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
        Place::row(&self.name, row + 1)
    }
}
