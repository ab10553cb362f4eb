//! One attempt at a stream: its splits are grouped into parts, and each part is read, shaped and staged by one lane.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use arrow_array::RecordBatch;
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use transship_connectors::fault::{self, Point};
use transship_core::{
    Destination, Error, Kind, Load, Mode, NativeRows, Place, Reading, Result, Split, Staged, Stager, parallel, queue,
};

use crate::progress::{Side, Tally};
use crate::rejects::Gathered;
use crate::resume::Resumption;
use crate::rows::Rows;
use crate::shape::Plan;
use crate::shaper::Shaper;

/// Between a reading thread and a staging thread.
const QUEUE_BYTES: usize = 16 << 20;
/// Less than this is not worth a thread.
const LEAST_PART_WEIGHT: u64 = 1 << 20;

/// Limits how many parts of all streams are under way, and so the memory.
pub struct Lanes {
    pub count: usize,
    free: Mutex<usize>,
    freed: Condvar,
}

impl Lanes {
    pub fn new(count: usize) -> Self {
        Self { count, free: Mutex::new(count), freed: Condvar::new() }
    }

    fn occupy<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut free = self.free.lock();
        self.freed.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        drop(free);
        let result = work();
        *self.free.lock() += 1;
        self.freed.notify_one();
        result
    }
}

/// Groups neighbouring splits into parts of even weight, as many for each lane.
pub fn group(splits: &[Split], most_weight: u64, lanes: usize) -> Vec<Range<usize>> {
    let total: u64 = splits.iter().map(|split| split.weight).sum();
    let count = total.div_ceil(most_weight).next_multiple_of(lanes as u64).min(total / LEAST_PART_WEIGHT).max(1);
    let (mut parts, mut before, mut last) = (Vec::<Range<usize>>::new(), 0, None);
    for (index, split) in splits.iter().enumerate() {
        let part = (u128::from(before + split.weight / 2) * u128::from(count) / u128::from(total.max(1)))
            .min(u128::from(count - 1));
        match parts.last_mut().filter(|_| last == Some(part)) {
            Some(range) => range.end = index + 1,
            None => parts.push(index..index + 1),
        }
        (before, last) = (before + split.weight, Some(part));
    }
    parts
}

/// The earliest failure of an attempt. Every split before `split` was read without one.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub error: Error,
    pub split: usize,
    /// The row within the split, if the error is about one value.
    pub row: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub reading: &'a dyn Reading,
    pub splits: &'a [Split],
    pub shaper: &'a Shaper,
    pub plan: &'a Plan,
    pub destination: &'a dyn Destination,
    pub load: &'a Load,
    pub tally: &'a Tally<'a>,
    pub rejects: &'a Gathered,
}

/// Rows in the destination's types, and where they came from.
struct Shaped {
    rows: Rows,
    split: usize,
    first_row: u64,
}

impl Failure {
    fn new(error: Error, split: usize, first_row: u64) -> Self {
        Self { row: error.batch_row().map(|row| first_row + row as u64), error, split }
    }
}

/// For one that is of no split in particular.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, split: 0, row: None }
    }
}

impl Attempt<'_> {
    pub fn run(&self, all_lanes: &Lanes, resumption: Option<&Resumption>) -> Result<Vec<Staged>, Failure> {
        let abilities = self.destination.abilities();
        let lanes = if abilities.parallel { all_lanes.count } else { 1 };
        let parts =
            resumption.map_or_else(|| group(self.splits, abilities.part_weight, lanes), |own| own.parts.clone());
        // With lanes to spare, reading and staging get a thread each.
        let is_queued =
            parts.len() < all_lanes.count && self.splits.iter().any(|split| split.weight >= LEAST_PART_WEIGHT / 4);
        let (next, first_failed, outcomes) =
            (AtomicUsize::new(0), AtomicUsize::new(usize::MAX), Mutex::new(Vec::new()));
        // A part is numbered only once it has a lane, so the one that the others wait for is never without one.
        let take_part = || {
            let part = next.fetch_add(1, SeqCst);
            let is_wanted =
                || if first_failed.load(SeqCst) < part { Err(Error::cancelled()) } else { self.tally.progress.check() };
            let splits = parts.get(part).filter(|_| first_failed.load(SeqCst) > part)?;
            let guarded =
                parallel::guarded(|| Ok(self.run_part(resumption, (part, splits.clone()), is_queued, &is_wanted)));
            let outcome = guarded.unwrap_or_else(|error| Err(Failure::new(error, splits.start, 0)));
            if outcome.is_err() {
                first_failed.fetch_min(part, SeqCst);
            }
            outcomes.lock().push((part, outcome));
            Some(())
        };
        let work = || while all_lanes.occupy(take_part).is_some() {};
        std::thread::scope(|scope| {
            (1..lanes.min(parts.len())).for_each(|_| drop(scope.spawn(work)));
            work();
        });
        let mut outcomes = outcomes.into_inner();
        outcomes.sort_by_key(|(part, _)| *part);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }

    /// Counts a part that a killed run has finished.
    pub fn inherited(&self, resumption: Option<&Resumption>, part: usize, splits: Range<usize>) -> Option<Staged> {
        let staged = resumption?.finished.get(&part)?;
        self.tally.add(self.splits[splits].iter().map(|split| split.weight).sum(), staged.rows);
        Some(staged.clone())
    }

    fn run_part(
        &self,
        resumption: Option<&Resumption>,
        (part, splits): (usize, Range<usize>),
        is_queued: bool,
        is_wanted: &(dyn Fn() -> Result<()> + Sync),
    ) -> Result<Staged, Failure> {
        if let Some(staged) = self.inherited(resumption, part, splits.clone()) {
            return Ok(staged);
        }
        let at_start = |error| Failure::new(error, splits.start, 0);
        let stager = self.destination.stage(self.load, part).map_err(at_start)?;
        let staged = self.fill(stager, splits.clone(), is_queued, is_wanted)?;
        resumption.map_or(Ok(()), |own| own.keep(part, &staged)).map_err(at_start)?;
        fault::pass(Point::PartStaged);
        Ok(staged)
    }

    /// Reads, shapes and stages one part, in a lane or on an executor.
    pub fn fill(
        &self,
        mut stager: Box<dyn Stager + '_>,
        splits: Range<usize>,
        is_queued: bool,
        is_wanted: &(dyn Fn() -> Result<()> + Sync),
    ) -> Result<Staged, Failure> {
        let at_start = |error| Failure::new(error, splits.start, 0);
        let may_pass = self.destination.abilities().takes_native_rows && !self.load.is(Mode::Merge);
        if may_pass && self.shaper.is_idle(&self.reading.schema()) && self.plan.passes_through(&self.shaper.schema) {
            self.splits[splits.clone()]
                .iter()
                .try_for_each(|split| self.pass(split, is_wanted, &mut *stager))
                .map_err(at_start)?;
        } else {
            self.shape(splits.clone(), is_queued, is_wanted, &mut *stager)?;
        }
        self.tally.timed(Side::Destination, || stager.finish()).map_err(at_start)
    }

    fn pass(&self, split: &Split, is_wanted: &dyn Fn() -> Result<()>, stager: &mut dyn Stager) -> Result<()> {
        let (mut meter, mut since) = (self.tally.meter(split), Instant::now());
        self.reading.read_native(split, &mut |NativeRows { bytes, rows, reached }| {
            is_wanted()?;
            meter.advance(reached, rows);
            self.tally.charge(Side::Source, &mut since);
            stager.write_native(bytes).map(|()| self.tally.charge(Side::Destination, &mut since))
        })
    }

    fn shape(
        &self,
        splits: Range<usize>,
        is_queued: bool,
        is_wanted: &(dyn Fn() -> Result<()> + Sync),
        stager: &mut dyn Stager,
    ) -> Result<(), Failure> {
        let mut write = |Shaped { mut rows, split, first_row }: Shaped| {
            let mut write = |batch: &RecordBatch| if batch.num_rows() == 0 { Ok(()) } else { stager.write(batch) };
            let written = self.tally.timed(Side::Destination, || {
                rows.map(|batch| write(batch).map(|()| batch.clone()).map_err(|error| self.final_error(error)))
            });
            self.tally.add(0, rows.len() as u64);
            let kept = written.and_then(|()| self.rejects.add(split, first_row, rows.take_bad()));
            kept.map_err(|error| Failure::new(error, split, first_row))
        };
        if is_queued {
            let (sender, receiver) = queue::bounded(QUEUE_BYTES);
            std::thread::scope(|scope| {
                let reader = scope.spawn(move || {
                    self.read(splits, is_wanted, &mut |shaped| {
                        let (bytes, split) = (shaped.rows.batch.get_array_memory_size(), shaped.split);
                        sender.send(shaped, bytes).map_err(|error| Failure::new(error, split, 0))
                    })
                });
                let written = std::iter::from_fn(move || receiver.receive()).try_for_each(&mut write);
                written.and(reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        } else {
            self.read(splits, is_wanted, &mut write)
        }
    }

    fn read(
        &self,
        splits: Range<usize>,
        is_wanted: &dyn Fn() -> Result<()>,
        send: &mut dyn FnMut(Shaped) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        for index in splits {
            let (split, mut downstream, mut since) = (&self.splits[index], None, Instant::now());
            let mut meter = self.tally.meter(split);
            let outcome = self.shaper.read(self.reading, (index, split), &mut |mut rows, first_row, reached| {
                is_wanted()?;
                self.tally.charge(Side::Source, &mut since);
                rows.map(|batch| self.plan.shape(batch).map_err(|error| self.final_error(error)))?;
                self.tally.charge(Side::Destination, &mut since);
                downstream = send(Shaped { rows, split: index, first_row }).err();
                since = Instant::now();
                meter.advance(reached, 0);
                downstream.as_ref().map_or(Ok(()), |_| Err(Error::cancelled()))
            });
            self.tally.charge(Side::Source, &mut since);
            outcome.map_err(|(error, row)| downstream.unwrap_or(Failure { error, split: index, row }))?;
        }
        Ok(())
    }

    /// Where bad rows are set aside, a value that no type is left to hold makes its row one of them.
    fn final_error(&self, error: Error) -> Error {
        let is_open = self.shaper.rejects && error.kind() == Kind::Unfit;
        is_open.then(|| self.plan.yielding_column(error.clone()).err()).flatten().unwrap_or(error)
    }

    /// The failure's error, with the place in the source where that is known.
    pub fn explain(&self, Failure { error, split, row }: Failure) -> Error {
        let place = self.splits.get(split).zip(row).filter(|_| error.kind() != Kind::Surprise);
        error.at(place.map_or_else(Place::default, |(split, row)| self.reading.locate(split, row)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grouped(weights: &[u64], most_weight: u64, lanes: usize) -> Vec<Range<usize>> {
        group(&weights.iter().map(|weight| Split::whole(0, weight << 20)).collect::<Vec<_>>(), most_weight << 20, lanes)
    }

    #[test]
    fn parts_cover_every_split_evenly() {
        assert_eq!(grouped(&[4; 8], 20, 2), [0..4, 4..8]);
        assert_eq!(grouped(&[100, 1, 1, 0], 1000, 2), [0..1, 1..4]);
        assert_eq!(grouped(&[0, 0], 20, 2).len(), 1);
    }
}
