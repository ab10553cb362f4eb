//! One stream, opened in the destination, and what its position there says.

use serde::{Deserialize, Serialize};
use transship_core::{Error, Mode, Opened, Position, Result, Stream, Target};

use crate::StreamOptions;

/// What a commit leaves as its position.
#[derive(Serialize, Deserialize)]
struct Landed {
    attempt: String,
    rows: u64,
    /// Whether the owner made the table or file, and so may replace it unasked.
    owned: bool,
}

pub struct Job<'a> {
    pub stream: Stream,
    pub options: &'a StreamOptions,
    pub target: Target,
    pub opened: Opened,
    attempt: String,
    is_in_pipeline: bool,
    last: Option<Landed>,
}

impl<'a> Job<'a> {
    pub fn new(
        stream: Stream,
        options: &'a StreamOptions,
        target: Target,
        opened: Opened,
        (attempt, is_in_pipeline): (&str, bool),
    ) -> Self {
        let last = opened.position.as_ref().and_then(|position| serde_json::from_str(&position.0).ok());
        let mut job = Self { stream, options, target, opened, attempt: attempt.to_owned(), is_in_pipeline, last };
        if job.target.mode.is_none() && job.finds_rows() && job.is_owner() {
            job.target.mode = Some(Mode::Replace);
        }
        job
    }

    pub fn finds_rows(&self) -> bool {
        self.opened.existing.as_ref().is_some_and(|existing| existing.has_rows)
    }

    fn is_owner(&self) -> bool {
        self.is_in_pipeline && (!self.finds_rows() || self.last.as_ref().is_some_and(|last| last.owned))
    }

    /// The rows that an interrupted run of this same attempt committed, if they can still be there.
    pub fn already_written(&self) -> Option<u64> {
        self.last
            .as_ref()
            .filter(|last| last.attempt == self.attempt)
            .map(|last| last.rows)
            .filter(|rows| *rows == 0 || self.finds_rows())
    }

    pub fn position(&self, rows: u64) -> Result<Option<Position>> {
        // A copy can safely repeat a replace or a merge, so it keeps none for those.
        if !self.is_in_pipeline && matches!(self.target.mode, Some(Mode::Replace | Mode::Merge)) {
            return Ok(None);
        }
        // Rows that were appended or merged have piled up over runs, and no read brings them all back.
        let owned = self.is_owner() && !matches!(self.target.mode, Some(Mode::Append | Mode::Merge));
        let landed = Landed { attempt: self.attempt.clone(), rows, owned };
        serde_json::to_string(&landed).map(|json| Some(Position(json))).map_err(Error::system)
    }
}
