//! Writes one part of a load into files for each partition, in bounded memory however many there are.

use std::io::Write;
use std::str::FromStr;
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::SchemaRef;
use indexmap::IndexMap;
use parking_lot::Mutex;
use transship_core::{Blob, Error, Load, Mode, Result, Spool, Staged, Stager, parallel};
use transship_formats::Output;
use transship_formats::value::{Renderer, Style};
use transship_transform::Aligner;

use super::StreamFolder;
use crate::files::disk::OnPath;
use crate::files::writer::FileWriter;
use crate::files::{earlier, hive};
use crate::sql;

/// Rows wait until there are this many bytes of them, and are then sorted into their partitions.
const WAITING_BYTES: usize = 24 << 20;
/// Files that are ended side by side are made from at most about this many spilled bytes.
const ENDING_BYTES: usize = 8 << 20;
/// The ages of this many rows stay in memory.
const HELD_AGES: u64 = 1 << 20;

#[derive(Default)]
struct Partition {
    folder: String,
    rows: u64,
    /// The rows of each file that was ended for its size.
    full_files: Vec<u64>,
    /// The batch and row of each waiting row.
    waiting: Vec<(usize, usize)>,
    spilled: Vec<Blob>,
    writer: Option<Box<FileWriter>>,
    ages: Vec<u8>,
    spilled_ages: Vec<Blob>,
}

pub struct PartWriter {
    files: Files,
    aligner: Aligner,
    partitions: IndexMap<Vec<u8>, Partition, foldhash::fast::RandomState>,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    open_files: usize,
    rows: u64,
}

struct Files {
    load: Load,
    folder: StreamFolder,
    output: Output,
    file_bytes: u64,
    schema: SchemaRef,
    spool: Arc<dyn Spool>,
    part: usize,
    try_mark: String,
}

/// What [`Staged::files`] says of one file.
pub struct Receipt {
    pub rows: u64,
    /// Within the staging folder.
    pub name: String,
    pub folder: String,
}

impl FromStr for Receipt {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (rows, rest) = text.split_once(' ').unwrap_or_default();
        let (name, folder) = rest.split_once(' ').unwrap_or_default();
        Ok(Self { rows: rows.parse().map_err(Error::system)?, name: name.to_owned(), folder: folder.to_owned() })
    }
}

/// Partitioning reorders the rows, so for a merge this file has the places in the source of all the part's rows.
/// It is named after the part's first file.
pub fn ages_name(first: &str) -> String {
    format!("{first}.ages")
}

impl Files {
    /// The name under which a file of the `index`th partition is staged. It is of no format, so that no glob finds it.
    fn name(&self, index: usize, file: usize) -> String {
        format!("{}-{index}-{file}{}.part", self.part, self.try_mark)
    }

    /// The partition's open file, which is a new one if the last is full.
    fn unfilled<'p>(&self, index: usize, partition: &'p mut Partition) -> Result<&'p mut FileWriter> {
        if let Some(full) = partition.writer.take_if(|writer| writer.bytes >= self.file_bytes) {
            partition.full_files.push(full.rows);
            full.finish()?;
        }
        let name = || self.name(index, partition.full_files.len());
        let create = || self.folder.create(&self.load.fence.0, &name(), &self.output, &self.schema).map(Box::new);
        let writer = partition.writer.take().map_or_else(create, Ok)?;
        Ok(&mut **partition.writer.insert(writer))
    }

    /// The partition's writer, after what it had in the spool.
    fn writer<'p>(&self, index: usize, partition: &'p mut Partition) -> Result<&'p mut FileWriter> {
        for blob in std::mem::take(&mut partition.spilled) {
            for rows in StreamReader::try_new(&self.spool.get(blob)?[..], None)? {
                // A copy, because every column of a decoded batch would count the whole blob as its own memory.
                let rows = rows?;
                self.unfilled(index, partition)?.write(&arrow_select::take::take_record_batch(
                    &rows,
                    &UInt32Array::from_iter_values(0..rows.num_rows() as u32),
                )?)?;
            }
        }
        self.unfilled(index, partition)
    }

    fn spill(&self, rows: &RecordBatch) -> Result<Blob> {
        let mut stream = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
        stream.write(rows)?;
        self.spool.put(stream.into_inner()?)
    }

    fn write_ages<'p>(&self, partitions: impl Iterator<Item = &'p Partition>) -> Result<()> {
        let shown = &self.folder.at;
        let mut file =
            self.folder.stage(&self.load.fence.0).join(ages_name(&self.name(0, 0))).create(None).on("write", shown)?;
        for partition in partitions {
            for blob in &partition.spilled_ages {
                file.write_all(&self.spool.get(*blob)?).on("write", shown)?;
            }
            file.write_all(&partition.ages).on("write", shown)?;
        }
        file.finish().map(drop).on("write", shown)
    }
}

impl PartWriter {
    pub fn new(
        load: Load,
        (part, try_mark): (usize, String),
        folder: StreamFolder,
        (output, file_bytes): (Output, u64),
        spool: Arc<dyn Spool>,
    ) -> Self {
        let schema = earlier::file_schema(&load, &output);
        Self {
            aligner: Aligner::new(&load.schema, &schema),
            files: Files { load, folder, output, file_bytes, schema, spool, part, try_mark },
            partitions: IndexMap::default(),
            waiting: Vec::new(),
            waiting_bytes: 0,
            open_files: 0,
            rows: 0,
        }
    }

    fn assign(&mut self, rows: &RecordBatch) -> Result<()> {
        let load = &self.files.load;
        let column = |name: &String| {
            let index = load.schema.index_of(name)?;
            Renderer::new(load.schema.field(index), rows.column(index), Style::Plain)
        };
        let columns = load.partition_by.iter().map(column).collect::<Result<Vec<_>>>()?;
        let (mut key, mut printed, mut places) = (Vec::new(), Vec::new(), Vec::with_capacity(rows.num_rows()));
        for row in 0..rows.num_rows() {
            key.clear();
            for column in &columns {
                // Neither byte occurs in UTF-8.
                key.extend_from_slice(column.get(row, &mut printed).unwrap_or(&[0xfe]));
                key.push(0xff);
            }
            let index = match self.partitions.get_index_of(&key) {
                Some(index) => index,
                None => {
                    let named = load.partition_by.iter().zip(&columns);
                    let folders =
                        named.map(|(name, column)| hive::partition_folder(name, column.get(row, &mut printed)));
                    let folder =
                        folders.collect::<Result<Vec<_>>>().map_err(|error| error.in_batch_row(row))?.join("/");
                    self.partitions.insert_full(key.clone(), Partition { folder, ..Partition::default() }).0
                }
            };
            places.push(index);
        }
        // Only now, so that a refused value leaves nothing of its batch.
        for (row, index) in places.into_iter().enumerate() {
            self.partitions[index].waiting.push((self.waiting.len(), row));
        }
        Ok(())
    }

    /// A partition with a large share of the waiting rows gets an open file. The others wait in the spool.
    fn distribute(&mut self, is_last: bool) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        let (batches, total): (Vec<&RecordBatch>, usize) =
            (waiting.iter().collect(), waiting.iter().map(RecordBatch::num_rows).sum());
        self.waiting_bytes = 0;
        let advance =
            |next: &mut u64, batch: &RecordBatch| Some(std::mem::replace(next, *next + batch.num_rows() as u64));
        let first_rows: Vec<u64> = waiting.iter().scan(self.rows - total as u64, advance).collect();
        let (files, most_open) = (&self.files, self.files.folder.at.storage.open_files());
        let (mut ending, mut ending_bytes, width) = (Vec::new(), 0, files.folder.at.storage.width());
        for (index, partition) in self.partitions.values_mut().enumerate() {
            ending_bytes += partition.spilled.iter().map(|blob| blob.length).sum::<usize>();
            let places = std::mem::take(&mut partition.waiting);
            partition.rows += places.len() as u64;
            if partition.writer.is_none() && places.len() * most_open >= total && self.open_files < most_open {
                self.open_files += 1;
                files.writer(index, partition)?;
            }
            if files.load.is(Mode::Merge) && !places.is_empty() {
                // From 1, since rows that were there before count as 0.
                let age =
                    |(batch, row): &(usize, usize)| sql::row_order(files.part, first_rows[*batch] + *row as u64 + 1);
                partition.ages.extend(places.iter().map(age).flat_map(i64::to_be_bytes));
                if self.rows > HELD_AGES {
                    partition.spilled_ages.push(files.spool.put(std::mem::take(&mut partition.ages))?);
                }
            }
            for places in places.chunks(16 << 10) {
                let rows = arrow_select::interleave::interleave_record_batch(&batches, places)?;
                if is_last || partition.writer.is_some() {
                    files.writer(index, partition)?.write(&rows)?;
                } else {
                    partition.spilled.push(files.spill(&rows)?);
                }
            }
            if is_last {
                files.writer(index, partition)?.flush()?;
                ending.push(Mutex::new(partition.writer.take()));
                if ending.len() >= width || ending_bytes >= ENDING_BYTES {
                    end(std::mem::take(&mut ending))?;
                    ending_bytes = 0;
                }
            } else if let Some(writer) = &mut partition.writer {
                writer.flush()?;
            }
        }
        end(ending)
    }
}

/// Side by side, since each may wait for a server.
fn end(writers: Vec<Mutex<Option<Box<FileWriter>>>>) -> Result<()> {
    parallel::map(&writers, writers.len(), |writer| writer.lock().take().map(|writer| writer.finish()).transpose())
        .map(drop)
}

impl Stager for PartWriter {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let (count, stored) = (rows.num_rows() as u64, self.aligner.apply(rows)?);
        if self.files.load.partition_by.is_empty() {
            let only = self.partitions.entry(Vec::new()).or_default();
            self.rows += count;
            only.rows = self.rows;
            return self.files.writer(0, only)?.write(&stored);
        }
        self.assign(rows)?;
        self.rows += count;
        self.waiting_bytes += stored.get_array_memory_size() + 16 * stored.num_rows();
        self.waiting.push(stored);
        if self.waiting_bytes >= WAITING_BYTES { self.distribute(false) } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<Staged> {
        self.distribute(true)?;
        if self.files.load.is(Mode::Merge) && !self.files.load.partition_by.is_empty() {
            self.files.write_ages(self.partitions.values())?;
        }
        let mut files = Vec::new();
        for (index, Partition { folder, rows, full_files, .. }) in self.partitions.values().enumerate() {
            let all = full_files.iter().copied().chain([rows - full_files.iter().sum::<u64>()]).enumerate();
            files.extend(all.map(|(file, rows)| format!("{rows} {} {folder}", self.files.name(index, file))));
        }
        Ok(Staged { rows: self.rows, files })
    }
}
