//! The options with which a connection gives other streams than it holds. Packs are made of them.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::Sql;

/// A stream that is gathered from a folder's files.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InputOptions {
    /// Globs for its files' names, in any sub-folder and letter case.
    pub files: Vec<String>,
    /// Whether views see each row whole, as JSON in `doc`, beside the `file_number`.
    pub documents: bool,
    /// The columns that views see as text, as they are written.
    pub text: Vec<String>,
    /// The columns that views see as nulls where the files lack them.
    pub optional: Vec<String>,
}

/// A stream that SQL makes of a connection's own.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ViewOptions {
    /// The query. Without it, the view is the stream of its name.
    pub sql: Option<Sql>,
    /// The columns that identify a row.
    pub key: Vec<String>,
    /// For each column that names a row of another view, that view.
    pub refs: IndexMap<String, String>,
    /// Whether its joins and aggregates are right for any set of whole files, so that `new_files` may be used.
    pub by_file: bool,
}
