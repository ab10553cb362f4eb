//! `{column}` and `{stream.column}` in a request, filled in and escaped for its place.

use std::sync::LazyLock;

use indexmap::IndexMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use transship_core::{Error, Result};
use url::Url;

use super::json::{Json, plain, quoted};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

static PLACEHOLDER: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\{[\w-][\w .@\[\]-]*\}").ok());

/// For each placeholder's name, its value as JSON.
pub type Values = IndexMap<String, String>;

pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

fn is_dotted(name: &str) -> bool {
    name.contains('.') && !name.contains(' ')
}

/// The offset and name of each `{stream.column}`. Other braces may be GraphQL's.
pub fn placeholders(text: &str) -> impl Iterator<Item = (usize, &str)> {
    columns(text).filter(|(_, name)| is_dotted(name))
}

/// The offset and name of each placeholder, `{column}` too.
pub fn columns(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let found = PLACEHOLDER.iter().flat_map(move |pattern| pattern.find_iter(text));
    found.map(|found| (found.start(), found.as_str().trim_matches(['{', '}'])))
}

/// The JSON value, if `text` is one placeholder and no more.
pub fn whole<'a>(text: &str, values: &'a Values) -> Option<&'a String> {
    values.get(text.strip_prefix('{')?.strip_suffix('}')?)
}

/// `escape` is given the template up to the placeholder, and the value.
fn fill_with(text: &str, values: &Values, escape: impl Fn(&str, String) -> Result<String>) -> Result<String> {
    let (mut filled, mut done) = (String::new(), 0);
    for (at, name) in columns(text).filter(|(_, name)| is_dotted(name) || values.contains_key(*name)) {
        let value = values.get(name).ok_or_else(|| Error::data(format!("there is no value for {{{name}}}")))?;
        let value = if value == "null" { String::new() } else { plain(value) };
        filled.extend([&text[done..at], &escape(&text[..at], value)?]);
        done = at + name.len() + 2;
    }
    Ok(filled + &text[done..])
}

pub fn fill_text(text: &str, values: &Values) -> Result<String> {
    fill_with(text, values, |_, value| Ok(value))
}

/// A value stays within its part of the path, or its parameter.
pub fn fill_url(text: &str, values: &Values) -> Result<String> {
    fill_with(text, values, |before, value| match value.as_str() {
        "" | "." | ".." if !before.contains('?') => {
            Err(Error::data(format!("the value {value:?} cannot be part of a URL's path")))
        }
        _ => Ok(escaped(&value)),
    })
}

/// Sets or removes a query parameter, and leaves the others as they are spelt.
pub fn set_param(url: &mut Url, name: &str, value: Option<&str>) {
    let is_other = |pair: &&str| url::form_urlencoded::parse(pair.as_bytes()).any(|(own, _)| own != name);
    let mut pairs: Vec<String> = url.query().unwrap_or_default().split('&').filter(is_other).map(Into::into).collect();
    pairs.extend(value.map(|value| format!("{}={}", escaped(name), escaped(value))));
    url.set_query(Some(pairs.join("&")).filter(|query| !query.is_empty()).as_deref());
}

/// A JSON body whose strings may have placeholders.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub enum Body {
    Text(String),
    /// JSON, sent as it is.
    Written(String),
    List(Vec<Body>),
    Object(IndexMap<String, Body>),
}

impl TryFrom<Value> for Body {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(json) => Self::of_json(&json).ok_or("it takes a map, or JSON text"),
            other => Ok(Self::of_settings(other)),
        }
    }
}

impl Body {
    fn of_json(text: &str) -> Option<Self> {
        Some(match Json::parse(text).ok()? {
            Json::Object(_, members) => Self::Object(
                members
                    .iter()
                    .map(|(key, own)| Some((key.to_string(), Self::of_json(own.get())?)))
                    .collect::<Option<_>>()?,
            ),
            Json::Array(_, all) => Self::List(all.iter().map(|own| Self::of_json(own.get())).collect::<Option<_>>()?),
            Json::Other(text) if text.starts_with('"') => Self::Text(plain(text)),
            Json::Other(text) => Self::Written(text.to_owned()),
        })
    }

    /// Settings are all texts, so one that spells a JSON number or truth value is taken for it.
    fn of_settings(value: Value) -> Self {
        match value {
            Value::Object(map) => {
                Self::Object(map.into_iter().map(|(key, own)| (key, Self::of_settings(own))).collect())
            }
            Value::Array(all) => Self::List(all.into_iter().map(Self::of_settings).collect()),
            Value::String(text) => match Json::parse(&text) {
                Ok(Json::Other(word)) if word == text && !word.starts_with(['"', 'n']) => Self::Written(text),
                _ => Self::Text(text),
            },
            other => Self::Written(other.to_string()),
        }
    }

    pub fn texts(&self) -> Vec<&String> {
        match self {
            Self::Text(text) => vec![text],
            Self::Written(_) => Vec::new(),
            Self::List(all) => all.iter().flat_map(Self::texts).collect(),
            Self::Object(members) => members.values().flat_map(Self::texts).collect(),
        }
    }

    /// Puts `json` at a dotted path of keys.
    pub fn set(&mut self, path: &str, json: &str) -> Result<()> {
        let Self::Object(members) = self else {
            return Err(Error::usage(format!("the `body` has no object to put {path:?} in")));
        };
        match path.split_once('.') {
            Some((key, rest)) => members.entry(key.into()).or_insert(Self::Object(IndexMap::new())).set(rest, json)?,
            None => drop(members.insert(path.to_owned(), Self::Written(json.to_owned()))),
        }
        Ok(())
    }

    /// A string that is just a placeholder becomes the value, with its type.
    pub fn filled(&self, values: &Values) -> Result<String> {
        let joined = |parts: Result<Vec<String>>| parts.map(|parts| parts.join(","));
        let member = |(key, own): (&String, &Self)| Ok(format!("{}:{}", quoted(key), own.filled(values)?));
        Ok(match self {
            Self::Text(text) => match whole(text, values) {
                Some(json) => json.clone(),
                None => quoted(&fill_text(text, values)?),
            },
            Self::Written(json) => json.clone(),
            Self::List(all) => format!("[{}]", joined(all.iter().map(|own| own.filled(values)).collect())?),
            Self::Object(members) => format!("{{{}}}", joined(members.iter().map(member).collect())?),
        })
    }
}
