//! A command about records, as a stream, the command line or a program gives it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use transship_core::{Error, Result, Sql, names};
use transship_formats::json::{elements, unquote};
use transship_transform::patch::{Correction, Json, find};

use super::rules::{joined, key_text};

const MOST_KEYS: usize = 100_000;
const OPERATIONS: [&str; 4] = ["fix", "retract", "reprocess", "forget"];
/// The names under which `retract` may name its fix.
const TARGETS: [&str; 7] = ["command", "command_id", "target", "fix", "retract", "retracts", "of"];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Command {
    /// A command with the id of an earlier one does nothing.
    pub id: String,
    pub author: Option<String>,
    pub reason: Option<String>,
    /// A key of several columns is a JSON list, or has commas between its values.
    pub keys: Vec<String>,
    pub operation: Operation,
    /// As in [`transship_core::Envelope::headers`]. They leave with the results that it causes.
    pub headers: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Operation {
    Fix(Edit),
    /// Takes back the fix with this id, for the keys that are named or else for all of its own.
    Retract(String),
    Reprocess,
    /// For every record, or for those that meet an SQL condition.
    ReprocessAll(Option<String>),
    Forget,
}

/// What a fix does, as JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Edit {
    /// RFC 7396.
    Merge(Box<RawValue>),
    /// RFC 6902.
    Patch(Box<RawValue>),
}

impl Edit {
    /// Takes exactly one of the two.
    pub fn parse(merge: Option<&str>, patch: Option<&str>) -> Result<Self> {
        let raw = |text: &str| RawValue::from_string(Json::parse(text.as_bytes())?.to_string()).map_err(Error::data);
        match (merge, patch) {
            (Some(merge), None) => raw(merge).map(Self::Merge),
            (None, Some(patch)) => raw(patch).map(Self::Patch),
            _ => Err(Error::data("a fix takes either `merge` or `patch`")),
        }
    }

    pub(super) fn correction(&self) -> Result<Correction> {
        match self {
            Self::Merge(json) => Correction::merge(json.get()),
            Self::Patch(json) => Correction::patch(json.get()),
        }
    }
}

fn member<'a>(json: &'a [u8], name: &str) -> Option<&'a [u8]> {
    find(json, &[name]).filter(|value| value != b"null")
}

fn text(json: &[u8], name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(unquote(member(json, name)?, &mut Vec::new())).into_owned())
}

fn keys_in(list: &[u8]) -> Result<Vec<String>> {
    let key = |value: &[u8]| match value {
        [b'[', ..] => String::from_utf8(value.to_vec()).ok(),
        _ => key_text(value),
    };
    let keys = elements(list).unwrap_or_else(|| vec![list]).into_iter().map(key).collect::<Option<_>>();
    keys.ok_or_else(|| Error::data("a key of the command is not a text or a number"))
}

impl Command {
    pub(super) fn keys_of(json: &[u8]) -> Result<Vec<String>> {
        match (member(json, "keys"), member(json, "key")) {
            (Some(keys), _) => match text(json, "keys").filter(|text| text.starts_with('[')) {
                Some(list) => keys_in(list.as_bytes()),
                None => keys_in(keys),
            },
            (None, Some(key)) => keys_in(&[b"[", key, b"]"].concat()),
            (None, None) => Ok(Vec::new()),
        }
    }

    /// With an id of its own, and no author.
    pub fn new(operation: Operation, keys: Vec<String>) -> Result<Self> {
        Ok(Self {
            id: transship_core::id::random()?,
            author: None,
            reason: None,
            keys,
            operation,
            headers: String::new(),
        })
    }

    /// Reads the JSON of a message. As in a table's row, a null is absent, and a list or an object may be in a text.
    pub fn parse(json: &[u8]) -> Result<Self> {
        Json::check(json)?;
        let (text, keys) = (|name: &str| text(json, name), Self::keys_of(json)?);
        let lacks = |name: &str| {
            Error::data(format!("the command has no `{name}`"))
                .hint(r#"write it like {"id": "c-1", "op": "fix", "keys": ["hr-12"], "merge": {"summary": "..."}}"#)
        };
        let filter = text("where").or_else(|| text("filter"));
        let operation = match text("op").ok_or_else(|| lacks("op"))?.to_lowercase().as_str() {
            "fix" => Operation::Fix(Edit::parse(text("merge").as_deref(), text("patch").as_deref())?),
            "retract" => Operation::Retract(TARGETS.into_iter().find_map(text).ok_or_else(|| lacks("command"))?),
            "reprocess" if filter.is_some() || text("all").as_deref() == Some("true") => {
                Operation::ReprocessAll(filter)
            }
            "reprocess" => Operation::Reprocess,
            "forget" => Operation::Forget,
            other => {
                return Err(
                    Error::data(format!("there is no command {other:?}")).hint(names::suggest(other, &OPERATIONS))
                );
            }
        };
        let id = member(json, "id").and_then(key_text).ok_or_else(|| lacks("id"))?;
        Ok(Self { id, author: text("author"), reason: text("reason"), keys, operation, headers: String::new() })
    }

    /// Refuses what is wrong whatever the records hold, and spells each key as the records do, once.
    pub(super) fn checked(mut self, key_columns: usize) -> Result<Self> {
        let refuse = |why: &str| Err(Error::data(why));
        match (&self.operation, self.keys.len()) {
            _ if self.id.is_empty() => return refuse("the command has no `id`"),
            (_, count) if count > MOST_KEYS => return refuse("a command may name 100,000 keys at most"),
            (Operation::ReprocessAll(_), 1..) => return refuse("`reprocess` takes keys, `all` or `where`, and no two"),
            (Operation::ReprocessAll(Some(filter)), _) => {
                let checked = transship_sql::check_condition(&Sql::from(filter.clone()));
                checked.map_err(|error| error.with_kind(transship_core::Kind::Data))?;
            }
            (Operation::ReprocessAll(None) | Operation::Retract(_), _) => {}
            (_, 0) => return refuse("the command has no `keys`"),
            (Operation::Fix(edit), _) => drop(edit.correction()?),
            _ => {}
        }
        let keys =
            self.keys.iter().map(|key| usual_key(key, key_columns)).collect::<Result<indexmap::IndexSet<_>>>()?;
        self.keys = keys.into_iter().collect();
        Ok(self)
    }
}

pub fn usual_key(key: &str, columns: usize) -> Result<String> {
    let values = match (columns, elements(key.as_bytes())) {
        (1, _) => Some(vec![key.to_owned()]),
        (_, Some(values)) => values.into_iter().map(key_text).collect(),
        (_, None) => Some(key.split(',').map(str::to_owned).collect()),
    };
    let is_whole = |values: &Vec<String>| values.len() == columns && !values.iter().any(String::is_empty);
    let wrong =
        || Error::data(format!("{key:?} is not a key of this stream, which takes {columns} values that are not empty"));
    values.filter(is_whole).map(joined).ok_or_else(wrong)
}
