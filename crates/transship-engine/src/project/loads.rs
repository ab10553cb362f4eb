//! The commands that approve, verify and undo a step.

use std::path::PathBuf;

use transship_connectors::Connector;
use transship_connectors::http::Http;
use transship_core::{Error, Mode, Result};
use transship_store::{Begun, own_user};

use super::Project;
use super::resolve::Found;
use crate::home::Home;
use crate::load::notes::Note;
use crate::load::verification::Kept;
use crate::run::Run;
use crate::{Approved, Engine, Progress, Reconciliation, Step, StreamOptions, Undone};

/// Where the reports of loads into APIs go, in the project's folder.
pub(super) const REPORTS: &str = "reports";

#[derive(Debug, Clone, Default)]
pub struct VerifyOptions {
    /// The folder for the report. Without it there is one only for an API, in the project's folder.
    pub report: Option<PathBuf>,
    /// Whether records that an API has lost leave its ledger, so that the next run sends them again.
    pub forget_missing: bool,
}

impl Engine {
    /// For work that gives an answer in the place of a report.
    pub(crate) fn answer<T>(
        &self,
        step: &Step,
        home: &Home,
        progress: &Progress,
        work: impl FnOnce(&mut Run) -> Result<T>,
    ) -> Result<T> {
        let (report, answer) = self.with_run(step, home, progress, work);
        answer.ok_or_else(|| report.error.unwrap_or_else(Error::cancelled))
    }
}

/// The step as it would be if it read all its rows each time.
fn reading_all(mut step: Step) -> Step {
    for own in step.streams.iter_mut().map(|(_, own)| own).chain([&mut step.options]).filter(|own| own.is_incremental())
    {
        let mode = own.mode.or((!own.key.is_empty()).then_some(Mode::Merge));
        *own = StreamOptions { mode, cursor: None, lookback: None, new_files: false, ..own.clone() };
    }
    Step { approve: false, ..step }
}

impl Project {
    pub(super) fn with_step<T>(&self, step: &str, work: impl FnOnce(Found) -> Result<T>) -> Result<T> {
        let mut scope = self.scope();
        self.find_step(step, &mut scope).and_then(work).map_err(|error| error.rewritten(|text| scope.mask(text)))
    }

    /// Lets a step with `approve` write the rows that it has now, to the place that it names now.
    pub fn approve(&self, engine: &Engine, step: &str, progress: &Progress) -> Result<Approved> {
        self.approve_as(engine, step, (&own_user(), None), progress)
    }

    /// With the digest that they have `seen`, it fails if that is no longer the step's.
    pub fn approve_as(
        &self,
        engine: &Engine,
        step: &str,
        (by, seen): (&str, Option<&str>),
        progress: &Progress,
    ) -> Result<Approved> {
        self.with_step(step, |Found { step, pipeline, name, owner }| match step.approve {
            true => engine
                .answer(&step, &self.home(), progress, |run| run.approve(&owner, by, seen))
                .and_then(|approved| self.note_approved(&pipeline, &name).map(|()| approved)),
            false => Err(Error::usage(format!("the step {name:?} needs no approval"))
                .hint("`approve: true` makes it wait for one")),
        })
    }

    /// Compares what a step's source holds with what its destination has.
    pub fn verify(
        &self,
        engine: &Engine,
        step: &str,
        options: &VerifyOptions,
        progress: &Progress,
    ) -> Result<Reconciliation> {
        self.with_step(step, |Found { step, pipeline, name, owner }| {
            if step.keeps_records() {
                return Err(Error::usage(
                    "a step with `records` is meant to differ from its source, so it cannot be verified",
                )
                .hint(
                    "`transship records show` explains one record, and `transship records reprocess` sends it again",
                ));
            }
            let (is_api, environment) = (Http.accepts(step.to.url.expose()), &self.file.environment);
            let folder = options.report.clone().or(is_api.then(|| self.file.folder.join(REPORTS)));
            let file = format!("{environment}-{pipeline}-{name}")
                .replace(|own: char| !own.is_alphanumeric() && own != '_', "-");
            let (title, report) = (
                format!("{pipeline}.{name}, in the environment {environment}"),
                folder.map(|folder| folder.join(file)),
            );
            let step = if is_api { reading_all(step) } else { step };
            let found = engine.answer(&step, &self.home(), progress, |run| {
                run.reconcile(&owner, &title, report.as_deref(), options.forget_missing)
            })?;
            Kept::of(&found)?.keep(&self.state, &owner).map(|()| found)
        })
    }

    /// Removes the records that a step has made in an API. Its next run starts afresh. With `may_be_gone`, every 404
    /// means that the record is gone.
    pub fn undo(&self, engine: &Engine, step: &str, may_be_gone: bool, progress: &Progress) -> Result<Vec<Undone>> {
        self.with_step(step, |Found { step, pipeline, name, owner }| {
            let _lock = self.state.lock(&pipeline)?;
            let undone = engine.answer(&step, &self.home(), progress, |run| {
                run.with_ledger(|_| Ok(()))?;
                self.state.end_step(&Begun { id: 0, pipeline: pipeline.clone(), token: String::new() }, &name, None)?;
                run.undo(&owner, may_be_gone)
            })?;
            // A retry would put them in the API, and the next run finds them again.
            let own =
                self.state.reject_counts()?.into_iter().filter(|(id, _)| id.pipeline == pipeline && id.step == name);
            own.filter(|_| undone.iter().all(|stream| stream.left == 0))
                .try_for_each(|(id, _)| self.state.discard_rejects(&id))?;
            Kept::change(&self.state, &owner, |kept| kept.map(Kept::undone))?;
            self.note_undone(&pipeline, &name).map(|()| undone)
        })
    }
}
