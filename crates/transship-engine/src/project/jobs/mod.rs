//! Jobs: work that waits in the state until a server's process does it, and can be followed and stopped from any.

mod attend;
mod fate;
mod log;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use transship_core::{Error, Kind, Place, Result};
use transship_store::{JobRecord, JobStatus, NewJob};
use utoipa::ToSchema;

pub use self::fate::{crashed, interrupted};
pub use self::log::JobLine;
use super::schedule::iso_time;
use super::{Project, Work};
use crate::{StepFigures, StepState};

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Job {
    #[serde(flatten)]
    pub record: JobRecord,
    /// When it is tried again, after a failure.
    pub next_try: Option<String>,
    /// Those that its latest try has come to.
    pub steps: Vec<StepFigures>,
    /// Why its latest try failed or waits. Lists leave it out, and `result` too.
    pub error: Option<JobError>,
    /// What the command of the same name prints with `--json`.
    #[schema(value_type = Option<Value>)]
    pub result: Option<Box<RawValue>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct JobError {
    pub message: String,
    pub at: Place,
    pub hints: Vec<String>,
}

/// What is sealed with a job.
#[derive(Serialize, Deserialize)]
struct Kept {
    error: Option<JobError>,
    result: Option<Box<RawValue>>,
}

impl From<&Error> for JobError {
    fn from(error: &Error) -> Self {
        Self { message: error.message().to_owned(), at: error.place().clone(), hints: error.hints_without_shell() }
    }
}

impl From<JobRecord> for Job {
    fn from(record: JobRecord) -> Self {
        let mut steps: Vec<StepFigures> =
            record.progress.as_ref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        // Its process ended in the middle of this step.
        let is_cut = |step: &&mut StepFigures| step.state == StepState::Running && record.status != JobStatus::Running;
        if let Some(step) = steps.last_mut().filter(is_cut) {
            step.state = if record.trouble.is_some() { StepState::Failed } else { StepState::Stopped };
            (step.fraction, step.seconds_left, step.is_committing) = (None, None, false);
        }
        let next_try = (record.status == JobStatus::Queued && record.failures > 0).then(|| iso_time(record.due));
        Self { record, next_try, steps, error: None, result: None }
    }
}

impl std::ops::Deref for Job {
    type Target = JobRecord;

    fn deref(&self) -> &JobRecord {
        &self.record
    }
}

impl Project {
    /// Fails at once if other work has the pipeline.
    pub fn queue(&self, work: &Work, asker: &str) -> Result<Job> {
        let (board, job) = (self.state.board(), NewJob { asker: Some(asker.to_owned()), ..self.job_for(work)? });
        let is_taken = job.lane.is_empty() && board.is_running(&job.environment, &job.pipeline)?;
        let busy = || {
            let message = match job.lane.is_empty() {
                true => format!("the pipeline {:?} is running already", job.pipeline),
                false => "the same work is running already".to_owned(),
            };
            Error::new(Kind::Superseded, message).hint("wait until it ends, or stop it")
        };
        self.job(if is_taken { None } else { board.enqueue(&job)? }.ok_or_else(busy)?)
    }

    fn job_record(&self, id: i64) -> Result<JobRecord> {
        let job = self.state.board().job(&self.file.environment, id)?;
        job.ok_or_else(|| Error::absent(format!("there is no job {id} in this environment")))
    }

    fn with_outcome(&self, record: JobRecord) -> Result<Job> {
        let job = Job::from(record);
        if job.status == JobStatus::Running {
            return Ok(job);
        }
        if let Some(message) = job.trouble.clone() {
            return Ok(Job { error: Some(JobError { message, ..JobError::default() }), ..job });
        }
        let Some(kept) = self.state.job_outcome(job.id)? else { return Ok(job) };
        let Kept { error, result } = serde_json::from_slice(&kept).map_err(Error::system)?;
        Ok(Job { error, result, ..job })
    }

    pub fn job(&self, id: i64) -> Result<Job> {
        self.with_outcome(self.job_record(id)?)
    }

    /// `subject` is `PIPELINE` or `PIPELINE.STEP`.
    pub fn latest_job(&self, kind: &str, subject: &str) -> Result<Option<Job>> {
        let record = self.state.board().latest_job(&self.file.environment, kind, subject)?;
        record.map(|record| self.with_outcome(record)).transpose()
    }

    /// The latest first.
    pub fn jobs_before(&self, pipeline: Option<&str>, before: Option<i64>, most: u32) -> Result<Vec<Job>> {
        let records = self.state.board().jobs(&self.file.environment, pipeline, before.unwrap_or(i64::MAX), most)?;
        Ok(records.into_iter().map(Job::from).collect())
    }

    /// It does not wait for the job to end. One that has ended stays as it is.
    pub fn stop_job(&self, id: i64, stopper: &str) -> Result<Job> {
        self.state.board().stop(&self.file.environment, id, stopper)?;
        self.job_record(id).map(Job::from)
    }
}
