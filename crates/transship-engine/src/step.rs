//! The options of a step. Flags, the project file and the library all fill in these structs.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use transship_connectors::Connection;
use transship_core::{ColumnType, Mode, Sql, Stream};
use transship_formats::Format;

/// Moves streams from one connection to another.
#[derive(Debug, Clone, Default)]
pub struct Step {
    pub from: Connection,
    pub to: Connection,
    /// The format that is written, where no extension names it.
    pub format: Option<Format>,
    /// Which streams to move, by name or pattern, each with all its options. Where several match, a plain name wins,
    /// and then the last pattern.
    pub streams: Vec<(String, StreamOptions)>,
    /// For every stream, if `streams` names none or only leaves some out.
    pub options: StreamOptions,
    /// The connections that SQL may name, as in `connection.stream`.
    pub connections: IndexMap<String, Connection>,
}

/// How one stream is moved.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StreamOptions {
    /// The stream's name in the destination.
    #[serde(rename = "as")]
    pub rename: Option<String>,
    /// `append`, `replace` or `merge`. Without it, rows are written only where there are none, or only this step's.
    pub mode: Option<Mode>,
    /// The columns that identify a row, if the source does not say.
    pub key: Vec<String>,
    /// Which columns to move, by name or pattern. `!` leaves out.
    pub select: Vec<String>,
    /// The types of columns, where the inferred ones will not do.
    pub columns: IndexMap<String, ColumnType>,
    /// A query whose result is moved. It sees the step's source streams by name, and others as `connection.stream`.
    pub sql: Option<Sql>,
    /// A query for the source database itself, whose result is read.
    pub query: Option<Sql>,
    /// A column that grows as rows are added or changed. Only rows beyond the last run's are read.
    pub cursor: Option<String>,
    /// Whether to take each file only once.
    pub new_files: bool,
    /// What must hold for every row: an SQL condition, `unique(columns)` or `no orphans`.
    pub checks: Vec<Sql>,
    /// The columns whose values name a folder's sub-folders.
    pub partition_by: Vec<String>,
    /// Whether a source without rows may replace rows.
    pub allow_empty: bool,
}

impl Step {
    pub fn new(from: &str, to: &str) -> Self {
        Self { from: Connection::new(from), to: Connection::new(to), ..Self::default() }
    }
}

impl StreamOptions {
    /// Every name that the key may turn out to have: `a,b` is two columns, unless one is called that.
    pub(crate) fn key_names(&self, stream: &Stream) -> Vec<String> {
        let readings = self
            .key
            .iter()
            .flat_map(|key| key.split(',').map(str::trim).chain(key.contains(',').then_some(key.as_str())));
        if self.key.is_empty() { stream.key.clone() } else { readings.map(str::to_owned).collect() }
    }
}
