//! The runs so far, and the finished steps of those that are unfinished. No row's values are kept here.

use transship_core::{Result, id};

use crate::database::{Link, Row, params};
use crate::{Board, State};

pub struct RunRecord {
    pub id: i64,
    pub pipeline: String,
    /// In UTC, as ISO 8601.
    pub started: String,
    /// `done`, `failed`, `waiting`, `stopped`, or `unfinished` while it runs and after it was killed.
    pub status: String,
    /// JSON, for the engine to read.
    pub summary: Option<String>,
    pub job: Option<i64>,
}

/// The sums of a pipeline's runs that ended in one way.
#[derive(Debug, Default)]
pub struct RunTotals {
    pub environment: String,
    pub pipeline: String,
    pub status: String,
    pub runs: i64,
    pub read: i64,
    pub written: i64,
    pub rejected: i64,
    pub millis: i64,
    /// When the last of them ended, in milliseconds from 1970.
    pub latest: i64,
}

/// A run that has begun. One that continues another has its token.
pub struct Begun {
    pub id: i64,
    pub pipeline: String,
    pub token: String,
}

const OF_PIPELINE: &str = "environment = ?1 and pipeline = ?2";
const OF_RUN: &str = "environment = ?1 and pipeline = ?2 and token = ?3";
pub(crate) const RUN_COLUMNS: &str = "id, pipeline, started, status, summary, job";

pub(crate) fn run_record(row: &Row) -> Result<RunRecord> {
    let (id, pipeline, started) = (row.get(0)?, row.get(1)?, row.get(2)?);
    Ok(RunRecord { id, pipeline, started, status: row.get(3)?, summary: row.get(4)?, job: row.get(5)? })
}

/// The condition on an environment, and on a pipeline or else an empty text. Each form has its index.
pub(crate) fn of(pipeline: Option<&str>) -> &'static str {
    if pipeline.is_some() { OF_PIPELINE } else { "environment = ?1 and ?2 = ''" }
}

pub(crate) fn add_to_totals(link: &dyn Link, environment: &str, pipeline: &str, run: &RunTotals) -> Result<()> {
    let RunTotals { status, read, written, rejected, millis, .. } = run;
    let add = "insert into @run_totals as sums values (?1, ?2, ?3, 1, ?4, ?5, ?6, ?7, @now) on conflict (environment, \
               pipeline, status) do update set runs = sums.runs + 1, rows_read = sums.rows_read + ?4, rows_written = \
               sums.rows_written + ?5, rows_rejected = sums.rows_rejected + ?6, millis = sums.millis + ?7, latest = @now";
    link.execute(add, params![environment, pipeline, status, read, written, rejected, millis]).map(drop)
}

impl Board {
    /// Those of all environments.
    pub fn run_totals(&self) -> Result<Vec<RunTotals>> {
        let query = "select environment, pipeline, status, runs, rows_read, rows_written, rows_rejected, millis, \
                     latest from @run_totals";
        self.database.rows(query, &[], |row| {
            Ok(RunTotals {
                environment: row.get(0)?,
                pipeline: row.get(1)?,
                status: row.get(2)?,
                runs: row.get(3)?,
                read: row.get(4)?,
                written: row.get(5)?,
                rejected: row.get(6)?,
                millis: row.get(7)?,
                latest: row.get(8)?,
            })
        })
    }
}

impl State {
    /// A pipeline's steps stay open until all that were asked for are finished. Until then each run continues the last.
    pub fn begin_run(&self, pipeline: &str, steps: &[&str], restart: bool) -> Result<Begun> {
        let (fresh, environment) = (id::random()?, &self.environment);
        self.database.transaction(|link| {
            link.serialize()?;
            let which = params![environment, pipeline];
            if restart {
                link.execute(&format!("delete from @open_steps where {OF_PIPELINE}"), which)?;
            }
            let token =
                link.value(&format!("select token from @open_steps where {OF_PIPELINE}"), which)?.unwrap_or(fresh);
            for step in steps {
                let open = "insert into @open_steps values (?1, ?2, ?3, ?4, null) on conflict do nothing";
                link.execute(open, params![environment, pipeline, step, token])?;
            }
            let begin = "insert into @runs (environment, pipeline, started, status) values (?1, ?2, @time, \
                         'unfinished') returning id";
            let id: i64 = link.value(begin, which)?.unwrap_or_default();
            let note = "insert into @pipelines (environment, pipeline, last_run) values (?1, ?2, ?3) on conflict \
                        (environment, pipeline) do update set last_run = ?3, last_job = (select id from @jobs where \
                        id = @pipelines.last_job and ended is null)";
            link.execute(note, params![environment, pipeline, id])?;
            Ok(Begun { id, pipeline: pipeline.to_owned(), token })
        })
    }

    /// What the step was finished with, if this run or one that it continues has finished it.
    pub fn finished_step(&self, run: &Begun, step: &str) -> Result<Option<String>> {
        let query = format!("select attempt from @open_steps where {OF_RUN} and step = ?4");
        self.database.value(&query, params![self.environment, run.pipeline, run.token, step])
    }

    /// With no `attempt`, the step has failed, whatever it did before.
    pub fn end_step(&self, run: &Begun, step: &str, attempt: Option<&str>) -> Result<()> {
        let update = format!("update @open_steps set attempt = ?5 where {OF_RUN} and step = ?4");
        self.database.execute(&update, params![self.environment, run.pipeline, run.token, step, attempt]).map(drop)
    }

    /// The next run starts afresh if none of the `awaited` steps is unfinished. Without any, it continues this one.
    pub fn end_run(&self, run: &Begun, awaited: Option<&[&str]>, own: &RunTotals, summary: &str) -> Result<()> {
        self.database.transaction(|link| {
            link.serialize()?;
            link.execute(
                "update @runs set status = ?1, summary = ?2 where id = ?3",
                params![own.status, summary, run.id],
            )?;
            add_to_totals(link, &self.environment, &run.pipeline, own)?;
            let which = params![self.environment, run.pipeline, run.token];
            let unfinished = format!("select step from @open_steps where {OF_RUN} and attempt is null");
            let unfinished: Vec<String> = link.rows(&unfinished, which, |row| row.get(0))?;
            if awaited.is_some_and(|awaited| !unfinished.iter().any(|step| awaited.contains(&step.as_str()))) {
                link.execute(&format!("delete from @open_steps where {OF_RUN}"), which)?;
            }
            Ok(())
        })
    }

    /// The steps of a pipeline's unfinished run, each with whether it is finished.
    pub fn open_steps(&self, pipeline: &str) -> Result<Vec<(String, bool)>> {
        let query = format!("select step, attempt is not null from @open_steps where {OF_PIPELINE}");
        self.database.rows(&query, params![self.environment, pipeline], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The latest first.
    pub fn runs(&self, pipeline: Option<&str>, before: i64, most: u32) -> Result<Vec<RunRecord>> {
        let query =
            format!("select {RUN_COLUMNS} from @runs where {} and id < ?3 order by id desc limit ?4", of(pipeline));
        self.database.rows(&query, params![self.environment, pipeline.unwrap_or_default(), before, most], run_record)
    }

    pub fn amend_run(&self, id: i64, summary: &str) -> Result<()> {
        self.database.execute("update @runs set summary = ?2 where id = ?1", params![id, summary]).map(drop)
    }
}
