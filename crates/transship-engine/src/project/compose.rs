//! Puts a step together from its connections and whatever it and they `use`.

mod api;

use std::collections::HashSet;

use transship_core::{Result, names};
use transship_transform::Patterns;

use super::file::ProjectFile;
use crate::packs::{self, Pack};
use crate::settings::node::{Map, Node, Value};
use crate::settings::{Scope, cascade, from_node, yaml};

/// A longer chain of `use` is a cycle.
const MOST_DEPTH: usize = 32;

/// Removes `when`, and says whether it lets the step or stream run.
fn is_wanted(node: &mut Node, scope: &mut Scope) -> Result<bool> {
    let when = node.take("when").map(|when| scope.fill_option("when", &when)).transpose()?;
    when.filter(|when| !when.is_null()).map_or(Ok(true), |when| from_node(&when, "when", &[]))
}

fn is_hidden(text: &str) -> bool {
    text.contains("${secret:") || text.contains("${env:")
}

fn is_file(name: &str) -> bool {
    name.ends_with(".yaml") || name.ends_with(".yml")
}

impl ProjectFile {
    /// `None` if `when` turns off the step, or every stream that it names.
    pub(super) fn compose(&self, step: &Node, scope: &mut Scope) -> Result<Option<Node>> {
        // An environment removes a step by setting it to null.
        if matches!(step.value, Value::Null) {
            return Ok(None);
        }
        let mut step = self.with_files(step, 0)?;
        if !is_wanted(&mut step, scope)? {
            return Ok(None);
        }
        let mut entries = step.entries("a step")?;
        for side in ["from", "to"] {
            if let Some(connection) = entries.get_mut(side) {
                // A variable may stand for a connection's name.
                let is_variable =
                    connection.text(side).is_ok_and(|text| text.starts_with("${var:") && text.ends_with('}'));
                let filled = is_variable.then(|| scope.fill(connection).ok()).flatten();
                let named = filled.filter(|filled| filled.text(side).is_ok_and(|name| self.has_connection(name)));
                *connection = self.connection(named.as_ref().unwrap_or(connection), 0)?;
            }
        }
        if let Some(Node { value: Value::Map(streams), .. }) = entries.get_mut("streams") {
            let mut wanted = Map::new();
            for (name, stream) in &*streams {
                let mut stream = self.with_files(stream, 0)?;
                if is_wanted(&mut stream, scope)? {
                    wanted.insert(name.clone(), stream);
                } else if !Patterns::is_pattern(name) && streams.keys().any(|other| Patterns::is_pattern(other)) {
                    // A pattern beside it must not bring it back.
                    wanted.insert(format!("!{name}"), Node::default());
                }
            }
            let named = |streams: &Map| streams.keys().any(|name| !name.starts_with('!'));
            if named(streams) && !named(&wanted) {
                return Ok(None);
            }
            wanted.sort_by_key(|name, _| name.starts_with('!'));
            *streams = wanted;
        }
        api::cascade_cursors(&mut entries, scope)?;
        Ok(Some(step.with(Value::Map(entries))))
    }

    /// Lays a node over the file that it uses.
    pub(super) fn with_files(&self, node: &Node, depth: usize) -> Result<Node> {
        let mut own = node.clone();
        let Some(base) = own.take("use") else { return Ok(own) };
        let name = used(&base, depth)?;
        if !is_file(name) {
            return Err(base.error("a step or stream can use only a .yaml file"));
        }
        let file = self.used_file(name, &base)?;
        Ok(self.with_files(&file, depth + 1)?.merge(own))
    }

    /// The project file and each file that it uses, through others or directly. A step reports one that cannot be read.
    pub(super) fn with_all_files(&self) -> Vec<Node> {
        let (mut files, mut seen, mut next) = (vec![self.written.clone()], HashSet::new(), 0);
        while let Some(file) = files.get(next) {
            let leaves = file.leaves("").into_iter();
            let names = leaves.filter(|(path, name, _)| path.rsplit('.').next() == Some("use") && is_file(name));
            let new = names.filter(|(_, name, _)| seen.insert((*name).to_owned()));
            let read: Vec<Node> = new.filter_map(|(_, name, _)| self.used_file(name, file).ok()).collect();
            files.extend(read);
            next += 1;
        }
        files
    }

    fn used_file(&self, name: &str, mention: &Node) -> Result<Node> {
        yaml::read(&self.folder.join(name)).map_err(|error| error.at(mention.origin.clone()))
    }

    /// A connection's options as a map. A text is a connection's name, or else a URL or a path.
    pub(super) fn connection(&self, node: &Node, depth: usize) -> Result<Node> {
        let mut own = node.clone();
        if let Some(base) = own.take("use") {
            let name = used(&base, depth)?;
            own.entries("a connection")?;
            let is_taken = self.connections.get(name).is_some_and(|named| !std::ptr::eq(named, node));
            let pack = Pack::find(name, &self.folder).filter(|_| !is_taken).map(|pack| pack.options()).transpose()?;
            let has_credentials = |pack: &Node| pack.leaves("").iter().any(|(_, text, _)| is_hidden(text));
            let base = match pack {
                Some(pack) if !has_credentials(&pack) => return Ok(api::overlay(pack, own)),
                Some(pack) => pack,
                None if is_file(name) => self.used_file(name, &base)?,
                // As a path it would give nothing, beside a `url`.
                None if !is_taken && own.get("url").is_some() && !name.contains([':', '$']) => {
                    let known: Vec<&String> = self.connections.keys().collect();
                    return Err(
                        packs::missing(&base, name).hint(format!("or name a connection: {}", names::listed(&known)))
                    );
                }
                None => base,
            };
            let mut base = self.connection(&base, depth + 1)?;
            for key in withheld(&base, &own) {
                base.take(key);
            }
            api::withhold(&mut base, &own);
            return Ok(api::overlay(base, own));
        }
        let Value::Text(text) = &node.value else {
            return node.entries("a connection").map(|entries| node.with(Value::Map(entries)));
        };
        match self.connections.get(text).filter(|named| !matches!(named.value, Value::Null)) {
            Some(named) => {
                used(node, depth).and_then(|_| self.connection(named, depth + 1)).map(|own| cascade::named(own, text))
            }
            None if text == "-" || text.contains(['/', '\\', '.', '$']) => {
                Ok(node.with(Value::Map(Map::from([("url".to_owned(), node.clone())]))))
            }
            None => {
                let known: Vec<&String> = self.connections.keys().collect();
                Err(node
                    .error(format!("there is no connection {text:?}"))
                    .hint(names::suggest(text, &known))
                    .hint("a path has a slash or an extension"))
            }
        }
    }

    /// The options of a connection that is given by its name, URL or path.
    pub(super) fn named(&self, name: &str) -> Result<Node> {
        self.connection(&name.into(), 0)
    }

    /// Checks a connection that no step may use, as far as that needs no references filled in.
    pub(super) fn check_connection(&self, name: &str, node: &Node) -> Result<()> {
        let composed = self.connection(node, 0)?;
        let is_plain = composed
            .leaves("")
            .iter()
            .all(|(path, text, _)| ["url", "password"].contains(&path.as_str()) || !text.contains("${"));
        if is_plain { cascade::connection(&composed, name).map(drop) } else { Ok(()) }
    }
}

/// Whether `own` is set, and may not start with the same `parts` between slashes as `base`. Of a URL, the first is the
/// scheme, and the third the user and the host.
fn leads_elsewhere(base: Option<&Node>, own: Option<&Node>, parts: usize) -> bool {
    let start = |node: &Node| node.text("").ok().map(|text| text.split('/').take(parts).collect::<Vec<_>>().join("/"));
    let is_open = |node: &Node| node.text("").is_ok_and(|text| text.contains(['?', '$']));
    own.is_some_and(|own| base.and_then(start) != start(own) || (parts > 1 && is_open(own)))
}

/// The credentials of `base` that `own` does not inherit, since they go only to the server that they were given for.
fn withheld(base: &Node, own: &Node) -> Vec<&'static str> {
    let differs = |key, parts| leads_elsewhere(base.get(key), own.get(key), parts);
    let password = differs("url", 3).then_some(["password"]);
    let keys = (differs("url", 1) || differs("endpoint", 3)).then_some([
        "access_key_id",
        "secret_access_key",
        "session_token",
    ]);
    let auth = differs("endpoint", 3).then_some("auth");
    password
        .into_iter()
        .flatten()
        .chain(keys.into_iter().flatten())
        .chain(auth)
        .chain(differs("url", usize::MAX).then_some("on_site"))
        .collect()
}

fn used(base: &Node, depth: usize) -> Result<&str> {
    let name = base.text("use")?;
    if depth < MOST_DEPTH {
        Ok(name)
    } else {
        Err(base.error(format!("{name:?} uses itself, through others or directly")))
    }
}
