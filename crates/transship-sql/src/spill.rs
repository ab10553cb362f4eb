//! DataFusion's spill files, kept in encrypted spools.

use std::io::{self, Write};
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use futures_util::{Stream, stream};
use parking_lot::Mutex;
use transship_core::{Blob, Spool, Spools};

use crate::errors::carried;

/// A merge holds one block of each file, and the memory pool does not know of it.
const BLOCK_BYTES: usize = 64 << 10;

pub struct Spills(pub Spools);

impl TempFileFactory for Spills {
    fn create_temp_file(&self, _description: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(Spill { spool: (self.0)(), blocks: Arc::default() }))
    }
}

#[derive(Clone)]
struct Spill {
    spool: Arc<dyn Spool>,
    blocks: Arc<Mutex<Vec<Blob>>>,
}

impl SpillFile for Spill {
    fn size(&self) -> Option<u64> {
        Some(self.blocks.lock().iter().map(|block| block.length as u64).sum())
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let spill = self.clone();
        // The file may still be growing.
        let blocks = (0..).map_while(move |index| {
            let block = *spill.blocks.lock().get(index)?;
            Some(spill.spool.get(block).map(Bytes::from).map_err(carried))
        });
        Ok(Box::pin(stream::iter(blocks)))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Writer { spill: self.clone(), pending: Vec::new() }))
    }
}

struct Writer {
    spill: Spill,
    pending: Vec<u8>,
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(BLOCK_BYTES - self.pending.len());
        // The spool appends its tag.
        self.pending.reserve_exact(BLOCK_BYTES + 16 - self.pending.len());
        self.pending.extend_from_slice(&bytes[..taken]);
        if self.pending.len() == BLOCK_BYTES {
            self.flush()?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.pending.is_empty() {
            let block = self.spill.spool.put(std::mem::take(&mut self.pending)).map_err(io::Error::other)?;
            self.spill.blocks.lock().push(block);
        }
        Ok(())
    }
}

impl SpillWriter for Writer {
    fn finish(&mut self) -> Result<()> {
        Ok(self.flush()?)
    }
}
