//! What a tap says that it has, and what it is told to send.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use transship_core::{Stream, StreamName};
use transship_transform::Paths;

use super::schema;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplicationMethod {
    /// Every run sends all rows.
    FullTable,
    /// A run sends the rows from its bookmark on.
    Incremental,
    /// A run sends the changes in the database's log.
    LogBased,
}

impl ReplicationMethod {
    const SPELLINGS: [(Self, &str); 3] =
        [(Self::FullTable, "FULL_TABLE"), (Self::Incremental, "INCREMENTAL"), (Self::LogBased, "LOG_BASED")];

    fn of(value: &Value) -> Option<Self> {
        let is_it = |spelling: &str| value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(spelling));
        Self::SPELLINGS.into_iter().find(|(_, spelling)| is_it(spelling)).map(|(method, _)| method)
    }
}

/// One stream of a catalog.
#[derive(Clone)]
pub struct Entry {
    pub name: String,
    /// Its `tap_stream_id`, and its `stream`. Messages and bookmarks go by either.
    pub ids: [String; 2],
    /// As far as the catalog says.
    pub method: Option<ReplicationMethod>,
    json: Value,
}

/// How a tap is to send a stream.
#[derive(Clone, Default)]
pub struct Wish {
    pub method: Option<ReplicationMethod>,
    pub replication_key: Option<String>,
    /// Without it, all fields.
    pub fields: Option<Paths>,
}

fn strings(value: &Value) -> Option<Vec<String>> {
    value
        .as_str()
        .map(|only| vec![only.to_owned()])
        .or_else(|| Vec::deserialize(value).ok())
        .filter(|all| !all.is_empty())
}

/// A stream's metadata at one breadcrumb, which is added if it is not there.
fn metadata_at<'a>(all: &'a mut IndexMap<Vec<String>, Value>, path: &[&str]) -> &'a mut Value {
    let breadcrumb = path.iter().flat_map(|name| ["properties", name]).map(str::to_owned).collect();
    all.entry(breadcrumb).or_insert_with(|| json!({}))
}

impl Entry {
    /// Of a stream that no catalog describes.
    pub fn unlisted(name: &str) -> Self {
        Self { name: name.to_owned(), ids: [name, name].map(str::to_owned), method: None, json: Value::Null }
    }

    fn of(json: Value) -> Option<Self> {
        let text = |key: &str| json[key].as_str().map(str::to_owned);
        let id = text("tap_stream_id").or(text("stream"))?;
        let name = text("stream").unwrap_or(id.clone());
        let mut entry = Self { name: name.clone(), ids: [id, name], method: None, json };
        let (own, json) = (entry.metadata(), &entry.json);
        let method = [&own["forced-replication-method"], &own["replication-method"], &json["replication_method"]];
        // Database taps that put the schema before the table do so in their messages too.
        let has_prefix =
            |key: &str| own[key].as_str().is_some_and(|prefix| entry.ids[0] == format!("{prefix}-{}", entry.name));
        let (method, goes_by_id) = (
            method.into_iter().find_map(ReplicationMethod::of),
            has_prefix("schema-name") || has_prefix("database-name"),
        );
        entry.method = method;
        if goes_by_id {
            entry.name = entry.ids[0].clone();
        }
        Some(entry)
    }

    fn metadata(&self) -> &Value {
        let all = self.json["metadata"].as_array().into_iter().flatten();
        all.into_iter().find(|one| one["breadcrumb"] == json!([])).map_or(&Value::Null, |one| &one["metadata"])
    }

    pub fn is_listed(&self) -> bool {
        !self.json.is_null()
    }

    pub fn schema(&self) -> &Value {
        &self.json["schema"]
    }

    pub fn key(&self) -> Vec<String> {
        let own = self.metadata();
        [&own["table-key-properties"], &own["view-key-properties"], &self.json["key_properties"]]
            .into_iter()
            .find_map(strings)
            .unwrap_or_default()
    }

    /// Each field's dotted path and type.
    pub fn outline(&self) -> IndexMap<String, String> {
        schema::fields(self.schema()).into_iter().map(|(path, own)| (path.join("."), schema::type_name(own))).collect()
    }

    pub fn stream(&self) -> Stream {
        Stream {
            alias: self.ids.iter().find(|id| **id != self.name).cloned(),
            only_by_name: self.metadata()["inclusion"] == "unsupported",
            key: self.key(),
            ..Stream::new(StreamName::plain(&self.name), 0)
        }
    }

    /// A SCHEMA message for it.
    pub fn announcement(&self, fields: Option<&Paths>) -> Value {
        let mut message =
            json!({"type": "SCHEMA", "stream": self.name, "schema": self.schema(), "key_properties": self.key()});
        fields.into_iter().for_each(|fields| schema::prune(&mut message["schema"], fields));
        message
    }

    /// The entry as the tap gets it back. Older taps look for the same things in other places.
    fn selected(&self, wish: Option<&Wish>, is_old: bool) -> Value {
        let mut json = self.json.clone();
        let read = |one: &Value| {
            Some((Vec::deserialize(&one["breadcrumb"]).ok()?, one["metadata"].as_object()?.clone().into()))
        };
        let mut all: IndexMap<Vec<String>, Value> =
            json["metadata"].as_array().into_iter().flatten().filter_map(read).collect();
        let is_old = (is_old || all.is_empty()) && json["schema"].is_object();
        metadata_at(&mut all, &[])["selected"] = wish.is_some().into();
        if is_old {
            json["schema"]["selected"] = wish.is_some().into();
        }
        if let Some(wish) = wish {
            let method = ReplicationMethod::SPELLINGS.into_iter().find(|(method, _)| Some(*method) == wish.method);
            for (name, value) in
                [("method", method.map(|(_, spelling)| spelling)), ("key", wish.replication_key.as_deref())]
            {
                if let Some(value) = value {
                    metadata_at(&mut all, &[])[format!("replication-{name}")] = value.into();
                    json[format!("replication_{name}")] = value.into();
                }
            }
            // The tap needs these itself. They are taken out of its records.
            let needed =
                [self.key(), strings(&metadata_at(&mut all, &[])["replication-key"]).unwrap_or_default()].concat();
            for path in schema::selectable(self.schema()) {
                let own = metadata_at(&mut all, &path);
                let is_wanted =
                    wish.fields.as_ref().is_none_or(|fields| schema::may_keep(self.schema(), fields, &path));
                let is_needed = own["inclusion"] == "automatic" || needed.iter().any(|name| name == path[0]);
                let is_selected = is_needed || (is_wanted && own["inclusion"] != "unsupported");
                own["selected"] = is_selected.into();
                if let ([name], true) = (&path[..], is_old) {
                    json["schema"]["properties"][name]
                        .as_object_mut()
                        .map(|own| own.insert("selected".to_owned(), is_selected.into()));
                }
            }
        }
        json["metadata"] = all.into_iter().map(|(at, own)| json!({"breadcrumb": at, "metadata": own})).collect();
        json
    }
}

pub struct Catalog {
    pub entries: Vec<Entry>,
}

impl Catalog {
    /// `has_default_method` is whether the tap's config says how to replicate. `None` if the JSON is no catalog.
    pub(super) fn of(mut json: Value, has_default_method: bool) -> Option<Self> {
        let streams = std::mem::take(json.get_mut("streams")?.as_array_mut()?);
        let mut entries: Vec<Entry> = streams.into_iter().map(Entry::of).collect::<Option<_>>()?;
        let first = entries.clone();
        for entry in &mut entries {
            if first.iter().filter(|other| other.name == entry.name).count() > 1 {
                entry.name = entry.ids[0].clone();
            }
            let own = entry.metadata();
            let parent = first.iter().find(|other| own["parent-tap-stream-id"] == *other.ids[0]);
            entry.method = match entry.method {
                // Such a tap sends nothing of a table without a method.
                None if own["is-view"].is_boolean() && !has_default_method => Some(ReplicationMethod::FullTable),
                // It has all the rows of only those parents that were read.
                Some(ReplicationMethod::FullTable) if parent.is_some_and(|parent| parent.method != entry.method) => {
                    None
                }
                method => method,
            };
        }
        Some(Self { entries })
    }

    /// With only the streams of `wishes` selected.
    pub(super) fn selecting(&self, wishes: &IndexMap<String, Wish>, is_old: bool) -> String {
        let streams: Vec<Value> =
            self.entries.iter().map(|entry| entry.selected(wishes.get(&entry.name), is_old)).collect();
        json!({"streams": streams}).to_string()
    }
}
