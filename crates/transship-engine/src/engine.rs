//! The entry point, and the resources that a run may use.

use std::sync::Arc;
use std::time::Instant;

use transship_connectors::Context;
use transship_core::parallel;
use transship_store::{EncryptedSpool, Keys};

use crate::run::Run;
use crate::{Progress, Report, Status, Step};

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

    /// Runs one step. A failure is in the report, which also says whether the destination is as it was.
    pub fn copy(&self, step: &Step, progress: &Progress) -> Report {
        let started = Instant::now();
        let keys = match Keys::from_environment() {
            Ok(keys) => Arc::new(keys),
            Err(error) => return Report::failed(error),
        };
        let lent = keys.clone();
        let context =
            Context { spools: Arc::new(move || Arc::new(EncryptedSpool::new(lent.clone()))), threads: self.threads() };
        let mut run = Run { step, context, progress, report: Report { is_untouched: true, ..Report::default() } };
        let error = parallel::guarded(|| run.execute()).err();
        run.report.notices.extend(keys.notice());
        let status = if error.is_none() { Status::Done } else { Status::Failed };
        Report { status, error, seconds: started.elapsed().as_secs_f64(), ..run.report }
    }
}
