//! The options of a step that takes new files.

use schemars::JsonSchema;
use serde::Deserialize;
use transship_connectors::http::Span;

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
}

impl ArrivalOptions {
    pub const KEYS: [&str; 4] = ["watch", "settle", "archive", "lease"];
}
