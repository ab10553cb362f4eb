//! Changes to records, notes and the outbox, which land together or not at all.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;

use fjall::Slice;
use parking_lot::MutexGuard;
use transship_connectors::fault::{self, Point};
use transship_core::Result;

use super::Records;
use super::salts::{Fresh, Salt};
use super::seal::{Digest, Head};
use super::tree::{Batch, Part, damaged};

/// A record that has been looked up.
#[derive(Default)]
struct Entry {
    /// With its salt.
    sealed: Option<(Slice, Salt)>,
    is_changed: bool,
}

pub struct Change<'a> {
    records: &'a Records,
    fresh: MutexGuard<'a, Fresh>,
    batch: Batch<'a>,
    entries: HashMap<Digest, Entry, foldhash::fast::RandomState>,
    notes: HashMap<String, Vec<u8>>,
    flags: HashMap<Digest, bool>,
    leaving: Vec<Digest>,
    shreds: bool,
    sent: u64,
    bytes: usize,
}

impl<'a> Change<'a> {
    pub(super) fn new(records: &'a Records) -> Self {
        Self {
            fresh: records.fresh.lock(),
            records,
            batch: records.tree.batch(),
            entries: HashMap::default(),
            notes: HashMap::new(),
            flags: HashMap::new(),
            leaving: Vec::new(),
            shreds: false,
            sent: records.sent(),
            bytes: 0,
        }
    }

    fn entry(&mut self, digest: &Digest) -> Result<&mut Entry> {
        Ok(match self.entries.entry(*digest) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(unknown) => {
                let sealed = match self.records.tree.get(Part::Record, digest)? {
                    Some(sealed) => self.records.salts.read(Head::of(&sealed)?.slot)?.map(|salt| (sealed, salt)),
                    None => None,
                };
                unknown.insert(Entry { sealed, is_changed: false })
            }
        })
    }

    pub fn get(&mut self, digest: &Digest) -> Result<Option<Vec<u8>>> {
        let sealer = &self.records.sealer;
        self.entry(digest)?.sealed.as_ref().map(|(sealed, salt)| sealer.open_record(salt, digest, sealed)).transpose()
    }

    fn last_number(&self) -> u64 {
        self.records.last() + self.leaving.len() as u64
    }

    /// If it `leaves`, it also becomes a message in the outbox.
    pub fn put(&mut self, digest: &Digest, content: &[u8], leaves: bool) -> Result<()> {
        let salted = match self.entry(digest)?.sealed.take() {
            Some((earlier, salt)) => {
                let Head { slot, number, .. } = Head::of(&earlier)?;
                if number > self.sent {
                    self.batch.insert(Part::Held, &number.to_be_bytes(), earlier);
                }
                (slot, salt)
            }
            None => self.records.salts.take(&mut self.fresh)?,
        };
        self.leaving.extend(leaves.then_some(*digest));
        let number = if leaves { self.last_number() } else { 0 };
        let sealed = self.records.sealer.seal_record(salted, number, digest, content)?;
        self.bytes += sealed.len();
        self.entries.insert(*digest, Entry { sealed: Some((sealed.into(), salted.1)), is_changed: true });
        Ok(())
    }

    /// Puts a record that leaves, and is shredded then unless it has changed.
    pub fn put_last(&mut self, digest: &Digest, content: &[u8]) -> Result<()> {
        self.put(digest, content, true)?;
        self.batch.insert(Part::Last, &self.last_number().to_be_bytes(), &digest[..]);
        Ok(())
    }

    /// Destroys a record with all its earlier forms, also those that have yet to leave.
    pub fn shred(&mut self, digest: &Digest) -> Result<()> {
        let entry = self.entry(digest)?;
        let Some((sealed, _)) = entry.sealed.take() else { return Ok(()) };
        (entry.is_changed, self.shreds) = (true, true);
        self.batch.insert(Part::Doomed, &Head::of(&sealed)?.slot.to_be_bytes(), []);
        self.flag(digest, false);
        Ok(())
    }

    pub fn flag(&mut self, digest: &Digest, is_flagged: bool) {
        self.flags.insert(*digest, is_flagged);
    }

    pub fn note(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.notes.get(name).map_or_else(|| self.records.note(name), |note| Ok(Some(note.clone())))
    }

    pub fn set_note(&mut self, name: &str, note: Vec<u8>) {
        self.notes.insert(name.to_owned(), note);
    }

    /// How much has been put.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// It outlasts a killed process in any case, and a power cut if it `is_synced`.
    pub fn commit(self, is_synced: bool) -> Result<()> {
        let last = self.last_number();
        let Self { records, fresh, mut batch, entries, notes, flags, leaving, shreds, sent, .. } = self;
        let mut is_empty = notes.is_empty() && flags.is_empty() && sent == records.sent();
        for (digest, entry) in entries.into_iter().filter(|(_, entry)| entry.is_changed) {
            is_empty = false;
            match entry.sealed {
                Some((sealed, _)) => batch.insert(Part::Record, &digest, sealed),
                None => batch.remove(Part::Record, &digest),
            }
        }
        if is_empty {
            return Ok(());
        }
        for (name, note) in notes {
            let digest = records.sealer.note_digest(&name);
            batch.insert(Part::Note, &digest, records.sealer.seal(&digest, &note)?);
        }
        for (digest, is_flagged) in flags {
            if is_flagged { batch.insert(Part::Flag, &digest, []) } else { batch.remove(Part::Flag, &digest) }
        }
        if !leaving.is_empty() {
            batch.insert(Part::Outbox, &(records.last() + 1).to_be_bytes(), leaving.as_flattened());
        }
        batch.insert(Part::Counts, &[], [last, sent, fresh.slot].map(u64::to_be_bytes).as_flattened());
        fault::pass(Point::BeforeDecision);
        batch.commit(is_synced || shreds)?;
        fault::pass(Point::AfterDecision);
        if shreds {
            records.shred_the_doomed()?;
        }
        records.last.store(last, SeqCst);
        records.sent.store(sent, SeqCst);
        Ok(())
    }

    pub(super) fn commit_sent(mut self, upto: u64) -> Result<()> {
        let (tree, first) = (&self.records.tree, self.sent + 1);
        if upto < first {
            return Ok(());
        }
        for part in [Part::Outbox, Part::Held, Part::Last] {
            for number in tree.numbers(part, first, upto)? {
                self.batch.remove(part, &number.to_be_bytes());
                if matches!(part, Part::Last) {
                    let digest = tree.get(part, &number.to_be_bytes())?.and_then(|digest| (*digest).try_into().ok());
                    self.shred_if_still(&digest.ok_or_else(damaged)?, number)?;
                }
            }
        }
        self.sent = upto;
        self.commit(false)
    }

    fn shred_if_still(&mut self, digest: &Digest, number: u64) -> Result<()> {
        let head = self.entry(digest)?.sealed.as_ref().map(|(sealed, _)| Head::of(sealed)).transpose()?;
        if head.is_some_and(|head| head.number == number) { self.shred(digest) } else { Ok(()) }
    }
}
