//! The rejects of a stream that keeps records. A `forget` takes those of its keys with it, and a result its record's
//! earlier ones.

use std::collections::{BTreeMap, HashMap, HashSet};

use transship_core::{Message, Result};
use transship_store::StreamId;
use transship_store::records::Digest;
use transship_transform::fingerprint;
use transship_transform::patch::find;

use super::command::{Command, usual_key};
use super::keeper::{Batch, Keeper};
use super::kept::{COMMANDS, SCRAPES};
use super::record::DELETED;
use crate::rejects::Reject;

impl Keeper {
    /// An API's reject has the names that the step gives.
    fn key_in(&self, row: &[u8]) -> Option<String> {
        let key = self.rules.upgraded_text(row).and_then(|record| self.rules.key_of(&record));
        key.or_else(|_| self.renamed.key_of(row)).ok()
    }

    /// The keys that a reject of the stream `id` is about, as far as it can be read.
    fn keys_of(&self, id: &StreamId, row: &[u8]) -> Vec<String> {
        if id.stream.ends_with(COMMANDS) {
            let keys = Command::keys_of(row).unwrap_or_default();
            return keys.iter().filter_map(|key| usual_key(key, self.rules.key.len()).ok()).collect();
        }
        self.key_in(row).into_iter().collect()
    }

    pub(super) fn forget_rejects(&self, keys: &HashMap<String, bool>) -> Result<()> {
        let is_own = |id: &StreamId| {
            ["", SCRAPES, COMMANDS].iter().any(|end| id.stream.eq_ignore_ascii_case(&format!("{}{end}", self.name)))
        };
        let mut doomed = Vec::new();
        for (id, _) in self.state.reject_counts()?.into_iter().filter(|(id, _)| is_own(id)) {
            self.state.each_reject(&id, (None, u32::MAX), |kept| {
                let reject = Reject::of(&kept)?;
                let row = reject.row.as_bytes();
                // The tombstone of an earlier `forget` is still owed to the destination.
                let is_tombstone = id.stream.eq_ignore_ascii_case(&self.name) && find(row, &[DELETED]).is_some();
                let goes = |had_scrape: &bool| *had_scrape || !is_tombstone;
                let is_meant = self.keys_of(&id, row).iter().any(|key| keys.get(key).is_some_and(goes));
                doomed.extend(is_meant.then_some(kept.id));
                Ok(())
            })?;
        }
        self.state.remove_rejects(&doomed)
    }
}

impl Batch<'_> {
    /// For a message that was set aside on its way out. Says whether it is known whose it is.
    pub fn send_again(&mut self, message: &Message) -> Result<bool> {
        let Some(key) = self.keeper.key_in(&message.body) else { return Ok(false) };
        let (digest, is_tombstone) = (self.keeper.records.digest(&key), find(&message.body, &[DELETED]).is_some());
        if self.reprocess(&digest)? {
            return Ok(true);
        }
        let waiting = self.get(&digest)?;
        if !is_tombstone {
            return Ok(waiting.is_some());
        }
        let tombstone = self.bury(&digest, &key, &message.body)?;
        waiting.map_or(Ok(()), |record| self.keep_fixes(&digest, tombstone, record)).map(|()| true)
    }
}

/// The results that one step has set aside.
pub struct SetAside {
    stream: StreamId,
    /// The last reject that has been looked at.
    after: i64,
    /// By record and reject, a hash of the id of the result's message.
    known: BTreeMap<(Digest, i64), u128>,
}

fn hash(id: &str) -> u128 {
    fingerprint::of_text(id.as_bytes())
}

impl SetAside {
    pub fn new(stream: StreamId) -> Self {
        Self { stream, after: 0, known: BTreeMap::new() }
    }

    /// Removes those that these results take the place of. Each is a key and a message's id, in the order they left.
    pub fn supersede(&mut self, keeper: &Keeper, results: &[(String, String)]) -> Result<()> {
        for (id, stream) in keeper.state.rejects_after(self.after)? {
            self.after = id;
            if stream.as_ref() == Some(&self.stream)
                && let Some(kept) = keeper.state.reject(id)?
                && let Reject { row, envelope: Some(envelope), .. } = Reject::of(&kept)?
                && let Some(key) = keeper.key_in(row.as_bytes())
            {
                self.known.insert((keeper.records.digest(&key), id), hash(&envelope.id));
            }
        }
        let (mut outdated, mut met) = (Vec::new(), HashSet::new());
        for (key, message) in results.iter().rev().filter(|(key, _)| !self.known.is_empty() && met.insert(key)) {
            let digest = keeper.records.digest(key);
            let own = self.known.range((digest, 0)..=(digest, i64::MAX));
            outdated.extend(own.filter(|(_, of)| **of != hash(message)).map(|(own, _)| *own));
        }
        outdated.iter().for_each(|own| _ = self.known.remove(own));
        keeper.state.remove_rejects(&Vec::from_iter(outdated.into_iter().map(|(_, id)| id)))
    }
}
