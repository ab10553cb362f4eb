//! The runs so far, and the finished steps of those that are unfinished. No row's values are kept here.

use rusqlite::OptionalExtension;
use transship_core::{Result, id};

use crate::State;

pub struct RunRecord {
    pub id: i64,
    pub pipeline: String,
    /// In UTC, as ISO 8601.
    pub started: String,
    /// `done`, `failed`, or `unfinished` while it runs and after it was killed.
    pub status: String,
    /// JSON, for the engine to read.
    pub summary: Option<String>,
}

/// A run that has begun. One that continues another has its token.
pub struct Begun {
    pub id: i64,
    pub token: String,
}

impl State {
    /// Continues the last run of the same `steps` of the pipeline, if that was not done and `restart` is off.
    pub fn begin_run(&self, pipeline: &str, steps: &str, restart: bool) -> Result<Begun> {
        let (fresh, which) = (id::random()?, [&self.environment, pipeline, steps]);
        self.run(|database| {
            let last = "select token, status from runs where environment = ? and pipeline = ? and steps = ? order by id desc limit 1";
            let last: Option<(String, String)> = database.query_row(last, which, |row| row.try_into()).optional()?;
            let token = last.filter(|(_, status)| status != "done" && !restart).map_or(fresh, |(token, _)| token);
            database.execute(
                "insert into runs (environment, pipeline, steps, token, started, status)
                 values (?, ?, ?, ?, strftime('%Y-%m-%dT%H:%M:%SZ'), 'unfinished')",
                [which[0], which[1], which[2], &token],
            )?;
            Ok(Begun { id: database.last_insert_rowid(), token })
        })
    }

    /// What the step was finished with, if this run or one that it continues has finished it.
    pub fn finished_step(&self, run: &Begun, step: &str) -> Result<Option<String>> {
        let query = "select attempt from finished_steps where token = ? and step = ?";
        self.run(|database| database.query_row(query, [&run.token, step], |row| row.get(0)).optional())
    }

    pub fn finish_step(&self, run: &Begun, step: &str, attempt: &str) -> Result<()> {
        self.run(|database| {
            database.execute("replace into finished_steps values (?, ?, ?)", [&run.token, step, attempt])
        })
        .map(drop)
    }

    pub fn end_run(&self, run: &Begun, is_done: bool, summary: &str) -> Result<()> {
        self.run(|database| {
            let transaction = database.unchecked_transaction()?;
            let status = if is_done { "done" } else { "failed" };
            transaction.execute("update runs set status = ?, summary = ? where id = ?", (status, summary, run.id))?;
            transaction.execute("delete from finished_steps where token = ? and ?", (&run.token, is_done))?;
            transaction.commit()
        })
    }

    /// The latest runs first, or only the one with this `id`.
    pub fn runs(&self, id: Option<i64>, most: u32) -> Result<Vec<RunRecord>> {
        let query = "select id, pipeline, started, status, summary from runs where environment = ?1 and (id = ?2 or ?2 is null) order by id desc limit ?3";
        let record = |row: &rusqlite::Row| {
            let (id, pipeline, started, status, summary) = row.try_into()?;
            Ok(RunRecord { id, pipeline, started, status, summary })
        };
        self.run(|database| database.prepare(query)?.query_map((&self.environment, id, most), record)?.collect())
    }
}
