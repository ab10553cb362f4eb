//! The rows that were delivered without a file. Each is kept until the file comes, or a later version of the row does.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_array::RecordBatch;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use transship_core::sorter::Sorter;
use transship_core::{Error, Result, Spool, Table, id, tag};
use transship_transform::fingerprint;

/// How the cause of a row that is set aside for want of a file begins.
pub const CANNOT_FETCH: &str = "a file cannot be fetched";
/// The hash of a row's key, its cursor, and its number in this run.
const MARK_BYTES: usize = 16 + 16 + 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct Gap {
    /// Which file it is, and why it is missing.
    pub said: String,
    pub is_flagged: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Waiting {
    pub gaps: Vec<Gap>,
    /// The JSON of the row as it was read, if it can be sent again.
    pub row: Option<String>,
    /// Its columns that hold JSON.
    pub json: Vec<String>,
}

pub struct Ledger {
    /// By the hash of the row's key, this run's token, and the row's number.
    table: Arc<dyn Table>,
    token: String,
    /// Whether this read brings every row, so that none waits from before.
    is_whole: bool,
    spool: Arc<dyn Spool>,
    marks: Mutex<Sorter<MARK_BYTES>>,
    count: AtomicU64,
    /// While waiting rows are tried again, what each lacks now.
    retried: Mutex<Option<HashMap<String, Vec<Gap>>>>,
}

impl Gap {
    pub fn error(&self) -> Error {
        Error::data(format!("{CANNOT_FETCH}: {}", self.said))
    }
}

impl Waiting {
    pub fn new(gaps: Vec<Gap>, as_read: Option<(String, RecordBatch)>) -> Self {
        let fields = as_read.iter().flat_map(|(_, batch)| batch.schema_ref().fields());
        let json = fields.filter(|field| tag::is_json(field)).map(|field| field.name().clone()).collect();
        Self { gaps, json, row: as_read.map(|(row, _)| row) }
    }
}

/// The part of an entry's name that stands for its row's key.
pub fn row_of(entry: &str) -> &str {
    entry.split(' ').next().unwrap_or_default()
}

impl Ledger {
    pub fn new(table: Arc<dyn Table>, is_whole: bool, spool: Arc<dyn Spool>) -> Result<Self> {
        let (marks, count) = (Mutex::new(Sorter::new(spool.clone())), AtomicU64::new(0));
        Ok(Self { table, token: id::random()?, is_whole, spool, marks, count, retried: Mutex::default() })
    }

    fn entry(&self, mark: &[u8; MARK_BYTES]) -> String {
        format!("{} {} {}", hex::encode(&mark[..16]), self.token, hex::encode(&mark[32..]))
    }

    pub fn put(&self, entry: &str, waiting: Option<&Waiting>) -> Result<()> {
        let record = waiting.map(serde_json::to_vec).transpose().map_err(Error::system)?;
        self.table.put(&[(entry, record.as_deref())])
    }

    /// For every row that is delivered, with its key or else its text.
    pub fn note(&self, row: Result<Vec<String>, &String>, rank: [u8; 16], waiting: Option<Waiting>) -> Result<()> {
        let hash = fingerprint::of_text(format!("{row:?}").as_bytes()).to_be_bytes();
        if let Some(retried) = &mut *self.retried.lock() {
            retried.insert(hex::encode(hash), waiting.map(|waiting| waiting.gaps).unwrap_or_default());
            return Ok(());
        }
        let parts = [&hash[..], &rank, &self.count.fetch_add(1, Relaxed).to_be_bytes()];
        self.marks.lock().push(&parts)?;
        waiting
            .map_or(Ok(()), |own| self.put(&self.entry(&transship_core::sorter::part(&parts.concat(), 0)), Some(&own)))
    }

    /// Before the commit: of the rows with one key, only the one that a merge keeps may go on waiting.
    pub fn settle(&self) -> Result<()> {
        let marks = std::mem::replace(&mut *self.marks.lock(), Sorter::new(self.spool.clone()));
        if self.is_catching_up() {
            return Ok(());
        }
        let (mut entries, mut outdated) = (HashMap::<String, Vec<String>>::new(), Vec::new());
        self.table.each(&mut |entry, _| {
            entries.entry(row_of(entry).to_owned()).or_default().push(entry.to_owned());
            Ok(())
        })?;
        if entries.is_empty() {
            return Ok(());
        }
        marks.groups(16, |group| {
            let latest = self.entry(&group[group.len() - 1]);
            outdated.extend(entries.remove(row_of(&latest)).into_iter().flatten().filter(|entry| *entry != latest));
            Ok(())
        })?;
        outdated.extend(entries.into_values().flatten().filter(|_| self.is_whole));
        self.table.put(&outdated.iter().map(|entry| (entry.as_str(), None)).collect::<Vec<_>>())?;
        self.table.sync()
    }

    /// For a stream that this run has only looked through, since an earlier one has delivered it.
    pub fn withdraw(&self) -> Result<()> {
        self.each(|entry, _, is_new| if is_new { self.put(entry, None) } else { Ok(()) })
    }

    /// Visits each entry, and says whether this run has made it.
    pub fn each(&self, mut visit: impl FnMut(&str, Waiting, bool) -> Result<()>) -> Result<()> {
        self.table.each(&mut |entry, record| {
            visit(entry, serde_json::from_slice(record).map_err(Error::system)?, entry.contains(&self.token))
        })
    }

    pub fn is_catching_up(&self) -> bool {
        self.retried.lock().is_some()
    }

    /// Runs `work` without changing any entry, and gives what each row that passed lacks, by [`row_of`].
    pub fn catching_up(&self, work: impl FnOnce() -> Result<()>) -> Result<HashMap<String, Vec<Gap>>> {
        *self.retried.lock() = Some(HashMap::new());
        let done = work();
        done.map(|()| self.retried.lock().take().unwrap_or_default())
    }
}
