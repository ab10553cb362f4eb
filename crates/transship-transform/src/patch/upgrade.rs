//! Declared changes of shape, which bring an old record or an old correction up to date and leave a new one alone.

use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::{Error, Result};
use transship_formats::value::number::{self, Notation, Number};
use transship_formats::value::{boolean, trim};

use super::json::index;
use super::operation::{Operation, Verb};
use super::{Correction, Json, Pointer};

/// In a path, every item of a list.
const EVERY: &str = "*";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum JsonType {
    /// A string.
    Text,
    /// A whole number.
    Integer,
    /// Any number.
    Number,
    /// `true` or `false`.
    Boolean,
    /// Any other value becomes the list's only item.
    List,
}

#[derive(Debug, Clone)]
pub struct Upgrade {
    /// Leads to the values in which `path` is looked for. Only this may go through lists.
    within: Vec<String>,
    path: Vec<String>,
    action: Action,
}

#[derive(Debug, Clone)]
enum Action {
    Move(Vec<String>),
    Default(Json),
    Retype(JsonType),
}

/// `terms.*.party` as its names. A path that starts with a slash has slashes between them, so that a name may have dots.
fn names(path: &str) -> Result<Vec<String>> {
    let (text, mark) = path.strip_prefix('/').map_or((path, '.'), |rest| (rest, '/'));
    let names: Vec<String> = text.split(mark).map(str::to_owned).collect();
    let is_odd = names.iter().any(String::is_empty) || names[0] == EVERY;
    if is_odd { Err(Error::usage(format!("{path:?} is not a path like terms.*.party"))) } else { Ok(names) }
}

fn matches(pattern: &[String], tokens: &[String]) -> bool {
    let fits = |(name, token): (&String, &String)| match name.as_str() {
        EVERY => token == "-" || token == EVERY || index(token).is_some(),
        _ => name == token,
    };
    pattern.iter().zip(tokens).all(fits)
}

fn each(value: &mut Json, pattern: &[String], visit: &mut dyn FnMut(&mut Json)) {
    match (pattern.split_first(), value) {
        (None, value) => visit(value),
        (Some((name, rest)), Json::List(items)) if name == EVERY => {
            items.iter_mut().for_each(|item| each(item, rest, visit));
        }
        (Some((name, rest)), Json::Object(members)) => {
            members.get_mut(name).into_iter().for_each(|member| each(member, rest, visit));
        }
        _ => {}
    }
}

/// Also removes the objects that it leaves empty.
fn take(value: &mut Json, path: &[String]) -> Option<Json> {
    let (Json::Object(members), [name, rest @ ..]) = (value, path) else { return None };
    if rest.is_empty() {
        return members.shift_remove(name);
    }
    let taken = take(members.get_mut(name)?, rest)?;
    if members[name] == Json::object() {
        members.shift_remove(name);
    }
    Some(taken)
}

/// Says whether nothing is left to move.
fn shift(value: &mut Json, from: &[String], to: &[String]) -> bool {
    let Some(moved) = value.at(from).cloned() else { return true };
    // A value may move into an object that takes its place, or take the place of its own.
    let (is_wrapped, is_unwrapped) = (to.starts_with(from), from.starts_with(to));
    match (value, from, to) {
        (_, _, _) if is_wrapped && matches!(moved, Json::Object(_)) => true,
        (Json::Object(members), [old], [new]) if !members.contains_key(new) => {
            members.get_index_of(old).is_some_and(|at| members.replace_index(at, new.clone()).is_ok())
        }
        (value, ..) if value.at(to) == Some(&moved) => take(value, from).is_some(),
        (value, ..) if is_wrapped || is_unwrapped => {
            let mut trial = value.clone();
            let fits = take(&mut trial, from).is_some() && trial.insert(to, &moved);
            fits.then(|| *value = trial).is_some()
        }
        (value, ..) => value.insert(to, &moved) && take(value, from).is_some(),
    }
}

/// `None` if the type does not hold the value.
fn retyped(value: &Json, kind: JsonType) -> Option<Json> {
    let spelt = match (value, kind) {
        _ if value.is_null() => return Some(value.clone()),
        (Json::List(_), JsonType::List) => return Some(value.clone()),
        (_, JsonType::List) => return Some(Json::List(vec![value.clone()])),
        (Json::Scalar(_), JsonType::Text) if value.text().is_some() => return Some(value.clone()),
        (Json::Scalar(written), _) => value.text().unwrap_or(written.into()),
        _ => return None,
    };
    let number = || {
        let mut json = Vec::new();
        number::respell(trim(spelt.as_bytes()), Notation::Plain, true, &mut json)?;
        Some((Number::parse(&json)?, String::from_utf8(json).ok()?))
    };
    Some(match kind {
        JsonType::Boolean => Json::Scalar(boolean(spelt.as_bytes())?.to_string()),
        JsonType::Integer => Json::Scalar(number()?.0.scaled(0)?.to_string()),
        JsonType::Number => Json::Scalar(number()?.1),
        _ => Json::string(&spelt),
    })
}

impl Upgrade {
    fn new(path: &[String], action: Action) -> Self {
        let (within, path) = path.split_at(path.iter().rposition(|name| name == EVERY).map_or(0, |at| at + 1));
        Self { within: within.to_vec(), path: path.to_vec(), action }
    }

    pub fn rename(path: &str, name: &str) -> Result<Self> {
        let from = names(path)?;
        if name.is_empty() || name.contains('.') {
            return Err(Error::usage(format!("`rename` takes a new name, not {name:?}; for a new place use `move`")));
        }
        Self::between(&from, &[&from[..from.len() - 1], &[name.to_owned()]].concat())
    }

    pub fn moving(from: &str, to: &str) -> Result<Self> {
        Self::between(&names(from)?, &names(to)?)
    }

    fn between(from: &[String], to: &[String]) -> Result<Self> {
        let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count().min(from.len().min(to.len()) - 1);
        if from == to || from[shared..].iter().chain(&to[shared..]).any(|name| name == EVERY) {
            return Err(Error::usage(format!("{} must move to another place within the same item", from.join("."))));
        }
        let (within, path) = (from[..shared].to_vec(), from[shared..].to_vec());
        Ok(Self { within, path, action: Action::Move(to[shared..].to_vec()) })
    }

    pub fn default(path: &str, value: Json) -> Result<Self> {
        Ok(Self::new(&names(path)?, Action::Default(value)))
    }

    pub fn retype(path: &str, kind: JsonType) -> Result<Self> {
        Ok(Self { within: names(path)?, path: Vec::new(), action: Action::Retype(kind) })
    }

    fn shown(&self, path: &[String]) -> String {
        [&self.within, path].concat().join(".")
    }

    /// Refuses a name that an earlier upgrade has given up, since a new record could not be told from an old one.
    pub fn check_after(&self, earlier: &Self) -> Result<()> {
        let (Action::Move(_), filled) = (&earlier.action, self.filled()) else { return Ok(()) };
        match filled.map(|path| self.shown(path)).filter(|path| *path == earlier.shown(&earlier.path)) {
            Some(path) => {
                Err(Error::usage(format!("an earlier upgrade moves {path} away, so no later one may fill it")))
            }
            None => Ok(()),
        }
    }

    fn filled(&self) -> Option<&[String]> {
        match &self.action {
            Action::Move(to) => Some(to),
            Action::Default(_) => Some(&self.path),
            Action::Retype(_) => None,
        }
    }

    /// Upgrades a value that lies `depth` names along `within`. Says whether all of it could be.
    fn apply_from(&self, depth: usize, value: &mut Json) -> bool {
        let mut is_done = true;
        each(value, &self.within[depth..], &mut |value| match &self.action {
            Action::Move(to) => is_done &= shift(value, &self.path, to),
            Action::Default(default) => _ = value.insert(&self.path, default),
            Action::Retype(kind) => is_done &= retyped(value, *kind).map(|new| *value = new).is_some(),
        });
        is_done
    }

    /// What cannot be upgraded without a loss stays as it is, and this says why.
    pub fn apply(&self, record: &mut Json) -> Option<String> {
        let is_done = self.apply_from(0, record);
        (!is_done).then(|| match &self.action {
            Action::Move(to) => format!("{} cannot move to {}, which is taken", self.shown(&self.path), self.shown(to)),
            Action::Retype(kind) => format!("{} cannot be retyped as {kind:?}", self.shown(&[])).to_lowercase(),
            Action::Default(_) => String::new(),
        })
    }

    /// Where a place of an old record is in a new one.
    pub fn follow(&self, pointer: &mut Pointer) {
        let (depth, Action::Move(to)) = (self.within.len(), &self.action) else { return };
        let Some(rest) = pointer.0.get(depth..).filter(|_| matches(&self.within, &pointer.0)) else { return };
        if rest.starts_with(&self.path) && (!rest.starts_with(to) || self.path.starts_with(to)) {
            pointer.0.splice(depth..depth + self.path.len(), to.iter().cloned());
        }
    }

    pub fn correct(&self, correction: &mut Correction) {
        match correction {
            Correction::Merge(changes) => self.correct_merge(0, changes),
            Correction::Patch(operations) => {
                *operations = std::mem::take(operations).into_iter().flat_map(|own| self.correct_one(own)).collect();
            }
        }
    }

    /// A merge leaves alone what it does not name, so it gets defaults only in the items of a list.
    fn correct_merge(&self, depth: usize, changes: &mut Json) {
        let is_in_list = self.within[depth..].iter().any(|name| name == EVERY);
        if let (Action::Move(to), false) = (&self.action, is_in_list) {
            each(changes, &self.within[depth..], &mut |changes| {
                let is_gone = |length| changes.at(&self.path[..length]).is_some_and(Json::is_null);
                if (1..self.path.len()).any(is_gone) {
                    changes.insert(to, &Json::null());
                }
            });
        }
        if is_in_list || !matches!(self.action, Action::Default(_)) {
            self.apply_from(depth, changes);
        }
    }

    fn correct_one(&self, mut operation: Operation) -> Vec<Operation> {
        let Operation { path, verb } = &mut operation;
        let (depth, mut moved_out) = (self.within.len(), None);
        if matches(&self.within, &path.0) {
            let rest = path.0.get(depth..).filter(|rest| !rest.is_empty());
            let inner = rest.and_then(|rest| self.path.strip_prefix(rest)).filter(|inner| !inner.is_empty());
            match (verb, inner, &self.action) {
                (Verb::Merge(changes), ..) if rest.is_none() => self.correct_merge(path.0.len(), changes),
                (Verb::Add(value) | Verb::Replace(value) | Verb::Test(value), ..) if rest.is_none() => {
                    self.apply_from(path.0.len(), value);
                }
                (Verb::Add(value) | Verb::Replace(value), Some(inner), Action::Move(to)) => {
                    moved_out = take(value, inner).map(|value| (to, value));
                }
                (Verb::Remove, Some(_), Action::Move(to)) => moved_out = Some((to, Json::null())),
                _ => {}
            }
        }
        let follower = moved_out.map(|(to, value)| {
            let mut changes = Json::object();
            changes.insert(to, &value);
            Operation { path: Pointer(operation.path.0[..depth].to_vec()), verb: Verb::Merge(changes) }
        });
        self.follow(&mut operation.path);
        if let Verb::Move(from) | Verb::Copy(from) = &mut operation.verb {
            self.follow(from);
        }
        [operation].into_iter().chain(follower).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> Json {
        Json::parse(text.as_bytes()).unwrap()
    }

    fn upgrades() -> Vec<Upgrade> {
        let all = [
            Upgrade::rename("terms.*.party", "group"),
            Upgrade::moving("bio.web", "links.home"),
            Upgrade::moving("name", "name.full"),
            Upgrade::default("terms.*.how", json("\"vote\"")),
            Upgrade::retype("bio.born", JsonType::Integer),
        ];
        all.into_iter().map(Result::unwrap).collect()
    }

    fn upgraded(mut record: Json) -> Json {
        upgrades().iter().for_each(|upgrade| assert_eq!(upgrade.apply(&mut record), None));
        record
    }

    const OLD: &str = r#"{"bio":{"web":"w","born":"1950"},"terms":[{"party":"A","n":1}],"name":"N"}"#;

    #[test]
    fn an_old_record_gets_the_new_shape_and_a_new_one_keeps_it() {
        let new = r#"{"bio":{"born":1950},"terms":[{"group":"A","n":1,"how":"vote"}],"links":{"home":"w"},"name":{"full":"N"}}"#;
        assert_eq!(upgraded(json(OLD)).to_string(), new);
        assert_eq!(upgraded(json(new)).to_string(), new);
    }

    #[test]
    fn what_would_be_lost_stays_as_it_is() {
        let text = r#"{"bio":{"web":"w","born":"1950.5"},"links":{"home":"other"}}"#;
        let mut record = json(text);
        assert_eq!(upgrades().iter().filter_map(|upgrade| upgrade.apply(&mut record)).count(), 2);
        assert_eq!(record.to_string(), text);
    }

    #[test]
    fn an_upgraded_correction_does_to_the_new_shape_what_it_did_to_the_old() {
        let merges =
            [r#"{"bio":{"web":"v","born":"7"},"name":"M"}"#, r#"{"terms":[{"party":"B"}]}"#, r#"{"bio":null}"#];
        let patches = [
            r#"[{"op":"test","path":"/bio/born","value":"1950"},{"op":"replace","path":"/terms/0/party","value":"B"}]"#,
            r#"[{"op":"add","path":"/terms/-","value":{"party":"C"}},{"op":"copy","from":"/bio/web","path":"/x"}]"#,
            r#"[{"op":"replace","path":"/bio","value":{"web":"v","born":"7"}},{"op":"replace","path":"/name","value":"M"}]"#,
        ];
        for old in merges.map(Correction::merge).into_iter().chain(patches.map(Correction::patch)) {
            let (old, mut new) = (old.clone().unwrap(), old.unwrap());
            upgrades().iter().for_each(|upgrade| upgrade.correct(&mut new));
            let mut corrected = new.applied(&upgraded(json(OLD))).unwrap();
            // Removing the last member of an object leaves the object.
            if corrected.at(&["links".to_owned()]) == Some(&Json::object()) {
                take(&mut corrected, &["links".to_owned()]);
            }
            assert_eq!(corrected, upgraded(old.applied(&json(OLD)).unwrap()), "{old:?}");
        }
    }
}
