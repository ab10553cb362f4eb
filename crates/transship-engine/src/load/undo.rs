//! Removes the records that a step has made in an API.

use std::sync::atomic::Ordering::Relaxed;

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::Serialize;
use transship_core::{Error, Fate, Finding, Ledger, Observer, Result};

use crate::run::Run;
use crate::{Mask, Progress};

/// So many of each stream's records that stay are named.
const NAMED: usize = 100;

#[derive(Debug, Default, Serialize)]
pub struct Undone {
    pub name: String,
    pub removed: u64,
    /// How many records are still there, or may be.
    pub left: u64,
    /// The first of their keys, each with the cause.
    pub causes: Vec<(String, String)>,
}

struct Counter<'a> {
    streams: Mutex<IndexMap<String, Undone>>,
    progress: &'a Progress,
    mask: &'a Mask,
}

impl Observer for Counter<'_> {
    fn see(&self, Finding { stream, key, fate, .. }: Finding) -> Result<()> {
        let mut streams = self.streams.lock();
        let undone =
            streams.entry(stream.to_owned()).or_insert_with(|| Undone { name: stream.to_owned(), ..Undone::default() });
        self.progress.rows.fetch_add(1, Relaxed);
        let why = match fate {
            Fate::Refused(why) => why,
            Fate::InDoubt(why) => format!("it is not known whether its record was made: {why}"),
            _ => {
                undone.removed += 1;
                return Ok(());
            }
        };
        undone.left += 1;
        undone.causes.extend((undone.causes.len() < NAMED).then(|| (key.to_owned(), self.mask.apply(&why))));
        Ok(())
    }

    fn may_go_on(&self) -> Result<()> {
        self.progress.check()
    }
}

impl Run<'_> {
    pub fn with_ledger<T>(&mut self, work: impl FnOnce(&dyn Ledger) -> Result<T>) -> Result<T> {
        let (destination, _) = self.destination()?;
        work(destination.ledger().ok_or_else(|| {
            Error::usage(format!("{} is no API, and only what was sent to an API can be undone", self.report.to))
        })?)
    }

    pub fn undo(&mut self, owner: &str, may_be_gone: bool) -> Result<Vec<Undone>> {
        let counter = Counter { streams: Mutex::default(), progress: self.progress, mask: &self.step.mask };
        self.with_ledger(|ledger| ledger.undo(owner, may_be_gone, &counter))?;
        Ok(counter.streams.into_inner().into_values().collect())
    }
}
