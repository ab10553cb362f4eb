//! Enters variables and secrets, if they stay within bounds and take no credential where it was not entered for.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use transship_core::{Error, Kind, Result, Secret, id};

use super::inventory::{Group, without_passwords};
use super::routes::{self, FOLDER, Route, SERVERS};
use super::shape::{self, Shape};
use super::{Console, Entry, called, secret, split, variable};
use crate::project::Project;
use crate::project::values::Fetching;
use crate::settings::filled::{Piece, Source, Warden};

const LONGEST_NAME: usize = 128;
const VALUE_BYTES: usize = 64 << 10;
const MOST_ENTRIES: usize = 500;
/// How often it starts again because someone else has entered something meanwhile.
const MOST_TRIES: usize = 50;

/// What one person enters at one time. `None` removes a value.
#[derive(Default)]
pub struct Entering {
    pub variables: IndexMap<String, Option<String>>,
    pub secrets: IndexMap<String, Option<Secret>>,
    pub by: String,
    /// Whether that is an administrator of all environments.
    pub is_administrator: bool,
}

fn check(name: &str, value: Option<&str>) -> Result<()> {
    // It is not quoted, since it may be a value in the wrong field.
    if name.is_empty() || name.len() > LONGEST_NAME || !name.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c))
    {
        return Err(Error::usage(format!("a name has up to {LONGEST_NAME} letters, digits, `_`, `-`, `.` and `/`")));
    }
    match value {
        Some(long) if long.len() > VALUE_BYTES => {
            Err(Error::usage(format!("{name} is longer than 64 KiB, which is the limit")))
        }
        Some(odd) if odd.contains('\0') => Err(Error::usage(format!("{name} has a NUL character in it"))),
        _ => Ok(()),
    }
}

fn all_routes(groups: &[Group]) -> Vec<(&str, Route)> {
    groups
        .iter()
        .flat_map(|group| routes::of(&group.options).into_iter().map(|own| (group.owner.as_str(), own)))
        .collect()
}

/// An environment before and after a change.
struct Change<'a> {
    entering: &'a Entering,
    before: &'a Console,
    after: Console,
    /// The references that are given or removed.
    touched: BTreeSet<String>,
}

impl Change<'_> {
    fn put(&mut self, reference: String, value: Option<String>) {
        let at = crate::load::notes::now();
        let entry = value.map(|value| Entry { value, by: self.entering.by.clone(), at, is_placed: false });
        self.after.entries.values.remove(&reference);
        self.after.entries.values.extend(entry.map(|entry| (reference.clone(), entry)));
        self.touched.insert(reference);
    }

    fn apply(&mut self) -> Result<()> {
        let Self { entering, before, .. } = *self;
        for (name, value) in &entering.variables {
            check(name, value.as_deref())?;
            if before.overridden.contains(&variable(name)) {
                return Err(Error::usage(format!("{name} is a flag")).hint("set it among the mappings"));
            }
            let value = value.as_deref().map(|text| if text.contains("://") { text.trim() } else { text });
            // A form sends back what it was shown.
            let is_starred =
                |old: &Entry| value.is_some_and(|new| new != old.value && new == without_passwords(&old.value));
            if !before.entry(&variable(name)).is_some_and(is_starred) {
                self.put(variable(name), value.map(str::to_owned));
            }
        }
        for (name, value) in &entering.secrets {
            let text = value.as_ref().map(Secret::expose);
            check(name, text)?;
            if text == Some("") {
                return Err(Error::usage(format!("the secret {name} is empty")));
            }
            let secrets = self.after.kept.secrets.as_mut();
            let secrets =
                secrets.ok_or_else(|| Error::usage("this project keeps its secrets in Vault").hint("set it there"))?;
            secrets.remove(name);
            secrets.extend(value.clone().map(|value| (name.clone(), Ok(value))));
            self.put(secret(name), text.map(id::digest));
        }
        match self.after.entries.values.len() > MOST_ENTRIES {
            true => Err(Error::usage(format!("an environment takes up to {MOST_ENTRIES} variables and secrets"))),
            false => Ok(()),
        }
    }

    /// Whether this person may send the route's credential to a new place.
    fn may_move(&self, route: &Route, is_alone: bool) -> bool {
        let (Entering { by, is_administrator, .. }, credential) = (self.entering, &route.credential);
        let is_unset =
            matches!(split(credential), ("secret", name) if matches!(self.after.secret(name), Some(Ok(None))));
        match self.after.entry(credential) {
            _ if self.touched.contains(credential) || is_unset => true,
            // Its first address may follow it, from whoever knows it.
            Some(entry) => !entry.is_placed && (entry.by == *by || *is_administrator),
            None => *is_administrator || (credential == FOLDER && is_alone),
        }
    }

    /// Keeps only the grants that are in use, so that a credential cannot return to an earlier address either.
    fn grant(&mut self, [was, now]: [&[(&str, Route)]; 2], is_alone: bool) -> Result<()> {
        // While an address is incomplete, its credential goes nowhere, and may later go where it did.
        let is_idle = |credential: &String| {
            !self.touched.contains(credential) && now.iter().all(|(_, route)| route.credential != *credential)
        };
        let mut grants: BTreeSet<_> =
            self.before.entries.grants.iter().filter(|(own, _)| is_idle(own)).cloned().collect();
        for (owner, route) in now {
            let earlier = || was.iter().filter(|(own, old)| own == owner && old.credential == route.credential);
            let is_new = !earlier().any(|(_, old)| old.destination == route.destination);
            let is_granted = self.before.entries.grants.contains(&route.grant());
            let is_meant = self.touched.contains(&route.credential) || !route.steered_by.is_disjoint(&self.touched);
            // Without a value of the console's, the address is the project file's. It may be another customer's.
            let is_sent_back = || is_new && earlier().any(|(_, old)| !old.steered_by.is_empty());
            let is_of_server = [SERVERS, FOLDER].contains(&route.credential.as_str());
            let needs_right = match route.steered_by.is_empty() {
                true => !is_of_server && is_sent_back(),
                false => !is_granted && (is_new || is_meant),
            };
            let may_move = needs_right && self.may_move(route, is_alone);
            // What a change of the project file has brought about does not keep other values from being entered.
            if needs_right && !may_move && (is_new || !route.steered_by.is_disjoint(&self.touched)) {
                return Err(route.refusal().with_kind(if is_of_server { Kind::Waiting } else { Kind::Usage }));
            }
            grants.extend((is_granted || may_move).then(|| route.grant()));
        }
        for (_, route) in now {
            self.after.entries.values.entry(route.credential.clone()).and_modify(|entry| entry.is_placed = true);
        }
        self.after.entries.grants = grants;
        Ok(())
    }
}

impl Project {
    /// Enters all of it or nothing. The error is of the kind that waits if only an administrator may.
    pub fn enter(&self, entering: &Entering) -> Result<()> {
        let is_alone = Self::environments(&self.file.folder)?.len() == 1;
        let secrets: Vec<_> = entering.secrets.iter().map(|(name, value)| (name.as_str(), value.as_ref())).collect();
        for _ in 0..MOST_TRIES {
            let before = Console::read(&self.file, &self.state)?;
            let mut change = Change { entering, before: &before, after: before.clone(), touched: BTreeSet::new() };
            change.apply()?;
            let [was, now] = [&before, &change.after].map(|console| self.survey(console, Fetching::Read(self)));
            for option in now.iter().flat_map(|group| &group.options) {
                if option.entered().any(|piece| change.touched.contains(&piece.reference)) {
                    change.after.confine(option)?;
                }
                let is_lost = |piece: &&Piece| !piece.is_known && change.touched.contains(&piece.reference);
                let lost = option.pieces.iter().filter(is_lost).find(|piece| piece.source == Source::Secret);
                if let Some(piece) = lost.filter(|_| matches!(shape::of(option), Shape::Closed)) {
                    return Err(option.error(format!("{} cannot be removed in the console", called(&piece.reference))));
                }
            }
            change.grant([&all_routes(&was)[..], &all_routes(&now)[..]], is_alone)?;
            let entries = serde_json::to_string(&change.after.entries).map_err(Error::system)?;
            if self.state.enter(&before.kept, &entries, &secrets)? {
                return Ok(());
            }
        }
        Err(Error::new(Kind::Superseded, "others are changing this environment's variables").hint("try again"))
    }
}
