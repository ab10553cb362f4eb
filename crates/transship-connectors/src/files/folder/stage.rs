//! Writes one part of a load into a file for each partition, in bounded memory however many there are.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::SchemaRef;
use indexmap::IndexMap;
use transship_core::{Blob, Load, Mode, Result, Spool, Staged, Stager};
use transship_formats::Output;
use transship_formats::value::{Renderer, Style};
use transship_transform::Aligner;

use crate::files::disk::{NewFile, OnPath};
use crate::files::earlier::{self, FileWriter};
use crate::files::hive;
use crate::sql;

/// Rows wait until there are this many bytes of them, and are then sorted into their partitions.
const WAITING_BYTES: usize = 24 << 20;
/// A partition with at least this share of the waiting rows gets an open file. The others wait in the spool.
const OPEN_FILES: usize = 32;

#[derive(Default)]
struct Partition {
    folder: String,
    /// The batch and row of each waiting row.
    waiting: Vec<(usize, usize)>,
    spilled: Vec<Blob>,
    writer: Option<Box<FileWriter<BufWriter<NewFile>>>>,
}

pub struct PartWriter<'a> {
    load: &'a Load,
    files: Files,
    aligner: Aligner,
    partitions: IndexMap<Vec<u8>, Partition, foldhash::fast::RandomState>,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    open_files: usize,
    rows: u64,
}

struct Files {
    stage: PathBuf,
    shown: PathBuf,
    output: Output,
    schema: SchemaRef,
    spool: Arc<dyn Spool>,
    part: usize,
}

/// The name under which a part's `index`th file is staged. It has no extension, so that no glob finds it.
pub fn staged_name(part: usize, index: usize) -> String {
    format!("{part}-{index}")
}

/// Partitioning reorders the rows, so for a merge each staged file has beside it its rows' places in the source.
pub fn ages_path(staged: &Path) -> PathBuf {
    staged.with_extension("ages")
}

impl Files {
    fn note_ages(&self, index: usize, rows: impl Iterator<Item = u64>) -> Result<()> {
        // From 1, since rows that were there before count as 0.
        let ages: Vec<u8> = rows.flat_map(|row| sql::row_order(self.part, row + 1).to_be_bytes()).collect();
        let path = ages_path(&self.stage.join(staged_name(self.part, index)));
        File::options()
            .create(true)
            .append(true)
            .open(path)
            .and_then(|mut file| file.write_all(&ages))
            .on("write", &self.shown)
    }

    /// The partition's writer, after what it had in the spool.
    fn writer<'p>(&self, index: usize, partition: &'p mut Partition) -> Result<&'p mut FileWriter<BufWriter<NewFile>>> {
        let create = || {
            FileWriter::create(&self.stage.join(staged_name(self.part, index)), &self.shown, &self.output, &self.schema)
        };
        let writer = partition.writer.take().map_or_else(|| create().map(Box::new), Ok)?;
        let writer = partition.writer.insert(writer);
        for blob in std::mem::take(&mut partition.spilled) {
            for rows in StreamReader::try_new(&self.spool.get(blob)?[..], None)? {
                // A copy, because every column of a decoded batch would count the whole blob as its own memory.
                let rows = rows?;
                writer.write(&arrow_select::take::take_record_batch(
                    &rows,
                    &UInt32Array::from_iter_values(0..rows.num_rows() as u32),
                )?)?;
            }
        }
        Ok(writer)
    }

    fn spill(&self, rows: &RecordBatch) -> Result<Blob> {
        let mut stream = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
        stream.write(rows)?;
        self.spool.put(stream.into_inner()?)
    }
}

impl<'a> PartWriter<'a> {
    pub fn new(
        load: &'a Load,
        part: usize,
        (stage, shown): (PathBuf, &Path),
        output: Output,
        spool: Arc<dyn Spool>,
    ) -> Self {
        let schema = earlier::file_schema(load, &output);
        Self {
            load,
            aligner: Aligner::new(&load.schema, &schema),
            files: Files { stage, shown: shown.to_owned(), output, schema, spool, part },
            partitions: IndexMap::default(),
            waiting: Vec::new(),
            waiting_bytes: 0,
            open_files: 0,
            rows: 0,
        }
    }

    fn assign(&mut self, rows: &RecordBatch) -> Result<()> {
        let column = |name: &'a String| {
            let index = self.load.schema.index_of(name)?;
            Ok((name, Renderer::new(self.load.schema.field(index), rows.column(index), Style::Plain)?))
        };
        let columns = self.load.partition_by.iter().map(column).collect::<Result<Vec<_>>>()?;
        let (mut key, mut printed) = (Vec::new(), Vec::new());
        for row in 0..rows.num_rows() {
            key.clear();
            for (_, column) in &columns {
                // Neither byte occurs in UTF-8.
                key.extend_from_slice(column.get(row, &mut printed).unwrap_or(&[0xfe]));
                key.push(0xff);
            }
            let index = match self.partitions.get_index_of(&key) {
                Some(index) => index,
                None => {
                    let folders = columns
                        .iter()
                        .map(|(name, column)| hive::partition_folder(name, column.get(row, &mut printed)));
                    let folder =
                        folders.collect::<Result<Vec<_>>>().map_err(|error| error.in_batch_row(row))?.join("/");
                    self.partitions.insert_full(key.clone(), Partition { folder, ..Partition::default() }).0
                }
            };
            self.partitions[index].waiting.push((self.waiting.len(), row));
        }
        Ok(())
    }

    fn distribute(&mut self, is_last: bool) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        let (batches, total): (Vec<&RecordBatch>, usize) =
            (waiting.iter().collect(), waiting.iter().map(RecordBatch::num_rows).sum());
        self.waiting_bytes = 0;
        let advance =
            |next: &mut u64, batch: &RecordBatch| Some(std::mem::replace(next, *next + batch.num_rows() as u64));
        let first_rows: Vec<u64> = waiting.iter().scan(self.rows - total as u64, advance).collect();
        for (index, partition) in self.partitions.values_mut().enumerate() {
            let places = std::mem::take(&mut partition.waiting);
            let opens =
                partition.writer.is_none() && places.len() * OPEN_FILES >= total && self.open_files < OPEN_FILES;
            self.open_files += usize::from(opens);
            if self.load.is(Mode::Merge) && !places.is_empty() {
                self.files.note_ages(index, places.iter().map(|(batch, row)| first_rows[*batch] + *row as u64))?;
            }
            for places in places.chunks(16 << 10) {
                let rows = arrow_select::interleave::interleave_record_batch(&batches, places)?;
                if is_last || opens || partition.writer.is_some() {
                    self.files.writer(index, partition)?.write(&rows)?;
                } else {
                    partition.spilled.push(self.files.spill(&rows)?);
                }
            }
            if is_last {
                self.files.writer(index, partition)?;
                partition.writer.take().map_or(Ok(()), |writer| writer.finish())?;
            } else if let Some(writer) = &mut partition.writer {
                writer.flush()?;
            }
        }
        Ok(())
    }
}

impl Stager for PartWriter<'_> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.rows += rows.num_rows() as u64;
        let stored = self.aligner.apply(rows)?;
        if self.load.partition_by.is_empty() {
            return self.files.writer(0, self.partitions.entry(Vec::new()).or_default())?.write(&stored);
        }
        self.assign(rows)?;
        self.waiting_bytes += stored.get_array_memory_size() + 16 * stored.num_rows();
        self.waiting.push(stored);
        if self.waiting_bytes >= WAITING_BYTES { self.distribute(false) } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<Staged> {
        self.distribute(true)?;
        Ok(Staged { rows: self.rows, files: self.partitions.into_values().map(|partition| partition.folder).collect() })
    }
}
