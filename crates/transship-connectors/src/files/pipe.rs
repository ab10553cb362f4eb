//! Standard input and output, and other files that can be neither read again nor replaced.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use transship_core::{
    Abilities, Blob, Commit, Destination, Error, Fence, Load, Mode, Notice, Opened, Result, Spool, Stager, Target,
};
use transship_formats::{Assembler, Output, Stored};

use super::disk::OnPath;
use super::ordered::{self, OrderedFile};
use super::storage::Sink;
use crate::Context;

const BLOCK_BYTES: usize = 128 << 10;

/// Whole blocks are in the spool. The rest stays in memory, so that a small input needs no key.
struct Spooled {
    spool: Arc<dyn Spool>,
    blocks: Vec<Blob>,
    rest: Vec<u8>,
}

struct Handle(Arc<Spooled>);

struct SpoolReader {
    spooled: Arc<Spooled>,
    offset: u64,
    block: Cursor<Vec<u8>>,
}

/// Reads to the end, so that types can settle before anything is written. Also gives a digest of the bytes.
pub fn spool(path: Option<&Path>, context: &Context) -> Result<(Arc<dyn Stored>, String)> {
    let mut input: Box<dyn Read> = match path {
        Some(path) => Box::new(File::open(path).on("read", path.display())?),
        None => Box::new(io::stdin().lock()),
    };
    let (spool, mut blocks, mut digest) = ((context.spools)(), Vec::new(), twox_hash::XxHash3_128::new());
    loop {
        let mut block = Vec::with_capacity(BLOCK_BYTES + 64);
        (&mut input)
            .take(BLOCK_BYTES as u64)
            .read_to_end(&mut block)
            .on("read", path.unwrap_or("stdin".as_ref()).display())?;
        digest.write(&block);
        if block.len() < BLOCK_BYTES {
            return Ok((
                Arc::new(Handle(Arc::new(Spooled { spool, blocks, rest: block }))),
                digest.finish_128().to_string(),
            ));
        }
        blocks.push(spool.put(block)?);
    }
}

impl Stored for Handle {
    fn size(&self) -> u64 {
        (self.0.blocks.len() * BLOCK_BYTES + self.0.rest.len()) as u64
    }

    fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(SpoolReader { spooled: self.0.clone(), offset, block: Cursor::default() }))
    }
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

/// Rows are seen as they are written, so a rerun writes them again.
pub struct Pipe {
    /// `None` is standard output.
    path: Option<PathBuf>,
    output: Output,
    file: Mutex<Option<Arc<OrderedFile>>>,
}

impl Pipe {
    pub fn new(path: Option<PathBuf>, output: Output) -> Self {
        Self { path, output, file: Mutex::default() }
    }

    fn file(&self) -> Result<Arc<OrderedFile>> {
        self.file.lock().clone().ok_or_else(Error::cancelled)
    }
}

impl Destination for Pipe {
    fn abilities(&self) -> Abilities {
        Abilities { stages_unseen: false, ..ordered::abilities(&self.output) }
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        if target.mode == Some(Mode::Merge) {
            return Err(
                Error::usage("rows cannot be merged into a pipe").hint("merge into a file, a folder or a database")
            );
        }
        Ok(Opened { fence: Fence(String::new()), position: None, existing: None })
    }

    fn prepare(&self, load: &Load) -> Result<()> {
        let name = self.path.as_deref().unwrap_or("stdout".as_ref());
        let sink = match &self.path {
            Some(path) => Sink::of(File::options().append(true).open(path).on("write", path.display())?),
            None => Sink::of(io::stdout()),
        };
        let assembler = Assembler::new(&self.output, &load.schema, sink).on("write", name.display())?;
        *self.file.lock() = Some(OrderedFile::new(name.display().to_string(), &self.output, &load.schema, assembler));
        Ok(())
    }

    fn stage<'a>(&'a self, load: &'a Load, part: usize) -> Result<Box<dyn Stager + 'a>> {
        Ok(self.file()?.stager(&load.schema, part))
    }

    fn commit(&self, _: &[Commit]) -> Result<Vec<Notice>> {
        self.file()?.finish().map(|()| Vec::new())
    }

    fn abandon(&self, _: &Target, _: &Fence) {}

    fn release(&self, _: &str) -> Result<()> {
        Ok(())
    }
}
