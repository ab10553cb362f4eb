//! What a connection says of a Hadoop cluster, beside the cluster's own files.

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

/// Who logs in to a Hadoop cluster, if not the holder of the usual ticket cache.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Kerberos {
    /// Such as `etl@EXAMPLE.COM`, if it is not the first in the keytab.
    pub principal: Option<String>,
    /// The file with the principal's keys.
    pub keytab: Option<PathBuf>,
    /// The ticket cache, if it is not `KRB5CCNAME`.
    #[serde(alias = "ticket_cache")]
    pub cache: Option<String>,
}

/// A property's value. `--set` cuts a name at its dots, which makes a map of the rest.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(untagged, expecting = "it takes one value, with commas between any items")]
pub enum Override {
    Value(String),
    Below(IndexMap<String, Override>),
}
