//! What scrapes and commands do to a stream's records.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, SystemTime};

use parking_lot::{Condvar, Mutex};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Result};
use transship_store::State;
use transship_store::records::{Change, Digest, Records};

use super::command::{Command, Operation};
use super::forgetting::ANY_FORGOTTEN;
use super::kept::Kept;
use super::record::{Fate, Fix, Record, Shown, Signature, moment};
use super::rules::{Rules, Scrape};
use super::sweep::{SWEEPS, Sweep};

const KEY: &str = "key";

pub struct Keeper {
    pub records: Records,
    pub rules: Rules,
    /// With the key's names in the destination.
    pub renamed: Rules,
    pub name: String,
    pub state: Arc<State>,
    /// Until then, a new key need not be looked for among the forgotten.
    pub has_forgotten: AtomicBool,
    /// Rung after each commit, and whenever messages are taken from the outbox.
    bell: (Mutex<()>, Condvar),
}

/// What became of a command.
#[derive(Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Receipt {
    pub id: String,
    /// Whether a command with this id came before, so that this one did nothing.
    pub is_duplicate: bool,
    /// How many records it has put in the outbox.
    pub leaving: u64,
    /// The keys whose records are yet to be scraped.
    pub waiting: Vec<String>,
    /// The fix that it retracts, if that is yet to come.
    pub awaited_fix: Option<String>,
    /// The keys whose records are flagged now.
    pub flagged: Vec<String>,
    /// Whether a running step has taken it. If not, its records leave with the next run.
    pub is_running: bool,
}

pub fn from_note<T: DeserializeOwned>(note: Option<Vec<u8>>) -> Result<Option<T>> {
    note.map(|note| serde_json::from_slice(&note).map_err(Error::system)).transpose()
}

impl Keeper {
    /// Without a `key`, it is the one that the records have had.
    pub fn new(records: Records, state: &Arc<State>, kept: &Kept) -> Result<Self> {
        let earlier: Vec<String> = from_note(records.note(KEY)?)?.unwrap_or_default();
        let key = Some(kept.key()).filter(|key| !key.is_empty()).unwrap_or_else(|| earlier.clone());
        let (rules, name) = (Rules::new(&key, &kept.records)?, kept.name.clone());
        let has_forgotten = records.note(ANY_FORGOTTEN)?.is_some().into();
        let renamed = Vec::from_iter(key.iter().map(|name| kept.options.renamed(name)));
        let (renamed, state) = (Rules::new(&renamed, &Default::default())?, state.clone());
        let keeper = Self { has_forgotten, rules, renamed, records, name, state, bell: Default::default() };
        if key.is_empty() {
            return Err(
                Error::usage("`records` needs a key").hint("name the columns that identify a record with `key`")
            );
        }
        if keeper.records.last() > 0 && !keeper.rules.has_key(&earlier) {
            return Err(Error::usage(format!("the records are kept by the key {}", earlier.join(", ")))
                .hint("if that field has a new name, declare it in `records.upgrades`")
                .hint("to start afresh without the fixes, give the stream another name with `as`"));
        }
        if key != earlier {
            keeper.transact(true, |batch| batch.set_note(KEY, &key))?;
        }
        Ok(keeper)
    }

    /// All that `work` does is committed together. Unless it `is_synced`, that may wait for the next that is.
    pub fn transact<T>(&self, is_synced: bool, work: impl FnOnce(&mut Batch) -> Result<T>) -> Result<T> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mut batch =
            Batch { change: self.records.change(), keeper: self, now, cause: String::new(), forgotten: HashMap::new() };
        let outcome = work(&mut batch)?;
        if !batch.forgotten.is_empty() {
            self.forget_rejects(&batch.forgotten)?;
        }
        batch.change.commit(is_synced)?;
        self.ring();
        Ok(outcome)
    }

    pub fn ring(&self) {
        let _held = self.bell.0.lock();
        self.bell.1.notify_all();
    }

    /// Says whether it `is_ready` in time.
    pub fn wait(&self, most: Duration, is_ready: impl Fn() -> bool) -> bool {
        !self.bell.1.wait_while_for(&mut self.bell.0.lock(), |()| !is_ready(), most).timed_out()
    }

    pub fn checked(&self, command: Command) -> Result<Command> {
        command.checked(self.rules.key.len())
    }

    /// With today's upgrades, whether or not it has left with them.
    pub fn current(&self, digest: &Digest) -> Result<Option<Record>> {
        let record = self.records.get(digest)?.map(Record::decode).transpose()?;
        let mut record = record.filter(|record| record.fate != Fate::Forgotten);
        record.iter_mut().for_each(|record| _ = record.settle(&self.rules));
        Ok(record)
    }

    pub fn show(&self, digest: &Digest) -> Result<Option<Shown>> {
        Ok(self.current(digest)?.filter(Record::has_something).map(|record| record.shown()))
    }
}

pub struct Batch<'a> {
    pub change: Change<'a>,
    pub keeper: &'a Keeper,
    now: u64,
    /// The headers of the command that is being carried out.
    pub cause: String,
    /// The keys, and whether each had a scrape.
    pub forgotten: HashMap<String, bool>,
}

impl Batch<'_> {
    pub fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        from_note(self.change.note(name)?)
    }

    pub fn set_note(&mut self, name: &str, note: &impl Serialize) -> Result<()> {
        self.change.set_note(name, &serde_json::to_vec(note).map_err(Error::system)?)
    }

    pub fn get(&mut self, digest: &Digest) -> Result<Option<Record>> {
        self.change.get(digest)?.map(|bytes| Record::decode(bytes).map(Record::revived)).transpose()
    }

    /// It leaves if it is `touched` or its result has changed, once it is scraped. Says whether it does.
    pub fn put(&mut self, digest: &Digest, record: &mut Record, is_touched: bool) -> Result<bool> {
        let was_flagged = !record.flags.is_empty();
        let leaves = (record.settle(&self.keeper.rules) || is_touched) && record.is_scraped();
        if was_flagged == record.flags.is_empty() {
            self.change.flag(digest, !was_flagged);
        }
        if record.fate != Fate::Doomed || record.cause.is_empty() {
            record.cause.clone_from(&self.cause);
        }
        self.change.put(digest, &record.encode()?, leaves).map(|()| leaves)
    }

    /// Says whether the record leaves. After an error of kind [`transship_core::Kind::Data`] nothing has changed.
    pub fn scrape(&mut self, digest: &Digest, scrape: &Scrape) -> Result<bool> {
        let (rules, mut record) = (&self.keeper.rules, self.get(digest)?.unwrap_or_else(|| Record::new(&scrape.key)));
        if record.fate == Fate::Doomed {
            return self.forget_scrape(digest, record, scrape).map(|()| true);
        }
        let has_another = record.is_scraped() && record.scrape != scrape.body;
        if self.is_forgotten(scrape, &mut record)?
            || (has_another && rules.is_older(scrape, rules.version_of(&record.scrape))?)
        {
            return Ok(false);
        }
        let is_first_seen = record.see(scrape.mark);
        if record.is_scraped() && rules.are_alike(&record.scrape, scrape.body) {
            // Only a new upgrade can have changed it.
            let (flags, is_changed) = (record.flags.clone(), record.settle(rules));
            if !is_changed && !is_first_seen && flags == record.flags {
                return Ok(false);
            }
            record.flags = flags;
            return self.put(digest, &mut record, is_changed);
        }
        record.replace_scrape(scrape.body);
        (record.scraped_at, record.headers) = (self.now, scrape.headers.to_owned());
        self.put(digest, &mut record, true)
    }

    /// Says whether it leaves.
    pub fn reprocess(&mut self, digest: &Digest) -> Result<bool> {
        let record = self.get(digest)?.filter(Record::is_scraped);
        record.map_or(Ok(false), |mut record| self.put(digest, &mut record, true))
    }

    pub fn amend(
        &mut self,
        digest: &Digest,
        mut record: Record,
        receipt: &mut Receipt,
        is_touched: bool,
    ) -> Result<()> {
        let leaves = self.put(digest, &mut record, is_touched)?;
        receipt.leaving += if leaves { 1 } else { 0 };
        receipt.flagged.extend((!record.flags.is_empty()).then(|| record.key.clone()));
        receipt.waiting.extend((!record.is_scraped()).then_some(record.key));
        Ok(())
    }

    fn retract(
        &mut self,
        digest: &Digest,
        mut record: Record,
        (of, by): (&str, &Signature),
        receipt: &mut Receipt,
    ) -> Result<()> {
        if record.retraction(of).is_some() {
            return Ok(());
        }
        record.retractions.push((of.to_owned(), by.clone()));
        let has_fix = record.has_fix(of);
        self.amend(digest, record, receipt, has_fix)
    }

    /// The command must have been [`Keeper::checked`].
    pub fn command(&mut self, Command { id, author, reason, keys, operation, headers }: &Command) -> Result<Receipt> {
        let (mut receipt, taken) = (Receipt { id: id.clone(), ..Receipt::default() }, format!("command {id}"));
        if self.change.note(&taken)?.is_some() {
            return Ok(Receipt { is_duplicate: true, ..receipt });
        }
        self.cause.clone_from(headers);
        let signature =
            Signature { id: id.clone(), author: author.clone(), at: moment(self.now), reason: reason.clone() };
        let digests: Vec<Digest> = keys.iter().map(|key| self.keeper.records.digest(key)).collect();
        // A retraction that names no keys finds its fix's records here.
        let is_fix = matches!(operation, Operation::Fix(_));
        self.change.set_note(&taken, if is_fix { digests.as_flattened() } else { &[] })?;
        let early: Option<Signature> = self.note(&format!("retraction {id}"))?;
        for (key, digest) in keys.iter().zip(&digests) {
            let mut record = self.get(digest)?.unwrap_or_else(|| Record::new(key));
            match operation {
                Operation::Fix(edit) => {
                    let (signature, edit, headers) = (signature.clone(), edit.clone(), headers.clone());
                    record.fixes.push(Fix { signature, edit, headers, basis: None });
                    record.retractions.extend(early.iter().map(|by| (id.clone(), by.clone())));
                    let is_live = record.retraction(id).is_none();
                    self.amend(digest, record, &mut receipt, is_live)?;
                }
                Operation::Retract(of) => self.retract(digest, record, (of, &signature), &mut receipt)?,
                Operation::Forget => self.forget(digest, record, &mut receipt)?,
                // Its first scrape will send it.
                _ if !record.is_scraped() => receipt.waiting.push(key.clone()),
                _ => self.amend(digest, record, &mut receipt, true)?,
            }
        }
        match operation {
            Operation::Retract(of) if keys.is_empty() => match self.change.note(&format!("command {of}"))? {
                Some(digests) => digests.as_chunks().0.iter().try_for_each(|digest| {
                    let record = self.get(digest)?.filter(|record| record.has_fix(of));
                    record.map_or(Ok(()), |record| self.retract(digest, record, (of, &signature), &mut receipt))
                })?,
                None => {
                    receipt.awaited_fix = Some(of.clone());
                    self.set_note(&format!("retraction {of}"), &Signature { reason: None, ..signature })?;
                }
            },
            Operation::ReprocessAll(filter) => self.sweep(filter.clone())?,
            _ => {}
        }
        Ok(receipt)
    }

    /// Asks for all records that meet the filter to leave again, a page at a time.
    pub fn sweep(&mut self, filter: Option<String>) -> Result<()> {
        let mut sweeps: Vec<Sweep> = self.note(SWEEPS)?.unwrap_or_default();
        let new = Sweep { filter, after: None, headers: self.cause.clone() };
        sweeps.retain(|sweep| sweep.filter != new.filter);
        sweeps.push(new);
        self.set_note(SWEEPS, &sweeps)
    }
}
