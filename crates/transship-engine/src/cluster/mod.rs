//! Has a step's splits read, shaped and staged by other processes. What carries the work to them is a [`Cluster`].
//!
//! The coordinator runs the step as ever. In the place of its lanes it sends an **errand** for each attempt at a stream.
//! An executor's [`Worker`] makes the same step from its settings, opens the same reading, and stages parts with the
//! lanes' own code. What a task says counts only once it has ended.

mod dispatch;
mod hearing;
mod link;
mod opening;
mod placement;
mod rebuilt;
mod wire;
mod worker;

use std::fmt;
use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::Deserialize;
use transship_connectors::files;
use transship_connectors::http::Tls;
use transship_core::{Error, Result, Stage, Task};

pub(crate) use self::dispatch::Dispatch;
pub(crate) use self::link::Link;
pub(crate) use self::opening::Opener;
pub(crate) use self::placement::Placement;
pub(crate) use self::wire::Columns;
pub use self::worker::Worker;
use crate::Step;
use crate::project::recipe::{KeySettings, Recipe};

/// The cluster that reads, shapes and stages the rows. A URL alone stands for `url`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterOptions {
    /// The scheduler's address, such as `https://scheduler:50050`, or `none`. See [cluster.md](cluster.md).
    pub url: String,
    /// The certificates for mutual TLS.
    pub tls: Tls,
}

pub trait Cluster: Send + Sync {
    /// How many tasks its executors run at once.
    fn slots(&self) -> usize;

    /// Has [`Worker::run`] called for each task of each stage, and waits for them all. `hear` runs on the calling
    /// thread. Its error cancels the job, and is returned.
    fn run(&self, job: &[u8], stages: &[Stage], hear: &mut dyn FnMut(Heard) -> Result<()>) -> Result<()>;
}

/// Only one try at a task is heard at a time.
pub enum Heard<'a> {
    /// Comes about ten times a second.
    Nothing,
    Message(Task, &'a [u8]),
    /// What the task has said so far is void, and it starts again.
    Lost(Task),
    /// One of the last stage is not heard of again.
    Ended(Task),
}

/// It fails within seconds unless the scheduler answers, is of this version, and has executors.
pub type Connect = fn(&ClusterOptions) -> Result<Arc<dyn Cluster>>;

static CONNECT: OnceLock<Connect> = OnceLock::new();

/// Without this, a step that names a cluster is refused.
pub fn install(connect: Connect) {
    CONNECT.get_or_init(|| connect);
}

/// A step's cluster, and what its executors are to be told.
pub struct Remote {
    options: ClusterOptions,
    keys: KeySettings,
    recipe: Recipe,
    connected: OnceLock<Result<Arc<dyn Cluster>>>,
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Remote")
    }
}

impl Remote {
    pub(crate) fn new(options: ClusterOptions, keys: KeySettings, recipe: Recipe) -> Arc<Self> {
        Arc::new(Self { options, keys, recipe, connected: OnceLock::new() })
    }

    fn connect(&self) -> Result<Arc<dyn Cluster>> {
        let lacking = || {
            Error::usage("this transship was built without cluster support")
                .hint("build one with `cargo build --release --features cluster`, or run here with `--cluster none`")
        };
        self.connected.get_or_init(|| CONNECT.get().ok_or_else(lacking)?(&self.options)).clone()
    }
}

impl Step {
    /// Refuses what executors cannot share, whatever they see.
    pub(crate) fn refuse_pipes(&self) -> Result<()> {
        let mut sources = self.connections.values().chain([&self.from]);
        let Some(pipe) = sources.find(|source| files::is_pipe(source)) else { return Ok(()) };
        let name = if pipe.url.expose() == "-" { "standard input" } else { pipe.url.expose() };
        Err(Error::usage(format!("executors cannot share {name}, which only one process can read"))
            .hint("save it where they all see it, or run here with `--cluster none`"))
    }

    /// Fails before anything is touched, if it names a cluster that cannot take it.
    pub(crate) fn reach_cluster(&self) -> Result<()> {
        self.cluster.as_ref().map_or(Ok(()), |remote| self.refuse_pipes().and_then(|()| remote.connect().map(drop)))
    }
}
