//! A tree of texts that remembers where each was written.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Place, Result, names};

/// It has no `Debug`, since it may hold secrets as plain text.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Node {
    pub value: Value,
    /// For a map's entry, where its key is.
    #[serde(skip)]
    pub origin: Place,
    /// Whether it stays a string even where a value has no type but its spelling: it was quoted, or holds a secret.
    #[serde(skip)]
    pub is_string: bool,
    /// The secrets and environment variables that were filled into it.
    #[serde(skip)]
    pub hidden: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    #[default]
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Map),
}

pub type Map = IndexMap<String, Node>;

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        Self { value, ..Self::default() }
    }
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        Value::Text(text.to_owned()).into()
    }
}

impl Node {
    /// A map with this as its one entry.
    pub fn under(self, key: &str) -> Self {
        Value::Map(Map::from([(key.to_owned(), self)])).into()
    }

    /// Whether both have the same texts under the same keys.
    pub fn says_same(&self, other: &Self) -> bool {
        let texts = |node: &Self| node.leaves("").into_iter().map(|(path, text, _)| (path, text.to_owned())).collect();
        let texts: [IndexMap<String, String>; 2] = [self, other].map(texts);
        texts[0] == texts[1]
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::usage(message).at(self.origin.clone())
    }

    pub fn with(&self, value: Value) -> Self {
        Self { origin: self.origin.clone(), ..value.into() }
    }

    pub fn text(&self, what: &str) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.error(format!("{what} takes one value"))),
        }
    }

    /// The entries of a map. Nothing at all counts as an empty one.
    pub fn entries(&self, what: &str) -> Result<Map> {
        match &self.value {
            Value::Map(map) => Ok(map.clone()),
            Value::Null => Ok(Map::new()),
            Value::List(_) => Err(self
                .error(format!("{what} takes names with values, and not a list"))
                .hint("in place of each `-`, write a name and a colon")),
            Value::Text(_) => Err(self.error(format!("{what} takes names with values, written like `name: value`"))),
        }
    }

    /// The values of a map that may have only these keys.
    pub fn fields<const N: usize>(&self, what: &str, keys: [&str; N]) -> Result<[Self; N]> {
        self.allow_only(what, &keys)?;
        Ok(keys.map(|key| self.get(key).cloned().unwrap_or_else(|| self.with(Value::Null))))
    }

    pub fn allow_only(&self, what: &str, keys: &[&str]) -> Result<()> {
        match self.entries(what)?.iter().find(|(key, _)| !keys.contains(&key.as_str())) {
            Some((key, node)) => {
                Err(node.error(format!("{what} has no setting {key}")).hint(names::suggest(key, keys)))
            }
            None => Ok(()),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// A map's entry, also one that is null.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Value::Map(map) = &self.value else { return None };
        map.get(key)
    }

    pub fn take(&mut self, key: &str) -> Option<Self> {
        let Value::Map(map) = &mut self.value else { return None };
        map.shift_remove(key).filter(|node| !matches!(node.value, Value::Null))
    }

    /// The cascade: maps merge, and anything else replaces. So a null clears.
    pub fn merge(mut self, over: Self) -> Self {
        match (&mut self.value, over.value) {
            (Value::Map(map), Value::Map(more)) => {
                for (key, node) in more {
                    let entry = map.entry(key).or_default();
                    *entry = std::mem::take(entry).merge(node);
                }
                self
            }
            (_, value) => Self { value, ..over },
        }
    }

    /// Every text, with the path of keys to it.
    pub fn leaves(&self, path: &str) -> Vec<(String, &str, &Place)> {
        match &self.value {
            Value::Null => Vec::new(),
            Value::Text(text) => vec![(path.to_owned(), text, &self.origin)],
            Value::List(items) => {
                items.iter().enumerate().flat_map(|(index, item)| item.leaves(&format!("{path}[{index}]"))).collect()
            }
            Value::Map(map) => map.iter().flat_map(|(key, node)| node.leaves(&join(path, key))).collect(),
        }
    }
}

pub fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}
