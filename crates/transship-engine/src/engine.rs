//! The entry point, and the resources that a run may use.

use std::sync::Arc;
use std::time::Instant;

use transship_connectors::{Connection, Context};
use transship_core::{Result, parallel};
use transship_store::{EncryptedSpool, Keys};

use crate::run::{Membership, Run};
use crate::{Discovered, Progress, Report, Status, Step, discover};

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
    fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // One lane's worth is left for what waits its turn.
        self.threads.unwrap_or(cores.min((self.memory / LANE_BYTES).saturating_sub(1) as usize)).max(1)
    }

    fn context(&self, keys: Arc<Keys>) -> Context {
        Context { spools: Arc::new(move || Arc::new(EncryptedSpool::new(keys.clone()))), threads: self.threads() }
    }

    /// Lists a connection's streams and their columns.
    pub fn discover(&self, connection: &Connection) -> Result<Vec<Discovered>> {
        discover::streams(connection, &self.context(Arc::new(Keys::from_environment()?)))
    }

    /// Runs one step. A failure is in the report, which also says whether the destination is as it was.
    pub fn copy(&self, step: &Step, progress: &Progress) -> Report {
        let started = Instant::now();
        let keys = match Keys::from_environment() {
            Ok(keys) => Arc::new(keys),
            Err(error) => return Report::failed(error),
        };
        let (mut report, _) = self.execute(step, None, &keys, progress);
        report.notices.extend(keys.notice());
        Report { seconds: started.elapsed().as_secs_f64(), ..report }
    }

    /// Also gives the digest of what was done, if it was.
    pub(crate) fn execute(
        &self,
        step: &Step,
        membership: Option<Membership>,
        keys: &Arc<Keys>,
        progress: &Progress,
    ) -> (Report, Option<String>) {
        self.with_run(step, keys, progress, |run| run.execute(membership))
    }

    /// Lists the streams that a step would move, without opening its destination.
    pub(crate) fn preview(&self, step: &Step, keys: &Arc<Keys>) -> Report {
        self.with_run(step, keys, &Progress::default(), |run| run.preview()).0
    }

    fn with_run<T>(
        &self,
        step: &Step,
        keys: &Arc<Keys>,
        progress: &Progress,
        work: impl FnOnce(&mut Run) -> Result<T>,
    ) -> (Report, Option<T>) {
        let context = self.context(keys.clone());
        let mut run = Run { step, context, progress, report: Report { is_untouched: true, ..Report::default() } };
        match parallel::guarded(|| work(&mut run)) {
            Ok(result) => (run.report, Some(result)),
            Err(error) => (Report { status: Status::Failed, error: Some(error), ..run.report }, None),
        }
    }
}
