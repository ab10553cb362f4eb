//! A job's result and log, which may quote values.

use aes_gcm::Aes256Gcm;
use transship_core::{Error, Result};

use crate::State;
use crate::database::{params, values};
use crate::key::cipher;
use crate::secrets::{seal, unseal};

/// So many of a job's latest lines are kept.
const KEPT_LINES: i64 = 2000;

fn label(job: i64) -> String {
    format!("job {job}")
}

fn opened(cipher: &Aes256Gcm, job: i64, sealed: &[u8]) -> Result<Vec<u8>> {
    let damaged = || Error::data(format!("the job {job} is damaged")).hint("restore the state from a backup");
    unseal(cipher, &label(job), sealed).map(|bytes| bytes.to_vec()).ok_or_else(damaged)
}

impl State {
    fn jobs_cipher(&self) -> Result<Aes256Gcm> {
        cipher(&self.key_for("transship jobs 1")?[..])
    }

    /// For [`crate::Board::conclude`].
    pub fn seal_outcome(&self, job: i64, outcome: &[u8]) -> Result<Vec<u8>> {
        seal(&self.jobs_cipher()?, &label(job), outcome)
    }

    /// That of its latest try.
    pub fn job_outcome(&self, job: i64) -> Result<Option<Vec<u8>>> {
        let query = "select sealed from @jobs where id = ?2 and environment = ?1";
        let sealed: Option<Vec<u8>> = self.database.value(query, params![self.environment, job])?;
        sealed.map(|sealed| opened(&self.jobs_cipher()?, job, &sealed)).transpose()
    }

    pub fn add_job_lines(&self, job: i64, lines: &[Vec<u8>]) -> Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let cipher = self.jobs_cipher()?;
        self.database.transaction(|link| {
            // It finds nothing once the environment is erased, and keeps a second writer waiting.
            if link.execute("update @jobs set tries = tries where id = ?1", params![job])? == 0 {
                return Ok(());
            }
            let last: i64 = link.value("select max(number) from @job_lines where job = ?1", params![job])?.unwrap_or(0);
            let row = |(number, line): (i64, &Vec<u8>)| {
                Ok(values![job, number, self.environment, seal(&cipher, &label(job), line)?])
            };
            let rows: Vec<_> = (last + 1..).zip(lines).map(row).collect::<Result<_>>()?;
            link.for_each("insert into @job_lines values (?1, ?2, ?3, ?4)", &rows)?;
            let stale = last + lines.len() as i64 - KEPT_LINES;
            link.execute("delete from @job_lines where job = ?1 and number <= ?2", params![job, stale]).map(drop)
        })
    }

    /// In order, with their numbers: the first lines after a number, or without one the last.
    pub fn job_lines(&self, job: i64, after: Option<i64>, most: u32) -> Result<Vec<(i64, Vec<u8>)>> {
        let query = format!(
            "select number, sealed from @job_lines where job = ?2 and environment = ?1 and number > ?3 order by \
             number {} limit ?4",
            if after.is_some() { "asc" } else { "desc" }
        );
        let which = params![self.environment, job, after.unwrap_or(0), most];
        let mut lines: Vec<(i64, Vec<u8>)> = self.database.rows(&query, which, |row| Ok((row.get(0)?, row.get(1)?)))?;
        lines.sort_by_key(|(number, _)| *number);
        let Some(cipher) = lines.first().map(|_| self.jobs_cipher()).transpose()? else { return Ok(lines) };
        lines.into_iter().map(|(number, sealed)| Ok((number, opened(&cipher, job, &sealed)?))).collect()
    }
}
