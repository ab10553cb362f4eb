//! The project file's `mappings`.

use std::borrow::Cow;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::{ColumnType, Sql};

/// One list of the workbook. Without `allowed` and `allowed_from`, people may type any text.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListOptions {
    /// What people may choose: a list of texts, or a map from each label to the id that is written.
    pub allowed: Option<Allowed>,
    /// The type of what is written. It is text, or integer if all the ids are integers.
    #[serde(rename = "type")]
    pub kind: Option<ColumnType>,
}

/// Which rows of a connection are the allowed values.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AllowedRows {
    /// SQL for the connection's own database.
    pub query: Option<Sql>,
    /// The stream to read, if the connection has several.
    pub stream: Option<String>,
    /// The column that people choose from, if there are several.
    pub label: Option<String>,
    /// The column whose value is written, if not the label.
    pub id: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(untagged, expecting = "it takes a list of texts, or a map from labels to ids")]
pub enum Allowed {
    Texts(Vec<String>),
    Ids(IndexMap<String, String>),
}

impl JsonSchema for Allowed {
    fn schema_name() -> Cow<'static, str> {
        "Allowed".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let each = serde_json::json!({"type": ["string", "number", "boolean"]});
        schemars::json_schema!({"type": ["array", "object"], "items": each, "additionalProperties": each})
    }
}
