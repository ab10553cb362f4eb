//! Runs a step's splits and SQL on Ballista.
//!
//! Ballista's scheduler decides which task runs where, and what runs again when an executor is lost. Its executor
//! runs the tasks through our engine. What tasks say reaches the coordinator through the scheduler.

mod address;
mod calls;
mod coordinator;
pub mod executor;
mod graph;
mod network;
pub mod scheduler;
mod wire;

use tokio::runtime::{Builder, Runtime};
use transship_core::{Error, Notice, Result};

pub use address::{SCHEDULER_PORT, listening};
pub use coordinator::connect;
pub use transship_connectors::http::Tls;

/// Hears what a scheduler or an executor has to say.
pub type Log = std::sync::Arc<dyn Fn(Notice) + Send + Sync>;

/// Processes work together only if theirs are equal.
fn version() -> String {
    let pretended = std::env::var("TRANSSHIP_TEST_VERSION").ok().filter(|_| cfg!(debug_assertions));
    pretended.unwrap_or_else(|| env!("CARGO_PKG_VERSION").to_owned())
}

/// Only passes messages. Rows are worked on by other threads, so that a busy process still answers.
fn runtime(threads: usize) -> Result<Runtime> {
    Builder::new_multi_thread().worker_threads(threads).enable_all().build().map_err(Error::system)
}

/// Runs a service until it fails or the process is told to stop.
fn until_signalled(service: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = runtime(2)?;
    let outcome = runtime.block_on(async {
        tokio::select! {
            outcome = service => outcome,
            _ = tokio::signal::ctrl_c() => Ok(()),
            _ = ballista_executor::terminate::sig_term() => Ok(()),
        }
    });
    runtime.shutdown_background();
    outcome
}
