//! Keeps an entered value within its part of an option, and away from this machine's files and programs.

use std::net::IpAddr;
use std::ops::Range;
use std::path::{Component, Path};

use reqwest::Url;
use transship_connectors::http::template;
use transship_core::Result;

use super::called;
use super::shape::{self, Parts, Shape};
use crate::settings::filled::{Filled, Piece};

const SCHEMES: &str = "http https postgres postgresql mysql mariadb oracle mongodb mongodb+srv amqp amqps kafka kafkas \
    sftp s3 s3a gs az azure abfs abfss sharepoint";
/// Of a database's URL, in lower case and without `-` and `_`. Others name files, sockets or other servers.
const PARAMETERS: &str = "sslmode ssl tls schema sid servicename protocol charset applicationname appname \
    connecttimeout targetsessionattrs channelbinding authsource replicaset retrywrites w readpreference \
    directconnection heartbeat";
/// Where a cloud tells a machine its own credentials, apart from link-local addresses.
const METADATA_HOSTS: [&str; 4] = ["metadata.google.internal", "metadata", "100.100.100.200", "[fd00:ec2::254]"];

/// Why not, and what to do.
type Verdict = Result<(), (&'static str, &'static str)>;

const ASK: &str = "ask whoever keeps the project file to set it there";
const CLOSED: Verdict = Err(("only the project file may set that", ASK));
const NO_SERVER: Verdict = Err((
    "it is not the address of a server, and the console names no file or program on this machine",
    "enter a whole address, such as https://example.com/api/",
));
const NO_NAME: Verdict = Err((
    "only a plain name may stand there",
    "use letters, digits, spaces, `-`, `_` and `.`, and do not start with a dot",
));
const NO_HOST: Verdict =
    Err(("it does not give a plain host name", "enter a name such as db.example.com, with a port if it needs one"));
const ESCAPES: Verdict =
    Err(("it has a character that would change what the rest means", "leave out punctuation, or percent-encode it"));

fn require(holds: bool, otherwise: Verdict) -> Verdict {
    if holds { Ok(()) } else { otherwise }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphanumeric() || first == '_')
        && text.chars().all(|letter| letter.is_alphanumeric() || "-_. ".contains(letter))
        && !text.contains("..")
}

fn is_host(text: &str) -> bool {
    let is_plain = text.chars().all(|letter| letter.is_alphanumeric() || "-_.:[]".contains(letter));
    let url = Url::parse(&format!("http://{text}")).ok().filter(|_| is_plain);
    url.as_ref().and_then(Url::host_str).map(|host| host.trim_end_matches('.')).is_some_and(|host| {
        let is_link_local = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|own| match own.to_canonical() {
            IpAddr::V4(own) => own.is_link_local(),
            IpAddr::V6(own) => own.is_unicast_link_local(),
        });
        // MongoDB takes such a name for a socket.
        !is_link_local && !METADATA_HOSTS.contains(&host) && !host.ends_with(".sock")
    })
}

struct Judge<'a> {
    option: &'a Filled,
    piece: &'a Piece,
    value: &'a str,
    before: &'a str,
}

impl Judge<'_> {
    /// In its own folder, an environment may have folders of its own.
    fn path(&self) -> Verdict {
        let is_own = shape::is_in_own_folder(self.option, self.piece);
        require(
            if is_own { self.value.trim_end_matches('/').split('/').all(is_name) } else { is_name(self.value) },
            NO_NAME,
        )
    }

    fn local(&self) -> Verdict {
        let folder = self.before.rsplit_once('/').map_or("", |(folder, _)| folder);
        let folder = folder.split_once(':').map_or(folder, |(_, path)| path);
        let last = Path::new(folder).components().next_back();
        require(matches!(last, Some(Component::Normal(name)) if name != "~"), NO_SERVER).and_then(|()| self.path())
    }

    fn parameter(&self) -> Verdict {
        require(!self.value.contains(['&', '#', '@', '{', '}']) && !self.value.contains(char::is_control), ESCAPES)
    }

    fn server(&self, parts: &Parts) -> Verdict {
        let (Piece { range, .. }, text) = (self.piece, &self.option.text);
        let is_within = |part: &Range<usize>| part.start <= range.start && range.end <= part.end;
        let is_known = SCHEMES.split(' ').any(|scheme| scheme == parts.scheme);
        match () {
            () if range.start == 0 => {
                require(is_known && range.end > parts.login.start, NO_SERVER)?;
                let rest = text.get(parts.host.end..range.end).unwrap_or_default();
                let is_odd = self.value.contains(['\\', '#']) || self.value.contains(char::is_control);
                let is_list = parts.is_web() && shape::keys(self.option) == ["origins"] && self.value.contains(',');
                require(!is_odd && !is_list && (parts.is_web() || !rest.contains('@')), ESCAPES)?;
            }
            () if !is_known && parts.scheme != "hdfs" => return CLOSED,
            () if !parts.login.is_empty() && is_within(&parts.login) => return Ok(()),
            () if is_within(&parts.host) => {}
            () if is_within(&parts.path) => return self.path(),
            () if is_within(&parts.query) => self.parameter()?,
            () => return CLOSED,
        }
        if self.piece.touches(&parts.host) {
            let hosts = &text[parts.host.clone()];
            require(if parts.is_web() { is_host(hosts) } else { hosts.split(',').all(is_host) }, NO_HOST)?;
        }
        let is_harmless = |name: &str| {
            PARAMETERS.split_whitespace().any(|known| known == name.to_lowercase().replace(['-', '_'], ""))
        };
        let mut own = parts.parameters().filter(|(_, range)| self.piece.touches(range));
        require(
            parts.is_web() || own.all(|(name, _)| is_harmless(name) || (name == "password" && range.start > 0)),
            Err(("the address has a parameter that only the project file may set", "leave it out")),
        )
    }

    /// It is filled in a second time, and no credential is looked for beside it.
    fn named(&self, parts: &Parts) -> Verdict {
        match () {
            () if self.piece.range.start <= parts.path.start => CLOSED,
            () if self.piece.range.end <= parts.path.end => self.path(),
            () => require(parts.is_web() && !self.value.contains('$'), CLOSED).and_then(|()| self.parameter()),
        }
    }

    fn odbc(&self) -> Verdict {
        let attribute = self.before.rsplit([';', ':']).next().and_then(|own| own.split_once('='));
        let has_server =
            ["server=", "servername=", "host="].iter().any(|key| self.option.text.to_lowercase().contains(key));
        match attribute.map_or(String::new(), |(name, _)| name.trim().to_lowercase()).as_str() {
            "pwd" | "password" => require(!self.value.contains([';', '{', '}']), ESCAPES),
            "server" | "servername" | "host" | "hostname" => require(is_host(self.value), NO_HOST),
            "port" | "uid" | "database" | "schema" if has_server => require(is_name(self.value), NO_NAME),
            _ => CLOSED,
        }
    }

    /// A program may take any of its settings for a file, and runs in the project's folder.
    fn handed(&self, folder: &Path) -> Verdict {
        let text = self.option.text.trim();
        let start = Path::new(text).components().find_map(|part| match part {
            Component::Normal(name) => Some(if text.starts_with('/') { Path::new("/") } else { folder }.join(name)),
            _ => None,
        });
        let is_file = start.is_some_and(|start| start.exists())
            || ["~", "../", "file:", "sqlite:"].iter().any(|start| text.to_lowercase().starts_with(start))
            || text.contains("/../")
            // Google's libraries read the file that it names.
            || text.contains("credential_source");
        let is_credential = shape::credentials(self.option, &[]).contains(&(0..self.option.text.len()));
        let is_plain = !text.starts_with(['/', '.', '{', '[', '"']) && !text.contains(['*', '?', '$', '\\', '=', ';']);
        require(
            !is_file && (is_credential || is_plain),
            Err(("the program could take it for a file, or for more settings", ASK)),
        )
    }

    fn verdict(&self, shape: &Shape, folder: &Path) -> Verdict {
        let keys = shape::keys(self.option);
        match shape {
            Shape::Closed => CLOSED,
            Shape::Harmless | Shape::Credential | Shape::Unknown => Ok(()),
            Shape::Sent => {
                let breaks_json = keys.last() == Some(&"body") && self.value.contains(['"', '\\', ',']);
                require(!breaks_json && template::columns(self.value).next().is_none(), ESCAPES)
            }
            Shape::Name if keys == ["streams"] => require(self.value.split(',').map(str::trim).all(is_name), NO_NAME),
            Shape::Name => require(is_name(self.value), NO_NAME),
            Shape::Steering => require(keys == ["host_key"] || is_name(self.value), NO_NAME),
            Shape::Local => self.local(),
            Shape::Request if self.before.contains('?') => self.parameter(),
            Shape::Below | Shape::Request => self.path(),
            Shape::Server(parts) => self.server(parts),
            Shape::Named(parts) => self.named(parts),
            Shape::Odbc => self.odbc(),
            Shape::Handed => self.handed(folder),
        }
    }
}

/// The option's text, with an entered user or password escaped for its URL. No error shows a value.
pub fn confined(option: &Filled, folder: &Path) -> Result<String> {
    let (shape, mut text) = (shape::of(option), option.text.clone());
    // From the end, so that escaping moves no piece that is yet to come.
    for piece in option.pieces.iter().rev().filter(|piece| piece.is_entered) {
        let (value, before) = (&option.text[piece.range.clone()], &option.text[..piece.range.start]);
        Judge { option, piece, value, before }.verdict(&shape, folder).map_err(|(why, hint)| {
            let (name, keys) = (called(&piece.reference), shape::keys(option).join("."));
            option.error(format!("{name}, as entered in the console, cannot be used for `{keys}`: {why}")).hint(hint)
        })?;
        if matches!(&shape, Shape::Server(parts) if piece.range.start > 0 && piece.range.end <= parts.login.end) {
            text.replace_range(piece.range.clone(), &template::escaped(value));
        }
    }
    Ok(text)
}
