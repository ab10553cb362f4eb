//! A step's options from `KEY=VALUE` pairs.

use transship_core::{Error, Result};

use super::Scope;
use super::node::{Node, Value};
use crate::Step;

#[derive(Clone, Default)]
pub struct Settings(Node);

impl Settings {
    fn insert(&mut self, path: &[&str], value: Value) -> &mut Self {
        self.0 =
            std::mem::take(&mut self.0).merge(path.iter().rev().fold(Node::from(value), |inner, key| inner.under(key)));
        self
    }

    /// Sets one key, such as `from.csv.encoding`. A column's name may have dots in it.
    pub fn set(&mut self, key: &str, value: &str) -> &mut Self {
        let (parts, text) = (key.split('.').collect::<Vec<_>>(), Value::Text(value.to_owned()));
        let (group, column, options) = match key.split_once('.') {
            Some(("columns", column)) => ("columns", column, &["type", "as", "format"][..]),
            Some(("protect", column)) => ("protect", column, &transship_transform::protect::OPTIONS[..]),
            Some(("refs", column)) => return self.insert(&["refs", column], text),
            _ => return self.insert(&parts, text),
        };
        let with_option = column.rsplit_once('.').filter(|(_, option)| options.contains(option));
        let (column, option) = with_option.unwrap_or((column, options[0]));
        // A type or a rule alone stands for a map that has only it.
        match self.0.get(group).and_then(|columns| columns.get(column)).map(|rule| rule.value.clone()) {
            None | Some(Value::Text(_)) if with_option.is_none() => self.insert(&[group, column], text),
            Some(kind @ Value::Text(_)) => {
                self.insert(&[group, column, options[0]], kind).insert(&[group, column, option], text)
            }
            _ => self.insert(&[group, column, option], text),
        }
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
