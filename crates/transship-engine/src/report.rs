//! What a run did. `--json` prints it.

use serde::Serialize;
use transship_core::{Error, Notice};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Done,
    Failed,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    pub status: Status,
    /// The two places, without secrets.
    pub from: String,
    pub to: String,
    pub seconds: f64,
    pub streams: Vec<StreamReport>,
    pub notices: Vec<Notice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// Whether the destination is known to be as it was.
    #[serde(skip)]
    pub is_untouched: bool,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct StreamReport {
    /// Its name in the destination.
    pub name: String,
    pub read: u64,
    /// In a merge, the rows that were merged, whether they were new or not.
    pub written: u64,
    pub rejected: u64,
    /// Whether an interrupted run of the same command had written it already.
    pub resumed: bool,
    /// Each column's name and type.
    pub columns: indexmap::IndexMap<String, String>,
}

impl Report {
    pub fn failed(error: Error) -> Self {
        Self { status: Status::Failed, error: Some(error), is_untouched: true, ..Self::default() }
    }
}
