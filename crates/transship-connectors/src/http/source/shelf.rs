//! Where fetched pages wait, encrypted, until their types are settled. In a project they outlive a killed run.

use std::collections::HashMap;
use std::io::{self, Cursor, Read};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use transship_core::{Blob, Error, Journal, Result, Spool};
use transship_formats::{Format, Stored};

use super::paging::Position;
use crate::Context;
use crate::http::template::Values;

pub const BLOCK_BYTES: usize = 1 << 20;

/// A blob's offset and length, and the size of what it holds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Block(u64, usize, pub u64);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Page {
    pub blocks: Vec<Block>,
    /// Set if the blocks are the reply as it came. Otherwise they hold whole JSON lines.
    pub file: Option<Format>,
    /// What its request was filled in with, for the streams below it.
    #[serde(skip)]
    pub values: Option<Arc<Values>>,
}

/// How far the pages of one request have come.
#[derive(Default)]
pub struct Walked {
    pub pages: Vec<Page>,
    /// `None` at the end.
    pub next: Option<Position>,
}

#[derive(Serialize, Deserialize)]
pub struct Mark {
    pub walk: u128,
    /// Whether it voids the walk's earlier marks.
    pub is_first: bool,
    pub page: Page,
    pub next: Option<Position>,
}

pub struct Shelf {
    spool: Arc<dyn Spool>,
    pub journal: Option<Arc<dyn Journal>>,
    earlier: Mutex<HashMap<u128, Walked>>,
}

impl Shelf {
    pub fn open(name: &str, context: &Context) -> Result<Self> {
        let memory = context.store.as_ref().and_then(|store| store.memory.as_ref());
        let journal = memory.map(|memory| memory.journal(&format!("pages 1 {name}"))).transpose()?.flatten();
        let mut earlier = HashMap::<u128, Walked>::new();
        let mut note = |mark: &[u8]| {
            let Mark { walk, is_first, page, next } = serde_json::from_slice(mark).map_err(Error::system)?;
            let walked = earlier.entry(walk).or_default();
            if is_first {
                walked.pages = Vec::with_capacity(1);
            }
            walked.pages.push(page);
            walked.next = next;
            Ok(())
        };
        journal.iter().try_for_each(|journal| journal.replay(&mut note))?;
        let spool = journal.clone().map_or_else(|| (context.spools)(), |journal| journal as Arc<dyn Spool>);
        Ok(Self { spool, journal, earlier: Mutex::new(earlier) })
    }

    /// One that no later run finds.
    pub fn passing(context: &Context) -> Self {
        Self { spool: (context.spools)(), journal: None, earlier: Mutex::default() }
    }

    /// What a killed run had fetched of this walk.
    pub fn resume(&self, walk: u128) -> Option<Walked> {
        self.earlier.lock().remove(&walk)
    }

    pub fn mark(&self, mark: &Mark) -> Result<()> {
        self.journal.iter().try_for_each(|journal| journal.mark(serde_json::to_vec(mark).map_err(Error::system)?))
    }

    pub fn put(&self, bytes: Vec<u8>) -> Result<Block> {
        let size = bytes.len() as u64;
        self.spool.put(bytes).map(|Blob { offset, length }| Block(offset, length, size))
    }

    pub fn get(&self, Block(offset, length, _): Block) -> Result<Vec<u8>> {
        self.spool.get(Blob { offset, length })
    }

    /// The blocks, one after the other, as a file.
    pub fn joined<'a>(&self, blocks: impl IntoIterator<Item = &'a Block>) -> Arc<dyn Stored> {
        let mut end = 0;
        let with_end = |block: &Block| {
            end += block.2;
            (end, *block)
        };
        Arc::new(Joined { spool: self.spool.clone(), blocks: blocks.into_iter().map(with_end).collect() })
    }
}

#[derive(Clone)]
struct Joined {
    spool: Arc<dyn Spool>,
    /// Each with the offset at which it ends.
    blocks: Arc<[(u64, Block)]>,
}

struct JoinedReader {
    joined: Joined,
    offset: u64,
    block: Cursor<Vec<u8>>,
}

impl Stored for Joined {
    fn size(&self) -> u64 {
        self.blocks.last().map_or(0, |(end, _)| *end)
    }

    fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(JoinedReader { joined: self.clone(), offset, block: Cursor::default() }))
    }
}

impl Read for JoinedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() >= self.block.get_ref().len() as u64 {
            let Joined { spool, blocks } = &self.joined;
            let found = blocks.get(blocks.partition_point(|(end, _)| *end <= self.offset));
            let Some(&(end, Block(offset, length, size))) = found else { return Ok(0) };
            self.block = Cursor::new(spool.get(Blob { offset, length }).map_err(io::Error::other)?);
            self.block.set_position(self.offset - (end - size));
        }
        self.block.read(buffer).inspect(|count| self.offset += *count as u64)
    }
}
