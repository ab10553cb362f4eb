//! What a pipeline needs of its machine, as far as the project file alone tells.

use std::collections::BTreeSet;
use std::path::PathBuf;

use transship_connectors::files;
use transship_core::{Error, Result, Secret};

use super::file::ProjectFile;
use super::{Project, Surroundings};
use crate::Connection;
use crate::settings::node::Node;
use crate::settings::{Lookup, Scope, Variable, cascade, from_node, unfilled};

#[derive(Default)]
pub struct Needs {
    pub pipeline: String,
    pub takes_new_files: bool,
    pub reads_queue: bool,
    /// Whether it starts a `command`, a tap or a target.
    pub runs_programs: bool,
    /// Whether the master key is on this machine, and not in Vault or KMS.
    pub has_local_key: bool,
    /// The files, folders and globs on this machine that it reads, and those that it writes.
    pub read: Vec<PathBuf>,
    pub written: Vec<PathBuf>,
    /// The names in `${env:X}`.
    pub environment_variables: BTreeSet<String>,
}

/// Knows the variables that are written down, and opens no state.
struct Written<'a>(&'a ProjectFile);

impl Lookup for Written<'_> {
    fn environment(&self) -> &str {
        &self.0.environment
    }

    fn variable(&self, name: &str) -> Result<Variable> {
        Ok(match self.0.variables.get(name) {
            Some(node) if self.0.given.contains(name) => Variable::Plain(node.clone()),
            Some(node) => Variable::Written(node.clone()),
            None => Variable::Unread,
        })
    }

    fn secret(&self, name: &str) -> Result<Secret> {
        Err(Error::usage(format!("the secret {name} is not read for this")))
    }
}

fn local_path(place: &Connection) -> Option<PathBuf> {
    let url = place.url.expose();
    let file = ["sqlite://", "sqlite:", "file://"].into_iter().find_map(|scheme| url.strip_prefix(scheme));
    file.or(files::is_local(place).then_some(url)).map(PathBuf::from)
}

impl ProjectFile {
    /// `None` if it is not known offline.
    fn place_named(&self, text: &str, scope: &mut Scope) -> Option<Connection> {
        let named = self.named(text).ok().and_then(|own| own.get("url").cloned()).unwrap_or_else(|| text.into());
        let mut connection = Connection::new(scope.fill(&named).ok()?.text("url").ok()?);
        connection.resolve_path(&self.folder);
        Some(connection)
    }

    fn note_needs(&self, step: &Node, scope: &mut Scope, needs: &mut Needs) {
        let leaves = step.leaves("");
        let archives = leaves.iter().any(|(path, ..)| path.rsplit('.').next() == Some("archive"));
        for (path, text, _) in &leaves {
            let keys: Vec<&str> = path.split(['.', '[']).collect();
            let is_written = match keys[..] {
                ["from", "url"] => archives,
                ["to", "url"] | [.., "archive"] => true,
                [.., "to"] if keys.contains(&"attachments") => true,
                [.., "new_files"] => {
                    let is_on = scope.fill(&Node::from(*text)).and_then(|own| from_node(&own, path, &[]));
                    needs.takes_new_files |= is_on.unwrap_or(true);
                    continue;
                }
                _ => {
                    needs.runs_programs |= keys.iter().any(|key| ["command", "tap", "target"].contains(key));
                    continue;
                }
            };
            let Some(place) = self.place_named(text, scope) else { continue };
            needs.reads_queue |= place.is_endless() && keys[0] == "from" && step.get("drain").is_none();
            if is_written { &mut needs.written } else { &mut needs.read }.extend(local_path(&place));
        }
    }
}

impl Project {
    /// It opens no state, and needs no secret.
    pub fn needs(around: &Surroundings, pipeline: Option<&str>) -> Result<Needs> {
        let file = ProjectFile::read(around)?;
        file.check_spelling()?;
        let (name, pipeline) = file.pipeline(pipeline)?;
        let mut needs = Needs { pipeline: name.clone(), has_local_key: file.master_key.is_none(), ..Needs::default() };
        let (mut scope, mut used) = (Scope::of_project(Written(&file)), file.written.clone());
        for key in ["pipelines", "connections", "environments"] {
            used.take(key);
        }
        let own = file.written.get("environments").and_then(|all| all.get(&file.environment));
        let mut nodes: Vec<Node> = [used, pipeline.notify.clone()].into_iter().chain(own.cloned()).collect();
        let state = file.state.as_ref().and_then(|state| state.get("url").unwrap_or(state).text("state").ok());
        needs.written.extend(state.and_then(|state| local_path(&file.place_named(state, &mut scope)?)));
        for step in pipeline.steps.values() {
            let Some(composed) = file.compose(step, &mut scope)? else { continue };
            file.note_needs(&cascade::inherit(&composed)?, &mut scope, &mut needs);
            nodes.push(composed);
        }
        for (_, text, _) in nodes.iter().flat_map(|node| node.leaves("")) {
            let references = unfilled(text).values;
            let names = references.iter().filter_map(|(own, _)| own.strip_prefix("${env:")?.strip_suffix('}'));
            needs.environment_variables.extend(names.map(str::to_owned));
        }
        Ok(needs)
    }
}
