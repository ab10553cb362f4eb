//! The options of a step that takes new files.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use transship_connectors::files;
use transship_connectors::http::Span;
use transship_core::{Error, Result};

use super::Gate;
use crate::Step;

const SETTLE: Duration = Duration::from_secs(2);
const LEASE: Duration = Duration::from_secs(10);
/// A shorter lease would lapse between two renewals.
const LEAST_LEASE: Duration = Duration::from_millis(500);

/// How a step with `new_files` takes its files.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ArrivalOptions {
    /// Whether the run goes on, and takes files as they arrive. See [instances.md](instances.md).
    pub watch: Option<bool>,
    /// How long a watched file must stay unchanged before it is taken, if not `2s`.
    #[schemars(with = "Option<String>")]
    pub settle: Option<Span>,
    /// The folder that each file is moved to once its rows are committed: a path, a URL or a connection's name.
    pub archive: Option<String>,
    /// How long an instance may be silent before the others take over its files, if not `10s`.
    #[schemars(with = "Option<String>")]
    pub lease: Option<Span>,
    /// Set by the engine, for each pass of a watching run.
    #[serde(skip)]
    pub(crate) gate: Option<Arc<Gate>>,
}

impl ArrivalOptions {
    pub const KEYS: [&str; 4] = ["watch", "settle", "archive", "lease"];

    pub(crate) fn settle_time(&self) -> Duration {
        self.settle.map_or(SETTLE, |Span(time)| time)
    }

    pub(crate) fn lease_time(&self) -> Duration {
        self.lease.map_or(LEASE, |Span(time)| time)
    }
}

impl Step {
    /// Whether it takes new files in rounds.
    pub(crate) fn deals_files(&self) -> bool {
        self.takes_new_files() && !self.keeps_records() && self.from.tap.is_none() && !self.from.is_endless()
    }

    /// Whether those are in a place that can be watched.
    pub(crate) fn has_inbox(&self) -> bool {
        self.deals_files() && files::check(&self.from).is_ok() && !files::is_pipe(&self.from)
    }
}

pub(crate) fn validate(step: &Step) -> Result<()> {
    let ArrivalOptions { watch, archive, .. } = &step.arrivals;
    let asked = [("watch", *watch == Some(true)), ("archive", archive.is_some())];
    if let Some((option, _)) = asked.iter().find(|(_, is_set)| *is_set && !step.has_inbox()) {
        return Err(Error::usage(format!(
            "`{option}` is for a step that takes new files from a folder, without `records`"
        ))
        .hint("add `new_files: true`"));
    }
    if step.arrivals.lease_time() < LEAST_LEASE {
        return Err(Error::usage("`lease` is too short to be renewed in time").hint("use at least 500ms"));
    }
    Ok(())
}
