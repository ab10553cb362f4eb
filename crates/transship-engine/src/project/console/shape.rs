//! What an option is, as far as that decides what may be entered for it. One that is not listed here is closed.

use std::ops::Range;

use transship_connectors::files::store_name;
use transship_connectors::singer::program;

use crate::project::credentials;
use crate::settings::filled::{Filled, Piece, Source};

/// These options, and all below them, name no place, file or program.
const HARMLESS: &str = "when mode key cursor lookback select columns checks sql query nested schema on_error \
    allow_empty partition_by new_files replication_method replication_key sample drain settle lease format csv json \
    xml fixed parquet xlsx rate concurrency retries timeout max_reply max_message max_connections file_size paginate \
    rows new_id idempotency_header idempotency_expiry account options add ignore extended_json sasl allowed type flags \
    label id";
const METHODS: [&str; 5] = ["get", "post", "put", "patch", "delete"];
const CALLS: [&str; 7] = ["find", "read", "update", "undo", "batch", "export", "lookup"];
/// A word of a program's setting that ends in one of these names a file.
const FILE_WORDS: [&str; 8] = ["file", "filename", "path", "dir", "directory", "folder", "cert", "socket"];
/// And with one of these it is code.
const CODE_WORDS: [&str; 10] =
    ["command", "cmd", "executable", "script", "driver", "module", "plugin", "preload", "sql", "query"];

pub enum Shape {
    Closed,
    Harmless,
    Credential,
    /// A header, a parameter or a body.
    Sent,
    /// Of a stream, a database or a store.
    Name,
    /// It has a say in which server is meant.
    Steering,
    /// A path on this machine.
    Local,
    /// A path below a connection's.
    Below,
    Request,
    Server(Parts),
    /// A URL that is given in the place of a connection's name.
    Named(Parts),
    Odbc,
    /// A program's setting of no known meaning.
    Handed,
    /// A place whose start is not set yet.
    Unknown,
}

/// Where a URL's parts are. A value that stands within the URL has no say in that.
pub struct Parts {
    pub scheme: String,
    pub login: Range<usize>,
    pub password: Range<usize>,
    pub host: Range<usize>,
    pub path: Range<usize>,
    /// After the `?`.
    pub query: Range<usize>,
    /// The URL with letters in the place of those values.
    pub bare: String,
}

impl Parts {
    pub fn of(option: &Filled) -> Option<Self> {
        let mut bare = option.text.clone().into_bytes();
        for piece in option.pieces.iter().filter(|own| own.range.start > 0 && (own.is_entered || own.is_hidden())) {
            bare[piece.range.clone()].fill(b'x');
        }
        let bare = String::from_utf8(bare).ok()?;
        let until = |from: usize, ends: &[char]| bare[from..].find(ends).map_or(bare.len(), |at| from + at);
        let start = bare.find("://")? + 3;
        let end = until(start, &['/', '?', '#']);
        let at = bare[start..end].rfind('@').map(|at| start + at);
        let (login, path) = (start..at.unwrap_or(start), end..until(end, &['?']));
        Some(Self {
            scheme: option.text.get(..start - 3)?.to_lowercase(),
            password: bare[login.clone()].find(':').map_or(login.end, |colon| start + colon + 1)..login.end,
            host: at.map_or(start, |at| at + 1)..end,
            query: (path.end + 1).min(bare.len())..bare.len(),
            login,
            path,
            bare,
        })
    }

    pub fn is_web(&self) -> bool {
        ["http", "https"].contains(&self.scheme.as_str())
    }

    /// Each parameter's name, and where all of it is.
    pub fn parameters(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        self.bare[self.query.clone()].split('&').scan(self.query.start, |start, pair| {
            let range = *start..*start + pair.len();
            *start = range.end + 1;
            Some((pair.split('=').next().unwrap_or_default(), range)).filter(|_| !self.query.is_empty())
        })
    }
}

/// The path to an option within its connection, step or stream.
pub fn keys(option: &Filled) -> Vec<&str> {
    let all: Vec<&str> = option.keys.iter().map(String::as_str).collect();
    let own = match &all[..] {
        ["from" | "to" | "allowed_from", rest @ ..] => rest,
        all => all,
    };
    match own {
        ["streams", _, rest @ ..] if !rest.is_empty() => rest.to_vec(),
        own => own.to_vec(),
    }
}

fn place(option: &Filled) -> Shape {
    let starts = |start: &str| option.text.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start));
    let is_store = store_name(&option.text).is_some() && option.entered().all(|own| own.range.start >= "store.".len());
    match Parts::of(option) {
        _ if option.pieces.iter().any(|piece| !piece.is_known && piece.range.start == 0) => Shape::Unknown,
        _ if is_store => Shape::Name,
        _ if starts("odbc:") => Shape::Odbc,
        Some(parts) if !["file", "sqlite"].contains(&parts.scheme.as_str()) => Shape::Server(parts),
        _ => Shape::Local,
    }
}

fn handed(name: &str, option: &Filled) -> Shape {
    let name = name.to_lowercase().replace("profile", "");
    let has = |words: &[&str]| {
        let mut own = name.split(|letter: char| !letter.is_alphanumeric()).map(|own| own.trim_end_matches('s'));
        own.any(|own| words.iter().any(|word| own == *word || (*word != "sql" && own.ends_with(word))))
    };
    let is_in_folder = option.entered().next().is_some_and(|first| option.text[..first.range.start].contains('/'));
    match () {
        () if has(&CODE_WORDS) => Shape::Closed,
        () if has(&FILE_WORDS) || option.text.contains("://") && !option.text.starts_with('{') => place(option),
        () if is_in_folder => Shape::Local,
        () => Shape::Handed,
    }
}

fn is_credential(keys: &[&str]) -> bool {
    matches!(
        keys,
        ["password" | "passphrase" | "secret_access_key" | "session_token"]
            | ["auth", "bearer"]
            | ["auth", "basic", "password"]
            | ["auth", "api_key", "value"]
            | ["auth", "oauth2", "client_secret" | "refresh_token"]
            | ["auth", "oauth2", "jwt", "private_key"]
    )
}

pub fn of(option: &Filled) -> Shape {
    let keys = keys(option);
    let is_call = keys.first().is_some_and(|key| CALLS.contains(key));
    let is_sent = |key: &&str| ["headers", "params", "body"].contains(key);
    match keys[..] {
        // What it gives is trusted, so nobody may choose what it reads.
        ["vars_from", ref rest @ ..] if is_credential(rest) => Shape::Credential,
        _ if is_credential(&keys) => Shape::Credential,
        ["url"] => place(option),
        ["archive"] | ["attachments", _, "to" | "from"] | ["lookup", _, "from"] | ["upload", "from"] => {
            match place(option) {
                Shape::Server(parts) => Shape::Named(parts),
                Shape::Odbc => Shape::Closed,
                other => other,
            }
        }
        ["origins" | "proxy" | "endpoint" | "webhook"] | ["auth", "oauth2", "token_url"] => match place(option) {
            own @ (Shape::Server(_) | Shape::Unknown) => own,
            _ => Shape::Local,
        },
        ["path"] => Shape::Below,
        ["config", .., name] | ["tap" | "target" | "command", "env", name] => handed(name, option),
        [.., "headers", name] if name.to_lowercase().ends_with("host") => Shape::Closed,
        ["auth", "login", "token"] => Shape::Harmless,
        _ if keys.iter().any(is_sent) && (is_call || is_sent(&keys[0])) => Shape::Sent,
        [.., last]
            if METHODS.contains(&last) && (keys.len() == 1 || is_call || keys[..] == ["auth", "login", "post"]) =>
        {
            Parts::of(option).map_or(Shape::Request, Shape::Named)
        }
        ["auth", ..] => Shape::Sent,
        ["region" | "access_key_id" | "host_key"] => Shape::Steering,
        ["streams" | "stream" | "as" | "exchange"] | ["hive", "database"] | ["lookup", _, "stream"] => Shape::Name,
        [first, ..] if HARMLESS.split(' ').any(|key| key == first) => Shape::Harmless,
        _ => Shape::Closed,
    }
}

/// Where a text has the credentials of a URL or a connection string.
pub fn passwords(option: &Filled) -> Vec<Range<usize>> {
    let Some(parts) = Parts::of(option).filter(|parts| parts.scheme != "odbc") else {
        return credentials::spans("", &option.text);
    };
    // A web address may have a key as its user.
    let login = if parts.is_web() && parts.password.is_empty() { &parts.login } else { &parts.password };
    let is_key = |name: &str| credentials::is_credential(&format!("params.{name}")) || ["sig", "pwd"].contains(&name);
    let keys = parts.parameters().filter(|(name, _)| is_key(name) && (parts.is_web() || *name == "password"));
    let mut all: Vec<_> = keys.map(|(name, own)| (own.start + name.len() + 1).min(own.end)..own.end).collect();
    all.insert(0, login.clone());
    // A password with a slash in it looks like a port and a path.
    if parts.login.is_empty() && !parts.is_web() {
        all.extend(credentials::spans("", &parts.bare).into_iter().take(1).filter(|own| own.end <= parts.path.end));
    }
    all.retain(|range| !range.is_empty());
    all
}

/// Where an option has credentials. `beside` are the other options of its connection.
pub fn credentials(option: &Filled, beside: &[Filled]) -> Vec<Range<usize>> {
    let (own, shape) = (keys(option), of(option));
    let is_whole = match (&own[..], &shape) {
        (_, Shape::Credential) => true,
        (["auth", "basic", "user"], _) => !beside.iter().any(|other| keys(other) == ["auth", "basic", "password"]),
        (_, Shape::Sent) => credentials::is_credential(&own.join(".")),
        ([.., name], Shape::Handed) => program::is_credential(name),
        (["webhook"], Shape::Server(parts)) => {
            let rest = Some(parts.path.start..option.text.len()).filter(|rest| rest.len() > 1);
            return rest.into_iter().chain(passwords(option)).collect();
        }
        _ => false,
    };
    if is_whole { std::iter::once(0..option.text.len()).collect() } else { passwords(option) }
}

/// Whether a piece of a path lies below a folder that is named after the environment.
pub fn is_in_own_folder(option: &Filled, piece: &Piece) -> bool {
    let is_above = |own: &Piece| {
        let between = option.text.get(own.range.end..piece.range.start);
        let is_whole = |between: &str| {
            let end = between.find('/').map(|slash| own.range.end + slash);
            let start = option.text[..own.range.start].rfind('/').map_or(0, |slash| slash + 1);
            end.is_some_and(|end| option.entered().all(|other| !other.touches(&(start..end))))
        };
        own.source == Source::Environment && between.is_some_and(is_whole)
    };
    option.pieces.iter().any(is_above)
}
