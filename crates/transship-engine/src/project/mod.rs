//! The project file: from its connections, pipelines and one environment to steps.

mod compose;
mod pipeline;
mod schema;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use pipeline::{PastRun, RunOptions};
pub use schema::schema;
use serde::Serialize;
use transship_core::{Error, Notice, Result, names};
use transship_store::{Keys, State};

use crate::home::Home;
use crate::settings::node::{Map, Node, Value};
use crate::settings::{self, Scope, yaml};
use crate::{Connection, Discovered, Engine, Step};

const FILE: &str = "transship.yaml";
pub const DEFAULT_ENVIRONMENT: &str = "default";

/// A project, as one environment sees it.
pub struct Project {
    folder: PathBuf,
    environment: String,
    variables: Map,
    connections: Map,
    /// Each pipeline's steps.
    pipelines: indexmap::IndexMap<String, Map>,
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

struct Resolved {
    /// With its references not yet filled in.
    composed: Node,
    step: Step,
    /// What it reads and writes, in words that do not depend on where the command is run.
    places: [String; 2],
}

impl Project {
    pub fn exists(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    pub fn open(folder: &Path, environment: &str) -> Result<Self> {
        let folder = folder.strip_prefix(".").unwrap_or(folder);
        if !Self::exists(folder) {
            return Err(Error::usage(format!("{} does not exist", folder.join(FILE).display()))
                .hint("go to the project's folder, or name it with `--project`"));
        }
        let [vars, connections, pipelines, environments] = yaml::read(&folder.join(FILE))?
            .fields("the project", ["vars", "connections", "pipelines", "environments"])?;
        let mut sections = [vars, connections, pipelines];
        let environments = environments.entries("environments")?;
        for (name, overrides) in &environments {
            let overrides = overrides.fields("an environment", ["vars", "connections", "pipelines"])?;
            for (section, over) in sections
                .iter_mut()
                .zip(overrides)
                .filter(|(_, over)| name == environment && !matches!(over.value, Value::Null))
            {
                *section = std::mem::take(section).merge(over);
            }
        }
        if environment != DEFAULT_ENVIRONMENT && !environments.contains_key(environment) {
            let known: Vec<&String> = environments.keys().collect();
            return Err(Error::usage(format!("there is no environment {environment:?}"))
                .hint(names::suggest(environment, &known)));
        }
        let [vars, connections, pipelines] = sections;
        let steps = |(name, pipeline): (String, Node)| {
            let [steps] = pipeline.fields("a pipeline", ["steps"])?;
            Ok((name, steps.entries("steps")?))
        };
        let kept =
            pipelines.entries("pipelines")?.into_iter().filter(|(_, pipeline)| !matches!(pipeline.value, Value::Null));
        let (variables, connections, pipelines) =
            (vars.entries("vars")?, connections.entries("connections")?, kept.map(steps).collect::<Result<_>>()?);
        let keys = Arc::new(Keys::from_environment()?);
        let state = Arc::new(State::open(&folder.join(".transship"), environment, keys.clone())?);
        Ok(Self {
            folder: folder.to_owned(),
            environment: environment.to_owned(),
            variables,
            connections,
            pipelines,
            keys,
            state,
        })
    }

    /// Sets a variable above all that the file says.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.variables.insert(name.to_owned(), Value::Text(value.to_owned()).into());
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
        Scope::of_project(self.variables.clone(), &self.state, &self.environment)
    }

    /// `None` if `when` turns the step off.
    fn step(&self, node: &Node, scope: &mut Scope) -> Result<Option<Resolved>> {
        let Some(composed) = self.compose(node, scope)? else { return Ok(None) };
        let mut step = settings::step(scope.fill(&composed)?)?;
        let place = |connection: &mut Connection| {
            let label = transship_connectors::find(connection).and_then(|connector| connector.label(connection));
            connection.resolve_path(&self.folder);
            label.map_err(|error| error.at(node.origin.clone()))
        };
        let places = [place(&mut step.from)?, place(&mut step.to)?];
        Ok(Some(Resolved { composed, step, places }))
    }

    /// Lists the streams of a connection, given by its name, URL or path.
    pub fn discover(&self, engine: &Engine, name: &str) -> Result<Vec<Discovered>> {
        let mut scope = self.scope();
        let mut discover = || {
            let composed = self.connection(&Value::Text(name.to_owned()).into(), 0)?;
            let mut connection: Connection = settings::from_node(&scope.fill(&composed)?, name, &[])?;
            connection.resolve_path(&self.folder);
            engine.discover_in(&connection, &self.home())
        };
        let found = discover();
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
            self.connections.iter().try_for_each(|(name, node)| self.check_connection(name, node))?;
            for (pipeline, steps) in &self.pipelines {
                for (name, node) in steps {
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
            }
            Ok(())
        };
        check().map_err(|error: Error| error.rewritten(|text| scope.mask(text))).map(|()| explained)
    }
}
