//! The `hive` option.

use schemars::JsonSchema;
use serde::Deserialize;

/// Makes each stream of a folder an external Hive table. See [lake.md](lake.md).
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Hive {
    /// The tables' database, if not `default`. It is made if it is missing.
    pub database: Option<String>,
    /// Such as `thrift://host:9083`, or a list of them, if it is not `hive.metastore.uris` in the cluster's files.
    pub metastore: Vec<String>,
    /// The folder's URL as the cluster knows it, if that is another.
    pub location: Option<String>,
    /// Whether to take over an external Parquet table that someone else made for the same folder.
    pub adopt: bool,
}
