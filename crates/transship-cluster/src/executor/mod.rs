//! Ballista's executor, with an engine that runs our tasks and keeps their shuffles encrypted.

mod shuffle;
mod task;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ballista_core::BALLISTA_PROTOCOL_VERSION;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    ExecutorOperatingSystemSpecification, ExecutorRegistration, ExecutorResource, ExecutorSpecification,
    executor_resource::Resource,
};
use ballista_core::utils::default_config_producer;
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor::Executor;
use ballista_executor::health::ExecutorHealth;
use ballista_executor::metrics::LoggingMetricsCollector;
use bytes::Bytes;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionConfig;
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, OnceCell};
use transship_core::{Error, Kind, Notice, Result, id};
use transship_engine::Engine;
use transship_engine::cluster::Worker;

use self::shuffle::Shuffle;
use self::task::Tasks;
use crate::address::Address;
use crate::calls::{self, Join, Probe, Word};
use crate::network::{Network, PATIENCE};
use crate::wire::{Parcel, Peer, Replies, once, route};
use crate::{Log, Tls, graph};

const RETRY_EVERY: Duration = Duration::from_millis(250);
/// Ballista keeps no files of ours.
const NO_FOLDER: &str = "/dev/null";

pub struct Options {
    pub scheduler: String,
    pub listen: SocketAddr,
    /// The host at which the others reach it, if that is not the one that it listens on or connects from.
    pub advertise: Option<String>,
    pub tls: Tls,
    pub engine: Engine,
}

struct Process {
    worker: Worker,
    network: Network,
    runtime: Handle,
    /// It joins under a new one each time, so that nobody waits for what it had before.
    name: Mutex<String>,
    jobs: Mutex<HashMap<String, Arc<Held>>>,
}

/// What an executor has of a job, until the job ends.
struct Held {
    description: OnceCell<Bytes>,
    stop: Arc<AtomicBool>,
    shuffle: Shuffle,
}

impl Process {
    fn hold(&self, job: &str) -> Arc<Held> {
        let new = || {
            let shuffle = Shuffle::new(self.worker.spools()());
            Arc::new(Held { description: OnceCell::new(), stop: Arc::default(), shuffle })
        };
        self.jobs.lock().entry(job.to_owned()).or_insert_with(new).clone()
    }

    fn forget(self: &Arc<Self>, job: &str) {
        let Some(held) = self.jobs.lock().remove(job) else { return };
        held.stop.store(true, Relaxed);
        let process = self.clone();
        // Closing connections and files blocks.
        std::thread::spawn(move || held.description.get().into_iter().for_each(|job| process.worker.forget(job)));
    }
}

/// Works for the scheduler until the process is told to stop.
pub fn run(options: &Options, log: &Log) -> Result<()> {
    crate::until_signalled(serve(options, log))
}

async fn probe(process: Arc<Process>, _: Parcel<Probe>, _: Option<SocketAddr>) -> Result<Replies<String>> {
    let name = process.name.lock().clone();
    Ok(once(Parcel::bare(name)))
}

async fn serve(options: &Options, log: &Log) -> Result<()> {
    let scheduler = Address::parse(&options.scheduler)?;
    let process = Arc::new(Process {
        worker: Worker::new(options.engine)?,
        network: Network::new(&options.tls)?,
        runtime: Handle::current(),
        name: Mutex::default(),
        jobs: Mutex::default(),
    });
    let router = route(&process, probe).merge(route(&process, shuffle::serve));
    let (bound, service) = process.network.listen(options.listen, router)?;
    let host = options.advertise.clone().or_else(|| (!bound.ip().is_unspecified()).then(|| bound.ip().to_string()));
    tokio::select! {
        outcome = service => outcome,
        outcome = stay_joined(&process, &scheduler, (host, bound.port()), log) => outcome,
    }
}

/// Gives up on a scheduler that it has never joined, and waits for one that has gone.
async fn stay_joined(
    process: &Arc<Process>,
    address: &Address,
    (host, port): (Option<String>, u16),
    log: &Log,
) -> Result<()> {
    let (started, mut has_joined, mut last_failure) = (Instant::now(), false, String::new());
    loop {
        let scheduler = process.network.scheduler(address)?;
        let join = Join { executor: id::random()?, host: host.clone(), port, slots: process.worker.threads() };
        process.name.lock().clone_from(&join.executor);
        let joined = match calls::greet(&scheduler, true).await {
            Ok(_) => scheduler.follow(Parcel::bare(join)).await.map_err(|error| error.with_kind(Kind::Usage)),
            Err(error) => Err(error),
        };
        match joined {
            Ok(words) => {
                has_joined = true;
                let cause = work(process, &scheduler, port, words, log).await;
                let jobs: Vec<String> = process.jobs.lock().keys().cloned().collect();
                jobs.iter().for_each(|job| process.forget(job));
                log(Notice::warning(format!("{}; trying again", cause.message())));
            }
            Err(error) if !has_joined && (error.kind() == Kind::Usage || started.elapsed() > PATIENCE) => {
                return Err(error);
            }
            Err(error) if has_joined && error.message() != last_failure => {
                last_failure = error.message().to_owned();
                log(Notice::warning(&last_failure));
            }
            Err(_) => {}
        }
        tokio::time::sleep(RETRY_EVERY).await;
    }
}

/// Gives the reason why it is a member no longer.
async fn work(process: &Arc<Process>, scheduler: &Peer, port: u16, mut words: Replies<Word>, log: &Log) -> Error {
    let host = match words.next().await {
        Some(Ok(Parcel { head: Word::Joined { host }, .. })) => host,
        _ => return scheduler.lost("it has stopped"),
    };
    let (slots, wake) = (process.worker.threads(), Arc::new(Notify::new()));
    log(Notice::note(format!("joined {} as {} (tasks at once: {slots})", scheduler.name, Address::new(&host, port))));
    let vcores = ExecutorResource { resource: Some(Resource::Vcores(slots as u32)) };
    let registration = ExecutorRegistration {
        id: process.name.lock().clone(),
        host: Some(host),
        port: port.into(),
        grpc_port: port.into(),
        specification: Some(ExecutorSpecification { resources: vec![vcores] }),
        os_info: Some(ExecutorOperatingSystemSpecification::default()),
        ballista_protocol_version: BALLISTA_PROTOCOL_VERSION,
    };
    let environment = Arc::new(RuntimeEnv::default());
    let executor = Executor::new(
        registration,
        NO_FOLDER,
        Arc::new(move |_: &SessionConfig| Ok(environment.clone())),
        Arc::new(default_config_producer),
        Arc::new(BallistaFunctionRegistry::default()),
        Arc::new(LoggingMetricsCollector::default()),
        slots,
        Arc::new(Tasks { process: process.clone(), scheduler: scheduler.clone(), wake: wake.clone() }),
    );
    let client = SchedulerGrpcClient::new(scheduler.channel.clone()).max_decoding_message_size(usize::MAX);
    let polling =
        poll_loop(client, Arc::new(executor), graph::codec(), Some(wake.clone()), None, ExecutorHealth::new());
    let listening = async {
        loop {
            match words.next().await.map(|word| word.map(|word| word.head)) {
                Some(Ok(Word::Forget { job })) => process.forget(&job),
                Some(Ok(Word::Wake | Word::Joined { .. })) => wake.notify_one(),
                Some(Err(error)) => return error,
                None => return scheduler.lost("it has stopped"),
            }
        }
    };
    tokio::select! {
        outcome = polling => outcome.map_or_else(Error::system, |()| Error::cancelled()),
        cause = listening => cause,
    }
}
