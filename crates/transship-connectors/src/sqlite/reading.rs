//! Reads a table, a view or a query. A column gets the first of its candidate types that holds all its values.

use arrow_schema::{DataType, Field, SchemaRef};
use rusqlite::types::{Value, ValueRef};
use transship_core::{ColumnType, Emit, Notice, Place, Reading, Result, Split, Stream, Wishes, tag};

use super::query::Rows;
use super::source::SqliteSource;
use super::types::{self, Affinity};
use super::{ColumnInfo, InDatabase, SYSTEM, filter};
use crate::sql;
use crate::sql::source::ROW_WEIGHT;
use crate::sql::typed::{self, Cell, SAMPLED_ROWS, Sink, Types};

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
            () => candidates(&column.name, &column.declared, is_text),
        };
        typed::recall(&mut candidates, existing[index].filter(|_| !tests.is_empty()));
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
    let scanner = Scanner {
        source: source.clone(),
        values: values.clone(),
        is_native: candidates.iter().map(|fields| tag::is_native(&fields[0])).collect(),
    };
    let (query, mut types) = (format!("{every_row} {}", sql::filter::clause(&tests)), Types::new(candidates, false));
    // The head of a table is quick to read, and gives the guess that a full read gets.
    let sampled = if stream.is_some_and(|stream| !stream.only_by_name) { &every_row } else { &query };
    if !types.is_settled {
        types.narrow(&mut |sink| scanner.scan(sampled, sink), SAMPLED_ROWS)?;
    }
    let (name, weight) = (format!("{}, {what}", source.path.display()), stream.map_or(ROW_WEIGHT, |own| own.weight));
    Ok(Box::new(Selection { scanner, name, weight, query, types }))
}

/// The candidates for a column that goes to another SQLite file, where a time must stay as it is spelt.
fn unaltered(column: &ColumnInfo) -> Vec<Field> {
    let fields =
        candidates(&column.name, &column.declared, false).into_iter().filter(|field| !field.data_type().is_temporal());
    fields.map(|field| tag::with_origin(field, SYSTEM, &column.declared)).collect()
}

pub fn candidates(name: &str, declared: &str, is_text: bool) -> Vec<Field> {
    let by_affinity: &[DataType] = match Affinity::of(declared) {
        _ if is_text => &[DataType::Utf8],
        Affinity::Text => &[DataType::Utf8],
        Affinity::Real => &[DataType::Float64, DataType::Utf8],
        Affinity::Nothing if !declared.is_empty() => {
            &[DataType::Binary, DataType::Int64, DataType::Float64, DataType::Utf8]
        }
        _ => &[DataType::Int64, DataType::Float64, DataType::Utf8],
    };
    let mut fields = if is_text { Vec::new() } else { types::suggested(name, declared) };
    fields.extend(by_affinity.iter().map(|data_type| Field::new(name, data_type.clone(), true)));
    fields.push(Field::new(name, DataType::Binary, true));
    fields
}

struct Scanner {
    source: SqliteSource,
    values: Vec<Value>,
    /// For each column, whether its values stay in SQLite's own form.
    is_native: Vec<bool>,
}

impl Scanner {
    fn scan(&self, query: &str, sink: &mut dyn Sink) -> Result<()> {
        let (database, path, mut packed) = (self.source.database.lock(), &self.source.path, Vec::new());
        let mut query = database.prepare(query).within(path)?;
        let mut rows = query.query(rusqlite::params_from_iter(&self.values)).within(path)?;
        while let Some(row) = rows.next().within(path)? {
            for (index, is_native) in self.is_native.iter().enumerate() {
                let cell = match row.get_ref(index).within(path)? {
                    ValueRef::Null => Cell::Null,
                    value if *is_native => {
                        types::pack(value, &mut packed);
                        Cell::Bytes(&packed)
                    }
                    ValueRef::Integer(integer) => Cell::Integer(integer),
                    ValueRef::Real(real) => Cell::Real(real),
                    ValueRef::Text(text) => Cell::Text(text),
                    ValueRef::Blob(bytes) => Cell::Bytes(bytes),
                };
                sink.cell(index, cell)?;
            }
            if !sink.end_row()? {
                break;
            }
        }
        Ok(())
    }
}

struct Selection {
    scanner: Scanner,
    name: String,
    weight: u64,
    query: String,
    types: Types,
}

impl Reading for Selection {
    fn schema(&self) -> SchemaRef {
        self.types.schema()
    }

    fn splits(&self) -> Vec<Split> {
        vec![Split::whole(0, self.weight)]
    }

    fn read(&self, _: &Split, emit: Emit) -> Result<()> {
        self.types.read(&mut |sink| self.scanner.scan(&self.query, sink), ROW_WEIGHT, emit)
    }

    fn is_settled(&self) -> bool {
        self.types.is_settled
    }

    fn settle(&mut self, _: usize) -> Result<()> {
        self.types.narrow(&mut |sink| self.scanner.scan(&self.query, sink), u64::MAX)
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
        self.types.candidates.iter().filter(is_last_resort).map(warn).collect()
    }

    fn locate(&self, _: &Split, row: u64) -> Place {
        Place::row(&self.name, row + 1)
    }
}
