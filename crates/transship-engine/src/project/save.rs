//! `copy --save`: makes a copy a pipeline of the project, and runs it as that.

use std::fs;
use std::path::Path;

use transship_core::{Error, Notice, Result, Secret};

use super::copy::{SIDES, url};
use super::credentials;
use super::file::{FILE, ProjectFile};
use super::{Listener, Project, RunOptions, Surroundings};
use crate::settings::node::{Map, Node, Value};
use crate::settings::{edit, yaml};
use crate::{Connection, Engine, Progress, Report, Settings};

const STEP: &str = "copy";

/// A copy as the project file will have it.
struct Saved {
    name: String,
    pipeline: Node,
    /// The credentials that were typed, each under the name that the file refers to.
    secrets: Vec<(String, Secret)>,
}

/// A typed path starts from the working folder, and a saved one from the project's.
fn rebased(url: &str, project: &Path) -> Result<String> {
    let here = std::env::current_dir().map_err(|cause| Error::io("find", "the working folder", cause))?;
    let project = here.join(project);
    let project = project.canonicalize().unwrap_or(project);
    if project == here || url.starts_with('$') {
        return Ok(url.to_owned());
    }
    let mut connection = Connection::new(url);
    connection.resolve_path(here.strip_prefix(&project).unwrap_or(&here));
    Ok(connection.url.expose().replacen(&format!("{}/", project.display()), "./", 1))
}

impl Saved {
    fn new(file: &ProjectFile, flags: &Node, name: String) -> Result<Self> {
        let (mut saved, mut step) =
            (Self { name, pipeline: Node::default(), secrets: Vec::new() }, flags.entries("a step")?);
        for side in SIDES {
            let (mut own, typed) = (step[side].clone(), url(flags, side));
            own.take("url");
            let (key, place) = if file.is_named(flags, side) {
                ("use", typed.to_owned())
            } else {
                ("url", rebased(typed, &file.folder)?)
            };
            let entries = [(key.to_owned(), Node::from(&*place))].into_iter().chain(own.entries(side)?);
            let mut own = Value::Map(entries.collect()).into();
            saved.take_credentials(&mut own, side);
            // A path without a slash or an extension would pass for a connection's name.
            let is_alone = own.leaves("").len() == 1 && (key == "use" || place.contains(['/', '.']));
            step[side] = own.get(key).filter(|_| is_alone).cloned().unwrap_or(own);
        }
        saved.pipeline = Node::from(Value::Map(step)).under(STEP).under("steps");
        Ok(saved)
    }

    fn take_credentials(&mut self, node: &mut Node, path: &str) {
        match &mut node.value {
            Value::Map(map) => {
                map.iter_mut().for_each(|(key, node)| self.take_credentials(node, &format!("{path}.{key}")))
            }
            Value::Text(text) => {
                for (index, span) in credentials::spans(path, text).into_iter().enumerate().rev() {
                    if !text[span.clone()].starts_with("${") {
                        let number = if index > 0 { format!("_{index}") } else { String::new() };
                        let name = format!(
                            "{}_{}{number}",
                            self.name,
                            path.replace(".url", ".url_password").replace('.', "_")
                        );
                        self.secrets.push((name.clone(), text[span.clone()].to_owned().into()));
                        text.replace_range(span, &format!("${{secret:{name}}}"));
                    }
                }
            }
            Value::List(_) | Value::Null => {}
        }
    }

    /// Under the name that was asked for, or else the first that is free or has this same copy.
    fn named(file: &ProjectFile, written: &Map, flags: &Node, name: Option<&str>) -> Result<Self> {
        if name.is_some_and(|name| name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))) {
            return Err(Error::usage("the pipeline's name may have only letters, digits, `_` and `-`"));
        }
        let mut number = 1;
        loop {
            let numbered = if number == 1 { STEP.to_owned() } else { format!("{STEP}_{number}") };
            let saved = Self::new(file, flags, name.map_or(numbered, str::to_owned))?;
            match (written.get(&saved.name), name) {
                (Some(other), Some(name)) if !other.says_same(&saved.pipeline) => {
                    return Err(other
                        .error(format!("there is another pipeline {name:?}"))
                        .hint("give this one another name"));
                }
                (Some(other), None) if !other.says_same(&saved.pipeline) => number += 1,
                _ => return Ok(saved),
            }
        }
    }
}

/// `None` removes the file.
fn put(path: &Path, text: Option<&str>) -> Result<()> {
    let write = |text: &str| {
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let next = path.with_file_name(format!(".{FILE}.next"));
        fs::write(&next, text)?;
        fs::File::options().write(true).open(&next)?.sync_all()?;
        fs::metadata(&path).map_or(Ok(()), |old| fs::set_permissions(&next, old.permissions()))?;
        fs::rename(&next, path)
    };
    text.map_or_else(|| fs::remove_file(path), write).map_err(|cause| Error::io("write", path.display(), cause))
}

impl Engine {
    /// A copy that fails with nothing written is taken out of the file again, so that it can be mended and repeated.
    pub fn save_copy(
        &self,
        settings: &Settings,
        name: Option<&str>,
        around: &Surroundings,
        progress: &Progress,
        listener: Listener,
    ) -> Result<Report> {
        let path = ProjectFile::path(around.folder);
        let before = path.exists().then(|| yaml::text(&path)).transpose()?;
        let text = before.as_deref().unwrap_or_default();
        let root = yaml::parse(text, &path)?;
        let written = root.get("pipelines").cloned().unwrap_or_default().entries("pipelines")?;
        let saved = Saved::named(&ProjectFile::of(root, around)?, &written, settings.node(), name)?;
        let is_new = !written.contains_key(&saved.name);
        let after =
            if is_new { edit::add(text, &path, "pipelines", &saved.name, &saved.pipeline)? } else { text.to_owned() };
        let project = Project::of(ProjectFile::of(yaml::parse(&after, &path)?, around)?)?;
        // The flags are checked as they were typed, since the file does not have their lines yet.
        let mut scope = project.scope();
        let labelled = |side: &Connection| transship_connectors::find(side)?.label(side);
        let checked = project
            .step_of_flags(settings.node(), &mut scope)
            .and_then(|step| labelled(&step.from).and(labelled(&step.to)));
        checked.map_err(|error| error.rewritten(|text| scope.mask(text)))?;
        let known = if is_new && !saved.secrets.is_empty() { project.state.secret_names()? } else { Vec::new() };
        if let Some((name, _)) = saved.secrets.iter().find(|(name, _)| known.contains(name)) {
            return Err(Error::usage(format!("the password would replace the secret {name}"))
                .hint("give `--save` another name"));
        }
        if is_new {
            put(&path, Some(&after))?;
        }
        let options = RunOptions { pipeline: Some(saved.name.clone()), ..RunOptions::default() };
        let kept = saved.secrets.iter().try_for_each(|(name, value)| project.state.set_secret(name, value));
        // Vault's secrets were read before these were set.
        let ready = kept.and_then(|()| Project::open(around));
        let mut report = ready.map_or_else(Report::failed, |ready| ready.run(self, &options, progress, listener));
        let mut notices: Vec<Notice> = project.key_notice().into_iter().collect();
        if is_new && report.error.is_some() && report.is_untouched {
            put(&path, before.as_deref())?;
            saved.secrets.iter().for_each(|(name, _)| drop(project.state.remove_secret(name)));
        } else if is_new {
            let place = project.state.secrets_place();
            notices.extend(
                saved
                    .secrets
                    .iter()
                    .map(|(name, _)| Notice::note(format!("a password is kept as the secret {name} in {place}"))),
            );
            notices.push(Notice::note(format!(
                "saved in {}; repeat it with `transship run {}`",
                path.display(),
                saved.name
            )));
        }
        notices.iter().map(super::Event::Notice).for_each(listener);
        report.notices.extend(notices);
        Ok(report)
    }
}
