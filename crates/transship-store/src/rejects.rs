//! Rows that were set aside, each sealed with a key of its environment.

use aes_gcm::Aes256Gcm;
use hkdf::Hkdf;
use sha2::Sha256;
use transship_core::{Error, Result};

use crate::database::{Link, Param, Row, params, values};
use crate::key::cipher;
use crate::secrets::{seal, unseal};
use crate::streams::OF_STREAM;
use crate::{State, StreamId};

const LABEL: &str = "reject";
const COLUMNS: &str = "pipeline, step, stream, id, at, sealed";
const PAGE_ROWS: u32 = 100;

pub struct NewReject {
    /// A row with the same identity as one of its stream that is kept already is not kept again.
    pub identity: Option<String>,
    pub content: Vec<u8>,
}

pub struct KeptReject {
    pub id: i64,
    pub stream: StreamId,
    /// In UTC, as ISO 8601.
    pub at: String,
    pub content: Vec<u8>,
}

fn opened(cipher: &Aes256Gcm, row: &Row) -> Result<KeptReject> {
    let (id, sealed): (i64, Vec<u8>) = (row.get(3)?, row.get(5)?);
    let damaged = || Error::data(format!("the reject {id} is damaged")).hint("restore the state from a backup");
    let content = unseal(cipher, LABEL, &sealed).ok_or_else(damaged)?.to_vec();
    Ok(KeptReject { id, stream: StreamId::of(row)?, at: row.get(4)?, content })
}

impl State {
    fn rejects_cipher(&self) -> Result<Aes256Gcm> {
        cipher(&self.key_for("transship rejects 1")?[..])
    }

    /// An instance that has lost its turn changes nothing, since the same tag may by now stand for another's commit.
    fn change_rejects(&self, of: &StreamId, change: impl FnOnce(&dyn Link) -> Result<()>) -> Result<()> {
        let turn = self.turn(&of.pipeline, &of.step);
        self.database
            .transaction(|link| change(link).and_then(|()| turn.iter().try_for_each(|turn| turn.check_in(link))))
    }

    fn forget_rejects(&self, of: &StreamId, condition: &str, value: &str) -> Result<()> {
        let which = params![self.environment, of.pipeline, of.step, of.stream, value];
        let rows = format!("from @rejects where {OF_STREAM} and {condition}");
        if self.database.value::<i64>(&format!("select 1 {rows} limit 1"), which)?.is_none() {
            return Ok(());
        }
        self.change_rejects(of, |link| link.execute(&format!("delete {rows}"), which).map(drop))
    }

    /// Forgets the rows of a commit that did not happen.
    pub fn withdraw_rejects(&self, of: &StreamId, commit: &str) -> Result<()> {
        self.forget_rejects(of, "commit_tag = ?5", commit)
    }

    /// Forgets the rows of all commits but this one, whose full read has brought them again or mended.
    pub fn supersede_rejects(&self, of: &StreamId, commit: &str) -> Result<()> {
        self.forget_rejects(of, "commit_tag <> ?5", commit)
    }

    /// In the place of those that an earlier try at the same commit has left.
    pub fn add_rejects(
        &self,
        of: &StreamId,
        commit: &str,
        batches: impl Iterator<Item = Result<Vec<NewReject>>>,
    ) -> Result<()> {
        self.withdraw_rejects(of, commit)?;
        let mut batches = batches.peekable();
        if batches.peek().is_none() {
            return Ok(());
        }
        let (cipher, key) = (self.rejects_cipher()?, self.key_for("transship reject identities 1")?);
        // Keyed, so that no row can be guessed from it.
        let identity = |text: String| Hkdf::<Sha256>::extract(Some(&key[..]), text.as_bytes()).0[..16].to_vec();
        let insert = "insert into @rejects (environment, pipeline, step, stream, commit_tag, identity, at, sealed) \
                      values (?1, ?2, ?3, ?4, ?5, ?6, @time, ?7) on conflict do nothing";
        let row = |new: NewReject| {
            let (identity, sealed) = (new.identity.map(identity), seal(&cipher, LABEL, &new.content)?);
            Ok(values![self.environment, of.pipeline, of.step, of.stream, commit, identity, sealed])
        };
        self.change_rejects(of, |link| {
            batches.try_for_each(|batch| {
                link.for_each(insert, &batch?.into_iter().map(&row).collect::<Result<Vec<_>>>()?).map(drop)
            })
        })
    }

    /// The streams that have rejects, and how many.
    pub fn reject_counts(&self) -> Result<Vec<(StreamId, i64)>> {
        let query = "select pipeline, step, stream, count(*) from @rejects where environment = ?1 group by 1, 2, 3 \
                     order by min(id)";
        self.database.rows(query, params![self.environment], |row| Ok((StreamId::of(row)?, row.get(3)?)))
    }

    /// Visits a stream's first `most` rejects, or only those of one retry.
    pub fn each_reject(
        &self,
        of: &StreamId,
        (retry, mut most): (Option<&str>, u32),
        mut visit: impl FnMut(KeptReject) -> Result<()>,
    ) -> Result<()> {
        // `|| ''` keeps the planner from the streams' index, with which every page would sort all the rejects.
        let query = format!(
            "select {COLUMNS} from @rejects where environment || '' = ?1 and pipeline = ?2 and step = ?3 and stream = \
             ?4 and (retry = ?5 or ?5 = '') and id > ?6 order by id limit ?7"
        );
        let (cipher, retry, mut last) = (self.rejects_cipher()?, retry.unwrap_or_default(), 0);
        while most > 0 {
            let wanted = most.min(PAGE_ROWS);
            let which = params![self.environment, of.pipeline, of.step, of.stream, retry, last, wanted];
            let page = self.database.rows(&query, which, |row| opened(&cipher, row))?;
            most = if page.len() < wanted as usize { 0 } else { most - wanted };
            last = page.last().map_or(0, |reject| reject.id);
            page.into_iter().try_for_each(&mut visit)?;
        }
        Ok(())
    }

    pub fn reject(&self, id: i64) -> Result<Option<KeptReject>> {
        let query = format!("select {COLUMNS} from @rejects where environment = ?1 and id = ?2");
        Ok(self.database.rows(&query, params![self.environment, id], |row| opened(&self.rejects_cipher()?, row))?.pop())
    }

    /// The numbers of all later rejects in order, each with its stream if it is of this environment.
    pub fn rejects_after(&self, id: i64) -> Result<Vec<(i64, Option<StreamId>)>> {
        let query = "select pipeline, step, stream, id, environment = ?1 from @rejects where id > ?2 order by id";
        self.database.rows(query, params![self.environment, id], |row| {
            Ok((row.get(3)?, row.get::<bool>(4)?.then_some(StreamId::of(row)?)))
        })
    }

    /// Runs a statement that takes an id and a value for each item, all or none.
    fn for_each_id(&self, statement: &str, items: impl Iterator<Item = (i64, impl Param)>) -> Result<()> {
        let mut lists = items.map(|(id, value)| values![id, value]).peekable();
        self.database.transaction(|link| {
            while lists.peek().is_some() {
                link.for_each(statement, &lists.by_ref().take(10_000).collect::<Vec<_>>())?;
            }
            Ok(())
        })
    }

    /// Replaces the content of rejects, all or none. Those of an unfinished retry may have landed, and stay as they are.
    pub fn mend_rejects(&self, mended: &[(i64, Vec<u8>)]) -> Result<()> {
        let cipher = self.rejects_cipher()?;
        let sealed =
            mended.iter().map(|(id, content)| Ok((*id, seal(&cipher, LABEL, content)?))).collect::<Result<Vec<_>>>()?;
        let update = "update @rejects set sealed = ?2 where id = ?1 and retry is null";
        self.for_each_id(update, sealed.into_iter())
    }

    /// The token of a retry that was interrupted.
    pub fn unfinished_retry(&self, of: &StreamId) -> Result<Option<String>> {
        let query = format!("select max(retry) from @rejects where {OF_STREAM}");
        self.database.value(&query, params![self.environment, of.pipeline, of.step, of.stream])
    }

    /// Marks rejects as part of a retry, or with `None` as no longer so. They lose their identity, so that they can be
    /// rejected anew.
    pub fn mark_retry(&self, ids: &[i64], token: Option<&str>) -> Result<()> {
        let update = "update @rejects set retry = ?2, identity = null, commit_tag = '' where id = ?1";
        self.for_each_id(update, ids.iter().map(|id| (*id, token)))
    }

    pub fn remove_rejects(&self, ids: &[i64]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let delete = "delete from @rejects where id = ?1 and environment = ?2";
        self.for_each_id(delete, ids.iter().map(|id| (*id, &self.environment)))
    }

    /// Forgets the rejects of a retry that has committed.
    pub fn finish_retry(&self, of: &StreamId, token: &str) -> Result<()> {
        self.forget_rejects(of, "retry = ?5", token)
    }

    pub fn discard_rejects(&self, of: &StreamId) -> Result<()> {
        self.forget_rejects(of, "?5 = ''", "")
    }
}
