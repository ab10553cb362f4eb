//! A folder for each system, and the registry that picks one for a connection.

pub mod aws;
mod background;
mod broker;
mod connection;
mod context;
pub mod fault;
pub mod files;
pub mod hadoop;
pub mod hive;
pub mod http;
mod kafka;
pub mod model;
mod mongodb;
mod mysql;
pub mod odbc;
mod oracle;
pub mod plugin;
pub mod postgres;
mod rabbitmq;
pub mod singer;
mod sql;
mod sqlite;

pub use connection::Connection;
pub use context::{Context, Store};
pub use http::CLOCK_COLUMN;
use transship_core::{Destination, Endless, Error, Result, Source};

/// What several machines can do with a connection at once.
#[derive(Clone, Copy, Default)]
pub struct Sharing {
    /// Read splits, and find the same rows in them.
    pub reads: bool,
    /// Stage parts, as [`transship_core::Guests`].
    pub stages: bool,
}

/// One system. Adding one takes a folder and a line in [`CONNECTORS`].
pub trait Connector: Sync {
    fn accepts(&self, url: &str) -> bool;

    /// The place as messages show it, without any secret.
    fn label(&self, connection: &Connection) -> Result<String> {
        Ok(connection.url.expose().to_owned())
    }

    fn source(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Source>>;

    fn sharing(&self, _connection: &Connection) -> Sharing {
        Sharing::default()
    }

    /// A source that reads another process's [`Source::snapshot`].
    fn source_at(&self, _connection: &Connection, _context: &Context, _snapshot: &str) -> Result<Box<dyn Source>> {
        Err(Error::system("the source has no snapshots"))
    }

    /// For a connection that [`Connection::is_endless`], which has no other source.
    fn endless(&self, _connection: &Connection, _context: &Context) -> Result<Option<Box<dyn Endless>>> {
        Ok(None)
    }

    fn destination(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Destination>>;
}

/// The first that accepts a URL serves it.
const CONNECTORS: [&dyn Connector; 13] = [
    &singer::Singer,
    &http::Http,
    &files::Stores,
    &files::Remote,
    &rabbitmq::RabbitMq,
    &kafka::Kafka,
    &mongodb::MongoDb,
    &postgres::Postgres,
    &mysql::MySql,
    &oracle::Oracle,
    &odbc::Odbc,
    &sqlite::Sqlite,
    &files::Files,
];

pub fn find(connection: &Connection) -> Result<&'static dyn Connector> {
    let url = connection.url.expose();
    // As a path, it would be shown with its password.
    if !url.contains("://")
        && !odbc::Odbc.accepts(url)
        && (url.contains("password=") || url.starts_with("postgres:") || url.starts_with("postgresql:"))
    {
        return Err(
            Error::usage("that is not a PostgreSQL URL").hint("write it like postgres://user@host:5432/database")
        );
    }
    if !url.contains("://") && !odbc::Odbc.accepts(url) && url.to_lowercase().contains("pwd=") {
        return Err(Error::usage("that is not a URL").hint("an ODBC connection string starts with `odbc:`"));
    }
    http::refuse_stray_options(connection)?;
    hadoop::refuse_stray_options(connection)?;
    broker::refuse_stray_options(connection)?;
    singer::refuse_stray_options(connection)?;
    let added = plugin::ADDED.get().map(|added| *added as &dyn Connector);
    CONNECTORS.into_iter().chain(added).find(|connector| connector.accepts(url)).ok_or_else(|| {
        // The rest of the URL may hold a password.
        let scheme = url.split_once("://").map_or("", |(scheme, _)| scheme);
        Error::usage(format!("there is no connector for {scheme}://"))
            .hint("use a path, `-`, store.NAME, or an https://, postgres://, mysql://, oracle://, odbc://, sqlite://, mongodb://, sftp://, amqp://, kafka://, hdfs://, s3://, gs://, az:// or sharepoint:// URL")
    })
}
