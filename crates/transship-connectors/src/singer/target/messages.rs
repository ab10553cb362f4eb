//! A destination that sends rows on as Singer messages, to whoever receives them.

use std::collections::HashMap;
use std::fmt::{self, Debug};
use std::io::{ErrorKind, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use parking_lot::Mutex;
use transship_core::{
    Abilities, Commit, Destination, Error, Existing, Fence, Kind, Load, Mode, Notice, Opened, Position, Result, Staged,
    Stager, StreamName, Target,
};
use transship_formats::TEXT_SYSTEM;
use transship_formats::singer::Messages;

/// The other end. Unless it says otherwise, it is standard output, which remembers nothing.
pub trait Receiver: Send + Sync {
    /// Takes whole lines.
    fn send(&self, lines: &[u8]) -> Result<()> {
        std::io::stdout().write_all(lines).map_err(|cause| match cause.kind() {
            ErrorKind::BrokenPipe => Error::new(Kind::Closed, "the program reading stdout has stopped"),
            _ => Error::io("write", "stdout", cause),
        })
    }

    /// The position, and whether there may be rows that the load must mind.
    fn recall(&self, target: &Target) -> Result<(Option<Position>, bool)> {
        Ok((None, target.mode == Some(Mode::Replace)))
    }

    /// Keeps the positions, once it is sure of all that was sent.
    fn confirm(&self, _commits: &[Commit]) -> Result<Vec<Notice>> {
        Ok(Vec::new())
    }

    fn release(&self, _owner: &str) -> Result<()> {
        Ok(())
    }
}

impl Debug for dyn Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Receiver")
    }
}

pub struct Stdout;

impl Receiver for Stdout {}

/// Rows are seen as they are sent, so a rerun sends them again.
pub struct Sender {
    receiver: Arc<dyn Receiver>,
    /// The streams that were asked to replace. Only they do, since it cannot be seen whose rows the other end has.
    versions: Mutex<HashMap<StreamName, i64>>,
}

impl Sender {
    pub fn new(receiver: Arc<dyn Receiver>) -> Self {
        Self { receiver, versions: Mutex::default() }
    }

    fn messages(&self, load: &Load) -> Messages {
        Messages::new(load, self.versions.lock().get(&load.target.name).copied())
    }
}

impl Destination for Sender {
    fn abilities(&self) -> Abilities {
        // Of two records with one key, a target keeps the later, so they stay in order.
        Abilities { stages_unseen: false, ..Abilities::of_json(TEXT_SYSTEM) }
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        if target.mode == Some(Mode::Replace) {
            self.versions.lock().insert(target.name.clone(), chrono::Utc::now().timestamp_millis());
        }
        let (position, has_rows) = self.receiver.recall(target)?;
        let existing = has_rows.then(|| Existing { schema: None, has_rows, key: Vec::new(), partition_by: Vec::new() });
        Ok(Opened { fence: Fence(String::new()), position, existing })
    }

    fn prepare(&self, load: &Load) -> Result<()> {
        let mut line = Vec::new();
        self.messages(load).schema(&mut line);
        self.receiver.send(&line)
    }

    fn stage<'a>(&'a self, load: &'a Load, _: usize) -> Result<Box<dyn Stager + 'a>> {
        Ok(Box::new(Records { receiver: &*self.receiver, messages: self.messages(load), lines: Vec::new(), rows: 0 }))
    }

    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        let mut lines = Vec::new();
        // Only where there are rows has the engine made sure that none may replace them.
        let replacing = commits.iter().filter(|commit| commit.rows() > 0 || commit.load.existing.is_some());
        replacing.for_each(|commit| self.messages(&commit.load).activate(&mut lines));
        self.receiver.send(&lines)?;
        self.receiver.confirm(commits)
    }

    fn abandon(&self, _: &Target, _: &Fence) {}

    fn release(&self, owner: &str) -> Result<()> {
        self.receiver.release(owner)
    }
}

struct Records<'a> {
    receiver: &'a dyn Receiver,
    messages: Messages,
    lines: Vec<u8>,
    rows: u64,
}

impl Stager for Records<'_> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.lines.clear();
        self.messages.records(rows, &mut self.lines)?;
        self.receiver.send(&self.lines).map(|()| self.rows += rows.num_rows() as u64)
    }

    fn finish(self: Box<Self>) -> Result<Staged> {
        Ok(Staged { rows: self.rows, files: Vec::new() })
    }
}
