//! What waits for a person, in many environments at once. Its messages quote no value.

use serde::Serialize;
use transship_core::Result;
use transship_store::PipelineRecord;
use utoipa::ToSchema;

use super::standing::{PipelineState, Standing};
use super::timetable::Timetable;
use crate::{Awaited, StepState};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitingKind {
    Mapping,
    Approval,
    /// An approved or interrupted run that only needs starting.
    Resume,
    Failed,
    Rejects,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Waiting {
    pub environment: String,
    pub pipeline: String,
    pub step: Option<String>,
    pub kind: WaitingKind,
    pub message: String,
    /// Of rejects.
    pub count: Option<i64>,
    pub since: Option<String>,
    pub run: Option<i64>,
    /// It has the error and the log.
    pub job: Option<i64>,
}

impl Waiting {
    fn of(standing: &Standing) -> Option<Self> {
        let job = standing.run_job().filter(|job| job.tries > 0);
        let run = standing.run.as_ref().filter(|run| job.is_none_or(|job| job.run == Some(run.id)));
        let steps = run.iter().flat_map(|run| &run.steps).chain(job.iter().flat_map(|job| &job.steps));
        let step = { steps }.find(|step| matches!(step.state, StepState::Waiting | StepState::Failed));
        let has_failed_pass = job.is_some_and(|job| job.is_endless) && run.is_some_and(|run| run.status == "failed");
        let (kind, message) = match (standing.state, step.and_then(|step| step.waits_for)) {
            (PipelineState::Waiting, Some(Awaited::Approval)) => (WaitingKind::Approval, "The step needs approval."),
            (PipelineState::Waiting, Some(Awaited::Resume)) => {
                (WaitingKind::Resume, "The step is approved, and can go on.")
            }
            (PipelineState::Waiting, _) => (WaitingKind::Mapping, "Values need to be mapped."),
            (PipelineState::Interrupted, _) => (WaitingKind::Resume, "The run was interrupted, and can go on."),
            (PipelineState::Retrying, _) => (WaitingKind::Failed, "The run has failed, and will be tried again."),
            (PipelineState::Failed, _) => (WaitingKind::Failed, "The run has failed."),
            (PipelineState::Running, _) if has_failed_pass => {
                (WaitingKind::Failed, "The pipeline goes on, but its last run has failed.")
            }
            _ => return None,
        };
        Some(Self {
            environment: standing.record.environment.clone(),
            pipeline: standing.record.pipeline.clone(),
            step: step.map(|step| step.name.clone()),
            kind,
            message: message.to_owned(),
            count: None,
            since: job.and_then(|job| job.ended.clone()).or(run.map(|run| run.started.clone())),
            run: run.map(|run| run.id),
            job: job.map(|job| job.id),
        })
    }

    fn of_rejects((environment, pipeline, step, count): (String, String, String, i64)) -> Self {
        let rows = if count == 1 { "1 row is".to_owned() } else { format!("{count} rows are") };
        let (kind, message) = (WaitingKind::Rejects, format!("{rows} set aside."));
        let (step, count) = (Some(step), Some(count));
        Self { environment, pipeline, step, kind, message, count, since: None, run: None, job: None }
    }
}

impl Timetable {
    /// In the environments that one `sees`. What holds a run up comes first.
    pub fn waiting(&self, sees: impl Fn(&str) -> bool) -> Result<Vec<Waiting>> {
        let mut all = Vec::new();
        for (roster, board) in self.boards(&sees)? {
            let is_wanted =
                |own: &PipelineRecord| sees(&own.environment) && roster.has_pipeline(&own.environment, &own.pipeline);
            all.extend(Standing::all(&board, is_wanted)?.iter().filter_map(Waiting::of));
            let rejects = board.rejects_of_steps()?.into_iter().map(Waiting::of_rejects);
            all.extend(rejects.filter(|own| sees(&own.environment) && roster.has_environment(&own.environment)));
        }
        all.sort_by_cached_key(|own| (own.kind, own.environment.clone(), own.pipeline.clone()));
        Ok(all)
    }
}
