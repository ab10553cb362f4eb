//! The master key: from `TRANSSHIP_KEY`, or from a private file that is made on first need.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use aes_gcm::{Aes256Gcm, KeyInit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hkdf::Hkdf;
use secrecy::zeroize::Zeroizing;
use sha2::Sha256;
use transship_core::{Error, Notice, Result, Secret, id};

const VARIABLE: &str = "TRANSSHIP_KEY";

type Key = Zeroizing<[u8; 32]>;

pub struct Keys {
    master: OnceLock<Result<Key>>,
    created: OnceLock<PathBuf>,
}

fn decode(text: &[u8], origin: impl std::fmt::Display) -> Result<Key> {
    let bytes = Zeroizing::new(BASE64_STANDARD.decode(text.trim_ascii()).unwrap_or_default());
    bytes[..].try_into().map(Zeroizing::new).map_err(|_| {
        Error::usage(format!("{origin} is not a key of 32 bytes in base64"))
            .hint("restore the key from its backup; a new one comes from `openssl rand -base64 32`")
    })
}

impl Keys {
    /// Checks `TRANSSHIP_KEY` now, so that a wrong one does not wait for a large input to show itself.
    pub fn from_environment() -> Result<Self> {
        let master = OnceLock::new();
        if let Some(text) = std::env::var_os(VARIABLE).filter(|text| !text.is_empty()) {
            let key = decode(text.as_encoded_bytes(), VARIABLE)?;
            master.get_or_init(|| Ok(key));
        }
        Ok(Self { master, created: OnceLock::new() })
    }

    fn derive(&self, salt: Option<&[u8]>, purpose: &str) -> Result<Aes256Gcm> {
        let mut key = Key::default();
        Hkdf::<Sha256>::new(salt, &self.master()?[..])
            .expand(purpose.as_bytes(), &mut key[..])
            .map_err(Error::system)?;
        cipher(&key[..])
    }

    /// A cipher whose key is derived from the master key and a random salt, and is never stored.
    pub(crate) fn single_use_cipher(&self) -> Result<Aes256Gcm> {
        self.derive(Some(&id::random_bytes::<32>()?), "transship spool 1")
    }

    pub(crate) fn wrapping_cipher(&self) -> Result<Aes256Gcm> {
        self.derive(None, "transship data keys 1")
    }

    pub(crate) fn exists(&self) -> bool {
        self.master.get().is_some() || file_path().is_ok_and(|path| path.exists())
    }

    fn master(&self) -> Result<&Key> {
        let read_or_create = || {
            let path = file_path()?;
            if !path.exists() && create(&path, &Zeroizing::new(id::random_bytes()?))? {
                self.created.get_or_init(|| path.clone());
            }
            read(&path)
        };
        self.master.get_or_init(read_or_create).as_ref().map_err(Error::clone)
    }

    /// The master key in base64.
    pub fn export(&self) -> Result<Secret> {
        if !self.exists() {
            return Err(Error::usage("there is no master key yet").hint("it is made when a secret is first set"));
        }
        Ok(BASE64_STANDARD.encode(&self.master()?[..]).into())
    }

    /// Keeps an exported key in the key file. Another key that is there stays, since something may be sealed with it.
    pub fn import(text: &Secret) -> Result<PathBuf> {
        let (key, path) = (decode(text.expose().as_bytes(), "the input")?, file_path()?);
        if create(&path, &key)? || read(&path)? == key {
            return Ok(path);
        }
        Err(Error::usage(format!("{} holds another key", path.display()))
            .hint(format!("move that file away first, or set {VARIABLE}")))
    }

    pub fn notice(&self) -> Option<Notice> {
        let path = self.created.get()?.display();
        Some(Notice::warning(format!(
            "a master key was made in {path}. Back it up: it protects the secrets and rows that transship keeps"
        )))
    }
}

pub(crate) fn cipher(key: &[u8]) -> Result<Aes256Gcm> {
    Aes256Gcm::new_from_slice(key).map_err(Error::system)
}

fn or_use_variable(error: Error) -> Error {
    error.hint(format!("or set {VARIABLE} to the output of `openssl rand -base64 32`"))
}

fn file_path() -> Result<PathBuf> {
    let folder = dirs::config_dir()
        .ok_or_else(|| or_use_variable(Error::usage("there is no home folder to keep the master key in")))?;
    Ok(folder.join("transship").join("master.key"))
}

fn read(path: &Path) -> Result<Key> {
    let text = std::fs::read(path).map_err(|cause| Error::io("read the master key", path.display(), cause))?;
    decode(&Zeroizing::new(text), path.display())
}

/// False if there is a key file already, which another process may have made in the same moment.
fn create(path: &Path, key: &Key) -> Result<bool> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)?;
        // A temporary file is readable by its owner alone.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", *Zeroizing::new(BASE64_STANDARD.encode(&key[..])))?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path).map_err(|failure| failure.error)
    };
    match write() {
        Ok(_) => Ok(true),
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists && path.exists() => Ok(false),
        Err(cause) => Err(or_use_variable(Error::io("create the master key", path.display(), cause))),
    }
}
