//! `tap`, `target` and `config`, as people write them.

use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use transship_core::{Error, Result, Secret, id};

use super::secrets::is_credential;
use crate::http::Span;

/// A Singer tap or target.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Program {
    /// The packages that uv installs for it, as in `tap-example==1.4.0`.
    pub pip: Option<Words>,
    /// The version of Python for them, or an interpreter's path.
    pub python: Option<String>,
    /// The program and its arguments, as a text or a list. With `pip` it is the one that was installed, if absent.
    pub command: Option<Words>,
    /// Environment variables for it.
    #[schemars(with = "IndexMap<String, String>")]
    pub env: IndexMap<String, Secret>,
    /// Whether a tap is asked for its catalog with `--discover`, if not `true`.
    pub discover: Option<bool>,
    /// Whether a tap takes its catalog as `--properties`, as older ones do.
    pub properties: bool,
    /// The time between the commits of a tap's records, if it is not to grow from `1s` to `5m`.
    #[schemars(with = "Option<String>")]
    pub commit_every: Option<Span>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "it takes a text or a list")]
pub enum Words {
    Text(String),
    List(Vec<String>),
}

/// They may hold a credential.
impl fmt::Debug for Words {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&id::digest(&match self {
            Self::Text(text) => text.clone(),
            Self::List(words) => words.join("\0"),
        }))
    }
}

/// Makes a line of a requirements file of each package or option in what follows `pip install`.
fn requirement_lines(words: Vec<String>) -> Vec<String> {
    const OPERATORS: [char; 8] = ['@', '<', '>', '=', '!', '~', ',', ';'];
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        let takes_value = |line: &str| line.starts_with('-') && !line.contains([' ', '=']) && line != "--no-index";
        match lines.last_mut() {
            Some(line)
                if takes_value(line)
                    || line.ends_with(OPERATORS)
                    || word.starts_with(OPERATORS) && !word.starts_with("~/") =>
            {
                line.extend([" ", &word]);
            }
            _ => lines.push(word),
        }
    }
    lines
}

fn split(setting: &str, text: &str) -> Result<Vec<String>> {
    shlex::split(text).ok_or_else(|| Error::usage(format!("a quote in `{setting}` is not closed")))
}

impl Program {
    /// Empty if there is no `command`.
    pub(super) fn words(&self) -> Result<Vec<String>> {
        match &self.command {
            None => Ok(Vec::new()),
            Some(Words::List(words)) => Ok(words.clone()),
            Some(Words::Text(path)) if std::path::Path::new(path).is_file() => Ok(vec![path.clone()]),
            Some(Words::Text(text)) => split("command", text),
        }
    }

    pub(super) fn requirements(&self) -> Result<Vec<String>> {
        match &self.pip {
            None => Ok(Vec::new()),
            Some(Words::List(lines)) => Ok(lines.clone()),
            Some(Words::Text(text)) => split("pip", text).map(requirement_lines),
        }
    }

    /// Safe in a file's name.
    pub fn name(&self) -> String {
        let (words, requirements) = (self.words().unwrap_or_default(), self.requirements().unwrap_or_default());
        let script = words.iter().find(|word| word.ends_with(".py") || word.ends_with(".sh"));
        let first = script.or(words.first()).or(requirements.iter().find(|line| !line.starts_with('-')));
        let last = first.and_then(|word| word.trim_end_matches('/').rsplit('/').next()).unwrap_or_default();
        let name: String = last.chars().take_while(|c| c.is_alphanumeric() || "-_.".contains(*c)).take(60).collect();
        if name.starts_with(char::is_alphanumeric) { name } else { "program".to_owned() }
    }
}

/// Asks a deserialiser of texts for a whole tree at once, as the JSON of its typed values and of its secrets.
#[derive(Deserialize)]
struct TypedTree(String);

/// What a program finds in the file of its `--config`.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "TypedTree")]
pub struct Config {
    pub values: Map<String, Value>,
    /// What is to be masked, apart from the values with the name of a credential.
    pub hidden: Vec<Secret>,
}

impl TryFrom<TypedTree> for Config {
    type Error = &'static str;

    fn try_from(TypedTree(json): TypedTree) -> Result<Self, Self::Error> {
        let (tree, hidden): (Value, _) = serde_json::from_str(&json).map_err(|_| "it is nested too deeply")?;
        let values = match tree {
            Value::String(text) => serde_json::from_str(&text),
            tree => serde_json::from_value(tree),
        };
        Ok(Self { values: values.map_err(|_| "it takes settings with values, or one JSON object")?, hidden })
    }
}

/// Each value that is no object, with the keys that lead to it.
pub(super) fn leaves(values: &Map<String, Value>) -> IndexMap<Vec<String>, &Value> {
    let mut found = IndexMap::new();
    for (key, value) in values {
        let inner = value.as_object().map_or_else(|| IndexMap::from([(Vec::new(), value)]), leaves);
        found.extend(inner.into_iter().map(|(path, value)| ([vec![key.clone()], path].concat(), value)));
    }
    found
}

impl Config {
    pub const TYPED_TREE: &str = "TypedTree";

    /// Stands for the values that are no credentials, and that `counts`.
    pub fn digest(&self, counts: impl Fn(&Value) -> bool) -> String {
        let mut leaves = leaves(&self.values);
        leaves.retain(|path, value| !path.iter().any(|key| is_credential(key)) && counts(value));
        leaves.sort_keys();
        id::digest(&transship_core::without_passwords(&format!("{leaves:#?}")))
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_hidden = |value: &Value| self.hidden.iter().any(|hidden| value == hidden.expose());
        f.write_str(&self.digest(|value| !is_hidden(value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_follows_pip_install_becomes_lines() {
        let text = "a==1 'b<81' c >= 2, <3 d @ git+https://h/d.git#egg=d -e ./e --no-index --find-links=w f";
        let program = Program { pip: Some(Words::Text(text.to_owned())), ..Program::default() };
        let lines = [
            "a==1",
            "b<81",
            "c >= 2, <3",
            "d @ git+https://h/d.git#egg=d",
            "-e ./e",
            "--no-index",
            "--find-links=w",
            "f",
        ];
        assert_eq!(program.requirements().unwrap(), lines);
        assert_eq!(program.name(), "a");
    }
}
