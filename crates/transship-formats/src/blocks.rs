//! A file that is read a block at a time, from anywhere.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use transship_core::Error;

use crate::Stored;

#[derive(Clone)]
pub struct Blocks {
    /// As messages show it.
    pub name: String,
    pub bytes: Arc<dyn Stored>,
    position: u64,
    block: (u64, Bytes),
    /// The libraries do not tell a failed read from damage.
    failure: Arc<Mutex<Option<io::Error>>>,
}

impl Blocks {
    pub fn new(name: &str, bytes: Arc<dyn Stored>) -> Self {
        Self { name: name.to_owned(), bytes, position: 0, block: (u64::MAX, Bytes::new()), failure: Arc::default() }
    }

    /// The read that has failed, if one has.
    pub fn failure(&self) -> Option<Error> {
        self.failure.lock().take().map(|failure| Error::io("read", &self.name, failure))
    }
}

impl Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.bytes.size() {
            return Ok(0);
        }
        let size = if self.bytes.is_remote() { 4 << 20 } else { 64 << 10 };
        let start = self.position - self.position % size;
        if self.block.0 != start {
            let fail = |cause: io::Error| io::Error::other(self.failure.lock().insert(cause).to_string());
            let mut read = self.bytes.read_ranges(std::slice::from_ref(&(start..start + size))).map_err(fail)?;
            self.block = (start, read.pop().unwrap_or_default());
        }
        let count = self.block.1.get((self.position - start) as usize..).unwrap_or_default().read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Blocks {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.bytes.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
