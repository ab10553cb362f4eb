//! What a list allows, and which of that a person's words mean.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use indexmap::IndexMap;
use transship_core::{ColumnType, Error, Result, excerpt, names};
use transship_formats::value::Latitude;
use transship_formats::xlsx::{Kind, Typed};

use super::label::{self, folded};
use super::{Allowed, ListOptions, MOST_VALUES};

/// How alike a value and a label must be for a suggestion, by Jaro and Winkler.
const LIKENESS: f64 = 0.86;

pub struct List {
    /// Each label, with what is written for it. `None` if any text may be chosen.
    pub allowed: Option<IndexMap<String, String>>,
    pub kind: ColumnType,
    /// The places of the labels, by their folded spelling.
    alike: HashMap<String, Vec<usize>>,
    /// Each label's [`words`].
    words: Vec<String>,
}

/// In lower case, each between spaces.
fn words(text: &str) -> String {
    format!(" {} ", folded(&text.replace(|letter: char| !letter.is_alphanumeric(), " ")))
}

impl ListOptions {
    pub(crate) fn check(&self) -> Result<()> {
        List::new(self.clone()).map(drop)
    }
}

impl List {
    pub fn new(ListOptions { allowed, kind }: ListOptions) -> Result<Self> {
        let is_integer = |id: &String| id.parse::<i64>().is_ok_and(|number| number.to_string() == *id);
        let (allowed, usual) = match allowed {
            None => (None, ColumnType::Text),
            Some(Allowed::Texts(texts)) => {
                (Some(texts.into_iter().map(|text| (text.clone(), text)).collect()), ColumnType::Text)
            }
            Some(Allowed::Ids(ids)) if ids.values().all(is_integer) => (Some(ids), ColumnType::Integer),
            Some(Allowed::Ids(ids)) => (Some(ids), ColumnType::Text),
        };
        match allowed.as_ref().map(IndexMap::len) {
            Some(0) => return Err(Error::usage("the list allows no value").hint("name some, or allow any text")),
            Some(count) if count > MOST_VALUES => {
                return Err(Error::usage(format!(
                    "the list allows more than {MOST_VALUES} values, which is the limit"
                ))
                .hint("translate the column with `lookup` or a join"));
            }
            _ => {}
        }
        let (mut alike, labels) = (HashMap::<_, Vec<_>>::new(), || allowed.iter().flat_map(IndexMap::keys));
        labels().enumerate().for_each(|(at, label)| alike.entry(folded(label)).or_default().push(at));
        let list =
            Self { words: labels().map(|own| words(own)).collect(), allowed, kind: kind.unwrap_or(usual), alike };
        let ids: Vec<&str> = list.labels().map(|label| list.id(label)).collect();
        list.typed(&ids).map_err(|unfit| Error::usage(format!("the allowed value {}", unfit.message())))?;
        Ok(list)
    }

    pub fn labels(&self) -> impl Iterator<Item = &String> {
        self.allowed.iter().flat_map(IndexMap::keys)
    }

    pub fn allows(&self, label: &str) -> bool {
        self.allowed.as_ref().is_some_and(|allowed| allowed.contains_key(label))
    }

    /// The labels that differ from a text only in case and spaces.
    pub fn spelt_like(&self, text: &str) -> impl Iterator<Item = &String> + use<'_> {
        let places = self.alike.get(&folded(text)).into_iter().flatten();
        places.filter_map(|at| Some(self.allowed.as_ref()?.get_index(*at)?.0))
    }

    pub fn id<'a>(&'a self, label: &'a str) -> &'a str {
        self.allowed.as_ref().and_then(|allowed| allowed.get(label)).map_or(label, String::as_str)
    }

    /// Ids in the list's type.
    pub fn typed(&self, ids: &[&str]) -> Result<ArrayRef> {
        let texts: ArrayRef = Arc::new(StringArray::from(ids.to_vec()));
        let (from, to) = (ColumnType::Text.field(""), self.kind.field(""));
        transship_transform::cast(&texts, &from, &to, Latitude::Declared)
    }

    /// The label that a filled cell of `Map to` means, or `None` for no value. The error says why it means none.
    pub fn chosen(&self, Typed { kind, text }: &Typed) -> Result<Option<String>, String> {
        if *kind == Kind::Unsaved {
            return Err(super::sheet::UNSAVED.to_owned());
        }
        let Some(said) = label::value(text) else { return Ok(None) };
        let Some(allowed) = &self.allowed else {
            return match self.typed(&[said.trim()]) {
                _ if *kind == Kind::Error => Err(format!("it has the error {text}")),
                Ok(_) => Ok(Some(said.trim().to_owned())),
                Err(unfit) => Err(unfit.message().to_owned()),
            };
        };
        let mut meant: Vec<&String> = if self.allows(&said) { vec![&said] } else { self.spelt_like(&said).collect() };
        if meant.is_empty() && *kind != Kind::Text {
            meant.extend(allowed.keys().filter(|label| label::may_stand_for(&said, label)));
        }
        let shown = excerpt(said.as_bytes());
        match meant[..] {
            [only] => Ok(Some(only.clone())),
            [] => Err(format!("{shown} is not allowed; {}", names::suggest(&said, &self.labels().collect::<Vec<_>>()))),
            _ => Err(format!("{shown} may mean any of {}; pick one from the drop-down", names::listed(&meant))),
        }
    }

    /// The label that is most like a value, if any is much like it.
    pub fn suggest(&self, value: &str) -> Option<&String> {
        let own = Some(words(value)).filter(|own| !own.trim().is_empty())?;
        let likeness = |other: &String| {
            let (short, long) = (own.len().min(other.len()) as f64, own.len().max(other.len()) as f64);
            match own.contains(other) || other.contains(&own) {
                true => LIKENESS + (1.0 - LIKENESS) * short / long,
                // Codes that differ in a digit have nothing to do with each other.
                false if !own.contains(char::is_alphabetic) => 0.0,
                false => strsim::jaro_winkler(own.trim(), other.trim()),
            }
        };
        let best = self.words.iter().map(likeness).zip(self.labels()).max_by(|a, b| a.0.total_cmp(&b.0));
        best.filter(|(likeness, _)| *likeness >= LIKENESS).map(|(_, label)| label)
    }
}
