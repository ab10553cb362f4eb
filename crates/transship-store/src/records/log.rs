//! The sealed records, one after the other in numbered files. Each names its earlier form, so that all can be wiped.
//!
//! An address is a file's number and an offset, 32 bits each. An entry is its [`Head`] and then the sealed record.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use transship_core::{Error, Result};

use super::seal::Digest;
use super::tree::{create_folder, damaged, numbers};
use crate::disk;

pub const FOLDER: &str = "log";
/// No file has the number 0, so the address 0 is nowhere.
pub const FIRST: u64 = 1 << 32;
pub const HEAD_BYTES: usize = 48;
const MOST_OPEN: usize = 128;

/// Where entries are.
#[derive(Clone, Copy)]
pub struct Span {
    pub address: u64,
    pub length: u64,
}

impl Span {
    pub fn of(bytes: &[u8]) -> Result<Self> {
        numbers(bytes).map(|[address, length]| Self { address, length })
    }

    pub fn bytes(self) -> [u8; 16] {
        (u128::from(self.address) << 64 | u128::from(self.length)).to_be_bytes()
    }
}

#[derive(Clone, Copy)]
pub struct Head {
    /// That of the whole entry.
    pub length: u64,
    /// The address of the record's earlier form.
    pub earlier: u64,
    /// That of its salt.
    pub slot: u64,
    /// That of its message, or 0 if it was stored without leaving.
    pub number: u64,
    pub digest: Digest,
}

impl Head {
    pub fn of(entry: &[u8]) -> Result<Self> {
        let [length, earlier, slot, number] = numbers(entry)?;
        let digest = *entry.get(32..).and_then(<[u8]>::first_chunk).ok_or_else(damaged)?;
        (length >= HEAD_BYTES as u64).then_some(Self { length, earlier, slot, number, digest }).ok_or_else(damaged)
    }

    pub fn bytes(&self) -> [u8; HEAD_BYTES] {
        let mut bytes = [0; HEAD_BYTES];
        let numbers = [self.length, self.earlier, self.slot, self.number].map(u64::to_be_bytes);
        bytes[..32].copy_from_slice(numbers.as_flattened());
        bytes[32..].copy_from_slice(&self.digest);
        bytes
    }

    /// The part that stays the same when the entry is moved. The record is sealed to it.
    pub fn label(&self) -> [u8; 32] {
        let bytes = self.bytes();
        std::array::from_fn(|at| bytes[16 + at])
    }
}

/// Takes the first entry off `bytes` if it is there whole, and gives its head and its sealed record.
pub fn take_entry<'a>(bytes: &mut &'a [u8]) -> Result<Option<(Head, &'a [u8])>> {
    if bytes.len() < HEAD_BYTES {
        return Ok(None);
    }
    let head = Head::of(bytes)?;
    Ok(bytes.split_off(..head.length as usize).map(|entry| (head, &entry[HEAD_BYTES..])))
}

pub fn file_of(address: u64) -> u32 {
    (address >> 32) as u32
}

fn offset_of(address: u64) -> u64 {
    address % FIRST
}

fn next_file(address: u64) -> u64 {
    address - offset_of(address) + FIRST
}

/// Where entries go after `end`. The files grow with the `live` bytes, so that there are never very many.
pub fn next_address(end: u64, live: u64) -> u64 {
    if offset_of(end) < (live / 8).clamp(1 << 20, 256 << 20) { end } else { next_file(end) }
}

fn failed(cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::NotFound => damaged(),
        _ => Error::io("use", "the kept records", cause),
    }
}

pub struct Log {
    folder: PathBuf,
    open: Mutex<HashMap<u32, Arc<File>>>,
    pins: RwLock<()>,
}

impl Log {
    pub fn open(folder: &Path) -> Result<Self> {
        let folder = folder.join(FOLDER);
        create_folder(&folder).map(|()| Self { folder, open: Mutex::default(), pins: RwLock::default() })
    }

    /// No file is removed while it is held.
    pub fn pin(&self) -> RwLockReadGuard<'_, ()> {
        self.pins.read()
    }

    pub fn path(&self, number: u32) -> PathBuf {
        self.folder.join(number.to_string())
    }

    pub fn files(&self) -> io::Result<BTreeSet<u32>> {
        let number = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().parse::<u32>().ok());
        fs::read_dir(&self.folder)?.map(number).filter_map(io::Result::transpose).collect()
    }

    fn file(&self, number: u32) -> io::Result<Arc<File>> {
        let mut open = self.open.lock();
        if let Some(file) = open.get(&number) {
            return Ok(file.clone());
        }
        let file = Arc::new(File::options().read(true).write(true).open(self.path(number))?);
        if open.len() >= MOST_OPEN {
            open.clear();
        }
        open.insert(number, file.clone());
        Ok(file)
    }

    fn try_read(&self, Span { address, length }: Span) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length.min(FIRST) as usize];
        self.file(file_of(address))?.read_exact_at(&mut bytes, offset_of(address)).map(|()| bytes)
    }

    pub fn read(&self, span: Span) -> Result<Vec<u8>> {
        self.try_read(span).map_err(failed)
    }

    fn head(&self, address: u64) -> Result<Option<Head>> {
        match self.try_read(Span { address, length: HEAD_BYTES as u64 }) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            read => Head::of(&read.map_err(failed)?).map(Some),
        }
    }

    /// About `most` bytes from `address` on, or else from the next file's start, and where they are.
    pub fn read_on(&self, address: u64, most: u64) -> Result<(u64, Vec<u8>)> {
        let size = self.file(file_of(address)).and_then(|file| file.metadata()).map_err(failed)?.len();
        if offset_of(address) >= size {
            return Ok((next_file(address), Vec::new()));
        }
        let length = most.min(size - offset_of(address)).max(self.head(address)?.ok_or_else(damaged)?.length);
        self.read(Span { address, length }).map(|bytes| (address, bytes))
    }

    pub fn append(&self, address: u64, entries: &[u8]) -> Result<()> {
        let (number, offset) = (file_of(address), offset_of(address));
        if offset + entries.len() as u64 >= FIRST {
            return Err(Error::usage("one command would change more than 3 GB of records").hint("name fewer keys"));
        }
        if offset == 0 {
            File::create(self.path(number)).and_then(|_| disk::sync_folder(&self.folder)).map_err(failed)?;
        }
        let file = self.file(number).map_err(failed)?;
        file.write_all_at(entries, offset).inspect_err(|_| drop(file.set_len(offset))).map_err(failed)
    }

    /// Makes what lies between two addresses outlast a power cut.
    pub fn sync(&self, from: u64, upto: u64) -> Result<()> {
        (file_of(from)..=file_of(upto)).try_for_each(|number| self.file(number)?.sync_data()).map_err(failed)
    }

    /// Overwrites the records at these addresses, and all their earlier forms. The heads stay, so it can be repeated.
    pub fn wipe(&self, addresses: impl Iterator<Item = u64>) -> Result<()> {
        let mut touched = BTreeSet::new();
        for mut address in addresses {
            while let Some(Head { length, earlier, .. }) = self.head(address)? {
                if earlier >= address || length >= FIRST {
                    return Err(damaged());
                }
                let (zeros, start) = (vec![0; length as usize - HEAD_BYTES], offset_of(address) + HEAD_BYTES as u64);
                self.file(file_of(address)).and_then(|file| file.write_all_at(&zeros, start)).map_err(failed)?;
                touched.insert(file_of(address));
                address = earlier;
            }
        }
        touched.into_iter().try_for_each(|number| self.file(number)?.sync_data()).map_err(failed)
    }

    /// Removes the files before `start`, oldest first, and what a crash has left after `end`. It does nothing while
    /// it is pinned, and says whether it has.
    pub fn trim(&self, start: u64, end: u64) -> Result<bool> {
        let Some(_alone) = self.pins.try_write() else { return Ok(false) };
        let trim = |number: u32| {
            if !(file_of(start)..=file_of(end)).contains(&number) {
                self.open.lock().remove(&number);
                fs::remove_file(self.path(number))?;
            } else if number == file_of(end) && self.file(number)?.metadata()?.len() > offset_of(end) {
                self.file(number)?.set_len(offset_of(end))?;
            }
            Ok(())
        };
        self.files().and_then(|files| files.into_iter().try_for_each(trim)).map(|()| true).map_err(failed)
    }
}
