//! A destination: `tally://FILE` keeps each stream's number of rows in a JSON file.
//!
//! Counts, fences and positions are in that one file, so that one rename decides them together.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use transship_engine::plugin::arrow_array::RecordBatch;
use transship_engine::plugin::{
    Abilities, Commit, Destination, Error, Existing, Fence, Load, Mode, Notice, Opened, Position, Result, Staged,
    Stager, Target, id,
};

#[derive(Deserialize)]
pub struct Options {
    /// Whether the file is indented.
    #[serde(default)]
    pretty: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Entry {
    rows: u64,
    fence: Option<Fence>,
    /// By owner.
    positions: BTreeMap<String, Position>,
}

type Entries = BTreeMap<String, Entry>;

pub struct Tally {
    path: String,
    options: Options,
}

impl Tally {
    pub fn new(path: &str, options: Options) -> Result<Self> {
        Ok(Self { path: path.to_owned(), options })
    }

    /// Changes the file wholly or not at all, and while no other process does.
    fn change<T>(&self, change: impl FnOnce(&mut Entries) -> Result<T>) -> Result<T> {
        let failed = |cause: io::Error| Error::io("use", &self.path, cause);
        let lock = File::create(format!("{}.lock", self.path)).map_err(failed)?;
        lock.lock().map_err(failed)?;
        let mut entries = match std::fs::read(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Entries::new(),
            bytes => serde_json::from_slice(&bytes.map_err(failed)?).map_err(Error::data)?,
        };
        let outcome = change(&mut entries)?;
        let print = if self.options.pretty { serde_json::to_vec_pretty::<Entries> } else { serde_json::to_vec };
        let (json, draft) = (print(&entries).map_err(Error::system)?, format!("{}.draft", self.path));
        let mut file = File::create(&draft).map_err(failed)?;
        file.write_all(&json).and_then(|()| file.sync_all()).map_err(failed)?;
        std::fs::rename(&draft, &self.path).map(|()| outcome).map_err(failed)
    }
}

struct Counter(u64);

impl Stager for Counter {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.0 += rows.num_rows() as u64;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Staged> {
        Ok(Staged { rows: self.0, ..Staged::default() })
    }
}

impl Destination for Tally {
    fn abilities(&self) -> Abilities {
        Abilities::of_json("tally")
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        if target.mode == Some(Mode::Merge) {
            return Err(Error::usage("a tally has no rows to merge with").hint("use `mode: append`"));
        }
        self.change(|entries| {
            let (entry, fence) = (entries.entry(target.name.to_string()).or_default(), Fence(id::random()?));
            entry.fence = Some(fence.clone());
            let existing =
                Existing { schema: None, has_rows: entry.rows > 0, key: Vec::new(), partition_by: Vec::new() };
            Ok(Opened { fence, position: entry.positions.get(&target.owner).cloned(), existing: Some(existing) })
        })
    }

    fn prepare(&self, _: &Load) -> Result<()> {
        Ok(())
    }

    fn stage<'a>(&'a self, _: &'a Load, _: usize) -> Result<Box<dyn Stager + 'a>> {
        Ok(Box::new(Counter(0)))
    }

    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        self.change(|entries| {
            for commit @ Commit { load, position, .. } in commits {
                let entry = entries.entry(load.target.name.to_string()).or_default();
                if entry.fence.as_ref() != Some(&load.fence) {
                    return Err(Error::superseded(&self.path));
                }
                if load.is(Mode::Replace) {
                    (entry.rows, entry.positions) = (0, BTreeMap::new());
                }
                entry.rows += commit.rows();
                entry.positions.extend(position.clone().map(|position| (load.target.owner.clone(), position)));
            }
            Ok(Vec::new())
        })
    }

    fn abandon(&self, _: &Target, _: &Fence) {}

    fn release(&self, owner: &str) -> Result<()> {
        self.change(|entries| {
            entries.values_mut().for_each(|entry| drop(entry.positions.remove(owner)));
            Ok(())
        })
    }
}
