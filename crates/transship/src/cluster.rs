//! The processes of a cluster.

#![cfg_attr(not(feature = "cluster"), allow(dead_code))]

use std::path::PathBuf;

use clap::{Args, Subcommand};
use transship_core::Result;
use transship_engine::Engine;

use crate::arguments::Global;

#[derive(Subcommand)]
pub enum ClusterCommand {
    /// Shares out the tasks of runs with --cluster among executors
    Scheduler {
        /// An address beyond loopback needs mutual TLS
        #[arg(long, alias = "bind", value_name = "ADDRESS", default_value = "127.0.0.1:50050")]
        listen: String,
        #[command(flatten)]
        certificates: Certificates,
    },
    /// Runs a scheduler's tasks: --threads of them at once, within --memory
    Executor {
        /// The scheduler's address
        #[arg(long, alias = "cluster", value_name = "URL", default_value = "127.0.0.1:50050")]
        scheduler: String,
        /// Where other executors fetch rows from it. Port 0 is any free one
        #[arg(long, alias = "bind", value_name = "ADDRESS", default_value = "127.0.0.1:0")]
        listen: String,
        /// The host at which they reach it [default: the one that it listens on, or else connects from]
        #[arg(long, alias = "external-host", value_name = "HOST")]
        advertise: Option<String>,
        #[command(flatten)]
        certificates: Certificates,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Mutual TLS")]
pub struct Certificates {
    /// The PEM file of the cluster's own authority [default: $TRANSSHIP_CLUSTER_CA_FILE]
    #[arg(long, aliases = ["ca", "tls-ca"], value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// This process's certificate [default: $TRANSSHIP_CLUSTER_CERT_FILE]
    #[arg(long, aliases = ["cert", "tls-cert"], value_name = "FILE")]
    cert_file: Option<PathBuf>,
    /// That certificate's key [default: $TRANSSHIP_CLUSTER_KEY_FILE]
    #[arg(long, aliases = ["key", "tls-key"], value_name = "FILE")]
    key_file: Option<PathBuf>,
}

/// Lets steps name a cluster.
pub fn install() {
    #[cfg(feature = "cluster")]
    transship_engine::cluster::install(transship_cluster::connect);
}

#[cfg(feature = "cluster")]
pub fn execute(command: ClusterCommand, global: &Global, engine: Engine) -> Result<()> {
    use transship_cluster::{Log, Tls, executor, listening, scheduler};

    let tls = |Certificates { ca_file, cert_file, key_file }: Certificates| Tls { ca_file, cert_file, key_file };
    let own = global.clone();
    let log: Log = std::sync::Arc::new(move |notice| crate::log::notice(&own, &notice));
    match command {
        ClusterCommand::Scheduler { listen, certificates } => {
            scheduler::run(listening(&listen, transship_cluster::SCHEDULER_PORT)?, &tls(certificates), log)
        }
        ClusterCommand::Executor { scheduler, listen, advertise, certificates } => {
            crate::memory::keep_within(engine.memory);
            let (listen, tls) = (listening(&listen, 0)?, tls(certificates));
            executor::run(&executor::Options { scheduler, listen, advertise, tls, engine }, &log)
        }
    }
}

#[cfg(not(feature = "cluster"))]
pub fn execute(_: ClusterCommand, _: &Global, _: Engine) -> Result<()> {
    Err(transship_core::Error::usage("this transship was built without cluster support")
        .hint("build one with `cargo build --release --features cluster`"))
}
