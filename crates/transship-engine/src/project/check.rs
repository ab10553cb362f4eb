//! Finds what is wrong with a project before it runs.

use indexmap::IndexMap;
use serde::Serialize;
use transship_connectors::{Context, files};
use transship_core::{Error, Notice, Place, Result, names, parallel, without_passwords};

use super::credentials::{self, is_credential};
use super::mappings::{ALLOWED_FROM, Section};
use super::values::Fetching;
use super::{Project, Resolved};
use crate::settings::{Scope, Variable};
use crate::{Connection, Engine};

#[derive(Debug, Default, Serialize)]
pub struct Checked {
    pub options: Vec<Explained>,
    /// Empty unless they were to be tried.
    pub connections: Vec<Tried>,
    pub notices: Vec<Notice>,
}

/// One option's value as it is written, so with no secret filled in, and where it comes from.
#[derive(Debug, Serialize)]
pub struct Explained {
    pub option: String,
    pub value: String,
    pub origin: String,
}

#[derive(Debug, Serialize)]
pub struct Tried {
    pub name: String,
    /// How many it has. `None` if it was not read: it failed, is a pipe or a broker, or is yet to be made by a step.
    pub streams: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

/// Hides credentials, also in the variables that give them. A variable comes after the option that uses it.
fn explain(options: Vec<(String, &str, &Place)>) -> Vec<Explained> {
    let mut hidden = String::new();
    let one = |(option, value, origin): (String, &str, &Place)| {
        let gives_one = option.strip_prefix("vars.").is_some_and(|name| hidden.contains(&format!("${{var:{name}}}")));
        let is_whole = gives_one || (is_credential(&option) && !option.contains(".columns."));
        hidden.extend(credentials::spans(&option, value).into_iter().map(|span| &value[span]));
        hidden.extend(gives_one.then_some(value));
        let value = if is_whole && !value.starts_with("${") { "***".to_owned() } else { without_passwords(value) };
        Explained { option, value, origin: origin.to_string() }
    };
    options.into_iter().map(one).collect()
}

impl Project {
    /// Checks every step, and says where each option comes from. Only with `connect` is any connection touched.
    pub fn check(&self, connect: Option<&Engine>) -> Result<Checked> {
        let mut scope = if connect.is_some() { self.scope() } else { self.scope_that(Fetching::Offline) };
        let checked = self.check_in(connect, &mut scope);
        let mask = |error: Error| error.rewritten(|text| scope.mask(text));
        let mut checked = checked.map_err(mask)?;
        for tried in &mut checked.connections {
            (tried.name, tried.error) = (scope.mask(&tried.name), tried.error.take().map(mask));
        }
        Ok(checked)
    }

    fn check_in(&self, connect: Option<&Engine>, scope: &mut Scope) -> Result<Checked> {
        let (file, mut checked, mut steps) = (&self.file, Checked::default(), Vec::new());
        file.check_spelling()?;
        file.check_server()?;
        if let Some(node) = &file.vars_from {
            file.check_connection("vars_from", &file.split_vars_from(node)?.0)?;
        }
        let mut leaves = Vec::new();
        for (name, pipeline) in &file.pipelines {
            pipeline.notifier(scope)?;
            file.schedule(name, &file.environment)?;
            leaves.extend(pipeline.notify.leaves(&format!("{name}.notify")));
        }
        let sections = [
            ("vars_from", &file.vars_from),
            ("master_key", &file.master_key),
            ("secrets", &file.secrets),
            ("vault", &file.vault),
            ("cluster", &file.cluster),
            ("server", &file.server),
        ];
        leaves.extend(sections.iter().flat_map(|(key, node)| node.iter().flat_map(|node| node.leaves(key))));
        let Section { file: workbook, lists, .. } = &file.mappings;
        leaves.extend(workbook.leaves("mappings.file"));
        leaves.extend(lists.iter().flat_map(|(name, list)| list.leaves(&format!("mappings.lists.{name}"))));
        let mut paths = Vec::new();
        for (pipeline, name, node) in file.steps() {
            let Some(resolved) = self.step(node, scope)? else { continue };
            if let Some((earlier, path)) = steps
                .last()
                .zip(paths.last())
                .filter(|(_, path): &(&Resolved, &String)| path.starts_with(&format!("{pipeline}.")))
            {
                earlier.step.refuse_followers(&path[pipeline.len() + 1..])?;
            }
            paths.push(format!("{pipeline}.{name}"));
            steps.push(resolved);
        }
        leaves.splice(..0, steps.iter().zip(&paths).flat_map(|(step, path)| step.composed.leaves(path)));
        checked.notices = self.check_mappings(connect.is_some(), scope)?;
        let mut unread = Vec::new();
        for (name, variable) in scope.variables() {
            match variable {
                Variable::Written(node) | Variable::Plain(node) => {
                    leaves.extend(node.leaves(&format!("vars.{name}")));
                }
                Variable::Unread => unread.push(name.clone()),
            }
        }
        checked.options = explain(leaves);
        checked.options.extend(self.placements(steps.iter().zip(&paths), scope)?);
        self.check_clusters(steps.iter().zip(&paths), scope, &mut checked)?;
        if file.vars_from.is_some() && connect.is_none() {
            let skipped = if unread.is_empty() {
                String::new()
            } else {
                format!(", so options that use {} are not checked", names::listed(&unread))
            };
            checked.notices.push(Notice::note(format!("`vars_from` is read only with `--connect`{skipped}")));
        }
        if let Some(engine) = connect {
            file.vars_from
                .iter()
                .try_for_each(|node| self.fetched.get_or_init(|| self.fetch_variables(node)).clone().map(drop))?;
            checked.connections = self.try_connections(engine, &steps, scope)?;
        }
        Ok(checked)
    }

    /// Offline, only a workbook on this machine is read, and only for the lists that the project file spells out.
    fn check_mappings(&self, connects: bool, scope: &mut Scope) -> Result<Vec<Notice>> {
        let Section { lists, flags, .. } = &self.file.mappings;
        if lists.is_empty() && flags.is_empty() {
            return Ok(Vec::new());
        }
        let mut mappings = self.mappings_with(|_| true, scope)?;
        let is_unread = scope.variables().values().any(|variable| matches!(variable, Variable::Unread));
        if !connects && (is_unread || !files::is_local(&mappings.file)) {
            return Ok(vec![Notice::note("the mapping workbook is read only with `--connect`")]);
        }
        mappings.lists.retain(|name, _| connects || lists[name].get(ALLOWED_FROM).is_none());
        let mask = |notice: Notice| Notice { message: scope.mask(&notice.message), ..notice };
        Ok(mappings.open_points()?.into_iter().map(mask).collect())
    }

    /// Lists the streams of each named connection, and of each other place that a step has.
    fn try_connections(&self, engine: &Engine, steps: &[Resolved], scope: &mut Scope) -> Result<Vec<Tried>> {
        let mut connections: IndexMap<String, Result<Connection>> = IndexMap::new();
        let has_url = |name: &&String| self.file.named(name).is_ok_and(|node| node.get("url").is_some());
        for name in self.file.connections.keys().filter(has_url) {
            connections.insert(name.clone(), self.named_connection(name, scope));
        }
        for Resolved { step, places, .. } in steps {
            for (side, place) in [&step.from, &step.to].into_iter().zip(places) {
                let password =
                    |connection: &Connection| connection.password.as_ref().map(|password| password.expose().to_owned());
                let is_same =
                    |known: &Connection| known.url.expose() == side.url.expose() && password(known) == password(side);
                // A step may add what its connection needs, such as a format.
                match connections.values_mut().flatten().find(|known| is_same(known)) {
                    Some(known) => known.format = known.format.or(side.format),
                    None => drop(connections.insert(place.clone(), Ok(side.clone()))),
                }
            }
        }
        let context = self.home().context(1);
        let count = |connection: &Connection| {
            let writes = |Resolved { step, .. }: &Resolved| {
                let mut places = crate::attachments::folders(step).chain([&step.to]);
                places.any(|own| own.url.expose() == connection.url.expose())
            };
            count_streams(connection, &context, steps.iter().any(writes))
        };
        let attempt = |(name, connection): &(String, Result<Connection>)| {
            let outcome = parallel::guarded(|| count(connection.as_ref().map_err(Error::clone)?));
            Ok(Tried { name: name.clone(), streams: outcome.clone().unwrap_or_default(), error: outcome.err() })
        };
        parallel::map(&connections.into_iter().collect::<Vec<_>>(), engine.threads.unwrap_or(AT_ONCE), attempt)
    }
}

/// See [`Tried::streams`].
pub(super) fn count_streams(connection: &Connection, context: &Context, is_written: bool) -> Result<Option<usize>> {
    // To open a pipe would use it up.
    if files::is_pipe(connection) {
        return Ok(None);
    }
    if let Some(broker) = transship_connectors::find(connection)?.endless(connection, context)? {
        return broker.probe().map(|()| None);
    }
    match crate::views::source(connection, context).and_then(|source| source.streams()) {
        Err(error) if is_written && error.is_absent() => Ok(None),
        streams => streams.map(|streams| Some(streams.len())),
    }
}

/// Most of the time goes to waiting for servers.
const AT_ONCE: usize = 4;
