//! From what the file says to steps and connections that can be run.

mod turned_off;

use indexmap::IndexMap;
use transship_core::{Error, Result, id};

use super::Project;
use crate::settings::node::Node;
use crate::settings::{self, Scope, Variable, unfilled};
use crate::{Connection, Step};

const BETWEEN_TEXTS: &str = "\0";

pub(super) struct Resolved {
    /// With its references not yet filled in.
    pub composed: Node,
    pub step: Step,
    /// What it reads and writes, in words that do not depend on where the command is run.
    pub places: [String; 2],
    /// Likewise for the connections that its SQL may read.
    pub others: Vec<String>,
    /// The streams that it would move if an earlier step had not turned them off.
    pub left_out: Vec<String>,
}

impl Resolved {
    pub fn reads(&self, place: &String) -> bool {
        *place == self.places[0] || self.others.contains(place) || mentions(&naming_texts(&self.composed), place)
    }
}

/// A step that a command has named.
pub(super) struct Found {
    pub pipeline: String,
    pub name: String,
    pub step: Step,
    /// Its [`crate::run::Membership::owner`].
    pub owner: String,
}

/// The texts of a step that may name another connection's stream.
pub(super) fn naming_texts(step: &Node) -> String {
    let streams = step.get("streams").and_then(|streams| streams.entries("streams").ok()).unwrap_or_default();
    let options = streams.values().chain([step]).flat_map(|own| ["sql", "checks", "refs"].map(|key| own.get(key)));
    options
        .flatten()
        .flat_map(|option| option.leaves(""))
        .map(|(_, text, _)| text)
        .collect::<Vec<_>>()
        .join(BETWEEN_TEXTS)
}

/// Whether `name` stands in `text` as a whole word before a dot.
pub(super) fn mentions(text: &str, name: &str) -> bool {
    let (text, name) = (text.to_lowercase(), name.to_lowercase());
    text.match_indices(&name).any(|(at, _)| {
        !text[..at].ends_with(|before: char| before.is_alphanumeric() || before == '_')
            && text[at + name.len()..].trim_start_matches(['"', '`']).trim_start().starts_with('.')
    })
}

/// Whether `sql` reads a stream of the connection with this name.
pub(super) fn is_read(sql: &str, name: &str) -> bool {
    let mut tables = sql.split(BETWEEN_TEXTS).flat_map(|text| transship_sql::tables(&unfilled(text))).flatten();
    tables.any(|parts| parts.len() > 1 && parts[0].eq_ignore_ascii_case(name))
}

impl Project {
    /// `None` if `when` turns the step off.
    pub(super) fn step(&self, node: &Node, scope: &mut Scope) -> Result<Option<Resolved>> {
        let Some(composed) = self.file.compose(node, scope)? else { return Ok(None) };
        let mut step = settings::step(&composed, scope)?;
        self.file.with_their_connections(&composed).iter().try_for_each(|own| scope.fill(own).map(drop))?;
        let left_out = turned_off::leave_out(&self.file, node, &mut step, scope)?;
        let mut place =
            |connection: &mut Connection| self.place(connection).map_err(|error| error.at(node.origin.clone()));
        let places = [place(&mut step.from)?, place(&mut step.to)?];
        step.connections = self.unplaced_connections(&naming_texts(&composed), scope)?;
        for name in step.named_connections() {
            let named = self.unplaced(&name, scope).map_err(|error| error.at(node.origin.clone()))?;
            step.connections.insert(name, named);
        }
        let others = step.connections.values_mut().map(&mut place).collect::<Result<_>>()?;
        step.mappings = self.mappings_of(&step, node, scope).map_err(|error| error.at(node.origin.clone()))?;
        if !scope.variables().values().any(|variable| matches!(variable, Variable::Unread)) {
            self.check_destination(&step).map_err(|error| error.at(node.origin.clone()))?;
        }
        Ok(Some(Resolved { composed, step, places, others, left_out }))
    }

    /// Finds a path of no known format. A server's connector would call its server, so it is left to the run.
    fn check_destination(&self, step: &Step) -> Result<()> {
        if step.to.url.expose().contains("://") {
            return Ok(());
        }
        let to = Connection { format: step.format.or(step.to.format), ..step.to.clone() };
        transship_connectors::find(&to)?.destination(&to, &self.home().context(1)).map(drop)
    }

    /// Gives the connection's label, and then starts its path from the project's folder.
    fn place(&self, connection: &mut Connection) -> Result<String> {
        let label = transship_connectors::find(connection)?.label(connection)?;
        connection.resolve_path(&self.file.folder);
        Ok(label)
    }

    /// The step called `STEP`, `PIPELINE.STEP` or `PIPELINE/STEP`.
    pub(super) fn find_step(&self, wanted: &str, scope: &mut Scope) -> Result<Found> {
        let (pipeline, name, node) = self.file.step(wanted)?;
        let is_off = || Error::usage(format!("the step {name:?} is turned off in this environment"));
        let Resolved { mut step, .. } = self.step(node, scope)?.ok_or_else(is_off)?;
        step.mappings.iter_mut().for_each(|mappings| mappings.is_read_only = true);
        Ok(Found { pipeline: pipeline.to_owned(), name: name.to_owned(), step, owner: self.owner(pipeline, name)? })
    }

    pub(super) fn owner(&self, pipeline: &str, step: &str) -> Result<String> {
        // It lets a worker that keeps no files from run to run find its positions in the destinations.
        let pinned = std::env::var("TRANSSHIP_PROJECT_ID").ok().filter(|id| !id.is_empty());
        Ok(id::digest(&format!(
            "{:?}",
            [&pinned.map_or_else(|| self.state.project_id(), Ok)?, &self.file.environment, pipeline, step]
        )))
    }

    pub(super) fn unplaced(&self, name: &str, scope: &mut Scope) -> Result<Connection> {
        settings::cascade::connection(&scope.fill(&self.file.named(name)?)?, name)
    }

    /// A connection by its name, URL or path.
    pub(super) fn named_connection(&self, name: &str, scope: &mut Scope) -> Result<Connection> {
        let mut connection = self.unplaced(name, scope)?;
        self.place(&mut connection).map(|_| connection)
    }

    fn unplaced_connections(&self, sql: &str, scope: &mut Scope) -> Result<IndexMap<String, Connection>> {
        let mentioned =
            self.file.connections.keys().filter(|name| self.file.has_connection(name) && mentions(sql, name));
        let resolve = |name: &String| match self.unplaced(name, scope) {
            // The name is only a table's alias.
            Err(_) if !is_read(sql, name) => None,
            connection => Some(connection.map(|connection| (name.clone(), connection))),
        };
        mentioned.filter_map(resolve).collect()
    }

    /// The connections that `sql` may name, as in `connection.stream`.
    pub(super) fn mentioned_connections(&self, sql: &str, scope: &mut Scope) -> Result<IndexMap<String, Connection>> {
        let mut connections = self.unplaced_connections(sql, scope)?;
        connections.values_mut().try_for_each(|connection| self.place(connection).map(drop))?;
        Ok(connections)
    }
}
