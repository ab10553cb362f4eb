//! Reads one version of a remote file in ranges.

use std::collections::VecDeque;
use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use transship_formats::Stored;

use crate::background::{self, Task};

/// Most reads want only a sample, so the ranges start small.
const RANGE_BYTES: Range<u64> = 64 << 10..1 << 20;
const RANGES_AHEAD: usize = 3;
/// Ranges nearer to each other than this are fetched as one.
const GAP_BYTES: u64 = 64 << 10;
/// A file is looked into several times before it is read, so small ones are kept, up to this many bytes in all.
const KEPT_BYTES: u64 = 24 << 20;

static KEPT: AtomicU64 = AtomicU64::new(0);

/// One version of a file on a server.
pub trait Version: Clone + Send + Sync + 'static {
    fn size(&self) -> u64;

    /// The range is within the file, and not empty. It fails if the file has changed.
    fn get(self, range: Range<u64>) -> impl Future<Output = io::Result<Bytes>> + Send;
}

async fn get(version: impl Version, range: Range<u64>) -> io::Result<Bytes> {
    let range = range.start..range.end.min(version.size());
    if range.is_empty() { Ok(Bytes::new()) } else { version.get(range).await }
}

pub struct Ranged<V> {
    version: V,
    kept: Mutex<Option<Bytes>>,
}

impl<V: Version> Ranged<V> {
    pub fn new(version: V) -> Self {
        Self { version, kept: Mutex::default() }
    }

    fn whole(&self) -> io::Result<Option<Bytes>> {
        let (mut kept, size) = (self.kept.lock(), self.version.size());
        if kept.is_none() && size <= RANGE_BYTES.end && KEPT.load(Relaxed) + size <= KEPT_BYTES {
            *kept = Some(background::run(get(self.version.clone(), 0..size))??);
            KEPT.fetch_add(size, Relaxed);
        }
        Ok(kept.clone())
    }
}

impl<V> Drop for Ranged<V> {
    fn drop(&mut self) {
        KEPT.fetch_sub(self.kept.lock().as_ref().map_or(0, |kept| kept.len() as u64), Relaxed);
    }
}

impl<V: Version> Stored for Ranged<V> {
    fn size(&self) -> u64 {
        self.version.size()
    }

    fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        if let Some(whole) = self.whole()? {
            return Ok(Box::new(Cursor::new(whole.slice(offset.min(self.size()) as usize..))));
        }
        let (version, ahead) = (self.version.clone(), VecDeque::new());
        Ok(Box::new(Reader { version, offset, length: RANGE_BYTES.start, held: Bytes::new(), ahead }))
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let within = |range: &Range<u64>| range.start.min(self.size())..range.end.min(self.size());
        let (ranges, version): (Vec<_>, _) = (ranges.iter().map(within).collect(), self.version.clone());
        if let Some(whole) = self.whole()? {
            return Ok(ranges.iter().map(|range| whole.slice(range.start as usize..range.end as usize)).collect());
        }
        let fetch = move |range| get(version.clone(), range);
        background::run(async move { object_store::coalesce_ranges(&ranges, fetch, GAP_BYTES).await })?
    }
}

struct Reader<V> {
    version: V,
    /// Of the next range to ask for.
    offset: u64,
    length: u64,
    held: Bytes,
    ahead: VecDeque<Task<io::Result<Bytes>>>,
}

impl<V: Version> Read for Reader<V> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.held.is_empty() && !buffer.is_empty() {
            let wanted = if self.length < RANGE_BYTES.end { 1 } else { RANGES_AHEAD };
            while self.ahead.len() < wanted && self.offset < self.version.size() {
                let range = self.offset..self.offset + self.length;
                (self.offset, self.length) = (range.end, RANGE_BYTES.end.min(self.length * 4));
                self.ahead.push_back(background::start(get(self.version.clone(), range)));
            }
            self.held = self.ahead.pop_front().map(|range| range.wait()?).transpose()?.unwrap_or_default();
        }
        (&mut self.held).reader().read(buffer)
    }
}
