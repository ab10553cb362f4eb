//! The runs so far.

use serde::{Deserialize, Serialize};
use transship_core::{Error, Result};
use transship_store::{RunRecord, RunTotals};
use utoipa::ToSchema;

use super::Project;
use crate::{Awaited, StepFigures, StepState, StreamReport};

const LISTED_RUNS: u32 = 50;

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct PastRun {
    pub id: i64,
    pub pipeline: String,
    pub started: String,
    /// `done`, `failed`, `waiting`, `stopped`, or `unfinished` while it runs and after it was killed.
    pub status: String,
    pub seconds: f64,
    /// The rows of all its streams, as are `written` and `rejected`.
    pub read: u64,
    pub written: u64,
    pub rejected: u64,
    pub steps: Vec<StepFigures>,
    /// As `--json` prints them.
    #[schema(value_type = Vec<Object>)]
    pub streams: Vec<StreamReport>,
    /// The step that failed. Its message is not kept, since it may quote a value.
    pub failed_step: Option<String>,
    /// The server's job that made it, which has the log. None for a run from a shell.
    pub job: Option<i64>,
}

impl PastRun {
    pub(super) fn of(RunRecord { id, pipeline, started, status, summary, job }: RunRecord) -> Self {
        let summary = summary.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        Self { id, pipeline, started, status, job, ..summary }
    }

    /// Adds up its streams.
    pub(super) fn counted(self) -> Self {
        let sum = |count: fn(&StreamReport) -> u64| self.streams.iter().map(count).sum();
        let (read, written, rejected) = (sum(|own| own.read), sum(|own| own.written), sum(|own| own.rejected));
        Self { read, written, rejected, ..self }
    }

    pub(super) fn totals(&self) -> RunTotals {
        let [read, written, rejected] = [self.read, self.written, self.rejected].map(u64::cast_signed);
        let millis = (self.seconds * 1000.0) as i64;
        RunTotals { status: self.status.clone(), read, written, rejected, millis, ..RunTotals::default() }
    }
}

impl Project {
    /// The latest runs in this environment, or one of them.
    pub fn runs(&self, id: Option<i64>) -> Result<Vec<PastRun>> {
        let Some(id) = id else { return self.runs_before(None, None, LISTED_RUNS) };
        let runs = self.runs_before(None, Some(id.saturating_add(1)), 1)?;
        match runs.first().is_some_and(|run| run.id == id) {
            true => Ok(runs),
            false => {
                Err(Error::usage(format!("there is no run {id} in this environment"))
                    .hint("`transship runs` lists them"))
            }
        }
    }

    /// The latest first.
    pub fn runs_before(&self, pipeline: Option<&str>, before: Option<i64>, most: u32) -> Result<Vec<PastRun>> {
        Ok(self.state.runs(pipeline, before.unwrap_or(i64::MAX), most)?.into_iter().map(PastRun::of).collect())
    }

    /// Notes with a pipeline's latest run what has since become of one of its steps.
    fn amend_step(&self, pipeline: &str, name: &str, amend: impl FnOnce(&mut StepFigures)) -> Result<()> {
        let Some(mut run) = self.runs_before(Some(pipeline), None, 1)?.pop() else { return Ok(()) };
        let Some(step) = run.steps.iter_mut().find(|step| step.name == name) else { return Ok(()) };
        amend(step);
        self.state.amend_run(run.id, &serde_json::to_string(&run).map_err(Error::system)?)
    }

    /// Gives a run that will not come to its own end the figures that it has.
    pub(super) fn note_cut_short(&self, id: i64, steps: Vec<StepFigures>) -> Result<()> {
        let Some(run) = self.runs(Some(id))?.pop().filter(|run| run.status == "unfinished") else { return Ok(()) };
        let sum = |count: fn(&StepFigures) -> u64| steps.iter().map(count).sum();
        let (read, written, rejected) = (sum(|own| own.rows), sum(|own| own.written), sum(|own| own.rejected));
        let run = PastRun { seconds: steps.iter().map(|own| own.seconds).sum(), read, written, rejected, steps, ..run };
        self.state.amend_run(id, &serde_json::to_string(&run).map_err(Error::system)?)
    }

    pub(super) fn note_approved(&self, pipeline: &str, step: &str) -> Result<()> {
        self.amend_step(pipeline, step, |step| step.waits_for = step.waits_for.and(Some(Awaited::Resume)))
    }

    pub(super) fn note_undone(&self, pipeline: &str, step: &str) -> Result<()> {
        self.amend_step(pipeline, step, |step| step.state = StepState::Undone)
    }
}
