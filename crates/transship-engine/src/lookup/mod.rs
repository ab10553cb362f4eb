//! `lookup`: values that a table or a service normalises.

mod options;
mod service;
mod stage;
mod table;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Field;
use transship_connectors::Connector;
use transship_connectors::http::Http;
use transship_core::{Error, Result, names, tag};
use transship_formats::value::Latitude;

pub use self::options::Lookup;
use self::service::Service;
use self::stage::{Looker, Oracle};
use self::table::Table;
use crate::choose::Chosen;
use crate::feed::Shared;
use crate::run::Run;
use crate::sources::{Listed, Located, Sources};

/// In a request, this stands for the value, as its column's name does.
const VALUE: &str = "value";

enum Verdict {
    Found,
    Absent,
    /// No setting lets the row pass, for this reason.
    Bad(String),
}

/// One of each for every value that was asked about.
struct Answers {
    verdicts: Vec<Verdict>,
    results: ArrayRef,
}

fn is_number(field: &Field) -> bool {
    field.data_type().is_numeric() || tag::is_long_number(field)
}

fn typed(values: &ArrayRef, from: &Field, to: &Field) -> Result<ArrayRef> {
    transship_transform::cast(values, from, to, Latitude::Declared)
}

/// What the lookups of one step ask, each opened once.
struct Oracles<'r, 'a> {
    run: &'r Run<'a>,
    sources: &'r Sources<'r>,
    shared: &'r Shared<'r>,
    tables: HashMap<String, Arc<Table>>,
    services: HashMap<Option<String>, Arc<Service>>,
}

impl Oracles<'_, '_> {
    fn stream(&self, Lookup { from, stream, .. }: &Lookup) -> Result<Located> {
        let connect = |connection| Listed::connect(connection, self.run.context).map(Arc::new);
        let named = from.as_ref().map(|name| self.run.context.connection(name));
        // Rows that are being retried stand in for the step's source, and have no other stream.
        let own = self
            .sources
            .connected_own()
            .filter(|own| stream.as_ref().is_some_and(|name| own.find(name, true).is_some()));
        let listed = match (&named, own) {
            (None, Some(own)) => own,
            _ => connect(named.as_ref().unwrap_or(&self.run.step.from))?,
        };
        let known: Vec<String> = listed.streams.iter().map(|own| own.name.to_string()).collect();
        match (stream, &listed.streams[..]) {
            (None, [only]) => Ok(listed.located(only, false)),
            (None, _) => Err(Error::usage("it is not clear which stream is the table")
                .hint(format!("set `stream` to one of: {}", names::listed(&known)))),
            (Some(name), _) => listed
                .find(name, false)
                .ok_or_else(|| Error::usage(format!("there is no stream {name:?}")).hint(names::suggest(name, &known))),
        }
    }

    fn service(&self, from: Option<&String>) -> Result<Service> {
        let connection = from.map_or_else(|| self.run.step.from.clone(), |name| self.run.context.connection(name));
        if !Http.accepts(connection.url.expose()) {
            return Err(Error::usage("`get` and `post` ask an HTTP service").hint("name its connection in `from`"));
        }
        let name = format!("{from:?} {}", Http.label(&connection)?);
        Service::new(&name, &connection, self.run.home.state_or_new()?, self.run.progress.stop.clone())
    }

    fn open(&mut self, column: &str, options: &Lookup) -> Result<Oracle> {
        let Lookup { from, stream, compared, take, ignore_case, .. } = options;
        if options.path().is_some() {
            let service =
                self.services.get(from).cloned().map_or_else(|| self.service(from.as_ref()).map(Arc::new), Ok)?;
            return Ok(Oracle::Service(self.services.entry(from.clone()).or_insert(service).clone()));
        }
        let name = format!("{:?}", (from, stream, compared.as_deref().unwrap_or(column), take, ignore_case));
        let read = || Table::read(self.stream(options)?, (column, options), self.shared).map(Arc::new);
        let table = self.tables.get(&name).cloned().map_or_else(read, Ok)?;
        Ok(Oracle::Table(self.tables.entry(name).or_insert(table).clone()))
    }
}

pub(crate) fn add<'a>(run: &mut Run<'a>, chosen: &mut [Chosen<'a>], sources: &Sources, shared: &Shared) -> Result<()> {
    let mut oracles = Oracles { run, sources, shared, tables: HashMap::new(), services: HashMap::new() };
    for chosen in chosen {
        for (column, options) in &chosen.options.lookup {
            let is_replaced = |name: &String| {
                options.column.is_none() && chosen.options.renamed(name).to_lowercase() == column.to_lowercase()
            };
            if chosen.options.cursor.as_ref().is_some_and(is_replaced) {
                return Err(Error::usage("`lookup` would replace the cursor's column, whose order it would lose")
                    .hint("give the result a column of its own with `as`"));
            }
            // Two keys may become one.
            chosen.stream.key_is_enforced &= !chosen.stream.key.iter().any(is_replaced);
            let oracle =
                oracles.open(column, options).map_err(|error| error.hint(format!("this is `lookup.{column}`")))?;
            if let Oracle::Table(table) = &oracle {
                chosen.stream.revision += &format!("{:x}", table.digest);
            }
            let (stream, column, options) = (chosen.name.to_string(), column.clone(), options.clone());
            chosen.additions.after_sql.push(Arc::new(Looker {
                stream,
                column,
                options,
                oracle,
                absent: Default::default(),
            }));
        }
    }
    Ok(())
}
