//! One file of the index of tokens: entries in the order of their digests, where each bucket of them starts, a Bloom
//! filter, and their number. Only the starts and the filter are held in memory, and both have a largest size.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;

use parking_lot::Mutex;
use tempfile::NamedTempFile;
use transship_core::sorter::part;

use super::index::{Digest, Place};
use crate::disk;

/// A digest and its place.
pub type Entry = [u8; 24];

const ENTRY_BYTES: u64 = size_of::<Entry>() as u64;
const BUFFER_BYTES: usize = 256 << 10;
/// Reading so many entries in vain costs less than another read.
const GAP_ENTRIES: u32 = 200;
const MOST_READ_ENTRIES: u32 = 8192;

pub struct Segment {
    pub path: PathBuf,
    file: Mutex<File>,
    pub count: u64,
    starts: Vec<u32>,
    filter: Vec<u64>,
}

fn prefix(digest: &[u8]) -> u64 {
    u64::from_be_bytes(part(digest, 0))
}

/// Digests are spread evenly, so this keeps their order.
fn slot(digest: &[u8], slots: usize) -> usize {
    ((u128::from(prefix(digest)) * slots as u128) >> 64) as usize
}

fn bits(digest: &[u8]) -> u64 {
    digest[8..11].iter().fold(0, |bits, byte| bits | 1 << (byte & 63))
}

/// The number of buckets, and of the filter's words.
fn sizes(count: u64) -> (usize, usize) {
    ((count / 32).clamp(1, 1 << 19) as usize, (count / 8).clamp(1, 3 << 19) as usize)
}

fn next<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

impl Segment {
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let mut file = File::open(&path)?;
        let end = file.seek(SeekFrom::End(-8))?;
        let count = u64::from_be_bytes(next(&mut file)?).min(u32::MAX.into());
        let (buckets, words) = sizes(count);
        if end != count * ENTRY_BYTES + (4 * (buckets + 1) + 8 * words) as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        file.seek(SeekFrom::Start(count * ENTRY_BYTES))?;
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, &file);
        let starts: Vec<u32> =
            (0..=buckets).map(|_| next(&mut reader).map(u32::from_be_bytes)).collect::<io::Result<_>>()?;
        let filter = (0..words).map(|_| next(&mut reader).map(u64::from_be_bytes)).collect::<io::Result<_>>()?;
        if !starts.is_sorted() || u64::from(starts[buckets]) != count {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self { path, file: file.into(), count, starts, filter })
    }

    /// Writes the `new` entries together with those of `others`.
    pub fn write(path: PathBuf, mut new: Vec<Entry>, others: &[&Self]) -> io::Result<Self> {
        new.sort_unstable_by_key(|entry| prefix(entry));
        let count = new.len() as u64 + others.iter().map(|other| other.count).sum::<u64>();
        let total = u32::try_from(count).map_err(io::Error::other)?;
        let files: Vec<_> = others.iter().map(|other| other.file.lock()).collect();
        let mut sources: Vec<(Box<dyn Read>, u64)> = vec![(Box::new(new.as_flattened()), new.len() as u64)];
        for (file, other) in files.iter().zip(others) {
            let mut file: &File = file;
            file.rewind()?;
            sources.push((Box::new(BufReader::with_capacity(BUFFER_BYTES, file)), other.count));
        }
        let mut pull = |at: usize| {
            let (reader, left) = &mut sources[at];
            let has_more = std::mem::replace(left, left.saturating_sub(1)) > 0;
            has_more.then(|| next(reader)).transpose()
        };
        let mut heads: Vec<Option<Entry>> = (0..=others.len()).map(&mut pull).collect::<io::Result<_>>()?;
        let folder = disk::folder_of(&path);
        let draft = fs::create_dir_all(folder).and_then(|()| NamedTempFile::new_in(folder))?;
        let (mut out, (buckets, words)) = (BufWriter::with_capacity(BUFFER_BYTES, draft.as_file()), sizes(count));
        let (mut starts, mut filter) = (Vec::with_capacity(buckets + 1), vec![0; words]);
        for written in 0..total {
            let waiting = heads.iter().enumerate().filter_map(|(at, head)| Some((at, (*head)?)));
            let (at, entry) = waiting.min_by_key(|(_, entry)| prefix(entry)).ok_or(io::ErrorKind::UnexpectedEof)?;
            starts.resize(slot(&entry, buckets) + 1, written);
            filter[slot(&entry, words)] |= bits(&entry);
            out.write_all(&entry)?;
            heads[at] = pull(at)?;
        }
        starts.resize(buckets + 1, total);
        starts.iter().try_for_each(|start| out.write_all(&start.to_be_bytes()))?;
        filter.iter().chain([&count]).try_for_each(|word| out.write_all(&word.to_be_bytes()))?;
        out.into_inner().map_err(io::IntoInnerError::into_error)?.sync_data()?;
        Ok(Self { file: draft.persist(&path)?.into(), path, count, starts, filter })
    }

    fn bucket(&self, digest: &Digest) -> Range<u32> {
        let at = slot(digest, self.starts.len() - 1);
        self.starts[at]..self.starts[at + 1]
    }

    /// Fills in the places that it has. Buckets that lie close are read together.
    pub fn find(&self, digests: &[Digest], places: &mut [Option<Place>]) -> io::Result<()> {
        let may_have = |digest: &Digest| self.filter[slot(digest, self.filter.len())] & bits(digest) == bits(digest);
        let wanted = (0..digests.len()).filter(|at| places[*at].is_none() && may_have(&digests[*at]));
        let mut wanted: Vec<(Range<u32>, usize)> = wanted.map(|at| (self.bucket(&digests[at]), at)).collect();
        wanted.sort_unstable_by_key(|(bucket, _)| (bucket.start, bucket.end));
        let is_near = |(one, _): &(Range<u32>, usize), (next, _): &(Range<u32>, usize)| {
            next.start <= one.end.saturating_add(GAP_ENTRIES)
                && next.start / MOST_READ_ENTRIES == one.start / MOST_READ_ENTRIES
        };
        let mut bytes = Vec::new();
        for group in wanted.chunk_by(is_near) {
            let (first, end) = (group[0].0.start, group[group.len() - 1].0.end);
            bytes.resize((end - first) as usize * size_of::<Entry>(), 0);
            let mut file = self.file.lock();
            file.seek(SeekFrom::Start(u64::from(first) * ENTRY_BYTES)).and_then(|_| file.read_exact(&mut bytes))?;
            drop(file);
            let entries: &[Entry] = bytes.as_chunks().0;
            for (bucket, at) in group {
                let own = &entries[(bucket.start - first) as usize..(bucket.end - first) as usize];
                let found = own.iter().find(|entry| entry.first_chunk() == Some(&digests[*at]));
                places[*at] = found.map(|entry| part(entry, size_of::<Digest>()));
            }
        }
        Ok(())
    }
}
