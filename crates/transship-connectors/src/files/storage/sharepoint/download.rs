//! Reads one version of a file. A server may ignore `Range`, so it is fetched once, into the encrypted spool.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use transship_core::{Error, Result, Spooled};
use transship_formats::Stored;

use super::Drive;
use super::graph::{self, optional};
use crate::files::storage::{CHANGED, Stat};
use crate::http::client::{Reply, Request};

const BLOCK_BYTES: usize = 256 << 10;
/// Files share a spool up to this size, since each spool is an open file.
const SHARED_BYTES: u64 = 64 << 20;

impl Drive {
    pub(super) fn is_still(&self, path: &Path, stat: &Stat) -> Result<bool> {
        Ok(self.graph.item(path)?.and_then(|item| item.stat()).is_some_and(|now| now.revision == stat.revision))
    }

    /// `None` if the file is gone.
    pub(super) fn download(&self, stat: &Stat) -> Result<Option<Spooled>> {
        let spool = {
            let mut shared = self.spool.lock();
            shared.take_if(|(_, bytes)| *bytes > SHARED_BYTES);
            let (spool, bytes) = shared.get_or_insert_with(|| ((self.spools)(), 0));
            *bytes += stat.size;
            spool.clone()
        };
        let receive = |mut reply: Reply| {
            let mut bytes = Spooled::new(spool.clone());
            loop {
                let block = reply.block(BLOCK_BYTES)?;
                bytes.push(&block)?;
                if block.len() < BLOCK_BYTES || bytes.size() > stat.size {
                    return Ok(bytes);
                }
            }
        };
        optional(self.graph.client.call(&Request::get(self.graph.of(graph::revision(stat).0, "/content")?), receive))
    }
}

pub struct Download {
    pub drive: Arc<Drive>,
    pub path: PathBuf,
    pub stat: Stat,
    pub fetched: OnceLock<Result<Arc<Spooled>>>,
}

impl Download {
    fn fetch(&self) -> Result<Arc<Spooled>> {
        match self.drive.download(&self.stat)? {
            Some(bytes) if bytes.size() == self.stat.size && self.drive.is_still(&self.path, &self.stat)? => {
                bytes.close().map(Arc::new)
            }
            _ => Err(Error::system(CHANGED)),
        }
    }
}

impl Stored for Download {
    fn size(&self) -> u64 {
        self.stat.size
    }

    fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        self.fetched.get_or_init(|| self.fetch()).clone().map_err(io::Error::other)?.read_from(offset)
    }
}
