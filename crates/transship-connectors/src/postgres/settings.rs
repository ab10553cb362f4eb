//! Connection settings, from the URL, then the `PG*` variables, then `.pgpass`, as `psql` takes them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use tokio_postgres::Config;
use transship_core::{Error, Result};

use super::tls::Tls;
use crate::Connection;
use crate::sql::address::{self, Address};

/// Each setting, and the variable that stands in for it.
const SETTINGS: [(&str, &str); 17] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];
/// Settings that have no variable.
const OTHERS: [&str; 4] = ["keepalives", "keepalives_idle", "keepalives_interval", "tcp_user_timeout"];
/// Text always travels as UTF-8 and GSSAPI is never tried, so these change nothing.
const IDLE: [&str; 4] = ["client_encoding=", "gssencmode=disable", "gssencmode=prefer", "fallback_application_name="];
const SOCKET_FOLDER: &str = "/var/run/postgresql";

type Values = BTreeMap<String, String>;

pub struct Settings {
    pub config: Config,
    pub tls: Tls,
    /// The URL without its password.
    pub label: String,
    /// Why `.pgpass` was not used, if there is one.
    pub ignored_passfile: Option<String>,
}

/// No error here may quote the URL, since a password may be anywhere in a malformed one.
fn parse_url(url: &str) -> Result<Values> {
    let known = SETTINGS.map(|(key, _)| key);
    let Address { user, password, servers, database, parameters } = Address::parse(url, &known);
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.into_iter().unzip();
    let parts = [
        ("user", user),
        ("password", password),
        ("dbname", database),
        ("host", hosts.join(",")),
        ("port", ports.join(",")),
    ];
    let mut values: Values = parts.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
    let is_idle = |(key, value): &(String, String)| IDLE.iter().any(|idle| format!("{key}={value}").starts_with(idle));
    for (key, value) in parameters.into_iter().filter(|pair| !is_idle(pair)) {
        if !known.contains(&key.as_str()) && !OTHERS.contains(&key.as_str()) {
            return Err(address::unknown("PostgreSQL", &key, &value, &known));
        }
        values.insert(key, value);
    }
    values.retain(|_, value| !value.is_empty());
    Ok(values)
}

/// The password on the first line that matches host, port, database and user.
fn find_password(file: &str, wanted: [&str; 4]) -> Option<String> {
    file.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let (mut fields, mut chars) = (vec![String::new()], line.chars());
        while let Some(c) = chars.next() {
            match c {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.extend(chars.next()),
                other => fields.last_mut()?.push(other),
            }
        }
        fields
            .iter()
            .zip(wanted)
            .all(|(field, wanted)| field == "*" || field == wanted)
            .then(|| fields.get(4).cloned())?
    })
}

fn is_private(path: &std::path::Path) -> bool {
    #[cfg(unix)]
    return path.metadata().is_ok_and(|metadata| std::os::unix::fs::MetadataExt::mode(&metadata) & 0o077 == 0);
    #[cfg(not(unix))]
    path.exists()
}

impl Settings {
    pub fn new(connection: &Connection) -> Result<Self> {
        let mut values = parse_url(connection.url.expose())?;
        values.extend(connection.password.iter().map(|password| ("password".to_owned(), password.expose().to_owned())));
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let mut fall_back = |key: &str, value: Option<String>| {
            value
                .map(|value| values.entry(key.to_owned()).or_insert(value).clone())
                .or_else(|| values.get(key).cloned())
                .unwrap_or_default()
        };
        SETTINGS.iter().for_each(|(key, name)| drop(fall_back(key, variable(name))));
        let local = if std::path::Path::new(SOCKET_FOLDER).is_dir() { SOCKET_FOLDER } else { "localhost" };
        let address = Some(fall_back("hostaddr", None)).filter(|address| !address.is_empty());
        let host = fall_back("host", address.or(Some(local.to_owned())));
        let port = fall_back("port", Some("5432".to_owned()));
        let user = fall_back("user", variable("USER").or_else(|| variable("USERNAME")));
        let database = fall_back("dbname", Some(user.clone()).filter(|user| !user.is_empty()));
        fall_back("application_name", Some("transship".to_owned()));
        fall_back("connect_timeout", Some("20".to_owned()));

        let mut ignored_passfile = None;
        let passfile = values.remove("passfile").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".pgpass")));
        if let Some(path) = passfile.filter(|path| !values.contains_key("password") && path.exists()) {
            let first = |list: &str| list.split(',').next().unwrap_or_default().to_owned();
            let host = if host == SOCKET_FOLDER { "localhost".to_owned() } else { first(&host) };
            let text = if is_private(&path) { std::fs::read_to_string(&path).ok() } else { None };
            ignored_passfile = text
                .is_none()
                .then(|| format!("{} was ignored: only its owner may read it (chmod 600)", path.display()));
            values.extend(
                text.and_then(|text| find_password(&text, [&host, &first(&port), &database, &user]))
                    .map(|found| ("password".to_owned(), found)),
            );
        }

        let [mode, root, certificate, key] =
            ["sslmode", "sslrootcert", "sslcert", "sslkey"].map(|key| values.remove(key));
        let tls = Tls::new(mode.as_deref().unwrap_or("prefer"), root, certificate, key)?;
        let pairs =
            values.iter().map(|(key, value)| format!("{key}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'")));
        let mut config: Config = pairs.collect::<String>().parse().map_err(|cause: tokio_postgres::Error| {
            let cause = std::error::Error::source(&cause).map_or_else(|| cause.to_string(), ToString::to_string);
            Error::usage(format!("the PostgreSQL URL is not valid: {cause}"))
                .hint("write it like postgres://user@host:5432/database")
        })?;
        // A socket has no TLS, and psql does not ask for it there.
        config.ssl_mode(if host.starts_with('/') {
            tokio_postgres::config::SslMode::Disable
        } else {
            tls.negotiation()
        });
        Ok(Self { config, tls, label: format!("postgres://{user}@{host}:{port}/{database}"), ignored_passfile })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_may_hold_any_punctuation() {
        let values = parse_url("postgres://etl:p@s/s?w:d%20@[::1]:6000/app?application_name=a@b").unwrap();
        let found = ["user", "password", "host", "port", "dbname", "application_name"].map(|key| values[key].as_str());
        assert_eq!(found, ["etl", "p@s/s?w:d ", "::1", "6000", "app", "a@b"]);
    }

    #[test]
    fn pgpass_takes_the_first_match_and_unescapes_it() {
        let file = "# comment\nother:*:*:etl:no\ndb:5432:*:etl:a\\:b\\\\c\n*:*:*:*:late\n";
        assert_eq!(find_password(file, ["db", "5432", "app", "etl"]).as_deref(), Some("a:b\\c"));
    }
}
