//! How far a run has come, for another thread to show, and the switch that stops it.

mod steps;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use transship_connectors::singer::program::Log;
use transship_core::{Error, Result, Split};

use self::steps::Steps;
pub use self::steps::{Awaited, Side, StepFigures, StepState};
use crate::StreamReport;

/// `done` and `total` are in rough bytes of the source. `done` goes back when a stream has to start again.
#[derive(Default)]
pub struct Progress {
    pub total: AtomicU64,
    pub done: AtomicU64,
    pub rows: AtomicU64,
    /// Set when every row is staged.
    pub committing: AtomicBool,
    /// Set it to stop the run and leave the destination as it was.
    pub stop: Arc<AtomicBool>,
    /// Is told what taps and targets log, as they do.
    pub log: Option<Log>,
    /// Set when one stream has failed, so that the others give up.
    pub(crate) failed: AtomicBool,
    /// Set once the run is known to go on until it is stopped.
    pub(crate) is_endless: AtomicBool,
    /// The rows that an API has sent, which are read only once it has sent all.
    pub(crate) fetched_rows: Arc<AtomicU64>,
    /// Set while staged rows are sent to an API.
    pub(crate) is_delivering: AtomicBool,
    /// The nanoseconds that this step has spent on each [`Side`].
    pub(crate) busy: [AtomicU64; 2],
    pub(crate) steps: Mutex<Steps>,
}

impl Progress {
    /// For the next step.
    pub(crate) fn reset(&self) {
        [&self.total, &self.done, &self.rows, &*self.fetched_rows]
            .into_iter()
            .for_each(|counter| counter.store(0, Relaxed));
        self.busy.iter().for_each(|nanos| nanos.store(0, Relaxed));
        [&self.committing, &self.is_delivering].into_iter().for_each(|flag| flag.store(false, Relaxed));
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.stop.load(Relaxed) || self.failed.load(Relaxed) { Err(Error::cancelled()) } else { Ok(()) }
    }
}

/// One attempt's share of the progress.
pub(crate) struct Tally<'a> {
    pub progress: &'a Progress,
    done: AtomicU64,
    rows: AtomicU64,
    /// How many of the rows only stand for a child table's parent.
    pub parents: AtomicU64,
    bytes: AtomicU64,
    /// The nanoseconds spent on the source, and on the destination.
    busy: [AtomicU64; 2],
}

/// A tally's figures at one moment.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Counts([u64; 5]);

impl<'a> Tally<'a> {
    pub fn new(progress: &'a Progress) -> Self {
        Self {
            progress,
            done: AtomicU64::new(0),
            rows: AtomicU64::new(0),
            parents: AtomicU64::new(0),
            bytes: AtomicU64::new(0),
            busy: Default::default(),
        }
    }

    pub fn meter(&self, split: &Split) -> Meter<'_> {
        Meter { tally: self, weight: split.weight, reached: 0 }
    }

    pub fn add(&self, weight: u64, rows: u64) {
        for (counter, more) in
            [(&self.done, weight), (&self.progress.done, weight), (&self.rows, rows), (&self.progress.rows, rows)]
        {
            counter.fetch_add(more, Relaxed);
        }
    }

    pub fn rows(&self) -> u64 {
        self.rows.load(Relaxed)
    }

    pub fn counts(&self) -> Counts {
        Counts([&self.done, &self.rows, &self.bytes, &self.busy[0], &self.busy[1]].map(|own| own.load(Relaxed)))
    }

    /// For a tally in another process, whose counts have gone from `before` to `now`. They may have gone back.
    pub fn recount(&self, before: Counts, now: Counts) {
        let [done, rows, bytes, busy @ ..]: [u64; 5] = std::array::from_fn(|at| now.0[at].wrapping_sub(before.0[at]));
        self.add(done, rows);
        self.bytes.fetch_add(bytes, Relaxed);
        for (counter, more) in [&self.busy, &self.progress.busy].into_iter().flat_map(|sides| sides.iter().zip(busy)) {
            counter.fetch_add(more, Relaxed);
        }
    }

    /// Counts the time from `since` until now against one side, and starts `since` again.
    pub fn charge(&self, side: Side, since: &mut Instant) {
        let elapsed = std::mem::replace(since, Instant::now()).elapsed();
        for busy in [&self.busy, &self.progress.busy] {
            busy[side as usize].fetch_add(elapsed.as_nanos() as u64, Relaxed);
        }
    }

    pub fn timed<T>(&self, side: Side, work: impl FnOnce() -> T) -> T {
        let (mut since, result) = (Instant::now(), work());
        self.charge(side, &mut since);
        result
    }

    /// A report with only the bytes and the times.
    pub fn costs(&self) -> StreamReport {
        let [source_seconds, destination_seconds] = self.busy.each_ref().map(|nanos| nanos.load(Relaxed) as f64 / 1e9);
        StreamReport { bytes: self.bytes.load(Relaxed), source_seconds, destination_seconds, ..StreamReport::default() }
    }

    pub fn take_back(self) {
        self.progress.done.fetch_sub(self.done.into_inner(), Relaxed);
        self.progress.rows.fetch_sub(self.rows.into_inner(), Relaxed);
    }
}

/// Follows the reading of one split. Its whole weight counts once it is dropped.
pub(crate) struct Meter<'a> {
    tally: &'a Tally<'a>,
    weight: u64,
    reached: u64,
}

impl Meter<'_> {
    pub fn advance(&mut self, reached: u64, rows: u64) {
        let before = self.reached;
        self.reached = reached.max(before);
        self.tally.bytes.fetch_add(self.reached - before, Relaxed);
        self.tally.add(self.reached.min(self.weight) - before.min(self.weight), rows);
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.tally.add(self.weight.saturating_sub(self.reached), 0);
    }
}
