//! Paths that name elements.

use std::fmt::{self, Display};

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq)]
enum Step {
    Name(String),
    Any,
    /// Any number of levels.
    Gap,
}

/// `a/b` at any depth, or `/a/b` from the root. `*` is any name, and `//` any number of levels.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct ElementPath {
    text: String,
    steps: Vec<Step>,
}

/// A name without its namespace's prefix.
#[inline]
pub fn local(name: &str) -> &str {
    name.bytes().position(|byte| byte == b':').map_or(name, |colon| &name[colon + 1..])
}

pub fn is_name(name: &str) -> bool {
    let is_start = |letter: char| letter.is_ascii_alphabetic() || letter == '_' || !letter.is_ascii();
    name.starts_with(is_start) && name.chars().all(|own| is_start(own) || own.is_ascii_digit() || "-.:".contains(own))
}

impl TryFrom<String> for ElementPath {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let rest = text.strip_prefix("./").unwrap_or(&text).trim_end_matches('/');
        let mut steps = Vec::from_iter((!text.starts_with('/')).then_some(Step::Gap));
        for name in rest.strip_prefix('/').unwrap_or(rest).split('/') {
            steps.push(match name {
                "" => Step::Gap,
                "*" => Step::Any,
                name if is_name(name) => Step::Name(local(name).to_owned()),
                _ => return Err("it takes names of elements, such as order, orders/order or /export/*/order"),
            });
        }
        if steps.last() == Some(&Step::Gap) {
            return Err("it takes the name of an element");
        }
        steps.dedup_by(|step, before| (&*step, &*before) == (&Step::Gap, &Step::Gap));
        Ok(Self { text, steps })
    }
}

impl Display for ElementPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Step {
    fn takes(&self, name: &str) -> bool {
        !matches!(self, Self::Name(own) if own != local(name))
    }
}

fn fits(steps: &[Step], names: &[impl AsRef<str>]) -> bool {
    match (steps, names) {
        ([], []) | ([Step::Gap], _) => true,
        ([steps @ .., Step::Gap], _) => (0..=names.len()).any(|count| fits(steps, &names[..count])),
        ([steps @ .., step], [names @ .., name]) => step.takes(name.as_ref()) && fits(steps, names),
        _ => false,
    }
}

impl ElementPath {
    /// `parents` are the names from the root down.
    #[inline]
    pub(super) fn names(&self, parents: &[impl AsRef<str>], name: &str) -> bool {
        self.steps.split_last().is_some_and(|(last, steps)| last.takes(name) && fits(steps, parents))
    }

    /// Whether `names` are the first steps of a path from the root.
    pub(super) fn leads_through(&self, names: &[String]) -> bool {
        self.steps.get(..names.len()).is_some_and(|steps| fits(steps, names))
    }

    /// Whether it gives `names` as the parent of its elements.
    pub(super) fn names_parent(&self, names: &[String]) -> bool {
        matches!(&self.steps[..], [.., Step::Name(_), _]) && fits(&self.steps[..self.steps.len() - 1], names)
    }
}
