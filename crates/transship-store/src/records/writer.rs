//! What the one writer of a stream's records knows, and how its writes reach the disk.
//!
//! The log is synced before the tree names any of it. Bulk writes are held back, so that many share one sync.

use std::sync::atomic::Ordering::SeqCst;

use transship_connectors::fault::{self, Point};
use transship_core::Result;

use super::Records;
use super::log::{FIRST, file_of};
use super::salts::Fresh;
use super::tree::{Part, Tree, Writes, numbers};

const MOST_HELD_WRITES: usize = 100_000;
const MOST_HELD_BYTES: u64 = 256 << 20;

/// What a commit outlasts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outlasts {
    /// Only later changes see it, until one of them is written.
    Nothing,
    Kill,
    PowerCut,
}

#[derive(Clone, Copy)]
pub struct Counts {
    /// Messages are numbered from 1. These are the last that was committed, and the last that has left.
    pub last: u64,
    pub sent: u64,
    /// The addresses between which the log is in use.
    pub start: u64,
    pub end: u64,
    /// The bytes there of the records' latest forms, and of the rest.
    pub live: u64,
    pub dead: u64,
}

pub struct Writer {
    pub fresh: Fresh,
    pub counts: Counts,
    pub held: Writes,
    held_bytes: u64,
    /// Whether the tree lacks some of this.
    is_ahead: bool,
    /// How many of the log's oldest bytes are yet to be looked through.
    pub debt: i64,
    /// The address up to which the log is synced, and its first file.
    synced: u64,
    oldest: u32,
}

impl Writer {
    pub fn of(tree: &Tree) -> Result<Self> {
        let counts = tree.get(Part::Counts, &[])?.map(|counts| numbers(&counts)).transpose()?;
        let [last, sent, start, end, live, dead, slot] = counts.unwrap_or([0, 0, FIRST, FIRST, 0, 0, 0]);
        tree.log.trim(start, end)?;
        Ok(Self {
            fresh: Fresh::from_slot(slot),
            counts: Counts { last, sent, start, end, live, dead },
            held: Writes::default(),
            held_bytes: 0,
            is_ahead: false,
            debt: 0,
            synced: end,
            oldest: file_of(start),
        })
    }

    /// `bytes` have been added to the log.
    pub fn hold(&mut self, writes: Writes, counts: Counts, bytes: u64) {
        self.is_ahead |= !writes.is_empty() || counts.start != self.counts.start;
        self.held.extend(writes);
        (self.counts, self.held_bytes) = (counts, self.held_bytes + bytes);
    }

    /// Writes all that is held, unless it may wait. What it `shreds` is gone before the outbox shows any of it.
    pub fn write(&mut self, records: &Records, outlasts: Outlasts, shreds: bool) -> Result<()> {
        let has_room = self.held.len() < MOST_HELD_WRITES && self.held_bytes < MOST_HELD_BYTES;
        if !self.is_ahead || (outlasts == Outlasts::Nothing && has_room) {
            return Ok(());
        }
        let (tree, Counts { last, sent, start, end, live, dead }) = (&records.tree, self.counts);
        if self.synced < end {
            tree.log.sync(self.synced, end)?;
        }
        (self.synced, self.held_bytes, self.is_ahead) = (end, 0, false);
        let counts = [last, sent, start, end, live, dead, self.fresh.slot].map(u64::to_be_bytes);
        self.held.insert(Part::Counts, &[], counts.as_flattened());
        let frees_files = file_of(start) > self.oldest;
        fault::pass(Point::BeforeDecision);
        tree.write(std::mem::take(&mut self.held), outlasts == Outlasts::PowerCut || frees_files)?;
        fault::pass(Point::AfterDecision);
        if shreds {
            records.shred_the_doomed()?;
        }
        records.last.store(last, SeqCst);
        records.sent.store(sent, SeqCst);
        if frees_files && tree.log.trim(start, end)? {
            self.oldest = file_of(start);
        }
        Ok(())
    }
}
