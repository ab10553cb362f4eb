//! HTTP APIs: a client that knows nothing of rows, and the source and the destination that are built on it.

pub mod client;
mod destination;
pub mod fetch;
pub mod json;
mod probe;
mod source;
pub mod template;
mod units;

use transship_core::{Destination, Error, Result, Source, id};

pub use self::client::{Auth, Tls};
pub use self::json::JsonPath;
pub use self::probe::probe;
pub use self::source::{CLOCK_COLUMN, Endpoint, Paginate};
pub use self::units::{Rate, Size, Span};
use crate::{Connection, Connector, Context};

pub struct Http;

impl Connector for Http {
    fn accepts(&self, url: &str) -> bool {
        url.split_once("://").is_some_and(|(scheme, _)| ["http", "https"].contains(&scheme.to_lowercase().as_str()))
    }

    /// Also refuses what is wrong with the settings, as far as that shows offline.
    fn label(&self, connection: &Connection) -> Result<String> {
        let client = client::Client::new(connection, None)?;
        if connection.is_written {
            destination::routes(connection)?;
        } else {
            source::plan(connection, &client)?;
        }
        // The query may hold a key, but it also tells one copy's cursor from another's.
        let query = client.base.query().map(|query| format!("?...{}", &id::digest(query)[..6]));
        Ok(client.shown(&client.base) + &query.unwrap_or_default())
    }

    fn source(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Source>> {
        match crate::files::web::source(connection, context)? {
            Some(file) => Ok(file),
            None => Ok(Box::new(source::ApiSource::new(connection, context)?)),
        }
    }

    fn destination(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Destination>> {
        Ok(Box::new(destination::Api::new(connection, context)?))
    }
}

/// Another system would ignore them, and a `tls` or a `proxy` that is ignored is no protection.
pub fn refuse_stray_options(connection: &Connection) -> Result<()> {
    let Connection { url, auth, tls, proxy, rate, streams, headers, paginate, rows, .. } = connection;
    let options = [
        ("auth", auth.ways() > 0),
        ("tls", *tls != Tls::default() && !connection.is_endless() && !url.expose().starts_with("mongodb")),
        ("proxy", proxy.is_some()),
        ("rate", rate.is_some()),
        ("headers", !headers.is_empty()),
        ("paginate", paginate.is_some()),
        ("rows", rows.is_some()),
        ("streams", !streams.is_empty()),
    ];
    // That URL stands in for one that is not known offline.
    let speaks_http = Http.accepts(url.expose()) || url.expose().starts_with("sharepoint://");
    match options.iter().find(|(_, is_set)| *is_set && !speaks_http && url.expose() != "unknown/") {
        Some((name, _)) => Err(Error::usage(format!("a connection's `{name}` is for HTTP APIs, and this is none"))
            .hint("an API's `url` starts with https:// or http://")),
        None => Ok(()),
    }
}
