//! Environments, variables and secrets that people enter in the console, and the bounds that hold for them.
//!
//! Whoever writes the project file or has a shell is trusted with the machine. Whoever enters a value is not.

mod change;
mod choosing;
mod confine;
mod connections;
mod environments;
mod inventory;
mod routes;
mod shape;
mod steps;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use transship_core::{Error, Place, Result, Secret, id};
use transship_store::{Entered, State};

pub use self::change::Entering;
pub use self::choosing::{EntryFilter, ListedFlag, ListedMapping, MappingOverview, MappingPage};
pub use self::connections::ListedConnection;
pub use self::environments::ListedEnvironment;
pub use self::inventory::{Inventory, ListedSecret, ListedVariable};
pub use self::steps::Undoing;
use super::Project;
use super::file::ProjectFile;
use crate::settings::Scope;
use crate::settings::filled::{Filled, Warden};
use crate::settings::node::Node;

const ORIGIN: &str = "the console";

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    /// For a secret, its digest. One that has been set anew from a shell no longer has it.
    value: String,
    by: String,
    at: String,
    /// Whether it has been a credential for some address.
    is_placed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Entries {
    /// By their references.
    values: BTreeMap<String, Entry>,
    /// Each credential, with an entered destination that it may go to.
    grants: BTreeSet<(String, String)>,
}

/// What one environment has from the console, at one moment.
#[derive(Clone)]
pub(super) struct Console {
    entries: Entries,
    kept: Entered,
    /// The variables that `--var` or a flag gives instead.
    overridden: BTreeSet<String>,
    folder: PathBuf,
}

fn variable(name: &str) -> String {
    format!("${{var:{name}}}")
}

fn secret(name: &str) -> String {
    format!("${{secret:{name}}}")
}

/// A reference's kind and name.
fn split(reference: &str) -> (&str, &str) {
    reference.trim_start_matches("${").trim_end_matches('}').split_once(':').unwrap_or_default()
}

/// As a message calls it.
fn called(reference: &str) -> String {
    let (kind, name) = split(reference);
    format!("the {} {name}", if kind == "var" { "variable" } else { kind })
}

impl Console {
    pub fn read(file: &ProjectFile, state: &State) -> Result<Self> {
        let kept = state.entered()?;
        let entries = kept.entries.as_ref().map(|json| serde_json::from_str(json.expose())).transpose();
        let overridden = file.given.iter().chain(file.mappings.flags.keys()).map(|name| variable(name)).collect();
        let entries = entries.map_err(Error::system)?.unwrap_or_default();
        Ok(Self { entries, kept, overridden, folder: file.folder.clone() })
    }

    fn entry(&self, reference: &str) -> Option<&Entry> {
        let entry = self.entries.values.get(reference).filter(|_| !self.overridden.contains(reference))?;
        let is_current = match split(reference) {
            ("secret", name) => self.secret(name)?.ok()?.is_some_and(|value| id::digest(value.expose()) == entry.value),
            _ => true,
        };
        is_current.then_some(entry)
    }

    pub fn variable(&self, name: &str) -> Option<Node> {
        self.entry(&variable(name)).map(|entry| Node { origin: Place::source(ORIGIN), ..entry.value.as_str().into() })
    }

    /// `None` if Vault keeps them.
    pub fn secret(&self, name: &str) -> Option<Result<Option<Secret>>> {
        Some(self.kept.secrets.as_ref()?.get(name).cloned().transpose())
    }
}

impl Project {
    /// A message's text without secrets, and with paths as the project file has them.
    fn as_shown(&self, text: &str, scope: &Scope) -> String {
        let (folder, masked) = (&self.file.folder, scope.mask(text));
        if folder.is_absolute() { masked.replace(&folder.join("").display().to_string(), "") } else { masked }
    }
}

impl Warden for Console {
    fn is_entered(&self, reference: &str) -> bool {
        self.entry(reference).is_some()
    }

    fn confine(&self, option: &Filled) -> Result<String> {
        confine::confined(option, &self.folder)
    }

    fn permit(&self, options: &[Filled]) -> Result<()> {
        let mut steered = routes::of(options).into_iter().filter(|route| !route.steered_by.is_empty());
        steered.find(|route| !self.entries.grants.contains(&route.grant())).map_or(Ok(()), |route| Err(route.refusal()))
    }
}
