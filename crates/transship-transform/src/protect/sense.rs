//! Looks through the first rows of a stream for what may identify someone. No value leaves it.

use std::collections::HashSet;

use arrow_array::RecordBatch;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use transship_core::Result;
use transship_formats::value::Renderer;

use super::Rule;
use super::signs::{self, Sign};

const MOST_ROWS: usize = 1000;
const MOST_BYTES: usize = 4 << 20;
const MOST_VALUES: usize = 200;
/// An object with more keys is taken to have data in them.
const MOST_KEYS: usize = 60;

#[derive(Default, Serialize, Deserialize)]
struct Seen {
    values: Vec<String>,
    keys: HashSet<String>,
    has_data_in_keys: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sensor {
    paths: IndexMap<String, Seen>,
    rows: usize,
    bytes: usize,
}

pub struct Finding {
    pub path: String,
    pub sign: Option<Sign>,
    pub has_data_in_keys: bool,
    /// What is proposed for it, and why unless that is `keep`.
    pub rule: Rule,
    pub reason: Option<String>,
}

impl Sensor {
    pub fn is_full(&self) -> bool {
        self.rows >= MOST_ROWS || self.bytes >= MOST_BYTES
    }

    /// Whether a name is more likely a value, as where a file has no header.
    pub fn is_like_value(name: &str) -> bool {
        name.bytes().filter(u8::is_ascii_digit).count() > 4 || signs::of_value(name).is_some()
    }

    /// Whether a stream's name has an id in it, as where each person has a file.
    pub fn names_someone(stream: &str) -> bool {
        matches!(signs::of_value(&stream.replace('_', " ")), Some(Sign::Id | Sign::Number))
    }

    /// For a column of which no value may come.
    pub fn name(&mut self, path: &str) {
        self.paths.entry(path.to_owned()).or_default();
    }

    pub fn observe(&mut self, rows: &RecordBatch) -> Result<()> {
        let (objects, mut printed) = (Renderer::objects(rows)?, Vec::new());
        rows.schema_ref().fields().iter().for_each(|field| self.name(field.name()));
        for row in 0..rows.num_rows() {
            if self.is_full() {
                break;
            }
            let text = objects.get(row, &mut printed).unwrap_or_default();
            (self.rows, self.bytes) = (self.rows + 1, self.bytes + text.len());
            if let Ok(Value::Object(columns)) = serde_json::from_slice(text) {
                columns.into_iter().for_each(|(name, value)| self.take(&name, value));
            }
        }
        Ok(())
    }

    /// Adds what another has observed, unless this one has seen enough.
    pub fn absorb(&mut self, other: Self) {
        if self.is_full() {
            return;
        }
        (self.rows, self.bytes) = (self.rows + other.rows, self.bytes + other.bytes);
        for (path, Seen { values, keys, has_data_in_keys }) in other.paths {
            let seen = self.paths.entry(path).or_default();
            let room = MOST_VALUES.saturating_sub(seen.values.len());
            seen.values.extend(values.into_iter().take(room));
            seen.keys.extend(keys);
            seen.has_data_in_keys |= has_data_in_keys || seen.keys.len() > MOST_KEYS;
        }
    }

    fn take(&mut self, path: &str, value: Value) {
        let seen = self.paths.entry(path.to_owned()).or_default();
        match value {
            Value::Null => {}
            Value::Array(items) => items.into_iter().for_each(|item| self.take(path, item)),
            Value::Object(members) => {
                seen.keys.extend(members.keys().take(if seen.has_data_in_keys { 0 } else { usize::MAX }).cloned());
                let is_data = |key: &String| Self::is_like_value(key) || signs::is_like_name(key);
                seen.has_data_in_keys |= seen.keys.len() > MOST_KEYS || members.keys().any(is_data);
                if !seen.has_data_in_keys {
                    members.into_iter().for_each(|(key, value)| self.take(&format!("{path}.{key}"), value));
                }
            }
            Value::String(text)
                if text.starts_with('{')
                    && let Ok(object) = serde_json::from_str(&text) =>
            {
                self.take(path, object);
            }
            _ if seen.values.len() >= MOST_VALUES => {}
            Value::String(text) => seen.values.extend(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
            other => seen.values.push(other.to_string()),
        }
    }

    /// One for each column, or for each member of one that holds objects.
    pub fn findings(&self) -> Vec<Finding> {
        let keyed: Vec<String> =
            self.paths.iter().filter(|(_, seen)| seen.has_data_in_keys).map(|(path, _)| format!("{path}.")).collect();
        let is_leaf = |(path, seen): &(&String, &Seen)| {
            (seen.keys.is_empty() || seen.has_data_in_keys) && !keyed.iter().any(|above| path.starts_with(above))
        };
        let judge = |(path, Seen { values, has_data_in_keys, .. }): (&String, &Seen)| {
            let sign = if *has_data_in_keys { Some(Sign::FreeText) } else { Sign::of(path, values) };
            let is_code = |value: &String| value.parse::<f64>().is_err() || (value.len() > 4 && !value.contains('.'));
            let is_unique = values.len() >= 10 && values.iter().collect::<HashSet<_>>().len() == values.len();
            let (rule, reason) = match sign {
                _ if *has_data_in_keys => (Rule::Drop, Some("its keys look like data".to_owned())),
                Some(sign) => (sign.remedy(values), Some(format!("looks like {}", sign.described()))),
                None if values.is_empty() => (Rule::Drop, Some("no values to judge by".to_owned())),
                None if is_unique && values.iter().all(is_code) => (Rule::Drop, Some("no value repeats".to_owned())),
                None => (Rule::Keep, None),
            };
            Finding { path: path.clone(), sign, has_data_in_keys: *has_data_in_keys, rule, reason }
        };
        let mut findings: Vec<Finding> = self.paths.iter().filter(is_leaf).map(judge).collect();
        findings.sort_by_key(|own| self.paths.get_index_of(own.path.split('.').next().unwrap_or_default()));
        findings
    }
}
