//! Column names match whatever their letter case. An exact spelling wins, and names that differ only in case stay apart.

use std::collections::{HashMap, HashSet};

use crate::{Error, Result};

/// For each of `wanted`, its position in `known`. No position is given twice.
pub fn line_up(wanted: &[impl AsRef<str>], known: &[impl AsRef<str>]) -> Vec<Option<usize>> {
    let mut exact: HashMap<&str, usize> = known.iter().map(AsRef::as_ref).zip(0..).collect();
    let mut found: Vec<Option<usize>> = wanted.iter().map(|name| exact.remove(name.as_ref())).collect();
    if exact.is_empty() || found.iter().all(Option::is_some) {
        return found;
    }
    let mut folded: HashMap<String, usize> = HashMap::new();
    for (name, position) in exact {
        folded.entry(name.to_lowercase()).and_modify(|first| *first = position.min(*first)).or_insert(position);
    }
    for (position, name) in found.iter_mut().zip(wanted).filter(|(position, _)| position.is_none()) {
        *position = folded.remove(&name.as_ref().to_lowercase());
    }
    found
}

/// Like [`line_up`], but adds the names that `known` lacks.
pub fn unite(known: &mut Vec<String>, wanted: &[impl AsRef<str>]) -> Vec<usize> {
    let found = line_up(wanted, known);
    let add = |(found, name): (Option<usize>, &str)| {
        found.unwrap_or_else(|| {
            known.push(name.to_owned());
            known.len() - 1
        })
    };
    found.into_iter().zip(wanted.iter().map(AsRef::as_ref)).map(add).collect()
}

pub fn of(fields: &arrow_schema::Fields) -> Vec<&str> {
    fields.iter().map(|field| field.name().as_str()).collect()
}

/// The positions of the columns that `setting` names, or an error that suggests a spelling.
pub fn require(setting: &str, wanted: &[impl AsRef<str>], known: &[impl AsRef<str>]) -> Result<Vec<usize>> {
    let found = line_up(wanted, known).into_iter().zip(wanted);
    found.map(|(at, name)| at.ok_or_else(|| missing(setting, name.as_ref(), known))).collect()
}

pub fn missing(setting: &str, name: &str, known: &[impl AsRef<str>]) -> Error {
    Error::usage(format!("{setting} names the column {name:?}, which does not exist"))
        .hint(suggest(name, known))
        .lacking(name)
}

/// Whether one name may be a slip of the fingers for the other.
pub fn is_slip(name: &str, other: &str) -> bool {
    strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase()) <= if name.len() < 8 { 1 } else { 2 }
}

/// A hint for a name that is not among `known`.
pub fn suggest(name: &str, known: &[impl AsRef<str>]) -> String {
    let likeness = |other: &str| {
        let (name, other) = (name.to_lowercase(), other.to_lowercase());
        // One slip of the fingers beats a shared start.
        if name.len() > 2 && strsim::osa_distance(&name, &other) == 1 {
            1.0
        } else {
            strsim::jaro_winkler(&name, &other)
        }
    };
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        None => "there are none to choose from".to_owned(),
        Some(best) if likeness(best) > 0.82 => format!("did you mean {best:?}?"),
        Some(_) => format!("choose from: {}", listed(&known)),
    }
}

/// The first few names, for a message.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 20;
    let mut shown: Vec<String> =
        names.iter().take(SHOWN).map(|name| name.as_ref().escape_debug().to_string()).collect();
    shown.extend((names.len() > SHOWN).then(|| format!("and {} more", names.len() - SHOWN)));
    shown.join(", ")
}

/// Names the unnamed (`column_3`) and numbers the repeats (`total_2`). Names with the same `identity` are repeats.
pub fn distinct(names: &[impl AsRef<str>], identity: impl Fn(&str) -> String) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().map(|name| identity(name.as_ref())).collect();
    let mut last_number: HashMap<String, usize> = HashMap::new();
    let rename = |(index, name): (usize, &str)| {
        let base = if name.is_empty() { format!("column_{}", index + 1) } else { name.to_owned() };
        let number = last_number.entry(identity(&base)).or_insert(0);
        loop {
            *number += 1;
            let candidate = if *number == 1 { base.clone() } else { format!("{base}_{number}") };
            if taken.insert(identity(&candidate)) || candidate == name {
                return candidate;
            }
        }
    };
    names.iter().map(AsRef::as_ref).enumerate().map(rename).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exact_spelling_wins_and_case_twins_stay_apart() {
        assert_eq!(line_up(&["ID", "id", "Name", "x"], &["id", "name"]), [None, Some(0), Some(1), None]);
    }

    #[test]
    fn new_names_never_take_a_given_one() {
        let names = distinct(&["a", "a", "a_2", "", "A"], str::to_lowercase);
        assert_eq!(names, ["a", "a_3", "a_2", "column_4", "A_4"]);
    }
}
