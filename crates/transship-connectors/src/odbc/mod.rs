//! Any database with an ODBC driver, as a source.

mod catalog;
mod fetch;
mod manager;
mod settings;
mod source;
mod types;

use transship_core::{Destination, Result, Source};

use self::settings::Settings;
pub use self::settings::secret_spans;
use crate::{Connection, Connector, Context, sql};

pub struct Odbc;

impl Connector for Odbc {
    fn accepts(&self, url: &str) -> bool {
        url.split_once(':').is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("odbc"))
    }

    fn label(&self, connection: &Connection) -> Result<String> {
        Ok(Settings::new(connection)?.label)
    }

    fn source(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Source>> {
        // Connections cannot share a snapshot, so there is only one unless more are asked for.
        source::open(Settings::new(connection)?, connection.max_connections.map_or(1, usize::from), context)
    }

    fn destination(&self, _: &Connection, _: &Context) -> Result<Box<dyn Destination>> {
        Err(sql::only_a_source("ODBC"))
    }
}

/// The databases whose drivers, left to themselves, change values or hold whole tables in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
enum System {
    Postgres,
    Sqlite,
    MySql,
    Oracle,
    SqlServer,
    Other,
}

impl System {
    fn named(name: &str) -> Self {
        let known = [
            ("postgresql", Self::Postgres),
            ("sqlite", Self::Sqlite),
            ("mysql", Self::MySql),
            ("mariadb", Self::MySql),
            ("oracle", Self::Oracle),
            ("sql server", Self::SqlServer),
        ];
        known.into_iter().find(|(word, _)| name.to_lowercase().contains(word)).map_or(Self::Other, |(_, system)| system)
    }

    /// What is added to the connection string.
    fn attributes(self) -> &'static str {
        match self {
            Self::Postgres => ";UseDeclareFetch=1;Fetch=5000;BoolsAsChar=0;LFConversion=0;ByteaAsLongVarBinary=1",
            Self::Sqlite => ";StepAPI=1;BigInt=1",
            Self::MySql => ";NO_CACHE=1;FORWARD_CURSOR=1",
            _ => "",
        }
    }

    /// ODBC's number for the isolation level that gives a snapshot, and blocks no writer.
    fn isolation(self) -> Option<usize> {
        const REPEATABLE_READ: usize = 4;
        const SERIALIZABLE: usize = 8;
        match self {
            Self::Postgres | Self::MySql => Some(REPEATABLE_READ),
            Self::Oracle => Some(SERIALIZABLE),
            _ => None,
        }
    }

    /// Fixes how values are spelt.
    fn setup(self) -> &'static [&'static str] {
        match self {
            Self::Postgres => &[
                "set timezone = 'UTC'",
                "set datestyle = 'ISO, YMD'",
                "set intervalstyle = iso_8601",
                "set extra_float_digits = 3",
                "set default_transaction_read_only = on",
            ],
            Self::Sqlite => &["pragma query_only = 1"],
            _ => &[],
        }
    }
}
