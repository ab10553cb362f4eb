//! Merging in files: finds the rows that a later row with the same key replaces, and writes files without them.
//!
//! Keys are compared by 128-bit hashes under a random seed, sorted in buckets that overflow into the spool.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{Array, BooleanArray, RecordBatch};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use transship_core::{Blob, Commit, Error, Kind, Load, Place, Result, Spool, id, names, tag};
use transship_formats::{Output, Syntax, csv};
use transship_transform::Aligner;

use super::disk::OnPath;
use super::earlier::{self, FileWriter};
use super::keys::{KeyColumn, KeyKind};
use super::listing::DataFile;

const BUCKETS: usize = 256;
const BUCKET_BYTES: usize = 192 << 10;
/// A hash, the row's age and its number, all big-endian so that bytes sort as numbers do.
type Entry = [u8; 32];

struct Hashes {
    seed: u64,
    kinds: Vec<KeyKind>,
    spool: Arc<dyn Spool>,
    buckets: Vec<(Vec<u8>, Vec<Blob>)>,
    rows: usize,
}

impl Hashes {
    /// `ages` gives each row's place in the source, where that is not its place in the files.
    fn add(&mut self, keys: &RecordBatch, mut ages: Option<&mut impl Read>) -> Result<()> {
        let (mut columns, mut key) = (KeyColumn::all(keys)?, Vec::new());
        for row in 0..keys.num_rows() {
            let (number, mut age) = ((self.rows as u64).to_be_bytes(), [0; 8]);
            ages.iter_mut().try_for_each(|ages| ages.read_exact(&mut age)).map_err(Error::system)?;
            self.rows += 1;
            if columns.iter().any(|column| column.is_null(row)) {
                continue;
            }
            key.clear();
            for (column, kind) in columns.iter_mut().zip(&mut self.kinds) {
                if column.identify(row, *kind, &mut key).is_none() {
                    *kind = KeyKind::Texts;
                    return Err(Error::surprise());
                }
            }
            let hash = twox_hash::XxHash3_128::oneshot_with_seed(self.seed, &key);
            let (entries, spilled) = &mut self.buckets[hash as usize % BUCKETS];
            entries.extend_from_slice(&hash.to_be_bytes());
            entries.extend_from_slice([age, number].as_flattened());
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
            let entries: &mut [Entry] = bytes.as_chunks_mut().0;
            entries.sort_unstable();
            let row = |entry: &Entry| entry.last_chunk().map_or(0, |row| u64::from_be_bytes(*row));
            for (last, earlier) in entries.chunk_by(|a, b| a[..16] == b[..16]).filter_map(<[_]>::split_last) {
                let is_new = row(last) + new_rows >= self.rows as u64;
                earlier.iter().filter(|_| is_new).for_each(|entry| survives.set_bit(row(entry) as usize, false));
            }
        }
        Ok(survives.finish())
    }
}

/// For each of `files`, oldest first, which of its rows stay. A file may come with the path of its rows' ages.
pub fn survivors(
    files: &[(DataFile, Option<PathBuf>)],
    commit: &Commit,
    output: &Output,
    spool: &Arc<dyn Spool>,
) -> Result<Vec<BooleanBuffer>> {
    let (load, is_typed) = (&commit.load, output.format.syntax == Syntax::Parquet);
    let fields = load.key.iter().map(|name| load.schema.field_with_name(name)).collect::<Result<Vec<_>, _>>()?;
    let is_stored_typed = |field: &Field| is_typed && !load.partition_by.contains(field.name());
    let key_field = |field: &&Field| {
        if is_stored_typed(field) {
            (*field).clone().with_nullable(true)
        } else {
            Field::new(field.name(), DataType::Null, true)
        }
    };
    let keys = Schema::new(fields.iter().map(key_field).collect::<Vec<_>>());
    let likely_kind = |field: &&Field| match () {
        () if tag::is_long_number(field) => KeyKind::Numbers,
        () if is_stored_typed(field) => KeyKind::Texts,
        () if field.data_type().is_numeric() => KeyKind::Numbers,
        () => KeyKind::Moments,
    };
    let mut kinds: Vec<KeyKind> = fields.iter().map(likely_kind).collect();
    loop {
        let (seed, buckets) = (u64::from_le_bytes(id::random_bytes()?), vec![Default::default(); BUCKETS]);
        let mut hashes = Hashes { seed, kinds: kinds.clone(), spool: spool.clone(), buckets, rows: 0 };
        let hash_file = |(file, ages): &(DataFile, Option<PathBuf>)| {
            let mut ages =
                ages.as_ref().map(|path| File::open(path).map(BufReader::new).on("read", path)).transpose()?;
            let start = hashes.rows;
            earlier::scan(file, output, Some(&load.key), |rows| {
                hashes.add(&Aligner::new(rows.schema_ref(), &keys).apply(&rows)?, ages.as_mut())
            })?;
            Ok((start, hashes.rows - start))
        };
        match files.iter().map(hash_file).collect::<Result<Vec<_>>>() {
            Err(error) if error.kind() == Kind::Surprise && hashes.kinds != kinds => kinds = hashes.kinds,
            ranges => {
                let (ranges, all) = (ranges?, hashes.survivors(commit.rows())?);
                return Ok(ranges.into_iter().map(|(start, length)| all.slice(start, length)).collect());
            }
        }
    }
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
