//! The master key, which wraps data keys, whoever keeps it.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::OnceLock;

use aes_gcm::{Aes256Gcm, KeyInit};
use hkdf::Hkdf;
use secrecy::zeroize::Zeroizing;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use transship_core::{DataKey, Error, Notice, Result, Secret, id};

use crate::KeyOptions;
use crate::kms::Kms;
use crate::ring::{self, Ring};
use crate::secrets::{seal, unseal};
use crate::vault::Vault;

pub struct Keys {
    pub(crate) ring: Ring,
    pub(crate) options: KeyOptions,
    pub(crate) keeper: Keeper,
    pub(crate) is_throwaway: bool,
    vault: OnceLock<Result<Vault>>,
}

/// Who keeps a master key. The state records it, but never an address, so that no file can redirect a token.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Keeper {
    Local,
    Transit { mount: String, key: String },
    Kms { key: String, arn: String },
}

impl Keeper {
    /// Whether the project file names both in the same words.
    pub fn is_named_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Kms { key, .. }, Self::Kms { key: other, .. }) => key == other,
            _ => self == other,
        }
    }
}

impl Display for Keeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => f.write_str("a key on this machine"),
            Self::Transit { mount, key } => write!(f, "the key {mount}/{key} in Vault"),
            Self::Kms { key, .. } => write!(f, "the key {key} in KMS"),
        }
    }
}

/// An environment's data key as the state holds it.
pub(crate) struct Wrapped {
    pub environment: String,
    pub keeper: Keeper,
    pub bytes: Vec<u8>,
}

pub(crate) fn derive(key: &DataKey, salt: Option<&[u8]>, purpose: &str) -> Result<DataKey> {
    let mut derived = DataKey::default();
    Hkdf::<Sha256>::new(salt, &key[..]).expand(purpose.as_bytes(), &mut derived[..]).map_err(Error::system)?;
    Ok(derived)
}

pub(crate) fn cipher(key: &[u8]) -> Result<Aes256Gcm> {
    Aes256Gcm::new_from_slice(key).map_err(Error::system)
}

fn wrapping_cipher(master: &DataKey) -> Result<Aes256Gcm> {
    cipher(&derive(master, None, "transship data keys 1")?[..])
}

impl Keys {
    pub const CREDENTIAL: &str = ring::CREDENTIAL;

    /// Where the key file is, or would be made.
    pub fn file() -> Result<PathBuf> {
        ring::file_path()
    }

    pub fn from_environment() -> Result<Self> {
        Self::new(KeyOptions::default())
    }

    pub fn new(options: KeyOptions) -> Result<Self> {
        let master = options.master_key.clone();
        let keeper = match (master.vault, master.kms) {
            (None, None) => Keeper::Local,
            (Some(key), None) => Keeper::Transit { mount: master.mount.unwrap_or_else(|| "transit".to_owned()), key },
            (None, Some(key)) => Keeper::Kms { arn: key.clone(), key },
            (Some(_), Some(_)) => {
                return Err(Error::usage("master_key names both `vault` and `kms`").hint("remove one"));
            }
        };
        Ok(Self { ring: Ring::from_environment()?, options, keeper, is_throwaway: false, vault: OnceLock::new() })
    }

    /// A key that ends with the process, for state that does too.
    pub fn throwaway() -> Result<Self> {
        Ok(Self {
            ring: Ring::of(ring::random()?),
            options: KeyOptions::default(),
            keeper: Keeper::Local,
            is_throwaway: true,
            vault: OnceLock::new(),
        })
    }

    pub(crate) fn vault(&self) -> Result<&Vault> {
        self.vault.get_or_init(|| Vault::new(&self.options.vault)).as_ref().map_err(Error::clone)
    }

    /// A cipher whose key is never stored.
    pub(crate) fn single_use_cipher(&self) -> Result<Aes256Gcm> {
        let base = if self.keeper == Keeper::Local { self.ring.current()? } else { ring::random()? };
        cipher(&derive(&base, Some(&id::random_bytes::<32>()?), "transship spool 1")?[..])
    }

    /// `local` gives the master key if no service keeps it.
    pub(crate) fn wrap(
        &self,
        environment: &str,
        key: &DataKey,
        local: impl FnOnce() -> Result<DataKey>,
    ) -> Result<Wrapped> {
        // With its environment's name, a key opens in no other's place.
        let labelled = Zeroizing::new([&key[..], environment.as_bytes()].concat());
        let wrapped = |keeper, bytes| Wrapped { environment: environment.to_owned(), keeper, bytes };
        let wrapped = match &self.keeper {
            Keeper::Local => {
                return Ok(wrapped(Keeper::Local, seal(&wrapping_cipher(&local()?)?, environment, &key[..])?));
            }
            Keeper::Transit { mount, key } => {
                wrapped(self.keeper.clone(), self.vault()?.encrypt(mount, key, &labelled)?)
            }
            Keeper::Kms { key, .. } => {
                let (bytes, arn) = Kms::new(key, &self.options.master_key)?.encrypt(&labelled)?;
                wrapped(Keeper::Kms { key: key.clone(), arn }, bytes)
            }
        };
        // A service may allow the one and not the other.
        self.unwrap(&wrapped).map(|_| wrapped)
    }

    /// The key on this machine that opens `wrapped`, and the data key.
    pub(crate) fn open_locally(&self, wrapped: &Wrapped) -> Result<(DataKey, DataKey)> {
        let masters = self.ring.keys()?;
        for master in &masters {
            let key = unseal(&wrapping_cipher(master)?, &wrapped.environment, &wrapped.bytes);
            if let Some(key) = key.and_then(|key| key[..].try_into().ok()) {
                return Ok((master.clone(), DataKey::new(key)));
            }
        }
        Err(Error::usage(if masters.is_empty() {
            "the project's state is sealed with a master key, and there is none here"
        } else {
            "the master key is not the one that the project's state is sealed with"
        })
        .hint("set TRANSSHIP_KEY to the project's key, or restore it with `transship key import`"))
    }

    /// Asks the keeper that wrapped it, which need not be today's.
    pub(crate) fn unwrap(&self, wrapped: &Wrapped) -> Result<DataKey> {
        let Wrapped { environment, keeper, bytes } = wrapped;
        let labelled = match keeper {
            Keeper::Local => return self.open_locally(wrapped).map(|(_, key)| key),
            Keeper::Transit { mount, key } => self.vault().and_then(|vault| vault.decrypt(mount, key, bytes)),
            Keeper::Kms { arn, .. } => Kms::new(arn, &self.options.master_key).and_then(|kms| kms.decrypt(bytes)),
        };
        let explain = |error: Error| error.hint(format!("the environment {environment} is sealed with {keeper}"));
        let labelled = Zeroizing::new(labelled.map_err(explain)?);
        let key = labelled.strip_suffix(environment.as_bytes()).and_then(|key| key.try_into().ok());
        key.map(DataKey::new).ok_or_else(|| explain(Error::usage("the master key does not open the project's state")))
    }

    /// The master keys on this machine in base64, a line each: all of them, or the one for new state.
    pub fn export(&self, all: bool) -> Result<Secret> {
        if self.keeper != Keeper::Local && !all {
            return Err(Error::usage(format!("the master key is {}, which never leaves it", self.keeper))
                .hint("back it up there, and the state with `transship state backup`"));
        }
        match &self.ring.keys()?[..] {
            [] => Err(Error::usage("there is no master key yet").hint("it is made when a secret is first set")),
            keys => Ok(ring::encode(if all { keys } else { &keys[..1] })),
        }
    }

    /// Keeps exported keys in the key file, and says where that is.
    pub fn import(text: &Secret, may_add: bool) -> Result<PathBuf> {
        ring::import(text, may_add)
    }

    pub fn notice(&self) -> Option<Notice> {
        self.ring.notice()
    }
}
