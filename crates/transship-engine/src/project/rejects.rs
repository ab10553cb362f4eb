//! The commands for rows that were set aside. A copy outside a project has its rejects in the working folder too.

mod late;

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;
use transship_core::{Error, Mode, Notice, Result, Source, Spooled, Stream, StreamName, id};
use transship_store::{KeptReject, State, StreamId};
use transship_transform::nested::Nesting;

use super::copy::Call;
use super::data::{Selection, writing};
use super::resolve::Found;
use super::{Project, Surroundings};
use crate::checks::Check;
use crate::home::Home;
use crate::protect::Censor;
use crate::records;
use crate::rejects::lines::Lines;
use crate::rejects::{Held, Reject, Shape, Shaped, mend};
use crate::run::{Membership, Run};
use crate::settings::Scope;
use crate::{Connection, Engine, OnError, Progress, Report, Status, Step, StreamOptions};

/// So many of each stream's rejects are listed.
const LISTED: u32 = 20;
const RETRIED_AT_ONCE: usize = 1000;

#[derive(Debug, Serialize)]
pub struct RejectsOfStream {
    #[serde(flatten)]
    pub id: StreamId,
    pub count: i64,
    pub first: Vec<ListedReject>,
}

#[derive(Debug, Serialize)]
pub struct ListedReject {
    pub id: i64,
    /// In UTC, as ISO 8601.
    pub rejected_at: String,
    pub error: String,
    pub column: Option<String>,
    pub at: String,
}

/// The rejects of one environment, as far as they are selected.
pub struct Rejects {
    project: Option<Project>,
    home: Home,
    streams: Vec<(StreamId, i64)>,
}

impl Rejects {
    pub fn open(around: &Surroundings, selection: &Selection) -> Result<Self> {
        let project = around.project()?;
        let home = project.as_ref().map_or_else(Home::of_working_folder, |project| Ok(project.home()))?;
        let mut streams = home.state.as_ref().map_or(Ok(Vec::new()), |state| state.reject_counts())?;
        selection.keep(&mut streams, |(id, _)| id)?;
        Ok(Self { project, home, streams })
    }

    fn each(
        &self,
        id: &StreamId,
        which: (Option<&str>, u32),
        mut visit: impl FnMut(&KeptReject, Reject) -> Result<()>,
    ) -> Result<()> {
        self.home.state_or_new()?.each_reject(id, which, |kept| visit(&kept, Reject::of(&kept)?))
    }

    pub fn list(&self) -> Result<Vec<RejectsOfStream>> {
        let listed = |(id, count): &(StreamId, i64)| {
            let mut first = Vec::new();
            self.each(id, (None, LISTED), |kept, Reject { mut error, mut column, mut at, shape, .. }| {
                if shape.is_protected {
                    let mut censor = Censor::default();
                    shape.columns.keys().chain([&id.stream]).for_each(|name| censor.allow_name(name));
                    [&mut error, &mut at].into_iter().chain(&mut column).for_each(|text| *text = censor.apply(text));
                }
                first.push(ListedReject { id: kept.id, rejected_at: kept.at.clone(), error, column, at });
                Ok(())
            })?;
            Ok(RejectsOfStream { id: id.clone(), count: *count, first })
        };
        self.streams.iter().map(listed).collect()
    }

    /// Writes them with their causes, to any place that a copy can write.
    pub fn export(
        &self,
        engine: &Engine,
        (to, replaces): (&str, bool),
        format: Option<&str>,
        progress: &Progress,
    ) -> Result<Report> {
        let mut lines = Spooled::new((self.home.context(1).spools)());
        for (id, _) in &self.streams {
            self.each(id, (None, u32::MAX), |kept, reject| lines.push(reject.exported(kept)?.as_bytes()))?;
        }
        if let Some(state) = self.home.state.as_ref().filter(|_| !self.streams.is_empty()) {
            let what = self.streams.iter().map(|(id, _)| format!("{id} to {}", transship_core::without_passwords(to)));
            let count = self.streams.iter().map(|(_, count)| count.unsigned_abs()).sum();
            state.audit(&Default::default(), "export rejects", what.collect(), count)?;
        }
        let rows = Box::new(Lines::new(Stream::new(StreamName::plain("rejects"), 0), lines, Vec::new()));
        let mut step = writing(to, format)?;
        step.options = StreamOptions { mode: replaces.then_some(Mode::Replace), allow_empty: true, ..step.options };
        Ok(engine.with_run(&step, &self.home, progress, |run| run.execute(None, Some(rows))).0)
    }

    /// Gives how many there were.
    pub fn discard(&self) -> Result<i64> {
        self.streams.iter().map(|(id, count)| self.home.state_or_new()?.discard_rejects(id).map(|()| *count)).sum()
    }

    /// The streams, with those that an API's rejects wait for ahead of them.
    fn parents_first(&self) -> Result<Vec<&StreamId>> {
        let (mut left, mut ordered) = (Vec::new(), Vec::new());
        for (id, _) in &self.streams {
            let mut parents = BTreeSet::new();
            self.each(id, (None, u32::MAX), |_, reject| {
                parents.extend(reject.shape.shaped.iter().flat_map(|own| &own.refs).map(|own| own.parent.to_string()));
                Ok(())
            })?;
            left.push((id, parents));
        }
        while !left.is_empty() {
            let waits = |(id, parents): &(&StreamId, BTreeSet<String>)| {
                left.iter().any(|(other, _)| other != id && other.step == id.step && parents.contains(&other.stream))
            };
            let free = left.iter().position(|stream| !waits(stream));
            ordered.push(left.remove(free.unwrap_or(0)).0);
        }
        Ok(ordered)
    }

    /// The step that a stream's rejects came from. `call` is that of a copy.
    fn origin(&self, id: &StreamId, call: Option<&str>, scope: &mut Scope) -> Result<Found> {
        let (StreamId { pipeline, step: name, .. }, project) = (id.clone(), self.project.as_ref());
        match (call, project) {
            (Some(call), _) => {
                Ok(Found { step: Call::step(call, project, scope)?, pipeline, name, owner: String::new() })
            }
            (None, Some(project)) if !pipeline.is_empty() => project.find_step(&format!("{pipeline}/{name}"), scope),
            (None, _) => Err(Error::usage(format!("the step of {id} is not known here"))),
        }
    }

    /// Takes a person's word on rejects that are in doubt: the id of one's record, or that they have none.
    pub fn settle(&self, engine: &Engine, numbers: &[i64], id: Option<&str>) -> Result<()> {
        if id.is_some_and(|id| numbers.len() > 1 || id.trim().is_empty()) {
            return Err(Error::usage("an id is that of one reject's record").hint("settle them one at a time"));
        }
        let mut scope = self.project.as_ref().map_or_else(Scope::default, Project::scope);
        let mut settle = |number: &i64| {
            let kept = self.home.state.as_ref().map_or(Ok(None), |state| state.reject(*number))?;
            let kept = kept.ok_or_else(|| {
                Error::usage(format!("there is no reject {number}")).hint("`transship rejects list` shows them")
            })?;
            let Reject { in_doubt, key, shape, .. } = Reject::of(&kept)?;
            let key = key.filter(|_| in_doubt).ok_or_else(|| {
                Error::usage(format!("the reject {number} is not in doubt")).hint("mend it, and retry it")
            })?;
            let Found { step, owner, .. } = self.origin(&kept.stream, shape.call.as_deref(), &mut scope)?;
            engine.answer(&step, &self.home, &Progress::default(), |run| {
                run.with_ledger(|ledger| ledger.settle(&owner, (&kept.stream.stream, &key), id.map(str::trim)))
            })
        };
        let settled = numbers.iter().try_for_each(&mut settle);
        settled.map_err(|error| error.rewritten(|text| scope.mask(text)))
    }

    /// Sends them through their steps again: all of them, or those that `mended` has, as it has them.
    pub fn retry(&self, engine: &Engine, mended: Option<&str>, progress: &Progress) -> Result<Report> {
        let (mut scope, mut report) =
            (self.project.as_ref().map_or_else(Scope::default, Project::scope), Report::default());
        let Some(state) = &self.home.state else { return Ok(report) };
        let started = std::time::Instant::now();
        let mut retry = || {
            let pipelines: BTreeSet<&String> = self.streams.iter().map(|(id, _)| &id.pipeline).collect();
            let locks: IndexMap<_, _> =
                pipelines.into_iter().map(|pipeline| (pipeline, state.lock(pipeline))).collect();
            // A step that keeps records takes its rejects while it runs.
            for (id, _) in &self.streams {
                if let Err(busy) = &locks[&id.pipeline]
                    && !self.origin(id, None, &mut scope).is_ok_and(|found| found.step.keeps_rejects_of(&id.stream))
                {
                    return Err(busy.clone());
                }
            }
            let context = self.home.context(engine.threads());
            let mut only = mended.map(|file| mend::take_back(state, &Connection::new(file), &context)).transpose()?;
            only.iter_mut().for_each(|ids| ids.sort_unstable());
            self.parents_first()?.into_iter().try_for_each(|id| {
                let running = self.project.as_ref().filter(|_| locks[&id.pipeline].is_err());
                let retry = Retry { rejects: self, state, id, engine, progress, running };
                retry.run(only.as_deref(), &mut scope, &mut report)
            })
        };
        if let Err(error) = retry() {
            (report.status, report.error) = (Status::of(&error), Some(error));
        }
        Ok(Report { seconds: started.elapsed().as_secs_f64(), ..report }.rewritten(|text| scope.mask(text)))
    }
}

/// One stream's retry.
struct Retry<'a> {
    rejects: &'a Rejects,
    state: &'a State,
    id: &'a StreamId,
    engine: &'a Engine,
    progress: &'a Progress,
    /// Its project, if its pipeline is running.
    running: Option<&'a Project>,
}

impl Retry<'_> {
    /// The rows are marked before they are sent and forgotten after, so that an interrupted retry finishes first.
    fn run(&self, only: Option<&[i64]>, scope: &mut Scope, report: &mut Report) -> Result<()> {
        // Rows that an API refused are shaped already, and the others are not.
        let (mut ids, mut unread, mut call) = ([Vec::new(), Vec::new()], 0, None);
        self.rejects.each(self.id, (None, u32::MAX), |kept, reject| {
            let is_meant = reject.waits || only.is_none_or(|only| only.binary_search(&kept.id).is_ok());
            match is_meant.then(|| reject.to_retry()).transpose()? {
                Some(Some(_)) => ids[usize::from(reject.shape.shaped.is_some())].push(kept.id),
                Some(None) => unread += 1,
                None => {}
            }
            call = reject.shape.call;
            Ok(())
        })?;
        let found = self.rejects.origin(self.id, call.as_deref(), scope)?;
        if found.step.approve {
            self.engine.answer(&found.step, &self.rejects.home, self.progress, |run| {
                run.require_approved_place(&found.owner, &found.name)
            })?;
        }
        if unread > 0 {
            report.status = Status::Flagged;
            let warning = format!("the values of {unread} of its rejects cannot be told apart; export and mend them");
            report.notices.push(Notice::warning(warning).about(&self.id.to_string()));
        }
        self.state.unfinished_retry(self.id)?.map_or(Ok(()), |token| self.send(&found, &token, report))?;
        ids.iter().try_for_each(|ids| {
            let token = id::random()?;
            self.state.mark_retry(ids, Some(&token))?;
            self.send(&found, &token, report)
        })
    }

    fn send(&self, found: &Found, token: &str, report: &mut Report) -> Result<()> {
        let (mut lines, mut ids, mut shape) =
            (Spooled::new((self.rejects.home.context(1).spools)()), Vec::new(), Shape::default());
        let mut are_messages = false;
        self.rejects.each(self.id, (Some(token), u32::MAX), |kept, reject| {
            are_messages |= reject.is_message();
            if !are_messages {
                lines.push(reject.to_retry()?.unwrap_or_default().as_bytes())?;
            }
            ids.push(kept.id);
            shape = reject.shape;
            Ok(())
        })?;
        if ids.is_empty() {
            return Ok(());
        }
        let membership = Membership {
            pipeline: found.pipeline.clone(),
            step: found.name.clone(),
            owner: found.owner.clone(),
            setting: token.to_owned(),
            finished: None,
        };
        let message = |id: &i64| self.state.reject(*id)?.map(|kept| Reject::of(&kept)?.to_message()).transpose();
        let mut batches =
            ids.chunks(RETRIED_AT_ONCE).map(|ids| ids.iter().filter_map(|id| message(id).transpose()).collect());
        let sent = if let Some(project) = self.running {
            project.retry_while_running(&self.id.stream, batches)
        } else if found.step.keeps_rejects_of(&self.id.stream) {
            let retried = Some(records::Retried { stream: &self.id.stream, batches: &mut batches });
            let send = |run: &mut Run| records::run(self.engine, run, Some(membership), retried);
            Ok(self.engine.with_run(&found.step, &self.rejects.home, self.progress, send).0)
        } else if are_messages {
            let (step, of) = (Step { drain: true, ..found.step.clone() }, (&membership, self.id.stream.as_str()));
            Ok(self
                .engine
                .with_run(&step, &self.rejects.home, self.progress, |run| crate::endless::retry(run, of, batches))
                .0)
        } else {
            self.step(&found.step, &shape).map(|(step, stream)| {
                let json = shape.columns.iter().filter(|(_, held)| **held == Held::Json);
                let rows: Box<dyn Source> =
                    Box::new(Lines::new(stream, lines, json.map(|(name, _)| name.clone()).collect()));
                self.engine
                    .with_run(&step, &self.rejects.home, self.progress, |run| run.execute(Some(membership), Some(rows)))
                    .0
            })
        };
        let sent = sent.unwrap_or_else(Report::failed);
        match (&sent.error, sent.is_untouched) {
            (None, _) => self.state.finish_retry(self.id, token)?,
            (Some(_), true) => self.state.mark_retry(&ids, None)?,
            (Some(_), false) => {}
        }
        report.absorb(&found.name, sent)
    }

    /// The step as it is for this stream's rows after the source and its SQL, and the stream that they stand for.
    fn step(&self, step: &Step, shape: &Shape) -> Result<(Step, Stream)> {
        let (report, own) = self.engine.with_run(step, &self.rejects.home, self.progress, |run| {
            // What was piped in is gone.
            if step.from.url.expose() == "-" {
                return Ok(None);
            }
            let sources = crate::sources::Sources::new(step, run.context, None)?;
            let chosen = crate::choose::streams(step, &sources)?
                .into_iter()
                .find(|chosen| chosen.name.to_string() == self.id.stream);
            let merges = |own: &crate::choose::Chosen| {
                step.from.tap.is_some() && !own.options.key_of(&own.stream, |_| false).is_empty()
            };
            Ok(chosen.map(|own| (own.options.clone(), own.mode().or(merges(&own).then_some(Mode::Merge)), own.stream)))
        });
        let named = |(name, own): &&(String, StreamOptions)| *own.rename.as_ref().unwrap_or(name) == self.id.stream;
        // The files may be gone by now, and they have no keys to tell of.
        let (mut options, mode, mut stream) = match (own.flatten(), report.error) {
            (Some(own), _) => own,
            (None, Some(error)) if error.kind() != transship_core::Kind::Usage => return Err(error),
            (None, _) => {
                let options = step.streams.iter().find(named).map_or(&step.options, |(_, own)| own).clone();
                let merges = options.is_incremental() && !options.key.is_empty();
                let mode = options.mode.or(merges.then_some(Mode::Merge));
                (options, mode, Stream::new(StreamName::dotted(&self.id.stream), 0))
            }
        };
        options.columns.retain(|name, _| !shape.ruled.contains(name));
        options.select.retain(|_| !shape.selected);
        // With SQL, the rejects are rows of its result.
        let has_files = options.makes_rows() || shape.shaped.is_some();
        if let Some(Shaped { key, refs }) = shape.shaped.clone() {
            // The ledger knows which parents are there.
            options
                .checks
                .retain(|check| options.nested == Nesting::Keep && !matches!(Check::parse(check), Check::NoOrphans(_)));
            options = StreamOptions { key, checks: options.checks, ..StreamOptions::default() };
            stream = Stream { refs, ..Stream::new(StreamName::dotted(&self.id.stream), 0) };
        }
        let mode = Some(mode.filter(|mode| *mode == Mode::Merge).unwrap_or(Mode::Append));
        let options = StreamOptions {
            mode,
            attachments: if has_files { IndexMap::new() } else { options.attachments.clone() },
            sql: None,
            command: None,
            query: None,
            cursor: None,
            new_files: false,
            on_error: Some(OnError::Reject),
            ..options
        };
        let mut from = step.from.clone();
        from.streams.values_mut().filter(|_| has_files).for_each(|endpoint| endpoint.attachments.clear());
        Ok((
            Step { from, streams: Vec::new(), options, sample: None, approve: false, ..step.clone() },
            Stream { revision: String::new(), only_by_name: false, ..stream },
        ))
    }
}
