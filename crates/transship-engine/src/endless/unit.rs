//! The streams that a step makes of an endless source's.

use transship_core::{Endless, Error, Mode, Result, Stream, StreamName};
use transship_transform::Patterns;
use transship_transform::nested::Nesting;

use super::batch::Batch;
use crate::choose::{self, Chosen};
use crate::run::Run;
use crate::sources::Sources;
use crate::{OnError, Step, StreamOptions};

pub struct Unit {
    pub source: Stream,
    /// Its key in the `streams` of one commit's step.
    pub rule: String,
    pub name: StreamName,
    pub options: StreamOptions,
}

/// Refuses what has no meaning for a broker's messages.
pub fn validate(step: &Step) -> Result<()> {
    let options = || step.streams.iter().map(|(_, own)| own).chain([&step.options]);
    let unfit = [
        ("cursor", options().any(|own| own.cursor.is_some())),
        ("new_files", options().any(|own| own.new_files)),
        ("query", options().any(|own| own.query.is_some())),
        ("mode: replace", options().any(|own| own.mode == Some(Mode::Replace))),
        ("sample", step.sample.is_some()),
        ("approve", step.approve),
    ];
    match unfit.iter().find(|(_, is_set)| *is_set && step.from.is_endless()) {
        Some((name, _)) => {
            Err(Error::usage(format!("`{name}` is not for a queue, whose messages come once and never end"))
                .hint("leave it out, or land the messages in `store.NAME` and use it on that"))
        }
        None => Ok(()),
    }
}

/// The names and patterns of the source's streams that the step reads.
fn named(step: &Step) -> Result<Vec<String>> {
    let (computed, plain): (Vec<_>, Vec<_>) = step.streams.iter().partition(|(_, own)| own.sql.is_some());
    let mut names: Vec<String> = plain.iter().map(|(name, _)| name.clone()).collect();
    for sql in computed.iter().map(|(_, own)| own).chain([&step.options]).flat_map(|own| &own.sql) {
        names.extend(transship_sql::tables(sql)?.iter().map(|parts| parts.join(".")));
    }
    Ok(names.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect())
}

impl Unit {
    /// Without a `source`, the streams are those that the step names, or else the `only` one.
    pub fn all(run: &Run, source: Option<&dyn Endless>, only: Option<&str>) -> Result<Vec<Self>> {
        run.step.validate()?;
        let mut names = named(run.step)?;
        let streams = source.map(|source| source.streams(&names)).transpose()?.unwrap_or_else(|| {
            names.retain(|name| !Patterns::is_pattern(name));
            names.extend(only.filter(|only| !names.iter().any(|name| name == only)).map(str::to_owned));
            names.iter().map(|name| Stream::new(StreamName::plain(name), 0)).collect()
        });
        let sources = Sources::new(run.step, run.context, Some(Box::new(Batch::listing(streams))))?;
        let units = choose::streams(run.step, &sources)?.iter().map(Self::new).collect::<Result<Vec<_>>>()?;
        for (at, unit) in units.iter().enumerate() {
            let Self { source, name, .. } = unit;
            if units[..at].iter().any(|other| other.source.name == source.name || other.name == *name) {
                return Err(Error::usage(format!(
                    "two streams would read {} or write {name}, and each message comes only once",
                    source.name
                ))
                .hint("give each stream its own queue and its own `as`"));
            }
            let is_read = |other: &Self| other.source.name.to_string() == name.to_string();
            if run.step.from.is_endless()
                && run.step.to.exchange.is_none()
                && run.report.from == run.report.to
                && units.iter().any(is_read)
            {
                return Err(Error::usage(format!("{name} would be both read and written, for ever"))
                    .hint("name another with `--as`"));
            }
        }
        Ok(units)
    }

    fn new(Chosen { stream, name, options, inputs, .. }: &Chosen) -> Result<Self> {
        let [(_, input)] = &inputs[..] else {
            return Err(Error::usage("SQL over messages can read only their one stream, or it would be partial").hint(
                "use `lookup` for values from a table, or land the messages in `store.NAME` and join them there",
            ));
        };
        let on_error = options.on_error.or(Some(OnError::Reject));
        let options = StreamOptions { on_error, cursor: None, new_files: false, query: None, ..(*options).clone() };
        Ok(Self { source: input.stream.clone(), rule: stream.name.to_string(), name: name.clone(), options })
    }

    /// Whether a body would come out as it went in.
    pub fn is_plain(&self) -> bool {
        let StreamOptions { select, columns, attachments, sql, lookup, map, checks, nested, .. } = &self.options;
        (select.is_empty() && columns.is_empty() && attachments.is_empty() && lookup.is_empty() && map.is_empty())
            && (sql.is_none() && checks.is_empty() && *nested == Nesting::Keep)
            && (self.options.rules().is_none() && self.options.transform.0.is_empty())
    }

    /// The name under which messages have a column.
    pub fn source_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.options
            .columns
            .iter()
            .find(|(_, rule)| rule.0.rename.as_deref() == Some(name))
            .map_or(name, |(old, _)| old)
    }

    pub fn key(&self) -> Vec<String> {
        self.options.key_of(&self.source, |_| false)
    }
}
