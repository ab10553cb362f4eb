//! Who writes a stream, and the digests by which a later run knows that work.

use std::path::{Component, PathBuf};

use transship_connectors::Connection;
use transship_core::{Result, id};
use transship_store::{StreamId, StreamRecord};

use crate::Step;
use crate::choose::Chosen;
use crate::run::Run;

/// What makes a step part of a pipeline's run. Unlike a copy, it owns what it made, and so keeps its positions.
#[derive(Clone, Default)]
pub struct Membership {
    /// Empty for the retry of a copy, and for Singer messages that no pipeline reads.
    pub pipeline: String,
    pub step: String,
    pub owner: String,
    /// Stands for the run and the step's two places. A run that continues another has the same.
    pub setting: String,
    /// The attempt with which such a run has finished this step.
    pub finished: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Copy,
    /// A pipeline's step, which owns what it made.
    Step,
    /// Adds a step's rejects to what it wrote, and leaves the rest of its position alone.
    Retry,
}

/// Who writes a stream, and what.
#[derive(Clone)]
pub struct Claim {
    pub purpose: Purpose,
    pub owner: String,
    /// These stand for the source and the destination.
    pub source: String,
    pub place: String,
    /// Stands for the stream's options and input.
    pub input: String,
    /// Stands for those and the run.
    pub attempt: String,
    pub is_in_store: bool,
    /// It seals the position.
    pub custody: Option<std::sync::Arc<crate::protect::Custody>>,
    pub stream: StreamId,
    pub remembered: Option<StreamRecord>,
}

impl Run<'_> {
    /// Digests of a stream's options and input let a rerun find its own unfinished work, and no other's.
    pub fn claim(&self, chosen: &Chosen, membership: Option<&Membership>, purpose: Purpose) -> Result<Claim> {
        let (Step { from, to, format, sample, .. }, Chosen { stream, name, options, .. }) = (self.step, chosen);
        // Secrets print as a placeholder, so a password changes nothing here, wherever it is given.
        let connections = [from, to].map(|connection| Connection { password: None, ..connection.clone() });
        let input = id::digest(&format!(
            "{connections:?} {format:?} {sample:?} {options:?} {name} {} {}",
            stream.name, stream.revision
        ));
        let places = [&self.report.from, &self.report.to].map(|label| identity(label));
        let origin = Some(&stream.name).filter(|_| options.rename.is_some());
        let (of_cursor, of_places) =
            (id::digest(&format!("{} {origin:?}", places[0])), id::digest(&format!("{places:?}")));
        let mut id =
            StreamId { pipeline: String::new(), step: format!("copy-{}", &of_places[..6]), stream: name.to_string() };
        let (owner, setting) = match membership {
            Some(Membership { pipeline, step, owner, setting, .. }) => {
                if !step.is_empty() {
                    (id.pipeline, id.step) = (pipeline.clone(), step.clone());
                }
                let is_copy = if options.portion.is_some() { owner.is_empty() } else { pipeline.is_empty() };
                (if is_copy { of_cursor } else { owner.clone() }, setting.clone())
            }
            None => {
                // A copy's attempt is stored only until it ends.
                let sql = options.sql.iter().chain(&options.query).chain(&options.checks);
                let values: Vec<&str> = sql.flat_map(|sql| &sql.values).map(|(_, value)| value.expose()).collect();
                let values = if options.is_incremental() { Vec::new() } else { values };
                (of_cursor, format!("{} {} {values:?}", self.report.from, self.report.to))
            }
        };
        let remembered = self.home.state.as_ref().map_or(Ok(None), |state| state.stream(&id))?;
        let attempt =
            id::digest(&format!("{setting} {input} {:?}", remembered.as_ref().map_or(0, |record| record.reset)));
        Ok(Claim {
            purpose,
            owner,
            source: id::digest(&places[0]),
            place: id::digest(&places[1]),
            input,
            attempt,
            is_in_store: self.report.to.starts_with("store."),
            custody: self.step.custody.clone(),
            stream: id,
            remembered,
        })
    }
}

/// A place's label, with a path spelt the same from whichever folder the command is run.
pub fn identity(label: &str) -> String {
    let absolute = std::path::absolute(label).ok().filter(|_| !label.contains("://") && !label.starts_with("store."));
    let step = |mut path: PathBuf, part: Component| {
        if part == Component::ParentDir {
            _ = path.pop()
        } else {
            path.push(part)
        }
        path
    };
    absolute.map_or_else(|| label.to_owned(), |path| path.components().fold(PathBuf::new(), step).display().to_string())
}
