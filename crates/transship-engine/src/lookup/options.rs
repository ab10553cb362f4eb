//! How a project file describes a lookup.

use schemars::JsonSchema;
use serde::Deserialize;
use transship_connectors::http::template::{Body, columns};
use transship_connectors::http::{JsonPath, Span};
use transship_core::{ColumnType, Error, Result};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Lookup {
    /// The connection that has the table or is the service, if it is not the step's source.
    pub from: Option<String>,
    /// The table, if the connection has several.
    pub stream: Option<String>,
    /// The table's column that is compared with the value, if it has another name.
    #[serde(rename = "match")]
    pub compared: Option<String>,
    /// Whether a table matches whatever the letter case, and the spaces around a value.
    pub ignore_case: bool,
    /// The path to ask a service at, such as `titles?q={value}`.
    pub get: Option<String>,
    /// The path to POST to, for a service that is asked in that way.
    pub post: Option<String>,
    /// What to POST: a map, or JSON text.
    #[schemars(with = "Option<serde_json::Value>")]
    pub body: Option<Body>,
    /// The table's column that has the result, or its place in a service's reply, such as `$.name`.
    pub take: Option<String>,
    /// How long a service's answers are used, if not for good.
    #[schemars(with = "Option<String>")]
    pub expires: Option<Span>,
    /// A new column for the result, if it is not to replace the value.
    #[serde(rename = "as")]
    pub column: Option<String>,
    /// The result's type, if not that of the table's column, or `text` from a service.
    #[serde(rename = "type")]
    pub kind: Option<ColumnType>,
    /// What a value that is not found does: it makes a `bad` row, or you `keep` it, or leave it `empty`.
    pub on_missing: OnMissing,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnMissing {
    /// The row stops the step or is set aside, as `on_error` says.
    #[default]
    Bad,
    /// The value is its own result.
    Keep,
    /// The result is null.
    Empty,
}

impl Lookup {
    /// The connections that it names.
    pub fn connections(&self) -> Vec<&String> {
        self.from.iter().collect()
    }

    /// A service's path. A table has none.
    pub(crate) fn path(&self) -> Option<&String> {
        self.get.as_ref().or(self.post.as_ref())
    }

    /// Those of a service's request.
    pub(super) fn placeholders(&self) -> Vec<&str> {
        let texts = self.path().into_iter().chain(self.body.iter().flat_map(Body::texts));
        texts.flat_map(|text| columns(text)).map(|(_, name)| name).collect()
    }

    pub(super) fn place_in_reply(&self) -> Result<JsonPath, &'static str> {
        self.take.clone().unwrap_or_default().try_into()
    }

    pub(crate) fn validate(&self, column: &str) -> Result<()> {
        let (is_service, names_value) = (self.path().is_some(), |name: &&str| {
            *name == super::VALUE || name.to_lowercase() == column.to_lowercase()
        });
        let is_for_table = self.stream.is_some() || self.compared.is_some() || self.ignore_case;
        let faults = [
            (self.take.is_none(), "needs `take`, which says where the result is"),
            (self.get.is_some() && self.post.is_some(), "takes either `get` or `post`"),
            (self.body.is_some() && self.post.is_none(), "has a `body`, which needs `post`"),
            (is_service && is_for_table, "asks a service, but `stream`, `match` and `ignore_case` are for a table"),
            (is_service && !self.placeholders().iter().any(names_value), "has no {value} in its request"),
            (is_service && self.place_in_reply().is_err(), "has a `take` that is no path such as $.name"),
            (!is_service && self.expires.is_some(), "has `expires`, but a table is read anew in every run"),
            (!is_service && self.from.is_none() && self.stream.is_none(), "needs `from` or `stream` to name its table"),
            (self.column.as_deref() == Some(""), "has an empty `as`"),
        ];
        let fault = faults.iter().find(|(is_there, _)| *is_there);
        fault.map_or(Ok(()), |(_, fault)| Err(Error::usage(format!("lookup.{column} {fault}"))))
    }
}
