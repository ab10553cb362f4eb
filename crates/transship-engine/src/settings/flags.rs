//! A step's options from `KEY=VALUE` pairs.

use transship_core::{Error, Result};

use super::Scope;
use super::node::{Map, Node, Value};
use crate::Step;

#[derive(Clone, Default)]
pub struct Settings(Node);

impl Settings {
    fn insert(&mut self, path: &[&str], value: Value) -> &mut Self {
        let nest = |inner: Node, key: &&str| Value::Map(Map::from([((*key).to_owned(), inner)])).into();
        self.0 = std::mem::take(&mut self.0).merge(path.iter().rev().fold(value.into(), nest));
        self
    }

    /// Sets one key, such as `from.csv.encoding`. After `columns.` the rest is a column's name, dots and all.
    pub fn set(&mut self, key: &str, value: &str) -> &mut Self {
        let path: Vec<&str> = key.splitn(if key.starts_with("columns.") { 2 } else { usize::MAX }, '.').collect();
        self.insert(&path, Value::Text(value.to_owned()))
    }

    /// Sets a list, unless there are no `values`.
    pub fn set_list(&mut self, key: &str, values: &[String]) -> &mut Self {
        let items = values.iter().map(|value| Value::Text(value.clone()).into());
        if values.is_empty() { self } else { self.insert(&[key], Value::List(items.collect())) }
    }

    /// Takes `KEY=VALUE`.
    pub fn assign(&mut self, assignment: &str) -> Result<&mut Self> {
        let pair =
            if assignment.starts_with("columns.") { assignment.rsplit_once('=') } else { assignment.split_once('=') };
        let (key, value) =
            pair.ok_or_else(|| Error::usage("a setting has no `=`").hint("write it like `--set columns.zip=text`"))?;
        Ok(self.set(key, value))
    }

    pub(crate) fn node(&self) -> &Node {
        &self.0
    }

    pub fn step(&self) -> Result<Step> {
        let mut scope = Scope::default();
        super::step(&self.0, &mut scope).map_err(|error| error.rewritten(|text| scope.mask(text)))
    }
}
