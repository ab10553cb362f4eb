//! Keeps the blocks that tasks hand on, and fetches them.
//!
//! Ballista's own shuffle writes rows in the clear, and reads each file whole into memory. Here they are in a spool: a
//! file without a name, under a key that only this process has.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use ballista_core::error::BallistaError;
use ballista_core::serde::scheduler::PartitionLocation;
use bytes::Bytes;
use parking_lot::Mutex;
use transship_core::spread::Blocks;
use transship_core::{Blob, Error, Exchange, Result, Spool, Task};

use super::task::Assignment;
use super::{Held, Process};
use crate::address::Address;
use crate::calls::Fetch;
use crate::wire::{Parcel, Peer, Replies, once};

/// A reply ends with the block that reaches this.
const REPLY_BYTES: usize = 200 << 10;

/// A job's blocks on one executor.
pub(super) struct Shuffle {
    spool: Arc<dyn Spool>,
    /// By task, attempt and output.
    blocks: Mutex<HashMap<(Task, u64, usize), Vec<Blob>>>,
    peers: Mutex<HashMap<String, Peer>>,
}

impl Shuffle {
    pub fn new(spool: Arc<dyn Spool>) -> Self {
        Self { spool, blocks: Mutex::default(), peers: Mutex::default() }
    }

    fn read(&self, call: &Fetch) -> Result<Parcel<bool>> {
        let block = |index: usize| self.blocks.lock().get(&(call.task, call.attempt, call.output))?.get(index).copied();
        let (mut bodies, mut bytes) = (Vec::new(), 0);
        while let Some(blob) = block(call.first_block + bodies.len()) {
            if bytes >= REPLY_BYTES {
                return Ok(Parcel { head: true, bodies });
            }
            bytes += blob.length;
            bodies.push(Bytes::from(self.spool.get(blob)?));
        }
        Ok(Parcel { head: false, bodies })
    }
}

pub(super) async fn serve(process: Arc<Process>, call: Parcel<Fetch>, _: Option<SocketAddr>) -> Result<Replies<bool>> {
    // An executor that has joined again has the same port, and none of its blocks.
    let is_own = *process.name.lock() == call.head.executor;
    let held = process.jobs.lock().get(&call.head.job).filter(|_| is_own).cloned();
    let held = held.ok_or_else(|| Error::system("the executor no longer has the rows"))?;
    let reply = tokio::task::spawn_blocking(move || held.shuffle.read(&call.head)).await;
    Ok(once(reply.map_err(Error::system)??))
}

/// The exchange of one attempt.
#[derive(Clone)]
pub(super) struct Carrier {
    assignment: Arc<Assignment>,
    held: Arc<Held>,
    attempt: u64,
    lost: Arc<Mutex<Option<BallistaError>>>,
}

impl Carrier {
    pub fn new(assignment: Arc<Assignment>, held: Arc<Held>, attempt: u64) -> Self {
        Self { assignment, held, attempt, lost: Arc::default() }
    }

    /// What has Ballista make again the blocks that could not be fetched.
    pub fn lost(&self) -> Option<BallistaError> {
        self.lost.lock().take()
    }

    fn fetch(&self, task: Task, output: usize, first_block: usize) -> Result<Parcel<bool>> {
        let Assignment { tasks, job, inputs, .. } = &*self.assignment;
        let location = inputs.get(&task).ok_or_else(|| Error::system("the scheduler has lost track of a task"))?;
        let (executor, attempt) = (location.executor_meta.id.clone(), location.file_id.unwrap_or_default());
        let is_own = *tasks.process.name.lock() == executor;
        let call = Fetch { executor, job: job.clone(), task, attempt, output, first_block };
        if is_own {
            return self.held.shuffle.read(&call);
        }
        let reply = tasks.process.runtime.block_on(async { self.peer(location)?.ask(Parcel::bare(call)).await });
        reply.map_err(|error| {
            let (executor, stage) = (location.executor_meta.id.clone(), location.partition_id.stage_id);
            *self.lost.lock() = Some(BallistaError::FetchFailed(executor, stage, task.index, error.to_string()));
            Error::cancelled()
        })
    }

    fn peer(&self, location: &PartitionLocation) -> Result<Peer> {
        let (executor, mut peers) = (&location.executor_meta, self.held.shuffle.peers.lock());
        if let Some(peer) = peers.get(&executor.id) {
            return Ok(peer.clone());
        }
        let peer = self.assignment.tasks.process.network.executor(&Address::new(&executor.host, executor.port))?;
        peers.insert(executor.id.clone(), peer.clone());
        Ok(peer)
    }
}

impl Exchange for Carrier {
    fn put(&self, output: usize, block: Vec<u8>) -> Result<()> {
        let blob = self.held.shuffle.spool.put(block)?;
        self.held.shuffle.blocks.lock().entry((self.assignment.task, self.attempt, output)).or_default().push(blob);
        Ok(())
    }

    fn get(&self, task: Task, output: usize) -> Blocks {
        let (carrier, mut next) = (self.clone(), Some(0));
        let replies = std::iter::from_fn(move || -> Option<Vec<Result<Vec<u8>>>> {
            let first_block = next.take()?;
            Some(match carrier.fetch(task, output, first_block) {
                Ok(Parcel { head: has_more, bodies }) => {
                    next = has_more.then_some(first_block + bodies.len());
                    bodies.into_iter().map(|block| Ok(Vec::from(block))).collect()
                }
                Err(error) => vec![Err(error)],
            })
        });
        Box::new(replies.flatten())
    }
}
