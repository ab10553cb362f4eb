//! MongoDB, with BSON written from Arrow and read into it directly.

mod address;
mod decimal;
mod destination;
mod mark;
mod server;
mod source;

use transship_core::{Destination, Result, Source};

use self::address::Address;
use self::server::Server;
use crate::{Connection, Connector, Context};

const SYSTEM: &str = "mongodb";
const ID: &str = "_id";

pub struct MongoDb;

/// Whether the server takes a name, in a path or an update, as nothing but that name.
fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('$') && !name.contains('.')
}

impl Connector for MongoDb {
    fn accepts(&self, url: &str) -> bool {
        url.split_once("://").is_some_and(|(scheme, _)| ["mongodb", "mongodb+srv"].contains(&&*scheme.to_lowercase()))
    }

    fn label(&self, connection: &Connection) -> Result<String> {
        Ok(Address::parse(connection)?.label)
    }

    fn sharing(&self, _: &Connection) -> crate::Sharing {
        crate::Sharing { reads: false, stages: true }
    }

    fn source(&self, connection: &Connection, _: &Context) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::Collections(Server::for_reading(Address::parse(connection)?)?)))
    }

    fn destination(&self, connection: &Connection, _: &Context) -> Result<Box<dyn Destination>> {
        let server = Server::for_writing(Address::parse(connection)?)?;
        Ok(Box::new(destination::Collections::new(server, connection.extended_json)))
    }
}
