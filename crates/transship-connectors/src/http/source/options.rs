//! How a project file describes an API's streams.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use transship_formats::Format;

use crate::http::destination::options::{Batch, Call, Upload};
use crate::http::fetch::Attachment;
use crate::http::template::Body;
use crate::http::{JsonPath, Span};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Endpoint {
    /// The path to GET, below the connection's URL. With `{stream.column}`, it is asked once for each row of that stream.
    pub get: Option<String>,
    /// The path to POST to: for each new record, or for an API that is read in that way.
    pub post: Option<String>,
    /// The path to PUT each new record to.
    pub put: Option<String>,
    /// Query parameters.
    pub params: IndexMap<String, String>,
    /// Headers.
    pub headers: IndexMap<String, String>,
    /// What to send: a map, or JSON text. Without it, a record is its whole row.
    #[schemars(with = "Option<serde_json::Value>")]
    pub body: Option<Body>,
    /// Where the rows are in a JSON reply, such as `$.data`.
    #[schemars(with = "Option<String>")]
    pub rows: Option<JsonPath>,
    /// The replies' format, where neither their media type nor the path tells it.
    pub format: Option<Format>,
    /// How the pages follow each other, if not as the connection says.
    pub paginate: Option<Paginate>,
    /// The columns that identify a row.
    pub key: Vec<String>,
    /// For each column that holds the key of another stream, that stream.
    pub refs: IndexMap<String, String>,
    /// Columns to add to each row, such as `job_id: "{jobs.id}"`.
    pub add: IndexMap<String, String>,
    /// Statuses that mean there are no rows, such as 404.
    pub ignore: Vec<String>,
    /// How to ask only for the rows that have changed.
    pub cursor: Option<Cursor>,
    /// For a request that starts an export: how to wait for it, and where to download it.
    pub export: Option<Export>,
    /// The files that its rows link to. They are fetched once `to` is set, here or in a step.
    pub attachments: IndexMap<String, Attachment>,
    /// Where the reply gives a new record's id, if not as the connection says.
    #[schemars(with = "Option<String>")]
    pub new_id: Option<JsonPath>,
    /// Whether a record's id is the key that it is sent with, so that the API gives none.
    pub keeps_key: bool,
    /// The header for a key that makes a repeated request harmless, if not the connection's.
    pub idempotency_header: Option<String>,
    /// Whether a second record of a row does no harm, so that a row in doubt is simply sent again.
    pub repeatable: bool,
    /// How to look for a row's record when it is not known whether it was made.
    pub find: Option<Call>,
    /// How to read the record `{new_id}` back for `verify`, if not with `find`.
    pub read: Option<Call>,
    /// How to change the record `{new_id}` when its row has changed.
    pub update: Option<Call>,
    /// How `undo` removes the record `{new_id}`.
    pub undo: Option<Call>,
    /// For an API that takes many new records in one request.
    pub batch: Option<Batch>,
    /// The file that is sent with each row.
    pub upload: Option<Upload>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Carrier {
    Query,
    Body,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cursor {
    /// The column that grows as rows are added or changed.
    pub column: Option<String>,
    /// Whether to go by the server's clock instead, because its filter follows no column.
    pub clock: bool,
    /// The parameter that takes the lower bound.
    pub param: String,
    /// The parameter's text around the bound, such as `gte|{value}`.
    pub template: Option<String>,
    /// How a moment is written: `iso`, `date`, `epoch` or `epoch_ms`.
    pub format: Spelling,
    /// How far back to read again, unless the step says.
    pub lookback: Option<String>,
    /// Where the parameter goes: `query` or `body`. It goes in the body if there is one.
    #[serde(rename = "in")]
    pub carrier: Option<Carrier>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Spelling {
    #[default]
    Iso,
    Date,
    Epoch,
    EpochMs,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Export {
    /// The path to ask how far it is, such as `exports/{export.id}`, if the first reply has no `Location`.
    pub poll: Option<String>,
    /// Where that reply has the state. Without it, the export is done once `download` can be filled in.
    #[schemars(with = "Option<String>")]
    pub status: Option<JsonPath>,
    /// The states in which it is done.
    pub done: Vec<String>,
    /// The states in which it has failed, beside `failed`, `error`, `aborted`, `canceled` and `cancelled`.
    pub failed: Vec<String>,
    /// The path or the link of the result, such as `{export.url}`.
    pub download: String,
    /// The time between polls. Without it, that grows to 10 seconds.
    #[schemars(with = "Option<String>")]
    pub every: Option<Span>,
    /// How long to wait for it, if not `2h`.
    #[schemars(with = "Option<String>")]
    pub within: Option<Span>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Pages {
    /// Where a reply has the next page's URL.
    #[schemars(with = "Option<String>")]
    pub next: Option<JsonPath>,
    /// Where a reply has the token of the next page.
    #[schemars(with = "Option<String>")]
    pub cursor: Option<JsonPath>,
    /// The parameter that takes that token.
    pub param: Option<String>,
    /// The parameter that takes a page's number.
    pub page: Option<String>,
    /// The parameter that takes the number of rows to skip.
    pub offset: Option<String>,
    /// The first page's number, if not 1, or the first offset, if not 0.
    pub start: Option<u64>,
    /// The parameter that takes the size of a page.
    pub limit: Option<String>,
    /// That size, if not 100.
    pub size: Option<u64>,
    /// Where a reply says whether more pages follow.
    #[schemars(with = "Option<String>")]
    pub more: Option<JsonPath>,
    /// Where these parameters go: `query` or `body`. They go in the body if there is one.
    #[serde(rename = "in")]
    pub carrier: Option<Carrier>,
}

#[derive(Debug, Clone)]
pub enum Paginate {
    None,
    Link,
    By(Box<Pages>),
}

impl<'de> Deserialize<'de> for Paginate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct WordOrMap;
        impl<'de> Visitor<'de> for WordOrMap {
            type Value = Paginate;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("link, none, or a map with next, cursor, page or offset")
            }

            fn visit_str<E: de::Error>(self, word: &str) -> Result<Paginate, E> {
                match word {
                    "link" => Ok(Paginate::Link),
                    "none" => Ok(Paginate::None),
                    _ => Err(E::invalid_type(de::Unexpected::Str(word), &self)),
                }
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Paginate, A::Error> {
                Deserialize::deserialize(MapAccessDeserializer::new(map)).map(Paginate::By)
            }
        }
        deserializer.deserialize_any(WordOrMap)
    }
}

impl JsonSchema for Paginate {
    fn schema_name() -> Cow<'static, str> {
        "Paginate".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"enum": ["link", "none"]}, generator.subschema_for::<Pages>()]})
    }
}
