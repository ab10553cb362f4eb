//! How each pipeline stands, by its latest run and job. It needs no key, and takes three queries for all environments.

use std::collections::HashMap;

use serde::Serialize;
use transship_core::Result;
use transship_store::{Board, JobStatus, PipelineRecord};
use utoipa::ToSchema;

use super::{Job, PastRun};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PipelineState {
    /// It has never run.
    #[default]
    New,
    Queued,
    /// Also from a shell.
    Running,
    /// It has failed, and will be tried again.
    Retrying,
    Done,
    /// For a mapping or an approval.
    Waiting,
    Failed,
    Stopped,
    /// A run from a shell was killed.
    Interrupted,
}

#[derive(Default)]
pub struct Standing {
    pub record: PipelineRecord,
    pub state: PipelineState,
    /// Without its figures, if it is done.
    pub run: Option<PastRun>,
    pub job: Option<Job>,
}

impl Standing {
    /// The latest job, if that is a run.
    pub fn run_job(&self) -> Option<&Job> {
        self.job.as_ref().filter(|job| job.kind == "run")
    }

    fn judge(&self, board: &Board) -> Result<PipelineState> {
        let PipelineRecord { environment, pipeline, .. } = &self.record;
        let status = self.run.as_ref().map(|run| run.status.as_str());
        // A job may fail before its run begins, and one that is stopped in the queue changes nothing.
        let job = self.run_job().filter(|job| job.tries > 0 || job.ended.is_none());
        Ok(match (job.map(|job| (job.status, job.failures)), status) {
            (Some((JobStatus::Running, _)), _) => PipelineState::Running,
            (Some((JobStatus::Queued, 0)), _) => PipelineState::Queued,
            (Some((JobStatus::Queued, _)), _) => PipelineState::Retrying,
            (Some((JobStatus::Waiting, _)), _) | (None, Some("waiting")) => PipelineState::Waiting,
            (Some((JobStatus::Failed, _)), _) | (None, Some("failed")) => PipelineState::Failed,
            (Some((JobStatus::Stopped, _)), _) | (None, Some("stopped")) => PipelineState::Stopped,
            (Some(_), _) | (None, Some("done")) => PipelineState::Done,
            (None, Some(_)) if board.is_running(environment, pipeline)? => PipelineState::Running,
            (None, Some(_)) => PipelineState::Interrupted,
            (None, None) => PipelineState::New,
        })
    }

    /// Of the pipelines that have been run or scheduled, those that are wanted.
    pub fn all(board: &Board, is_wanted: impl Fn(&PipelineRecord) -> bool) -> Result<Vec<Self>> {
        let records: Vec<_> = board.pipelines()?.into_iter().filter(is_wanted).collect();
        let mut runs: HashMap<_, _> = board.last_runs(&records)?.into_iter().map(|run| (run.id, run)).collect();
        let mut jobs: HashMap<_, _> = board.last_jobs(&records)?.into_iter().map(|job| (job.id, job)).collect();
        let standing = |record: PipelineRecord| {
            let run = record.last_run.and_then(|id| runs.remove(&id)).map(PastRun::of);
            let job = record.last_job.and_then(|id| jobs.remove(&id)).map(Job::from);
            let own = Self { record, run, job, ..Self::default() };
            own.judge(board).map(|state| Self { state, ..own })
        };
        records.into_iter().map(standing).collect()
    }
}
