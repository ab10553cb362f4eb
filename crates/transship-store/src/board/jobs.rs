//! The queue of long work. A job is open until it has ended, and only one of a lane is open at a time.

use serde::{Deserialize, Serialize};
use transship_core::{Error, Result, id};
use utoipa::ToSchema;

use super::Board;
use crate::database::{Link, Params, Row, params};
use crate::history::{RunTotals, add_to_totals};

/// A running job that is silent for so many milliseconds is taken over.
const SILENCE: i64 = 10_000;
/// So many of a pipeline's latest jobs keep their logs.
const LOGGED_JOBS: u32 = 100;
const JOBS: &str = "select id, environment, pipeline, kind, subject, asker, status, created, started, ended, tries, \
                    endless, stopper, run, due, lane, work, retries, retry_delay, failures, holder, progress, \
                    trouble from @jobs";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobStatus {
    /// It waits for a free place, or for its next try.
    Queued,
    Running,
    Done,
    /// Done, but rows were set aside, records were left, or a verification found differences.
    Flagged,
    /// It has ended at a mapping or an approval.
    Waiting,
    Failed,
    Stopped,
}

impl JobStatus {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct JobRecord {
    pub id: i64,
    pub environment: String,
    /// Empty if it is not of one pipeline.
    pub pipeline: String,
    /// Such as `run`, `dry_run`, `approve`, `verify` or `undo`.
    pub kind: String,
    /// `PIPELINE`, or `PIPELINE.STEP`.
    pub subject: String,
    /// Who started it. Nobody, if the schedule did.
    pub asker: Option<String>,
    pub status: JobStatus,
    pub created: String,
    pub started: Option<String>,
    pub ended: Option<String>,
    /// How often it has been started, which includes resuming it.
    pub tries: u32,
    /// Whether it goes on until a person stops it.
    pub is_endless: bool,
    /// Set from the moment that it is asked to stop.
    pub stopped_by: Option<String>,
    /// Its latest run in the history.
    pub run: Option<i64>,
    /// When it may start or, while it runs, be taken over.
    #[serde(skip)]
    pub due: i64,
    #[serde(skip)]
    pub lane: String,
    #[serde(skip)]
    pub work: String,
    #[serde(skip)]
    pub retries: u32,
    /// In milliseconds.
    #[serde(skip)]
    pub retry_delay: i64,
    /// How many tries in a row have failed.
    #[serde(skip)]
    pub failures: u32,
    /// Tells the process that runs it from those that did before.
    #[serde(skip)]
    pub holder: Option<String>,
    #[serde(skip)]
    pub progress: Option<String>,
    /// Why its process ended without a word.
    #[serde(skip)]
    pub trouble: Option<String>,
}

#[derive(Default)]
pub struct NewJob {
    pub environment: String,
    pub pipeline: String,
    /// Empty for work that must have its pipeline to itself.
    pub lane: String,
    pub kind: String,
    pub subject: String,
    /// JSON, for the engine to read. It is not sealed.
    pub work: String,
    pub asker: Option<String>,
    pub retries: u32,
    pub retry_delay: i64,
}

/// What a running job learns when it reports.
#[derive(PartialEq, Eq)]
pub enum Heard {
    GoOn,
    Stop,
}

/// What becomes of a job after one try.
pub enum Conclusion {
    Ends(JobStatus),
    /// After so many milliseconds.
    Again {
        delay: i64,
        failures: u32,
    },
}

fn record(row: &Row) -> Result<JobRecord> {
    Ok(JobRecord {
        id: row.get(0)?,
        environment: row.get(1)?,
        pipeline: row.get(2)?,
        kind: row.get(3)?,
        subject: row.get(4)?,
        asker: row.get(5)?,
        status: serde_json::from_value(row.get::<String>(6)?.into()).map_err(Error::system)?,
        created: row.get(7)?,
        started: row.get(8)?,
        ended: row.get(9)?,
        tries: row.get(10)?,
        is_endless: row.get(11)?,
        stopped_by: row.get(12)?,
        run: row.get(13)?,
        due: row.get(14)?,
        lane: row.get(15)?,
        work: row.get(16)?,
        retries: row.get(17)?,
        retry_delay: row.get(18)?,
        failures: row.get(19)?,
        holder: row.get(20)?,
        progress: row.get(21)?,
        trouble: row.get(22)?,
    })
}

impl JobRecord {
    /// Whether it keeps the pipeline's other jobs out.
    pub fn has_pipeline(&self) -> bool {
        self.lane == pipeline_lane(&self.pipeline)
    }
}

fn pipeline_lane(pipeline: &str) -> String {
    format!("pipeline {pipeline}")
}

/// `None` if its lane is taken.
pub(super) fn enqueue(link: &dyn Link, job: &NewJob) -> Result<Option<i64>> {
    let NewJob { environment, pipeline, lane, kind, subject, work, asker, retries, retry_delay } = job;
    let own_lane = if lane.is_empty() { pipeline_lane(pipeline) } else { lane.clone() };
    let taken = "select 1 from @jobs where environment = ?1 and lane = ?2 and ended is null";
    if link.value::<i64>(taken, params![environment, own_lane])?.is_some() {
        return Ok(None);
    }
    let insert = "insert into @jobs (environment, pipeline, lane, kind, subject, work, asker, retries, retry_delay, \
                  status, created, due) values (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, 'queued', @time, @now) returning id";
    let id: Option<i64> =
        link.value(insert, params![environment, pipeline, own_lane, kind, subject, work, asker, retries, retry_delay])?;
    if lane.is_empty() {
        let note = "insert into @pipelines (environment, pipeline, last_job) values (?1, ?2, ?3) on conflict \
                    (environment, pipeline) do update set last_job = ?3";
        link.execute(note, params![environment, pipeline, id])?;
    }
    let forget = "delete from @job_lines where job = (select id from @jobs where environment = ?1 and pipeline = ?2 \
                  order by id desc limit 1 offset ?3)";
    link.execute(forget, params![environment, pipeline, LOGGED_JOBS]).map(|_| id)
}

/// What was due while a stopped job ran is not made up for, and the schedule of an endless one pauses.
fn end_as_stopped(link: &dyn Link, job: &JobRecord) -> Result<()> {
    link.execute("update @jobs set status = 'stopped', ended = @time, holder = null where id = ?1", params![job.id])?;
    let hold = "update @pipelines set due = null, paused = case when ?3 = 1 or rule = 'always' then 1 else paused end \
                where environment = ?1 and pipeline = ?2 and rule is not null";
    if job.has_pipeline() && job.kind == "run" {
        link.execute(hold, params![job.environment, job.pipeline, job.is_endless])?;
    }
    Ok(())
}

/// For a process that has ended in the middle of its run.
fn close_run(link: &dyn Link, job: &JobRecord, status: JobStatus) -> Result<()> {
    let close = "update @runs set status = ?2 where id = ?1 and status = 'unfinished'";
    if link.execute(close, params![job.run.unwrap_or(0), status.name()])? == 0 {
        return Ok(());
    }
    add_to_totals(link, &job.environment, &job.pipeline, &RunTotals { status: status.name(), ..RunTotals::default() })
}

impl Board {
    pub(super) fn change<T>(&self, change: impl FnOnce(&dyn Link) -> Result<T>) -> Result<T> {
        self.database.transaction(|link| link.serialize().and_then(|()| change(link)))
    }

    pub(super) fn jobs_where(&self, condition: &str, params: Params) -> Result<Vec<JobRecord>> {
        self.database.rows(&format!("{JOBS} where {condition}"), params, record)
    }

    /// `None` if its lane is taken.
    pub fn enqueue(&self, job: &NewJob) -> Result<Option<i64>> {
        self.change(|link| enqueue(link, job))
    }

    pub fn job(&self, environment: &str, id: i64) -> Result<Option<JobRecord>> {
        Ok(self.jobs_where("id = ?2 and environment = ?1", params![environment, id])?.pop())
    }

    /// The latest first.
    pub fn jobs(&self, environment: &str, pipeline: Option<&str>, before: i64, most: u32) -> Result<Vec<JobRecord>> {
        let condition = format!("{} and id < ?3 order by id desc limit ?4", crate::history::of(pipeline));
        self.jobs_where(&condition, params![environment, pipeline.unwrap_or_default(), before, most])
    }

    pub fn latest_job(&self, environment: &str, kind: &str, subject: &str) -> Result<Option<JobRecord>> {
        let condition = "environment = ?1 and kind = ?2 and subject = ?3 order by id desc limit 1";
        Ok(self.jobs_where(condition, params![environment, kind, subject])?.pop())
    }

    /// Those of all environments, the oldest first.
    pub fn open_jobs(&self) -> Result<Vec<JobRecord>> {
        // With `order by`, SQLite would read the whole table in order.
        let mut jobs = self.jobs_where("ended is null", &[])?;
        jobs.sort_by_key(|job| job.id);
        Ok(jobs)
    }

    /// Takes a job that is due, or whose process is silent. Gives its holder, unless another server was first.
    pub fn claim(&self, job: &JobRecord) -> Result<Option<String>> {
        let holder = id::random()?;
        let claim = "update @jobs set status = 'running', holder = ?2, due = @now + ?3, tries = tries + 1, started = \
                     coalesce(started, @time) where id = ?1 and ended is null and due <= @now and stopper is null";
        let claimed = self.change(|link| link.execute(claim, params![job.id, holder, SILENCE]))?;
        Ok((claimed > 0).then_some(holder))
    }

    /// Says that the holder is alive, and how far it has come.
    pub fn report(&self, (id, holder): (i64, &str), progress: &str, is_endless: bool) -> Result<Heard> {
        let report = "update @jobs set due = @now + ?3, progress = ?4, endless = case when ?5 = 1 then 1 else endless \
                      end where id = ?1 and holder = ?2 returning stopper is null";
        let goes_on = self.database.value(report, params![id, holder, SILENCE, progress, is_endless])?;
        Ok(if goes_on == Some(true) { Heard::GoOn } else { Heard::Stop })
    }

    /// Ties a run of the history to the job that makes it.
    pub fn note_run(&self, id: i64, run: i64) -> Result<()> {
        self.change(|link| {
            link.execute("update @jobs set run = ?2 where id = ?1", params![id, run])?;
            link.execute("update @runs set job = ?1 where id = ?2", params![id, run]).map(drop)
        })
    }

    /// Ends a job at once, unless a process is running it, which then hears of it.
    pub fn stop(&self, environment: &str, id: i64, stopper: &str) -> Result<()> {
        self.change(|link| {
            let ask = "update @jobs set stopper = coalesce(stopper, ?3) where id = ?2 and environment = ?1 and ended \
                       is null";
            link.execute(ask, params![environment, id, stopper])?;
            let idle = format!(
                "{JOBS} where id = ?2 and environment = ?1 and ended is null and (holder is null or due <= @now)"
            );
            link.rows(&idle, params![environment, id], record)?.iter().try_for_each(|job| end_as_stopped(link, job))
        })
    }

    /// Ends a try, unless its holder has done so, or has been replaced.
    pub fn conclude(
        &self,
        (id, holder): (i64, &str),
        (sealed, trouble): (Option<Vec<u8>>, Option<&str>),
        decide: impl FnOnce(&JobRecord) -> Conclusion,
    ) -> Result<()> {
        self.change(|link| {
            let held = link.rows(&format!("{JOBS} where id = ?1 and holder = ?2"), params![id, holder], record)?.pop();
            let Some(job) = held else { return Ok(()) };
            let release = "update @jobs set holder = null, sealed = ?2, trouble = ?3 where id = ?1";
            link.execute(release, params![id, sealed, trouble])?;
            close_run(link, &job, if trouble.is_some() { JobStatus::Failed } else { JobStatus::Stopped })?;
            match decide(&job) {
                Conclusion::Again { .. } if job.stopped_by.is_some() => end_as_stopped(link, &job),
                Conclusion::Again { delay, failures } => {
                    let again = "update @jobs set status = 'queued', due = @now + ?2, failures = ?3 where id = ?1";
                    link.execute(again, params![id, delay, failures]).map(drop)
                }
                Conclusion::Ends(status) => {
                    let end = "update @jobs set status = ?2, ended = @time where id = ?1";
                    link.execute(end, params![id, status.name()]).map(drop)
                }
            }
        })
    }
}
