//! A database's URL, taken apart. No error here may quote it, since a password may be anywhere in a malformed one.

use percent_encoding::percent_decode_str;
use transship_core::{Error, Result, names};

use crate::Connection;

pub fn has_scheme(url: &str, schemes: &[&str]) -> bool {
    // SQLAlchemy adds its driver, as in `mysql+pymysql://`.
    let scheme = url.split_once("://").and_then(|(scheme, _)| scheme.split('+').next());
    scheme.is_some_and(|scheme| schemes.iter().any(|known| known.eq_ignore_ascii_case(scheme)))
}

/// All parts are decoded, and empty where the URL has none.
pub struct Address {
    pub user: String,
    pub password: String,
    /// Each host, with its port.
    pub servers: Vec<(String, String)>,
    pub database: String,
    pub parameters: Vec<(String, String)>,
}

impl Address {
    pub fn parse(url: &str, settings: &[&str]) -> Self {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        // People paste passwords with @, / and ? in them. So the login ends at the last @ that is not in a parameter.
        let starts_parameter = |at: &usize| {
            settings.iter().any(|key| rest[at + 1..].strip_prefix(key).is_some_and(|after| after.starts_with('=')))
        };
        let parameters_at = rest.match_indices('?').map(|(at, _)| at).find(starts_parameter).unwrap_or(rest.len());
        let (login, rest) = rest[..parameters_at].rfind('@').map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
        let (rest, parameters) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let server = |server: &str| {
            let (host, port) = server.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((server, ""));
            (decode(host.trim_matches(['[', ']'])), port.to_owned())
        };
        let parameter = |pair: &str| {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            (key.to_owned(), decode(value))
        };
        Self {
            user: decode(user),
            password: decode(password),
            servers: servers.split(',').map(server).collect(),
            database: decode(database),
            parameters: parameters.split('&').filter(|pair| !pair.is_empty()).map(parameter).collect(),
        }
    }

    /// With the connection's `password`, and only parameters that are among `settings`, whose `-` may be a `_`.
    pub fn of(connection: &Connection, system: &str, settings: &[&str]) -> Result<Self> {
        let mut address = Self::parse(connection.url.expose(), settings);
        for (key, value) in &mut address.parameters {
            let is_same = |known: &&&str| known.replace('-', "").eq_ignore_ascii_case(&key.replace(['-', '_'], ""));
            *key = (*settings.iter().find(is_same).ok_or_else(|| unknown(system, key, value, settings))?).to_owned();
        }
        let password = connection.password.as_ref().map(|password| password.expose()).or(address.get("password"));
        address.password = password.map_or(address.password.clone(), str::to_owned);
        Ok(address)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.parameters.iter().rfind(|(own, value)| own == key && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    /// The only host, and its port if one is given.
    pub fn server(&self, example: &str) -> Result<(&str, Option<u16>)> {
        let wrong = |what: &str| Error::usage(format!("the URL has {what}")).hint(format!("write it like {example}"));
        match &self.servers[..] {
            [(host, port)] if port.is_empty() => Ok((host, None)),
            [(host, port)] => Ok((host, Some(port.parse().map_err(|_| wrong("a port that is not a number"))?))),
            _ => Err(wrong("more than one host")),
        }
    }
}

pub fn unknown(system: &str, key: &str, value: &str, settings: &[&str]) -> Error {
    let shown = if value.is_empty() { "a parameter" } else { key };
    Error::usage(format!("the {system} URL has {shown}, which is not a known setting"))
        .hint(names::suggest(key, settings))
}
