//! The runs so far, and the finished steps of those that are unfinished. No row's values are kept here.

use rusqlite::OptionalExtension;
use transship_core::{Result, id};

use crate::State;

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

impl State {
    /// A pipeline's steps stay open until all that were asked for are finished. Until then each run continues the last.
    pub fn begin_run(&self, pipeline: &str, steps: &[&str], restart: bool) -> Result<Begun> {
        let (fresh, environment) = (id::random()?, &self.environment);
        self.run(|database| {
            let transaction = database.unchecked_transaction()?;
            transaction.execute(
                &format!("delete from open_steps where {OF_PIPELINE} and ?3"),
                (environment, pipeline, restart),
            )?;
            let open = transaction.query_row(
                &format!("select token from open_steps where {OF_PIPELINE}"),
                (environment, pipeline),
                |row| row.get(0),
            );
            let token: String = open.optional()?.unwrap_or(fresh);
            for step in steps {
                transaction.execute(
                    "insert or ignore into open_steps values (?, ?, ?, ?, null)",
                    (environment, pipeline, step, &token),
                )?;
            }
            transaction.execute(
                "insert into runs (environment, pipeline, started, status) values (?, ?, \
                 strftime('%Y-%m-%dT%H:%M:%SZ'), 'unfinished')",
                (environment, pipeline),
            )?;
            let id = transaction.last_insert_rowid();
            transaction.commit().map(|()| Begun { id, pipeline: pipeline.to_owned(), token })
        })
    }

    /// What the step was finished with, if this run or one that it continues has finished it.
    pub fn finished_step(&self, run: &Begun, step: &str) -> Result<Option<String>> {
        let query = format!("select max(attempt) from open_steps where {OF_PIPELINE} and step = ?3");
        self.run(|database| database.query_row(&query, (&self.environment, &run.pipeline, step), |row| row.get(0)))
    }

    /// With no `attempt`, the step has failed, whatever it did before.
    pub fn end_step(&self, run: &Begun, step: &str, attempt: Option<&str>) -> Result<()> {
        let update = format!("update open_steps set attempt = ?4 where {OF_PIPELINE} and step = ?3");
        self.run(|database| database.execute(&update, (&self.environment, &run.pipeline, step, attempt))).map(drop)
    }

    /// `steps` are all that the pipeline has now. One that it has lost is not waited for.
    pub fn end_run(&self, run: &Begun, steps: &[&str], status: &str, summary: &str) -> Result<()> {
        self.run(|database| {
            let (transaction, which) = (database.unchecked_transaction()?, (&self.environment, &run.pipeline));
            transaction.execute("update runs set status = ?, summary = ? where id = ?", (status, summary, run.id))?;
            let unfinished = format!("select step from open_steps where {OF_PIPELINE} and attempt is null");
            let unfinished: Vec<String> =
                transaction.prepare(&unfinished)?.query_map(which, |row| row.get(0))?.collect::<Result<_, _>>()?;
            if status == "done" && !unfinished.iter().any(|step| steps.contains(&step.as_str())) {
                transaction.execute(&format!("delete from open_steps where {OF_PIPELINE}"), which)?;
            }
            transaction.commit()
        })
    }

    /// The latest runs first, or only the one with this `id`.
    pub fn runs(&self, id: Option<i64>, most: u32) -> Result<Vec<RunRecord>> {
        let query = "select id, pipeline, started, status, summary from runs where environment = ?1 and (id = ?2 or \
                     ?2 is null) order by id desc limit ?3";
        let record = |row: &rusqlite::Row| {
            let (id, pipeline, started, status, summary) = row.try_into()?;
            Ok(RunRecord { id, pipeline, started, status, summary })
        };
        self.run(|database| database.prepare(query)?.query_map((&self.environment, id, most), record)?.collect())
    }
}
