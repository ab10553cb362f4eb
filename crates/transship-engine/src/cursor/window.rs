//! The counted hashes of the rows at a cursor's boundary that have been delivered.
//!
//! They are sorted entries of a hash, a mark and a count. The position holds them, or names their file if they are many.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use transship_core::sorter::part;
use transship_core::{Error, Result, id};

use super::veiled::{VEILED, Veiled};
use crate::protect::Custody;

pub const HASH_BYTES: usize = 12;
pub type Hash = [u8; HASH_BYTES];

const ENTRY_BYTES: usize = HASH_BYTES + 8 + 4;
const INLINE_BYTES: usize = 20_000 * ENTRY_BYTES;
/// So much of a file is held in memory. The rest is read a block at a time.
const HELD_BYTES: usize = (2 << 20) * ENTRY_BYTES;
/// The most that is sent to executors.
const LENT_BYTES: usize = 16 << 20;
const BLOCK_ENTRIES: usize = 64;

#[derive(Clone, Copy)]
pub struct Entry {
    pub hash: Hash,
    /// The whole part of the row's cursor, which says when the entry may be forgotten.
    pub mark: i64,
    pub count: u32,
}

impl Entry {
    fn parse(bytes: &[u8]) -> Self {
        let (mark, count) =
            (i64::from_be_bytes(part(bytes, HASH_BYTES)), u32::from_be_bytes(part(bytes, HASH_BYTES + 8)));
        Self { hash: part(bytes, 0), mark, count }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Saved {
    Inline(String),
    File { name: String, bytes: u64 },
}

/// Where the files of one stream's windows are kept.
#[derive(Clone)]
pub struct Shelf {
    pub folder: PathBuf,
    pub prefix: String,
    pub custody: Option<Arc<Custody>>,
}

impl Shelf {
    /// Removes all but the window that was committed.
    pub fn tidy(&self, kept: Option<&Saved>) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let found = entry.file_name().to_string_lossy().into_owned();
            if found.starts_with(&self.prefix) && !matches!(kept, Some(Saved::File { name, .. }) if *name == found) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

#[derive(Default)]
pub struct Window {
    held: Vec<u8>,
    file: Option<(PathBuf, Mutex<Veiled>)>,
    /// The first hash of each block.
    index: Vec<Hash>,
    /// For each entry, how many rows of this run have matched it.
    claimed: Vec<AtomicU32>,
}

impl Window {
    pub fn load(saved: &Saved, shelf: &Shelf) -> Result<Self> {
        let (mut window, bytes) = match saved {
            Saved::Inline(text) => {
                let held = BASE64_STANDARD.decode(text).map_err(Error::data)?;
                (Self { held: held.clone(), ..Self::default() }, held.len())
            }
            Saved::File { name, bytes } => {
                let path = shelf.folder.join(Path::new(name).file_name().unwrap_or_default());
                let open = || {
                    let (mut file, mut held) = (Veiled::new(File::open(&path)?, name, &shelf.custody), Vec::new());
                    (&mut file).take(HELD_BYTES as u64).read_to_end(&mut held)?;
                    let is_whole = file.file.metadata()?.len() == *bytes;
                    if is_whole { Ok((file, held)) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
                };
                let (file, held) = open().map_err(|cause| Error::io("read", path.display(), cause))?;
                (Self { held, file: Some((path, Mutex::new(file))), ..Self::default() }, *bytes as usize)
            }
        };
        window.claimed.resize_with(bytes / ENTRY_BYTES, AtomicU32::default);
        let (mut index, mut number) = (Vec::new(), 0usize);
        window.each(|entry| {
            index.extend(number.is_multiple_of(BLOCK_ENTRIES).then_some(entry.hash));
            number += 1;
            Ok(())
        })?;
        Ok(Self { index, ..window })
    }

    pub fn each(&self, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        self.held.chunks_exact(ENTRY_BYTES).try_for_each(|bytes| visit(Entry::parse(bytes)))?;
        let Some((path, file)) = &self.file else { return Ok(()) };
        let (failed, mut file) = (|cause| Error::io("read", path.display(), cause), file.lock());
        file.seek(SeekFrom::Start(self.held.len() as u64)).map_err(failed)?;
        let (mut rest, mut bytes) = (BufReader::new(&mut *file), [0; ENTRY_BYTES]);
        (self.held.len() / ENTRY_BYTES..self.claimed.len())
            .try_for_each(|_| rest.read_exact(&mut bytes).map_err(failed).and_then(|()| visit(Entry::parse(&bytes))))
    }

    /// Counts a row against its entry, and gives the entry's number, unless all such rows are accounted for.
    pub fn claim(&self, hash: &Hash) -> Result<Option<u32>> {
        let Some(block) = self.index.partition_point(|first| first <= hash).checked_sub(1) else { return Ok(None) };
        let (first, mut read) = (block * BLOCK_ENTRIES, Vec::new());
        let range = first * ENTRY_BYTES..(first + BLOCK_ENTRIES).min(self.claimed.len()) * ENTRY_BYTES;
        if let Some((path, file)) = self.file.as_ref().filter(|_| range.end > self.held.len()) {
            read.resize(range.len(), 0);
            let mut file = file.lock();
            let done = file.seek(SeekFrom::Start(range.start as u64)).and_then(|_| file.read_exact(&mut read));
            done.map_err(|cause| Error::io("read", path.display(), cause))?;
        }
        let entries: &[[u8; ENTRY_BYTES]] = self.held.get(range).unwrap_or(&read).as_chunks().0;
        let Ok(at) = entries.binary_search_by(|entry| entry[..HASH_BYTES].cmp(hash)) else { return Ok(None) };
        let count = Entry::parse(&entries[at]).count;
        let claimed =
            self.claimed[first + at].fetch_update(Relaxed, Relaxed, |taken| (taken < count).then_some(taken + 1));
        Ok(claimed.ok().map(|_| (first + at) as u32))
    }

    pub fn is_small(&self) -> bool {
        self.claimed.len() * ENTRY_BYTES <= LENT_BYTES
    }

    /// For one that [`Self::is_small`].
    pub fn inline(&self) -> Saved {
        Saved::Inline(BASE64_STANDARD.encode(&self.held))
    }

    /// Repeats the claims that were made on a copy of a small one. False if an entry has fewer rows than are now claimed.
    pub fn claim_again(&self, claims: &[u32]) -> bool {
        let is_excess = |entry: &&u32| {
            let at = **entry as usize;
            self.claimed[at].fetch_add(1, Relaxed) >= Entry::parse(&self.held[at * ENTRY_BYTES..]).count
        };
        claims.iter().filter(is_excess).count() == 0
    }

    pub fn release(&self, claims: &[u32]) {
        claims.iter().for_each(|entry| _ = self.claimed[*entry as usize].fetch_sub(1, Relaxed));
    }
}

/// Takes entries in the order of their hashes.
pub struct Writer<'a> {
    shelf: &'a Shelf,
    name: String,
    waiting: Vec<u8>,
    file: Option<BufWriter<Veiled>>,
}

impl<'a> Writer<'a> {
    pub fn new(shelf: &'a Shelf) -> Result<Self> {
        let name = format!("{}-{}{}", shelf.prefix, id::random()?, if shelf.custody.is_some() { VEILED } else { "" });
        Ok(Self { shelf, name, waiting: Vec::new(), file: None })
    }

    fn failed(&self, cause: io::Error) -> Error {
        Error::io("write", self.shelf.folder.join(&self.name).display(), cause)
    }

    fn spill(&mut self) -> io::Result<()> {
        if self.file.is_none() {
            fs::create_dir_all(&self.shelf.folder)?;
            let file = File::create(self.shelf.folder.join(&self.name))?;
            self.file = Some(BufWriter::new(Veiled::new(file, &self.name, &self.shelf.custody)));
        }
        self.file.iter_mut().try_for_each(|file| file.write_all(&self.waiting))?;
        self.waiting.clear();
        Ok(())
    }

    pub fn push(&mut self, Entry { hash, mark, count }: Entry) -> Result<()> {
        [&hash[..], &mark.to_be_bytes(), &count.to_be_bytes()]
            .iter()
            .for_each(|part| self.waiting.extend_from_slice(part));
        if self.waiting.len() > INLINE_BYTES { self.spill().map_err(|cause| self.failed(cause)) } else { Ok(()) }
    }

    /// A file is durable before any position names it.
    pub fn finish(mut self) -> Result<Saved> {
        let Some(mut file) = self.file.take() else { return Ok(Saved::Inline(BASE64_STANDARD.encode(&self.waiting))) };
        let mut sync = || {
            file.write_all(&self.waiting).and_then(|()| file.flush())?;
            file.get_ref().file.sync_all()?;
            #[cfg(unix)]
            self.shelf.folder.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())?;
            file.stream_position()
        };
        sync().map(|bytes| Saved::File { name: self.name.clone(), bytes }).map_err(|cause| self.failed(cause))
    }
}
