//! The commands for rows that were set aside. A copy outside a project has its rejects in the working folder too.

mod browse;
mod job;
mod late;
mod mending;
mod retry;

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Mode, Result, Spooled, Stream, StreamName};
use transship_store::{KeptReject, StreamId};

pub use self::browse::{RejectCause, RejectPage, RejectSummary, ShownReject};
pub use self::mending::RejectsFormat;
use self::retry::Retry;
use super::copy::Call;
use super::data::{Selection, writing};
use super::resolve::Found;
use super::{Clearance, Project};
use crate::home::Home;
use crate::rejects::lines::Lines;
use crate::rejects::{Reject, mend};
use crate::settings::Scope;
use crate::sources::Listed;
use crate::{Connection, Engine, Progress, Report, Status, StreamOptions};

/// So many of each stream's rejects are listed.
const LISTED: u32 = 20;

/// Which rejects are meant: those that have all that is given.
#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RejectFilter {
    pub pipeline: Option<String>,
    pub step: Option<String>,
    pub stream: Option<String>,
    /// As the summary has it.
    pub cause: Option<String>,
    pub ids: Option<Vec<i64>>,
}

impl RejectFilter {
    fn takes(&self, id: &StreamId) -> bool {
        let names = [(&self.pipeline, &id.pipeline), (&self.step, &id.step), (&self.stream, &id.stream)];
        names.iter().all(|(wanted, own)| wanted.as_ref().is_none_or(|wanted| wanted == *own))
    }
}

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
pub struct Rejects<'a> {
    project: Option<&'a Project>,
    home: Home,
    /// Each with how many of its rejects are selected.
    streams: Vec<(StreamId, i64)>,
    cause: Option<i64>,
    /// In order.
    ids: Option<Vec<(i64, StreamId)>>,
    clearance: Clearance,
}

fn as_source(exported: Spooled) -> Lines {
    Lines::new(Stream::new(StreamName::plain("rejects"), 0), exported, Vec::new())
}

impl<'a> Rejects<'a> {
    fn of_streams(project: Option<&'a Project>, home: Home, streams: Vec<(StreamId, i64)>) -> Self {
        Self { project, home, streams, cause: None, ids: None, clearance: Clearance::default() }
    }

    /// Without a project, those of the working folder.
    pub fn open(project: Option<&'a Project>, selection: &Selection) -> Result<Self> {
        let home = project.map_or_else(Home::of_working_folder, |project| Ok(project.home()))?;
        let mut streams = home.state.as_ref().map_or(Ok(Vec::new()), |state| state.reject_counts())?;
        selection.keep(&mut streams, |(id, _)| id)?;
        Ok(Self::of_streams(project, home, streams))
    }

    pub fn filtered(project: &'a Project, filter: &RejectFilter, clearance: &Clearance) -> Result<Self> {
        let mut all = Self { clearance: clearance.clone(), ..Self::open(Some(project), &Selection::default())? };
        let unknown = |_| Error::usage("`cause` is not one that the summary of the rejects has");
        all.cause = filter.cause.as_ref().map(|cause| cause.parse().map_err(unknown)).transpose()?;
        all.streams.retain(|(id, _)| filter.takes(id));
        if let Some(ids) = &filter.ids {
            let mut found = Vec::new();
            for id in BTreeSet::from_iter(ids) {
                let KeptReject { stream, cause, .. } = all.kept(*id)?;
                found.extend(all.cause.is_none_or(|wanted| wanted == cause).then_some((*id, stream)));
            }
            all.ids = Some(found);
        }
        for (id, count) in &mut all.streams {
            if let Some(ids) = &all.ids {
                *count = ids.iter().filter(|(_, own)| *own == *id).count() as i64;
            } else if let Some(wanted) = all.cause {
                let causes = project.state.reject_causes(id)?;
                *count = causes.iter().find(|(cause, _)| *cause == wanted).map_or(0, |(_, count)| *count);
            }
        }
        all.streams.retain(|(_, count)| *count > 0);
        Ok(all)
    }
}

impl Rejects<'_> {
    pub fn count(&self) -> i64 {
        self.streams.iter().map(|(_, count)| count).sum()
    }

    /// The names of the pipelines that they came from.
    fn pipelines(&self) -> BTreeSet<&String> {
        self.streams.iter().map(|(id, _)| &id.pipeline).collect()
    }

    fn kept(&self, id: i64) -> Result<KeptReject> {
        let kept = self.home.state.as_ref().map_or(Ok(None), |state| state.reject(id))?;
        kept.ok_or_else(|| {
            Error::usage(format!("there is no reject {id}"))
                .hint("it may have been retried or discarded")
                .hint("`transship rejects list` shows them")
        })
    }

    fn ids_of(&self, stream: &StreamId) -> Option<Vec<i64>> {
        Some(self.ids.as_ref()?.iter().filter(|(_, own)| own == stream).map(|(id, _)| *id).collect())
    }

    /// Visits the selected rejects of a stream, or all those of one retry.
    fn each(
        &self,
        id: &StreamId,
        which @ (retry, _): (Option<&str>, u32),
        mut visit: impl FnMut(&KeptReject, Reject) -> Result<()>,
    ) -> Result<()> {
        let state = self.home.state_or_new()?;
        let mut visit = |kept: KeptReject| {
            let is_meant = retry.is_some() || self.cause.is_none_or(|cause| cause == kept.cause);
            if is_meant { visit(&kept, Reject::of(&kept)?) } else { Ok(()) }
        };
        match self.ids_of(id).filter(|_| retry.is_none()) {
            Some(ids) => ids.into_iter().try_for_each(|id| state.reject(id)?.map_or(Ok(()), &mut visit)),
            None => state.each_reject(id, which, visit),
        }
    }

    pub fn list(&self) -> Result<Vec<RejectsOfStream>> {
        let listed = |(id, count): &(StreamId, i64)| {
            let mut first = Vec::new();
            self.each(id, (None, LISTED), |kept, mut reject| {
                reject.censor(&id.stream);
                let Reject { error, column, at, .. } = reject;
                first.push(ListedReject { id: kept.id, rejected_at: kept.at.clone(), error, column, at });
                Ok(())
            })?;
            Ok(RejectsOfStream { id: id.clone(), count: *count, first })
        };
        self.streams.iter().map(listed).collect()
    }

    /// The rows with their causes as JSON Lines, once the audit log says where they go.
    fn exported(&self, to: &str) -> Result<Spooled> {
        let mut lines = Spooled::new((self.home.context(1).spools)());
        for (id, _) in &self.streams {
            self.each(id, (None, u32::MAX), |kept, reject| {
                if reject.shape.is_protected {
                    self.clearance.require()?;
                }
                lines.push(reject.exported(kept)?.as_bytes())
            })?;
        }
        if let Some(state) = self.home.state.as_ref().filter(|_| !self.streams.is_empty()) {
            let what = self.streams.iter().map(|(id, _)| format!("{id} to {to}"));
            state.audit(&self.clearance.asker, "export rejects", what.collect(), self.count().unsigned_abs())?;
        }
        Ok(lines)
    }

    /// Writes them with their causes, to any place that a copy can write.
    pub fn export(
        &self,
        engine: &Engine,
        (to, replaces): (&str, bool),
        format: Option<&str>,
        progress: &Progress,
    ) -> Result<Report> {
        let rows = Box::new(as_source(self.exported(&transship_core::without_passwords(to))?));
        let mut step = writing(to, format)?;
        step.options = StreamOptions { mode: replaces.then_some(Mode::Replace), allow_empty: true, ..step.options };
        Ok(engine.with_run(&step, &self.home, progress, |run| run.execute(None, Some(rows))).0)
    }

    /// Gives how many there were.
    pub fn discard(&self) -> Result<i64> {
        for (id, _) in &self.streams {
            let state = self.home.state_or_new()?;
            match (self.ids_of(id), self.cause) {
                (Some(ids), _) => state.remove_rejects(&ids),
                (None, Some(cause)) => state.discard_cause(id, cause),
                (None, None) => state.discard_rejects(id),
            }?;
        }
        Ok(self.count())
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
        let (StreamId { pipeline, step: name, .. }, project) = (id.clone(), self.project);
        match (call, project) {
            (Some(call), _) => {
                Ok(Found { step: Call::step(call, project, scope)?, pipeline, name, owner: String::new() })
            }
            (None, Some(project)) if !pipeline.is_empty() => project.find_step(&format!("{pipeline}/{name}"), scope),
            (None, _) => Err(Error::usage(format!("the step of {id} is not known here"))),
        }
    }

    fn are_of_records(&self, id: &StreamId, scope: &mut Scope) -> bool {
        self.origin(id, None, scope).is_ok_and(|found| found.step.keeps_rejects_of(&id.stream))
    }

    /// Takes a person's word on rejects that are in doubt: the id of one's record, or that they have none.
    pub fn settle(&self, engine: &Engine, numbers: &[i64], id: Option<&str>) -> Result<()> {
        if id.is_some_and(|id| numbers.len() > 1 || id.trim().is_empty()) {
            return Err(Error::usage("an id is that of one reject's record").hint("settle them one at a time"));
        }
        let mut scope = self.project.map_or_else(Scope::default, Project::scope);
        let mut settle = |number: &i64| {
            let mut kept = self.kept(*number)?;
            let reject = Reject::of(&kept)?;
            let key = reject.key.as_ref().filter(|_| reject.in_doubt).ok_or_else(|| {
                Error::usage(format!("the reject {number} is not in doubt")).hint("mend it, and retry it")
            })?;
            let Found { step, owner, .. } = self.origin(&kept.stream, reject.shape.call.as_deref(), &mut scope)?;
            engine.answer(&step, &self.home, &Progress::default(), |run| {
                run.with_ledger(|ledger| ledger.settle(&owner, (&kept.stream.stream, key), id.map(str::trim)))
            })?;
            if kept.is_being_retried {
                return Ok(());
            }
            kept.content = Reject { is_settled: true, ..reject }.content()?;
            self.home.state_or_new()?.mend_rejects(&[kept])
        };
        let settled = numbers.iter().try_for_each(&mut settle);
        settled.map_err(|error| error.rewritten(|text| scope.mask(text)))
    }

    /// Sends them through their steps again: all of them, or those that `mended` has, as it has them.
    pub fn retry(&self, engine: &Engine, mended: Option<&str>, progress: &Progress) -> Result<Report> {
        let (mut scope, mut report) = (self.project.map_or_else(Scope::default, Project::scope), Report::default());
        let Some(state) = &self.home.state else { return Ok(report) };
        let started = std::time::Instant::now();
        let mut retry = || {
            let locks: IndexMap<_, _> =
                self.pipelines().into_iter().map(|pipeline| (pipeline, state.lock(pipeline))).collect();
            // A step that keeps records takes its rejects while it runs.
            for (id, _) in &self.streams {
                if let Err(busy) = &locks[&id.pipeline]
                    && !self.are_of_records(id, &mut scope)
                {
                    return Err(busy.clone());
                }
            }
            let context = self.home.context(engine.threads());
            let take_back = |file: &str| {
                mend::take_back(state, &Listed::connect(&Connection::new(file), &context)?, None, |_, _| Ok(()))
            };
            let mut only = mended.map(take_back).transpose()?.map(|taken| taken.ids);
            only.iter_mut().for_each(|ids| ids.sort_unstable());
            self.parents_first()?.into_iter().try_for_each(|id| {
                let running = self.project.filter(|_| locks[&id.pipeline].is_err());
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
