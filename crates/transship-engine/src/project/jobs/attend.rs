//! One try of a job, in the process that a server has started for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use transship_core::{Error, Kind, Result, parallel};
use transship_store::{Heard, JobRecord, JobStatus};

use super::fate::{Ending, decide};
use super::log::JobLog;
use super::{JobError, Kept};
use crate::project::work::Outcome;
use crate::singer::LogLine;
use crate::{Engine, Event, Progress, Project, RunOptions, Status, Work};

const BEAT: Duration = Duration::from_millis(500);
/// How long stopped work may take to remove what it has staged.
const PATIENCE: Duration = Duration::from_secs(2);

struct Try<'a> {
    project: &'a Project,
    held: (i64, &'a str),
    progress: Progress,
    log: Arc<JobLog>,
    started: Instant,
}

impl Project {
    /// Does a job that was claimed for `holder`, until it ends or `stop` is set. Stopped work that hangs ends the whole
    /// process, which is as safe as `kill -9`. `prepare` is called on the thread that does the work.
    pub fn attend(&self, engine: &Engine, held: (i64, &str), stop: Arc<AtomicBool>, prepare: fn()) -> Result<()> {
        let job = self.job_record(held.0)?;
        if job.holder.as_deref() != Some(held.1) {
            return Ok(());
        }
        let (log, mut progress) = (Arc::new(JobLog::default()), Progress::default());
        let of_programs = log.clone();
        progress.log =
            Some(Arc::new(move |line: &LogLine| of_programs.info(&format!("{}: {}", line.program, line.message))));
        progress.stop = stop;
        let (own, (running, ended)) =
            (&Try { project: self, held, progress, log, started: Instant::now() }, mpsc::channel());
        let outcome = std::thread::scope(|scope| {
            scope.spawn(move || own.keep_reporting(&ended));
            prepare();
            let outcome = parallel::guarded(|| own.work(engine, &job)).unwrap_or_else(Outcome::failed);
            drop(running);
            outcome
        });
        own.conclude(outcome)
    }
}

impl Try<'_> {
    fn work(&self, engine: &Engine, job: &JobRecord) -> Result<Outcome> {
        let later = |_| Error::usage("the job is of a later release of transship").hint("upgrade this server");
        let work: Work = serde_json::from_str(&job.work).map_err(later)?;
        if job.tries > 1 {
            self.log.info(&format!("{}, in try {}", if job.failures > 0 { "retrying" } else { "resuming" }, job.tries));
        }
        let listener = |event: Event| {
            if let Event::RunStarted { run, .. } = event {
                self.project.state.board().note_run(job.id, run).unwrap_or_else(|error| self.log.error(&error));
            }
            self.log.event(&event);
        };
        let Work::Run(options) = work else {
            let step = job.subject.strip_prefix(&format!("{}.", job.pipeline));
            self.progress.begin_step(step.unwrap_or(&job.subject));
            let outcome = self.project.work(engine, &work, &self.progress, &listener).unwrap_or_else(Outcome::failed);
            self.progress.end_step(&[], outcome.error.as_ref());
            return Ok(outcome);
        };
        // Its last try may have died just after the run's end, and another run would append the rows again.
        let earlier = job.run.filter(|_| !job.is_endless).map(|run| self.project.runs(Some(run))).transpose()?;
        if let Some(run) = earlier.iter().flatten().find(|run| run.status == "done") {
            let status = if run.rejected > 0 { Status::Flagged } else { Status::Done };
            return Ok(Outcome { status, ..Outcome::default() });
        }
        // A later try continues the run that the first has begun.
        let options = RunOptions { restart: options.restart && job.run.is_none(), is_unattended: true, ..options };
        self.project.work(engine, &Work::Run(options), &self.progress, &listener)
    }

    fn report(&self) -> Result<Heard> {
        let (state, steps) = (&self.project.state, serde_json::to_string(&self.progress.steps()));
        let is_endless = self.progress.is_endless.load(Relaxed);
        let heard = state.board().report(self.held, &steps.map_err(Error::system)?, is_endless)?;
        self.log.write(state, self.held.0).map(|()| heard)
    }

    fn keep_reporting(&self, ended: &Receiver<()>) {
        let mut stopped = None;
        while ended.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
            // A state that is away for long fails the work itself.
            self.progress.stop.fetch_or(self.report().is_ok_and(|heard| heard == Heard::Stop), Relaxed);
            if self.progress.stop.load(Relaxed) && stopped.get_or_insert_with(Instant::now).elapsed() >= PATIENCE {
                std::process::exit(self.give_up().map_or(1, |()| 0));
            }
        }
    }

    fn give_up(&self) -> Result<()> {
        self.progress.end_step(&[], Some(&Error::cancelled()));
        if let Some(run) = self.project.job_record(self.held.0)?.run {
            self.project.note_cut_short(run, self.progress.steps())?;
        }
        self.conclude(Outcome::failed(Error::cancelled()))
    }

    fn conclude(&self, Outcome { status, error, result }: Outcome) -> Result<()> {
        let is_endless = self.progress.is_endless.load(Relaxed);
        let ending = match status {
            _ if (is_endless || error.is_some()) && self.progress.stop.load(Relaxed) => Ending::Interrupted,
            // Its source has ended the subscription.
            Status::Done | Status::Flagged if is_endless => Ending::Failed(Kind::System),
            Status::Done => Ending::Finished(JobStatus::Done),
            Status::Flagged => Ending::Finished(JobStatus::Flagged),
            Status::Waiting => Ending::Finished(JobStatus::Waiting),
            Status::Failed => Ending::Failed(error.as_ref().map_or(Kind::System, Error::kind)),
        };
        let kept = if matches!(ending, Ending::Interrupted) {
            self.log.info("stopped");
            Kept { error: None, result: None }
        } else {
            error.iter().for_each(|error| self.log.error(error));
            Kept { error: error.as_ref().map(JobError::from), result }
        };
        let state = &self.project.state;
        let sealed = state.seal_outcome(self.held.0, &serde_json::to_vec(&kept).map_err(Error::system)?)?;
        self.report()?;
        state.board().conclude(self.held, (Some(sealed), None), |job| decide(job, ending, self.started.elapsed()))
    }
}
