//! The LSM tree of one stream, which says where its records are in the log. It holds none of them itself.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use fjall::config::{PartitioningPolicy, PinningPolicy};
use fjall::{Database, Keyspace, KeyspaceCreateOptions, OwnedWriteBatch, PersistMode, Slice};
use transship_core::{Error, Result};

use super::log::Log;
use crate::disk;

/// The text of the file `format`, which is written once the tree is whole.
pub const FORMAT: &[u8] = b"transship records 1\n";
const MEMTABLE_BYTES: u64 = 16 << 20;
/// With fewer, the worker that only flushes spins while the others compact.
const WORKERS: usize = 4;

/// The first byte of a key.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Part {
    /// Those of the writer, and the first unused salt.
    Counts = b'c',
    /// By slot: the address of a record that is yet to be overwritten.
    Doomed = b'd',
    /// By digest: nothing.
    Flag = b'f',
    /// By number: the digest of a record that is shredded once it has left.
    Last = b'l',
    Note = b'n',
    /// By the number of a commit's first message: its span, and the number of its last.
    Outbox = b'o',
    /// By digest: the span of its latest form.
    Record = b'r',
}

impl Part {
    fn key(self, name: &[u8]) -> Slice {
        let mut key = [self as u8; 20];
        key[1..=name.len()].copy_from_slice(name);
        key[..=name.len()].into()
    }
}

pub fn damaged() -> Error {
    Error::system("the kept records are damaged").hint("restore the state from a backup")
}

/// The first few that `bytes` hold.
pub fn numbers<const COUNT: usize>(bytes: &[u8]) -> Result<[u64; COUNT]> {
    bytes.as_chunks().0.first_chunk().map(|numbers| numbers.map(u64::from_be_bytes)).ok_or_else(damaged)
}

pub fn failed(cause: fjall::Error) -> Error {
    match cause {
        fjall::Error::Io(cause) | fjall::Error::Storage(fjall::LsmError::Io(cause)) => {
            Error::io("use", "the kept records", cause)
        }
        other => Error::system(format!("the kept records cannot be used: {other}"))
            .hint("check that the disk has room; if they are damaged, restore the state from a backup"),
    }
}

pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder.display(), cause))
}

pub fn check_format(format: &[u8]) -> Result<()> {
    let is_later = || Error::usage("the records were kept by a later release of transship").hint("upgrade transship");
    (format == FORMAT).then_some(()).ok_or_else(is_later)
}

pub struct Tree {
    pub folder: PathBuf,
    pub space: Keyspace,
    pub database: Database,
    pub log: Log,
    /// Last, so that it is released when the database has closed.
    _lock: File,
}

fn options() -> KeyspaceCreateOptions {
    // Only the youngest level's filters and indexes stay in memory. The rest go through the cache in small pieces.
    KeyspaceCreateOptions::default()
        .max_memtable_size(MEMTABLE_BYTES)
        .filter_block_pinning_policy(PinningPolicy::new([true, false]))
        .index_block_pinning_policy(PinningPolicy::new([true, false]))
        .filter_block_partitioning_policy(PartitioningPolicy::new([false, true]))
        .index_block_partitioning_policy(PartitioningPolicy::new([false, true]))
}

impl Tree {
    /// `None` while another process has it.
    pub fn try_open(folder: &Path, memory: u64) -> Result<Option<Self>> {
        let unusable = |cause| Error::io("use", folder.display(), cause);
        create_folder(folder)?;
        let lock = File::create(folder.join("lock")).map_err(unusable)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked.map_err(|cause| unusable(cause.into()))?,
        }
        let (format, path) = (folder.join("format"), folder.join("tree"));
        let is_new = match fs::read(&format) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => true,
            read => check_format(&read.map_err(unusable)?).map(|()| false)?,
        };
        match is_new {
            true => disk::absent_is_fine(fs::remove_dir_all(&path)).map_err(unusable)?,
            false if !path.is_dir() => return Err(damaged()),
            false => {}
        }
        let builder = Database::builder(&path).cache_size((memory / 3).max(8 << 20)).worker_threads(WORKERS);
        let database = builder.max_cached_files(Some(256)).open().map_err(failed)?;
        let space = database.keyspace("records", options).map_err(failed)?;
        let log = Log::open(folder)?;
        if is_new {
            disk::write_private(&format, true, |file| file.write_all(FORMAT)).map_err(unusable)?;
            folder.ancestors().skip(1).take(4).try_for_each(disk::sync_folder).map_err(unusable)?;
        }
        Ok(Some(Self { folder: folder.to_owned(), space, database, log, _lock: lock }))
    }

    pub fn get(&self, part: Part, name: &[u8]) -> Result<Option<Slice>> {
        self.space.get(part.key(name)).map_err(failed)
    }

    /// In order, from `from` up to and with `upto`, or to the end of the part.
    pub fn names(&self, part: Part, from: &[u8], upto: Option<&[u8]>) -> impl Iterator<Item = Result<Vec<u8>>> + use<> {
        let range = self.space.range(part.key(from)..=part.key(upto.unwrap_or(&[u8::MAX; 18])));
        range.map(|entry| entry.key().map(|key| key[1..].to_vec()).map_err(failed))
    }

    /// Likewise, for a part whose names are numbers.
    pub fn numbers(&self, part: Part, from: u64, upto: u64) -> Result<Vec<u64>> {
        let names = self.names(part, &from.to_be_bytes(), Some(&upto.to_be_bytes()));
        names.map(|name| numbers(&name?).map(|[number]| number)).collect()
    }

    /// They land together. That outlasts a killed process in any case, and a power cut if it `is_synced`.
    pub fn write(&self, writes: Writes, is_synced: bool) -> Result<()> {
        let mut batch = OwnedWriteBatch::with_capacity(self.database.clone(), writes.len());
        // The memtable takes them much faster in order.
        let mut writes = Vec::from_iter(writes.0);
        writes.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        for (key, value) in writes {
            match value {
                Some(value) => batch.insert(&self.space, key, value),
                None => batch.remove(&self.space, key),
            }
        }
        let mode = if is_synced { PersistMode::SyncData } else { PersistMode::Buffer };
        batch.durability(Some(mode)).commit().map_err(failed)
    }
}

/// New values by their keys. `None` removes one.
#[derive(Default)]
pub struct Writes(HashMap<Slice, Option<Slice>, foldhash::fast::RandomState>);

impl Writes {
    pub fn insert(&mut self, part: Part, name: &[u8], value: impl Into<Slice>) {
        self.0.insert(part.key(name), Some(value.into()));
    }

    pub fn remove(&mut self, part: Part, name: &[u8]) {
        self.0.insert(part.key(name), None);
    }

    pub fn get(&self, part: Part, name: &[u8]) -> Option<Option<Slice>> {
        self.0.get(&part.key(name)).cloned()
    }

    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
