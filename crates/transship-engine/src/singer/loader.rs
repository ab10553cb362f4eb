//! Commits Singer messages as they come: each stream's records, and with them the STATE that follows them.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use serde_json::json;
use transship_connectors::singer::tap::{Gathered, Intake, Segment, Tally};
use transship_core::{Error, Notice, Result, Stream, parallel};

use super::bookmark::{Bookmark, Checkpoint, Portion};
use super::fate::{Fate, Moment};
use super::keeper::Keeper;
use super::state;

const TICK: Duration = Duration::from_millis(20);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// So much may wait in the spool before a commit is due, however recent the last.
const MOST_WAITING_BYTES: u64 = 1 << 30;

/// Where the messages come from.
pub enum Sender<'a> {
    /// A tap of ours, with the state that it was handed, and what its end is to be noted as.
    Tap { state: Option<String>, attempt: &'a str, commit_every: Option<Duration> },
    /// Another runner's, which keeps the states that it is told.
    Outside(&'a mut dyn FnMut(&str) -> Result<()>),
}

/// How a load ended.
#[derive(PartialEq, Eq)]
pub enum End {
    Done,
    /// A stream came that no catalog has, and its bookmark is not the one that the tap was handed. Nothing of it is written.
    OtherBookmark,
}

pub struct Loader<'a, 's, 'k, 'r> {
    pub keeper: &'a mut Keeper<'k, 'r>,
    /// The units that the messages are for, by their places in the keeper.
    pub members: Vec<usize>,
    pub sender: Sender<'s>,
}

/// Commits get rarer as a run gets older, and take a small share of its time.
fn pause(age: Duration, last_commit: Duration, longest: Duration) -> Duration {
    (age / 4).clamp(SHORTEST_PAUSE, longest).max(last_commit * 10)
}

impl Loader<'_, '_, '_, '_> {
    /// `judge` is told how the reading ended, and says whether the sender has sent all that it meant to.
    pub fn load(
        &mut self,
        mut intake: Intake,
        input: impl Read + Send + 'static,
        judge: &dyn Fn(Result<()>) -> Result<()>,
    ) -> Result<End> {
        let gathered = Arc::new(Mutex::new(Gathered::new(self.keeper.run.context.spools.clone())));
        let ((sender, ended), filled) = (mpsc::channel(), gathered.clone());
        std::thread::spawn(move || sender.send(parallel::guarded(|| intake.read(input, &filled))).is_ok());
        let (started, progress) = (Instant::now(), self.keeper.run.progress);
        let (mut last, mut took, mut seen) = (started, Duration::ZERO, (0, 0));
        let read = loop {
            match ended.recv_timeout(TICK) {
                Ok(read) => break read,
                Err(RecvTimeoutError::Disconnected) => break Err(Error::cancelled()),
                Err(RecvTimeoutError::Timeout) => progress.check()?,
            }
            let pause = match self.sender {
                Sender::Tap { commit_every: Some(every), .. } => every,
                Sender::Tap { .. } => pause(started.elapsed(), took, Duration::from_secs(300)),
                Sender::Outside(_) => pause(started.elapsed(), took, Duration::from_secs(60)),
            };
            let mut waiting = gathered.lock();
            let (is_large, has_news) = (waiting.bytes - seen.1 > MOST_WAITING_BYTES, waiting.bytes > seen.1);
            // An endless input may never send a STATE.
            if matches!(self.sender, Sender::Outside(_))
                && waiting.state.is_none()
                && has_news
                && (is_large || last.elapsed().as_secs() >= 60)
            {
                waiting.mark();
            }
            if waiting.marks > seen.0 && (is_large || last.elapsed() >= pause) && self.keeper.takes_many_commits {
                (seen, last) = ((waiting.marks, waiting.bytes), Instant::now());
                drop(waiting);
                if self.commit(&gathered, Moment::Running)? == End::OtherBookmark {
                    return Ok(End::OtherBookmark);
                }
                (took, last) = (last.elapsed(), Instant::now());
                progress.committing.store(false, Relaxed);
            }
        };
        match judge(read) {
            Ok(()) => {
                gathered.lock().mark();
                self.commit(&gathered, Moment::Finished)
            }
            Err(error) if progress.check().is_err() => Err(error),
            Err(error) => Err(match self.commit(&gathered, Moment::Failed) {
                Ok(_) => error,
                Err(also) => {
                    error.hint(format!("its records up to its last STATE could not be committed: {}", also.message()))
                }
            }),
        }
    }

    /// Takes in the streams that no catalog has. Says whether their bookmarks allow that.
    fn admit(&mut self, gathered: &Gathered) -> Result<bool> {
        let first = self.keeper.units.len();
        let is_known =
            |name: &&String| self.keeper.units.iter().flat_map(|unit| &unit.inputs).any(|entry| entry.name == **name);
        let new: Vec<String> = gathered.names().filter(|name| !is_known(name)).cloned().collect();
        self.keeper.admit(&new, matches!(self.sender, Sender::Tap { .. }))?;
        self.members.extend(first..self.keeper.units.len());
        let Sender::Tap { state, .. } = &self.sender else { return Ok(true) };
        Ok(self.keeper.units[first..].iter().all(|unit| unit.reached.number == 0 || unit.reached.state == *state))
    }

    fn checkpoint(&self, gathered: &Gathered, moment: Moment, ids: &[String]) -> Checkpoint {
        let latest = self.keeper.units.iter().map(|unit| unit.reached.number).max().unwrap_or(0);
        let number = (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64).max(latest + 1);
        let Sender::Tap { state: handed, attempt, .. } = &self.sender else {
            return Checkpoint { number, ..Checkpoint::default() };
        };
        let (state, is_end) = (gathered.state.clone().or(handed.clone()), moment == Moment::Finished);
        let is_apart = is_end && state::keeps_apart(handed.as_deref(), state.as_deref(), ids);
        Checkpoint { number, state, finished: is_end.then(|| (*attempt).to_owned()), is_apart }
    }

    fn commit(&mut self, shared: &Mutex<Gathered>, moment: Moment) -> Result<End> {
        let mut gathered = shared.lock();
        if !self.admit(&gathered)? {
            return Ok(End::OtherBookmark);
        }
        let (units, context) = (&self.keeper.units, self.keeper.run.context);
        let ids: Vec<String> = self.members.iter().flat_map(|at| units[*at].ids()).collect();
        let checkpoint = self.checkpoint(&gathered, moment, &ids);
        let (mut idle, mut moved, mut is_all) = (Vec::new(), Vec::new(), true);
        for (at, fate, tally) in self.fates(&gathered, moment, &checkpoint, &ids) {
            match fate {
                Fate::Waits => is_all &= tally.rows == 0 && !tally.is_active,
                Fate::Idle => idle.push(at),
                fate => moved.push((at, matches!(fate, Fate::Renews), tally)),
            }
        }
        let mut inputs: Vec<_> =
            moved.iter().flat_map(|(at, ..)| units[*at].inputs.iter().map(move |entry| (&units[*at], entry))).collect();
        inputs.sort_by_key(|(_, entry)| &entry.name);
        inputs.dedup_by_key(|(_, entry)| &entry.name);
        let tallies: Vec<Tally> = inputs.iter().map(|(_, entry)| gathered.marked(&entry.name)).collect();
        let mut messages = gathered.take(&inputs.iter().map(|(_, entry)| &entry.name).collect::<Vec<_>>())?;
        let state = gathered.state.clone();
        drop(gathered);
        let mut segment = Segment::default();
        let mut notices = Vec::new();
        for ((unit, entry), tally) in inputs.into_iter().zip(tallies) {
            if tally.is_rekeyed && unit.options.key.is_empty() && !unit.is_whole {
                let warning = "its key changed between its records, so they are appended; set `key` to merge them";
                notices.push(Notice::warning(warning).about(&unit.name));
            }
            let earlier = unit.own().and_then(|own| own.version.as_ref());
            let is_newer = tally.version.zip(earlier).is_some_and(|(now, earlier)| now.to_string() != *earlier);
            if is_newer && !tally.is_active && unit.options.mode.is_none() && !unit.is_whole {
                let warning =
                    "a new version came without its ACTIVATE_VERSION, so the earlier rows stay until the next";
                notices.push(Notice::warning(format!("{warning} version is activated")).about(&unit.name));
            }
            let stream = Stream { key: tally.key_or(entry.key()), ..entry.stream() };
            let has_table = unit.own().is_some() && !unit.options.is_computed();
            let announcement = || {
                if has_table {
                    json!({"type": "SCHEMA", "stream": entry.name})
                } else {
                    entry.announcement(unit.fields.as_ref())
                }
            };
            segment.add(stream, messages.swap_remove(&entry.name), announcement, context)?;
        }
        let mut listed: Vec<_> = idle
            .iter()
            .filter(|_| checkpoint.state.is_some() || checkpoint.finished.is_some())
            .map(|at| units[*at].standing())
            .collect();
        let portion = |(at, renews, tally): (usize, bool, Tally)| {
            let (unit, (_, follows, reset)) = (&units[at], units[at].standing());
            let version = tally.version.map(|version| version.to_string()).or_else(|| unit.own()?.version.clone());
            let bookmark = Bookmark {
                checkpoint: checkpoint.clone(),
                idle: std::mem::take(&mut listed),
                is_whole: unit.is_whole,
                version,
                reset,
                has_rows: false,
            };
            let shown = checkpoint.state.as_ref().map(|state| state::shown(state, &unit.ids()));
            (at, Portion { bookmark, follows: self.keeper.is_in_destination.then_some(follows), renews, shown }, tally)
        };
        let portions = moved.into_iter().map(portion).collect();
        self.keeper.run.report.notices.extend(notices);
        self.keeper.commit(segment, portions, &idle, &checkpoint)?;
        match (&mut self.sender, state) {
            (Sender::Outside(tell), Some(state)) if is_all => tell(&state).map(|()| End::Done),
            _ => Ok(End::Done),
        }
    }
}
