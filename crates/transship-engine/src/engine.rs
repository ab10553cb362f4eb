//! The entry point, and the resources that a run may use.

use std::time::Instant;

use transship_connectors::{Connection, Context};
use transship_core::{Result, parallel};

use crate::home::Home;
use crate::run::{Membership, Run};
use crate::{Discovered, Progress, Report, Status, Step, discover, endless, singer};

/// What one lane needs at most: a row group as arrays, and encoded.
const LANE_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Engine {
    /// By default as many as there are cores and `memory` has room for.
    pub threads: Option<usize>,
    pub memory: u64,
}

impl Default for Engine {
    fn default() -> Self {
        Self { threads: None, memory: 256 << 20 }
    }
}

impl Engine {
    pub(crate) fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // One lane's worth is left for what waits its turn.
        self.threads.unwrap_or(cores.min((self.memory / LANE_BYTES).saturating_sub(1) as usize)).max(1)
    }

    /// Lists a connection's streams and their columns.
    pub fn discover(&self, connection: &Connection) -> Result<Vec<Discovered>> {
        self.discover_in(connection, &Home::outside_project()?)
    }

    pub(crate) fn discover_in(&self, connection: &Connection, home: &Home) -> Result<Vec<Discovered>> {
        let context = home.context(self.threads());
        let of_tap =
            connection.tap.as_ref().map(|_| singer::discovery::streams(connection, &context, home)).transpose()?;
        of_tap.flatten().map_or_else(|| discover::streams(connection, &context), Ok)
    }

    /// Runs one step. A failure is in the report, which also says whether the destination is as it was.
    pub fn copy(&self, step: &Step, progress: &Progress) -> Report {
        Home::outside_project().map_or_else(Report::failed, |home| self.copy_in(step, &home, progress))
    }

    pub(crate) fn copy_in(&self, step: &Step, home: &Home, progress: &Progress) -> Report {
        let started = Instant::now();
        let (mut report, _) = self.execute(step, None, home, progress);
        report.notices.extend(home.keys.notice());
        Report { seconds: started.elapsed().as_secs_f64(), ..report }
    }

    /// Also gives the digest of what was done, if it was.
    pub(crate) fn execute(
        &self,
        step: &Step,
        membership: Option<Membership>,
        home: &Home,
        progress: &Progress,
    ) -> (Report, Option<String>) {
        if step.keeps_records() {
            return self.with_run(step, home, progress, |run| crate::records::run(self, run, membership, None));
        }
        // A runner that is sent messages keeps the state itself.
        let runs_tap = step.from.tap.is_some() && step.to.receiver.is_none();
        self.with_run(step, home, progress, |run| match step.from.is_endless() {
            true => endless::run(run, membership),
            false if runs_tap => singer::run_tap(self, run, membership),
            false if step.deals_files() => run.take_files(membership),
            false => run.execute(membership, None),
        })
    }

    /// Lists the streams that a step would move, without opening its destination.
    pub(crate) fn preview(&self, step: &Step, home: &Home) -> Report {
        self.with_run(step, home, &Progress::default(), |run| {
            if step.from.is_endless() { endless::preview(run) } else { run.preview() }
        })
        .0
    }

    pub(crate) fn with_run<T>(
        &self,
        step: &Step,
        home: &Home,
        progress: &Progress,
        work: impl FnOnce(&mut Run) -> Result<T>,
    ) -> (Report, Option<T>) {
        if step.lacks_custody() {
            return crate::protect::in_custody(self, step, (home, progress), work);
        }
        let home = &match home.for_step(step) {
            Ok(home) => home,
            Err(error) => return (Report::failed(error), None),
        };
        let mut context = Context { connections: step.connections.clone().into(), ..home.context(self.threads()) };
        (context.programs.log, context.programs.stop) = (progress.log.clone(), progress.stop.clone());
        context.fetched_rows = progress.fetched_rows.clone();
        if let Some(custody) = &step.custody {
            context.programs.log = progress.log.clone().map(|log| custody.censored(log));
        }
        context.is_shared = step.deals_files() && home.state.as_ref().is_some_and(|state| state.is_shared());
        let report = Report { is_untouched: true, ..Report::default() };
        let mut run = Run {
            step,
            home,
            context: &context,
            memory: self.memory,
            progress,
            report,
            attached: Default::default(),
            dealer: None,
        };
        match parallel::guarded(|| work(&mut run)) {
            Ok(result) => (run.report, Some(result)),
            Err(error) => (Report { status: Status::of(&error), error: Some(error), ..run.report }, None),
        }
    }
}
