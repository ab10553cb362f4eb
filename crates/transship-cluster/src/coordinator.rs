//! The cluster as a run sees it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use tokio::runtime::Runtime;
use transship_core::{Error, Result, Stage};
use transship_engine::cluster::{Cluster, ClusterOptions, Heard};

use crate::address::Address;
use crate::calls::{self, Event, Submit, Welcome};
use crate::network::Network;
use crate::wire::{Parcel, Peer};

const TICK: Duration = Duration::from_millis(100);
/// Executors that were started with their scheduler may still be joining.
const WAIT_FOR_EXECUTORS: Duration = Duration::from_secs(2);

struct Connected {
    scheduler: Peer,
    slots: usize,
    runtime: Runtime,
}

/// Fails within seconds unless the scheduler answers, has this version and has an executor.
pub fn connect(options: &ClusterOptions) -> Result<Arc<dyn Cluster>> {
    let (address, network, runtime) = (Address::parse(&options.url)?, Network::new(&options.tls)?, crate::runtime(1)?);
    let scheduler = runtime.block_on(async { network.scheduler(&address) })?;
    let started = Instant::now();
    loop {
        let Welcome { slots, refused_version, .. } = runtime.block_on(calls::greet(&scheduler, false))?;
        if slots > 0 {
            return Ok(Arc::new(Connected { scheduler, slots, runtime }));
        }
        if started.elapsed() > WAIT_FOR_EXECUTORS {
            let url = format!("{}://{address}", network.scheme());
            let error = Error::system(format!("{} has no executors", scheduler.name));
            return Err(match refused_version {
                Some(theirs) => error.hint(format!("one has version {theirs}, and needs version {}", crate::version())),
                None => error.hint(format!("start one with `transship cluster executor --scheduler {url}`")),
            });
        }
        std::thread::sleep(TICK);
    }
}

impl Cluster for Connected {
    fn slots(&self) -> usize {
        self.slots
    }

    fn run(&self, job: &[u8], stages: &[Stage], hear: &mut dyn FnMut(Heard) -> Result<()>) -> Result<()> {
        if stages.last().is_none_or(|stage| stage.tasks == 0) {
            return Ok(());
        }
        let again = |error: Error| error.hint("run the same command again; it writes nothing twice");
        let call = Parcel { head: Submit { stages: stages.to_vec() }, bodies: vec![Bytes::copy_from_slice(job)] };
        let mut events = self.runtime.block_on(self.scheduler.follow(call)).map_err(again)?;
        let mut ticked = Instant::now();
        loop {
            if let Ok(event) = self.runtime.block_on(async { tokio::time::timeout(TICK, events.next()).await }) {
                let Parcel { head, bodies } =
                    event.unwrap_or_else(|| Err(self.scheduler.lost("it has stopped"))).map_err(again)?;
                match head {
                    Event::Said(task) => bodies.iter().try_for_each(|body| hear(Heard::Message(task, &body[..])))?,
                    Event::Restarted(task) => hear(Heard::Lost(task))?,
                    Event::Ended(task) => hear(Heard::Ended(task))?,
                    Event::Done => return Ok(()),
                }
            }
            if ticked.elapsed() >= TICK {
                hear(Heard::Nothing)?;
                ticked = Instant::now();
            }
        }
    }
}
