//! The rejects of a stream that keeps records. A `forget` takes those of its keys with it.

use std::collections::HashSet;

use transship_core::{Result, id};
use transship_store::StreamId;

use super::command::{Command, usual_key};
use super::keeper::Keeper;
use super::kept::{COMMANDS, SCRAPES};
use crate::rejects::Reject;

impl Keeper {
    /// The keys that a reject of the stream `id` is about, as far as it can be read.
    fn keys_of(&self, id: &StreamId, row: &[u8]) -> Vec<String> {
        if id.stream.ends_with(COMMANDS) {
            let keys = Command::keys_of(row).unwrap_or_default();
            return keys.iter().filter_map(|key| usual_key(key, self.rules.key.len()).ok()).collect();
        }
        self.rules.upgraded_text(row).and_then(|record| self.rules.key_of(&record)).into_iter().collect()
    }

    pub(super) fn forget_rejects(&self, keys: &HashSet<String>) -> Result<()> {
        let is_own = |id: &StreamId| {
            ["", SCRAPES, COMMANDS].iter().any(|end| id.stream.eq_ignore_ascii_case(&format!("{}{end}", self.name)))
        };
        for (id, _) in self.state.reject_counts()?.into_iter().filter(|(id, _)| is_own(id)) {
            let (mut doomed, token) = (Vec::new(), id::random()?);
            self.state.each_reject(&id, (None, u32::MAX), |kept| {
                let is_meant =
                    self.keys_of(&id, Reject::of(&kept)?.row.as_bytes()).iter().any(|key| keys.contains(key));
                doomed.extend(is_meant.then_some(kept.id));
                Ok(())
            })?;
            self.state.mark_retry(&doomed, Some(&token)).and_then(|()| self.state.finish_retry(&id, &token))?;
        }
        Ok(())
    }
}
