//! Where a stream runs, as far as its options say.

use transship_connectors::http::Http;
use transship_connectors::{Connection, Connector, Sharing, files};

use crate::{Step, StreamOptions};

/// Each reason ends a sentence about the stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    Executors,
    /// Executors run its SQL if that looks across rows, and the coordinator stages the result.
    Queried(&'static str),
    Coordinator(&'static str),
}

fn sharing(connection: &Connection) -> Sharing {
    transship_connectors::find(connection).map(|connector| connector.sharing(connection)).unwrap_or_default()
}

fn first(reasons: &[(bool, &'static str)]) -> Option<&'static str> {
    reasons.iter().find(|(holds, _)| *holds).map(|(_, why)| *why)
}

fn why_not_read(from: &Connection) -> Option<&'static str> {
    first(&[
        (from.tap.is_some(), "a tap is one program with one bookmark"),
        (from.is_endless(), "a queue is shared among instances, not executors"),
        (Http.accepts(from.url.expose()), "an API's pages and rate are kept by one process"),
        (!from.views.is_empty(), "a pack's views are read by one process"),
        (from.max_connections.is_some(), "executors could not keep to its source's `max_connections`"),
        (!sharing(from).reads, "several machines cannot read its source from one snapshot"),
    ])
}

fn why_not_staged(to: &Connection) -> Option<&'static str> {
    first(&[
        (to.target.is_some() || to.receiver.is_some(), "a target is one program"),
        (to.is_endless(), "one process publishes to a queue, in order"),
        (files::is_pipe(to), "only one process can write to a pipe"),
        (to.max_connections.is_some(), "executors could not keep to its destination's `max_connections`"),
        (!sharing(to).stages, "one process writes its destination; a folder or a server takes parts side by side"),
    ])
}

impl Placement {
    pub fn of(step: &Step, options: &StreamOptions) -> Self {
        let tables = options.sql.iter().flat_map(|sql| transship_sql::tables(sql).unwrap_or_default());
        let prefixes: Vec<String> = tables.filter_map(|parts| parts.into_iter().next()).collect();
        let is_read = |name: &str| prefixes.iter().any(|prefix| prefix.eq_ignore_ascii_case(name));
        let others = step.connections.iter().filter(|(name, _)| is_read(name)).map(|(_, connection)| connection);
        let stays = [&step.from].into_iter().chain(others).find_map(why_not_read).or(first(&[
            (Http.accepts(step.to.url.expose()), "a load into an API has one ledger and one rate"),
            (step.keeps_records(), "`records` are kept by one process"),
            (options.new_files, "`new_files` are shared among instances, not executors"),
            (step.sample.is_some(), "a `sample` is chosen by one process"),
            (!options.attachments.is_empty(), "`attachments` are fetched by one process"),
            (!options.lookup.is_empty(), "a `lookup` is asked and remembered by one process"),
            (!options.map.is_empty(), "`map` counts values for one workbook"),
            (options.command.is_some(), "a `command` is one program"),
        ]));
        match (stays, why_not_staged(&step.to)) {
            (Some(why), _) => Self::Coordinator(why),
            (None, None) => Self::Executors,
            (None, Some(why)) if options.sql.is_some() && !options.is_incremental() => Self::Queried(why),
            (None, Some(why)) => Self::Coordinator(why),
        }
    }

    pub fn stays(self) -> bool {
        matches!(self, Self::Coordinator(_))
    }

    /// Where, and why.
    pub fn explained(self) -> (&'static str, &'static str) {
        match self {
            Self::Executors => ("executors", "any machine can read its splits and stage its parts"),
            Self::Queried(why) => ("executors for joins and aggregates, and the coordinator for the rest", why),
            Self::Coordinator(why) => ("coordinator", why),
        }
    }
}
