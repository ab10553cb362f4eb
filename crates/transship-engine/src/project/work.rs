//! The work that may take minutes, as data, so that another process can do it.

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use transship_core::{Error, Notice, Result};
use transship_store::NewJob;

use super::{Event, Listener, Project, RunOptions, VerifyOptions};
use crate::{Engine, Progress, Report, Status, Verified};

/// The state keeps it unsealed, so it holds names and numbers, and never a row's values.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Run(RunOptions),
    Retry(super::RejectFilter),
    Sample { step: String },
    Examine { step: String },
    Approve { step: String, digest: String, by: String },
    Verify { step: String, forget_missing: bool },
    Undo { step: String, gone: bool },
}

#[derive(Default)]
pub(super) struct Outcome {
    pub status: Status,
    pub error: Option<Error>,
    pub result: Option<Box<RawValue>>,
}

impl Outcome {
    fn of(result: &impl Serialize, is_clean: bool) -> Self {
        let status = if is_clean { Status::Done } else { Status::Flagged };
        Self { status, error: None, result: to_raw_value(result).ok() }
    }

    fn of_report(mut report: Report) -> Self {
        Self { status: report.status, error: report.error.take(), result: to_raw_value(&report).ok() }
    }

    pub fn failed(error: Error) -> Self {
        Self { status: Status::of(&error), error: Some(error), result: None }
    }
}

impl Work {
    /// A job for it. Work without a `lane` has its pipeline to itself.
    pub(super) fn job(&self, environment: &str, kind: &str, pipeline: &str, subject: String) -> Result<NewJob> {
        Ok(NewJob {
            environment: environment.to_owned(),
            pipeline: pipeline.to_owned(),
            kind: kind.to_owned(),
            subject,
            work: serde_json::to_string(self).map_err(Error::system)?,
            ..NewJob::default()
        })
    }
}

impl Project {
    /// Fails if the work names what the project does not have.
    pub(super) fn job_for(&self, work: &Work) -> Result<NewJob> {
        let environment = &self.file.environment;
        let of_step = |kind: &str, step: &str| {
            let (pipeline, name, _) = self.file.step(step)?;
            work.job(environment, kind, pipeline, format!("{pipeline}.{name}"))
        };
        match work {
            Work::Retry(filter) => self.retry_job(work, filter),
            Work::Run(options) => {
                let (name, pipeline) = self.file.pipeline(options.pipeline.as_deref())?;
                pipeline.require_steps(name, &options.steps)?;
                let (kind, lane) =
                    if options.dry_run { ("dry_run", format!("dry run {name}")) } else { ("run", String::new()) };
                Ok(NewJob { lane, ..work.job(environment, kind, name, name.clone())? })
            }
            Work::Sample { step } => self.require_option(step, "sample").and_then(|()| of_step("sample", step)),
            Work::Examine { step } => self.require_option(step, "approve").and_then(|()| of_step("examine", step)),
            Work::Approve { step, .. } => of_step("approve", step),
            Work::Verify { step, .. } => of_step("verify", step),
            Work::Undo { step, .. } => of_step("undo", step),
        }
    }

    pub(super) fn work(
        &self,
        engine: &Engine,
        work: &Work,
        progress: &Progress,
        listener: Listener,
    ) -> Result<Outcome> {
        match work {
            Work::Retry(filter) => self.retry_rejects(engine, filter, progress).map(Outcome::of_report),
            Work::Run(options) => {
                let report = self.run(engine, options, progress, listener);
                if let Err(error) = self.keep_samples(engine, &report, progress) {
                    let message = format!("the sample was not kept to be looked through: {}", error.message());
                    listener(Event::Notice(&Notice::warning(message)));
                }
                Ok(Outcome::of_report(report))
            }
            Work::Sample { step } => self.draw_sample(engine, step, progress).map(|drawn| Outcome::of(&drawn, true)),
            Work::Examine { step } => self.examine(engine, step, progress).map(|covers| Outcome::of(&covers, true)),
            Work::Approve { step, digest, by } => {
                let approved = self.approve_as(engine, step, (by.as_str(), Some(digest.as_str())), progress)?;
                Ok(Outcome::of(&approved, true))
            }
            Work::Verify { step, forget_missing } => {
                let options = VerifyOptions {
                    forget_missing: *forget_missing,
                    report: Some(self.file.folder.join(super::loads::REPORTS)),
                };
                let found = self.verify(engine, step, &options, progress)?;
                Ok(Outcome::of(&found, found.streams.iter().all(Verified::agrees)))
            }
            Work::Undo { step, gone } => {
                let undone = self.undo(engine, step, *gone, progress)?;
                Ok(Outcome::of(&undone, undone.iter().all(|stream| stream.left == 0)))
            }
        }
    }
}
