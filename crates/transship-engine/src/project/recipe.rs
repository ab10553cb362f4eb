//! A step as it is written, with its references not filled in, from which an executor makes the same step.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Result, id};
use transship_store::{Keys, State, StatePlace};

use super::credentials;
use super::file::ProjectFile;
use super::resolve::{mentions, naming_texts};
use super::values::{Fetching, Values};
use super::{DEFAULT_ENVIRONMENT, Surroundings};
use crate::Step;
use crate::home::Home;
use crate::settings::node::{Node, Value};
use crate::settings::{self, Scope, Variable, cascade, variables_in};

/// Variables refer to each other no deeper.
const MOST_DEPTH: usize = 8;
/// Below these keys, anything may be a credential.
const PRIVATE_KEYS: [&str; 6] = ["auth", "headers", "config", "env", "command", "passphrase"];
/// Their references need not give the same everywhere. That all machines mean one place is checked there.
const PLACING_KEYS: [&str; 9] =
    ["url", "endpoint", "region", "hadoop_conf", "hadoop", "kerberos", "tls", "key_file", "known_hosts"];

/// A [`Node`] that keeps what its texts mean when it is serialised.
#[derive(Clone, Default, Serialize, Deserialize)]
enum Written {
    #[default]
    Null,
    Text(String, bool),
    List(Vec<Written>),
    Map(IndexMap<String, Written>),
}

impl Written {
    /// `text` gives each text's replacement, or leaves it out. It is told the path there.
    fn rewriting(node: &Node, path: &str, text: &dyn Fn(&str, &str) -> Option<String>) -> Self {
        let entry = |(key, own): (&String, _)| (key.clone(), Self::rewriting(own, &format!("{path}.{key}"), text));
        match &node.value {
            Value::Null => Self::Null,
            Value::Text(own) => text(path, own).map_or(Self::Null, |own| Self::Text(own, node.is_string)),
            Value::List(items) => Self::List(items.iter().map(|item| Self::rewriting(item, path, text)).collect()),
            Value::Map(map) => Self::Map(map.iter().map(entry).collect()),
        }
    }

    fn of(node: &Node) -> Self {
        Self::rewriting(node, "", &|_, text| Some(text.to_owned()))
    }

    fn node(&self) -> Node {
        match self {
            Self::Null => Node::default(),
            Self::Text(text, is_string) => Node { is_string: *is_string, ..text.as_str().into() },
            Self::List(items) => Value::List(items.iter().map(Self::node).collect()).into(),
            Self::Map(map) => Value::Map(map.iter().map(|(key, own)| (key.clone(), own.node())).collect()).into(),
        }
    }
}

/// Where the master key and the secrets are kept. It has no credential, since it is never sealed.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeySettings {
    /// The project's, or else the coordinator's working folder.
    folder: PathBuf,
    environment: String,
    /// `master_key`, `secrets` and `vault`.
    sections: [Option<Written>; 3],
}

/// What an executor needs of the project's state.
#[derive(Serialize, Deserialize)]
pub enum StateNeed {
    Nothing,
    /// Only the secrets, which Vault keeps.
    Vault,
    /// The state whose data key gives this digest, and perhaps the store in the project's folder.
    Whole {
        proof: String,
        has_store: bool,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    step: Written,
    /// Those that its SQL may name.
    connections: IndexMap<String, Written>,
    state: Option<Written>,
    /// Each with whether it is data, in which no reference is filled in.
    variables: IndexMap<String, (Written, bool)>,
    is_of_project: bool,
    /// Where the paths of `from` and `to` start.
    bases: [PathBuf; 2],
    /// The working folder with its slash, if the coordinator's messages leave that out of the source's path.
    unsaid: Option<String>,
    /// Stands for the secrets and environment variables that shape rows, if any do.
    terms: Option<String>,
    uses_secrets: bool,
    pub why_sealed: Option<String>,
}

/// What the coordinator has made a step of.
pub struct Ingredients<'a> {
    pub file: Option<&'a ProjectFile>,
    /// With its connections resolved.
    pub written: &'a Node,
    /// For `from` and `to`, whether a path starts from the project's folder, and not from the working folder.
    pub is_placed: [bool; 2],
}

pub struct Cooked {
    pub step: Step,
    pub state: Option<Arc<State>>,
    /// The state's working folder, if the project's is not on this machine.
    pub scratch: Option<tempfile::TempDir>,
}

fn is_hidden(text: &str) -> bool {
    text.contains("${env:") || text.contains("${secret:")
}

fn is_reference(text: &str) -> bool {
    text.strip_suffix('}').is_some_and(|open| open.starts_with("${") && !open.contains('}')) && is_hidden(text)
}

fn has_key(path: &str, keys: &[&str]) -> bool {
    path.split(['.', '[']).any(|key| keys.contains(&key))
}

/// The parts of an option that are credentials. A column may be called anything.
fn credentials_in<'t>(path: &str, text: &'t str) -> Vec<&'t str> {
    match () {
        () if has_key(path, &["columns", "protect"]) => Vec::new(),
        () if has_key(path, &PRIVATE_KEYS) => vec![text],
        () => credentials::spans(path, text).into_iter().map(|span| &text[span]).collect(),
    }
}

fn has_typed_credential(path: &str, text: &str) -> bool {
    credentials_in(path, text).into_iter().any(|own| !own.is_empty() && !is_reference(own))
}

/// The text with its variables written out, but not what they refer to.
fn spelt_out(text: &str, variable: &dyn Fn(&str) -> Option<Node>) -> String {
    let mut text = text.to_owned();
    for _ in 0..MOST_DEPTH {
        let node = Node::from(text.as_str());
        for name in variables_in(&node) {
            let value = variable(name).and_then(|own| own.text(name).ok().map(str::to_owned));
            text = value.iter().fold(text, |text, value| text.replace(&format!("${{var:{name}}}"), value));
        }
    }
    text
}

fn proof(state: &State) -> Result<String> {
    Ok(id::digest(&hex::encode(&state.key_for("transship cluster state 1")?[..])))
}

impl StateNeed {
    /// Also makes the environment's data key, so that no executor does.
    pub fn whole(state: &State, has_store: bool) -> Result<Self> {
        Ok(Self::Whole { proof: proof(state)?, has_store })
    }
}

impl KeySettings {
    fn file(&self) -> Result<ProjectFile> {
        let around = Surroundings { folder: &self.folder, environment: DEFAULT_ENVIRONMENT, variables: &[] };
        let [master_key, secrets, vault] = self.sections.each_ref().map(|own| own.as_ref().map(Written::node));
        let blank = ProjectFile::of(Node::default(), &around)?;
        Ok(ProjectFile { environment: self.environment.clone(), master_key, secrets, vault, ..blank })
    }

    pub fn keys(&self) -> Result<Keys> {
        self.file()?.keys()
    }
}

impl Recipe {
    /// `scope` is that in which `step` was made.
    pub fn new(from: Ingredients, step: &Step, scope: &mut Scope) -> Result<(KeySettings, Self)> {
        let Ingredients { file, written, is_placed } = from;
        let here = std::env::current_dir().map_err(|cause| Error::io("find", "the working folder", cause))?;
        let folder = file.map_or(here.clone(), |file| here.join(&file.folder));
        let (sql, mut connections) = (naming_texts(written), IndexMap::new());
        for name in step.connections.keys().filter(|name| mentions(&sql, name)) {
            let node = file.map(|file| file.named(name)).transpose()?;
            connections.extend(node.map(|node| (name.clone(), Written::of(&node))));
        }
        let state = file.and_then(|file| Some(file.connection(file.state.as_ref()?, 0))).transpose()?;
        let used = scope.variables().clone();
        let variable = |name: &str| match used.get(name) {
            Some(Variable::Plain(node)) => Some((node.clone(), true)),
            Some(Variable::Written(node)) => Some((node.clone(), false)),
            _ => file.and_then(|file| Some((file.variables.get(name)?.clone(), file.given.contains(name)))),
        };
        let public = |path: &str, text: &str| {
            let text = spelt_out(text, &|name| variable(name).map(|(node, _)| node));
            (!has_typed_credential(path, &text)).then_some(text)
        };
        let sections = file.map_or([&None; 3], |file| [&file.master_key, &file.secrets, &file.vault]);
        let keys = KeySettings {
            environment: file.map_or(DEFAULT_ENVIRONMENT, |file| &file.environment).to_owned(),
            sections: sections.map(|own| own.as_ref().map(|node| Written::rewriting(node, "", &public))),
            folder: folder.clone(),
        };
        let unsaid = format!("{}{}", here.display(), std::path::MAIN_SEPARATOR);
        let mut recipe = Self {
            step: Written::of(written),
            connections,
            state: state.as_ref().map(Written::of),
            variables: IndexMap::new(),
            is_of_project: file.is_some(),
            bases: is_placed.map(|is_placed| if is_placed { folder.clone() } else { here.clone() }),
            unsaid: (here.parent().is_some() && !step.from.url.expose().contains(&unsaid)).then_some(unsaid),
            terms: None,
            uses_secrets: false,
            why_sealed: None,
        };
        let mut nodes: Vec<Node> = recipe.nodes().into_iter().map(|(_, node)| node).chain(state.clone()).collect();
        while let Some(node) = nodes.pop() {
            for (name, (own, is_data)) in
                variables_in(&node).into_iter().filter_map(|name| Some((name, variable(name)?)))
            {
                let is_new = recipe.variables.insert(name.to_owned(), (Written::of(&own), is_data)).is_none();
                nodes.extend((is_new && !is_data).then_some(own));
            }
        }
        let options = recipe.options(state.map(|node| ("state", node)));
        recipe.uses_secrets = options.iter().any(|(_, _, spelt)| spelt.contains("${secret:"));
        recipe.terms = recipe.terms(scope);
        let typed = options.iter().find(|(path, _, spelt)| has_typed_credential(path, spelt));
        let typed =
            typed.map(|(path, ..)| format!("`{path}` has a credential that is not `${{env:}}` or `${{secret:}}`"));
        let shapes = recipe.terms.as_ref().map(|_| "a secret or an environment variable shapes the rows".to_owned());
        Ok((keys, Self { why_sealed: typed.or(shapes), ..recipe }))
    }

    /// Each with the path that it stands under. Any connection has its credentials where a source has.
    fn nodes(&self) -> Vec<(&'static str, Node)> {
        [("", self.step.node())].into_iter().chain(self.connections.values().map(|own| ("from", own.node()))).collect()
    }

    /// Each option's path, its text, and that with the variables written out.
    fn options(&self, more: Option<(&'static str, Node)>) -> Vec<(String, String, String)> {
        let (nodes, variable) = (self.nodes(), |name: &str| self.variables.get(name).map(|(own, _)| own.node()));
        let leaves = nodes.iter().chain(&more).flat_map(|(path, node)| node.leaves(path));
        leaves.map(|(path, text, _)| (path, text.to_owned(), spelt_out(text, &variable))).collect()
    }

    fn terms(&self, scope: &mut Scope) -> Option<String> {
        let shapes = |(path, _, spelt): &(String, String, String)| {
            is_hidden(spelt) && !has_key(path, &PLACING_KEYS) && credentials_in(path, spelt).is_empty()
        };
        let filled = |(_, text, _): (String, String, String)| scope.survey("", &text.as_str().into());
        let values = self.options(None).into_iter().filter(shapes).flat_map(filled);
        let values: Vec<String> = values.map(|own| own.text).collect();
        (!values.is_empty()).then(|| id::digest(&format!("{values:?}")))
    }

    /// For a step that neither protects rows nor uses the store.
    pub fn secrets_need(&self, keys: &KeySettings, home: &Home) -> Result<StateNeed> {
        match (home.state.as_ref().filter(|_| self.uses_secrets), &keys.sections) {
            (None, _) => Ok(StateNeed::Nothing),
            (Some(_), [_, Some(_), _]) => Ok(StateNeed::Vault),
            (Some(state), _) => StateNeed::whole(state, false),
        }
    }

    /// A text of an executor's, with the paths as the coordinator has them.
    pub fn as_typed(&self, text: &str) -> String {
        self.unsaid.as_ref().map_or_else(|| text.to_owned(), |folder| text.replace(folder, ""))
    }

    /// On an executor, whose own environment fills in the references.
    pub fn cook(&self, (settings, keys): (&KeySettings, &Arc<Keys>), need: &StateNeed) -> Result<Cooked> {
        let file = ProjectFile {
            variables: self.variables.iter().map(|(name, (own, _))| (name.clone(), own.node())).collect(),
            given: self.variables.iter().filter(|(_, (_, is_data))| *is_data).map(|(name, _)| name.clone()).collect(),
            state: self.state.as_ref().map(Written::node),
            ..settings.file()?
        };
        let (state, scratch) = open_state(&file, keys, need)?;
        let values = || Values::new(&file, state.as_deref(), Fetching::Never);
        let mut scope = if self.is_of_project { Scope::of_project(values()) } else { Scope::default() };
        let step = self.step(&file.folder, &mut scope).map_err(|error| error.rewritten(|text| scope.mask(text)))?;
        drop(scope);
        Ok(Cooked { step, state, scratch })
    }

    fn step(&self, folder: &Path, scope: &mut Scope) -> Result<Step> {
        let mut step = settings::step(&self.step.node(), scope)?;
        [&mut step.from, &mut step.to].into_iter().zip(&self.bases).for_each(|(own, base)| own.resolve_path(base));
        for (name, written) in &self.connections {
            let mut connection = cascade::connection(&scope.fill(&written.node())?, name)?;
            connection.resolve_path(folder);
            step.connections.insert(name.clone(), connection);
        }
        if self.terms(scope) != self.terms {
            return Err(Error::usage(
                "a `${env:}` or `${secret:}` in the step has another value than on the coordinator",
            )
            .hint("give it the same value everywhere, or make it a `${var:}`, whose value is sent along"));
        }
        Ok(Step { mask: scope.masks(), ..step })
    }
}

type OpenState = (Option<Arc<State>>, Option<tempfile::TempDir>);

fn open_state(file: &ProjectFile, keys: &Arc<Keys>, need: &StateNeed) -> Result<OpenState> {
    let open = |place: &StatePlace, folder: &Path| State::open_at(place, folder, &file.environment, keys.clone());
    let in_scratch = |place: &StatePlace| {
        let scratch = tempfile::tempdir().map_err(|cause| Error::io("use", std::env::temp_dir().display(), cause))?;
        Ok::<_, Error>((open(place, scratch.path())?, Some(scratch)))
    };
    let (wanted, has_store) = match need {
        StateNeed::Nothing => return Ok((None, None)),
        StateNeed::Vault => return in_scratch(&StatePlace::Project).map(|(state, own)| (Some(state.into()), own)),
        StateNeed::Whole { proof, has_store } => (proof, *has_store),
    };
    let (place, working) = (file.state_place()?, file.working_folder());
    let lacking = |what: &str| {
        let error = Error::usage(format!("the step needs the project's {what}, and {} is not it", working.display()));
        let error = error.hint("mount the project's folder under the same path on every executor");
        if has_store { error } else { error.hint("or keep the `state` in PostgreSQL, or the `secrets` in Vault") }
    };
    let (state, scratch) = match &place {
        _ if working.is_dir() => (open(&place, &working)?, None),
        StatePlace::Server(_) if !has_store => in_scratch(&place)?,
        _ => return Err(lacking(if has_store { "store" } else { "state" })),
    };
    if proof(&state)? == *wanted { Ok((Some(state.into()), scratch)) } else { Err(lacking("state")) }
}
