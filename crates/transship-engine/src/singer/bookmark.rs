//! What a stream's commit keeps of a tap's state.
//!
//! Streams are committed one by one, so each has its own copy of the state from which none of its rows is lost or doubled.

use serde::{Deserialize, Serialize};

/// A point in a tap's output.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    /// It grows with each commit.
    pub number: u64,
    /// JSON, as the tap wrote it.
    pub state: Option<String>,
    /// If the tap ended well here, the attempt that ran it.
    pub finished: Option<String>,
    /// Whether it also left the entries of other streams alone, so that their states can be joined to this one.
    pub is_apart: bool,
}

/// A stream's name in the destination, the number of its own last commit, and the time of its last reset.
pub type Standing = (String, u64, i64);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Bookmark {
    pub checkpoint: Checkpoint,
    /// The streams that had reached the checkpoint with nothing to commit. It holds for them while they stand as
    /// listed. One stream of each commit has the list.
    pub idle: Vec<Standing>,
    /// Whether the stream was read in full.
    pub is_whole: bool,
    /// The version of its latest rows.
    pub version: Option<String>,
    pub reset: i64,
    pub has_rows: bool,
}

/// What makes a stream's load one commit of Singer messages.
#[derive(Debug, Clone, Default)]
pub struct Portion {
    pub(crate) bookmark: Bookmark,
    /// The number of the commit that the destination must have as the stream's last, if it keeps that.
    pub(crate) follows: Option<u64>,
    /// Whether its rows are a new version, which replaces the rows that are there.
    pub(crate) renews: bool,
    /// For `state show`.
    pub(crate) shown: Option<String>,
}
