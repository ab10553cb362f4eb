//! Which streams go into a commit, which wait for a later one, and which replace their rows.

use transship_connectors::singer::tap::{Gathered, Tally};
use transship_core::Mode;

use super::bookmark::Checkpoint;
use super::loader::{Loader, Sender};
use super::state;
use super::unit::Unit;
use crate::SchemaRule;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Running,
    Failed,
    Finished,
}

pub enum Fate {
    /// Its messages stay in the spool, and it keeps its earlier checkpoint.
    Waits,
    /// It has reached the checkpoint with nothing to write.
    Idle,
    Commits,
    Renews,
}

impl Loader<'_, '_, '_, '_> {
    fn fate(&self, unit: &Unit, tally: &Tally, moment: Moment, checkpoint: &Checkpoint, ids: &[String]) -> Fate {
        let (Some(found), options) = (&unit.found, &unit.options) else { return Fate::Waits };
        let (is_end, version) = (moment == Moment::Finished, tally.version.map(|version| version.to_string()));
        let is_newer = version.is_some() && version != unit.own().and_then(|own| own.version.clone());
        let has_older = found.has_rows && !found.has_unversioned && (is_newer || tally.is_mixed);
        let may_renew = options.mode.is_none() && !unit.is_whole;
        let is_frozen = options.schema == SchemaRule::Freeze;
        let appends = options.mode.map_or(
            options.key.is_empty() && unit.inputs.iter().all(|entry| tally.key_or(entry.key()).is_empty()),
            |mode| mode == Mode::Append,
        );
        let would_repeat = matches!(self.sender, Sender::Tap { .. })
            && appends
            && tally.rows > 0
            && !state::moves_on(unit.reached.state.as_deref(), checkpoint.state.as_deref(), &unit.ids(), ids);
        // A part of these would replace the whole, settle the types for good, or be sent again.
        let needs_end = unit.is_whole
            || found.replaces
            || would_repeat
            || (is_frozen && found.own.is_none() && moment == Moment::Running);
        let is_news =
            unit.inputs.is_empty() || (tally.is_announced() && (found.own.is_none() || unit.is_whole || is_frozen));
        match () {
            () if !is_end && (needs_end || (may_renew && (has_older || tally.is_mixed) && !tally.is_complete)) => {
                Fate::Waits
            }
            () if may_renew && has_older && is_newer && tally.is_active => Fate::Renews,
            () if tally.rows > 0 || (is_end && is_news) => Fate::Commits,
            () => Fate::Idle,
        }
    }

    /// Each member's fate and messages.
    pub fn fates(
        &self,
        gathered: &Gathered,
        moment: Moment,
        checkpoint: &Checkpoint,
        ids: &[String],
    ) -> Vec<(usize, Fate, Tally)> {
        let units = &self.keeper.units;
        let decide = |at: &usize| {
            let tallies = units[*at].inputs.iter().map(|entry| gathered.marked(&entry.name));
            let tally = tallies.max_by_key(|tally| (tally.rows, tally.is_announced())).unwrap_or_default();
            (*at, self.fate(&units[*at], &tally, moment, checkpoint, ids), tally)
        };
        let mut fates: Vec<_> = self.members.iter().map(decide).collect();
        let waiting = fates.iter().filter(|(_, fate, _)| matches!(fate, Fate::Waits));
        let held: Vec<&String> = waiting.flat_map(|(at, ..)| &units[*at].inputs).map(|entry| &entry.name).collect();
        for (at, fate, _) in &mut fates {
            if units[*at].inputs.iter().any(|entry| held.contains(&&entry.name)) {
                *fate = Fate::Waits;
            }
        }
        // A state that comes without records needs some stream's commit to carry it.
        let is_new = |unit: &Unit| {
            unit.reached.state != checkpoint.state
                || (unit.reached.number > 0 && checkpoint.is_apart && !unit.reached.is_apart)
        };
        let is_needed = fates.iter().all(|(_, fate, _)| matches!(fate, Fate::Waits | Fate::Idle))
            && fates.iter().any(|(at, fate, _)| matches!(fate, Fate::Idle) && is_new(&units[*at]));
        let can_carry = |unit: &Unit| {
            let is_safe =
                unit.found.as_ref().is_some_and(|found| !found.has_rows || !(unit.is_whole || found.replaces));
            is_safe && (unit.own().is_some() || moment == Moment::Finished)
        };
        let carriers =
            fates.iter_mut().filter(|(at, fate, _)| is_needed && matches!(fate, Fate::Idle) && can_carry(&units[*at]));
        if let Some((_, fate, _)) =
            carriers.min_by_key(|(at, ..)| units[*at].own().is_none()).filter(|_| self.keeper.is_in_destination)
        {
            *fate = Fate::Commits;
        }
        fates
    }
}
