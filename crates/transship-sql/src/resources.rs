//! The threads, memory and scratch space that the queries of a step share.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use datafusion::execution::disk_manager::{DiskManager, DiskManagerMode};

use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use transship_core::{Error, Result, Spools};

use crate::STACK_BYTES;
use crate::pool::Pool;
use crate::spill::Spills;

/// What the program's code, its readers and its writers take beside the query.
const OVERHEAD: u64 = 160 << 20;
const LEAST_POOL: u64 = 16 << 20;
/// A partition with less than this would spill in pieces too small to merge.
const POOL_PER_PARTITION: usize = 24 << 20;
const MERGED_AT_ONCE: usize = 32;

#[derive(Clone)]
pub struct Resources(Arc<Shared>, Option<SystemTime>);

struct Shared {
    memory: u64,
    threads: usize,
    spools: Spools,
    runtime: OnceLock<Result<Runtime>>,
    turn: Mutex<()>,
}

impl Resources {
    /// `memory` is for the whole process.
    pub fn new(memory: u64, threads: usize, spools: Spools) -> Self {
        let shared = Shared { memory, threads: threads.max(1), spools, runtime: OnceLock::new(), turn: Mutex::new(()) };
        Self(Arc::new(shared), None)
    }

    /// For queries that several machines run. They must all give the same time, which is that of `now()`.
    pub fn for_cluster(self, now: SystemTime) -> Self {
        Self(self.0, Some(now))
    }

    pub(crate) fn cluster_time(&self) -> Option<SystemTime> {
        self.1
    }

    pub(crate) fn runtime(&self) -> Result<&Runtime> {
        let start = || {
            Builder::new_multi_thread()
                .worker_threads(self.partitions())
                .thread_stack_size(STACK_BYTES)
                .enable_time()
                .build()
        };
        self.0.runtime.get_or_init(|| start().map_err(Error::system)).as_ref().map_err(Error::clone)
    }

    /// Queries that hold rows in memory take turns, so that each has the whole pool.
    pub(crate) fn turn(&self) -> &Mutex<()> {
        &self.0.turn
    }

    /// What operators may reserve. The allocator holds on to some more.
    pub(crate) fn pool(&self) -> usize {
        usize::try_from((self.0.memory.saturating_sub(OVERHEAD) / 3 * 2).max(LEAST_POOL)).unwrap_or(usize::MAX)
    }

    pub(crate) fn partitions(&self) -> usize {
        (self.pool() / POOL_PER_PARTITION).clamp(1, self.0.threads)
    }

    /// Those of a cluster's tasks, which run side by side.
    pub(crate) fn pool_per_thread(&self) -> usize {
        self.pool() / self.0.threads
    }

    pub(crate) fn environment(&self, pool: usize) -> Result<Arc<RuntimeEnv>> {
        let disk = DiskManager::builder()
            .with_mode(DiskManagerMode::Custom(Arc::new(Spills(self.0.spools.clone()))))
            .with_max_temp_directory_size(u64::MAX)
            .with_max_spill_merge_fan_in(MERGED_AT_ONCE);
        RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(Pool::new(pool)))
            .with_disk_manager_builder(disk)
            .build_arc()
            .map_err(crate::errors::running)
    }
}
