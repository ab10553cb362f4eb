//! Options as people write them: a tree of texts, which get their types only from the struct that they fill.

mod deserialize;

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use transship_core::{Error, Result};

use crate::Step;

#[derive(Clone)]
enum Node {
    Text(String),
    List(Vec<String>),
    Map(IndexMap<String, Node>),
}

/// Collects a step's options. It has no `Debug`, since it holds secrets as plain text.
#[derive(Clone)]
pub struct Settings(Node);

impl Default for Settings {
    fn default() -> Self {
        Self(Node::Map(IndexMap::new()))
    }
}

/// Fills in each `${env:NAME}`.
fn expand(text: &str) -> Result<String> {
    static REFERENCE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\$\{([a-z]+):([^}]*)\}").ok());
    let (mut expanded, mut done) = (String::new(), 0);
    for found in text
        .contains("${")
        .then(|| REFERENCE.as_ref())
        .flatten()
        .into_iter()
        .flat_map(|reference| reference.captures_iter(text))
    {
        let (whole, [kind, name]) = found.extract();
        if kind != "env" {
            return Err(Error::usage(format!("{whole} cannot be filled in")).hint("only ${env:NAME} can"));
        }
        let missing =
            |_| Error::usage(format!("the environment variable {name} is not set")).hint("set and export it first");
        expanded.extend([&text[done..found.get_match().start()], &std::env::var(name).map_err(missing)?]);
        done = found.get_match().end();
    }
    Ok(expanded + &text[done..])
}

impl Settings {
    fn insert(&mut self, path: &[&str], value: Node) -> Result<&mut Self> {
        let mut node = &mut self.0;
        for key in path {
            let Node::Map(map) = node else {
                return Err(Error::usage(format!("{} is set both as a value and as a group", path.join("."))));
            };
            node = map.entry((*key).to_owned()).or_insert_with(|| Node::Map(IndexMap::new()));
        }
        *node = value;
        Ok(self)
    }

    /// Sets one key, such as `from.csv.encoding`. After `columns.` the rest is a column's name, dots and all.
    pub fn set(&mut self, key: &str, value: &str) -> Result<&mut Self> {
        let path: Vec<&str> = key.splitn(if key.starts_with("columns.") { 2 } else { usize::MAX }, '.').collect();
        self.insert(&path, Node::Text(expand(value)?))
    }

    /// Sets a list, unless there are no `values`.
    pub fn set_list(&mut self, key: &str, values: &[String]) -> Result<&mut Self> {
        if values.is_empty() { Ok(self) } else { self.insert(&[key], Node::List(values.to_vec())) }
    }

    /// Takes `KEY=VALUE`.
    pub fn assign(&mut self, assignment: &str) -> Result<&mut Self> {
        let pair =
            if assignment.starts_with("columns.") { assignment.rsplit_once('=') } else { assignment.split_once('=') };
        let (key, value) =
            pair.ok_or_else(|| Error::usage("a setting has no `=`").hint("write it like `--set columns.zip=text`"))?;
        self.set(key, value)
    }

    pub fn step(&self) -> Result<Step> {
        deserialize::from_node(&self.0)
    }
}
