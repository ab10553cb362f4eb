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
use transship_core::{Error, Notice, Result, id};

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

    /// A cipher whose key is derived from the master key and a random salt, and is never stored.
    pub(crate) fn single_use_cipher(&self) -> Result<Aes256Gcm> {
        let master = self.master.get_or_init(|| self.read_or_create()).as_ref().map_err(Error::clone)?;
        let mut key = Key::default();
        let derivation = Hkdf::<Sha256>::new(Some(&id::random_bytes::<32>()?), &master[..]);
        derivation.expand(b"transship spool 1", &mut key[..]).map_err(Error::system)?;
        Aes256Gcm::new_from_slice(&key[..]).map_err(Error::system)
    }

    fn read_or_create(&self) -> Result<Key> {
        let use_variable =
            |error: Error| error.hint(format!("or set {VARIABLE} to the output of `openssl rand -base64 32`"));
        let folder = dirs::config_dir()
            .ok_or_else(|| use_variable(Error::usage("there is no home folder to keep the master key in")))?;
        let path = folder.join("transship").join("master.key");
        if !path.exists() {
            match create(&path, &Zeroizing::new(id::random_bytes()?)) {
                Ok(()) => drop(self.created.set(path.clone())),
                // Another process made it in the same moment.
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists && path.exists() => {}
                Err(cause) => return Err(use_variable(Error::io("create the master key", path.display(), cause))),
            }
        }
        let text = std::fs::read(&path).map_err(|cause| Error::io("read the master key", path.display(), cause))?;
        decode(&Zeroizing::new(text), path.display())
    }

    pub fn notice(&self) -> Option<Notice> {
        let path = self.created.get()?.display();
        Some(Notice::warning(format!(
            "a master key was made in {path}. Back it up: it protects the rows that transship keeps"
        )))
    }
}

fn create(path: &Path, key: &Key) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    // A temporary file is readable by its owner alone.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", *Zeroizing::new(BASE64_STANDARD.encode(&key[..])))?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path).map(drop).map_err(|failure| failure.error)
}
