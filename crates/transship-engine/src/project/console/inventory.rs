//! Which variables and secrets the project uses, and where. It shows no credential and nothing of the machine's.

use std::ops::Range;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use transship_core::Result;
use utoipa::ToSchema;

use super::shape::{self, Shape};
use super::{Console, Entry, routes, secret, split, variable};
use crate::project::Project;
use crate::project::credentials::is_credential;
use crate::project::file::ProjectFile;
use crate::project::mappings::Flagged;
use crate::project::resolve::{is_read, mentions};
use crate::project::values::{Fetching, Values};
use crate::settings::filled::{Filled, Piece, Source};
use crate::settings::node::{Node, Value};
use crate::settings::{Scope, bound_in};

#[derive(Debug, Serialize, ToSchema)]
pub struct Inventory {
    pub variables: Vec<ListedVariable>,
    pub secrets: Vec<ListedSecret>,
    /// How many of those that the project uses are not set.
    pub missing: usize,
    /// Whether secrets can be entered here. They cannot if Vault keeps them.
    pub takes_secrets: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ListedVariable {
    pub name: String,
    /// As it is written, with `***` for a password. Null if it is not set, is a credential, or is in `vars_from`.
    pub value: Option<String>,
    pub is_set: bool,
    /// Whether it is a credential, and so is never shown.
    pub is_hidden: bool,
    /// False if it is used for an option that only the project file may set.
    pub is_editable: bool,
    /// `console`, `project` or `vars_from`.
    pub origin: Option<&'static str>,
    /// The connections and steps that use it.
    pub used_by: Vec<String>,
    /// The secrets that must be entered again with a new value, if that leads to another server.
    pub steers: Vec<String>,
    /// Who entered it, and when.
    pub by: Option<String>,
    pub at: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ListedSecret {
    pub name: String,
    pub is_set: bool,
    /// The connections and steps that use it.
    pub used_by: Vec<String>,
    /// Who entered it, and when. Null for one that was set from a shell.
    pub by: Option<String>,
    pub at: Option<String>,
}

/// Options that are filled in together.
pub(super) struct Group {
    /// A connection's or a step's name.
    pub owner: String,
    pub options: Vec<Filled>,
}

impl ProjectFile {
    /// The references that are bound in `owner`'s SQL of this `key`, laid over the connection that it reads.
    fn with_bound(&self, from: &Node, owner: &Node, key: &str) -> Option<Node> {
        let sql = owner.get(key)?;
        let bound = bound_in(sql.text(key).ok()?).into_iter().map(|reference| sql.with(Value::Text(reference)));
        let bound = Some(bound.collect::<Vec<_>>()).filter(|bound| !bound.is_empty())?;
        let mut connection = self.connection(from, 0).ok()?;
        // These have no say in the address, and may have references that need no value.
        for own in ["streams", "sql", "query", "checks"] {
            connection.take(own);
        }
        Some(connection.merge(sql.with(Value::List(bound)).under(key)))
    }

    /// Each of a step's queries, lookups and attachments that has references, laid over the connection that it asks.
    /// So its credentials are judged with that connection's address.
    pub(in crate::project) fn with_their_connections(&self, step: &Node) -> Vec<Node> {
        let entries = |node: &Node, key: &str| node.get(key).and_then(|own| own.entries(key).ok()).unwrap_or_default();
        let (step, mut all) = (self.with_files(step, 0).unwrap_or_default(), Vec::new());
        let streams = entries(&step, "streams").into_values().filter_map(|stream| self.with_files(&stream, 0).ok());
        let owners: Vec<Node> = streams.chain([step.clone()]).collect();
        for (owner, key) in owners.iter().flat_map(|own| [(own, "query"), (own, "sql")]) {
            all.extend(step.get("from").and_then(|from| self.with_bound(from, owner, key)));
            let sql = owner.get(key).and_then(|sql| sql.text(key).ok());
            let Some(sql) = sql.filter(|sql| key == "sql" && sql.contains("${")) else { continue };
            let others = self.connections.keys().filter(|name| mentions(sql, name) && is_read(sql, name));
            all.extend(others.filter_map(|name| self.with_bound(&Node::from(name.as_str()), owner, key)));
        }
        for (owner, key) in owners.iter().flat_map(|own| [(own, "lookup"), (own, "attachments")]) {
            for (column, mut own) in entries(owner, key) {
                own.take("to");
                let shared = entries(&step, key).get(&column).and_then(|shared| shared.get("from").cloned());
                let from = own.take("from").or(shared).or_else(|| step.get("from").cloned());
                if own.leaves("").iter().any(|(_, text, _)| text.contains("${")) {
                    let connection = from.and_then(|from| self.connection(&from, 0).ok());
                    all.extend(connection.map(|connection| connection.merge(own.under(&column).under(key))));
                }
            }
        }
        all
    }

    /// Every option that is ever filled in with entered values, as its owner, its key and its value. What is wrong with
    /// the file is left for `check` to find.
    fn fillable(&self) -> Vec<(String, String, Node)> {
        let mut all = Vec::new();
        let mut add = |owner: &str, key: &str, node: Node| all.push((owner.to_owned(), key.to_owned(), node));
        for name in self.connections.keys().filter(|name| self.has_connection(name)) {
            self.named(name).into_iter().for_each(|node| add(name, "", node));
        }
        let options = |node: &Node| self.with_files(node, 0).and_then(|node| node.entries("")).unwrap_or_default();
        for (pipeline, name, step) in self.steps() {
            let owner = format!("{pipeline}.{name}");
            self.with_their_connections(step).into_iter().for_each(|node| add(&owner, "", node));
            for (key, option) in options(step) {
                match (key.as_str(), &option.value) {
                    (_, Value::Text(name)) if ["from", "to"].contains(&&*key) && self.has_connection(name) => {}
                    ("from" | "to", _) => {
                        self.connection(&option, 0).into_iter().for_each(|own| add(&owner, &key, own))
                    }
                    ("streams", Value::Map(streams)) => {
                        for (name, stream) in streams {
                            add(&owner, &key, stream.with(Value::Text(name.clone())));
                            options(stream).into_iter().for_each(|(key, option)| add(&owner, &key, option));
                        }
                    }
                    _ => add(&owner, &key, option),
                }
            }
        }
        self.pipelines.iter().for_each(|(name, pipeline)| add(name, "", pipeline.notify.clone()));
        self.server.iter().for_each(|server| add("server", "server", server.clone()));
        let mut rows = |owner: &str, key: &str, mut node: Node, keys: &[&str]| {
            let whole = node.clone();
            for own in keys {
                let taken = node.take(own).into_iter();
                taken.for_each(|option| add(owner, if key == "vars_from" { key } else { own }, option));
            }
            if !node.is_null() {
                let both = self.connection(&node, 0).into_iter().chain(self.with_bound(&node, &whole, "query"));
                both.for_each(|node| add(owner, key, node));
            }
        };
        self.vars_from.iter().for_each(|node| rows("vars_from", "vars_from", node.clone(), &["query", "stream"]));
        rows("mappings", "", self.mappings.file.clone(), &["path"]);
        let mut lists = self.mappings.lists.clone();
        for from in lists.values_mut().filter_map(|list| list.take("allowed_from")) {
            rows("mappings", "allowed_from", from, &["query", "stream", "label", "id"]);
        }
        lists.into_values().for_each(|list| add("mappings", "", list));
        self.mappings.flags.values().for_each(|default| add("mappings", "flags", default.clone()));
        all
    }
}

/// A text with `***` for each of `hidden`.
fn starred(text: &str, mut hidden: Vec<Range<usize>>) -> String {
    hidden.sort_by_key(|range| range.start);
    let (mut shown, mut done) = (String::new(), 0);
    for range in hidden.into_iter().filter(|range| !text[range.clone()].starts_with("${")) {
        if range.start >= done {
            shown.extend([&text[done..range.start], "***"]);
        }
        done = done.max(range.end);
    }
    shown + &text[done..]
}

pub(super) fn without_passwords(text: &str) -> String {
    starred(text, shape::passwords(&Filled { text: text.to_owned(), ..Filled::default() }))
}

/// Each place where a reference stands.
type Uses<'a> = Vec<(&'a Group, &'a Filled, &'a Piece)>;

fn owners(uses: &Uses) -> Vec<String> {
    uses.iter().map(|(group, ..)| group.owner.clone()).collect::<IndexSet<_>>().into_iter().collect()
}

fn is_hidden(name: &str, uses: &Uses) -> bool {
    let is_within = |&(group, option, piece): &(&Group, &Filled, &Piece)| {
        let is_webhook = shape::keys(option) == ["webhook"];
        let holds = |range: &Range<usize>| range.start <= piece.range.start && piece.range.end <= range.end;
        // A URL's own password is starred, but the start of one that goes on elsewhere cannot be told.
        let cuts = |range: &Range<usize>| {
            piece.touches(range) && (range.start < piece.range.start || piece.range.end < range.end)
        };
        is_webhook || shape::credentials(option, &group.options).iter().any(|range| holds(range) || cuts(range))
    };
    let is_address = name.to_lowercase().ends_with("url") && !name.to_lowercase().contains("webhook");
    (is_credential(name) && !is_address) || uses.iter().any(is_within)
}

/// The secrets that a variable would take elsewhere, if it were entered.
fn steers(reference: &str, uses: &Uses) -> Vec<String> {
    let mut found = IndexSet::<String>::new();
    for (group, ..) in uses {
        let mut options = group.options.clone();
        for option in &mut options {
            let is_open = |piece: &Piece| !piece.is_known && piece.range.start == 0;
            // Any address will do in the place of one that is not set.
            if option.pieces.iter().any(is_open) && matches!(shape::of(option), Shape::Unknown) {
                option.text = "https://host".to_owned();
                let end = option.text.len();
                option.pieces.iter_mut().for_each(|piece| piece.range = 0..end);
            }
            for piece in &mut option.pieces {
                (piece.is_entered, piece.is_known) = (piece.reference == reference, true);
            }
        }
        let steered = routes::of(&options).into_iter().filter(|route| !route.steered_by.is_empty());
        found.extend(steered.filter(|route| split(&route.credential).0 == "secret").map(|route| route.credential));
    }
    found.iter().map(|reference| split(reference).1.to_owned()).collect()
}

impl Project {
    /// Fills in all that can be, with what `console` has.
    pub(super) fn survey(&self, console: &Console, fetching: Fetching) -> Vec<Group> {
        let values = Values::new(&self.file, Some(&self.state), fetching).with(console.clone());
        let mut scope = Scope::of_project(Flagged::new(self, values));
        let group = |(owner, key, node): (String, String, Node)| Group { owner, options: scope.survey(&key, &node) };
        self.file.fillable().into_iter().map(group).collect()
    }

    fn listed_variable(&self, name: &str, uses: &Uses, console: &Console) -> ListedVariable {
        let (entry, is_hidden) = (console.entry(&variable(name)), is_hidden(name, uses));
        let written = self.file.variables.get(name).and_then(|node| node.text(name).ok());
        let origin = match () {
            () if entry.is_some() => Some("console"),
            () if written.is_some() => Some("project"),
            () => self.file.vars_from.as_ref().map(|_| "vars_from"),
        };
        let value = entry.map(|entry| entry.value.as_str()).or(written).filter(|_| !is_hidden);
        ListedVariable {
            name: name.to_owned(),
            value: value.map(without_passwords),
            is_set: origin.is_some(),
            is_hidden,
            is_editable: !uses.iter().any(|(_, option, _)| matches!(shape::of(option), Shape::Closed)),
            origin,
            used_by: owners(uses),
            steers: steers(&variable(name), uses),
            by: entry.map(|entry| entry.by.clone()),
            at: entry.map(|entry| entry.at.clone()),
        }
    }

    /// It touches no connection.
    pub fn inventory(&self) -> Result<Inventory> {
        let (console, set) = (Console::read(&self.file, &self.state)?, self.state.secret_names()?);
        let (groups, mut all) = (self.survey(&console, Fetching::Offline), IndexMap::<String, Uses>::new());
        for (group, option) in groups.iter().flat_map(|group| group.options.iter().map(move |own| (group, own))) {
            for piece in option.pieces.iter().filter(|own| matches!(own.source, Source::Variable | Source::Secret)) {
                all.entry(piece.reference.clone()).or_default().push((group, option, piece));
            }
        }
        let entered = console.entries.values.keys().filter(|reference| split(reference).0 == "var").cloned();
        for reference in entered.chain(set.iter().map(|name| secret(name))) {
            all.entry(reference).or_default();
        }
        let (mut variables, mut secrets) = (Vec::new(), Vec::new());
        for (reference, uses) in all.iter().filter(|(reference, _)| !console.overridden.contains(*reference)) {
            match split(reference) {
                ("var", name) => variables.push(self.listed_variable(name, uses, &console)),
                (_, name) => {
                    let (by, at) =
                        console.entry(reference).map(|Entry { by, at, .. }| (by.clone(), at.clone())).unzip();
                    let is_set = set.iter().any(|own| own == name);
                    secrets.push(ListedSecret { name: name.to_owned(), is_set, used_by: owners(uses), by, at });
                }
            }
        }
        let states = variables.iter().map(|own| own.is_set).chain(secrets.iter().map(|own| own.is_set));
        let missing = states.filter(|is_set| !is_set).count();
        Ok(Inventory { variables, secrets, missing, takes_secrets: console.kept.secrets.is_some() })
    }
}
