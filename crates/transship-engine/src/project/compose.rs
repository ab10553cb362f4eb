//! Puts a step together from its connections and whatever it and they `use`.

use transship_connectors::Connection;
use transship_core::{Result, names};

use super::file::ProjectFile;
use crate::settings::node::{Map, Node, Value};
use crate::settings::{Scope, from_node, yaml};

/// A longer chain of `use` is a cycle.
const MOST_DEPTH: usize = 32;

/// Removes `when`, and says whether it lets the step or stream run.
fn is_wanted(node: &mut Node, scope: &mut Scope) -> Result<bool> {
    node.take("when").map_or(Ok(true), |when| from_node(&scope.fill(&when)?, "when", &[]))
}

fn is_pattern(name: &str) -> bool {
    name.contains(['*', '?', '/']) || name.starts_with('!')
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
                *connection = self.connection(connection, 0)?;
            }
        }
        if let Some(Node { value: Value::Map(streams), .. }) = entries.get_mut("streams") {
            let mut wanted = Map::new();
            for (name, stream) in &*streams {
                let mut stream = self.with_files(stream, 0)?;
                if is_wanted(&mut stream, scope)? {
                    wanted.insert(name.clone(), stream);
                } else if !is_pattern(name) && streams.keys().any(|other| is_pattern(other)) {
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
        Ok(Some(step.with(Value::Map(entries))))
    }

    /// Lays a node over the file that it uses.
    fn with_files(&self, node: &Node, depth: usize) -> Result<Node> {
        let mut own = node.clone();
        let Some(base) = own.take("use") else { return Ok(own) };
        let name = used(&base, depth)?;
        if !is_file(name) {
            return Err(base.error("a step or stream can use only a .yaml file"));
        }
        let file = self.used_file(name, &base)?;
        Ok(self.with_files(&file, depth + 1)?.merge(own))
    }

    fn used_file(&self, name: &str, mention: &Node) -> Result<Node> {
        yaml::read(&self.folder.join(name)).map_err(|error| error.at(mention.origin.clone()))
    }

    /// A connection's options as a map. A text is a connection's name, or else a URL or a path.
    pub(super) fn connection(&self, node: &Node, depth: usize) -> Result<Node> {
        let mut own = node.clone();
        if let Some(base) = own.take("use") {
            let base = match used(&base, depth)? {
                name if is_file(name) => self.used_file(name, &base)?,
                _ => base,
            };
            let mut base = self.connection(&base, depth + 1)?;
            // A password goes only to the server that it was given for.
            if own.entries("a connection")?.contains_key("url") {
                base.take("password");
            }
            return Ok(base.merge(own));
        }
        let Value::Text(text) = &node.value else {
            return node.entries("a connection").map(|entries| node.with(Value::Map(entries)));
        };
        match self.connections.get(text).filter(|named| !matches!(named.value, Value::Null)) {
            Some(named) => used(node, depth).and_then(|_| self.connection(named, depth + 1)),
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

    /// Checks a connection that no step may use, as far as that needs no references filled in.
    pub(super) fn check_connection(&self, name: &str, node: &Node) -> Result<()> {
        let composed = self.connection(node, 0)?;
        let is_plain = composed
            .leaves("")
            .iter()
            .all(|(path, text, _)| ["url", "password"].contains(&path.as_str()) || !text.contains("${"));
        if is_plain { from_node::<Connection>(&composed, name, &["use"]).map(drop) } else { Ok(()) }
    }
}

fn used(base: &Node, depth: usize) -> Result<&str> {
    let name = base.text("use")?;
    if depth < MOST_DEPTH {
        Ok(name)
    } else {
        Err(base.error(format!("{name:?} uses itself, through others or directly")))
    }
}
