//! Fills in `${env:X}`, `${var:x}`, `${secret:x}` and `${run:env}`, and keeps what must not be shown.

use indexmap::IndexMap;
use transship_core::{Error, Result, Secret, Sql};

use super::node::{Node, Value};

/// Variables may refer to variables so deep. Deeper, it is a cycle.
const MOST_DEPTH: usize = 8;
const MOST_REFERENCES: usize = 200_000;
const MOST_BYTES: usize = 1 << 20;
/// Shorter values of environment variables are no secrets, and masking them would garble messages.
const SHORTEST_MASKED: usize = 4;

const KINDS: &str = "use ${var:x}, ${env:X}, ${secret:x} or ${run:env}";

/// Stands in for a URL that is not known offline.
const UNKNOWN_URL: &str = "unknown/";

/// What only a project has.
pub trait Lookup {
    fn environment(&self) -> &str;
    fn variable(&self, name: &str) -> Result<Variable>;
    fn secret(&self, name: &str) -> Result<Secret>;
}

#[derive(Clone)]
pub enum Variable {
    /// It may have references of its own.
    Written(Node),
    /// It is data from a connection or the caller, and stays as it is.
    Plain(Node),
    /// It may be in a connection that is not to be read. An option that uses it is left at its default.
    Unread,
}

#[derive(Default)]
pub struct Scope<'a> {
    project: Option<Box<dyn Lookup + 'a>>,
    hidden: Mask,
    used: IndexMap<String, Variable>,
    looked_up: usize,
    unread: usize,
}

/// SQL in which each reference has itself as its value.
pub fn unfilled(text: &str) -> Sql {
    let found = references(text).map(|(kind, name)| format!("${{{kind}:{name}}}"));
    Sql { text: text.to_owned(), values: found.map(|own| (own.clone(), own.into())).collect() }
}

/// The names of the variables that `node` refers to, in its keys too.
pub fn variables_in(node: &Node) -> Vec<&str> {
    fn in_text(text: &str) -> impl Iterator<Item = &str> {
        references(text).filter_map(|(kind, name)| (kind == "var").then_some(name))
    }
    match &node.value {
        Value::Null => Vec::new(),
        Value::Text(text) => in_text(text).collect(),
        Value::List(items) => items.iter().flat_map(variables_in).collect(),
        Value::Map(map) => map.iter().flat_map(|(key, node)| in_text(key).chain(variables_in(node))).collect(),
    }
}

/// The kind and name of each reference in `text`.
fn references(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("${").skip(1).filter_map(reference).map(|(kind, name, _)| (kind, name))
}

/// The kind and name of the reference that `piece` starts with, after its `${`, and the rest.
fn reference(piece: &str) -> Option<(&str, &str, &str)> {
    let (reference, rest) = piece.split_once('}')?;
    let (kind, name) = reference.split_once(':')?;
    kind.bytes().all(|byte| byte.is_ascii_lowercase()).then_some((kind, name, rest))
}

/// Whether `piece`, which is no reference, was meant as one, like `${HOME}` or `${env.HOME}`.
fn is_mistyped(piece: &str) -> bool {
    let inner = piece.split_once('}').map_or("", |(inner, _)| inner.trim());
    inner.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && inner.chars().all(|c| c.is_alphanumeric() || "_-.: ".contains(c))
}

impl<'a> Scope<'a> {
    pub fn of_project(project: impl Lookup + 'a) -> Self {
        Self { project: Some(Box::new(project)), ..Self::default() }
    }

    /// The variables that have been filled in.
    pub fn variables(&self) -> &IndexMap<String, Variable> {
        &self.used
    }

    pub fn fill(&mut self, node: &Node) -> Result<Node> {
        let unread = self.unread;
        let is_connection = node.get("url").is_some();
        let mut entry = |(key, node): (&String, &Node)| {
            // Their SQL has its values bound.
            let filled = if is_connection && key == "views" { node.clone() } else { self.fill(node)? };
            let is_unknown = key == "url" && filled.is_null() && !node.is_null();
            Ok((key.clone(), if is_unknown { UNKNOWN_URL.into() } else { filled }))
        };
        let filled = match &node.value {
            Value::Null => Value::Null,
            Value::Text(text) => Value::Text(self.expand(text).map_err(|error| error.at(node.origin.clone()))?),
            Value::List(items) => Value::List(items.iter().map(|item| self.fill(item)).collect::<Result<_>>()?),
            Value::Map(map) => return Ok(node.with(Value::Map(map.iter().map(&mut entry).collect::<Result<_>>()?))),
        };
        let mut filled =
            Node { is_string: node.is_string, ..node.with(if self.unread > unread { Value::Null } else { filled }) };
        if let (Value::Text(text), Value::Text(written)) = (&filled.value, &node.value)
            && text != written
        {
            for (value, reference) in self.hidden.0.iter().filter(|(value, _)| text.contains(value.expose())) {
                filled.is_string |=
                    reference.starts_with("${secret:") && (written.contains(reference) || text == value.expose());
                filled.hidden.push(value.expose().to_owned());
            }
        }
        Ok(filled)
    }

    /// A name that is not known offline stays as it is written.
    pub fn fill_name(&mut self, name: &str, entry: &Node) -> Result<String> {
        match self.fill(&entry.with(Value::Text(name.to_owned())))?.value {
            Value::Text(filled) => Ok(filled),
            _ => Ok(name.to_owned()),
        }
    }

    /// Gives SQL the values of its references. Its text stays as it is.
    pub fn bind(&mut self, sql: &mut Sql) -> Result<()> {
        // One in a comment or a quoted name is not bound, and so needs no value.
        let probe = unfilled(&sql.text);
        let mut bound = probe.bound(|_| String::new()).1;
        // In a query for MongoDB, double quotes hold a text.
        let first_word = sql.text.trim_start().split_inclusive(['(', ' ']).next().unwrap_or_default();
        if first_word.starts_with(['{', '[']) || first_word.ends_with(".find(") || first_word.ends_with(".aggregate(") {
            bound = probe.values.iter().map(|(reference, _)| reference.as_str()).collect();
        }
        bound.sort_unstable();
        bound.dedup();
        let value = |reference: &str| Ok((reference.to_owned(), self.expand(reference)?.into()));
        sql.values = bound.into_iter().map(value).collect::<Result<_>>()?;
        Ok(())
    }

    pub fn expand(&mut self, text: &str) -> Result<String> {
        self.expand_at(text, 0)
    }

    fn expand_at(&mut self, text: &str, depth: usize) -> Result<String> {
        let mut pieces = text.split("${");
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match reference(piece) {
                Some((kind, name, rest)) => expanded.extend([&self.look_up(kind, name, depth)?, rest]),
                None if self.project.is_some() && is_mistyped(piece) => {
                    return Err(
                        Error::usage("a `${...}` here does not say what kind of value it stands for").hint(KINDS)
                    );
                }
                None => expanded.extend(["${", piece]),
            }
            self.looked_up += 1;
            if expanded.len() > MOST_BYTES || self.looked_up > MOST_REFERENCES {
                return Err(Error::usage(format!(
                    "variables grow beyond 1 MiB or {MOST_REFERENCES} references as they are filled in"
                )));
            }
        }
        Ok(expanded)
    }

    fn look_up(&mut self, kind: &str, name: &str, depth: usize) -> Result<String> {
        let reference = format!("${{{kind}:{name}}}");
        let missing = || Error::usage(format!("{reference} is not set"));
        let value = match (kind, &self.project) {
            ("env", _) => {
                transship_connectors::singer::program::withhold(name);
                std::env::var(name).map_err(|_| missing().hint("set and export that environment variable first"))?
            }
            ("secret", Some(project)) => project.secret(name)?.expose().to_owned(),
            ("run", Some(project)) if name == "env" => return Ok(project.environment().to_owned()),
            ("var", Some(_)) if depth >= MOST_DEPTH => {
                return Err(Error::usage(format!("{reference} refers to itself, through other variables or directly")));
            }
            ("var", Some(project)) => {
                let variable = project.variable(name)?;
                self.used.insert(name.to_owned(), variable.clone());
                match variable {
                    Variable::Written(node) => return self.expand_at(node.text("a variable")?, depth + 1),
                    Variable::Plain(node) => return node.text("a variable").map(str::to_owned),
                    Variable::Unread => {
                        self.unread += 1;
                        return Ok(String::new());
                    }
                }
            }
            (_, Some(_)) => {
                return Err(Error::usage(format!("{reference} cannot be filled in")).hint(KINDS));
            }
            (_, None) => {
                return Err(Error::usage(format!("{reference} cannot be filled in"))
                    .hint("outside a project, only ${env:NAME} can"));
            }
        };
        if value.len() >= SHORTEST_MASKED || (kind == "secret" && !value.is_empty()) {
            self.hidden.0.retain(|(_, known)| *known != reference);
            self.hidden.0.push((value.clone().into(), reference));
        }
        Ok(value)
    }

    /// Puts its reference back in the place of each value from a secret or an environment variable.
    pub fn mask(&self, text: &str) -> String {
        self.hidden.apply(text)
    }

    /// For texts that are kept, or written to files, as the step runs.
    pub fn masks(&self) -> Mask {
        self.hidden.clone()
    }
}

/// Each value that was filled in, with its reference.
#[derive(Debug, Clone, Default)]
pub struct Mask(Vec<(Secret, String)>);

impl Mask {
    pub fn apply(&self, text: &str) -> String {
        let mut hidden: Vec<_> = self.0.iter().collect();
        hidden.sort_by_key(|(value, _)| std::cmp::Reverse(value.expose().len()));
        let (mut masked, mut rest) = (String::new(), text);
        while let Some(first) = rest.chars().next() {
            // A message may have changed a value's case, or escaped it.
            let spelt = |value: &str| {
                [value.to_owned(), value.to_lowercase(), value.escape_debug().to_string()]
                    .into_iter()
                    .find(|form| rest.starts_with(form))
            };
            let found =
                hidden.iter().find_map(|(value, reference)| Some((spelt(value.expose())?.len(), reference.clone())));
            let (length, shown) = found.unwrap_or_else(|| (first.len_utf8(), first.to_string()));
            masked += &shown;
            rest = &rest[length..];
        }
        masked
    }
}
