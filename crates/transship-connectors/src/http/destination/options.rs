//! How a project file describes the writing of an API's streams.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::http::JsonPath;
use crate::http::template::Body;

/// A request about one record.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Call {
    /// The path to GET, below the connection's URL.
    pub get: Option<String>,
    /// The path to POST to.
    pub post: Option<String>,
    /// The path to PUT to.
    pub put: Option<String>,
    /// The path to PATCH.
    pub patch: Option<String>,
    /// The path to DELETE.
    pub delete: Option<String>,
    /// Query parameters.
    pub params: IndexMap<String, String>,
    /// Headers.
    pub headers: IndexMap<String, String>,
    /// What to send: a map, or JSON text. An `update` without one sends what a new record is sent.
    #[schemars(with = "Option<serde_json::Value>")]
    pub body: Option<Body>,
    /// For `find`: where the matches are in the reply, such as `$.data`.
    #[schemars(with = "Option<String>")]
    pub rows: Option<JsonPath>,
    /// For `find`: where a match has its id, if not as in the reply to a new record.
    #[schemars(with = "Option<String>")]
    pub new_id: Option<JsonPath>,
    /// For a `find` that also gives records which are only alike: what the right one has, as in `name: "{name}"`.
    #[serde(rename = "where")]
    pub conditions: IndexMap<String, String>,
    /// For `undo`, in place of a request: the record goes when one that it refers to is removed.
    pub with_parent: bool,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Batch {
    /// The most records in one request, if not 100.
    pub size: Option<u64>,
    /// The request's body around the records, as in `{items: "{records}"}`. Without it, the body is their list.
    #[schemars(with = "Option<serde_json::Value>")]
    pub body: Option<Body>,
    /// Sends the records as an object and not a list, each under this key, as in `"{external_id}"`.
    pub keyed_by: Option<String>,
    /// Query parameters for each record, in which `{index}` counts from 0, as in `"ids[{index}]": "{external_id}"`.
    pub params: IndexMap<String, String>,
    /// Where the reply has a result for each record, if it is not itself their list.
    #[schemars(with = "Option<String>")]
    pub results: Option<JsonPath>,
    /// Where the reply has the refused records, if they are not among the results.
    #[schemars(with = "Option<String>")]
    pub errors: Option<JsonPath>,
    /// Where a result has its record's key. Without it, results come in the records' order or under their `keyed_by`.
    #[serde(rename = "match")]
    #[schemars(with = "Option<String>")]
    pub key: Option<JsonPath>,
    /// Where a result says why it was refused, if not in `error` or `errors`.
    #[schemars(with = "Option<String>")]
    pub error: Option<JsonPath>,
    /// Where a result has its HTTP status, if not in `status`.
    #[schemars(with = "Option<String>")]
    pub status: Option<JsonPath>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Upload {
    /// The file connection that has the files: its name, URL or path.
    pub from: String,
    /// A row's file in that connection, such as `"{resume}"`.
    pub file: String,
    /// The name to send, such as `"{filename}"`, if not the file's own.
    pub name: Option<String>,
    /// The media type to send, such as `"{content_type}"`, if not `application/octet-stream`.
    #[serde(rename = "type")]
    pub media_type: Option<String>,
    /// Sends a form with the file in this field, and the record's values in others.
    pub field: Option<String>,
    /// Sends JSON with the file in base64, where the `body` has `"{file}"`. With neither, the file is the whole body.
    pub base64: bool,
}
