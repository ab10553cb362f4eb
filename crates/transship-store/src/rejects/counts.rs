//! How many rejects each stream has for each cause. Every change of the rejects changes these in its transaction.

use std::collections::{BTreeMap, HashSet};

use transship_core::Result;

use crate::database::{Link, Row, params};
use crate::streams::OF_STREAM;
use crate::{State, StreamId};

/// Stands for all the causes that a stream has beyond its first few.
pub const OTHER_CAUSES: i64 = 0;
const MOST_CAUSES: usize = 50;

/// The causes that a stream's rejects are counted under.
pub(super) struct Causes(HashSet<i64>);

impl Causes {
    pub fn admit(&mut self, cause: i64) -> i64 {
        if self.0.len() < MOST_CAUSES {
            self.0.insert(cause);
        }
        if self.0.contains(&cause) { cause } else { OTHER_CAUSES }
    }
}

/// Rejects that were removed. They are in order, so that two transactions never wait for each other.
#[derive(Default)]
pub(super) struct Removed(BTreeMap<(StreamId, i64), i64>);

impl Removed {
    /// Ends a statement that deletes rejects.
    pub const RETURNING: &str = "returning pipeline, step, stream, cause";

    pub fn add(&mut self, row: &Row) -> Result<()> {
        *self.0.entry((StreamId::of(row)?, row.get(3)?)).or_default() += 1;
        Ok(())
    }
}

impl State {
    pub(super) fn causes(&self, link: &dyn Link, of: &StreamId) -> Result<Causes> {
        let query = format!("select cause from @reject_counts where {OF_STREAM}");
        let causes = link.rows(&query, params![self.environment, of.pipeline, of.step, of.stream], |row| row.get(0))?;
        Ok(Causes(causes.into_iter().collect()))
    }

    /// Counts the rejects of a commit, whose ids are all beyond `after`.
    pub(super) fn count_added(&self, link: &dyn Link, of: &StreamId, commit: &str, after: i64) -> Result<()> {
        let add = format!(
            "insert into @reject_counts (environment, pipeline, step, stream, cause, amount) select ?1, ?2, ?3, ?4, \
             cause, count(*) from @rejects where {OF_STREAM} and commit_tag = ?5 and id + 0 > ?6 group by cause order \
             by cause on conflict (environment, pipeline, step, stream, cause) do update set amount = \
             @reject_counts.amount + excluded.amount"
        );
        link.execute(&add, params![self.environment, of.pipeline, of.step, of.stream, commit, after]).map(drop)
    }

    pub(super) fn count_removed(&self, link: &dyn Link, Removed(removed): &Removed) -> Result<()> {
        let own = format!("{OF_STREAM} and cause = ?5");
        for ((of, cause), amount) in removed {
            let which = params![self.environment, of.pipeline, of.step, of.stream, cause, amount];
            link.execute(&format!("update @reject_counts set amount = amount - ?6 where {own}"), which)?;
            link.execute(&format!("delete from @reject_counts where {own} and amount <= 0"), &which[..5])?;
        }
        Ok(())
    }

    /// The streams that have rejects, and how many.
    pub fn reject_counts(&self) -> Result<Vec<(StreamId, i64)>> {
        let query = "select pipeline, step, stream, cast(sum(amount) as bigint) from @reject_counts where environment \
                     = ?1 group by 1, 2, 3 order by min(id)";
        self.database.rows(query, params![self.environment], |row| Ok((StreamId::of(row)?, row.get(3)?)))
    }

    /// The causes of a stream's rejects, each with how many it has. The commonest comes first.
    pub fn reject_causes(&self, of: &StreamId) -> Result<Vec<(i64, i64)>> {
        let query = format!("select cause, amount from @reject_counts where {OF_STREAM} order by amount desc, id");
        let which = params![self.environment, of.pipeline, of.step, of.stream];
        self.database.rows(&query, which, |row| Ok((row.get(0)?, row.get(1)?)))
    }
}
