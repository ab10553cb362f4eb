//! Finds values in JSON text without parsing them, so that every digit stays.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::value::RawValue;
pub use transship_formats::json::JsonPath;
use transship_formats::json::PathStep as Step;

type Members<'a> = IndexMap<Cow<'a, str>, &'a RawValue>;

/// Valid JSON, cut into its members or elements.
pub enum Json<'a> {
    Object(&'a str, Members<'a>),
    Array(&'a str, Vec<&'a RawValue>),
    Other(&'a str),
}

impl<'a> Json<'a> {
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim_ascii();
        match text.as_bytes().first() {
            Some(b'{') => serde_json::from_str(text).map(|members| Self::Object(text, members)),
            Some(b'[') => serde_json::from_str(text).map(|elements| Self::Array(text, elements)),
            _ => serde_json::from_str::<&RawValue>(text).map(|_| Self::Other(text)),
        }
    }

    pub fn text(&self) -> &'a str {
        match self {
            Self::Object(text, _) | Self::Array(text, _) | Self::Other(text) => text,
        }
    }

    fn select(&self, steps: &[Step]) -> Option<Vec<&'a str>> {
        let Some((step, rest)) = steps.split_first() else { return Some(vec![self.text()]) };
        let within = |value: &&'a RawValue| match rest {
            [] => Some(vec![value.get()]),
            _ => Self::parse(value.get()).ok()?.select(rest),
        };
        let all = |found: Option<Vec<Vec<&'a str>>>| found.map(|found| found.concat());
        match (step, self) {
            (Step::Key(key), Self::Object(_, members)) => within(members.get(key.as_str())?),
            (Step::Index(at @ 0..), Self::Array(_, elements)) => within(elements.get(at.unsigned_abs())?),
            (Step::Index(back), Self::Array(_, elements)) => {
                within(&elements[elements.len().checked_add_signed(*back)?])
            }
            (Step::Each, Self::Array(_, elements)) => all(elements.iter().map(within).collect()),
            (Step::Each, Self::Object(_, members)) => all(members.values().map(within).collect()),
            (_, Self::Other("null")) => Some(vec!["null"]),
            _ => None,
        }
    }

    /// The value at `path` as it is written, which may be `null`.
    pub fn find(&self, path: &JsonPath) -> Option<&'a str> {
        self.select(&path.steps)?.first().copied()
    }

    /// Like [`Self::find`], where null and the empty string are nothing.
    pub fn value(&self, path: &JsonPath) -> Option<&'a str> {
        self.find(path).filter(|value| !["null", "\"\""].contains(value))
    }

    /// A list at `path` is its elements, a null is none, and anything else is one row. `None` if nothing is there.
    pub fn rows(&self, path: &JsonPath) -> Option<Vec<&'a str>> {
        let rows = |found: &Self| match found {
            Self::Array(_, elements) => elements.iter().map(|element| element.get()).collect(),
            Self::Other("null") => Vec::new(),
            other => vec![other.text()],
        };
        if path.steps.is_empty() {
            return Some(rows(self));
        }
        let found = self.select(&path.steps)?.into_iter().map(|text| Self::parse(text).ok().as_ref().map(rows));
        found.collect::<Option<Vec<_>>>().map(|found| found.concat())
    }

    pub fn member(&self, key: &str) -> Option<&'a str> {
        let Self::Object(_, members) = self else { return None };
        members.get(key).map(|value| value.get())
    }

    /// A member that is neither empty nor false.
    pub fn telling(&self, key: &str) -> Option<&'a str> {
        self.member(key).filter(|value| !["null", "false", "\"\"", "0", "{}", "[]"].contains(value))
    }

    /// The error that a reply tells of, whatever its status.
    pub fn complaint(&self) -> Option<&'a str> {
        ["error", "errors"].iter().find_map(|key| self.telling(key))
    }

    pub fn keys(&self) -> Vec<&str> {
        match self {
            Self::Object(_, members) => members.keys().map(AsRef::as_ref).collect(),
            _ => Vec::new(),
        }
    }
}

/// The text of a JSON string. Any other value is given as it is written.
pub fn plain(value: &str) -> String {
    serde_json::from_str(value).unwrap_or_else(|_| value.to_owned())
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
