//! Oracle Database, as a source.

mod catalog;
mod session;
mod source;
mod types;

use transship_core::{Destination, Result, Source};

use self::session::Settings;
use crate::sql::{self, address, pool};
use crate::{Connection, Connector, Context};

pub struct Oracle;

impl Connector for Oracle {
    fn accepts(&self, url: &str) -> bool {
        address::has_scheme(url, &["oracle"])
    }

    fn label(&self, connection: &Connection) -> Result<String> {
        Ok(Settings::new(connection)?.label)
    }

    fn source(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Source>> {
        source::open(Settings::new(connection)?, pool::cap(connection), context)
    }

    fn destination(&self, _: &Connection, _: &Context) -> Result<Box<dyn Destination>> {
        Err(sql::only_a_source("Oracle"))
    }
}
