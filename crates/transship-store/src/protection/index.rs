//! Finds a value's place in the log of tokens by its keyed digest, in bounded memory.
//!
//! The latest blocks are indexed in memory, and the others in a chain of files. Those are only a cache: any process may
//! write one, and what is missing is read from the log again.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use foldhash::HashMap;
use transship_core::sorter::part;
use transship_core::{Error, Result};

use super::segment::{Entry, Segment};

pub type Digest = [u8; 12];
/// A block's number in four bytes, the value's position there in three, and the block's salt.
pub type Place = [u8; 12];
pub type Salt = [u8; 5];

/// A hash table of 2^19 slots holds so many.
const MOST_RECENT: usize = 450_000;
/// Fewer are quickly read from the log again.
const WORTH_A_FILE: usize = 10_000;
const EXTENSION: &str = "index1";
/// A draft that is older was left by a killed process.
const DRAFT_LIFE: Duration = Duration::from_secs(3600);

pub fn place(number: u32, position: usize, [s, t, u, v, w]: Salt) -> Place {
    let ([a, b, c, d], [_, e, f, g]) = (number.to_be_bytes(), (position as u32).to_be_bytes());
    [a, b, c, d, e, f, g, s, t, u, v, w]
}

pub struct Index {
    folder: PathBuf,
    /// Each with the number of the block that follows it.
    segments: Vec<(Segment, u32)>,
    recent: HashMap<Digest, Place>,
    /// The number of the first block that it lacks, and the salt of the one before.
    pub next: u32,
    salt: Salt,
}

/// The first block of a file, the one after its last, and the last one's salt.
fn range(name: &str) -> Option<(u32, u32, Salt)> {
    let [first, end, salt, EXTENSION] = name.split(['-', '.']).collect::<Vec<_>>()[..] else { return None };
    Some((first.parse().ok()?, end.parse().ok()?, hex::decode(salt).ok()?.try_into().ok()?))
}

impl Index {
    /// A file counts only if the log has its last block, which after a restore it may not.
    pub fn open(folder: PathBuf, salt_of: impl Fn(u32) -> Result<Option<Salt>>) -> Result<Self> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let age = entry.metadata().and_then(|own| own.modified()).ok().and_then(|time| time.elapsed().ok());
            match range(&entry.file_name().to_string_lossy()) {
                Some(range) => files.push((range, entry.path())),
                None if age > Some(DRAFT_LIFE) => drop(fs::remove_file(entry.path())),
                None => {}
            }
        }
        files.sort_by_key(|((first, end, _), _)| (*first, std::cmp::Reverse(*end)));
        let mut index =
            Self { folder, segments: Vec::new(), recent: HashMap::default(), next: 0, salt: Salt::default() };
        for ((first, end, salt), path) in files {
            let follows = first == index.next && end > first && salt_of(end - 1)? == Some(salt);
            match follows.then(|| Segment::open(path.clone()).ok()).flatten() {
                Some(segment) => {
                    index.segments.push((segment, end));
                    (index.next, index.salt) = (end, salt);
                }
                None => drop(fs::remove_file(path)),
            }
        }
        Ok(index)
    }

    fn failed(&self, cause: std::io::Error) -> Error {
        Error::io("use", self.folder.display(), cause)
    }

    /// Fills in the places that are not yet known.
    pub fn find(&self, digests: &[Digest], places: &mut [Option<Place>]) -> Result<()> {
        for (digest, place) in digests.iter().zip(&mut *places).filter(|(_, place)| place.is_none()) {
            *place = self.recent.get(digest).copied();
        }
        self.segments
            .iter()
            .try_for_each(|(segment, _)| segment.find(digests, places))
            .map_err(|cause| self.failed(cause))
    }

    /// The number of the first block that is in no file.
    pub fn filed(&self) -> u32 {
        self.segments.last().map_or(0, |(_, end)| *end)
    }

    pub fn make_room(&mut self, count: usize) -> Result<()> {
        if self.recent.len() + count > MOST_RECENT && !self.recent.is_empty() { self.write() } else { Ok(()) }
    }

    /// Takes the digests of the next block.
    pub fn add(&mut self, salt: Salt, digests: &[Digest]) -> Result<()> {
        self.make_room(digests.len())?;
        let number = self.next;
        self.recent
            .extend(digests.iter().enumerate().map(|(position, digest)| (*digest, place(number, position, salt))));
        self.confirm(salt)
    }

    /// Fills in the places that no file has: from the recent ones, or else in the next block, which `take` is to make.
    /// That block is then confirmed or withdrawn.
    pub fn propose(
        &mut self,
        salt: Salt,
        digests: &[Digest],
        places: &mut [Option<Place>],
        mut take: impl FnMut(usize),
    ) {
        let (number, mut count) = (self.next, 0);
        for (at, own) in places.iter_mut().enumerate().filter(|(_, own)| own.is_none()) {
            *own = Some(*self.recent.entry(digests[at]).or_insert_with(|| {
                take(at);
                count += 1;
                place(number, count - 1, salt)
            }));
        }
    }

    pub fn confirm(&mut self, salt: Salt) -> Result<()> {
        let is_full = || Error::system("the environment has no room for more tokens");
        (self.next, self.salt) = (self.next.checked_add(1).ok_or_else(is_full)?, salt);
        Ok(())
    }

    pub fn withdraw(&mut self, places: &mut [Option<Place>]) {
        let number = self.next.to_be_bytes();
        self.recent.retain(|_, own| !own.starts_with(&number));
        places.iter_mut().for_each(|own| *own = own.filter(|own| !own.starts_with(&number)));
    }

    /// Moves the recent ones to a file, and merges into it the files that are not much larger, so that few are left.
    fn write(&mut self) -> Result<()> {
        let (mut count, mut kept) = (self.recent.len() as u64, self.segments.len());
        while let Some((last, _)) = self.segments[..kept].last().filter(|(last, _)| last.count <= count + count / 2) {
            (count, kept) = (count + last.count, kept - 1);
        }
        let first = self.segments[..kept].last().map_or(0, |(_, end)| *end);
        let path = self.folder.join(format!("{first}-{}-{}.{EXTENSION}", self.next, hex::encode(self.salt)));
        let entry = |(digest, place): (&Digest, &Place)| -> Entry { part([*digest, *place].as_flattened(), 0) };
        let merged: Vec<&Segment> = self.segments[kept..].iter().map(|(segment, _)| segment).collect();
        let segment = Segment::write(path, self.recent.iter().map(entry).collect(), &merged)
            .map_err(|cause| self.failed(cause))?;
        self.segments.drain(kept..).for_each(|(merged, _)| drop(fs::remove_file(merged.path)));
        self.segments.push((segment, self.next));
        self.recent.clear();
        Ok(())
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        if self.recent.len() >= WORTH_A_FILE {
            let _ = self.write();
        }
    }
}
