//! One of a stream's `refs`: from the values in a row to the records that they name.

use std::collections::HashMap;
use std::sync::Arc;

use transship_core::{Result, Table};

use super::book::{Book, Record};
use super::request::value_of;
use super::staging::key_text;
use crate::http::json::Json;

pub struct Link {
    pub columns: Vec<String>,
    pub parent: String,
    pub book: Book,
    /// Where the columns do not hold the parent's key: the parent's columns that they hold, and the keys for those.
    pub index: Option<(Vec<String>, Arc<dyn Table>)>,
    /// Whether a value gives way to the id of its record.
    pub translates: bool,
}

/// For each value, its parent's key and record.
pub type Parents = HashMap<String, (String, Record)>;

impl Link {
    /// What a row names: nothing, one parent, or a list of them.
    pub fn values(&self, row: &Json) -> Vec<String> {
        let values: Vec<&str> = self.columns.iter().map(|column| value_of(row, column)).collect();
        let mut named: Vec<String> =
            match (&values[..], values.first().filter(|first| first.starts_with('[')).map(|list| Json::parse(list))) {
                ([_], Some(Ok(Json::Array(_, items)))) => {
                    items.iter().filter_map(|item| key_text(&[item.get()])).collect()
                }
                _ => key_text(&values).into_iter().collect(),
            };
        named.retain(|value| !value.is_empty());
        named
    }

    /// The parent's key for each value.
    pub fn keys(&self, values: &[String]) -> Result<Vec<Option<String>>> {
        let Some((_, index)) = &self.index else { return Ok(values.iter().cloned().map(Some).collect()) };
        let found = index.get(&values.iter().map(String::as_str).collect::<Vec<_>>())?;
        Ok(found.into_iter().map(|key| String::from_utf8(key?).ok()).collect())
    }

    pub fn parents(&self, mut values: Vec<String>) -> Result<Parents> {
        values.sort_unstable();
        values.dedup();
        let keys = self.keys(&values)?;
        let known: Vec<(String, String)> =
            values.into_iter().zip(keys).filter_map(|(value, key)| Some((value, key?))).collect();
        let entries = self.book.get(&known.iter().map(|(_, key)| key.as_str()).collect::<Vec<_>>())?;
        Ok(known
            .into_iter()
            .zip(entries)
            .filter_map(|((value, key), entry)| Some((value, (key, entry.record.filter(|record| !record.is_leaving)?))))
            .collect())
    }

    /// The column's JSON with ids for its values. One that has no record is null, or left out of its list.
    pub fn translated(json: &str, parents: &Parents) -> String {
        let one = |item: &str| match key_text(&[item]).filter(|value| !value.is_empty()) {
            Some(value) => parents.get(&value).and_then(|(_, record)| record.id.clone()),
            None => Some(item.to_owned()),
        };
        match json.starts_with('[').then(|| Json::parse(json)) {
            Some(Ok(Json::Array(_, items))) => {
                format!("[{}]", items.iter().filter_map(|item| one(item.get())).collect::<Vec<_>>().join(","))
            }
            _ => one(json).unwrap_or_else(|| "null".to_owned()),
        }
    }
}
