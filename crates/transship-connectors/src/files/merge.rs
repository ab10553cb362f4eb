//! Merging in files: finds the rows that a later row with the same key replaces, and writes files without them.
//!
//! Keys are compared by 128-bit hashes under a random seed.

use std::io::{BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, BooleanArray, RecordBatch};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use transship_core::sorter::{self, Sorter};
use transship_core::{Error, Kind, Load, Place, Result, Spool, id, names, tag};
use transship_formats::{Output, Stored, Syntax, csv};
use transship_transform::{Aligner, ordinals, rank};

use super::disk::OnPath;
use super::earlier;
use super::keys::{KeyColumn, KeyKind};
use super::listing::DataFile;
use super::writer::FileWriter;

/// A record is a key's hash, the row's cursor if there is one, its age and its number, so that bytes sort as rows rank.
const RECORD_BYTES: usize = 32;
const RECORD_WITH_CURSOR_BYTES: usize = 48;
const HASH_BYTES: usize = 16;
const AGE_BYTES: u64 = 8;

pub struct Merged {
    pub file: DataFile,
    /// Whether it has only rows that were there before.
    pub is_earlier: bool,
    /// Its rows' places in the source, where those are not their places in the files, and how many to pass over first.
    pub ages: Option<(Arc<dyn Stored>, u64)>,
}

struct Hashes<const N: usize> {
    seed: u64,
    kinds: Vec<KeyKind>,
    sorter: Sorter<N>,
    rows: usize,
}

fn ranks(rows: &RecordBatch, column: Option<usize>) -> Result<Vec<[u8; 16]>> {
    let Some(column) = column else { return Ok(vec![rank(None); rows.num_rows()]) };
    Ok(ordinals(rows.schema_ref().field(column), rows.column(column))?.into_iter().map(rank).collect())
}

impl<const N: usize> Hashes<N> {
    fn add(&mut self, keys: &RecordBatch, ranks: &[[u8; 16]], mut ages: Option<&mut impl Read>) -> Result<()> {
        let (mut columns, mut key) = (KeyColumn::all(keys)?, Vec::new());
        for (row, rank) in ranks.iter().enumerate() {
            let (number, mut age) = ((self.rows as u64).to_be_bytes(), [0; AGE_BYTES as usize]);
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
            let hash = twox_hash::XxHash3_128::oneshot_with_seed(self.seed, &key).to_be_bytes();
            self.sorter.push(&[&hash, &rank[..N - RECORD_BYTES], &age, &number])?;
        }
        Ok(())
    }

    /// Of the last `new_rows`, the highest with each key replaces all others with it. Other rows stay.
    ///
    /// Where the key is a parent's, all its new rows stay but the lowest, which only stands for it. Where the load
    /// removes, none stays.
    fn survivors(self, new_rows: u64, load: &Load) -> Result<BooleanBuffer> {
        let mut survives = BooleanBufferBuilder::new(self.rows);
        survives.append_n(self.rows, true);
        self.sorter.groups(HASH_BYTES, |records| {
            let rows = records.iter().map(|record| u64::from_be_bytes(sorter::part(record, N - 8)));
            let is_new = |row: &u64| row + new_rows >= self.rows as u64;
            if let Some((lowest, highest)) = rows.clone().find(is_new).zip(rows.clone().rfind(is_new)) {
                let stays = |row: u64| match load.parent_key {
                    _ if load.removes => false,
                    Some(_) => is_new(&row) && row != lowest,
                    None => row == highest,
                };
                rows.for_each(|row| survives.set_bit(row as usize, stays(row)));
            }
            Ok(())
        })?;
        Ok(survives.finish())
    }
}

/// For each of `files`, oldest first, which of its rows stay.
pub fn survivors(
    files: &[Merged],
    load: &Load,
    new_rows: u64,
    output: &Output,
    spool: &Arc<dyn Spool>,
) -> Result<Vec<BooleanBuffer>> {
    let rank = if load.cursor.is_some() || load.parent_key.is_some() {
        sift::<RECORD_WITH_CURSOR_BYTES>
    } else {
        sift::<RECORD_BYTES>
    };
    let (all, ranges) = rank(files, load, new_rows, output, spool)?;
    Ok(ranges.into_iter().map(|rows| all.slice(rows.start, rows.len())).collect())
}

/// Which rows of all files stay, and the rows of each file.
type Ranked = (BooleanBuffer, Vec<Range<usize>>);

fn sift<const N: usize>(
    files: &[Merged],
    load: &Load,
    new: u64,
    output: &Output,
    spool: &Arc<dyn Spool>,
) -> Result<Ranked> {
    let is_typed = output.format.syntax.is_typed();
    let (key, positions) = load.key.split_at(load.parent_key.unwrap_or(load.key.len()));
    let fields = key.iter().map(|name| load.schema.field_with_name(name)).collect::<Result<Vec<_>, _>>()?;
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
        let (seed, sorter) = (u64::from_le_bytes(id::random_bytes()?), Sorter::<N>::new(spool.clone()));
        let mut hashes = Hashes { seed, kinds: kinds.clone(), sorter, rows: 0 };
        let hash_file = |Merged { file, is_earlier, ages }: &Merged| {
            let ages = ages.as_ref().map(|(ages, before)| ages.read_from(before * AGE_BYTES).map(BufReader::new));
            let (mut ages, start) = (ages.transpose().on("read", &file.input.name)?, hashes.rows);
            let cursor = positions.first().or(load.cursor.as_ref()).filter(|_| !is_earlier);
            let columns: Vec<String> = key.iter().chain(cursor).cloned().collect();
            earlier::scan(file, output, Some(&columns), |rows| {
                let cursor =
                    cursor.and_then(|cursor| names::line_up(&[cursor], &names::of(rows.schema_ref().fields()))[0]);
                hashes.add(&Aligner::new(rows.schema_ref(), &keys).apply(&rows)?, &ranks(&rows, cursor)?, ages.as_mut())
            })?;
            Ok(start..hashes.rows)
        };
        match files.iter().map(hash_file).collect::<Result<Vec<_>>>() {
            Err(error) if error.kind() == Kind::Surprise && hashes.kinds != kinds => kinds = hashes.kinds,
            ranges => return ranges.and_then(|ranges| Ok((hashes.survivors(new, load)?, ranges))),
        }
    }
}

/// Writes the rows of `file` that survive, or all of them, with the columns of `schema`.
pub fn copy_rows(
    file: &DataFile,
    survives: Option<&BooleanBuffer>,
    (load, output, schema): (&Load, &Output, &SchemaRef),
    writer: &mut FileWriter,
) -> Result<()> {
    if earlier::is_delimited(output) && file.written.is_none() && csv::layout(&file.input, &output.csv)?.title_rows > 0
    {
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
        let has_own_columns =
            matches!(output.format.syntax, Syntax::Json | Syntax::Jsonl) || !earlier::names_columns(output);
        writer.write(&if has_own_columns { rows } else { Aligner::new(rows.schema_ref(), schema).apply(&rows)? })
    })
}

/// A row in a file is replaced whole, so it must have no value in a column that its successor lacks.
fn refuse_loss(rows: &RecordBatch, survives: &BooleanBuffer, load: &Load) -> Result<()> {
    let columns = names::of(rows.schema_ref().fields());
    let supplied = names::line_up(&columns, &names::of(load.schema.fields()));
    for (index, name) in columns
        .iter()
        .enumerate()
        .filter(|(index, _)| supplied[*index].is_none() && load.parent_key.is_none() && !load.rows_are_whole)
    {
        let nulls = rows.column(index).logical_nulls();
        if (!survives).set_indices().any(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))) {
            return Err(Error::data("the merge would empty a column that the new rows do not have")
                .in_column(name)
                .hint("add the column to the source, or merge into a database, which keeps it"));
        }
    }
    Ok(())
}
