//! Reads one version of an object in ranges.

use std::collections::VecDeque;
use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::{Buf, Bytes};
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectStore};
use parking_lot::Mutex;
use transship_formats::Stored;

use super::request::{self, Pending, Reply, io_error};
use crate::files::storage::Stat;

/// Most reads want only a sample, so the ranges start small.
const RANGE_BYTES: Range<u64> = 64 << 10..1 << 20;
const RANGES_AHEAD: usize = 3;
/// Ranges nearer to each other than this are fetched as one.
const GAP_BYTES: u64 = 64 << 10;
/// A file is looked into several times before it is read, so small ones are kept, up to this many bytes in all.
const KEPT_BYTES: u64 = 24 << 20;

static KEPT: AtomicU64 = AtomicU64::new(0);

#[derive(Clone)]
struct Version {
    store: Arc<dyn ObjectStore>,
    key: Key,
    tag: Option<String>,
    size: u64,
}

impl Version {
    async fn get(self, range: Range<u64>) -> Reply<Bytes> {
        let range = range.start..range.end.min(self.size);
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let options = GetOptions { if_match: self.tag, range: Some(range.clone().into()), ..GetOptions::default() };
        let reply = self.store.get_opts(&self.key, options).await?;
        let (size, bytes) = (reply.meta.size, reply.bytes().await?);
        let is_whole = size == self.size && bytes.len() as u64 == range.end - range.start;
        is_whole.then_some(bytes).ok_or_else(|| request::failure(crate::files::storage::CHANGED))
    }
}

pub struct Object {
    version: Version,
    kept: Mutex<Option<Bytes>>,
}

impl Object {
    pub fn new(store: Arc<dyn ObjectStore>, key: Key, stat: &Stat) -> Self {
        Self { version: Version { store, key, tag: super::tag_of(stat), size: stat.size }, kept: Mutex::default() }
    }

    fn whole(&self) -> io::Result<Option<Bytes>> {
        let (mut kept, size) = (self.kept.lock(), self.version.size);
        if kept.is_none() && size <= RANGE_BYTES.end && KEPT.load(Relaxed) + size <= KEPT_BYTES {
            *kept = Some(request::run(self.version.clone().get(0..size)).map_err(io_error)?);
            KEPT.fetch_add(size, Relaxed);
        }
        Ok(kept.clone())
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        KEPT.fetch_sub(self.kept.lock().as_ref().map_or(0, |kept| kept.len() as u64), Relaxed);
    }
}

impl Stored for Object {
    fn size(&self) -> u64 {
        self.version.size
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
        let fetch = move |range| version.clone().get(range);
        request::run(async move { object_store::coalesce_ranges(&ranges, fetch, GAP_BYTES).await }).map_err(io_error)
    }
}

struct Reader {
    version: Version,
    /// Of the next range to ask for.
    offset: u64,
    length: u64,
    held: Bytes,
    ahead: VecDeque<Pending<Bytes>>,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.held.is_empty() && !buffer.is_empty() {
            let wanted = if self.length < RANGE_BYTES.end { 1 } else { RANGES_AHEAD };
            while self.ahead.len() < wanted && self.offset < self.version.size {
                let range = self.offset..self.offset + self.length;
                (self.offset, self.length) = (range.end, RANGE_BYTES.end.min(self.length * 4));
                self.ahead.push_back(request::start(self.version.clone().get(range)));
            }
            self.held = self.ahead.pop_front().map(Pending::wait).transpose().map_err(io_error)?.unwrap_or_default();
        }
        (&mut self.held).reader().read(buffer)
    }
}
