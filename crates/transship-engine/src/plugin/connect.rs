//! The plugins that a connection can name, as one connector.

use std::sync::Arc;

use indexmap::IndexMap;
use transship_connectors::plugin::Added;
use transship_connectors::{Connection, Connector, Context};
use transship_core::{Destination, Error, Result, Source, without_passwords};

use super::{Codec, Maker, Plugins, installed, tree};
use crate::settings::node::{Node, join};

/// Takes the plugins' options out of a connection's, and checks them while their lines are known.
pub fn take_options(connection: &mut Node, path: &str) -> Result<IndexMap<String, serde_json::Value>> {
    let (plugins, mut taken) = (installed(), IndexMap::new());
    for name in plugins.connection_keys() {
        let Some(options) = connection.take(name) else { continue };
        let checks = [
            plugins.sources.get(name).map(|own| own.check),
            plugins.destinations.get(name).map(|own| own.check),
            plugins.formats.get(name).map(|own| own.check),
        ];
        // It is not known yet whether it is read or written, and a step or an environment may add what is missing.
        let outcomes = checks.into_iter().flatten().map(|check| check(&options, &join(path, name)));
        let lenient = |outcome: Result<()>| outcome.err().filter(|error| !error.message().contains("missing field"));
        if let Some(error) =
            outcomes.map(lenient).collect::<Option<Vec<Error>>>().and_then(|all| all.into_iter().next())
        {
            return Err(error);
        }
        taken.insert(name.to_owned(), serde_json::to_value(&options).map_err(Error::system)?);
    }
    Ok(taken)
}

fn parts(connection: &Connection) -> (&str, &str) {
    connection.url.expose().split_once("://").unwrap_or_default()
}

fn make<T>(
    makers: &IndexMap<&str, Maker<T>>,
    (name, address): (&str, &str),
    connection: &Connection,
) -> Option<Result<T>> {
    let maker = makers.get(name)?;
    Some(tree(connection.plugins.get(name)).and_then(|options| (maker.make)(address, &options, name)))
}

impl Connector for Plugins {
    fn accepts(&self, url: &str) -> bool {
        let is_known = |scheme: &str| self.sources.contains_key(scheme) || self.destinations.contains_key(scheme);
        url.split_once("://").is_some_and(|(scheme, _)| is_known(scheme))
    }

    fn label(&self, connection: &Connection) -> Result<String> {
        let (scheme, _) = parts(connection);
        let check = match connection.is_written {
            true => self.destinations.get(scheme).map(|own| own.check),
            false => self.sources.get(scheme).map(|own| own.check),
        };
        check.map_or(Ok(()), |check| check(&tree(connection.plugins.get(scheme))?, scheme))?;
        Ok(without_passwords(connection.url.expose()))
    }

    fn source(&self, connection: &Connection, _: &Context) -> Result<Box<dyn Source>> {
        make(&self.sources, parts(connection), connection)
            .unwrap_or_else(|| Err(Error::absent(format!("{}:// can be written, but not read", parts(connection).0))))
    }

    fn destination(&self, connection: &Connection, _: &Context) -> Result<Box<dyn Destination>> {
        make(&self.destinations, parts(connection), connection)
            .unwrap_or_else(|| Err(Error::usage(format!("{}:// can be read, but not written", parts(connection).0))))
    }
}

impl Added for Plugins {
    fn codec(&self, extension: &str, connection: &Connection) -> Result<Arc<dyn Codec>> {
        make(&self.formats, (extension, ""), connection)
            .unwrap_or_else(|| Err(Error::usage(format!("no plugin has the format {extension}"))))
    }
}
