//! The master keys on this machine: `TRANSSHIP_KEY`, or a private file that is made on first need.
//!
//! After a line with its format, the file has a key on each line, the newest first.
//! Older ones stay, for other projects and for backups.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use secrecy::zeroize::Zeroizing;
use transship_core::{DataKey as Key, Error, Notice, Result, Secret, id};

use crate::disk;
use crate::options::variable;

const VARIABLE: &str = "TRANSSHIP_KEY";
/// The key that a rotation moves to. While it is set, state opens under either.
const NEXT_VARIABLE: &str = "TRANSSHIP_NEW_KEY";

/// The key file's name among the credentials that systemd hands to a service.
pub const CREDENTIAL: &str = "transship-master-key";

/// Keys that are exported or typed come without this line.
const TITLE: &str = "# transship master keys, format ";
const FORMAT: &str = "1";

#[derive(Default)]
pub struct Ring {
    given: Option<Key>,
    next: Option<Key>,
    created: OnceLock<PathBuf>,
}

fn decode(text: &str, origin: impl std::fmt::Display) -> Result<Key> {
    let bytes = Zeroizing::new(BASE64_STANDARD.decode(text.trim()).unwrap_or_default());
    bytes[..].try_into().map(Zeroizing::new).map_err(|_| {
        Error::usage(format!("{origin} is not a key of 32 bytes in base64"))
            .hint("restore the key from its backup; a new one comes from `openssl rand -base64 32`")
    })
}

/// There is at least one.
fn decode_lines(text: &str, origin: impl std::fmt::Display) -> Result<Vec<Key>> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let keys = match text.strip_prefix(TITLE).and_then(|rest| rest.split_once('\n')) {
        Some((format, keys)) if format.trim() == FORMAT => keys,
        Some(_) => {
            return Err(
                Error::usage(format!("{origin} was written by a later release of transship")).hint("upgrade transship")
            );
        }
        None => text,
    };
    keys.split('\n').map(|line| decode(line, &origin)).collect()
}

pub fn encode(keys: &[Key]) -> Secret {
    keys.iter().map(|key| BASE64_STANDARD.encode(&key[..])).collect::<Vec<_>>().join("\n").into()
}

pub fn random() -> Result<Key> {
    id::random_bytes().map(Key::new)
}

impl Ring {
    /// Checks the variables now, so that a wrong one does not wait for a large input to show itself.
    pub fn from_environment() -> Result<Self> {
        let only = |name, text: String| match &decode_lines(&Zeroizing::new(text), name)?[..] {
            [key] => Ok(key.clone()),
            _ => Err(Error::usage(format!("{name} holds several keys"))
                .hint("`transship key export` prints the one that opens a project")),
        };
        let read = |name| variable(name).map(|text| only(name, text)).transpose();
        Ok(Self { given: read(VARIABLE)?, next: read(NEXT_VARIABLE)?, created: OnceLock::new() })
    }

    pub fn of(key: Key) -> Self {
        Self { given: Some(key), ..Self::default() }
    }

    /// The one for new state first. There may be none.
    pub fn keys(&self) -> Result<Vec<Key>> {
        let own = match &self.given {
            Some(key) => vec![key.clone()],
            None => file_path().map_or(Ok(Vec::new()), |path| read(&path))?,
        };
        Ok(own.into_iter().chain(self.next.clone()).collect())
    }

    pub fn current(&self) -> Result<Key> {
        if let Some(key) = self.keys()?.into_iter().next() {
            return Ok(key);
        }
        let path = file_path()?;
        if write(&path, &[random()?], false)? {
            self.created.get_or_init(|| path.clone());
        }
        read(&path)?.into_iter().next().ok_or_else(|| Error::system(format!("{} has vanished", path.display())))
    }

    /// The key that a rotation moves to, and where it is. It is safely kept before anything is sealed with it.
    pub fn successor(&self, replaces_own: bool) -> Result<(Key, String)> {
        match (&self.next, &self.given) {
            (Some(next), _) => Ok((next.clone(), format!("{NEXT_VARIABLE}. Set {VARIABLE} to it from now on"))),
            (None, Some(given)) if !replaces_own => Ok((given.clone(), VARIABLE.to_owned())),
            (None, Some(_)) => Err(Error::usage(format!(
                "the master key is in {VARIABLE}, where transship cannot put a new one"
            ))
            .hint(format!(
                "set {NEXT_VARIABLE} to the output of `openssl rand -base64 32`, keep a copy, and run this again"
            ))),
            (None, None) => {
                let key = random()?;
                let path = change_file(|keys| keys.insert(0, key.clone()))?;
                Ok((key, format!("{}. Back it up with `transship key export`", path.display())))
            }
        }
    }

    pub fn notice(&self) -> Option<Notice> {
        let path = self.created.get()?.display();
        Some(Notice::warning(format!(
            "a master key was made in {path}. Back it up: it protects the secrets and rows that transship keeps"
        )))
    }
}

/// Keeps exported keys in the key file. A key that is there stays, since something may be sealed with it.
pub fn import(text: &Secret, may_add: bool) -> Result<PathBuf> {
    let (mut keys, path) = (decode_lines(text.expose(), "the input")?, file_path()?);
    if write(&path, &keys, false)? {
        return Ok(path);
    }
    let known = read(&path)?;
    keys.retain(|key| !known.contains(key));
    if !keys.is_empty() && !may_add {
        return Err(Error::usage(format!("{} holds another key", path.display()))
            .hint(format!("keep both with `--add`, or set {VARIABLE}")));
    }
    change_file(|known| known.append(&mut keys))
}

fn or_use_variable(error: Error) -> Error {
    error.hint(format!("or set {VARIABLE} to the output of `openssl rand -base64 32`"))
}

pub fn file_path() -> Result<PathBuf> {
    let credential = variable("CREDENTIALS_DIRECTORY").map(|folder| Path::new(&folder).join(CREDENTIAL));
    if let Some(path) = credential.filter(|path| path.exists()) {
        return Ok(path);
    }
    let folder = dirs::config_dir()
        .ok_or_else(|| or_use_variable(Error::usage("there is no home folder to keep the master key in")))?;
    Ok(folder.join("transship").join("master.key"))
}

fn read(path: &Path) -> Result<Vec<Key>> {
    match std::fs::read(path).map(Zeroizing::new) {
        Ok(bytes) => decode_lines(&String::from_utf8_lossy(&bytes), path.display()),
        Err(_) if !path.exists() => Ok(Vec::new()),
        Err(cause) => Err(Error::io("read the master key", path.display(), cause)),
    }
}

/// False if it may not replace the file that is there, which another process may have made in the same moment.
fn write(path: &Path, keys: &[Key], may_replace: bool) -> Result<bool> {
    match disk::write_private(path, may_replace, |file| writeln!(file, "{TITLE}{FORMAT}\n{}", encode(keys).expose())) {
        Ok(()) => Ok(true),
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists && path.exists() => Ok(false),
        Err(cause) => Err(or_use_variable(Error::io("create the master key", path.display(), cause))),
    }
}

fn change_file(change: impl FnOnce(&mut Vec<Key>)) -> Result<PathBuf> {
    let path = file_path()?;
    // Two projects that rotate at once must not drop each other's key.
    let lock = || {
        std::fs::create_dir_all(disk::folder_of(&path))?;
        File::create(path.with_extension("lock")).and_then(|file| file.lock().map(|()| file))
    };
    let _lock = lock().map_err(|cause| Error::io("lock", path.display(), cause))?;
    let mut keys = read(&path)?;
    let existed = !keys.is_empty();
    change(&mut keys);
    if write(&path, &keys, existed)? {
        return Ok(path);
    }
    Err(Error::system(format!("another command has just made {}", path.display())).hint("run this one again"))
}
