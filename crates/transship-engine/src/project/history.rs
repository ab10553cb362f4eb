//! The runs so far.

use serde::{Deserialize, Serialize};
use transship_core::{Error, Result};
use transship_store::RunRecord;

use super::Project;
use crate::StreamReport;

const LISTED_RUNS: u32 = 50;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PastRun {
    pub id: i64,
    pub pipeline: String,
    pub started: String,
    /// `done`, `failed`, `waiting`, or `unfinished` while it runs and after it was killed.
    pub status: String,
    pub seconds: f64,
    pub streams: Vec<StreamReport>,
    /// The step that failed. Its message is not kept, since it may quote a value.
    pub failed_step: Option<String>,
}

impl Project {
    /// The latest runs in this environment, or one of them.
    pub fn runs(&self, id: Option<i64>) -> Result<Vec<PastRun>> {
        let past = |RunRecord { id, pipeline, started, status, summary }| {
            let summary = summary.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
            PastRun { id, pipeline, started, status, ..summary }
        };
        let runs: Vec<PastRun> = self.state.runs(id, LISTED_RUNS)?.into_iter().map(past).collect();
        match id.filter(|_| runs.is_empty()) {
            Some(id) => {
                Err(Error::usage(format!("there is no run {id} in this environment"))
                    .hint("`transship runs` lists them"))
            }
            None => Ok(runs),
        }
    }
}
