//! From a URL and a connection's options to the driver's settings.

use std::time::Duration;

use mongodb::options::{ConnectionString, HostInfo, Tls, TlsOptions};
use transship_core::{Error, Result};

use crate::Connection;

/// The driver would go on for 30 seconds, even at a port that refuses it.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Address {
    pub settings: ConnectionString,
    pub database: String,
    /// Without the user, the password and the options.
    pub label: String,
}

fn wrong(message: impl std::fmt::Display) -> Error {
    Error::usage(message).hint("write it like mongodb://user@host:27017/database, and give `password` apart")
}

fn add_certificates(settings: &mut ConnectionString, connection: &Connection) -> Result<()> {
    let own = &connection.tls;
    if own.key_file.is_some() {
        return Err(Error::usage("MongoDB takes a certificate and its key in one file")
            .hint("join the two PEM files, and name the result in `tls.cert_file`"));
    }
    if own.ca_file.is_none() && own.cert_file.is_none() {
        return Ok(());
    }
    let mut tls = match settings.tls.take() {
        Some(Tls::Disabled) => return Err(Error::usage("the URL turns TLS off, but `tls` names certificates")),
        Some(Tls::Enabled(tls)) => tls,
        None => TlsOptions::default(),
    };
    tls.ca_file_path = own.ca_file.clone().or(tls.ca_file_path);
    tls.cert_key_file_path = own.cert_file.clone().or(tls.cert_key_file_path);
    settings.tls = Some(Tls::Enabled(tls));
    Ok(())
}

impl Address {
    pub fn parse(connection: &Connection) -> Result<Self> {
        let (scheme, rest) = connection.url.expose().trim().split_once("://").unwrap_or_default();
        let (scheme, (place, options)) = (scheme.to_lowercase(), rest.split_once('?').unwrap_or((rest, "")));
        // Part of such a password would be taken for a host or an option, and be shown.
        if options.contains('@') {
            return Err(wrong("the MongoDB URL has an @ after a ?; in a password, write these as %40 and %3F"));
        }
        let path = place.rsplit('@').next().and_then(|hosts| hosts.split_once('/')).map_or("", |(_, path)| path);
        if path.contains(['.', '/']) {
            return Err(Error::usage("the MongoDB URL must end with the name of a database")
                .hint("name a collection to read with `--stream`, and one to write with `--as`"));
        }
        let mut settings = ConnectionString::parse(format!("{scheme}://{rest}"))
            .map_err(|cause| wrong(format!("the MongoDB URL is not understood: {}", cause.kind)))?;
        let database = settings.default_database.clone().ok_or_else(|| wrong("the MongoDB URL names no database"))?;
        if let Some(password) = &connection.password {
            let credential = settings.credential.as_mut().ok_or_else(|| wrong("`password` needs a user in the URL"))?;
            credential.password = Some(password.expose().to_owned());
        }
        add_certificates(&mut settings, connection)?;
        settings.app_name.get_or_insert_with(|| "transship".to_owned());
        settings.server_selection_timeout.get_or_insert(connection.timeout.map_or(PATIENCE, |span| span.0));
        let hosts = match &settings.host_info {
            HostInfo::HostIdentifiers(hosts) => hosts.iter().map(ToString::to_string).collect::<Vec<_>>().join(","),
            HostInfo::DnsRecord(name) => name.clone(),
            _ => String::new(),
        };
        Ok(Self { label: format!("{scheme}://{hosts}/{database}"), settings, database })
    }
}
