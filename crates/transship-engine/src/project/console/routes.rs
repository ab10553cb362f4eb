//! Finds which credentials a connection's options send where, and which entered values have a say in that.

use std::collections::BTreeSet;
use std::ops::Range;

use transship_core::{Error, Place};

use super::shape::{self, Parts, Shape};
use super::{called, split};
use crate::settings::filled::{Filled, Piece, Source};

/// Stands for any credential that cannot be entered afresh: the machine's, or one that the project file gives.
pub const SERVERS: &str = "server";
/// Stands for the right to a folder that is not the environment's own.
pub const FOLDER: &str = "folder";

/// So much may be written around a credential, as `Bearer ` is, without being one itself.
const FRAMING_BYTES: usize = 14;

pub struct Route {
    /// A reference, [`SERVERS`] or [`FOLDER`].
    pub credential: String,
    /// It may hold secrets.
    pub destination: String,
    /// The references of the entered values that have a say in it.
    pub steered_by: BTreeSet<String>,
    pub origin: Place,
}

impl Route {
    pub fn grant(&self) -> (String, String) {
        (self.credential.clone(), self.destination.clone())
    }

    pub fn refusal(&self) -> Error {
        let names: Vec<String> = self.steered_by.iter().map(|reference| called(reference)).collect();
        let by = if names.is_empty() { "the project file".to_owned() } else { names.join(" and ") };
        let error = match self.credential.as_str() {
            FOLDER => Error::usage(format!("{by} chooses within a place that other environments may share")),
            SERVERS => Error::usage(format!("{by} says where a credential of the server's is used")),
            own => Error::usage(format!("{} was not entered for the address that {by} gives", called(own))),
        };
        error.at(self.origin.clone()).hint(match split(&self.credential) {
            (_, "") => "an administrator of all environments must enter it".to_owned(),
            (_, name) => format!("enter {name} again in the console, together with the address"),
        })
    }
}

/// Some of the options' text that says where data goes.
#[derive(Default)]
struct Aim {
    destination: BTreeSet<String>,
    steered_by: BTreeSet<String>,
    origin: Place,
    is_unknown: bool,
}

impl Aim {
    /// `is_free` are the pieces that may change as they like.
    fn add(&mut self, option: &Filled, ranges: &[Range<usize>], is_free: impl Fn(&Piece) -> bool) {
        let texts: Vec<&str> = ranges.iter().map(|range| &option.text[range.clone()]).collect();
        self.destination.insert(format!("{:?} {texts:?}", shape::keys(option)));
        for piece in option.pieces.iter().filter(|piece| ranges.iter().any(|range| piece.touches(range))) {
            self.is_unknown |= !piece.is_known;
            if piece.is_entered && !is_free(piece) {
                self.steered_by.insert(piece.reference.clone());
                self.origin = option.origin.clone();
            }
        }
    }

    fn route(&self, credential: &str) -> Option<Route> {
        (!self.is_unknown && !self.destination.is_empty()).then(|| Route {
            credential: credential.to_owned(),
            destination: format!("{:?}", self.destination),
            steered_by: self.steered_by.clone(),
            origin: self.origin.clone(),
        })
    }
}

/// All of a text but its passwords, up to `end`.
fn open_ranges(option: &Filled, end: usize) -> Vec<Range<usize>> {
    let (mut ranges, mut start) = (Vec::new(), 0);
    for password in shape::passwords(option).into_iter().filter(|password| password.end <= end) {
        ranges.push(start..password.start.max(start));
        start = start.max(password.end);
    }
    ranges.push(start..end);
    ranges.retain(|range| !range.is_empty());
    ranges
}

/// A date, a number or a truth value names no server, unless it is a port.
fn may_name_server(option: &Filled) -> bool {
    let is_port = option.keys.last().is_some_and(|name| name.to_lowercase().ends_with("port"));
    let is_host =
        option.keys.last().is_some_and(|name| ["host", "server"].iter().any(|own| name.to_lowercase().contains(own)));
    let is_date = option.text.split('-').next().is_some_and(|year| year.len() == 4 && year.parse::<u16>().is_ok())
        && option.text.chars().all(|letter| letter.is_ascii_digit() || "-:TZ+ ".contains(letter));
    is_port || is_host || !(is_date || option.text.parse::<u16>().is_ok() || option.text.parse::<bool>().is_ok())
}

/// Whether a client would look for a credential on this machine: a variable, a file of passwords, a key or a role.
fn is_ambient(option: &Filled, shape: &Shape, beside: &[Filled]) -> bool {
    let has = |key: &str| beside.iter().any(|other| shape::keys(other) == [key] && !other.text.is_empty());
    let has_password = has("password") || !shape::passwords(option).is_empty();
    match shape {
        Shape::Odbc => !has_password,
        Shape::Server(Parts { scheme, .. }) => match scheme.as_str() {
            "postgres" | "postgresql" | "mysql" | "mariadb" | "oracle" | "sftp" => !has_password,
            "s3" | "s3a" | "gs" => !has("secret_access_key"),
            "az" | "azure" | "abfs" | "abfss" | "hdfs" => true,
            _ => false,
        },
        _ => false,
    }
}

/// Whether it is the address of a database, which is sent the values that `sql` compares with.
fn is_database(option: &Filled) -> bool {
    const SCHEMES: [&str; 7] = ["postgres", "postgresql", "mysql", "mariadb", "oracle", "mongodb", "mongodb+srv"];
    match shape::of(option) {
        Shape::Server(parts) => SCHEMES.contains(&parts.scheme.as_str()),
        other => matches!(other, Shape::Odbc),
    }
}

/// The credentials in a connection's options.
#[derive(Default)]
struct Credentials {
    /// The references of those that can be entered afresh.
    stored: BTreeSet<String>,
    /// What tells the others apart, so that the right to send one is no right to send another.
    of_server: BTreeSet<String>,
}

impl Credentials {
    fn add(&mut self, option: &Filled, shape: &Shape, beside: &[Filled]) {
        let (ranges, keys) = (shape::credentials(option, beside), shape::keys(option));
        for piece in &option.pieces {
            let is_credential = piece.is_entered && ranges.iter().any(|range| piece.touches(range));
            let is_of_machine = piece.source == Source::Machine && keys != ["tls", "ca_file"];
            self.of_server.extend(is_of_machine.then(|| piece.reference.clone()));
            self.stored.extend((piece.source == Source::Secret || is_credential).then(|| piece.reference.clone()));
        }
        for range in ranges {
            let pieces = || option.pieces.iter().filter(|piece| piece.touches(&range));
            let given = pieces().filter(|piece| piece.is_entered || piece.is_hidden() || !piece.is_known);
            let given: usize = given.map(|piece| piece.range.len()).sum();
            if range.len() > if given > 0 { given + FRAMING_BYTES } else { 0 } {
                // One from a variable stays the same credential when its value is renewed.
                let whole = pieces().find(|piece| piece.range == range).map(|piece| piece.reference.as_str());
                self.of_server.insert(whole.unwrap_or(&option.text[range.clone()]).to_owned());
            }
        }
        let is_file = match keys[..] {
            ["key_file" | "private_key" | "identity_file"] | ["tls", "cert_file"] | ["kerberos", ..] => true,
            ["config", ..] | [_, "env", _] => matches!(shape, Shape::Local) && option.entered().next().is_none(),
            _ => false,
        };
        self.of_server.extend(is_file.then(|| option.text.clone()));
        self.of_server.extend(is_ambient(option, shape, beside).then(|| "ambient".to_owned()));
    }
}

/// `options` are those of one connection, or one option of a step. A route that is not yet complete is left out.
///
/// A credential that can be entered afresh is bound to its servers. One of the server's may serve other environments
/// too, so it is also bound to the user, database or path that it is used for.
pub fn of(options: &[Filled]) -> Vec<Route> {
    let (mut servers, mut all, mut paths, mut routes) =
        (Aim::default(), Credentials::default(), Vec::new(), Vec::new());
    let sends_sql = options.iter().any(is_database);
    for option in options.iter().filter(|option| sends_sql || shape::keys(option) != ["sql"]) {
        let (shape, mut path) = (shape::of(option), Aim::default());
        let whole = [Range { start: 0, end: option.text.len() }];
        let is_own = |piece: &Piece| shape::is_in_own_folder(option, piece);
        match &shape {
            Shape::Unknown => servers.is_unknown = true,
            Shape::Server(_) if shape::keys(option) == ["origins"] => servers.add(option, &whole, |_| false),
            Shape::Server(parts) => {
                servers.add(option, &[0..parts.login.start, parts.host.clone()], |_| false);
                let end = if parts.is_web() { parts.path.end } else { option.text.len() };
                path.add(option, &open_ranges(option, end), |piece| is_own(piece) && piece.range.end <= parts.path.end);
            }
            Shape::Odbc => servers.add(option, &open_ranges(option, option.text.len()), |_| false),
            Shape::Steering => servers.add(option, &whole, |_| false),
            Shape::Handed if shape::credentials(option, options).is_empty() && may_name_server(option) => {
                servers.add(option, &whole, |_| false);
            }
            Shape::Request | Shape::Named(_) | Shape::Local | Shape::Below => {
                let end = option.text.find('?').unwrap_or(option.text.len());
                let end = if matches!(shape, Shape::Local | Shape::Below) { option.text.len() } else { end };
                path.add(option, &[Range { start: 0, end }], is_own);
            }
            _ => {}
        }
        match shape {
            _ if path.steered_by.is_empty() => {}
            Shape::Named(_) | Shape::Local | Shape::Below => routes.extend(path.route(FOLDER)),
            _ => paths.push(path),
        }
        all.add(option, &shape, options);
    }
    routes.extend(all.stored.iter().filter_map(|credential| servers.route(credential)));
    if !all.of_server.is_empty() && !servers.is_unknown {
        let context = format!("{:?} {:?}", all.of_server, servers.destination);
        let own = paths.iter().chain([&servers]).filter_map(|aim| aim.route(SERVERS));
        routes.extend(own.map(|route| Route { destination: format!("{context} {}", route.destination), ..route }));
    }
    routes
}
