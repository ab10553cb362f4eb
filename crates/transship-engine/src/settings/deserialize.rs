//! Reads a tree of texts into option structs, and says which key is wrong and what would be right.

use std::fmt::{self, Display};

use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde_json::{Value as Json, json};
use transship_connectors::singer::program::{Config, is_credential};
use transship_core::{Error, Place, Result, names};

use super::node::{Node, Value, join};

const GROUP_IN_FLAG: &str = "it is a group of settings: name one of them after a dot";

/// `path` is where the node stands. `neighbours` are keys that may stand beside its own, for suggestions.
pub fn from_node<T: DeserializeOwned>(node: &Node, path: &str, neighbours: &[&str]) -> Result<T> {
    let located = Located { node: node.clone(), path: path.to_owned() };
    locate(path, &node.origin, T::deserialize(located)).map_err(|fault| {
        let (own_path, origin) = fault.at.unwrap_or_default();
        let is_in_file = fault.message == GROUP_IN_FLAG && origin.source.is_some();
        let message =
            if is_in_file { "it takes settings with values, written like `{name: value}`" } else { &fault.message };
        let error = Error::usage(if fault.is_unknown_key {
            format!("there is no setting {own_path}")
        } else {
            format!("{own_path}: {message}")
        });
        let suggest = |(word, known): (String, &[&str])| {
            let is_neighbour = fault.is_unknown_key && own_path == join(path, &word);
            names::suggest(&word, &[if is_neighbour { neighbours } else { &[] }, known].concat())
        };
        let example = (fault.message == GROUP_IN_FLAG && !is_in_file)
            .then(|| format!("write `--set {own_path}.NAME=VALUE` for each"));
        fault.choices.map(suggest).into_iter().chain(example).fold(error.at(*origin), Error::hint)
    })
}

#[derive(Debug, Default)]
struct Fault {
    message: String,
    is_unknown_key: bool,
    /// The word that was written, and those that could have been.
    choices: Option<(String, &'static [&'static str])>,
    at: Option<(String, Box<Place>)>,
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

impl de::Error for Fault {
    fn custom<T: Display>(message: T) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }

    /// The value is not shown, since it may be a secret under the wrong key.
    fn invalid_type(_: de::Unexpected, expected: &dyn de::Expected) -> Self {
        let expected = expected.to_string();
        let is_group = expected.starts_with("struct") || expected == "a map";
        Self::custom(if is_group { GROUP_IN_FLAG.to_owned() } else { format!("it takes {expected}") })
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self { is_unknown_key: true, choices: Some((key.to_owned(), known)), ..Self::default() }
    }

    fn unknown_variant(value: &str, known: &'static [&'static str]) -> Self {
        Self { choices: Some((value.to_owned(), known)), ..Self::custom(format!("{value:?} is not one of its values")) }
    }
}

struct Located {
    node: Node,
    path: String,
}

impl IntoDeserializer<'_, Fault> for Located {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn locate<T>(path: &str, origin: &Place, outcome: Result<T, Fault>) -> Result<T, Fault> {
    outcome
        .map_err(|fault| Fault { at: fault.at.or_else(|| Some((path.to_owned(), Box::new(origin.clone())))), ..fault })
}

impl Located {
    fn parse<T: std::str::FromStr>(&self, expected: &str) -> Result<T, Fault> {
        let parsed =
            if let Value::Text(text) = &self.node.value { text.trim().to_lowercase().parse().ok() } else { None };
        parsed.ok_or_else(|| de::Error::custom(format!("it takes {expected}")))
    }
}

/// A tree that no struct gives types to. A text without quotes is what it spells in JSON, unless that would change it.
fn typed(node: &Node, key: &str, hidden: &mut Vec<String>) -> Json {
    hidden.extend_from_slice(&node.hidden);
    match &node.value {
        Value::Null => Json::Null,
        Value::Text(text) if node.is_string => text.as_str().into(),
        Value::Text(text) if ["True", "TRUE", "False", "FALSE"].contains(&text.as_str()) => {
            text.starts_with('T').into()
        }
        Value::Text(text) => {
            let is_unchanged = |value: &Json| match value {
                Json::Number(_) if is_credential(key) && !node.hidden.is_empty() => false,
                Json::Number(number) => !number.is_f64() || text.contains(['.', 'e', 'E']),
                _ => true,
            };
            serde_json::from_str(text).ok().filter(is_unchanged).unwrap_or_else(|| text.as_str().into())
        }
        Value::List(items) => items.iter().map(|item| typed(item, key, hidden)).collect(),
        Value::Map(map) => {
            let set = map.iter().filter(|(_, node)| !node.is_null());
            Json::Object(set.map(|(key, node)| (key.clone(), typed(node, key, hidden))).collect())
        }
    }
}

/// A value's own checks run after it is deserialised, so the path is added here, around them.
struct Entries {
    rest: indexmap::map::IntoIter<String, Node>,
    value: Option<Located>,
    /// The keys of the struct that is being filled.
    known: Option<&'static [&'static str]>,
    path: String,
}

impl<'de> de::MapAccess<'de> for Entries {
    type Error = Fault;

    fn next_key_seed<K: de::DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Fault> {
        // A null has cleared the option, which so has its default.
        let is_cleared = |key: &str, node: &Node| {
            matches!(node.value, Value::Null) && self.known.is_none_or(|known| known.contains(&key))
        };
        let Some((key, node)) = self.rest.find(|(key, node)| !is_cleared(key, node)) else { return Ok(None) };
        let value = self.value.insert(Located { node, path: join(&self.path, &key) });
        locate(&value.path, &value.node.origin, seed.deserialize(key.into_deserializer())).map(Some)
    }

    fn next_value_seed<V: de::DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Fault> {
        let value = self.value.take().ok_or_else(|| de::Error::custom("a value has no key"))?;
        locate(&value.path.clone(), &value.node.origin.clone(), seed.deserialize(value))
    }
}

macro_rules! numbers {
    ($visit:ident, $expected:literal: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            visitor.$visit(self.parse($expected)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Located {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.node.value {
            Value::Null => visitor.visit_unit(),
            Value::Text(text) => visitor.visit_string(text),
            Value::List(items) => visitor.visit_seq(SeqDeserializer::new(
                items.into_iter().map(|node| Located { node, path: self.path.clone() }),
            )),
            Value::Map(map) => {
                visitor.visit_map(Entries { rest: map.into_iter(), value: None, known: None, path: self.path })
            }
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let Value::Map(map) = self.node.value else { return self.deserialize_any(visitor) };
        visitor.visit_map(Entries { rest: map.into_iter(), value: None, known: Some(known), path: self.path })
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        // A database or a person may be the one who says it.
        match self.parse::<String>("true or false")?.as_str() {
            "true" | "yes" | "on" | "t" | "y" | "1" => visitor.visit_bool(true),
            "false" | "no" | "off" | "f" | "n" | "0" => visitor.visit_bool(false),
            _ => Err(de::Error::custom("it takes true or false")),
        }
    }

    numbers!(visit_u64, "a whole number": deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    numbers!(visit_i64, "a whole number": deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    numbers!(visit_f64, "a number": deserialize_f32 deserialize_f64);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_some(self)
    }

    /// A text is a list with commas between its items, with or without brackets around it.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let Value::Text(text) = &self.node.value else { return self.deserialize_any(visitor) };
        let items = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text).split(',');
        visitor.visit_seq(SeqDeserializer::new(
            items.map(|item| item.trim().trim_matches('"').to_owned()).filter(|item| !item.is_empty()),
        ))
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_enum(self.parse::<String>("one word")?.into_deserializer())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Fault> {
        if name != Config::TYPED_TREE {
            return self.deserialize_any(visitor);
        }
        let mut hidden = Vec::new();
        let tree = typed(&self.node, "", &mut hidden);
        visitor.visit_newtype_struct(json!([tree, hidden]).to_string().into_deserializer())
    }

    /// So a plugin's struct refuses unknown keys without asking for that.
    fn deserialize_ignored_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Fault> {
        Err(Fault { is_unknown_key: true, ..Fault::default() })
    }

    serde::forward_to_deserialize_any! {
        char str string bytes byte_buf unit
        unit_struct tuple tuple_struct map identifier
    }
}
