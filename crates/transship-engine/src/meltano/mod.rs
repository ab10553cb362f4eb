//! Converts a Meltano project.

mod files;
mod pipelines;
mod plugin;
mod print;
mod select;
mod state;
mod values;

use std::collections::HashSet;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use transship_core::{Error, Notice, Result, Secret};

use self::files::Meltano;
use self::pipelines::Route;
use self::plugin::{EXTRACTORS, LOADERS};
use self::state::States;
use self::values::Values;
use crate::settings::node::{Map, Node, Value};
use crate::{DEFAULT_ENVIRONMENT, Project, Surroundings};

/// What could not be converted. Each is said once, however many environments meet it.
type Gaps = IndexSet<String>;

pub struct Converted {
    /// Each file's path in the project, and its text.
    pub files: Vec<(String, String)>,
    stages: IndexMap<String, Stage>,
    states: States,
    gaps: Gaps,
}

/// The project as one environment has it.
struct Stage {
    /// Meltano's name for the environment.
    origin: Option<String>,
    suffix: Option<String>,
    connections: Map,
    routes: Vec<Route>,
    /// Each route's step, without its streams.
    steps: Vec<Map>,
    /// By extractor.
    streams: Map,
    /// The state that an extractor is told to start from.
    state_files: IndexMap<String, String>,
    secrets: IndexMap<String, Secret>,
    /// Those that its values refer to.
    variables: HashSet<String>,
}

/// `manifest` is a meltano.yml or its folder, and `folder` is the new project's.
pub fn convert(manifest: &Path, folder: &Path) -> Result<Converted> {
    let (meltano, mut gaps) = (Meltano::read(manifest, folder)?, Gaps::new());
    if meltano.plugins(EXTRACTORS).is_empty() && meltano.plugins(LOADERS).is_empty() {
        return Err(Error::usage(format!("{} has no extractors or loaders", manifest.display())));
    }
    meltano.note_gaps(&mut gaps);
    let states = States::read(&meltano, &mut gaps)?;
    let (routes, schedules) = pipelines::routes(&meltano, &states, &mut gaps);
    let named = list(&meltano.manifest, "environments").iter().filter_map(|one| text(one, "name"));
    let usual = (DEFAULT_ENVIRONMENT, text(&meltano.manifest, "default_environment"));
    let mut stages = IndexMap::new();
    for (name, origin) in [usual].into_iter().chain(named.map(|name| (name, Some(name)))) {
        stages.insert(name.to_owned(), Stage::new(&meltano, origin, &routes, &mut gaps)?);
    }
    // Meltano hands all of `.env` to every plugin.
    let is_used =
        |name: &String| name.starts_with("MELTANO_") || stages.values().any(|own| own.variables.contains(name));
    let unused = meltano.dotenv.keys().filter(|name| !is_used(name));
    gaps.extend(unused.map(|name| format!("{name} in .env; if a program needs it, add it to that one's `env`")));
    let mut files = Vec::new();
    let mut trees = stages.iter().map(|(name, stage)| (name, stage.tree(name, &stages, &schedules, &mut files)));
    let base = trees.next().map(|(_, tree)| tree).unwrap_or_default();
    let own = trees.map(|(name, tree)| (name.clone(), difference(&base, &tree).unwrap_or_else(|| map(Map::new()))));
    let environments = Some(own.collect::<Map>()).filter(|own| !own.is_empty());
    let project = environments.into_iter().fold(base, |base, own| base.merge(map(own).under("environments")));
    files.push(("transship.yaml".to_owned(), print::yaml(&project)));
    Ok(Converted { files, stages, states, gaps })
}

impl Stage {
    fn new(meltano: &Meltano, origin: Option<&str>, routes: &[Route], gaps: &mut Gaps) -> Result<Self> {
        let mut values = Values::new(meltano, origin, gaps);
        let (extractors, loaders) = (values.plugins(EXTRACTORS)?, values.plugins(LOADERS)?);
        let mut connections = Map::new();
        // All config comes first, since that shows which variables hold secrets.
        let configs: Vec<Node> =
            extractors.values().chain(loaders.values()).map(|own| values.config(own, None)).collect();
        for ((name, plugin), config) in extractors.iter().chain(&loaders).zip(configs) {
            connections.insert(name.clone(), values.connection(plugin, config));
        }
        let chosen = extractors.iter().map(|(name, plugin)| (name, select::streams(plugin, values.gaps)));
        let chosen: IndexMap<&String, Option<Node>> = chosen.collect();
        let step = |route: &Route| {
            let mut step = Map::from([("from".to_owned(), string(&route.extractor))]);
            let to = match route.loader.as_ref().and_then(|name| loaders.get(name)) {
                Some(loader) => values.destination(loader, extractors.get(&route.extractor)),
                None => string(&format!("out/{}/", route.extractor)),
            };
            step.insert("to".to_owned(), to);
            if route.is_mapped || chosen.get(&route.extractor).is_some_and(Option::is_none) {
                step.shift_insert(0, "when".to_owned(), "false".into());
            }
            step
        };
        let steps = routes.iter().map(step).collect();
        let state_file =
            |(name, own): (&String, &plugin::Plugin)| Some((name.clone(), text(&own.node, "state")?.to_owned()));
        Ok(Self {
            origin: origin.map(str::to_owned),
            suffix: values.environment.and_then(|own| text(own, "state_id_suffix")).map(|own| values.expanded(own)),
            connections,
            routes: routes.to_vec(),
            steps,
            streams: chosen.into_iter().map(|(name, streams)| (name.clone(), streams.unwrap_or_default())).collect(),
            state_files: extractors.iter().filter_map(state_file).collect(),
            secrets: values.secrets,
            variables: values.used,
        })
    }

    /// An environment cannot take an entry out of `streams`, so a selection that varies gets a file for each.
    fn tree(
        &self,
        name: &str,
        all: &IndexMap<String, Stage>,
        schedules: &Map,
        files: &mut Vec<(String, String)>,
    ) -> Node {
        let mut pipelines = map(Map::new());
        for (route, step) in self.routes.iter().zip(&self.steps) {
            let streams_of =
                |stage: &Stage| stage.streams.get(&route.extractor).cloned().unwrap_or_default().under("streams");
            let (mut own, text) = (streams_of(self), print::yaml(&streams_of(self)));
            if all.values().any(|other| print::yaml(&streams_of(other)) != text) {
                let file = format!("streams/{}.yaml", format!("{}.{name}", route.extractor).replace('/', "-"));
                own = string(&file).under("use");
                files.retain(|(known, _)| *known != file);
                files.push((file, text));
            }
            let step = without_nulls(map(step.clone()).merge(own));
            let schedule = schedules.get(&route.pipeline).cloned().unwrap_or_else(|| map(Map::new()));
            pipelines =
                pipelines.merge(schedule.merge(step.under(&route.step()).under("steps")).under(&route.pipeline));
        }
        map(self.connections.clone()).under("connections").merge(pipelines.under("pipelines"))
    }
}

impl Converted {
    /// Puts the secrets and bookmarks into the state of the project, whose files must be written by now.
    pub fn take_over(mut self, folder: &Path) -> Result<Vec<Notice>> {
        let (mut notices, mut unused) = (Vec::new(), self.states.ids().cloned().collect::<IndexSet<_>>());
        for (name, stage) in &self.stages {
            let mut bookmarks = Vec::new();
            for route in &stage.routes {
                let Some((id, state)) = self.states.of(route, stage, &mut self.gaps) else { continue };
                unused.shift_remove(&id);
                bookmarks.push((route, id, state));
            }
            if stage.secrets.is_empty() && bookmarks.is_empty() {
                continue;
            }
            let project = Project::open(&Surroundings { folder, environment: name, variables: &[] })?;
            stage.secrets.iter().try_for_each(|(name, value)| project.state().set_secret(name, value))?;
            if !stage.secrets.is_empty() {
                let names: Vec<&String> = stage.secrets.keys().collect();
                notices.push(
                    Notice::note(format!("kept as secrets: {}", transship_core::names::listed(&names))).about(name),
                );
            }
            for (route, id, state) in bookmarks {
                project.seed_bookmark(&route.pipeline, &route.step(), &state)?;
                let message = format!("{}.{} goes on from the state {id}", route.pipeline, route.step());
                notices.push(Notice::note(message).about(name));
            }
            notices.extend(project.key_notice());
        }
        self.gaps.extend(unused.iter().map(|id| format!("the state {id}, which belongs to no step")));
        notices.extend(self.gaps.iter().map(|gap| Notice::warning(format!("not converted: {gap}"))));
        Ok(notices)
    }
}

/// What must be laid over `base` to give `wanted`.
fn difference(base: &Node, wanted: &Node) -> Option<Node> {
    let (Value::Map(before), Value::Map(after)) = (&base.value, &wanted.value) else {
        return (print::yaml(base) != print::yaml(wanted)).then(|| wanted.clone());
    };
    let changed = after.iter().filter_map(|(key, node)| {
        Some((key.clone(), before.get(key).map_or_else(|| Some(node.clone()), |own| difference(own, node))?))
    });
    let cleared = before.keys().filter(|key| !after.contains_key(*key)).map(|key| (key.clone(), Node::default()));
    Some(changed.chain(cleared).collect::<Map>()).filter(|entries| !entries.is_empty()).map(map)
}

fn without_nulls(mut node: Node) -> Node {
    if let Value::Map(entries) = &mut node.value {
        entries.retain(|_, own| !own.is_null());
    }
    node
}

fn map(entries: Map) -> Node {
    Value::Map(entries).into()
}

/// A text that is never read as a number.
fn string(text: &str) -> Node {
    Node { is_string: true, ..text.into() }
}

fn text<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.get(key)?.text(key).ok()
}

/// A single value counts as a list of one.
fn items(node: &Node) -> &[Node] {
    match &node.value {
        Value::List(items) => items,
        Value::Null => &[],
        _ => std::slice::from_ref(node),
    }
}

fn list<'a>(node: &'a Node, key: &str) -> &'a [Node] {
    node.get(key).map_or(&[], items)
}

fn texts<'a>(node: &'a Node, key: &str) -> Vec<&'a str> {
    list(node, key).iter().filter_map(|item| item.text(key).ok()).collect()
}

fn entries(node: &Node, key: &str) -> Map {
    node.get(key).and_then(|own| own.entries(key).ok()).unwrap_or_default()
}

fn named<'a>(all: &'a [Node], name: &str) -> Option<&'a Node> {
    all.iter().find(|one| text(one, "name") == Some(name))
}

/// Cuts at each dot that has no backslash before it.
fn dotted(key: &str) -> Vec<String> {
    key.replace(r"\.", "\0").split('.').map(|part| part.replace('\0', ".")).collect()
}
