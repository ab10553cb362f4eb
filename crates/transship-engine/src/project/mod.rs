//! The project file: from its connections, pipelines and one environment to steps.

mod compose;
mod copy;
mod data;
mod file;
mod pipeline;
mod rejects;
mod resolve;
mod schema;

use std::path::Path;
use std::sync::Arc;

pub use copy::Surroundings;
pub use data::{LoggedChange, Selection, StreamState};
pub use pipeline::{PastRun, RunOptions};
pub use rejects::{ListedReject, Rejects, RejectsOfStream};
pub use schema::schema;
use serde::Serialize;
use transship_core::{Error, Notice, Result};
use transship_store::{Keys, State};

use self::file::{FILE, ProjectFile};
use self::resolve::Resolved;
use crate::home::Home;
use crate::settings::Scope;
use crate::settings::node::Value;
use crate::{Discovered, Engine};

pub const DEFAULT_ENVIRONMENT: &str = "default";

/// A project, as one environment sees it.
pub struct Project {
    file: ProjectFile,
    keys: Arc<Keys>,
    state: Arc<State>,
}

/// One option's value as it is written, so with no secret filled in, and where it comes from.
#[derive(Debug, Serialize)]
pub struct Explained {
    pub option: String,
    pub value: String,
    pub origin: String,
}

impl Project {
    pub fn exists(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    pub fn open(folder: &Path, environment: &str) -> Result<Self> {
        Self::of(ProjectFile::read(folder, environment)?)
    }

    fn of(file: ProjectFile) -> Result<Self> {
        let keys = Arc::new(Keys::from_environment()?);
        let state = Arc::new(State::open(&file.folder.join(".transship"), &file.environment, keys.clone())?);
        Ok(Self { file, keys, state })
    }

    /// Sets a variable above all that the file says.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.file.variables.insert(name.to_owned(), Value::Text(value.to_owned()).into());
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Says that a master key was made, if one was.
    pub fn key_notice(&self) -> Option<Notice> {
        self.keys.notice()
    }

    fn home(&self) -> Home {
        Home { keys: self.keys.clone(), state: Some(self.state.clone()) }
    }

    fn scope(&self) -> Scope<'_> {
        Scope::of_project(self.file.variables.clone(), &self.state, &self.file.environment)
    }

    /// Lists the streams of a connection, given by its name, URL or path.
    pub fn discover(&self, engine: &Engine, name: &str) -> Result<Vec<Discovered>> {
        let mut scope = self.scope();
        let found = self
            .named_connection(name, &mut scope)
            .and_then(|connection| engine.discover_in(&connection, &self.home()));
        let mask = |error: Error| error.rewritten(|text| scope.mask(text));
        Ok(found
            .map_err(mask)?
            .into_iter()
            .map(|stream| Discovered { error: stream.error.map(mask), ..stream })
            .collect())
    }

    /// Checks every step without touching any connection, and says where each option comes from.
    pub fn check(&self) -> Result<Vec<Explained>> {
        let (mut scope, mut explained) = (self.scope(), Vec::new());
        let mut check = || {
            self.file.connections.iter().try_for_each(|(name, node)| self.file.check_connection(name, node))?;
            for (pipeline, name, node) in self.file.steps() {
                let Some(Resolved { composed, .. }) = self.step(node, &mut scope)? else { continue };
                let explain = |(option, value, origin): (String, &str, &transship_core::Place)| {
                    let value = if option.ends_with(".password") && !value.starts_with("${") {
                        "***".to_owned()
                    } else {
                        transship_core::without_passwords(value)
                    };
                    Explained { option, value, origin: origin.to_string() }
                };
                explained.extend(composed.leaves(&format!("{pipeline}.{name}")).into_iter().map(explain));
            }
            Ok(())
        };
        check().map_err(|error: Error| error.rewritten(|text| scope.mask(text))).map(|()| explained)
    }
}
