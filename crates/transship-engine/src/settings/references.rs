//! Fills in `${env:X}`, `${var:x}`, `${secret:x}` and `${run:env}`, and keeps what must not be shown.

use indexmap::IndexMap;
use transship_core::{Error, Result, Secret, Sql};

use super::filled::{Filled, Piece, Source, Warden};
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

    /// `None` if it gives nothing that was entered in the console.
    fn warden(&self) -> Result<Option<&dyn Warden>> {
        Ok(None)
    }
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
    /// Whether a reference that has no value is passed over.
    is_lenient: bool,
}

/// SQL in which each reference has itself as its value.
pub fn unfilled(text: &str) -> Sql {
    let found = references(text).map(|(kind, name)| format!("${{{kind}:{name}}}"));
    Sql { text: text.to_owned(), values: found.map(|own| (own.clone(), own.into())).collect() }
}

/// The references that SQL is given values for. One in a comment or a quoted name is not among them.
pub fn bound_in(text: &str) -> Vec<String> {
    let probe = unfilled(text);
    let mut bound = probe.bound(|_| String::new()).1;
    // In a query for MongoDB, double quotes hold a text.
    let first_word = text.trim_start().split_inclusive(['(', ' ']).next().unwrap_or_default();
    if first_word.starts_with(['{', '[']) || first_word.ends_with(".find(") || first_word.ends_with(".aggregate(") {
        bound = probe.values.iter().map(|(reference, _)| reference.as_str()).collect();
    }
    bound.sort_unstable();
    bound.dedup();
    bound.into_iter().map(str::to_owned).collect()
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

fn path_of(key: &str) -> Vec<String> {
    if key.is_empty() { Vec::new() } else { vec![key.to_owned()] }
}

impl<'a> Scope<'a> {
    pub fn of_project(project: impl Lookup + 'a) -> Self {
        Self { project: Some(Box::new(project)), ..Self::default() }
    }

    /// The variables that have been filled in.
    pub fn variables(&self) -> &IndexMap<String, Variable> {
        &self.used
    }

    /// For a connection, or another map of options. What was entered in the console is refused in a plain text.
    pub fn fill(&mut self, node: &Node) -> Result<Node> {
        self.fill_option("", node)
    }

    /// The option's `key` decides what may have been entered for it.
    pub fn fill_option(&mut self, key: &str, node: &Node) -> Result<Node> {
        let mut options = Vec::new();
        let filled = self.fill_at(&mut path_of(key), node, &mut options)?;
        if options.iter().any(|option| option.entered().next().is_some()) {
            self.warden()?.map_or(Ok(()), |warden| warden.permit(&options))?;
        }
        Ok(filled)
    }

    /// Each text as far as it can be filled in, and with nothing refused. It is to be looked at, and never used.
    pub fn survey(&mut self, key: &str, node: &Node) -> Vec<Filled> {
        let mut options = Vec::new();
        self.is_lenient = true;
        drop(self.fill_at(&mut path_of(key), node, &mut options));
        self.is_lenient = false;
        options
    }

    fn warden(&self) -> Result<Option<&dyn Warden>> {
        self.project.as_ref().map_or(Ok(None), |project| project.warden())
    }

    fn fill_text(&mut self, keys: &[String], (text, node): (&str, &Node), options: &mut Vec<Filled>) -> Result<String> {
        let mut option = Filled { keys: keys.to_vec(), origin: node.origin.clone(), ..Filled::default() };
        let expanded = self.expand(text, 0, &mut option).map_err(|error| error.at(node.origin.clone()));
        let mut filled = option.text.clone();
        if !self.is_lenient {
            expanded?;
            if option.entered().next().is_some() {
                filled = self.warden()?.map_or(Ok(filled), |warden| warden.confine(&option))?;
            }
        }
        options.push(option);
        Ok(filled)
    }

    fn fill_at(&mut self, keys: &mut Vec<String>, node: &Node, options: &mut Vec<Filled>) -> Result<Node> {
        let unread = self.unread;
        let filled = match &node.value {
            Value::Null => Value::Null,
            Value::Text(text) => Value::Text(self.fill_text(keys, (text, node), options)?),
            Value::List(items) => {
                Value::List(items.iter().map(|item| self.fill_at(keys, item, options)).collect::<Result<_>>()?)
            }
            Value::Map(map) => {
                let entry = |(key, own): (&String, &Node)| {
                    // Their SQL has its values bound.
                    if key == "views" && map.contains_key("url") {
                        return Ok((key.clone(), own.clone()));
                    }
                    keys.push(key.clone());
                    let filled = self.fill_at(keys, own, options)?;
                    keys.pop();
                    let is_unknown = key == "url" && filled.is_null() && !own.is_null();
                    Ok((key.clone(), if is_unknown { UNKNOWN_URL.into() } else { filled }))
                };
                return Ok(node.with(Value::Map(map.iter().map(entry).collect::<Result<_>>()?)));
            }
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
        match self.fill_option("streams", &entry.with(Value::Text(name.to_owned())))?.value {
            Value::Text(filled) => Ok(filled),
            _ => Ok(name.to_owned()),
        }
    }

    /// Gives SQL the values of its references. Its text stays as it is.
    pub fn bind(&mut self, sql: &mut Sql) -> Result<()> {
        let value = |reference: &str| {
            let mut filled = Filled::default();
            self.expand(reference, 0, &mut filled).map(|()| (reference.to_owned(), filled.text.into()))
        };
        sql.values = bound_in(&sql.text).iter().map(String::as_str).map(value).collect::<Result<_>>()?;
        Ok(())
    }

    /// Adds `text` to `filled`.
    fn expand(&mut self, text: &str, depth: usize, filled: &mut Filled) -> Result<()> {
        let mut pieces = text.split("${");
        filled.text += pieces.next().unwrap_or_default();
        for piece in pieces {
            match reference(piece) {
                Some((kind, name, rest)) => {
                    self.add_piece((kind, name), depth, filled)?;
                    filled.text += rest;
                }
                None if self.project.is_some() && is_mistyped(piece) => {
                    return Err(
                        Error::usage("a `${...}` here does not say what kind of value it stands for").hint(KINDS)
                    );
                }
                None => filled.text.extend(["${", piece]),
            }
            self.looked_up += 1;
            if filled.text.len() > MOST_BYTES || self.looked_up > MOST_REFERENCES {
                return Err(Error::usage(format!(
                    "variables grow beyond 1 MiB or {MOST_REFERENCES} references as they are filled in"
                )));
            }
        }
        Ok(())
    }

    fn add_piece(&mut self, (kind, name): (&str, &str), depth: usize, filled: &mut Filled) -> Result<()> {
        let (start, reference) = (filled.text.len(), format!("${{{kind}:{name}}}"));
        let is_known = match self.look_up((kind, name), depth, filled) {
            Ok(Some(value)) => {
                filled.text += &value;
                true
            }
            Err(error) if !self.is_lenient => return Err(error),
            _ => {
                filled.pieces.retain(|inner| inner.range.end <= start);
                filled.text.truncate(start);
                filled.text.extend(self.is_lenient.then_some('x'));
                false
            }
        };
        let source = match kind {
            "var" => Source::Variable,
            "secret" => Source::Secret,
            "run" => Source::Environment,
            _ => Source::Machine,
        };
        let may_be_entered = is_known && matches!(source, Source::Variable | Source::Secret);
        let is_entered = may_be_entered && self.warden()?.is_some_and(|warden| warden.is_entered(&reference));
        filled.pieces.push(Piece { range: start..filled.text.len(), reference, source, is_entered, is_known });
        Ok(())
    }

    /// `None` if it is not read. A variable with references of its own adds its text to `filled`, and gives no more.
    fn look_up(&mut self, (kind, name): (&str, &str), depth: usize, filled: &mut Filled) -> Result<Option<String>> {
        let reference = format!("${{{kind}:{name}}}");
        let missing = || Error::usage(format!("{reference} is not set"));
        let value = match (kind, &self.project) {
            ("env", _) => {
                transship_connectors::singer::program::withhold(name);
                std::env::var(name).map_err(|_| missing().hint("set and export that environment variable first"))?
            }
            ("secret", Some(project)) => project.secret(name)?.expose().to_owned(),
            ("run", Some(project)) if name == "env" => return Ok(Some(project.environment().to_owned())),
            ("var", Some(_)) if depth >= MOST_DEPTH => {
                return Err(Error::usage(format!("{reference} refers to itself, through other variables or directly")));
            }
            ("var", Some(project)) => {
                let variable = project.variable(name)?;
                self.used.insert(name.to_owned(), variable.clone());
                return match variable {
                    Variable::Written(node) => {
                        self.expand(node.text("a variable")?, depth + 1, filled).map(|()| Some(String::new()))
                    }
                    Variable::Plain(node) => node.text("a variable").map(|text| Some(text.to_owned())),
                    Variable::Unread => {
                        self.unread += 1;
                        Ok(None)
                    }
                };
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
        Ok(Some(value))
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
