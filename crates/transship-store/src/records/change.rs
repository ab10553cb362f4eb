//! Changes to records, notes and the outbox, which land together or not at all.

use std::collections::{HashMap, HashSet};

use fjall::Slice;
use parking_lot::MutexGuard;
use transship_core::{Result, parallel};

use super::log::{self, HEAD_BYTES, Head, Span};
use super::seal::{Digest, SEAL_BYTES};
use super::tree::{Part, Writes, damaged, numbers};
use super::writer::{Counts, Outlasts, Writer};
use super::{Found, Records};

/// Look-ups may wait for the disk, so they get more threads than there may be cores.
const LOOK_UP_THREADS: usize = 8;
const LOOKED_UP_BY_ONE: usize = 256;
/// A longer record is read only when it is needed, which bounds the memory.
const MOST_LOOKED_UP_BYTES: u64 = 16 << 10;
/// For each byte that has left, so many of the log's oldest are looked through.
const TIDIED_PER_BYTE: i64 = 3;
const TIDIED_AT_ONCE: u64 = 1 << 20;

pub struct Change<'a> {
    records: &'a Records,
    writer: MutexGuard<'a, Writer>,
    counts: Counts,
    writes: Writes,
    /// The log's new entries, and their address.
    entries: Vec<u8>,
    address: u64,
    /// The records that have been looked up or put.
    known: HashMap<Digest, Option<Found>, foldhash::fast::RandomState>,
    shreds: bool,
}

impl<'a> Change<'a> {
    pub(super) fn new(records: &'a Records) -> Self {
        let writer = records.writer.lock();
        Self {
            records,
            counts: writer.counts,
            writes: Writes::default(),
            entries: Vec::new(),
            address: log::next_address(writer.counts.end, writer.counts.live),
            known: HashMap::default(),
            shreds: false,
            writer,
        }
    }

    fn value(&self, part: Part, name: &[u8]) -> Result<Option<Slice>> {
        let own = self.writes.get(part, name).or_else(|| self.writer.held.get(part, name));
        own.map_or_else(|| self.records.tree.get(part, name), Ok)
    }

    fn span(&self, digest: &Digest) -> Result<Option<Span>> {
        self.value(Part::Record, digest)?.map(|span| Span::of(&span)).transpose()
    }

    fn find(&self, digest: &Digest) -> Result<Option<Found>> {
        self.span(digest)?.map_or(Ok(None), |span| self.records.find(digest, span))
    }

    /// Reads many records side by side, ahead of their use. Their order stays, since it is often that of the log.
    pub fn look_up(&mut self, digests: &[Digest]) -> Result<()> {
        let mut met = HashSet::with_capacity_and_hasher(digests.len(), self.known.hasher().clone());
        let unknown = Vec::from_iter(digests.iter().filter(|own| !self.known.contains_key(*own) && met.insert(*own)));
        let find = |digest: &Digest| match self.span(digest)? {
            None => Ok(Some((*digest, None))),
            Some(span) if span.length > MOST_LOOKED_UP_BYTES => Ok(None),
            Some(span) => self.records.find(digest, span).map(|found| Some((*digest, found))),
        };
        let pieces = Vec::from_iter(unknown.chunks(LOOKED_UP_BY_ONE));
        let found = parallel::map(&pieces, LOOK_UP_THREADS, |piece| {
            piece.iter().filter_map(|digest| find(digest).transpose()).collect::<Result<Vec<_>>>()
        })?;
        self.known.reserve(unknown.len());
        self.known.extend(found.into_iter().flatten());
        Ok(())
    }

    /// The caller puts it back among the known.
    fn take(&mut self, digest: &Digest) -> Result<Option<Found>> {
        self.known.remove(digest).map_or_else(|| self.find(digest), Ok)
    }

    pub fn get(&mut self, digest: &Digest) -> Result<Option<Vec<u8>>> {
        let mut found = self.take(digest)?;
        let content = found.as_mut().map(|found| found.content.take().map_or_else(|| self.read_again(found), Ok));
        self.known.insert(*digest, found);
        content.transpose()
    }

    fn read_again(&self, Found { address, head, cipher, .. }: &Found) -> Result<Vec<u8>> {
        let entry = match address.checked_sub(self.address) {
            Some(at) => self.entries[at as usize..][..head.length as usize].to_vec(),
            None => self.records.tree.log.read(Span { address: *address, length: head.length })?,
        };
        cipher.open(&head.label(), entry, HEAD_BYTES)
    }

    /// Begins an entry, as the record's latest form.
    fn add_head(&mut self, head: &Head) -> u64 {
        let address = self.address + self.entries.len() as u64;
        self.entries.extend(head.bytes());
        self.writes.insert(Part::Record, &head.digest, Span { address, length: head.length }.bytes());
        address
    }

    fn outdate(&mut self, Head { length, .. }: &Head) {
        (self.counts.live, self.counts.dead) = (self.counts.live.saturating_sub(*length), self.counts.dead + length);
    }

    /// If it `leaves`, it also becomes a message in the outbox.
    pub fn put(&mut self, digest: &Digest, content: &[u8], leaves: bool) -> Result<()> {
        let (earlier, slot, cipher) = match self.take(digest)? {
            Some(Found { address, head, cipher, .. }) => {
                self.outdate(&head);
                (address, head.slot, cipher)
            }
            None => {
                let (slot, salt) = self.records.salts.take(&mut self.writer.fresh)?;
                (0, slot, self.records.sealer.cipher(&salt)?)
            }
        };
        let length = (HEAD_BYTES + SEAL_BYTES + content.len()) as u64;
        (self.counts.last, self.counts.live) = (self.counts.last + u64::from(leaves), self.counts.live + length);
        let head = Head { length, earlier, slot, number: if leaves { self.counts.last } else { 0 }, digest: *digest };
        let address = self.add_head(&head);
        cipher.seal(self.records.sealer.nonce(), &head.label(), content, &mut self.entries)?;
        self.known.insert(*digest, Some(Found { address, head, cipher, content: None }));
        Ok(())
    }

    /// Puts a record that leaves, and is shredded then unless it has changed.
    pub fn put_last(&mut self, digest: &Digest, content: &[u8]) -> Result<()> {
        self.put(digest, content, true)?;
        self.writes.insert(Part::Last, &self.counts.last.to_be_bytes(), &digest[..]);
        Ok(())
    }

    /// Destroys a record with all its earlier forms, also those that have yet to leave.
    pub fn shred(&mut self, digest: &Digest) -> Result<()> {
        if let Some(Found { address, head, .. }) = self.take(digest)? {
            self.outdate(&head);
            self.writes.insert(Part::Doomed, &head.slot.to_be_bytes(), address.to_be_bytes());
            self.writes.remove(Part::Record, digest);
            self.flag(digest, false);
            self.shreds = true;
        }
        Ok(())
    }

    pub fn flag(&mut self, digest: &Digest, is_flagged: bool) {
        if is_flagged { self.writes.insert(Part::Flag, digest, []) } else { self.writes.remove(Part::Flag, digest) }
    }

    pub fn note(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.records.note_in(name, |digest| self.value(Part::Note, digest))
    }

    pub fn set_note(&mut self, name: &str, note: &[u8]) -> Result<()> {
        let digest = self.records.sealer.note_digest(name);
        self.records.sealer.seal(&digest, note).map(|sealed| self.writes.insert(Part::Note, &digest, sealed))
    }

    /// Unless it `is_synced`, only later changes see it, and it is lost unless one of them is.
    pub fn commit(self, is_synced: bool) -> Result<()> {
        self.commit_as(if is_synced { Outlasts::PowerCut } else { Outlasts::Nothing })
    }

    pub(super) fn commit_as(self, outlasts: Outlasts) -> Result<()> {
        let Self { records, mut writer, mut counts, mut writes, entries, address, shreds, .. } = self;
        let length = entries.len() as u64;
        if length > 0 {
            records.tree.log.append(address, &entries)?;
            counts.end = address + length;
        }
        if counts.last > writer.counts.last {
            let commit = [address, length, counts.last].map(u64::to_be_bytes);
            writes.insert(Part::Outbox, &(writer.counts.last + 1).to_be_bytes(), commit.as_flattened());
        }
        writer.hold(writes, counts, length);
        writer.write(records, if shreds { Outlasts::PowerCut } else { outlasts }, shreds)
    }

    /// Takes all messages up to the end of a commit out of the outbox.
    pub(super) fn mark_sent(&mut self, upto: u64) -> Result<()> {
        for number in self.records.tree.numbers(Part::Last, self.counts.sent + 1, upto)? {
            let digest = self.value(Part::Last, &number.to_be_bytes())?.and_then(|digest| (*digest).try_into().ok());
            let digest = digest.ok_or_else(damaged)?;
            if self.find(&digest)?.is_some_and(|found| found.head.number == number) {
                self.shred(&digest)?;
            }
            self.writes.remove(Part::Last, &number.to_be_bytes());
        }
        while self.counts.sent < upto {
            let first = (self.counts.sent + 1).to_be_bytes();
            let [_, length, last] = numbers(&self.value(Part::Outbox, &first)?.ok_or_else(damaged)?)?;
            self.writes.remove(Part::Outbox, &first);
            (self.counts.sent, self.writer.debt) = (last, self.writer.debt + TIDIED_PER_BYTE * length as i64);
        }
        Ok(())
    }

    /// While most of the log is outdated, gives up a little of its start, and moves what is live there to its end.
    /// Says whether there may be more to do.
    pub(super) fn tidy(&mut self) -> Result<bool> {
        let Counts { start, end, live, dead, sent, .. } = self.counts;
        if self.writer.debt <= 0 || dead <= live || log::file_of(start) == log::file_of(end) {
            self.writer.debt = self.writer.debt.min(0);
            return Ok(false);
        }
        let (address, bytes) = self.records.tree.log.read_on(start, TIDIED_AT_ONCE)?;
        let mut rest = &bytes[..];
        (self.counts.start, self.writer.debt) = (address, self.writer.debt - bytes.len() as i64);
        while let Some((head, sealed)) = log::take_entry(&mut rest)? {
            if head.number > sent {
                return Ok(false);
            }
            if self.span(&head.digest)?.is_some_and(|latest| latest.address == self.counts.start) {
                self.add_head(&Head { earlier: self.counts.start, ..head });
                self.entries.extend_from_slice(sealed);
            } else {
                self.counts.dead = self.counts.dead.saturating_sub(head.length);
            }
            self.counts.start += head.length;
        }
        Ok(true)
    }
}
