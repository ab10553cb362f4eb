//! The destination of Singer messages: what it has of each stream, and each commit as a step of its own.

use std::collections::BTreeMap;

use transship_connectors::singer::tap::{Entry, Segment, Tally};
use transship_core::{Error, Mode, Result, id};
use transship_store::StreamRecord;

use super::bookmark::{Bookmark, Checkpoint, Portion};
use super::state;
use super::unit::{Found, Unit};
use crate::claim::Purpose;
use crate::job::Job;
use crate::run::{Membership, Run};
use crate::sources::Sources;
use crate::{Engine, Report, Step, StreamOptions, StreamReport, choose};

pub struct Keeper<'a, 'r> {
    engine: &'a Engine,
    /// Its report gathers those of the commits.
    pub run: &'a mut Run<'r>,
    membership: Membership,
    pub units: Vec<Unit>,
    /// A pipe, an API and a target keep no positions, so their bookmarks are in the state.
    pub is_in_destination: bool,
    /// Each commit to a pipe or a target would start its output anew.
    pub takes_many_commits: bool,
    is_pipe: bool,
}

impl<'a, 'r> Keeper<'a, 'r> {
    pub fn new(engine: &'a Engine, run: &'a mut Run<'r>, membership: Membership) -> Self {
        Self {
            engine,
            run,
            membership,
            units: Vec::new(),
            is_in_destination: true,
            takes_many_commits: true,
            is_pipe: false,
        }
    }

    /// Refuses a wrong destination.
    pub fn connect(&mut self) -> Result<()> {
        let (abilities, is_target) = (self.run.destination()?.1.abilities, self.run.step.to.target.is_some());
        self.is_pipe = !abilities.stages_unseen && !abilities.keeps_ledger && !is_target;
        self.takes_many_commits = !self.is_pipe && !is_target;
        self.is_in_destination = self.takes_many_commits && !abilities.keeps_ledger;
        Ok(())
    }

    /// The name under which the state keeps `what` for this step or copy.
    pub fn memory(&self, what: &str) -> String {
        let (Membership { owner, pipeline, .. }, Report { from, to, .. }) = (&self.membership, &self.run.report);
        format!("singer {what} 1 {owner} {} {to}", if pipeline.is_empty() { from } else { "" })
    }

    /// The streams that earlier runs met, and no catalog has.
    pub fn unlisted(&self) -> Result<Vec<String>> {
        Ok(self.run.context.programs.recall(&self.memory("streams"))?.unwrap_or_default())
    }

    /// A copy to a pipe prints everything each time.
    fn keeps_own_bookmarks(&self) -> bool {
        !(self.is_in_destination || self.is_pipe && self.membership.pipeline.is_empty())
    }

    fn own_bookmarks(&self) -> Result<BTreeMap<String, Bookmark>> {
        let kept = self.keeps_own_bookmarks().then(|| self.run.context.programs.recall(&self.memory("bookmarks")));
        Ok(kept.transpose()?.flatten().unwrap_or_default())
    }

    fn options(&self, unit: &Unit, mut portion: Portion, is_activated: bool) -> (String, StreamOptions) {
        let mut options = StreamOptions { cursor: None, ..unit.options.clone() };
        if unit.fields.is_some() {
            options.select.clear();
        }
        if self.is_pipe {
            options.mode = options.mode.or(Some(Mode::Append));
        }
        // A target learns of a new version only by this mode.
        if self.run.step.to.target.is_some() && options.mode.is_none() && (unit.is_whole || is_activated) {
            (options.mode, portion.bookmark.is_whole) = (Some(Mode::Replace), true);
        }
        (unit.rule.clone(), StreamOptions { portion: Some(portion), ..options })
    }

    fn with_run<T>(
        &self,
        streams: Vec<(String, StreamOptions)>,
        work: impl FnOnce(&mut Run) -> Result<T>,
    ) -> (Report, Option<T>) {
        let step = Step { streams, options: StreamOptions::default(), ..self.run.step.clone() };
        self.engine.with_run(&step, self.run.home, self.run.progress, work)
    }

    /// Adds the streams of these names that the step moves.
    pub fn admit(&mut self, names: &[String], remembers: bool) -> Result<()> {
        let first = self.units.len();
        for name in names {
            self.units.extend(Unit::unlisted(self.run.step, name)?);
        }
        if remembers && self.units.len() > first && self.run.home.state.is_some() {
            let entries = self.units.iter().flat_map(|unit| &unit.inputs).filter(|entry| !entry.is_listed());
            self.run
                .context
                .programs
                .remember(&self.memory("streams"), &entries.map(|entry| &entry.name).collect::<Vec<_>>())?;
        }
        self.look()
    }

    /// Finds where the new units stand, and refuses what their first commit would.
    fn look(&mut self) -> Result<()> {
        if self.units.iter().all(|unit| unit.found.is_some()) {
            return Ok(());
        }
        let portion = |unit: &Unit| Portion {
            bookmark: Bookmark { is_whole: unit.is_whole, ..Bookmark::default() },
            ..Portion::default()
        };
        let streams = self.units.iter().map(|unit| self.options(unit, portion(unit), false)).collect();
        let mut kept = self.own_bookmarks()?;
        let (report, found) = self.with_run(streams, |run| {
            let ((destination, to), entries) = (run.destination()?, self.units.iter().flat_map(|unit| &unit.inputs));
            let entries: BTreeMap<&String, &Entry> = entries.map(|entry| (&entry.name, entry)).collect();
            let sources = Sources::new(
                run.step,
                run.context,
                Some(Box::new(Segment::listing(entries.into_values().map(Entry::stream)))),
            )?;
            let (mut chosen, mut found) = (choose::streams(run.step, &sources)?, BTreeMap::new());
            choose::check(run.step, &chosen, &to.abilities)?;
            chosen.retain(|chosen| {
                self.units.iter().any(|unit| unit.found.is_none() && unit.name == chosen.name.to_string())
            });
            for chosen in chosen {
                let (name, claim) =
                    (chosen.name.to_string(), run.claim(&chosen, Some(&self.membership), Purpose::Step)?);
                let (id, reset) = (claim.stream.clone(), claim.remembered.as_ref().map_or(0, |record| record.reset));
                let mut one =
                    Found { id, reset, own: kept.remove(&name).filter(|own| own.reset >= reset), ..Found::default() };
                if self.is_in_destination {
                    let job = Job::open(chosen, claim, &*destination)?;
                    destination.abandon(&job.target, &job.opened.fence);
                    run.refuse_others_rows(&to, &job)?;
                    (one.own, one.has_rows) = (job.bookmark().cloned(), job.finds_rows());
                    one.replaces = job.target.mode == Some(Mode::Replace);
                }
                found.insert(name, one);
                run.progress.check()?;
            }
            Ok(found)
        });
        let mut found = report.error.map_or(Ok(found.unwrap_or_default()), Err)?;
        for unit in self.units.iter_mut().filter(|unit| unit.found.is_none()) {
            unit.found = Some(
                found
                    .remove(&unit.name)
                    .ok_or_else(|| Error::usage(format!("a stream cannot be called {:?}", unit.rule)))?,
            );
            self.run.report.streams.push(StreamReport { name: unit.name.clone(), ..StreamReport::default() });
        }
        for at in 0..self.units.len() {
            self.units[at].reached = self.reached(&self.units[at]);
        }
        Ok(())
    }

    /// The latest checkpoint that holds for a unit: its own, or one at which it was idle.
    fn reached(&self, unit: &Unit) -> Checkpoint {
        // A full read and an incremental one have no use for each other's state.
        if unit.own().is_some_and(|own| own.is_whole != unit.is_whole) {
            return Checkpoint::default();
        }
        let standing = unit.standing();
        let listing = self.units.iter().filter_map(Unit::own).filter(|other| other.idle.contains(&standing));
        let all = listing.chain(unit.own()).map(|bookmark| &bookmark.checkpoint).chain([&unit.reached]);
        all.max_by_key(|checkpoint| checkpoint.number).cloned().unwrap_or_default()
    }

    /// Writes the portions, by which these units and the `idle` ones reach the checkpoint.
    pub fn commit(
        &mut self,
        segment: Segment,
        portions: Vec<(usize, Portion, Tally)>,
        idle: &[usize],
        checkpoint: &Checkpoint,
    ) -> Result<()> {
        if !portions.is_empty() {
            let streams = portions.iter().map(|(at, portion, tally)| {
                let is_newer = portion.bookmark.version != self.units[*at].own().and_then(|own| own.version.clone());
                self.options(
                    &self.units[*at],
                    portion.clone(),
                    tally.is_active && is_newer && checkpoint.finished.is_some(),
                )
            });
            let membership = Membership { setting: id::random()?, finished: None, ..self.membership.clone() };
            let (report, _) =
                self.with_run(streams.collect(), |run| run.execute(Some(membership), Some(Box::new(segment))));
            self.run.report.add_commit(report)?;
        } else if self.is_in_destination {
            return Ok(());
        }
        let moved: Vec<usize> = portions.iter().map(|(at, ..)| *at).collect();
        for (at, Portion { bookmark, renews, .. }, tally) in portions {
            let Some(found) = &mut self.units[at].found else { continue };
            found.has_rows = self.is_in_destination && (tally.rows > 0 || (found.has_rows && !renews));
            found.has_unversioned |= tally.rows > 0 && tally.version.is_none();
            (found.own, found.replaces) = (Some(bookmark), false);
        }
        moved.iter().chain(idle).for_each(|at| self.units[*at].reached = checkpoint.clone());
        if self.keeps_own_bookmarks() && checkpoint.state.is_some() {
            let mut all = self.own_bookmarks()?;
            for unit in moved.iter().chain(idle).map(|at| &self.units[*at]) {
                let (own, reset) = (unit.own().cloned().unwrap_or_default(), unit.standing().2);
                all.insert(
                    unit.name.clone(),
                    Bookmark {
                        checkpoint: checkpoint.clone(),
                        idle: Vec::new(),
                        is_whole: unit.is_whole,
                        reset,
                        ..own
                    },
                );
            }
            self.run.context.programs.remember(&self.memory("bookmarks"), &all)?;
        }
        self.show(idle, checkpoint)
    }

    /// Notes the bookmarks of streams that have had no commit, for `state show` and `state reset`.
    fn show(&self, idle: &[usize], checkpoint: &Checkpoint) -> Result<()> {
        let (Some(kept), Some(state)) = (&self.run.home.state, &checkpoint.state) else { return Ok(()) };
        let mut records = Vec::new();
        for (unit, found) in idle.iter().filter_map(|at| Some((&self.units[*at], self.units[*at].found.as_ref()?))) {
            let record = StreamRecord {
                position: Some(state::shown(state, &unit.ids())),
                is_sealed: true,
                ..kept.stream(&found.id)?.unwrap_or_default()
            };
            records.push((found.id.clone(), record, Vec::new()));
        }
        if records.is_empty() { Ok(()) } else { kept.record_streams(&records) }
    }
}
