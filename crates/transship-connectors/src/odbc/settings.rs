//! The connection string, from `odbc://DSN` or from what follows `odbc:`.

use std::sync::LazyLock;

use regex::Regex;
use transship_core::{Error, Place, Result};

use crate::Connection;
use crate::sql::address::Address;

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
const SECRET_WORDS: [&str; 5] = ["pwd", "pass", "token", "secret", "key"];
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

/// Each attribute's name, and its value as the driver is to see it.
fn parse(url: &str) -> Vec<(String, String)> {
    static PAIR: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"([^=;]+)=(\{(?:[^}]|\}\})*\}|[^;]*)").ok());
    let rest = url.split_once(':').map_or("", |(_, rest)| rest.strip_prefix("//").unwrap_or(rest));
    if rest.split_once('=').is_some_and(|(name, _)| !name.contains([':', '@', '?'])) {
        let pairs = PAIR.iter().flat_map(|pair| pair.captures_iter(rest));
        return pairs.map(|pair| (pair[1].trim().to_owned(), pair[2].to_owned())).collect();
    }
    let known = [&OURS[..], &["PWD", "pwd", "UID", "uid", "password"]].concat();
    let Address { user, password, servers, parameters, .. } = Address::parse(&format!("odbc://{rest}"), &known);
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
        let is_secret = |key: &str| SECRET_WORDS.iter().any(|word| key.to_lowercase().contains(word));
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
