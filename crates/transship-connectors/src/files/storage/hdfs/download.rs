//! Reads one writing of a file in ranges.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures_util::{StreamExt, TryStreamExt, stream};
use hdfs_native::Client;
use hdfs_native::file::FileReader;
use transship_formats::Stored;

use super::protection::Protection;
use super::request::{self, optional};
use crate::files::storage::{CHANGED, Stat};

/// Most reads want only a sample, so the ranges start small.
const RANGE_BYTES: Range<usize> = 64 << 10..4 << 20;
const RANGES_AT_ONCE: usize = 4;

pub struct Download {
    pub client: Client,
    pub protection: Arc<Protection>,
    pub path: String,
    pub stat: Stat,
}

impl Download {
    /// Blocks never change, so the file need only be the same once their places are known.
    fn open(&self) -> io::Result<FileReader> {
        let opened = request::run(async {
            optional(
                async { Ok((self.client.read(&self.path).await?, self.client.get_file_info(&self.path).await?)) }.await,
            )
        })?;
        let is_same = |(file, status): &(FileReader, _)| {
            super::stat(status).revision == self.stat.revision && file.file_length() as u64 == self.stat.size
        };
        let (file, _) = opened.filter(is_same).ok_or_else(|| io::Error::other(CHANGED))?;
        self.protection.check(&self.path).map(|()| file)
    }
}

impl Stored for Download {
    fn size(&self) -> u64 {
        self.stat.size
    }

    fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        let mut file = self.open()?;
        file.set_position(offset.min(self.size()) as usize);
        Ok(Box::new(Reader { file, length: RANGE_BYTES.start, held: Bytes::new() }))
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let file = &self.open()?;
        let read = |range: &Range<u64>| {
            let [start, end] = [range.start, range.end].map(|offset| offset.min(self.size()) as usize);
            async move { if start < end { file.read_range(start, end - start).await } else { Ok(Bytes::new()) } }
        };
        request::run(stream::iter(ranges).map(read).buffered(RANGES_AT_ONCE).try_collect())
    }
}

struct Reader {
    file: FileReader,
    /// Of the next range to ask for.
    length: usize,
    held: Bytes,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.held.is_empty() && !buffer.is_empty() {
            self.held = request::run(self.file.read_bytes(self.length))?;
            self.length = RANGE_BYTES.end.min(self.length * 4);
        }
        (&mut self.held).reader().read(buffer)
    }
}
