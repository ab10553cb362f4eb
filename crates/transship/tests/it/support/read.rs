//! Readers that share no code with the product. A row is its values with `|` between them.

use std::fs::File;
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use rusqlite::types::ValueRef;
use serde_json::Value;
use walkdir::WalkDir;

pub const NULL: &str = "∅";

pub fn cells(batch: &RecordBatch) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null(NULL);
    let columns: Vec<_> =
        batch.columns().iter().map(|array| ArrayFormatter::try_new(array, &options).unwrap()).collect();
    (0..batch.num_rows()).map(|row| columns.iter().map(|column| column.value(row).to_string()).collect()).collect()
}

pub fn rows(batch: &RecordBatch) -> Vec<String> {
    cells(batch).iter().map(|row| row.join("|")).collect()
}

fn open_parquet(path: impl AsRef<Path>) -> ParquetRecordBatchReaderBuilder<File> {
    ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap()
}

pub fn parquet_cells(path: impl AsRef<Path>) -> Vec<Vec<String>> {
    open_parquet(path).build().unwrap().flat_map(|batch| cells(&batch.unwrap())).collect()
}

pub fn parquet(path: impl AsRef<Path>) -> Vec<String> {
    parquet_cells(path).iter().map(|row| row.join("|")).collect()
}

pub fn parquet_names(path: impl AsRef<Path>) -> Vec<String> {
    open_parquet(path).schema().fields().iter().map(|field| field.name().clone()).collect()
}

pub fn parquet_types(path: impl AsRef<Path>) -> Vec<String> {
    open_parquet(path).schema().fields().iter().map(|field| field.data_type().to_string()).collect()
}

/// What a plain listing of a stream's folder shows. Partition values come last in each row.
pub fn folder(path: impl AsRef<Path>) -> Vec<String> {
    let is_shown = |entry: &walkdir::DirEntry| !entry.file_name().to_string_lossy().starts_with(['_', '.']);
    let entries = WalkDir::new(&path).sort_by_file_name().into_iter().filter_entry(is_shown).flatten();
    let read = |entry: walkdir::DirEntry| {
        let folders = entry.path().strip_prefix(&path).unwrap().to_str().unwrap().split('/');
        let values: String = folders.filter_map(|name| Some(format!("|{}", name.split_once('=')?.1))).collect();
        parquet(entry.path()).into_iter().map(move |row| row + &values)
    };
    entries.filter(|entry| entry.file_type().is_file()).flat_map(read).collect()
}

pub fn sqlite(path: impl AsRef<Path>, sql: &str) -> Vec<String> {
    let connection = rusqlite::Connection::open(path).unwrap();
    let mut statement = connection.prepare(sql).unwrap();
    let count = statement.column_count();
    let show = |value: ValueRef| match value {
        ValueRef::Null => NULL.to_owned(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into_owned(),
    };
    let row = |row: &rusqlite::Row| Ok((0..count).map(|at| show(row.get_ref_unwrap(at))).collect::<Vec<_>>().join("|"));
    statement.query_map([], row).unwrap().map(Result::unwrap).collect()
}

pub fn json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|cause| panic!("{line}: {cause}"))).collect()
}
