//! The connection string, from `odbc://DSN` or from what follows `odbc:`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use transship_core::{Error, Place, Result};

use super::Odbc;
use crate::sql::address::Address;
use crate::{Connection, Connector};

/// The attributes that say which database is meant. No other is ever shown.
const SHOWN: [&str; 15] = [
    "dsn",
    "filedsn",
    "driver",
    "server",
    "servername",
    "servernode",
    "host",
    "hostname",
    "system",
    "port",
    "database",
    "databasename",
    "dbq",
    "schema",
    "uid",
];
const SECRET_WORDS: [&str; 5] = ["pwd", "pass", "token", "secret", "apikey"];
/// These are not for the driver.
const OURS: [&str; 2] = ["OnlySchemas", "OnlyTables"];

pub struct Settings {
    pub attributes: String,
    /// LIKE patterns for the tables to list. An empty one is any.
    pub schemas: String,
    pub tables: String,
    pub label: String,
    secrets: Vec<String>,
}

fn braced(value: &str) -> String {
    let is_plain = !value.contains([';', '{', '}', '=']) && value.trim() == value;
    if is_plain { value.to_owned() } else { format!("{{{}}}", value.replace('}', "}}")) }
}

fn unbraced(value: &str) -> String {
    value
        .strip_prefix('{')
        .and_then(|open| open.strip_suffix('}'))
        .map_or(value.to_owned(), |own| own.replace("}}", "}"))
}

fn is_secret(key: &str) -> bool {
    SECRET_WORDS.iter().any(|word| key.to_lowercase().contains(word))
}

fn after_scheme(url: &str) -> &str {
    url.split_once(':').map_or("", |(_, rest)| rest.strip_prefix("//").unwrap_or(rest))
}

/// Each attribute's name, and where its value is in the URL. `None` unless that holds a connection string.
fn attributes(url: &str) -> Option<Vec<(&str, Range<usize>)>> {
    static PAIR: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"([^=;]+)=(\{(?:[^}]|\}\})*\}|[^;]*)").ok());
    let rest = after_scheme(url);
    rest.split_once('=').filter(|(name, _)| Odbc.accepts(url) && !name.contains([':', '@', '?']))?;
    let (start, pairs) = (url.len() - rest.len(), PAIR.as_ref()?.captures_iter(rest));
    pairs
        .map(|pair| {
            Some((pair.get(1)?.as_str().trim(), pair.get(2).map(|own| start + own.start()..start + own.end())?))
        })
        .collect()
}

/// Where a connection string has passwords. `None` for any other text.
pub fn secret_spans(url: &str) -> Option<Vec<Range<usize>>> {
    Some(attributes(url)?.into_iter().filter(|(key, _)| is_secret(key)).map(|(_, span)| span).collect())
}

/// Each attribute's name, and its value as the driver is to see it.
fn parse(url: &str) -> Vec<(String, String)> {
    if let Some(attributes) = attributes(url) {
        return attributes.into_iter().map(|(key, span)| (key.to_owned(), url[span].to_owned())).collect();
    }
    let known = [&OURS[..], &["PWD", "pwd", "UID", "uid", "password"]].concat();
    let Address { user, password, servers, parameters, .. } =
        Address::parse(&format!("odbc://{}", after_scheme(url)), &known);
    let name = servers.into_iter().next().unwrap_or_default().0;
    let parts = [("DSN", name), ("UID", user), ("PWD", password)].map(|(key, value)| (key.to_owned(), value));
    let given = parts.into_iter().chain(parameters).filter(|(_, value)| !value.is_empty());
    given.map(|(key, value)| (key, braced(&value))).collect()
}

impl Settings {
    pub fn new(connection: &Connection) -> Result<Self> {
        let mut pairs = parse(connection.url.expose());
        let is_among = |key: &str, names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(key));
        if !pairs.iter().any(|(key, _)| is_among(key, &SHOWN[..3])) {
            return Err(Error::usage("the ODBC connection names no data source and no driver")
                .hint("write it like odbc://NAME or 'odbc:Driver=NAME;Server=HOST;Database=NAME;UID=USER'"));
        }
        if let Some(password) = &connection.password {
            pairs.retain(|(key, _)| !is_among(key, &["pwd", "password"]));
            pairs.push(("PWD".to_owned(), braced(password.expose())));
        }
        let value =
            |name| pairs.iter().find(|(key, _)| is_among(key, &[name])).map_or(String::new(), |own| unbraced(&own.1));
        let joined = |wanted: &dyn Fn(&str) -> bool| {
            let kept = pairs.iter().filter(|(key, _)| wanted(key));
            kept.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(";")
        };
        let secrets = pairs.iter().filter(|(key, value)| is_secret(key) && !value.is_empty());
        let (shown, attributes) = (joined(&|key| is_among(key, &SHOWN)), joined(&|key| !is_among(key, &OURS)));
        // That driver would make a file that is missing.
        let careful = if value("driver").to_lowercase().contains("sqlite") { ";NoCreat=1" } else { "" };
        Ok(Self {
            label: format!("odbc://{}", shown.strip_prefix("DSN=").unwrap_or(&shown)),
            attributes: attributes + careful,
            schemas: value(OURS[0]),
            tables: value(OURS[1]),
            secrets: secrets
                .flat_map(|(_, value)| [value.clone(), unbraced(value)])
                .filter(|own| !own.is_empty())
                .collect(),
        })
    }

    /// Adds the place and a hint to a driver's error, and takes any password out.
    pub fn explain(&self, error: Error) -> Error {
        let says = |words: &[&str]| words.iter().any(|word| error.message().contains(word));
        let hint = match () {
            () if says(&["[IM002]"]) => Some("check the name: `odbcinst -q -s` lists the data sources"),
            () if says(&["[IM003]", "Can't open lib"]) => {
                Some("install the driver: `odbcinst -q -d` lists those that are there")
            }
            () if says(&["[28", "password"]) => Some("check the user, and give the password in `password` or as PWD"),
            () if says(&["[08"]) => Some(crate::sql::UNREACHED_HINT),
            () => None,
        };
        let hidden = |text: &str| self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        hint.into_iter().fold(error.rewritten(hidden).at(Place::source(&self.label)), Error::hint)
    }
}
