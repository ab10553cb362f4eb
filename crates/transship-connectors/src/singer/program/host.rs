//! What the engine lends to the programs that it runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use transship_core::{Error, Memory, Result};

/// A line of a program's standard error, with its secrets masked.
#[derive(Debug, Serialize)]
pub struct LogLine<'a> {
    pub program: &'a str,
    pub message: &'a str,
    /// What follows `METRIC:`, on such a line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metric: Option<Value>,
}

pub type Log = Arc<dyn Fn(&LogLine) + Send + Sync>;

/// Opens a memory. Given `false`, it makes none that is not there yet.
pub type Memories = Arc<dyn Fn(bool) -> Result<Option<Arc<dyn Memory>>> + Send + Sync>;

#[derive(Clone, Default)]
pub struct Host {
    /// The project's folder, where programs run and their packages are pinned.
    pub project: Option<PathBuf>,
    pub memories: Option<Memories>,
    pub log: Option<Log>,
    /// Once it is set, programs are killed.
    pub stop: Arc<AtomicBool>,
}

impl Host {
    pub(super) fn memory_or_new(&self) -> Result<Arc<dyn Memory>> {
        let memory = self.memories.as_ref().map_or(Ok(None), |open| open(true))?;
        memory.ok_or_else(|| Error::usage("there is no state to keep a program's tokens in"))
    }

    pub fn recall<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let mut found = None;
        if let Some(memory) = self.memories.as_ref().map_or(Ok(None), |open| open(false))? {
            memory.change(name, &mut |kept| {
                found = kept;
                Ok(None)
            })?;
        }
        found.map(|json| serde_json::from_str(json.expose())).transpose().map_err(Error::system)
    }

    pub fn remember(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(value).map_err(Error::system)?;
        self.memory_or_new()?.change(name, &mut |_| Ok(Some(json.clone().into())))
    }

    /// Where a program's relative paths start.
    pub fn folder(&self) -> Result<PathBuf> {
        let folder = self.project.as_deref().unwrap_or("".as_ref()).join(".");
        std::path::absolute(&folder).map_err(|cause| Error::io("find", folder.display(), cause))
    }
}
