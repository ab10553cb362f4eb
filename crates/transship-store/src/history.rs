//! The runs so far, and the finished steps of those that are unfinished. No row's values are kept here.

use transship_core::{Result, id};

use crate::State;
use crate::database::params;

pub struct RunRecord {
    pub id: i64,
    pub pipeline: String,
    /// In UTC, as ISO 8601.
    pub started: String,
    /// `done`, `failed`, `waiting`, or `unfinished` while it runs and after it was killed.
    pub status: String,
    /// JSON, for the engine to read.
    pub summary: Option<String>,
}

/// A run that has begun. One that continues another has its token.
pub struct Begun {
    pub id: i64,
    pub pipeline: String,
    pub token: String,
}

const OF_PIPELINE: &str = "environment = ?1 and pipeline = ?2";
const OF_RUN: &str = "environment = ?1 and pipeline = ?2 and token = ?3";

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
            Ok(Begun { id: link.value(begin, which)?.unwrap_or_default(), pipeline: pipeline.to_owned(), token })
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
    pub fn end_run(&self, run: &Begun, awaited: Option<&[&str]>, status: &str, summary: &str) -> Result<()> {
        self.database.transaction(|link| {
            link.serialize()?;
            link.execute("update @runs set status = ?1, summary = ?2 where id = ?3", params![status, summary, run.id])?;
            let which = params![self.environment, run.pipeline, run.token];
            let unfinished = format!("select step from @open_steps where {OF_RUN} and attempt is null");
            let unfinished: Vec<String> = link.rows(&unfinished, which, |row| row.get(0))?;
            if awaited.is_some_and(|awaited| !unfinished.iter().any(|step| awaited.contains(&step.as_str()))) {
                link.execute(&format!("delete from @open_steps where {OF_RUN}"), which)?;
            }
            Ok(())
        })
    }

    /// The latest runs first, or only the one with this `id`.
    pub fn runs(&self, id: Option<i64>, most: u32) -> Result<Vec<RunRecord>> {
        let query = "select id, pipeline, started, status, summary from @runs where environment = ?1 and id between \
                     ?2 and ?3 order by id desc limit ?4";
        self.database.rows(query, params![self.environment, id.unwrap_or(0), id.unwrap_or(i64::MAX), most], |row| {
            let (id, pipeline, started) = (row.get(0)?, row.get(1)?, row.get(2)?);
            Ok(RunRecord { id, pipeline, started, status: row.get(3)?, summary: row.get(4)? })
        })
    }
}
