//! What `transship.yaml` says, with one environment laid over it. Reading it touches no state and no connection.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use transship_core::{Error, Result, names};

use super::DEFAULT_ENVIRONMENT;
use crate::settings::node::{Map, Node};
use crate::settings::yaml;

pub const FILE: &str = "transship.yaml";

/// What an environment may set anew.
const SECTIONS: [&str; 3] = ["vars", "connections", "pipelines"];

#[derive(Clone)]
pub struct ProjectFile {
    pub folder: PathBuf,
    pub environment: String,
    pub variables: Map,
    pub connections: Map,
    pub pipelines: IndexMap<String, Pipeline>,
}

#[derive(Clone)]
pub struct Pipeline {
    pub steps: Map,
}

impl ProjectFile {
    pub fn read(folder: &Path, environment: &str) -> Result<Self> {
        let folder = folder.strip_prefix(".").unwrap_or(folder);
        if !folder.join(FILE).exists() {
            return Err(Error::usage(format!("{} does not exist", folder.join(FILE).display()))
                .hint("go to the project's folder, or name it with `--project`"));
        }
        let mut root = yaml::read(&folder.join(FILE))?;
        root.allow_only("the project", &[&SECTIONS[..], &["environments"]].concat())?;
        let environments = root.take("environments").unwrap_or_default().entries("environments")?;
        environments.values().try_for_each(|overrides| overrides.allow_only("an environment", &SECTIONS))?;
        if environment != DEFAULT_ENVIRONMENT && !environments.contains_key(environment) {
            let known: Vec<&String> = environments.keys().collect();
            return Err(Error::usage(format!("there is no environment {environment:?}"))
                .hint(names::suggest(environment, &known)));
        }
        let mut own = environments.get(environment).cloned().unwrap_or_default();
        let mut section = |key: &str| {
            let layers = [root.take(key), own.take(key)].into_iter().flatten();
            layers.reduce(Node::merge).unwrap_or_default().entries(key)
        };
        let pipeline = |(name, pipeline): (String, Node)| {
            let [steps] = pipeline.fields("a pipeline", ["steps"])?;
            Ok((name, Pipeline { steps: steps.entries("steps")? }))
        };
        let pipelines = section("pipelines")?.into_iter().filter(|(_, pipeline)| !pipeline.is_null());
        Ok(Self {
            folder: folder.to_owned(),
            environment: environment.to_owned(),
            pipelines: pipelines.map(pipeline).collect::<Result<_>>()?,
            variables: section("vars")?,
            connections: section("connections")?,
        })
    }

    pub fn has_connection(&self, name: &str) -> bool {
        self.connections.get(name).is_some_and(|named| !named.is_null())
    }

    /// The name may be left out if there is only one.
    pub fn pipeline(&self, name: Option<&str>) -> Result<(&String, &Pipeline)> {
        let known: Vec<&String> = self.pipelines.keys().collect();
        match (name, self.pipelines.first()) {
            (None, Some(only)) if known.len() == 1 => Ok(only),
            (None, _) => Err(Error::usage("name the pipeline to run").hint(names::suggest("", &known))),
            (Some(name), _) => self.pipelines.get_key_value(name).ok_or_else(|| {
                Error::usage(format!("there is no pipeline {name:?}")).hint(names::suggest(name, &known))
            }),
        }
    }

    /// Each step with its pipeline's name and its own.
    pub fn steps(&self) -> impl Iterator<Item = (&str, &str, &Node)> {
        self.pipelines.iter().flat_map(|(pipeline, Pipeline { steps, .. })| {
            steps.iter().map(move |(name, node)| (pipeline.as_str(), name.as_str(), node))
        })
    }

    /// The step called `STEP`, `PIPELINE.STEP` or `PIPELINE/STEP`.
    pub fn step(&self, wanted: &str) -> Result<(&str, &str, &Node)> {
        let full_name = |(pipeline, name, _): (&str, &str, &Node)| format!("{pipeline}.{name}");
        let is_wanted = |step @ (pipeline, name, _): &(&str, &str, &Node)| {
            [(*name).to_owned(), full_name(*step), format!("{pipeline}/{name}")].iter().any(|form| form == wanted)
        };
        match self.steps().filter(is_wanted).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] => {
                let known: Vec<&str> = self.steps().map(|(_, name, _)| name).collect();
                Err(Error::usage(format!("there is no step {wanted:?}")).hint(names::suggest(wanted, &known)))
            }
            ref several => {
                let choices: Vec<String> = several.iter().copied().map(full_name).collect();
                Err(Error::usage(format!("several pipelines have a step {wanted:?}"))
                    .hint(format!("choose from: {}", names::listed(&choices))))
            }
        }
    }
}
