//! Tells when the files of a watched step are complete.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use transship_connectors::Context;
use transship_connectors::files::inbox::Inbox;
use transship_core::{Kind, Result, SourceFile};

use crate::{Connection, Step};

/// A file that a disk or a server failed to give is tried again after 30 times `settle`, within these bounds.
const RETRY: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

/// The files that one pass may take.
#[derive(Default)]
pub struct Gate {
    /// The revisions of the stored files that are complete, by their names.
    complete: HashMap<String, String>,
    unmended: HashSet<String>,
    failed: Mutex<HashMap<String, Kind>>,
}

/// A step is printed for its settings, of which the files' names are no part.
impl std::fmt::Debug for Gate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Gate")
    }
}

impl Gate {
    pub(super) fn admits(&self, file: &SourceFile) -> bool {
        // An archive that has changed again cannot be opened before it is complete.
        self.complete.get(&file.stored).is_some_and(|revision| file.name != file.stored || *revision == file.revision)
    }

    /// Whether it failed in an earlier pass, and is not yet to be tried again.
    pub(super) fn has_failed(&self, file: &SourceFile) -> bool {
        self.unmended.contains(&file.stored)
    }

    pub(super) fn note_failure(&self, file: &SourceFile, kind: Kind) {
        self.failed.lock().insert(file.stored.clone(), kind);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// It is complete once it has not changed for `settle` from then on.
    Settling(Instant),
    Complete,
    Failed,
}

pub struct Watcher {
    pub step: String,
    from: Connection,
    pub settle: Duration,
    inbox: Option<Inbox>,
    /// Each file's revision, by its name.
    files: HashMap<String, (String, Stage)>,
    /// Those that have failed, and have not been complete since.
    unmended: HashSet<String>,
}

impl Watcher {
    pub fn new(name: &str, step: &Step) -> Self {
        let (from, settle) = (step.from.clone(), step.arrivals.settle_time());
        Self { step: name.to_owned(), from, settle, inbox: None, files: HashMap::new(), unmended: HashSet::new() }
    }

    pub fn is_remote(&self) -> bool {
        !transship_connectors::files::is_local(&self.from)
    }

    /// Says whether a file has become complete, or one that others may wait for has gone.
    pub fn look(&mut self, context: &Context) -> Result<bool> {
        let inbox = self.inbox.take().map_or_else(|| Inbox::of(&self.from, context), Ok)?;
        let (listed, mut files, mut settled) = (inbox.list()?, HashMap::new(), Vec::new());
        let now = Instant::now();
        for file in listed.into_iter().filter(|file| !file.has_temporary_name()) {
            let known = self.files.remove(&file.name).filter(|(revision, _)| *revision == file.stat.revision);
            let (revision, mut stage) = known.unwrap_or_else(|| (file.stat.revision.clone(), Stage::Settling(now)));
            let name = file.name.clone();
            if matches!(stage, Stage::Settling(since) if now >= since && now - since >= self.settle) {
                // If a writer still has it open, it settles anew.
                stage = Stage::Settling(now);
                settled.push(file);
            }
            files.insert(name, (revision, stage));
        }
        inbox.keep_closed(&mut settled);
        for file in &settled {
            files.entry(file.name.clone()).and_modify(|(_, stage)| *stage = Stage::Complete);
        }
        let unmended = self.unmended.len();
        self.unmended.retain(|name| files.get(name).is_some_and(|(_, stage)| *stage != Stage::Complete));
        // What is not there yet may turn out to be a file or a folder.
        (self.inbox, self.files) = (Some(inbox).filter(|_| !files.is_empty() || self.is_remote()), files);
        Ok(!settled.is_empty() || self.unmended.len() < unmended)
    }

    pub fn gate(&self) -> Arc<Gate> {
        let complete = self.files.iter().filter(|(_, (_, stage))| *stage == Stage::Complete);
        let complete = complete.map(|(name, (revision, _))| (name.clone(), revision.clone())).collect();
        Arc::new(Gate { complete, unmended: self.unmended.clone(), ..Gate::default() })
    }

    /// The files that failed in a pass wait until they change, unless the cause may pass by itself.
    pub fn close(&mut self, gate: &Gate) {
        let retry = Instant::now() + self.settle.saturating_mul(30).clamp(RETRY.0, RETRY.1);
        for (name, kind) in gate.failed.lock().drain() {
            let next = if kind == Kind::System { Stage::Settling(retry) } else { Stage::Failed };
            self.files.entry(name.clone()).and_modify(|(_, stage)| *stage = next);
            self.unmended.insert(name);
        }
    }
}
