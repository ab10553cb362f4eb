//! Singer taps and targets: programs that are run as a source or a destination.

pub mod program;
pub mod tap;
pub mod target;

use transship_core::{Destination, Error, Result, Source};

pub use self::program::{Config, Program};
use crate::{Connection, Connector, Context};

/// What follows it is the connection's name, or else stands for its program and config.
pub const SCHEME: &str = "singer://";

/// Gives a tap or a target that has no name its URL. A date in its config is no part of that, since it moves on.
pub fn complete(mut connection: Connection) -> Connection {
    if let Some(program) =
        connection.tap.as_ref().or(connection.target.as_ref()).filter(|_| connection.url.expose().is_empty())
    {
        let is_date = |text: &str| text.get(..10).is_some_and(|start| start.parse::<chrono::NaiveDate>().is_ok());
        let digest = connection.config.digest(|value| !value.as_str().is_some_and(is_date));
        connection.url = format!("{SCHEME}{}#{}", program.name(), &digest[..6]).into();
    }
    connection
}

/// Another system would ignore them.
pub fn refuse_stray_options(connection: &Connection) -> Result<()> {
    let Connection { url, tap, target, config, .. } = connection;
    match (tap.is_some() || target.is_some(), Singer.accepts(url.expose())) {
        (true, false) => {
            Err(Error::usage("a connection has either a `url`, or a `tap` or `target`").hint("remove one of them"))
        }
        (false, false) if !config.values.is_empty() => {
            Err(Error::usage("a connection's `config` is for a `tap` or a `target`"))
        }
        _ => Ok(()),
    }
}

pub struct Singer;

impl Connector for Singer {
    fn accepts(&self, url: &str) -> bool {
        url.starts_with(SCHEME)
    }

    fn label(&self, connection: &Connection) -> Result<String> {
        match program::of(connection)? {
            (_, "tap") if connection.is_written => Err(Error::usage("a tap can be read, but not written")),
            _ => Ok(connection.url.expose().to_owned()),
        }
    }

    fn source(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Source>> {
        Ok(Box::new(tap::TapSource::new(connection, context)?))
    }

    fn destination(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Destination>> {
        target::destination(connection, context)
    }
}
