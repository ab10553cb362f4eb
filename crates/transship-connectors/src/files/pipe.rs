//! Standard input and output, and other files that can be neither read again nor replaced.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use transship_core::{
    Abilities, Commit, Destination, Error, Fence, Load, Message, Mode, Notice, Opened, Outlet, Result, Spooled, Stager,
    StreamName, Target,
};
use transship_formats::{Assembler, Output, Stored, Syntax};

use super::disk::OnPath;
use super::ordered::{self, OrderedFile};
use super::storage::Sink;
use crate::Context;

const READ_BYTES: u64 = 128 << 10;

/// Reads to the end, so that types can settle before anything is written. Also gives a digest of the bytes.
pub fn spool(path: Option<&Path>, context: &Context) -> Result<(Arc<dyn Stored>, String)> {
    let mut input: Box<dyn Read> = match path {
        Some(path) => Box::new(File::open(path).on("read", path.display())?),
        None => Box::new(io::stdin().lock()),
    };
    let (mut spooled, mut digest) = (Spooled::new((context.spools)()), twox_hash::XxHash3_128::new());
    let (mut block, name) = (Vec::new(), path.unwrap_or("stdin".as_ref()).display());
    while (&mut input).take(READ_BYTES).read_to_end(&mut block).on("read", &name)? > 0 {
        digest.write(&block);
        spooled.push(&block)?;
        block.clear();
    }
    Ok((Arc::new(Arc::new(spooled)), digest.finish_128().to_string()))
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
        Abilities { stages_unseen: false, keeps_ledger: false, ..ordered::abilities(&self.output) }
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
        let output = self.output.clone().for_load(load);
        let assembler = Assembler::new(&output, &load.schema, sink).on("write", name.display())?;
        *self.file.lock() = Some(OrderedFile::new(name.display().to_string(), &output, &load.schema, assembler));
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

    fn outlet(&self) -> Option<&dyn Outlet> {
        (self.path.is_none() && self.output.format == Syntax::Jsonl.into()).then_some(self)
    }
}

impl Outlet for Pipe {
    fn seal(&self, message: &mut Message, _: &[String]) -> Result<()> {
        message.body = transship_formats::json::line(&message.body);
        Ok(())
    }

    fn send(&self, _: &StreamName, sealed: &[Message]) -> Result<()> {
        let (lines, mut out) =
            (sealed.iter().map(|message| &message.body[..]).collect::<Vec<_>>(), io::stdout().lock());
        out.write_all(&lines.concat()).and_then(|()| out.flush()).map_err(|cause| ordered::failed("stdout", cause))
    }
}
