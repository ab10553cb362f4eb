//! Each pipeline's latest run and job, and when it is next due.

use transship_core::Result;

use super::jobs::enqueue;
use super::{Board, JobRecord, NewJob};
use crate::RunRecord;
use crate::database::params;
use crate::history::{RUN_COLUMNS, run_record};

#[derive(Debug, Clone, Default)]
pub struct PipelineRecord {
    pub environment: String,
    pub pipeline: String,
    pub last_run: Option<i64>,
    /// `None` once a run from a shell has followed it.
    pub last_job: Option<i64>,
    /// The schedule that `due` is of.
    pub rule: Option<String>,
    pub due: Option<i64>,
    /// `None` unless a person has paused or resumed its schedule.
    pub is_paused: Option<bool>,
}

/// With a subquery in its place, PostgreSQL may walk the whole history.
fn has_id(ids: impl Iterator<Item = Option<i64>>) -> String {
    ids.flatten().fold("id in (0".to_owned(), |list, id| list + &format!(", {id}")) + ")"
}

impl Board {
    /// Those of all environments that have been run or scheduled.
    pub fn pipelines(&self) -> Result<Vec<PipelineRecord>> {
        let query = "select environment, pipeline, last_run, last_job, rule, due, paused from @pipelines";
        self.database.rows(query, &[], |row| {
            Ok(PipelineRecord {
                environment: row.get(0)?,
                pipeline: row.get(1)?,
                last_run: row.get(2)?,
                last_job: row.get(3)?,
                rule: row.get(4)?,
                due: row.get(5)?,
                is_paused: row.get(6)?,
            })
        })
    }

    /// Their last runs, without their summaries unless they went wrong.
    pub fn last_runs(&self, of: &[PipelineRecord]) -> Result<Vec<RunRecord>> {
        let columns = RUN_COLUMNS.replace("summary", "case when status <> 'done' then summary end");
        let query = format!("select {columns} from @runs where {}", has_id(of.iter().map(|own| own.last_run)));
        self.database.rows(&query, &[], run_record)
    }

    pub fn last_jobs(&self, of: &[PipelineRecord]) -> Result<Vec<JobRecord>> {
        self.jobs_where(&has_id(of.iter().map(|own| own.last_job)), &[])
    }

    /// Each environment, pipeline and step that has rejects, with their number.
    pub fn rejects_of_steps(&self) -> Result<Vec<(String, String, String, i64)>> {
        let query = "select environment, pipeline, step, cast(sum(amount) as bigint) from @reject_counts group by 1, \
                     2, 3";
        self.database.rows(query, &[], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?)))
    }

    /// What fell due during a pause is not made up for.
    pub fn pause(&self, environment: &str, pipeline: &str, is_paused: bool) -> Result<()> {
        let pause = "insert into @pipelines (environment, pipeline, paused) values (?1, ?2, ?3) on conflict \
                     (environment, pipeline) do update set paused = ?3, due = case when ?3 = 1 then null else \
                     @pipelines.due end";
        self.change(|link| link.execute(pause, params![environment, pipeline, is_paused]).map(drop))
    }

    /// Moves a pipeline's due time on from what was `seen`, and in the same write queues a job, if one is given. So
    /// of all the servers that saw that time, one starts its run. A job that only waits for a retry gives way.
    pub fn advance(&self, seen: &PipelineRecord, next: Option<(&str, i64)>, job: Option<&NewJob>) -> Result<()> {
        let (PipelineRecord { environment, pipeline, .. }, (rule, due)) = (seen, next.unzip());
        self.change(|link| {
            let add = "insert into @pipelines (environment, pipeline) values (?1, ?2) on conflict do nothing";
            link.execute(add, params![environment, pipeline])?;
            let advance = "update @pipelines set rule = ?3, due = ?4 where environment = ?1 and pipeline = ?2 and \
                           coalesce(due, 0) = ?5";
            let moved = link.execute(advance, params![environment, pipeline, rule, due, seen.due.unwrap_or(0)])?;
            let Some(job) = job.filter(|_| moved > 0) else { return Ok(()) };
            let give_way = "update @jobs set status = 'failed', ended = @time where id = ?1 and status = 'queued' and \
                            failures > 0 and endless = 0";
            link.execute(give_way, params![seen.last_job.unwrap_or(0)])?;
            if enqueue(link, job)?.is_none() {
                // A person was quicker, so the time stays due.
                link.execute(advance, params![environment, pipeline, rule, seen.due, due.unwrap_or(0)])?;
            }
            Ok(())
        })
    }
}
