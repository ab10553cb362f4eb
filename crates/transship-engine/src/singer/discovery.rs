//! Compares each discovery of a tap with the last, and logs the fields that came, went or changed their type.

use indexmap::IndexMap;
use transship_connectors::singer::SCHEME;
use transship_connectors::singer::tap::{Entry, Tap};
use transship_connectors::{Connection, Context};
use transship_core::{Error, Memory, Result};
use transship_store::StreamId;

use crate::drift::{self, Outline};
use crate::home::Home;
use crate::{Discovered, SchemaChange};

/// What the log has in the place of a step's name. A tap that has no name of its own goes by its program's.
pub fn subject(connection: &Connection) -> String {
    let name = connection.url.expose().trim_start_matches(SCHEME);
    name.rsplit_once('#').map_or(name, |(program, _)| program).to_owned()
}

/// Gives each change with its stream. The first discovery has none, and outside a project none is kept.
pub fn compare(connection: &Connection, entries: &[Entry], home: &Home) -> Result<Vec<(String, SchemaChange)>> {
    let Some(state) = home.state.as_ref().filter(|_| !entries.is_empty()) else { return Ok(Vec::new()) };
    let now: IndexMap<String, Outline> = entries.iter().map(|entry| (entry.name.clone(), entry.outline())).collect();
    let (json, mut changes) = (serde_json::to_string(&now).map_err(Error::system)?, Vec::new());
    state.change(&format!("singer discovery 1 {}", connection.url.expose()), &mut |last| {
        let Some(last) = last else { return Ok(Some(json.clone().into())) };
        let (before, none): (IndexMap<String, Outline>, _) =
            (serde_json::from_str(last.expose()).map_err(Error::system)?, Outline::new());
        for stream in now.keys().chain(before.keys().filter(|name| !now.contains_key(*name))) {
            let found = drift::changes(before.get(stream).unwrap_or(&none), now.get(stream).unwrap_or(&none), false);
            changes.extend(found.into_iter().map(|change| (stream.clone(), change)));
        }
        let logged = changes.iter().cloned().map(|(stream, SchemaChange { column, before, after })| {
            (StreamId { pipeline: String::new(), step: subject(connection), stream }, (column, before, after))
        });
        state.log_changes(&logged.collect::<Vec<_>>())?;
        Ok((last.expose() != json).then(|| json.clone().into()))
    })?;
    Ok(changes)
}

/// The streams of a tap's catalog. `None` if it has none.
pub fn streams(connection: &Connection, context: &Context, home: &Home) -> Result<Option<Vec<Discovered>>> {
    let tap = Tap::discover(connection, context)?;
    compare(connection, tap.entries(), home)?;
    let describe = |entry: &Entry| Discovered {
        name: entry.name.clone(),
        key: entry.key(),
        columns: entry.outline(),
        sampled: false,
        error: None,
    };
    Ok(Some(tap.entries().iter().map(describe).collect::<Vec<_>>()).filter(|streams| !streams.is_empty()))
}
