//! The environments that are added in the console. The default environment's state lists them.

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use transship_core::{Error, Kind, Result, names};
use transship_store::{Keys, State, StatePlace};
use utoipa::ToSchema;

use crate::project::file::ProjectFile;
use crate::project::{DEFAULT_ENVIRONMENT, Project, Surroundings};
use crate::settings::node::Node;

const LONGEST_NAME: usize = 63;
const MOST_ADDED: usize = 10_000;

#[derive(Debug, Serialize, ToSchema)]
pub struct ListedEnvironment {
    pub name: String,
    /// Whether it was added in the console. Erasing takes such a one off the list, and only empties another.
    pub is_added: bool,
    /// For one that was added, the environment of the project file that it has its settings from.
    pub like: Option<String>,
}

impl ProjectFile {
    fn common(folder: &Path) -> Result<Self> {
        Self::read(&Surroundings { folder, environment: DEFAULT_ENVIRONMENT, variables: &[] })
    }

    /// For an environment that the file does not have.
    pub(in crate::project) fn of_added(written: Node, around: &Surroundings) -> Result<Self> {
        let read = |environment: &str| Self::of(written.clone(), &Surroundings { environment, ..*around });
        let (common, name) = (read(DEFAULT_ENVIRONMENT)?, around.environment);
        let added = common.added_environments().map_err(|error| {
            error.hint(format!("the project file has no environment {name:?}, so it was looked for in the state"))
        })?;
        match added.iter().find(|(added, _)| added == name) {
            Some((_, like)) if like == DEFAULT_ENVIRONMENT || common.environments.contains(like) => {
                Ok(Self { environment: name.to_owned(), ..read(like)? })
            }
            Some((_, like)) => {
                Err(Error::absent(format!("the environment {name} is like {like}, which has left the project file"))
                    .hint("put that back, or erase this one"))
            }
            None => {
                let known: Vec<&String> =
                    common.environments.iter().chain(added.iter().map(|(name, _)| name)).collect();
                Err(Error::absent(format!("there is no environment {name:?}")).hint(names::suggest(name, &known)))
            }
        }
    }

    fn register(&self) -> Result<State> {
        let keys = Arc::new(Keys::from_environment()?);
        State::open_sealed(&self.state_place()?, &self.working_folder(), DEFAULT_ENVIRONMENT, keys)
    }

    /// Each with the environment that it is like. Asking makes no state.
    pub(in crate::project) fn added_environments(&self) -> Result<Vec<(String, String)>> {
        let is_absent = match self.state_place() {
            Ok(StatePlace::Project) => !self.working_folder().exists(),
            Ok(StatePlace::File(path)) => !path.exists(),
            Ok(StatePlace::Server(_)) => false,
            // Only some environments' states may be within reach here.
            Err(_) => true,
        };
        if is_absent {
            return Ok(Vec::new());
        }
        self.register()?.added_environments()
    }

    pub(in crate::project) fn forget_environment(&self, name: &str) -> Result<()> {
        let is_added = self.added_environments()?.iter().any(|(added, _)| added == name);
        if is_added { self.register()?.remove_environment(name) } else { Ok(()) }
    }

    fn listed_environments(&self) -> Result<Vec<ListedEnvironment>> {
        let others = self.environments.iter().map(String::as_str).filter(|name| *name != DEFAULT_ENVIRONMENT);
        let written = [DEFAULT_ENVIRONMENT].into_iter().chain(others).map(|name| (name.to_owned(), None));
        let added = self.added_environments()?.into_iter().filter(|(name, _)| !self.environments.contains(name));
        let all = written.chain(added.map(|(name, like)| (name, Some(like))));
        Ok(all.map(|(name, like)| ListedEnvironment { name, is_added: like.is_some(), like }).collect())
    }
}

impl Project {
    /// The default one, those of the file, and those that were added.
    pub fn listed_environments(folder: &Path) -> Result<Vec<ListedEnvironment>> {
        ProjectFile::common(folder)?.listed_environments()
    }

    /// Their names.
    pub fn environments(folder: &Path) -> Result<Vec<String>> {
        Ok(Self::listed_environments(folder)?.into_iter().map(|own| own.name).collect())
    }

    /// It has the settings of `like`, an environment of the file, but a key, secrets and a store of its own.
    pub fn add_environment(folder: &Path, name: &str, like: Option<&str>) -> Result<ListedEnvironment> {
        // As `${run:env}` it becomes part of paths and addresses.
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !is_plain || !name.starts_with(char::is_alphanumeric) || name.len() > LONGEST_NAME {
            let rule =
                format!("an environment's name has up to {LONGEST_NAME} letters from a to z, digits, `_` and `-`");
            return Err(Error::usage(rule).hint("start it with a letter or a digit, as in acme or north-2"));
        }
        let (file, like) = (ProjectFile::common(folder)?, like.unwrap_or(DEFAULT_ENVIRONMENT));
        let listed = file.listed_environments()?;
        let written: Vec<&String> = listed.iter().filter(|own| !own.is_added).map(|own| &own.name).collect();
        if !written.iter().any(|own| *own == like) {
            return Err(Error::usage(format!("the project file has no environment {like:?} for it to be like"))
                .hint(names::suggest(like, &written)));
        }
        if listed.len() >= written.len() + MOST_ADDED {
            return Err(Error::usage(format!("{MOST_ADDED} environments have been added, which is the limit")));
        }
        if listed.iter().any(|own| own.name.eq_ignore_ascii_case(name))
            || !file.register()?.add_environment(name, like)?
        {
            return Err(Error::new(Kind::Superseded, format!("an environment is called {name} already")));
        }
        Ok(ListedEnvironment { name: name.to_owned(), is_added: true, like: Some(like.to_owned()) })
    }
}
