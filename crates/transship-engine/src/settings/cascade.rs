//! The options of streams that a connection hands down to the steps that use it.

use transship_connectors::singer;
use transship_core::Result;
use transship_transform::Patterns;

use super::from_node;
use super::node::{Map, Node, Value};
use crate::{Connection, StreamOptions};

/// These count where the connection is read, and those where it is written.
pub const WHEN_READ: [&str; 11] = [
    "key",
    "refs",
    "cursor",
    "lookback",
    "new_files",
    "replication_method",
    "replication_key",
    "select",
    "columns",
    "checks",
    "on_error",
];
pub const WHEN_WRITTEN: [&str; 7] = ["key", "mode", "nested", "schema", "on_error", "partition_by", "allow_empty"];

/// Takes out what is not the connection's own. An API's `streams` are its own, and say where its rows are.
fn take_handed_down(connection: &mut Node) -> (Map, Map) {
    let taken =
        WHEN_READ.iter().chain(&WHEN_WRITTEN).filter_map(|key| Some(((*key).to_owned(), connection.take(key)?)));
    let (options, mut streams) = (taken.collect(), Map::new());
    if let Some(Node { value: Value::Map(own), .. }) = connection.get("streams")
        && own.values().all(|stream| stream.get("get").or(stream.get("post")).is_none())
        && (is_program(connection)
            || connection.get("url").is_some_and(|url| url.text("url").is_ok_and(|url| !url.starts_with("http"))))
    {
        streams = own.clone();
        connection.take("streams");
    }
    (options, streams)
}

/// A connection apart from any step.
pub fn connection(node: &Node, name: &str) -> Result<Connection> {
    let mut own = node.clone();
    let (options, streams) = take_handed_down(&mut own);
    let check =
        |node: &Node, path: &str| from_node::<StreamOptions>(&super::without_references(node), path, &[]).map(drop);
    check(&node.with(Value::Map(options)), name)?;
    for (stream, options) in &streams {
        let path = format!("{name}.streams.{stream}");
        check(&options.with(Value::Map(options.entries(&path)?)), &path)?;
    }
    own_options(&own, name, &[&["use"][..], &WHEN_READ, &WHEN_WRITTEN].concat())
}

/// A connection that has nothing left to hand down.
pub fn own_options(node: &Node, path: &str, neighbours: &[&str]) -> Result<Connection> {
    let mut own = node.clone();
    let plugins = crate::plugin::take_options(&mut own, path)?;
    let neighbours = [neighbours, &crate::plugin::connection_keys()].concat();
    let mut connection = Connection { plugins, ..from_node(&own, path, &neighbours)? };
    let variables =
        ["tap", "target"].into_iter().filter_map(|key| node.get(key)?.get("env")?.entries("env").ok()).flatten();
    connection.config.hidden.extend(variables.flat_map(|(_, variable)| variable.hidden).map(Into::into));
    Ok(singer::complete(connection))
}

/// Gives a tap or a target the URL of its name, by which its bookmarks and discoveries are known.
pub fn named(connection: Node, name: &str) -> Node {
    let has_url =
        connection.get("url").is_some_and(|url| url.text("url").is_ok_and(|url| !url.starts_with(singer::SCHEME)));
    if has_url || !is_program(&connection) {
        return connection;
    }
    let url = connection.with(Value::Text(format!("{}{name}", singer::SCHEME)));
    connection.merge(url.under("url"))
}

fn is_program(connection: &Node) -> bool {
    ["tap", "target"].into_iter().any(|key| connection.get(key).is_some_and(|program| !program.is_null()))
}

/// Lays a step over what its connections hand down.
pub fn inherit(step: &Node) -> Result<Node> {
    let (mut own, mut base) = (step.entries("a step")?, step.with(Value::Map(Map::new())));
    for (side, keys) in [("from", &WHEN_READ[..]), ("to", &WHEN_WRITTEN)] {
        let Some((mut options, streams)) = own.get_mut(side).map(take_handed_down) else { continue };
        options.retain(|key, _| keys.contains(&key.as_str()));
        base = base.merge(step.with(Value::Map(options)));
        if side == "from" && !streams.is_empty() {
            let described = with_streams(step, streams)?;
            own.insert("streams".to_owned(), step.with(Value::Map(described)));
        }
    }
    Ok(base.merge(step.with(Value::Map(own))))
}

/// A step's `streams` as a map, which has `*` if it names none.
pub fn entries(streams: Option<&Node>) -> Result<Map> {
    let mut entries = match streams.filter(|streams| !streams.is_null()) {
        Some(Node { value: Value::Map(streams), .. }) => streams.clone(),
        Some(names) => match from_node::<Vec<String>>(names, "streams", &[])? {
            listed if listed.is_empty() => {
                return Err(names.error("`streams` names none").hint("leave it out to move all streams"));
            }
            listed => listed.into_iter().map(|name| (name, Node::default())).collect(),
        },
        None => Map::new(),
    };
    if entries.keys().all(|name| name.starts_with('!')) {
        entries.shift_insert(0, "*".to_owned(), Node::default());
    }
    Ok(entries)
}

/// Which of `rules` gives a stream its options: its name, or else the last pattern. `None` if it is not moved.
pub fn rule_for(name: &str, rules: &[String]) -> Option<usize> {
    let matches = |rule: &str| {
        Patterns::parse(&[rule.to_owned()])
            .and_then(|rule| rule.choose("stream", &[vec![name.to_owned()]], |_| false))
            .is_ok()
    };
    let is_left_out = rules.iter().any(|rule| rule.strip_prefix('!').is_some_and(matches));
    let found = (0..rules.len()).filter(|at| !is_left_out && !rules[*at].starts_with('!') && matches(&rules[*at]));
    found.max_by_key(|at| !Patterns::is_pattern(&rules[*at]))
}

/// The step's streams, each over what its source says of it. What the step itself sets wins over that.
fn with_streams(step: &Node, described: Map) -> Result<Map> {
    let mut streams = entries(step.get("streams"))?;
    let rules: Vec<String> = streams.keys().cloned().collect();
    for (name, options) in described {
        let Some((rule, own)) = rule_for(&name, &rules).and_then(|at| streams.get_index(at)) else { continue };
        let mut below = options.entries(&name)?;
        for (key, option) in &mut below {
            *option = step.get(key).into_iter().cloned().fold(option.clone(), Node::merge);
        }
        let merged = options.with(Value::Map(below)).merge(own.with(Value::Map(own.entries(rule)?)));
        streams.insert(if Patterns::is_pattern(rule) { name } else { rule.clone() }, merged);
    }
    streams.sort_by_key(|name, _| name.starts_with('!'));
    Ok(streams)
}
