//! A `copy` in a project's folder, which takes from the project only what it names.

use std::path::Path;

use transship_core::Result;

use super::Project;
use super::file::ProjectFile;
use super::resolve::{mentions, naming_texts};
use crate::home::Home;
use crate::settings::node::{Node, Value};
use crate::settings::{self, Scope};
use crate::{Engine, Progress, Report, Settings};

const SIDES: [&str; 2] = ["from", "to"];

/// Where a command is run: there may be a project, and there may be none.
pub struct Surroundings<'a> {
    pub folder: &'a Path,
    pub environment: &'a str,
    pub variables: &'a [(String, String)],
}

fn url<'a>(step: &'a Node, side: &str) -> &'a str {
    step.get(side).and_then(|side| side.get("url")?.text("url").ok()).unwrap_or_default()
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
    SIDES.iter().any(|side| is_bare_name(step, side) || url(step, side).starts_with("store."))
        || step.leaves("").iter().any(|(path, text, _)| refers(text) || (path.ends_with("on_error") && *text != "stop"))
        || mentions(&naming_texts(step), "store")
}

impl ProjectFile {
    fn is_named_in(&self, step: &Node) -> bool {
        let sql = naming_texts(step);
        SIDES.iter().any(|side| self.has_connection(url(step, side)))
            || self.connections.keys().any(|name| mentions(&sql, name))
    }
}

impl Engine {
    /// Runs a copy that is given as flags. It may name the connections, variables and secrets of a project.
    pub fn copy_with(&self, settings: &Settings, around: &Surroundings, progress: &Progress) -> Result<Report> {
        let step = settings.node();
        let is_needed = plainly_needs_project(step);
        let file = Project::exists(around.folder).then(|| ProjectFile::read(around.folder, around.environment));
        match file {
            Some(Ok(file)) if is_needed || file.is_named_in(step) => {
                let mut project = Project::of(file)?;
                around.variables.iter().for_each(|(name, value)| project.set_variable(name, value));
                Ok(project.copy(self, step, progress))
            }
            Some(Err(error)) if is_needed => Err(error),
            _ => {
                let (mut scope, home) = (Scope::default(), Home::outside_project()?);
                let report = settings::step(step, &mut scope).map(|step| self.copy_in(&step, &home, progress));
                Ok(report.unwrap_or_else(Report::failed).rewritten(|text| scope.mask(text)))
            }
        }
    }
}

impl Project {
    fn copy(&self, engine: &Engine, flags: &Node, progress: &Progress) -> Report {
        let mut scope = self.scope();
        let mut copy = || {
            let mut entries = flags.entries("a step")?;
            let is_named = SIDES.map(|side| self.file.has_connection(url(flags, side)) || is_bare_name(flags, side));
            for (side, _) in SIDES.into_iter().zip(is_named).filter(|(_, is_named)| *is_named) {
                let own = entries.entry(side.to_owned()).or_default();
                let name = own.take("url").unwrap_or_default();
                *own = self.file.connection(&name, 0)?.merge(own.clone());
            }
            let mut step = settings::step(&Value::Map(entries).into(), &mut scope)?;
            // A path that was typed starts from the working folder.
            for (connection, _) in
                [&mut step.from, &mut step.to].into_iter().zip(is_named).filter(|(_, is_named)| *is_named)
            {
                connection.resolve_path(&self.file.folder);
            }
            step.connections = self.mentioned_connections(&naming_texts(flags), &mut scope)?;
            Ok(engine.copy_in(&step, &self.home(), progress))
        };
        copy().unwrap_or_else(Report::failed).rewritten(|text| scope.mask(text))
    }
}
