//! `forget`, and what keeps a forgotten record from coming back with a scrape that was taken before.

use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use transship_core::Result;
use transship_store::records::Digest;
use transship_transform::{Line, Ordinal};

use super::keeper::{Batch, Receipt};
use super::record::{Fate, Record};
use super::rules::{Scrape, mark_of_values};

pub const ANY_FORGOTTEN: &str = "any forgotten";

/// What stays of a forgotten record.
#[derive(Default, Serialize, Deserialize)]
struct Forgotten {
    marks: Vec<u64>,
    version: Option<(Line, i128)>,
}

fn note_of(key: &str) -> String {
    format!("forgotten {key}")
}

impl Batch<'_> {
    fn note_forgotten(&mut self, key: &str, scrape: &[u8], marks: &[u64]) -> Result<()> {
        let mut forgotten: Forgotten = self.note(&note_of(key))?.unwrap_or_default();
        forgotten.marks.extend(marks);
        forgotten.marks.push(mark_of_values(scrape));
        forgotten.version = self.keeper.rules.version_of(scrape).map(|version| (version.line, version.value));
        self.keeper.has_forgotten.store(true, Relaxed);
        self.set_note(&note_of(key), &forgotten).and_then(|()| self.set_note(ANY_FORGOTTEN, &true))
    }

    /// Whether it was taken before its record was forgotten, or is older than what was.
    pub fn is_forgotten(&self, scrape: &Scrape, record: &mut Record) -> Result<bool> {
        if !self.keeper.has_forgotten.load(Relaxed) || (record.is_scraped() && !record.was_forgotten) {
            return Ok(false);
        }
        let Some(last) = self.note::<Forgotten>(&note_of(&scrape.key))? else { return Ok(false) };
        record.was_forgotten = true;
        let version = last.version.map(|(line, value)| Ordinal { line, value });
        Ok(last.marks.contains(&scrape.mark)
            || (!scrape.has_id && last.marks.contains(&mark_of_values(scrape.body)))
            || self.keeper.rules.is_older(scrape, version).unwrap_or(false))
    }

    /// Destroys the record, and puts its tombstone in the outbox.
    pub fn bury(&mut self, digest: &Digest, key: &str, scrape: &[u8]) -> Result<Record> {
        let mut tombstone = Record::tombstone(key, scrape, &self.keeper.rules)?;
        tombstone.cause.clone_from(&self.cause);
        self.change.shred(digest)?;
        self.change.put_last(digest, &tombstone.encode()?).map(|()| tombstone)
    }

    /// For the scrape that a `forget` has waited for.
    pub fn forget_scrape(&mut self, digest: &Digest, record: Record, scrape: &Scrape) -> Result<()> {
        self.cause.clone_from(&record.cause);
        let tombstone = self.bury(digest, &scrape.key, scrape.body)?;
        self.cause.clear();
        self.note_forgotten(&scrape.key, scrape.body, &[scrape.mark])?;
        self.keep_fixes(digest, tombstone, record)
    }

    /// Fixes that came after the `forget` wait for the next scrape.
    pub fn keep_fixes(&mut self, digest: &Digest, tombstone: Record, record: Record) -> Result<()> {
        let mut waiting = tombstone.revived();
        (waiting.fixes, waiting.retractions) = (record.fixes, record.retractions);
        if waiting.fixes.is_empty() { Ok(()) } else { self.put(digest, &mut waiting, false).map(drop) }
    }

    pub fn forget(&mut self, digest: &Digest, record: Record, receipt: &mut Receipt) -> Result<()> {
        *self.forgotten.entry(record.key.clone()).or_default() |= record.is_scraped();
        if record.is_scraped() {
            self.note_forgotten(&record.key, &record.scrape, &record.marks)?;
        }
        // Shredding fixes that came after an earlier `forget` also shreds its tombstone, which may be yet to leave.
        let earlier = record.buried.as_ref().filter(|_| !record.fixes.is_empty()).map(String::as_bytes);
        if let Some(last) = Some(&record.scrape[..]).filter(|_| record.is_scraped()).or(earlier) {
            receipt.leaving += 1;
            return self.bury(digest, &record.key, last).map(drop);
        }
        if record.buried.is_none() {
            self.change.shred(digest)?;
        }
        // Forgetting it twice must not swallow its next scrape.
        if self.change.note(&note_of(&record.key))?.is_some() {
            return Ok(());
        }
        let mut marker = Record::new(&record.key);
        marker.fate = Fate::Doomed;
        self.amend(digest, marker, receipt, false)
    }
}
