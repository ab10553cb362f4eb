//! The catalog that a runner is shown, and the choices in the one that it hands back.

use arrow_schema::Fields;
use serde::Deserialize;
use serde_json::{Value, json};
use transship_core::{Error, Result, Stream};
use transship_formats::singer::json_schema;

use super::members::LeftOut;
use crate::StreamOptions;

pub fn entry(stream: &Stream, options: &StreamOptions, fields: &Fields) -> Value {
    let (name, key) = (stream.name.to_string(), options.key_of(stream, |name| fields.find(name).is_some()));
    let mut own = json!({
        "inclusion": "available",
        "selected-by-default": !stream.only_by_name,
        "table-key-properties": key,
        "valid-replication-keys": transship_core::names::of(fields),
    });
    if let Some(cursor) = &options.cursor {
        (own["replication-method"], own["replication-key"]) = (json!("INCREMENTAL"), json!(cursor));
    }
    let of_field = |name: &String| {
        let inclusion = if key.contains(name) { "automatic" } else { "available" };
        json!({"breadcrumb": ["properties", name], "metadata": {"inclusion": inclusion, "selected-by-default": true}})
    };
    let metadata = [json!({"breadcrumb": [], "metadata": own})].into_iter();
    json!({
        "tap_stream_id": name,
        "stream": name,
        "key_properties": key,
        "schema": json_schema(fields),
        "metadata": metadata.chain(fields.iter().map(|field| of_field(field.name()))).collect::<Value>(),
    })
}

#[derive(Deserialize)]
pub struct Catalog {
    streams: Vec<Entry>,
}

#[derive(Deserialize)]
pub struct Entry {
    tap_stream_id: Option<String>,
    stream: Option<String>,
    #[serde(default)]
    schema: Value,
    #[serde(default)]
    metadata: Vec<Metadata>,
    replication_method: Option<String>,
    replication_key: Option<String>,
}

#[derive(Deserialize)]
struct Metadata {
    breadcrumb: Vec<String>,
    metadata: Value,
}

impl Catalog {
    pub fn left_out(&self) -> LeftOut {
        let mut left_out = LeftOut::default();
        for entry in &self.streams {
            let members = entry.metadata.iter().map(Metadata::path).filter(|path| path.len() > 1);
            left_out.add(entry.name(), &members.filter(|path| entry.is_left_out(path)).collect::<Vec<_>>());
        }
        left_out
    }

    /// The defaults count only if no stream is marked as selected.
    pub fn selected(&self) -> Vec<&Entry> {
        let has_choice = self.streams.iter().any(|entry| entry.choice(&[]) == Some(true));
        let by_default = |entry: &Entry| !has_choice && *entry.metadata(&[], "selected-by-default") != false;
        self.streams.iter().filter(|entry| entry.choice(&[]).unwrap_or_else(|| by_default(entry))).collect()
    }
}

impl Entry {
    pub fn name(&self) -> &str {
        self.tap_stream_id.as_deref().or(self.stream.as_deref()).unwrap_or_default()
    }

    fn metadata(&self, path: &[&str], key: &str) -> &Value {
        let found = self.metadata.iter().rfind(|own| own.path() == path);
        found.map_or(&Value::Null, |own| &own.metadata[key])
    }

    /// Older runners mark the schema.
    fn choice(&self, path: &[&str]) -> Option<bool> {
        let schema = path.iter().fold(&self.schema, |schema, name| &schema["properties"][name]);
        self.metadata(path, "selected").as_bool().or(schema["selected"].as_bool())
    }

    fn is_left_out(&self, path: &[&str]) -> bool {
        let choice = self.choice(path).or(self.metadata(path, "selected-by-default").as_bool());
        choice == Some(false) && *self.metadata(path, "inclusion") != "automatic"
    }

    /// Lays the runner's choices over the options that the stream has already.
    pub fn apply(&self, mut options: StreamOptions) -> Result<StreamOptions> {
        let text =
            |key: &str, older: &Option<String>| self.metadata(&[], key).as_str().map(Into::into).or(older.clone());
        let cursor = text("replication-key", &self.replication_key).filter(|key| !key.is_empty()).or(options.cursor);
        options.cursor = match text("replication-method", &self.replication_method).as_deref() {
            Some("FULL_TABLE") => None,
            Some("INCREMENTAL") if cursor.is_none() => {
                return Err(Error::usage(format!(
                    "the stream {:?} is INCREMENTAL, but has no replication key",
                    self.name()
                ))
                .hint("set `replication-key` in its metadata"));
            }
            Some("INCREMENTAL") | None => cursor,
            Some(other) => {
                return Err(Error::usage(format!("the stream {:?} cannot be replicated as {other}", self.name()))
                    .hint("use FULL_TABLE or INCREMENTAL"));
            }
        };
        let keys = ["key-properties", "view-key-properties", "table-key-properties"].into_iter();
        let mut keys = keys.filter_map(|key| Vec::<String>::deserialize(self.metadata(&[], key)).ok());
        options.key = keys.find(|key| !key.is_empty()).unwrap_or(options.key);
        options.select = self.select(&options);
        Ok(options)
    }

    /// Once a field is left out, so is any that the catalog does not know. The catalog cannot undo a connection's `select`.
    fn select(&self, options: &StreamOptions) -> Vec<String> {
        let known = self.schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
        let described = self.metadata.iter().filter_map(|own| own.path().first().copied());
        let is_needed = |name: &str| options.key.iter().chain(&options.cursor).any(|needed| needed == name);
        let (kept, left_out): (Vec<&str>, Vec<&str>) =
            known.chain(described).partition(|name| is_needed(name) || !self.is_left_out(&[name]));
        let any_of = |names: &[&str]| {
            format!("/^(?-i:{})$/", names.iter().map(|name| regex::escape(name)).collect::<Vec<_>>().join("|"))
        };
        let mut select = options.select.clone();
        if !left_out.is_empty() {
            select.push(if select.is_empty() { any_of(&kept) } else { format!("!{}", any_of(&left_out)) });
        }
        select
    }
}

impl Metadata {
    /// `["properties", "a", "properties", "b"]` as `["a", "b"]`.
    fn path(&self) -> Vec<&str> {
        let mut steps = self.breadcrumb.iter().map(String::as_str);
        std::iter::from_fn(|| steps.find(|step| *step == "properties").and_then(|_| steps.next())).collect()
    }
}
