//! A destination that takes rows one at a time, and so must keep its own account of them.

use crate::{Commit, Notice, Result};

/// Streams have their names in the destination, and rows are known by their keys, as text.
pub trait Ledger: Sync {
    /// Names the account that is written to, among those at one place.
    fn account_name(&self, owner: &str) -> Result<String>;

    /// Sends what is new or changed, parents first. [`crate::Destination::commit`] then only keeps the positions.
    /// Rows that are `mended` stand for the refused ones with their keys, for as long as those stay as they were.
    fn deliver(&self, commits: &[Commit], mended: bool, observer: &dyn Observer) -> Result<Vec<Notice>>;

    /// Compares staged rows with their records, and says for each stream whether it could ask the destination itself.
    /// With `forgets`, the records that are gone from there leave the ledger.
    fn reconcile(&self, commits: &[Commit], owner: &str, forgets: bool, observer: &dyn Observer) -> Result<Vec<bool>>;

    /// Removes the records that `owner` made, children first. With `may_be_gone`, none need be found.
    fn undo(&self, owner: &str, may_be_gone: bool, observer: &dyn Observer) -> Result<()>;

    /// Takes a person's word on a row in doubt: the id of its record, or that there is none.
    fn settle(&self, owner: &str, row: (&str, &str), id: Option<&str>) -> Result<()>;
}

/// It is called from many threads, once for each row. An error stops the work.
pub trait Observer: Sync {
    fn see(&self, finding: Finding) -> Result<()>;

    /// Called before each request.
    fn may_go_on(&self) -> Result<()>;
}

pub struct Finding<'a> {
    pub stream: &'a str,
    pub key: &'a str,
    /// A JSON object. It is empty for a record that has no row at hand.
    pub row: &'a str,
    /// That of its record.
    pub id: Option<&'a str>,
    pub fate: Fate,
}

/// Each text says why.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fate {
    Made,
    Updated,
    Unchanged,
    Removed,
    /// What was asked has not happened.
    Refused(String),
    /// It needs another row's record first.
    Waiting(String),
    /// It is not known whether its record was made.
    InDoubt(String),
    /// Its record has other values.
    Differs(String),
    /// A record that no row accounts for.
    Extra(String),
}
