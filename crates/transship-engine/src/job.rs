//! One stream, opened in the destination, and what its position there says.

use serde::{Deserialize, Serialize};
use transship_core::{Destination, Error, Mode, Opened, Position, Result, Target, id};

use crate::choose::Chosen;
use crate::claim::{Claim, Purpose};
use crate::cursor::Reached;
use crate::increment::Increment;
use crate::protect::Custody;
use crate::singer::Bookmark;

/// What a commit leaves as its position.
#[derive(Default, Serialize, Deserialize)]
struct Landed {
    attempt: String,
    rows: u64,
    #[serde(default)]
    rejected: u64,
    /// Whether the owner made the table or file, and so may replace it unasked.
    owned: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    increment: Option<Increment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    bookmark: Option<Bookmark>,
}

pub struct Job<'a> {
    pub chosen: Chosen<'a>,
    pub claim: Claim,
    pub target: Target,
    pub opened: Opened,
    last: Option<Landed>,
}

impl Chosen<'_> {
    /// Every name that the key may turn out to have.
    fn possible_key(&self) -> Vec<String> {
        let mut names = self.options.key_of(&self.stream, |_| false);
        names.extend(self.options.key.iter().filter(|key| !names.contains(key)).cloned().collect::<Vec<_>>());
        names
    }

    /// What is to happen to the destination's rows, before it is known whose they are.
    pub fn mode(&self) -> Option<Mode> {
        let incremental = || if self.possible_key().is_empty() { Mode::Append } else { Mode::Merge };
        self.options.mode.or(self.options.is_incremental().then(incremental))
    }

    /// Whether it is made, row by row, of rows that the source keeps apart by a key.
    pub fn reads_unique_key(&self) -> bool {
        self.inputs.iter().all(|(_, input)| input.stream.key_is_enforced && !input.stream.key.is_empty())
    }

    /// Whether the source guarantees that the key which is used never repeats.
    pub fn has_unique_key(&self) -> bool {
        self.stream.key_is_enforced && !self.stream.key.is_empty() && self.possible_key() == self.stream.key
    }
}

/// Rows under a position that cannot be opened have other tokens, or none, so no more may join them.
fn last_landed(opened: &Opened, target: &Target, claim: &Claim) -> Result<Option<Landed>> {
    let has_rows = opened.existing.as_ref().is_some_and(|existing| existing.has_rows);
    match opened.position.as_ref().map(|position| Custody::unseal(claim.custody.as_deref(), position)).transpose()? {
        Some(None) if has_rows && target.mode != Some(Mode::Replace) => {
            Err(Error::usage(format!("{} was written with `protect`, by keys that this run has not", target.name))
                .hint("keep `protect` and use the state that it ran with, or empty the destination"))
        }
        json => Ok(json.flatten().and_then(|json| serde_json::from_str(&json).ok())),
    }
}

impl<'a> Job<'a> {
    pub fn open(chosen: Chosen<'a>, claim: Claim, destination: &dyn Destination) -> Result<Self> {
        let (mode, key) = (chosen.mode(), chosen.possible_key());
        let target = Target { name: chosen.name.clone(), mode, key, owner: claim.owner.clone() };
        let opened = destination.open(&target)?;
        let last = last_landed(&opened, &target, &claim)?;
        let mut job = Self { chosen, claim, target, opened, last };
        job.target.mode = job.chosen.options.mode.or_else(|| job.unasked_mode());
        // A new table needs no merge if no key can come twice.
        let is_plain = job.chosen.child.is_some() || (job.chosen.options.mode.is_none() && job.chosen.has_unique_key());
        if job.target.mode == Some(Mode::Merge) && job.opened.existing.is_none() && is_plain {
            job.target.mode = None;
        }
        Ok(job)
    }

    /// `None` where there are rows means that they are someone else's.
    fn unasked_mode(&self) -> Option<Mode> {
        let (mode, has_read_before) =
            (self.target.mode, self.last.as_ref().is_some_and(|last| last.increment.is_some()));
        let renews = self.chosen.options.portion.as_ref().is_some_and(|portion| portion.renews);
        match mode {
            Some(_) if renews && has_read_before && self.finds_rows() => Some(Mode::Replace),
            Some(_) if has_read_before || !self.finds_rows() => mode,
            Some(Mode::Merge) if self.is_owner() => mode,
            // The first read with a cursor is a full one, like those before it.
            _ => (self.finds_rows() && self.is_owner()).then_some(Mode::Replace),
        }
    }

    pub fn finds_rows(&self) -> bool {
        self.opened.existing.as_ref().is_some_and(|existing| existing.has_rows)
    }

    fn is_owner(&self) -> bool {
        self.claim.purpose != Purpose::Copy && (!self.finds_rows() || self.last.as_ref().is_some_and(|last| last.owned))
    }

    /// Whether its position outlasts the run.
    pub fn keeps_position(&self) -> bool {
        self.claim.purpose != Purpose::Copy || self.chosen.options.is_incremental()
    }

    /// When `state reset` last asked for everything to be read again.
    pub fn reset(&self) -> i64 {
        self.claim.remembered.as_ref().map_or(0, |remembered| remembered.reset)
    }

    /// How far earlier runs have come, unless that was reset or their rows are gone.
    pub fn increment(&self) -> Option<&Increment> {
        let increment = self.last.as_ref()?.increment.as_ref()?;
        (increment.reset >= self.reset() && (self.finds_rows() || !increment.has_rows)).then_some(increment)
    }

    /// Likewise for a tap.
    pub fn bookmark(&self) -> Option<&Bookmark> {
        let bookmark = self.last.as_ref()?.bookmark.as_ref()?;
        (bookmark.reset >= self.reset() && (self.finds_rows() || !bookmark.has_rows)).then_some(bookmark)
    }

    /// Whether another run has committed a tap's messages since this one took its bookmark.
    pub fn is_overtaken(&self) -> bool {
        let follows = self.chosen.options.portion.as_ref().and_then(|portion| portion.follows);
        let last = self.bookmark().map_or(0, |bookmark| bookmark.checkpoint.number);
        self.chosen.child.is_none() && follows.is_some_and(|follows| follows != last)
    }

    /// The rows that an interrupted run of this same attempt wrote and rejected, if they can still be there.
    pub fn already_written(&self) -> Option<(u64, u64)> {
        // Each such copy is a run of its own, which the cursor keeps from writing anything twice.
        let is_new_run = self.claim.purpose == Purpose::Copy && self.keeps_position();
        let last = self.last.as_ref().filter(|last| last.attempt == self.claim.attempt && !is_new_run)?;
        (last.rows == 0 || self.finds_rows()).then_some((last.rows, last.rejected))
    }

    /// The same for all tries at one commit, and different for the next.
    pub fn commit_tag(&self) -> String {
        match &self.opened.position {
            _ if !self.keeps_position() => self.claim.attempt.clone(),
            position => id::digest(position.as_ref().map_or("", |position| &position.0)),
        }
    }

    pub fn position(&self, (rows, rejected): (u64, u64), increment: Option<Increment>) -> Result<Option<Position>> {
        // A copy can safely repeat a replace or a merge, so it keeps none for those.
        if !self.keeps_position() && matches!(self.target.mode, Some(Mode::Replace | Mode::Merge)) {
            return Ok(None);
        }
        // Rows that were appended or merged have piled up over runs, and no read brings them all back.
        let piles_up = matches!(self.chosen.mode(), Some(Mode::Append | Mode::Merge));
        let has_rows = rows > 0 || (self.finds_rows() && self.target.mode != Some(Mode::Replace));
        let bookmark = self.chosen.options.portion.as_ref().map(|own| Bookmark { has_rows, ..own.bookmark.clone() });
        let (owned, increment, bookmark) = match self.last.as_ref().filter(|_| self.claim.purpose == Purpose::Retry) {
            Some(last) => (last.owned, last.increment.clone(), last.bookmark.clone()),
            None => (self.is_owner() && !piles_up, increment, bookmark),
        };
        let landed = Landed { attempt: self.claim.attempt.clone(), rows, rejected, owned, increment, bookmark };
        let json = serde_json::to_string(&landed).map_err(Error::system)?;
        let custody = self.claim.custody.as_ref().filter(|_| landed.increment.is_some() || landed.bookmark.is_some());
        Ok(Some(Position(custody.map(|custody| custody.seal(&json)).transpose()?.unwrap_or(json))))
    }
}

pub fn cursor_of(position: &Position) -> Option<Reached> {
    serde_json::from_str::<Landed>(&position.0).ok()?.increment?.cursor
}

pub fn position_at(cursor: Reached) -> Result<Position> {
    let landed = Landed { increment: Some(Increment::at(cursor)), ..Landed::default() };
    serde_json::to_string(&landed).map(Position).map_err(Error::system)
}
