//! Ballista's scheduler, with the calls by which coordinators and executors reach each other.

mod job;
mod members;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use ballista_core::config::{BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, TaskSchedulingPolicy};
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_core::utils::default_config_producer;
use ballista_scheduler::cluster::{BallistaCluster, JobStateEvent};
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion::prelude::SessionContext;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use futures_util::StreamExt;
use parking_lot::Mutex;
use transship_core::{Error, Notice, Result};

use self::job::Job;
use self::members::Members;
use crate::calls::Word;
use crate::graph::Codec;
use crate::network::{Network, PATIENCE};
use crate::wire::route;
use crate::{Log, Tls};

/// The only call of Ballista's that is served. Others would run anyone's SQL on the scheduler's files.
const POLL_WORK: &str = "/ballista.protobuf.SchedulerGrpc/PollWork";

struct Hub {
    ballista: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
    session: Arc<SessionContext>,
    network: Network,
    members: Arc<Members>,
    jobs: Mutex<HashMap<String, Arc<Job>>>,
    log: Log,
}

/// Serves until the process is told to stop.
pub fn run(listen: SocketAddr, tls: &Tls, log: Log) -> Result<()> {
    crate::until_signalled(serve(listen, Network::new(tls)?, log))
}

fn config(members: Arc<Members>) -> SchedulerConfig {
    SchedulerConfig {
        // To be pushed tasks, Ballista's executor opens a port that cannot have TLS. So it asks, and is told when.
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        on_work_available: Some(Arc::new(move |_| members.tell_all(&Word::Wake))),
        // A busy executor asks every 5 seconds. A lost one is noticed sooner, by its connection.
        executor_timeout_seconds: 15,
        expire_dead_executor_interval_seconds: 1,
        no_executors_grace_period_seconds: PATIENCE.as_secs(),
        stage_max_failures: job::MOST_ATTEMPTS as usize,
        finished_job_data_clean_up_interval_seconds: 0,
        finished_job_state_clean_up_interval_seconds: 1,
        override_physical_codec: Some(Arc::new(Codec::default())),
        ..SchedulerConfig::default()
    }
}

async fn serve(listen: SocketAddr, network: Network, log: Log) -> Result<()> {
    let members = Arc::new(Members::default());
    let config = Arc::new(config(members.clone()));
    let cluster = BallistaCluster::new_from_config(&config).await.map_err(Error::system)?;
    let ballista = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config).await;
    let ballista = ballista.map_err(Error::system)?;
    let mut changes = ballista.job_state_events().await.map_err(Error::system)?;
    let settings = default_config_producer().set_str(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, "1");
    let hub = Arc::new(Hub {
        ballista: ballista.clone(),
        session: Arc::new(SessionContext::new_with_config(settings)),
        network,
        members: members.clone(),
        jobs: Mutex::default(),
        log,
    });
    // Ballista does not announce a stage that an executor's poll has started first.
    tokio::spawn(async move {
        while let Some(change) = changes.next().await {
            if matches!(change, JobStateEvent::JobUpdated { .. }) {
                members.tell_all(&Word::Wake);
            }
        }
    });
    let router = route(&hub, members::hello)
        .merge(route(&hub, members::join))
        .merge(route(&hub, job::submit))
        .merge(route(&hub, job::describe))
        .merge(route(&hub, job::begin))
        .merge(route(&hub, job::tell))
        .route_service(POLL_WORK, SchedulerGrpcServer::new(ballista));
    let (address, service) = hub.network.listen(listen, router)?;
    (hub.log)(Notice::note(format!("the scheduler listens on {}://{address}", hub.network.scheme())));
    service.await
}
