//! PostgreSQL, through binary COPY in both directions.

mod catalog;
mod decode;
mod destination;
mod encode;
mod filter;
mod guests;
mod land;
mod loader;
mod numeric;
mod query;
mod reading;
mod session;
mod settings;
mod snapshot;
mod source;
mod survey;
pub mod tls;
mod types;

use transship_core::{Destination, Result, Source};

pub use self::session::{Pool, Session};
use self::settings::Settings;
use crate::sql::pool;
use crate::{Connection, Connector, Context};

const SYSTEM: &str = "postgres";

pub struct Postgres;

/// Connections to the server, each of which first runs `setup`.
pub fn connections(connection: &Connection, setup: &str) -> Result<Pool> {
    Ok(Pool::new(Settings::new(connection)?, setup))
}

impl Connector for Postgres {
    fn accepts(&self, url: &str) -> bool {
        url.split_once("://").is_some_and(|(scheme, _)| {
            ["postgres", "postgresql"].iter().any(|known| known.eq_ignore_ascii_case(scheme))
        })
    }

    fn label(&self, connection: &Connection) -> Result<String> {
        Ok(Settings::new(connection)?.label)
    }

    fn sharing(&self, _: &Connection) -> crate::Sharing {
        crate::Sharing { reads: true, stages: true }
    }

    fn source(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::PostgresSource::new(Settings::new(connection)?, pool::cap(connection), None, context)?))
    }

    fn source_at(&self, connection: &Connection, context: &Context, snapshot: &str) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::PostgresSource::new(Settings::new(connection)?, usize::MAX, Some(snapshot), context)?))
    }

    fn destination(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Destination>> {
        // Only the deciding transaction waits for the disk, and that makes all before it durable too.
        let brisk = if context.is_shared { "set idle_in_transaction_session_timeout = '3s'" } else { "" };
        let pool = connections(connection, &format!("set synchronous_commit = off; {brisk}"))?;
        Ok(Box::new(destination::PostgresDestination::new(pool, pool::cap(connection), context.is_shared)))
    }
}
