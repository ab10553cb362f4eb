//! One entry of `attachments`, with its two places, and the fetching of its files.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bytesize::ByteSize;
use parking_lot::Mutex;
use transship_connectors::http::client::{Failure, Outcome};
use transship_connectors::http::fetch::may_have_expired;
use transship_core::{Error, Kind, Result, parallel};

use super::Attachment;
use super::depot::{Arrival, Depot, Kept};
use super::links::Wanted;
use super::origin::{Incoming, Link, Origin};

const LARGEST_BYTES: u64 = 16_000_000_000;
/// A body that announces no size may be endless.
const LARGEST_UNANNOUNCED_BYTES: u64 = 2_000_000_000;
const MOST_FAILURES: usize = 100_000;

pub struct Rule {
    /// Its key in `attachments`.
    pub name: String,
    /// The column that it adds.
    pub column: String,
    pub options: Attachment,
    /// Whether the source's connection has it, and so may name columns that an account's rows lack.
    pub is_described: bool,
    pub origin: Origin,
    pub depot: Depot,
    pub stop: Arc<AtomicBool>,
    pub fetched: AtomicU64,
    /// Why files have failed in this run, by id. It is held while files are fetched, so that none is fetched twice.
    pub failures: Arc<Mutex<HashMap<String, String>>>,
}

/// For each id, the file or why it is missing.
pub type Found = HashMap<String, Result<Kept, String>>;
/// Gives a new link for each of these files, where it can.
pub type Refresh<'a> = &'a (dyn Fn(&[&Wanted]) -> Result<Vec<Option<Link>>> + Sync);

struct Task<'a> {
    wanted: &'a Wanted,
    link: Link,
    record: Option<Kept>,
}

impl Rule {
    fn check(&self, size: u64, is_announced: bool) -> Outcome<()> {
        let usual = if is_announced { LARGEST_BYTES } else { LARGEST_UNANNOUNCED_BYTES };
        match self.options.max_size.map_or(usual, |most| most.0) {
            _ if self.stop.load(Relaxed) => Err(Error::cancelled().into()),
            most if size > most => Err(Error::data(format!(
                "the file is larger than {}, which is `max_size`",
                ByteSize(most).display().si()
            ))
            .into()),
            _ => Ok(()),
        }
    }

    /// What an earlier run has fetched, if that is still in the folder.
    fn held<'a>(&self, task: &'a Task) -> Result<Option<&'a Kept>> {
        let Some(kept) = &task.record else { return Ok(None) };
        Ok(self.depot.has(&task.wanted.id, kept)?.then_some(kept))
    }

    /// An error is the step's, and a failure only this file's.
    fn fetch(&self, task: &Task, hand_in: &dyn Fn(Arrival) -> Result<()>) -> Result<Outcome<Kept>> {
        let Task { wanted, link, record } = task;
        self.check(0, false)?;
        let held = self.held(task)?;
        if let Some(kept) = held.filter(|kept| self.origin.is_current(link, kept, &wanted.row)) {
            return Ok(Ok(kept.clone()));
        }
        let take = |incoming: Incoming| {
            if let Some(kept) = held.filter(|kept| kept.revision == incoming.revision) {
                return Ok(self.depot.confirm(wanted, kept));
            }
            let is_announced = incoming.size.is_some();
            let written =
                self.depot.write((wanted, record.as_ref()), incoming, |size| self.check(size, is_announced))?;
            Ok(written.and_then(|arrival| {
                let kept = arrival.kept.clone();
                self.fetched.fetch_add(1, Relaxed);
                hand_in(arrival).map(|()| kept)
            }))
        };
        match self.origin.open(link, wanted.name.as_ref(), take) {
            Ok(kept) => kept.map(Ok),
            Err(Failure::Final(error)) if matches!(error.kind(), Kind::Cancelled | Kind::Usage) => Err(error),
            Err(failure) => self.depot.discard(&wanted.id).map(|()| Err(failure)),
        }
    }

    /// What earlier runs have fetched.
    pub fn known(&self, wanted: &[&Wanted]) -> Result<Found> {
        let records = self.depot.records(&wanted.iter().map(|own| own.id.as_str()).collect::<Vec<_>>())?;
        Ok(wanted.iter().zip(records).filter_map(|(own, record)| Some((own.id.clone(), Ok(record?)))).collect())
    }

    /// Fetches the files that are not there yet. No two of `wanted` may have one id.
    pub fn obtain(&self, wanted: &[&Wanted], refresh: Refresh) -> Result<Found> {
        let (mut failures, mut found, mut tasks) = (self.failures.lock(), Found::new(), Vec::new());
        let records = self.depot.records(&wanted.iter().map(|own| own.id.as_str()).collect::<Vec<_>>())?;
        for (wanted, record) in wanted.iter().zip(records) {
            match (failures.get(&wanted.id), &wanted.link) {
                (Some(cause), _) => drop(found.insert(wanted.id.clone(), Err(cause.clone()))),
                (_, Err(error)) => drop(found.insert(wanted.id.clone(), Err(error.message().to_owned()))),
                (_, Ok(link)) => tasks.push(Task { wanted, link: link.clone(), record }),
            }
        }
        let new = tasks.iter().filter(|task| task.record.is_none()).map(|task| task.wanted.id.as_str());
        self.depot.announce(&new.collect::<Vec<_>>())?;
        let mut is_first = true;
        while !tasks.is_empty() {
            let (width, mut expired) = (self.origin.width(), Vec::new());
            let outcomes =
                self.depot.receiving(|hand_in| parallel::map(&tasks, width, |task| self.fetch(task, hand_in)))?;
            // New links can expire in their turn while others are being used.
            let may_refresh = std::mem::take(&mut is_first) || outcomes.iter().any(Result::is_ok);
            for (task, outcome) in tasks.into_iter().zip(outcomes) {
                let has_expired =
                    matches!((&task.link, &outcome), (Link::Url(url), Err(own)) if may_have_expired(url, own));
                // A server that no longer gives a file takes nothing away from its row.
                let outcome = match outcome {
                    Err(refusal @ Failure::Refused(..)) => self.held(&task)?.cloned().ok_or(refusal),
                    other => other,
                };
                found.insert(task.wanted.id.clone(), outcome.map_err(|own| Error::from(own).message().to_owned()));
                expired.extend((has_expired && may_refresh).then_some(task));
            }
            let links = refresh(&expired.iter().map(|task| task.wanted).collect::<Vec<_>>()).or_else(|error| {
                let more = format!("; its row could not be read again: {}", error.message());
                for task in &expired {
                    found
                        .entry(task.wanted.id.clone())
                        .and_modify(|own| own.as_mut().err().into_iter().for_each(|own| *own += &more));
                }
                if error.kind() == Kind::Cancelled { Err(error) } else { Ok(Vec::new()) }
            })?;
            let renewed = expired.into_iter().zip(links);
            tasks = renewed
                .filter_map(|(task, link)| Some(Task { link: link.filter(|new| *new != task.link)?, ..task }))
                .collect();
        }
        failures.extend(found.iter().filter_map(|(id, own)| Some((id.clone(), own.as_ref().err()?.clone()))));
        match failures.values().next().filter(|_| failures.len() > MOST_FAILURES) {
            Some(cause) => {
                Err(Error::data(format!("more than {MOST_FAILURES} files cannot be fetched, one because {cause}")))
            }
            None => Ok(found),
        }
    }
}
