//! Fills in `${env:X}`, `${var:x}`, `${secret:x}` and `${run:env}`, and keeps what must not be shown.

use transship_core::{Error, Result, Secret, Sql, names};
use transship_store::State;

use super::node::{Map, Node, Value};

/// Variables may refer to variables so deep. Deeper, it is a cycle.
const MOST_DEPTH: usize = 8;
const MOST_REFERENCES: usize = 200_000;
const MOST_BYTES: usize = 1 << 20;
/// Shorter values of environment variables are no secrets, and masking them would garble messages.
const SHORTEST_MASKED: usize = 4;

#[derive(Default)]
pub struct Scope<'a> {
    /// Only a project has variables, secrets and an environment.
    pub project: Option<(Map, &'a State, &'a str)>,
    /// Each value that was filled in, with its reference.
    hidden: Vec<(Secret, String)>,
    looked_up: usize,
}

/// The kind and name of the reference that `piece` starts with, after its `${`, and the rest.
fn reference(piece: &str) -> Option<(&str, &str, &str)> {
    let (reference, rest) = piece.split_once('}')?;
    let (kind, name) = reference.split_once(':')?;
    kind.bytes().all(|byte| byte.is_ascii_lowercase()).then_some((kind, name, rest))
}

impl<'a> Scope<'a> {
    pub fn of_project(variables: Map, state: &'a State, environment: &'a str) -> Self {
        Self { project: Some((variables, state, environment)), ..Self::default() }
    }

    pub fn fill(&mut self, node: &Node) -> Result<Node> {
        Ok(node.with(match &node.value {
            Value::Null => Value::Null,
            Value::Text(text) => Value::Text(self.expand(text, 0).map_err(|error| error.at(node.origin.clone()))?),
            Value::List(items) => Value::List(items.iter().map(|item| self.fill(item)).collect::<Result<_>>()?),
            Value::Map(map) => {
                Value::Map(map.iter().map(|(key, node)| Ok((key.clone(), self.fill(node)?))).collect::<Result<_>>()?)
            }
        }))
    }

    /// Gives SQL the values of its references. Its text stays as it is.
    pub fn bind(&mut self, sql: &mut Sql) -> Result<()> {
        let found = sql.text.split("${").skip(1).filter_map(reference);
        // One in a comment or a quoted name is not bound, and so needs no value.
        let values =
            found.map(|(kind, name, _)| format!("${{{kind}:{name}}}")).map(|own| (own.clone(), own.into())).collect();
        let probe = Sql { text: sql.text.clone(), values };
        let mut bound = probe.bound(|_| String::new()).1;
        bound.sort_unstable();
        bound.dedup();
        let value = |reference: &str| Ok((reference.to_owned(), self.expand(reference, 0)?.into()));
        sql.values = bound.into_iter().map(value).collect::<Result<_>>()?;
        Ok(())
    }

    fn expand(&mut self, text: &str, depth: usize) -> Result<String> {
        let mut pieces = text.split("${");
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match reference(piece) {
                Some((kind, name, rest)) => expanded.extend([&self.look_up(kind, name, depth)?, rest]),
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
                std::env::var(name).map_err(|_| missing().hint("set and export that environment variable first"))?
            }
            ("secret", Some((_, state, environment))) => {
                let hint = format!("give its value on stdin to `transship secret set {name} --env {environment}`");
                state.secret(name)?.ok_or_else(|| missing().hint(hint))?.expose().to_owned()
            }
            ("run", Some((.., environment))) if name == "env" => return Ok((*environment).to_owned()),
            ("var", Some(_)) if depth >= MOST_DEPTH => {
                return Err(Error::usage(format!("{reference} refers to itself, through other variables or directly")));
            }
            ("var", Some((variables, ..))) => {
                let known: Vec<&String> = variables.keys().collect();
                let unset = || {
                    missing()
                        .hint(format!("set it under `vars`, or with `--var {name}=...`"))
                        .hint(names::suggest(name, &known))
                };
                let node =
                    variables.get(name).filter(|node| !matches!(node.value, Value::Null)).ok_or_else(unset)?.clone();
                return self.expand(node.text("a variable")?, depth + 1);
            }
            (_, Some(_)) => {
                return Err(Error::usage(format!("{reference} cannot be filled in"))
                    .hint("use ${var:x}, ${env:X}, ${secret:x} or ${run:env}"));
            }
            (_, None) => {
                return Err(Error::usage(format!("{reference} cannot be filled in"))
                    .hint("outside a project, only ${env:NAME} can"));
            }
        };
        if value.len() >= SHORTEST_MASKED || (kind == "secret" && !value.is_empty()) {
            self.hidden.retain(|(_, known)| *known != reference);
            self.hidden.push((value.clone().into(), reference));
        }
        Ok(value)
    }

    /// Puts its reference back in the place of each value from a secret or an environment variable.
    pub fn mask(&self, text: &str) -> String {
        let mut hidden: Vec<_> = self.hidden.iter().collect();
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
