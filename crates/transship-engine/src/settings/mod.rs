//! Options as people write them: a tree of texts, which get their types only from the structs that they fill.

mod deserialize;
mod flags;
pub mod node;
mod references;
pub mod yaml;

pub use deserialize::from_node;
pub use flags::Settings;
pub use references::Scope;
use transship_core::Result;
use transship_transform::Patterns;

use self::node::{Node, Value};
use crate::{Connection, Step, StreamOptions};

/// The keys of a step that are not a stream's too.
const STEP_KEYS: [&str; 4] = ["from", "to", "format", "streams"];

/// Makes a step from a tree in which connections and references are resolved.
pub fn step(mut node: Node) -> Result<Step> {
    let [from, to, format, streams] = STEP_KEYS.map(|key| node.take(key));
    let connection = |connection: Option<Node>, side: &str| {
        let missing = || node.error(format!("the step has no `{side}`")).hint("name a connection, a path or a URL");
        let connection: Connection = from_node(&connection.ok_or_else(missing)?, side, &[])?;
        if connection.url.expose().is_empty() { Err(missing()) } else { Ok(connection) }
    };
    let options: StreamOptions = from_node(&node, "", &STEP_KEYS)?;
    let streams: Vec<(String, StreamOptions)> = match streams {
        None => Vec::new(),
        Some(empty @ Node { value: Value::List(_), .. }) if empty.leaves("").is_empty() => {
            return Err(empty.error("`streams` names none").hint("leave it out to move all streams"));
        }
        Some(Node { value: Value::Map(streams), .. }) => {
            let own = |(name, own): (String, Node)| {
                let path = format!("streams.{name}");
                let cascaded = node.clone().merge(own.with(Value::Map(own.entries(&path)?)));
                Ok((name, from_node(&cascaded, &path, &[])?))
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
    Ok(Step { from: connection(from, "from")?, to: connection(to, "to")?, format, streams, options, ..Step::default() })
}
