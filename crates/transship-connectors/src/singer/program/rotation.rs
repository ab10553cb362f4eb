//! Keeps what a program rewrites in its config, such as a refresh token, until the user changes that setting.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use transship_core::{Error, Result, Secret};

use super::Host;
use super::options::leaves;
use super::secrets::{Mask, is_credential};

/// A credential of this length is no placeholder that two accounts might share.
const SHORTEST_TOKEN: usize = 12;
/// Of the entries that only one exact config finds again.
const MOST_UNANCHORED: usize = 32;

type Values = Map<String, Value>;

/// What was given to a program, and what it had made of that when it last ran.
#[derive(Serialize, Deserialize)]
struct Entry {
    given: Values,
    rewritten: Values,
}

impl Entry {
    fn changes(&self) -> impl Iterator<Item = (Vec<String>, Option<&Value>, &Value)> {
        let given = leaves(&self.given);
        let with_earlier = move |(path, now)| (given.get(&path).copied(), path, now);
        let all = leaves(&self.rewritten).into_iter().map(with_earlier);
        all.filter(|(before, _, now)| *before != Some(*now)).map(|(before, path, now)| (path, before, now))
    }

    /// The credentials that the user gave and the program replaced. They say whose entry it is.
    fn anchors(&self) -> Vec<(Vec<String>, &Value)> {
        let replaced = self.changes().filter_map(|(path, before, _)| Some((path, before?)));
        replaced.filter(|(path, before)| before.is_string() && path.iter().any(|key| is_credential(key))).collect()
    }

    fn is_for(&self, given: &Values) -> bool {
        let (anchors, now, before) = (self.anchors(), leaves(given), leaves(&self.given));
        let is_kept = |path: &Vec<String>| now.get(path) == before.get(path);
        let is_telling = |value: &Value| value.as_str().is_some_and(|text| text.len() >= SHORTEST_TOKEN);
        let has_same_login = before.keys().filter(|path| path.iter().any(|key| is_credential(key))).all(is_kept);
        self.given == *given
            || anchors.iter().any(|(path, value)| is_kept(path) && (has_same_login || is_telling(value)))
                && anchors
                    .iter()
                    .all(|(path, _)| is_kept(path) || path.last().is_some_and(|key| key.contains("access")))
    }
}

fn set(values: &mut Values, path: &[String], value: &Value) {
    match path {
        [] => {}
        [key] => drop(values.insert(key.clone(), value.clone())),
        [key, rest @ ..] => {
            let inner = values.entry(key).or_insert_with(|| Values::new().into());
            inner.as_object_mut().into_iter().for_each(|inner| set(inner, rest, value));
        }
    }
}

#[derive(Clone)]
pub struct Rotation {
    host: Host,
    name: String,
    given: Values,
}

impl Rotation {
    pub fn new(host: &Host, program: &str, given: &Values) -> Self {
        Self { host: host.clone(), name: format!("singer config 1 {program}"), given: given.clone() }
    }

    /// What the user gave, with the program's own changes.
    pub fn current(&self) -> Result<Values> {
        let (entries, mut values): (Vec<Entry>, _) =
            (self.host.recall(&self.name)?.unwrap_or_default(), self.given.clone());
        let given = leaves(&self.given);
        for (path, before, now) in
            entries.iter().rfind(|entry| entry.is_for(&self.given)).iter().flat_map(|entry| entry.changes())
        {
            if given.get(&path).copied() == before {
                set(&mut values, &path, now);
            }
        }
        Ok(values)
    }

    /// Whatever their names, they may be tokens.
    pub fn mask(&self, rewritten: &Values, mask: &Mask) {
        rewritten.iter().for_each(|(name, value)| mask.add_named(name, value));
        let entry = Entry { given: self.given.clone(), rewritten: rewritten.clone() };
        let texts = entry.changes().filter_map(|(.., now)| now.as_str());
        texts.filter(|text| text.len() >= SHORTEST_TOKEN).for_each(|text| mask.add(text));
    }

    pub fn keep(&self, rewritten: &Values) -> Result<()> {
        self.host.memory_or_new()?.change(&self.name, &mut |kept| {
            let parsed = kept.map(|kept| serde_json::from_str(kept.expose())).transpose().map_err(Error::system)?;
            let mut entries: Vec<Entry> = parsed.unwrap_or_default();
            entries.retain(|entry| !entry.is_for(&self.given));
            if entries.iter().filter(|entry| entry.anchors().is_empty()).count() >= MOST_UNANCHORED {
                entries.iter().position(|entry| entry.anchors().is_empty()).map(|oldest| entries.remove(oldest));
            }
            entries.push(Entry { given: self.given.clone(), rewritten: rewritten.clone() });
            serde_json::to_string(&entries).map(|json| Some(Secret::from(json))).map_err(Error::system)
        })
    }
}
