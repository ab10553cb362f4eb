//! A `copy` in a project's folder, which takes from the project only what it names.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use transship_core::{Error, Result};

use super::file::ProjectFile;
use super::recipe::Ingredients;
use super::remote::{overlay, remote};
use super::resolve::{mentions, naming_texts};
use super::{Project, Surroundings};
use crate::home::Home;
use crate::settings::node::{Node, Value};
use crate::settings::{self, Scope};
use crate::{Engine, Progress, Report, Settings, Step};

pub(super) const SIDES: [&str; 2] = ["from", "to"];

pub(super) fn url<'a>(step: &'a Node, side: &str) -> &'a str {
    step.get(side).and_then(|side| side.get("url")?.text("url").ok()).unwrap_or_default()
}

pub(super) fn is_store(url: &str) -> bool {
    url.strip_prefix("store.").is_some_and(|name| !name.contains(['.', '/']))
}

/// Whether a side can only be meant as a connection's name.
fn is_bare_name(step: &Node, side: &str) -> bool {
    let (url, has_format) = (url(step, side), step.get(side).is_some_and(|side| side.get("format").is_some()));
    let is_path = url == "-" || url.contains(['/', '\\', '.', '$', ':', '*', '=']) || Path::new(url).exists();
    !is_path && (side == "from" || !(has_format || step.get("format").is_some()))
}

/// Whether that shows without reading the project file.
fn plainly_needs_project(step: &Node) -> bool {
    let refers = |text: &str| ["${var:", "${secret:", "${run:"].iter().any(|start| text.contains(start));
    crate::Connection::new(url(step, "from")).is_endless()
        || SIDES.iter().any(|side| is_bare_name(step, side) || is_store(url(step, side)))
        || step.leaves("").iter().any(|(path, text, _)| refers(text) || (path.ends_with("on_error") && *text != "stop"))
        || step.leaves("").iter().any(|(path, ..)| path.split('.').any(|key| key == "protect" || key == "reveal"))
        || mentions(&naming_texts(step), "store")
}

impl ProjectFile {
    /// Whether a side is given as a connection's name.
    pub(super) fn is_named(&self, step: &Node, side: &str) -> bool {
        self.has_connection(url(step, side)) || is_bare_name(step, side)
    }

    fn is_needed_by(&self, step: &Node) -> bool {
        let sql = naming_texts(step);
        let is_adding = |path: &str| path.starts_with("attachments.") || path.starts_with("lookup.");
        SIDES.iter().any(|side| self.has_connection(url(step, side)))
            || step.leaves("").iter().any(|(path, ..)| is_adding(path))
            || self.connections.keys().any(|name| mentions(&sql, name))
    }
}

/// A copy's flags, and the folder that its paths start from.
#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    flags: Node,
    folder: String,
}

fn working_folder() -> String {
    std::env::current_dir().unwrap_or_default().display().to_string()
}

impl Call {
    fn here(flags: &Node) -> Result<String> {
        serde_json::to_string(&Self { flags: flags.clone(), folder: working_folder() }).map_err(Error::system)
    }

    /// The step that such a call makes now.
    pub(super) fn step(json: &str, project: Option<&Project>, scope: &mut Scope) -> Result<Step> {
        let Self { flags, folder } = serde_json::from_str(json).map_err(Error::system)?;
        if project.is_some() && folder != working_folder() {
            return Err(Error::usage(format!("these rejects are of a copy that was run in {folder}"))
                .hint("retry them from there"));
        }
        let step = match project {
            Some(project) => project.step_of_flags(&flags, scope)?,
            None => settings::step(&flags, scope)?,
        };
        Ok(Step { call: Some(json.to_owned().into()), ..step })
    }
}

impl Engine {
    /// Runs a copy that is given as flags. It may name the connections, variables and secrets of a project.
    pub fn copy_with(&self, settings: &Settings, around: &Surroundings, progress: &Progress) -> Result<Report> {
        self.with_flags(settings.node(), around, |step, home| {
            step.reach_cluster().map(|()| self.copy_in(&step, home, progress))
        })
    }

    /// Hands `work` the step that the flags make, and masks its report.
    pub(crate) fn with_flags(
        &self,
        step: &Node,
        around: &Surroundings,
        work: impl FnOnce(Step, &Home) -> Result<Report>,
    ) -> Result<Report> {
        let mut step = step.clone();
        let (cluster, step) = (step.take("cluster"), &step);
        let masked = |made: Result<Step>, home: &Home, scope: &Scope| {
            let report = made.and_then(|made| work(Step { call: Some(Call::here(step)?.into()), ..made }, home));
            Ok(report.unwrap_or_else(Report::failed).rewritten(|text| scope.mask(text)))
        };
        let is_needed = plainly_needs_project(step);
        let file = Project::exists(around.folder).then(|| ProjectFile::read(around));
        let named = file.as_ref().and_then(|file| file.as_ref().ok()?.cluster.clone());
        // A cluster that the project names may need its variables.
        let is_needed = is_needed || named.is_some();
        let folder = if named.is_some() { around.folder } else { Path::new("") };
        let cluster = overlay(named.into_iter().chain(cluster));
        let sent = |made: Step, ingredients: Ingredients, scope: &mut Scope| {
            Ok(Step { cluster: remote((cluster.as_ref(), folder), ingredients, &made, scope)?, ..made })
        };
        match file {
            Some(Ok(file)) if is_needed || file.is_needed_by(step) => {
                let project = Project::of(file)?;
                let mut scope = project.scope();
                let step = project.step_of_flags(step, &mut scope).and_then(|made| {
                    let (written, is_placed) =
                        (&project.with_named(step)?, SIDES.map(|own| project.file.is_named(step, own)));
                    sent(made, Ingredients { file: Some(&project.file), written, is_placed }, &mut scope)
                });
                masked(step, &project.home(), &scope)
            }
            Some(Err(error)) if is_needed => Err(error),
            other => {
                // Where a service keeps the master key, not even the spool may make a key file.
                let keys = other.and_then(|file| file.ok()?.keys().ok());
                let home =
                    keys.map_or_else(Home::outside_project, |keys| Ok(Home { keys: Arc::new(keys), state: None }))?;
                let mut scope = Scope::default();
                let ingredients = Ingredients { file: None, written: step, is_placed: [false; 2] };
                let step = settings::step(step, &mut scope).and_then(|made| sent(made, ingredients, &mut scope));
                masked(step, &home, &scope)
            }
        }
    }
}

impl Project {
    /// The flags, with each connection's name replaced by its options.
    fn with_named(&self, flags: &Node) -> Result<Node> {
        let mut entries = flags.entries("a step")?;
        for side in SIDES.into_iter().filter(|side| self.file.is_named(flags, side)) {
            let own = entries.entry(side.to_owned()).or_default();
            own.take("url");
            *own = self.file.named(url(flags, side))?.merge(own.clone());
        }
        Ok(Value::Map(entries).into())
    }

    pub(super) fn step_of_flags(&self, flags: &Node, scope: &mut Scope) -> Result<Step> {
        let mut step = settings::step(&self.with_named(flags)?, scope)?;
        // A path that was typed starts from the working folder.
        let sides = [&mut step.from, &mut step.to].into_iter().zip(SIDES);
        for (connection, _) in sides.filter(|(_, side)| self.file.is_named(flags, side)) {
            connection.resolve_path(&self.file.folder);
        }
        let mut connections = self.mentioned_connections(&naming_texts(flags), scope)?;
        for name in step.named_connections().into_iter().filter(|name| self.file.has_connection(name)) {
            connections.insert(name.clone(), self.named_connection(&name, scope)?);
        }
        Ok(Step { connections, ..step })
    }
}
