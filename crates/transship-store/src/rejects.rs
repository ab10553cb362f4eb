//! Rows that were set aside, each sealed with a key of its environment.

use aes_gcm::Aes256Gcm;
use hkdf::Hkdf;
use rusqlite::OptionalExtension;
use sha2::Sha256;
use transship_core::{Error, Result};

use crate::key::cipher;
use crate::secrets::{seal, unseal};
use crate::{State, StreamId};

const LABEL: &str = "reject";
const OF_STREAM: &str = "environment = ?1 and pipeline = ?2 and step = ?3 and stream = ?4";
const COLUMNS: &str = "id, pipeline, step, stream, at, sealed";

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

fn sealed_reject(row: &rusqlite::Row) -> rusqlite::Result<KeptReject> {
    let (id, pipeline, step, stream, at, content) = row.try_into()?;
    Ok(KeptReject { id, stream: StreamId { pipeline, step, stream }, at, content })
}

fn opened(cipher: &Aes256Gcm, reject: KeptReject) -> Result<KeptReject> {
    let damaged =
        || Error::data(format!("the reject {} is damaged", reject.id)).hint("restore the state from a backup");
    Ok(KeptReject { content: unseal(cipher, LABEL, &reject.content).ok_or_else(damaged)?.to_vec(), ..reject })
}

impl State {
    fn rejects_cipher(&self) -> Result<Aes256Gcm> {
        cipher(&self.key_for("transship rejects 1")?[..])
    }

    fn forget_rejects(&self, of: &StreamId, condition: &str, value: &str) -> Result<()> {
        let delete = format!("delete from rejects where {OF_STREAM} and {condition}");
        self.run(|database| {
            database.pragma_update(None, "secure_delete", true)?;
            database.execute(&delete, (&self.environment, &of.pipeline, &of.step, &of.stream, value)).map(drop)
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
        let identity = |text: String| Hkdf::<Sha256>::extract(Some(&key[..]), text.as_bytes()).0[..16].to_vec();
        let insert = "insert or ignore into rejects (environment, pipeline, step, stream, commit_tag, identity, at, sealed) \
                      values (?, ?, ?, ?, ?, ?, strftime('%Y-%m-%dT%H:%M:%SZ'), ?)";
        self.run(|database| {
            let transaction = database.unchecked_transaction()?;
            let mut insert = database.prepare(insert)?;
            for batch in batches {
                let sealed = |new: NewReject| Ok((new.identity.map(identity), seal(&cipher, LABEL, &new.content)?));
                match batch.and_then(|batch| batch.into_iter().map(sealed).collect::<Result<Vec<_>>>()) {
                    Err(error) => return Ok(Err(error)),
                    Ok(rows) => rows.into_iter().try_for_each(|(identity, sealed)| {
                        insert
                            .execute((&self.environment, &of.pipeline, &of.step, &of.stream, commit, identity, sealed))
                            .map(drop)
                    })?,
                }
            }
            transaction.commit().map(Ok)
        })?
    }

    /// The streams that have rejects, and how many.
    pub fn reject_counts(&self) -> Result<Vec<(StreamId, i64)>> {
        let query = "select pipeline, step, stream, count(*) from rejects where environment = ? group by 1, 2, 3 order by min(id)";
        let count = |row: &rusqlite::Row| {
            let (pipeline, step, stream, count) = row.try_into()?;
            Ok((StreamId { pipeline, step, stream }, count))
        };
        self.run(|database| database.prepare(query)?.query_map([&self.environment], count)?.collect())
    }

    /// Visits a stream's first `most` rejects, or only those of one retry.
    pub fn each_reject(
        &self,
        of: &StreamId,
        (retry, most): (Option<&str>, u32),
        mut visit: impl FnMut(KeptReject) -> Result<()>,
    ) -> Result<()> {
        let query = format!(
            "select {COLUMNS} from rejects where {OF_STREAM} and (retry = ?5 or ?5 is null) order by id limit ?6"
        );
        let cipher = self.rejects_cipher()?;
        self.run(|database| {
            let mut query = database.prepare(&query)?;
            for reject in
                query.query_map((&self.environment, &of.pipeline, &of.step, &of.stream, retry, most), sealed_reject)?
            {
                if let Err(error) = opened(&cipher, reject?).and_then(&mut visit) {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        })?
    }

    pub fn reject(&self, id: i64) -> Result<Option<KeptReject>> {
        let query = format!("select {COLUMNS} from rejects where environment = ? and id = ?");
        let found =
            self.run(|database| database.query_row(&query, (&self.environment, id), sealed_reject).optional())?;
        found.map(|reject| opened(&self.rejects_cipher()?, reject)).transpose()
    }

    /// The numbers of all later rejects in order, each with its stream if it is of this environment.
    pub fn rejects_after(&self, id: i64) -> Result<Vec<(i64, Option<StreamId>)>> {
        let query = "select id, environment, pipeline, step, stream from rejects where id > ? order by id";
        let listed = |row: &rusqlite::Row| {
            let (id, environment, pipeline, step, stream): (_, String, _, _, _) = row.try_into()?;
            Ok((id, (environment == self.environment).then_some(StreamId { pipeline, step, stream })))
        };
        self.run(|database| database.prepare(query)?.query_map([id], listed)?.collect())
    }

    fn for_each_id<T>(
        &self,
        statement: &str,
        items: &[T],
        values: impl Fn(&T) -> (i64, rusqlite::types::Value),
    ) -> Result<()> {
        self.run(|database| {
            database.pragma_update(None, "secure_delete", true)?;
            let (transaction, mut statement) = (database.unchecked_transaction()?, database.prepare(statement)?);
            items.iter().try_for_each(|item| statement.execute(values(item)).map(drop))?;
            transaction.commit()
        })
    }

    /// Replaces the content of rejects, all or none. Those of an unfinished retry may have landed, and stay as they are.
    pub fn mend_rejects(&self, mended: &[(i64, Vec<u8>)]) -> Result<()> {
        let cipher = self.rejects_cipher()?;
        let sealed =
            mended.iter().map(|(id, content)| Ok((*id, seal(&cipher, LABEL, content)?))).collect::<Result<Vec<_>>>()?;
        let update = "update rejects set sealed = ?2 where id = ?1 and retry is null";
        self.for_each_id(update, &sealed, |(id, sealed)| (*id, sealed.clone().into()))
    }

    /// The token of a retry that was interrupted.
    pub fn unfinished_retry(&self, of: &StreamId) -> Result<Option<String>> {
        let query = format!("select max(retry) from rejects where {OF_STREAM}");
        self.run(|database| {
            database.query_row(&query, (&self.environment, &of.pipeline, &of.step, &of.stream), |row| row.get(0))
        })
    }

    /// Marks rejects as part of a retry, or with `None` as no longer so. They lose their identity, so that they can be
    /// rejected anew.
    pub fn mark_retry(&self, ids: &[i64], token: Option<&str>) -> Result<()> {
        let update = "update rejects set retry = ?2, identity = null, commit_tag = '' where id = ?1";
        self.for_each_id(update, ids, |id| (*id, token.map(str::to_owned).into()))
    }

    pub fn remove_rejects(&self, ids: &[i64]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        self.for_each_id("delete from rejects where id = ?1 and environment = ?2", ids, |id| {
            (*id, self.environment.clone().into())
        })
    }

    /// Forgets the rejects of a retry that has committed.
    pub fn finish_retry(&self, of: &StreamId, token: &str) -> Result<()> {
        self.forget_rejects(of, "retry = ?5", token)
    }

    pub fn discard_rejects(&self, of: &StreamId) -> Result<()> {
        self.forget_rejects(of, "?5 = ''", "")
    }
}
