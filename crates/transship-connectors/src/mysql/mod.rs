//! MySQL and MariaDB.

mod catalog;
mod decode;
mod destination;
mod encode;
mod guests;
mod land;
mod ledger;
mod loader;
mod session;
mod settings;
mod source;
mod types;

use transship_core::{Destination, Result, Source};

use self::settings::Settings;
use crate::sql::{self, address, pool};
use crate::{Connection, Connector, Context};

const SYSTEM: &str = "mysql";

pub struct MySql;

impl Connector for MySql {
    fn accepts(&self, url: &str) -> bool {
        address::has_scheme(url, &["mysql", "mariadb"])
    }

    fn label(&self, connection: &Connection) -> Result<String> {
        Ok(Settings::new(connection)?.label)
    }

    fn sharing(&self, _: &Connection) -> crate::Sharing {
        crate::Sharing { reads: false, stages: true }
    }

    fn source(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Source>> {
        source::open(Settings::new(connection)?, pool::cap(connection), context)
    }

    fn destination(&self, connection: &Connection, _: &Context) -> Result<Box<dyn Destination>> {
        Ok(Box::new(destination::MySqlDestination::new(Settings::new(connection)?, pool::cap(connection))?))
    }
}

fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn quoted(names: &[String]) -> String {
    sql::list(names, |name| quote(name))
}

/// In hexadecimal, which means the same in every `sql_mode`.
fn literal(text: &str) -> String {
    format!("_utf8mb4 x'{}'", sql::ranges::hex(text.as_bytes()))
}
