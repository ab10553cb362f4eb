//! Options as people write them: a tree of texts, which get their types only from the structs that they fill.

pub mod cascade;
mod deserialize;
pub mod edit;
pub mod filled;
mod flags;
pub mod node;
mod references;
pub mod yaml;

pub use deserialize::from_node;
pub use flags::Settings;
pub use references::{Lookup, Mask, Scope, Variable, bound_in, unfilled, variables_in};
use transship_connectors::Connector;
use transship_connectors::http::Http;
use transship_core::{Error, Place, Result};
use transship_transform::Patterns;

use self::node::{Node, Value};
use crate::arrivals::ArrivalOptions;
use crate::sample::Sample;
use crate::{Connection, Step, StreamOptions};

/// The keys of a step that are not a stream's too.
const STEP_KEYS: [&str; 7] = ["from", "to", "format", "streams", "sample", "approve", "drain"];

fn step_keys() -> Vec<&'static str> {
    [&STEP_KEYS[..], &ArrivalOptions::KEYS[..]].concat()
}

/// Their references are bound as values, and never become part of the text.
const SQL_KEYS: [&str; 3] = ["sql", "query", "checks"];

/// Fills in all of a step or a stream but its SQL.
fn fill(node: &Node, scope: &mut Scope, is_step: bool) -> Result<Node> {
    let Value::Map(options) = &node.value else { return scope.fill(node) };
    let mut filled = options.clone();
    for (key, option) in &mut filled {
        match (key.as_str(), &mut option.value) {
            ("streams", Value::Map(streams)) if is_step => {
                for (name, own) in std::mem::take(streams) {
                    if streams.insert(scope.fill_name(&name, &own)?, fill(&own, scope, false)?).is_some() {
                        return Err(own.error(format!("{name} names the same stream as another entry")));
                    }
                }
            }
            ("sample", Value::Map(sample)) if is_step => {
                let is_sql = |key: &str, option: &Node| key == "score" && matches!(option.value, Value::Text(_));
                for (_, option) in sample.iter_mut().filter(|(key, option)| !is_sql(key, option)) {
                    *option = scope.fill_option("sample", option)?;
                }
            }
            // Commas are part of a check.
            ("checks", Value::Text(_)) => option.value = Value::List(vec![option.clone()]),
            (key, _) if SQL_KEYS.contains(&key) => {}
            (key, _) => *option = scope.fill_option(key, option)?,
        }
    }
    Ok(node.with(Value::Map(filled)))
}

/// Places an error in a piece of SQL in the file, and keeps its place within the SQL.
fn within(error: Error, origin: &Place) -> Error {
    let inner = error.place().clone();
    match inner.source.as_ref().filter(|_| inner.line.is_some() && origin.source.is_some()) {
        Some(source) => {
            error.rewritten(|text| if text == source { format!("{origin}, in {text}") } else { text.to_owned() })
        }
        None => error.at(origin.clone()),
    }
}

fn stream_options(node: &Node, path: &str, neighbours: &[&str], scope: &mut Scope) -> Result<StreamOptions> {
    let mut options: StreamOptions = from_node(node, path, neighbours)?;
    let StreamOptions { sql, query, checks, .. } = &mut options;
    for (key, all) in SQL_KEYS.into_iter().zip([sql.as_mut_slice(), query.as_mut_slice(), checks]) {
        let leaves = node.get(key).map(|option| option.leaves("")).unwrap_or_default();
        for (sql, (_, _, origin)) in all.iter_mut().zip(leaves) {
            scope.bind(sql).map_err(|error| error.at(origin.clone()))?;
            let alone = match key {
                "sql" => StreamOptions { sql: Some(sql.clone()), ..StreamOptions::default() },
                "checks" => StreamOptions { checks: vec![sql.clone()], ..StreamOptions::default() },
                _ => continue,
            };
            alone.validate().map_err(|error| within(error, origin))?;
        }
    }
    options.validate().map_err(|error| error.at(node.origin.clone())).map(|()| options)
}

/// The tree without the values that have references, which so have their defaults.
pub fn without_references(node: &Node) -> Node {
    match &node.value {
        Value::Map(map) => {
            node.with(Value::Map(map.iter().map(|(key, own)| (key.clone(), without_references(own))).collect()))
        }
        _ if node.leaves("").iter().any(|(_, text, _)| text.contains("${")) => node.with(Value::Null),
        _ => node.clone(),
    }
}

/// Checks the options of a step or a stream as it is written, apart from its connections and references.
pub fn check_spelling(node: &Node, path: &str) -> Result<()> {
    let mut node =
        without_references(&node.with(Value::Map(node.entries(if path.is_empty() { "a step" } else { path })?)));
    let own_keys = [vec!["use", "when"], if path.is_empty() { step_keys() } else { Vec::new() }].concat();
    let streams = node.get("streams").and_then(|streams| streams.entries("streams").ok()).unwrap_or_default();
    own_keys.iter().for_each(|key| drop(node.take(key)));
    from_node::<StreamOptions>(&node, path, &own_keys)?;
    streams.iter().try_for_each(|(name, own)| check_spelling(own, &format!("streams.{name}")))
}

/// Makes a step from a tree in which connections are resolved.
pub fn step(node: &Node, scope: &mut Scope) -> Result<Step> {
    let mut node = fill(&cascade::inherit(&crate::packs::beneath(node)?)?, scope, true)?;
    let [from, to, format, streams, sample, approve, drain] = STEP_KEYS.map(|key| node.take(key));
    let arrivals = ArrivalOptions::KEYS.into_iter().filter_map(|key| Some((key.to_owned(), node.take(key)?))).collect();
    let arrivals = from_node(&node.with(Value::Map(arrivals)), "", &[])?;
    let url = to.as_ref().and_then(|to| to.get("url")?.text("url").ok());
    if url.is_some_and(|url| Http.accepts(url)) && node.get("on_error").is_none_or(Node::is_null) {
        node = node.clone().merge(node.with(Value::Text("reject".to_owned())).under("on_error"));
    }
    let connection = |connection: Option<Node>, side: &str| {
        let missing = || node.error(format!("the step has no `{side}`")).hint("name a connection, a path or a URL");
        let connection = cascade::own_options(&connection.ok_or_else(missing)?, side, &[])?;
        if connection.url.expose().is_empty() { Err(missing()) } else { Ok(connection) }
    };
    let options = stream_options(&node, "", &step_keys(), scope)?;
    let streams: Vec<(String, StreamOptions)> = match streams {
        None => Vec::new(),
        Some(empty @ Node { value: Value::List(_), .. }) if empty.leaves("").is_empty() => {
            return Err(empty.error("`streams` names none").hint("leave it out to move all streams"));
        }
        Some(Node { value: Value::Map(streams), .. }) => {
            let own = |(name, own): (String, Node)| {
                let path = format!("streams.{name}");
                let cascaded = node.clone().merge(own.with(Value::Map(own.entries(&path)?)));
                Ok((name, stream_options(&cascaded, &path, &[], scope)?))
            };
            streams.into_iter().map(own).collect::<Result<_>>()?
        }
        Some(names) => {
            from_node::<Vec<String>>(&names, "streams", &[])?.into_iter().map(|name| (name, options.clone())).collect()
        }
    };
    let patterns = streams.iter().flat_map(|(name, own)| own.select.iter().chain([name])).chain(&options.select);
    Patterns::parse(&patterns.cloned().collect::<Vec<_>>()).map_err(|error| error.at(node.origin.clone()))?;
    let format = format.map(|format| from_node(&format, "format", &[])).transpose()?;
    let step = Step {
        from: connection(from, "from")?,
        to: Connection { is_written: true, ..connection(to, "to")? },
        sample: sample.map(|sample| Sample::read(&sample, scope)).transpose()?,
        approve: approve.map_or(Ok(false), |approve| from_node(&approve, "approve", &[]))?,
        drain: drain.map_or(Ok(false), |drain| from_node(&drain, "drain", &[]))?,
        arrivals,
        format,
        streams,
        options,
        mask: scope.masks(),
        ..Step::default()
    };
    let replicates = |own: &StreamOptions| own.replication_method.is_some() || own.replication_key.is_some();
    if step.from.tap.is_none() && step.streams.iter().map(|(_, own)| own).chain([&step.options]).any(replicates) {
        return Err(node.error("`replication_method` and `replication_key` are for a tap").hint("use `cursor`"));
    }
    step.validate().map_err(|error| error.at(node.origin.clone())).map(|()| step)
}
