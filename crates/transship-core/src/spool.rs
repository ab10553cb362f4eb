//! Temporary storage for what does not fit in memory or cannot be read twice.

use std::io::{self, Cursor, Read};
use std::sync::Arc;

use crate::Result;

/// Names bytes that were put in a spool.
#[derive(Debug, Clone, Copy)]
pub struct Blob {
    pub offset: u64,
    pub length: usize,
}

/// Encrypted scratch space that vanishes when it is dropped or the process ends.
pub trait Spool: Send + Sync {
    fn put(&self, bytes: Vec<u8>) -> Result<Blob>;
    fn get(&self, blob: Blob) -> Result<Vec<u8>>;
}

/// Makes a spool. Handed to connectors by the engine, which knows where keys live.
pub type Spools = Arc<dyn Fn() -> Arc<dyn Spool> + Send + Sync>;

const BLOCK_BYTES: usize = 128 << 10;

/// Bytes that are written once and can then be read from any offset.
pub struct Spooled {
    spool: Arc<dyn Spool>,
    blocks: Vec<Blob>,
    /// What fills no block stays in memory, so that a small input needs no key.
    rest: Vec<u8>,
    size: u64,
}

impl Spooled {
    pub fn new(spool: Arc<dyn Spool>) -> Self {
        Self { spool, blocks: Vec::new(), rest: Vec::new(), size: 0 }
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.size += bytes.len() as u64;
        while let Some((filling, more)) = bytes.split_at_checked(BLOCK_BYTES - self.rest.len()) {
            self.rest.extend_from_slice(filling);
            self.blocks.push(self.spool.put(std::mem::replace(&mut self.rest, Vec::with_capacity(BLOCK_BYTES + 64)))?);
            bytes = more;
        }
        self.rest.extend_from_slice(bytes);
        Ok(())
    }

    /// Keeps none of the bytes in memory. Nothing may be pushed after it.
    pub fn close(mut self) -> Result<Self> {
        self.blocks.push(self.spool.put(std::mem::take(&mut self.rest))?);
        Ok(self)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn reader(self: Arc<Self>, offset: u64) -> impl Read + Send {
        SpoolReader { spooled: self, offset, block: Cursor::default() }
    }
}

struct SpoolReader {
    spooled: Arc<Spooled>,
    offset: u64,
    block: Cursor<Vec<u8>>,
}

impl Read for SpoolReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() >= self.block.get_ref().len() as u64 {
            let index = (self.offset / BLOCK_BYTES as u64) as usize;
            self.block = Cursor::new(match self.spooled.blocks.get(index) {
                Some(blob) => self.spooled.spool.get(*blob).map_err(io::Error::other)?,
                None if index == self.spooled.blocks.len() => self.spooled.rest.clone(),
                None => Vec::new(),
            });
            self.block.set_position(self.offset % BLOCK_BYTES as u64);
        }
        self.block.read(buffer).inspect(|count| self.offset += *count as u64)
    }
}
