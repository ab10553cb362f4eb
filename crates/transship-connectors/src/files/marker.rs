//! The file that holds an owner's positions in a folder.
//!
//! It is written before the commit, and names each stream's proof: something that exists only once that commit is
//! decided. So the commit alone decides the position, and removing one file forgets every position.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Position, Result};

use super::disk::{self, OnPath};
use crate::fault::{self, Point};

/// An entry whose commit is never decided must not hide the one before it.
const KEPT_ENTRIES: usize = 16;
/// The version of markers and manifests.
pub const FORMAT: u32 = 1;

/// Reads one of our own JSON files, unless a later release wrote it.
pub fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let Some(bytes) = disk::optional(fs::read(path)).on("read", path)? else { return Ok(None) };
    let damaged = |cause| {
        Error::data(format!("{} is damaged: {cause}", path.display())).hint("restore it from a backup, or remove it")
    };
    if serde_json::from_slice::<Versioned>(&bytes).map_err(damaged)?.format > FORMAT {
        return Err(Error::usage(format!("{} was written by a later release of transship", path.display()))
            .hint("upgrade transship"));
    }
    serde_json::from_slice(&bytes).map(Some).map_err(damaged)
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    serde_json::to_vec_pretty(value).map_err(Into::into).and_then(|bytes| fs::write(path, bytes)).on("write", path)
}

#[derive(Default, Serialize, Deserialize)]
struct Content {
    format: u32,
    streams: BTreeMap<String, Vec<Entry>>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub proof: String,
    pub position: Position,
}

pub struct Marker(PathBuf);

impl Marker {
    pub fn new(folder: &Path, owner: &str) -> Self {
        Self(folder.join(format!(".transship-position-{owner}")))
    }

    fn read(&self) -> Result<Content> {
        Ok(read_versioned(&self.0)?.unwrap_or_default())
    }

    pub fn position(&self, stream: &str, is_proven: impl Fn(&str) -> bool) -> Result<Option<Position>> {
        let entries = self.read()?.streams.remove(stream).unwrap_or_default();
        Ok(entries.into_iter().find(|entry| is_proven(&entry.proof)).map(|entry| entry.position))
    }

    pub fn record(&self, entries: impl IntoIterator<Item = (String, Entry)>) -> Result<()> {
        let mut entries = entries.into_iter().peekable();
        if entries.peek().is_none() {
            return Ok(());
        }
        let mut content = Content { format: FORMAT, ..self.read()? };
        for (stream, entry) in entries {
            let latest_first = content.streams.entry(stream).or_default();
            latest_first.insert(0, entry);
            latest_first.truncate(KEPT_ENTRIES);
        }
        let draft = self.0.with_extension("draft");
        write_json(&draft, &content)?;
        disk::sync([&draft])?;
        fs::rename(&draft, &self.0).on("write", &self.0)?;
        disk::sync([disk::parent(&self.0)])?;
        fault::pass(Point::Marked);
        Ok(())
    }

    /// Not synced: the process must end as soon after this as it can, since a kill in between looks like success.
    pub fn remove(&self) -> Result<()> {
        disk::optional(fs::remove_file(&self.0)).map(drop).on("remove", &self.0)
    }
}
