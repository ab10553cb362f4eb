//! Merging in files: finds the rows that a later row with the same key replaces, and writes files without them.
//!
//! Keys are compared by 128-bit hashes under a random seed, sorted in buckets that overflow into the spool.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{Array, BooleanArray, RecordBatch};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use transship_core::{Blob, Commit, Error, Load, Place, Result, Spool, id, names, tag};
use transship_formats::value::number::Number;
use transship_formats::value::{Renderer, Style};
use transship_formats::{Output, Syntax, csv, json};
use transship_transform::Aligner;

use super::earlier::{self, FileWriter};
use super::listing::DataFile;

const BUCKETS: usize = 256;
const BUCKET_BYTES: usize = 192 << 10;
/// A hash and a row number, both big-endian so that bytes sort as numbers do.
const ENTRY_BYTES: usize = 24;

struct Hashes {
    seed: u64,
    /// Whether each key column holds numbers.
    numeric: Vec<bool>,
    spool: Arc<dyn Spool>,
    buckets: Vec<(Vec<u8>, Vec<Blob>)>,
    rows: usize,
}

fn without_trailing_zeros(mut number: &[u8]) -> &[u8] {
    while let [rest @ .., b'0'] = number
        && !number.iter().any(u8::is_ascii_alphabetic)
    {
        number = rest;
    }
    number.strip_suffix(b".").unwrap_or(number)
}

impl Hashes {
    fn add(&mut self, keys: &RecordBatch) -> Result<()> {
        let columns = keys.schema_ref().fields().iter().zip(keys.columns());
        let columns =
            columns.map(|(field, array)| Ok((Renderer::new(field, array, Style::Plain)?, tag::is_json(field))));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let (mut key, mut printed, mut unquoted) = (Vec::new(), Vec::new(), Vec::new());
        for row in 0..keys.num_rows() {
            self.rows += 1;
            if columns.iter().any(|(column, _)| column.is_null(row)) {
                continue;
            }
            key.clear();
            for ((column, is_json), is_number) in columns.iter().zip(&self.numeric) {
                let text = column.get(row, &mut printed).unwrap_or_default();
                let value = if *is_json { json::unquote(text, &mut unquoted) } else { text };
                // In a text file, one number may have been written in several ways.
                let is_canonical = !value.contains(&b'.') || !*is_number;
                let value =
                    if is_canonical || Number::parse(value).is_none() { value } else { without_trailing_zeros(value) };
                key.extend(value.len().to_le_bytes());
                key.extend_from_slice(value);
            }
            let hash = twox_hash::XxHash3_128::oneshot_with_seed(self.seed, &key);
            let (entries, spilled) = &mut self.buckets[hash as usize % BUCKETS];
            entries.extend(hash.to_be_bytes().into_iter().chain((self.rows as u64 - 1).to_be_bytes()));
            if entries.len() >= BUCKET_BYTES {
                spilled.push(self.spool.put(std::mem::take(entries))?);
            }
        }
        Ok(())
    }

    /// Earlier rows that share a key stay, unless one of the last `new_rows` has it too.
    fn survivors(self, new_rows: u64) -> Result<BooleanBuffer> {
        let mut survives = BooleanBufferBuilder::new(self.rows);
        survives.append_n(self.rows, true);
        for (mut bytes, spilled) in self.buckets {
            for blob in spilled {
                bytes.extend(self.spool.get(blob)?);
            }
            let entries = bytes.as_chunks_mut::<ENTRY_BYTES>().0;
            entries.sort_unstable();
            let row = |entry: &[u8; ENTRY_BYTES]| entry.last_chunk().map_or(0, |row| u64::from_be_bytes(*row));
            for (last, earlier) in entries.chunk_by(|a, b| a[..16] == b[..16]).filter_map(<[_]>::split_last) {
                let is_new = row(last) + new_rows >= self.rows as u64;
                earlier.iter().filter(|_| is_new).for_each(|entry| survives.set_bit(row(entry) as usize, false));
            }
        }
        Ok(survives.finish())
    }
}

/// For each of `files`, oldest first, which of its rows stay.
pub fn survivors(
    files: &[DataFile],
    commit: &Commit,
    output: &Output,
    spool: Arc<dyn Spool>,
) -> Result<Vec<BooleanBuffer>> {
    let load = &commit.load;
    let seed = u64::from_le_bytes(id::random_bytes()?);
    let is_number = |field: &Field| field.data_type().is_numeric() || tag::is_long_number(field);
    let numeric = load.key.iter().map(|name| load.schema.field_with_name(name).is_ok_and(is_number)).collect();
    let mut hashes = Hashes { seed, numeric, spool, buckets: vec![Default::default(); BUCKETS], rows: 0 };
    let key_field = |name: &String| match output.format.syntax {
        Syntax::Parquet if !load.partition_by.contains(name) => {
            Ok(load.schema.field_with_name(name)?.clone().with_nullable(true))
        }
        _ => Ok(Field::new(name, DataType::Null, true)),
    };
    let keys = Schema::new(load.key.iter().map(key_field).collect::<Result<Vec<_>>>()?);
    let mut ranges = Vec::new();
    for file in files {
        let start = hashes.rows;
        earlier::scan(file, output, Some(&load.key), |rows| {
            hashes.add(&Aligner::new(rows.schema_ref(), &keys).apply(&rows)?)
        })?;
        ranges.push((start, hashes.rows - start));
    }
    let all = hashes.survivors(commit.rows())?;
    Ok(ranges.into_iter().map(|(start, length)| all.slice(start, length)).collect())
}

/// Writes the rows of `file` that survive, or all of them, with the columns of `schema`.
pub fn copy_rows<W: Write + Send>(
    file: &DataFile,
    survives: Option<&BooleanBuffer>,
    (load, output, schema): (&Load, &Output, &SchemaRef),
    writer: &mut FileWriter<W>,
) -> Result<()> {
    if earlier::is_delimited(output) && csv::layout(&file.input, &output.csv)?.title_rows > 0 {
        let error = Error::data("the file must be written again, which would lose the text above its header");
        return Err(error.at(Place::source(&file.input.name)).hint("remove that text, or write to a new file"));
    }
    let file = DataFile { partitions: Vec::new(), ..file.clone() };
    let mut done = 0;
    earlier::scan(&file, output, None, |mut rows| {
        if let Some(survives) = survives {
            let survives = survives.slice(done, rows.num_rows());
            done += rows.num_rows();
            refuse_loss(&rows, &survives, load).map_err(|error| error.at(Place::source(&file.input.name)))?;
            rows = arrow_select::filter::filter_record_batch(&rows, &BooleanArray::new(survives, None))?;
        }
        let has_own_columns = matches!(output.format.syntax, Syntax::Json | Syntax::Jsonl) || !output.csv.header;
        writer.write(&if has_own_columns { rows } else { Aligner::new(rows.schema_ref(), schema).apply(&rows)? })
    })
}

/// A row in a file is replaced whole, so it must have no value in a column that its successor lacks.
fn refuse_loss(rows: &RecordBatch, survives: &BooleanBuffer, load: &Load) -> Result<()> {
    let columns = names::of(rows.schema_ref().fields());
    let supplied = names::line_up(&columns, &names::of(load.schema.fields()));
    for (index, name) in columns.iter().enumerate().filter(|(index, _)| supplied[*index].is_none()) {
        let nulls = rows.column(index).logical_nulls();
        if (!survives).set_indices().any(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))) {
            return Err(Error::data("the merge would empty a column that the new rows do not have")
                .in_column(name)
                .hint("add the column to the source, or merge into a database, which keeps it"));
        }
    }
    Ok(())
}
