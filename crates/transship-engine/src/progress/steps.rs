//! The figures of a run's steps, while they run and afterwards. They hold no row's values.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use transship_core::{Error, Kind};
use utoipa::ToSchema;

use super::Progress;
use crate::StreamReport;

/// The rate and the time left are judged by so much of the recent past.
const RECENT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Source,
    Destination,
}

impl Side {
    /// `None` if neither was timed.
    pub fn slower([source, destination]: [f64; 2]) -> Option<Self> {
        (source + destination > 0.0).then_some(if source > destination { Self::Source } else { Self::Destination })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepState {
    /// The latest run has not come to it.
    #[default]
    Pending,
    Running,
    Done,
    /// Done, but rows were set aside.
    Flagged,
    Waiting,
    Failed,
    Stopped,
    Undone,
}

/// What a person must give before a step goes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    Mapping,
    Approval,
    /// It has been approved, and only needs to be run.
    Resume,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct StepFigures {
    pub name: String,
    pub state: StepState,
    pub waits_for: Option<Awaited>,
    /// Those read so far, or sent so far to an API.
    pub rows: u64,
    /// Known once the step has ended, as `rejected` is.
    pub written: u64,
    pub rejected: u64,
    pub seconds: f64,
    pub rows_per_second: f64,
    /// From 0 to 1, while it runs and the source's size is known.
    pub fraction: Option<f64>,
    pub seconds_left: Option<f64>,
    pub slow_side: Option<Side>,
    /// Whether every row is staged.
    pub is_committing: bool,
}

struct Sample {
    at: Instant,
    rows: u64,
    done: u64,
}

#[derive(Default)]
pub(crate) struct Steps {
    ended: Vec<StepFigures>,
    running: Option<(String, Instant)>,
    /// The oldest first.
    samples: VecDeque<Sample>,
}

impl StepState {
    pub(crate) fn after(error: &Error) -> Self {
        match error.kind() {
            Kind::Waiting => Self::Waiting,
            Kind::Cancelled => Self::Stopped,
            _ => Self::Failed,
        }
    }
}

impl Progress {
    pub(crate) fn begin_run(&self) {
        *self.steps.lock() = Steps::default();
    }

    pub(crate) fn begin_step(&self, name: &str) {
        self.reset();
        let (steps, at) = (&mut *self.steps.lock(), Instant::now());
        (steps.running, steps.samples) = (Some((name.to_owned(), at)), [Sample { at, rows: 0, done: 0 }].into());
    }

    /// `streams` may have those of other steps too.
    pub(crate) fn end_step(&self, streams: &[StreamReport], error: Option<&Error>) {
        let steps = &mut *self.steps.lock();
        let Some((name, started)) = steps.running.take() else { return };
        let own = || streams.iter().filter(|stream| stream.step.as_ref() == Some(&name));
        let counted = self.rows.load(Relaxed).max(self.fetched_rows.load(Relaxed));
        let rows = own().map(|stream| stream.read).reduce(|sum, read| sum + read).unwrap_or(counted);
        let (seconds, rejected) = (started.elapsed().as_secs_f64(), own().map(|stream| stream.rejected).sum::<u64>());
        let state = error.map_or(if rejected > 0 { StepState::Flagged } else { StepState::Done }, StepState::after);
        let awaited = |error: &Error| match error.message().starts_with(&format!("the step {name:?} needs")) {
            true => Awaited::Approval,
            false => Awaited::Mapping,
        };
        let times = [own().map(|own| own.source_seconds).sum(), own().map(|own| own.destination_seconds).sum()];
        steps.ended.push(StepFigures {
            name: name.clone(),
            state,
            waits_for: error.filter(|_| state == StepState::Waiting).map(awaited),
            rows,
            written: own().map(|stream| stream.written).sum(),
            rejected,
            seconds,
            rows_per_second: rows as f64 / seconds.max(1e-6),
            slow_side: Side::slower(times),
            ..StepFigures::default()
        });
    }

    /// The steps that the run has come to. Each call takes a sample for the rate.
    pub fn steps(&self) -> Vec<StepFigures> {
        let Steps { ended, running, samples } = &mut *self.steps.lock();
        let Some((name, started)) = running else { return ended.clone() };
        let [rows, done, total] = [&self.rows, &self.done, &self.total].map(|counter| counter.load(Relaxed));
        let (at, fetched) = (Instant::now(), self.fetched_rows.load(Relaxed));
        let (is_fetching, rows) = (fetched > rows, rows.max(fetched));
        // The counts start again when a stream does, and when sending begins.
        if samples.back().is_some_and(|last| last.rows > rows || last.done > done) {
            samples.clear();
        }
        samples.push_back(Sample { at, rows, done });
        while samples.get(1).is_some_and(|second| at - second.at > RECENT) {
            samples.pop_front();
        }
        let (span, new_rows, newly_done) = samples
            .front()
            .map(|first| ((at - first.at).as_secs_f64(), rows - first.rows, done - first.done))
            .unwrap_or_default();
        let has_end = done > 0 && total > 0 && !is_fetching;
        let left = || total.saturating_sub(done) as f64 * span / newly_done as f64;
        let busy = self.busy.each_ref().map(|nanos| nanos.load(Relaxed) as f64);
        let live = StepFigures {
            name: name.clone(),
            state: StepState::Running,
            rows,
            seconds: (at - *started).as_secs_f64(),
            rows_per_second: new_rows as f64 / span.max(1e-6),
            fraction: has_end.then(|| (done as f64 / total as f64).min(1.0)),
            seconds_left: (has_end && newly_done > 0).then(left),
            slow_side: match (self.is_delivering.load(Relaxed), is_fetching) {
                (true, _) => Some(Side::Destination),
                (_, true) => Some(Side::Source),
                _ => Side::slower(busy),
            },
            is_committing: self.committing.load(Relaxed),
            ..StepFigures::default()
        };
        ended.iter().cloned().chain([live]).collect()
    }
}
