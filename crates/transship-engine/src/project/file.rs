//! What `transship.yaml` says, with one environment laid over it. Reading it touches no state and no connection.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use transship_core::{Error, Place, Result, names};

use super::mappings::{ALLOWED_FROM, Section};
use super::{DEFAULT_ENVIRONMENT, Surroundings};
use crate::settings::node::{Map, Node, Value};
use crate::settings::yaml;

pub const FILE: &str = "transship.yaml";

/// What an environment may set anew.
const SECTIONS: [&str; 11] = [
    "vars",
    "vars_from",
    "connections",
    "mappings",
    "pipelines",
    "state",
    "master_key",
    "secrets",
    "vault",
    "cluster",
    "server",
];

const ALLOWING: [&str; 2] = ["allowed", ALLOWED_FROM];

#[derive(Clone)]
pub struct ProjectFile {
    pub folder: PathBuf,
    pub environment: String,
    /// The names of all that the file has.
    pub environments: Vec<String>,
    pub variables: Map,
    /// The variables from `--var` and the environment, which come before `vars_from`.
    pub pinned: HashSet<String>,
    /// The variables from `--var`, in which no reference is filled in.
    pub given: HashSet<String>,
    pub vars_from: Option<Node>,
    pub state: Option<Node>,
    pub master_key: Option<Node>,
    pub secrets: Option<Node>,
    pub vault: Option<Node>,
    pub cluster: Option<Node>,
    pub server: Option<Node>,
    pub connections: Map,
    pub mappings: Section,
    pub pipelines: IndexMap<String, Pipeline>,
    /// The whole file, with all its environments.
    pub written: Node,
}

#[derive(Clone)]
pub struct Pipeline {
    pub steps: Map,
    pub notify: Node,
    pub schedule: Node,
}

impl Pipeline {
    pub fn require_steps(&self, name: &str, steps: &[String]) -> Result<()> {
        steps.iter().find(|step| !self.steps.contains_key(*step)).map_or(Ok(()), |step| {
            Err(Error::usage(format!("{name} has no step {step:?}"))
                .hint(names::suggest(step, &self.steps.keys().collect::<Vec<_>>())))
        })
    }
}

pub fn pipeline_parts(pipeline: &Node) -> Result<[Node; 3]> {
    let [steps, notify, schedule] = pipeline.fields("a pipeline", ["steps", "notify", "schedule"])?;
    let schedule = super::schedule::spelt_out(schedule);
    super::schedule::check(&schedule).map(|()| [steps, notify, schedule])
}

/// Where an environment adds options to a connection that is a plain text, that text becomes their base.
fn make_room(base: &mut Node, over: &Node, path: &[&str]) {
    let is_connection = matches!(
        path,
        ["vars_from" | "state"]
            | ["mappings", "file"]
            | ["connections", _]
            | ["pipelines", _, "steps", _, "from" | "to"]
    );
    match (&mut base.value, &over.value) {
        (Value::Text(_), Value::Map(_)) if matches!(path, ["pipelines", _, "schedule"]) => {
            *base = super::schedule::spelt_out(base.clone());
        }
        // What one customer allows is not added to what another does.
        (Value::Map(own), Value::Map(more))
            if matches!(path, ["mappings", "lists", _]) && ALLOWING.iter().any(|key| more.contains_key(*key)) =>
        {
            own.retain(|key, _| !ALLOWING.contains(&key.as_str()));
        }
        (Value::Map(own), Value::Map(more)) => {
            for (key, over) in more {
                own.get_mut(key).into_iter().for_each(|base| make_room(base, over, &[path, &[key]].concat()));
            }
        }
        (Value::Text(_), Value::Map(more)) if is_connection && !more.contains_key("url") => {
            base.value = base.clone().under("use").value;
        }
        _ => {}
    }
}

impl ProjectFile {
    pub fn path(folder: &Path) -> PathBuf {
        folder.strip_prefix(".").unwrap_or(folder).join(FILE)
    }

    pub fn read(around: &Surroundings) -> Result<Self> {
        let path = Self::path(around.folder);
        if !path.exists() {
            let hint = if path.with_extension("yml").exists() {
                "rename transship.yml to that"
            } else {
                "go to the project's folder, or name that folder with `--project`"
            };
            return Err(Error::usage(format!("{} does not exist", path.display())).hint(hint));
        }
        Self::of(yaml::read(&path)?, around)
    }

    pub fn of(mut root: Node, &Surroundings { folder, environment, variables }: &Surroundings) -> Result<Self> {
        root.allow_only("the project", &[&SECTIONS[..], &["environments"]].concat())?;
        let written = root.clone();
        let environments = root.take("environments").unwrap_or_default().entries("environments")?;
        environments.values().try_for_each(|overrides| overrides.allow_only("an environment", &SECTIONS))?;
        if environment != DEFAULT_ENVIRONMENT && !environments.contains_key(environment) {
            return Self::of_added(written, &Surroundings { folder, environment, variables });
        }
        let own = environments.get(environment).cloned().unwrap_or_default();
        make_room(&mut root, &own, &[]);
        let layers =
            |key: &str| [&root, &own].into_iter().filter_map(|layer| layer.get(key).cloned()).collect::<Vec<_>>();
        let names = |key: &str| {
            layers(key)
                .into_iter()
                .filter(|layer| !layer.is_null())
                .reduce(Node::merge)
                .unwrap_or_default()
                .entries(key)
        };
        let options = |key: &str| layers(key).into_iter().reduce(Node::merge).filter(|node| !node.is_null());
        let pipeline = |(name, pipeline): (String, Node)| {
            let [steps, notify, schedule] = pipeline_parts(&pipeline)?;
            Ok((name, Pipeline { steps: steps.entries("steps")?, notify, schedule }))
        };
        let pipelines = names("pipelines")?.into_iter().filter(|(_, pipeline)| !pipeline.is_null());
        let mut file = Self {
            folder: folder.strip_prefix(".").unwrap_or(folder).to_owned(),
            environment: environment.to_owned(),
            environments: environments.keys().cloned().collect(),
            variables: names("vars")?,
            pinned: own.get("vars").cloned().unwrap_or_default().entries("vars")?.into_keys().collect(),
            given: HashSet::new(),
            written,
            vars_from: options("vars_from"),
            // Its options belong to one service, so an environment's are not mixed with the project's.
            master_key: layers("master_key").pop().filter(|node| !node.is_null()),
            state: options("state"),
            secrets: options("secrets"),
            vault: options("vault"),
            cluster: super::remote::overlay(layers("cluster")),
            server: options("server"),
            connections: names("connections")?,
            mappings: Section::of(&options("mappings").unwrap_or_default())?,
            pipelines: pipelines.map(pipeline).collect::<Result<_>>()?,
        };
        file.set_variables(variables);
        Ok(file)
    }

    /// What the file says for another environment. One that has left the file has what it says for all.
    pub fn in_environment(&self, environment: &str, variables: &[(String, String)]) -> Result<Self> {
        let read = |environment: &str| {
            Self::of(self.written.clone(), &Surroundings { folder: &self.folder, environment, variables })
        };
        let own = read(environment)
            .or_else(|error| if error.is_absent() { read(DEFAULT_ENVIRONMENT) } else { Err(error) })?;
        Ok(Self { environment: environment.to_owned(), ..own })
    }

    /// Sets variables above all that the file says.
    pub fn set_variables(&mut self, variables: &[(String, String)]) {
        for (name, value) in variables {
            self.variables.insert(name.clone(), Node { origin: Place::source("--var"), ..value.as_str().into() });
            self.pinned.insert(name.clone());
            self.given.insert(name.clone());
        }
    }

    pub fn working_folder(&self) -> PathBuf {
        self.folder.join(".transship")
    }

    pub fn has_connection(&self, name: &str) -> bool {
        self.connections.get(name).is_some_and(|named| !named.is_null())
    }

    /// The name may be left out if there is only one.
    pub fn pipeline(&self, name: Option<&str>) -> Result<(&String, &Pipeline)> {
        let known: Vec<&String> = self.pipelines.keys().collect();
        match (name, self.pipelines.first()) {
            (None, Some(only)) if known.len() == 1 => Ok(only),
            (None, None) => Err(Error::usage("the project has no pipelines").hint("add one under `pipelines`")),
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
