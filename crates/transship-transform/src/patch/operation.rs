//! The operations of a JSON Patch, and the pointers that they use.

use std::fmt::{self, Display};

use transship_core::{Error, Result, limits};

use super::json::{Json, index};

/// A `copy` may make a record no longer than this.
const MOST_BYTES: usize = 16 << 20;

/// RFC 6901.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pointer(pub Vec<String>);

impl Pointer {
    fn parse(text: &str) -> Result<Self> {
        let has_stray_tilde = text.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1']));
        if has_stray_tilde || !(text.is_empty() || text.starts_with('/')) {
            return Err(Error::data(format!("{text:?} is not a JSON Pointer")).hint("write it like /sponsors/0/name"));
        }
        Ok(Self(text.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~")).collect()))
    }

    pub(super) fn join(&self, more: &[String]) -> Self {
        Self([&self.0, more].concat())
    }

    fn missing(&self) -> Error {
        Error::data(format!("there is nothing at {self}"))
    }
}

impl Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|token| write!(f, "/{}", token.replace('~', "~0").replace('/', "~1")))
    }
}

#[derive(Debug, Clone)]
pub struct Operation {
    pub(super) path: Pointer,
    pub(super) verb: Verb,
}

#[derive(Debug, Clone)]
pub(super) enum Verb {
    Add(Json),
    Remove,
    Replace(Json),
    Move(Pointer),
    Copy(Pointer),
    Test(Json),
    /// Only an upgrade makes it: a merge of this value at the path, for what has moved out of another operation's.
    Merge(Json),
}

impl Operation {
    pub(super) fn parse(operation: &Json) -> Result<Self> {
        let lacks = |name: &str| Error::data(format!("an operation of the patch has no `{name}`"));
        let member = |name: &str| operation.at(&[name.to_owned()]).ok_or_else(|| lacks(name));
        let text = |name: &str| member(name)?.text().ok_or_else(|| lacks(name));
        let (pointer, value) = (|name| Pointer::parse(&text(name)?), || member("value").cloned());
        let verb = match &*text("op")? {
            "add" => Verb::Add(value()?),
            "remove" => Verb::Remove,
            "replace" => Verb::Replace(value()?),
            "move" => Verb::Move(pointer("from")?),
            "copy" => Verb::Copy(pointer("from")?),
            "test" => Verb::Test(value()?),
            other => {
                return Err(Error::data(format!("a patch has no operation {other:?}"))
                    .hint("use add, remove, replace, move, copy or test"));
            }
        };
        Ok(Self { path: pointer("path")?, verb })
    }

    pub(super) fn touched(&self) -> Vec<Pointer> {
        match &self.verb {
            Verb::Test(_) => Vec::new(),
            Verb::Move(from) => vec![from.clone(), self.path.clone()],
            Verb::Merge(changes) => super::leaves(changes, &self.path),
            _ => vec![self.path.clone()],
        }
    }

    pub(super) fn apply(&self, record: &mut Json) -> Result<()> {
        let path = &self.path;
        match &self.verb {
            Verb::Add(value) => add(record, path, value.clone()),
            Verb::Remove => remove(record, path).map(drop),
            Verb::Replace(value) => {
                check_depth(path, value)?;
                record.at_mut(&path.0).map(|old| *old = value.clone()).ok_or_else(|| path.missing())
            }
            Verb::Move(from) if from == path => record.at(&path.0).map(drop).ok_or_else(|| path.missing()),
            Verb::Move(from) if path.0.starts_with(&from.0) => {
                Err(Error::data(format!("{from} cannot move into itself")))
            }
            Verb::Move(from) => remove(record, from).and_then(|value| add(record, path, value)),
            Verb::Copy(from) => {
                let value = record.at(&from.0).ok_or_else(|| from.missing())?;
                if record.to_string().len() + value.to_string().len() > MOST_BYTES {
                    return Err(Error::data("a copy would make the record longer than 16 MiB, which is the limit"));
                }
                let value = value.clone();
                add(record, path, value)
            }
            Verb::Test(value) => match record.at(&path.0).ok_or_else(|| path.missing())?.has_value_of(value) {
                true => Ok(()),
                false => Err(Error::data(format!("the test of {path} fails"))),
            },
            Verb::Merge(changes) => {
                record.at_mut(&path.0).map(|target| super::merge(target, changes)).ok_or_else(|| path.missing())
            }
        }
    }
}

fn check_depth(path: &Pointer, value: &Json) -> Result<()> {
    let too_deep = || Error::data(format!("values would be nested {} deep, which is the limit", limits::NESTING));
    (path.0.len() + value.depth() < limits::NESTING).then_some(()).ok_or_else(too_deep)
}

fn add(record: &mut Json, path: &Pointer, value: Json) -> Result<()> {
    check_depth(path, &value)?;
    let Some((last, parent)) = path.0.split_last() else {
        *record = value;
        return Ok(());
    };
    let no_place = || Error::data(format!("there is no place for {path}"));
    match record.at_mut(parent) {
        Some(Json::Object(members)) => drop(members.insert(last.clone(), value)),
        Some(Json::List(items)) if last == "-" => items.push(value),
        Some(Json::List(items)) => {
            items.insert(index(last).filter(|at| *at <= items.len()).ok_or_else(no_place)?, value)
        }
        _ => return Err(no_place()),
    }
    Ok(())
}

fn remove(record: &mut Json, path: &Pointer) -> Result<Json> {
    let removed = path.0.split_last().and_then(|(last, parent)| match record.at_mut(parent)? {
        Json::Object(members) => members.shift_remove(last),
        Json::List(items) => index(last).filter(|at| *at < items.len()).map(|at| items.remove(at)),
        Json::Scalar(_) => None,
    });
    removed.ok_or_else(|| path.missing())
}
