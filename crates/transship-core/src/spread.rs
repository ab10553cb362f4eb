//! Work that is spread over several machines, in stages that hand rows to each other.

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Split};

const SHORT_OF_MEMORY: &str = "the SQL needs more memory than it may use";

/// Tasks that run side by side, once those of the stages before them have ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    pub tasks: usize,
    /// The earlier stages whose blocks it reads. Each stage but the last is the input of exactly one.
    pub inputs: Vec<usize>,
}

impl Stage {
    pub fn plain(tasks: usize) -> Self {
        Self { tasks, inputs: Vec::new() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Task {
    pub stage: usize,
    pub index: usize,
}

/// How a query is cut into stages. With it, every machine that has the query comes to the same plan.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Spread {
    /// The last one gives the result.
    pub stages: Vec<Stage>,
    pub layout: Layout,
    /// A digest of the plan.
    pub outline: u64,
}

/// What a plan depends on, beside the query and the types of its inputs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Layout {
    pub inputs: Vec<SpreadInput>,
    /// Into how many parts rows are shuffled.
    pub partitions: usize,
    /// The side of a join that has fewer bytes is sent whole to every task.
    pub broadcast_bytes: usize,
    /// How many earlier tries were short of memory.
    pub thrift: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SpreadInput {
    pub splits: Vec<Split>,
    /// Roughly its bytes.
    pub weight: u64,
    /// How many tasks read it.
    pub tasks: usize,
}

impl Spread {
    /// One for each task of the last stage, in the order of their rows. They weigh nothing.
    pub fn splits(&self) -> Vec<Split> {
        (0..self.stages.last().map_or(0, |stage| stage.tasks)).map(|piece| Split::whole(piece, 0)).collect()
    }
}

pub type Blocks = Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>;

/// Carries one task's blocks to the tasks of a later stage.
pub trait Exchange: Send + Sync {
    /// Adds a block to one of this task's outputs.
    fn put(&self, output: usize, block: Vec<u8>) -> Result<()>;

    /// The blocks of an output of an earlier task, in the order in which they were put. They are fetched as they are
    /// asked for. If their machine is lost, the error is [`crate::Kind::Cancelled`].
    fn get(&self, task: Task, output: usize) -> Blocks;
}

pub fn short_of_memory() -> Error {
    Error::system(SHORT_OF_MEMORY).hint("raise the limit, as in `--memory 2GiB`")
}

/// Whether a spread with more `thrift` might do.
pub fn is_short_of_memory(error: &Error) -> bool {
    error.message() == SHORT_OF_MEMORY
}
