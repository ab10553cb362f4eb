//! Finds values in JSON text without parsing them, so that every digit stays.

use std::borrow::Cow;
use std::fmt::{self, Display};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Debug, Clone, PartialEq)]
enum Step {
    Key(String),
    /// A negative one counts from the end.
    Index(isize),
    Each,
}

/// `$.a.b`, `$['a.b']`, `$.a[0]`, `$.a[-1]` or `$.a[*].b`. The `$.` may be left out.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct JsonPath {
    text: String,
    steps: Vec<Step>,
}

fn first_step(text: &str) -> Option<(Step, &str)> {
    if let Some(rest) = text.strip_prefix('.') {
        let (key, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        return (!key.is_empty()).then(|| (if key == "*" { Step::Each } else { Step::Key(key.to_owned()) }, rest));
    }
    let (inner, rest) = text.strip_prefix('[')?.split_once(']')?;
    let quoted = ['\'', '"'].iter().find_map(|quote| inner.strip_prefix(*quote)?.strip_suffix(*quote));
    let step = match quoted {
        Some(key) => Step::Key(key.to_owned()),
        None if inner == "*" => Step::Each,
        None => Step::Index(inner.parse().ok()?),
    };
    Some((step, rest))
}

impl TryFrom<String> for JsonPath {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let whole = text.strip_prefix('$').map_or_else(|| format!(".{text}"), str::to_owned);
        let (mut rest, mut steps) = (whole.as_str(), Vec::new());
        while !rest.is_empty() {
            let (step, after) =
                first_step(rest).ok_or("it takes a path such as $.data, $.items[*].node, $.data[-1].id or $['a.b']")?;
            steps.push(step);
            rest = after;
        }
        Ok(Self { text, steps })
    }
}

impl Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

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
