//! Rows that were set aside, each sealed with a key of its environment.

mod counts;

use aes_gcm::Aes256Gcm;
use hkdf::Hkdf;
use sha2::Sha256;
use transship_core::{Error, Kind, Result};

pub use self::counts::OTHER_CAUSES;
use self::counts::Removed;
use crate::database::{Link, Param, Row, params, values};
use crate::key::cipher;
use crate::secrets::{seal, unseal};
use crate::streams::OF_STREAM;
use crate::{State, StreamId};

const LABEL: &str = "reject";
const COLUMNS: &str = "pipeline, step, stream, id, at, sealed, cause, retry is not null";
const PAGE_ROWS: u32 = 100;
const CHANGED_AT_ONCE: usize = 10_000;
/// The indexes have `id + 0`, so that no planner walks through all streams' rejects by `id` instead.
const NEXT: &str = "id + 0 > ?6 order by id + 0 limit ?7";

pub struct NewReject {
    /// A row with the same identity as one of its stream that is kept already is not kept again.
    pub identity: Option<String>,
    /// Rejects with the same are counted together.
    pub cause: String,
    pub content: Vec<u8>,
}

pub struct KeptReject {
    pub id: i64,
    pub stream: StreamId,
    /// In UTC, as ISO 8601.
    pub at: String,
    /// A keyed digest of [`NewReject::cause`], or [`OTHER_CAUSES`].
    pub cause: i64,
    /// Whether it is part of a retry that has not finished, and so may have landed.
    pub is_being_retried: bool,
    /// How it starts as it is sealed, which is different each time.
    sealing: [u8; 16],
    pub content: Vec<u8>,
}

fn opened(cipher: &Aes256Gcm, row: &Row) -> Result<KeptReject> {
    let (id, sealed): (i64, Vec<u8>) = (row.get(3)?, row.get(5)?);
    let damaged = || Error::data(format!("the reject {id} is damaged")).hint("restore the state from a backup");
    let content = unseal(cipher, LABEL, &sealed).ok_or_else(damaged)?.to_vec();
    let (sealing, stream) = (*sealed.first_chunk().ok_or_else(damaged)?, StreamId::of(row)?);
    Ok(KeptReject { id, stream, at: row.get(4)?, cause: row.get(6)?, is_being_retried: row.get(7)?, sealing, content })
}

/// Runs a statement that takes an id and a value, and visits what it returns.
fn for_each_id(
    link: &dyn Link,
    statement: &str,
    (ids, value): (&[i64], impl Param),
    mut visit: impl FnMut(&Row) -> Result<()>,
) -> Result<()> {
    ids.chunks(CHANGED_AT_ONCE).try_for_each(|ids| {
        let lists: Vec<_> = ids.iter().map(|id| values![id, value]).collect();
        link.for_each(statement, &lists)?.iter().flatten().try_for_each(&mut visit)
    })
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

    fn forget_rejects(&self, of: &StreamId, condition: &str, value: impl Param) -> Result<()> {
        let which = params![self.environment, of.pipeline, of.step, of.stream, value];
        let rows = format!("from @rejects where {OF_STREAM} and {condition}");
        if self.database.value::<i64>(&format!("select 1 {rows} limit 1"), which)?.is_none() {
            return Ok(());
        }
        self.change_rejects(of, |link| {
            let mut removed = Removed::default();
            link.visit(&format!("delete {rows} {}", Removed::RETURNING), which, &mut |row| removed.add(&row))?;
            self.count_removed(link, &removed)
        })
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
        let digest = |text: &str| Hkdf::<Sha256>::extract(Some(&key[..]), text.as_bytes()).0;
        let insert = "insert into @rejects (environment, pipeline, step, stream, commit_tag, identity, at, sealed, cause) \
                      values (?1, ?2, ?3, ?4, ?5, ?6, @time, ?7, ?8) on conflict do nothing";
        self.change_rejects(of, |link| {
            let (mut causes, last) = (self.causes(link, of)?, link.value("select max(id) from @rejects", &[])?);
            let mut row = |new: NewReject| {
                let identity = new.identity.map(|text| digest(&text)[..16].to_vec());
                let cause = digest(&new.cause)[..6].iter().fold(1, |number, byte| (number << 8) | i64::from(*byte));
                let (sealed, cause) = (seal(&cipher, LABEL, &new.content)?, causes.admit(cause));
                Ok(values![self.environment, of.pipeline, of.step, of.stream, commit, identity, sealed, cause])
            };
            for batch in batches {
                link.for_each(insert, &batch?.into_iter().map(&mut row).collect::<Result<Vec<_>>>()?)?;
            }
            self.count_added(link, of, commit, last.unwrap_or(0))
        })
    }

    /// The numbers of a stream's next rejects, or of those with one cause.
    pub fn reject_ids(&self, of: &StreamId, cause: Option<i64>, after: i64, most: u32) -> Result<Vec<i64>> {
        let condition = if cause.is_some() { "cause = ?5" } else { "?5 = 0" };
        let query = format!("select id from @rejects where {OF_STREAM} and {condition} and {NEXT}");
        let which = params![self.environment, of.pipeline, of.step, of.stream, cause.unwrap_or(0), after, most];
        self.database.rows(&query, which, |row| row.get(0))
    }

    /// Visits a stream's first `most` rejects, or only those of one retry.
    pub fn each_reject(
        &self,
        of: &StreamId,
        (retry, mut most): (Option<&str>, u32),
        mut visit: impl FnMut(KeptReject) -> Result<()>,
    ) -> Result<()> {
        let query = format!("select {COLUMNS} from @rejects where {OF_STREAM} and (retry = ?5 or ?5 = '') and {NEXT}");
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

    /// Replaces the content of rejects, all or none. It fails if one has changed since it was read, or is being retried.
    pub fn mend_rejects(&self, mended: &[KeptReject]) -> Result<()> {
        let cipher = self.rejects_cipher()?;
        let update = "update @rejects set sealed = ?2 where id = ?1 and retry is null and substr(sealed, 1, 16) = ?3 \
                      returning id";
        let list = |kept: &KeptReject| Ok(values![kept.id, seal(&cipher, LABEL, &kept.content)?, kept.sealing]);
        self.database.transaction(|link| {
            for mended in mended.chunks(CHANGED_AT_ONCE) {
                let changed = link.for_each(update, &mended.iter().map(list).collect::<Result<Vec<_>>>()?)?;
                if let Some((KeptReject { id, .. }, _)) = mended.iter().zip(changed).find(|(_, row)| row.is_none()) {
                    let why = format!("the reject {id} is being retried, or has just been changed");
                    return Err(Error::new(Kind::Superseded, why).hint("look at it again"));
                }
            }
            Ok(())
        })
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
        self.database.transaction(|link| for_each_id(link, update, (ids, token), |_| Ok(())))
    }

    pub fn remove_rejects(&self, ids: &[i64]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let delete = format!("delete from @rejects where id = ?1 and environment = ?2 {}", Removed::RETURNING);
        self.database.transaction(|link| {
            let mut removed = Removed::default();
            for_each_id(link, &delete, (ids, &self.environment), |row| removed.add(row))?;
            self.count_removed(link, &removed)
        })
    }

    /// Forgets the rejects of a retry that has committed.
    pub fn finish_retry(&self, of: &StreamId, token: &str) -> Result<()> {
        self.forget_rejects(of, "retry = ?5", token)
    }

    pub fn discard_rejects(&self, of: &StreamId) -> Result<()> {
        self.forget_rejects(of, "?5 = ''", "")
    }

    pub fn discard_cause(&self, of: &StreamId, cause: i64) -> Result<()> {
        self.forget_rejects(of, "cause = ?5", cause)
    }
}
