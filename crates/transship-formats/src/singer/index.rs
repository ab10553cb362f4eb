//! One quick pass that finds each stream's schemas, key and records.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;
use transship_core::{Error, Reading, Result, Split, Stream, StreamName, Wishes, parallel};

use super::message::{Filter, Opener, Type, skip_line};
use super::schema;
use crate::Input;
use crate::json::cursor::{Cursor, Step};
use crate::json::rows::{self, Visitor};
use crate::json::shape::{Members, Shape};
use crate::json::{ENCODING_SETTING, Json, JsonOptions, Part};
use crate::text::{Block, TextFile, cut};

#[derive(Default)]
struct Entry {
    announced: Members,
    key: Option<Vec<String>>,
    activation: Option<(i128, (usize, u64))>,
    /// From its first record to its last, in each file.
    records: BTreeMap<usize, Range<u64>>,
}

impl Entry {
    fn cover(&mut self, piece: usize, range: Range<u64>) {
        let widen = |known: &mut Range<u64>| *known = known.start.min(range.start)..known.end.max(range.end);
        self.records.entry(piece).and_modify(widen).or_insert(range.clone());
    }
}

type Entries = IndexMap<Arc<str>, Entry, foldhash::fast::RandomState>;

struct Indexer<'a> {
    file: &'a TextFile,
    piece: usize,
    opener: Opener,
    entries: Entries,
    /// From the first line that is no message to the last, and what is wrong with the first.
    bad: Option<(Range<u64>, Error)>,
    /// The message that was just read: its type, entry, version and place in the block.
    read: Option<(Type, usize, Option<i128>, Range<usize>)>,
}

impl Visitor for Indexer<'_> {
    fn row(&mut self, cursor: &mut Cursor, _: &Block) -> Step {
        let start = cursor.at;
        let (envelope, paused) = self.opener.open(cursor)?;
        if paused {
            skip_line(cursor);
        }
        let of_stream =
            envelope.kind.filter(|kind| !matches!(kind, Type::State | Type::Other)).zip(envelope.stream.as_ref());
        self.read = of_stream.map(|(kind, stream)| {
            let known = self.entries.get_index_of(stream);
            let entry = known.unwrap_or_else(|| self.entries.insert_full(stream.clone(), Entry::default()).0);
            (kind, entry, envelope.version, start..cursor.at)
        });
        Ok(())
    }

    fn accept(&mut self, _: usize, block: &Block) -> Result<()> {
        let Some((kind, entry, version, range)) = self.read.take() else { return Ok(()) };
        let (entry, offset) = (&mut self.entries[entry], block.offset + range.start as u64);
        match kind {
            Type::Record => entry.cover(self.piece, offset..offset + range.len() as u64),
            Type::ActivateVersion => entry.activation = version.map(|version| (version, (self.piece, offset))),
            Type::Schema => {
                let message: Value = serde_json::from_slice(&block.bytes[range]).map_err(|cause| {
                    Error::data(format!("the SCHEMA message cannot be read: {cause}")).at(self.file.place(offset))
                })?;
                Shape::absorb_members(&mut entry.announced, schema::members(&message["schema"]));
                entry.key = serde_json::from_value(message["key_properties"].clone()).ok();
            }
            Type::Batch => {
                let error = Error::data("a BATCH message keeps its rows in other files, which are not followed");
                return Err(error
                    .at(self.file.place(offset))
                    .hint("copy the files in its `manifest`, or run the tap without batches"));
            }
            Type::State | Type::Other => {}
        }
        Ok(())
    }

    fn set_aside(&mut self, row: Range<usize>, error: Error, block: &Block) -> Result<()> {
        let (start, end) = (block.offset + row.start as u64, block.offset + row.end as u64);
        self.bad.get_or_insert((start..end, error)).0.end = end;
        Ok(())
    }
}

/// Files of Singer messages, taken as one recording.
pub struct Recording {
    files: Vec<TextFile>,
    entries: Entries,
    /// What stops a reader that does not keep bad rows.
    fault: Option<Error>,
}

impl Recording {
    pub fn index(inputs: &[Input], options: &JsonOptions, threads: usize) -> Result<Self> {
        let mut files =
            parallel::map(inputs, threads, |input| TextFile::new(input, options.encoding, ENCODING_SETTING))?;
        files.iter_mut().for_each(|file| file.keeps_bad_rows = true);
        let mut splits = Vec::new();
        for (piece, file) in files.iter().enumerate() {
            splits.extend(cut(file, piece, (0, None), |window| rows::find_start(window, false, b"{"))?);
        }
        let index = |split: &Split| {
            let (file, piece) = (&files[split.piece], split.piece);
            let mut indexer =
                Indexer { file, piece, opener: Opener::default(), entries: Entries::default(), bad: None, read: None };
            rows::walk(file, false, split, None, &mut indexer)
                .map(|()| (indexer.entries, indexer.bad.map(|bad| (piece, bad))))
        };
        let mut entries = Entries::default();
        let (found, bad): (Vec<_>, Vec<_>) = parallel::map(&splits, threads, index)?.into_iter().unzip();
        for (name, found) in found.into_iter().flatten() {
            let entry = entries.entry(name).or_default();
            Shape::absorb_members(&mut entry.announced, found.announced);
            entry.key = found.key.or(entry.key.take());
            entry.activation = found.activation.or(entry.activation);
            found.records.into_iter().for_each(|(piece, range)| entry.cover(piece, range));
        }
        let mut fault = None;
        // Such a line could belong to any stream, so each must meet it.
        for (piece, (range, error)) in bad.into_iter().flatten() {
            fault.get_or_insert_with(|| error.at(files[piece].place(range.start)));
            entries.values_mut().for_each(|entry| entry.cover(piece, range.clone()));
        }
        match fault {
            Some(fault) if entries.is_empty() => Err(fault),
            fault => Ok(Self { files, entries, fault }),
        }
    }

    pub fn streams(&self) -> Vec<Stream> {
        let stream = |(name, entry): (&Arc<str>, &Entry)| Stream {
            key: entry.key.clone().unwrap_or_default(),
            may_be_empty: entry.activation.is_some(),
            ..Stream::new(StreamName::plain(&**name), entry.records.values().map(|range| range.end - range.start).sum())
        };
        self.entries.iter().map(stream).collect()
    }

    /// The reading's pieces are the inputs, in their order.
    pub fn open(&self, name: &str, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        if let Some(fault) = self.fault.as_ref().filter(|_| !wishes.keeps_bad_rows) {
            return Err(fault.clone());
        }
        let (stream, entry) = self.entries.get_key_value(name).ok_or_else(Error::surprise)?;
        let part = |(piece, file): (usize, &TextFile)| {
            let records = entry.records.get(&piece).cloned().unwrap_or_default();
            // A last record that is cut short must meet the end of the file, to be reported as such.
            let ends_file = records.end > 0 && file.seekable_length().is_none_or(|length| length <= records.end + 2);
            (file.clone(), Part { in_array: false, body: (records.start, (!ends_file).then_some(records.end)) })
        };
        let filter = Filter { stream: stream.clone(), activation: entry.activation };
        Json::open(self.files.iter().enumerate().map(part).collect(), Some(filter), entry.announced.clone(), wishes)
    }
}
