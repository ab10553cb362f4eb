//! Secrets, sealed with their environment's data key, which the master key wraps.

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, Payload};
use hkdf::Hkdf;
use rusqlite::OptionalExtension;
use secrecy::zeroize::Zeroizing;
use sha2::Sha256;
use transship_core::{DataKey, Error, Result, Secret, id};

use crate::State;
use crate::key::cipher;

const NONCE_BYTES: usize = 12;

/// `label` says what the bytes are, so that they open in no other place.
pub(crate) fn seal(cipher: &Aes256Gcm, label: &str, bytes: &[u8]) -> Result<Vec<u8>> {
    let nonce = id::random_bytes::<NONCE_BYTES>()?;
    let sealed = cipher.encrypt(&nonce.into(), Payload { msg: bytes, aad: label.as_bytes() }).map_err(Error::system)?;
    Ok([&nonce[..], &sealed].concat())
}

pub(crate) fn unseal(cipher: &Aes256Gcm, label: &str, sealed: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let (nonce, sealed) = sealed.split_first_chunk::<NONCE_BYTES>()?;
    cipher.decrypt(&(*nonce).into(), Payload { msg: sealed, aad: label.as_bytes() }).ok().map(Zeroizing::new)
}

impl State {
    fn unwrap_key(&self, environment: &str, wrapped: &[u8]) -> Result<DataKey> {
        let restore = |error: Error| {
            error.hint("set TRANSSHIP_KEY to the project's key, or restore it with `transship key import`")
        };
        if !self.keys.exists() {
            return Err(restore(Error::usage(
                "the project's state is sealed with a master key, and there is none here",
            )));
        }
        let key = unseal(&self.keys.wrapping_cipher()?, environment, wrapped);
        key.and_then(|key| key[..].try_into().ok()).map(DataKey::new).ok_or_else(|| {
            restore(Error::usage("the master key is not the one that the project's state is sealed with"))
        })
    }

    pub(crate) fn check_master_key(&self) -> Result<()> {
        let query = "select environment, wrapped from data_keys limit 1";
        let any: Option<(String, Vec<u8>)> =
            self.run(|database| database.query_row(query, [], |row| row.try_into()).optional())?;
        any.map_or(Ok(()), |(environment, wrapped)| self.unwrap_key(&environment, &wrapped).map(drop))
    }

    /// The environment's data key, which is made on first need.
    fn data_key(&self) -> Result<DataKey> {
        let query = "select wrapped from data_keys where environment = ?";
        let stored: Option<Vec<u8>> =
            self.run(|database| database.query_row(query, [&self.environment], |row| row.get(0)).optional())?;
        if let Some(wrapped) = stored {
            return self.unwrap_key(&self.environment, &wrapped);
        }
        let fresh = seal(&self.keys.wrapping_cipher()?, &self.environment, &DataKey::new(id::random_bytes()?)[..])?;
        self.run(|database| {
            database.execute("insert or ignore into data_keys values (?, ?)", (&self.environment, fresh))
        })?;
        self.data_key()
    }

    /// A key for one purpose, derived from the environment's data key.
    pub fn key_for(&self, purpose: &str) -> Result<DataKey> {
        let mut key = DataKey::default();
        Hkdf::<Sha256>::new(None, &self.data_key()?[..])
            .expand(purpose.as_bytes(), &mut key[..])
            .map_err(Error::system)?;
        Ok(key)
    }

    pub fn set_secret(&self, name: &str, value: &Secret) -> Result<()> {
        let sealed = seal(&cipher(&self.data_key()?[..])?, name, value.expose().as_bytes())?;
        self.run(|database| {
            database.execute("replace into secrets values (?, ?, ?)", (&self.environment, name, sealed))
        })
        .map(drop)
    }

    pub fn secret(&self, name: &str) -> Result<Option<Secret>> {
        let query = "select sealed from secrets where environment = ? and name = ?";
        let sealed: Option<Vec<u8>> =
            self.run(|database| database.query_row(query, [&self.environment, name], |row| row.get(0)).optional())?;
        let Some(sealed) = sealed else { return Ok(None) };
        let damaged =
            || Error::usage(format!("the secret {name:?} is damaged")).hint("set it again with `transship secret set`");
        let bytes = unseal(&cipher(&self.data_key()?[..])?, name, &sealed).ok_or_else(damaged)?;
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned().into()))
    }

    pub fn secret_names(&self) -> Result<Vec<String>> {
        let query = "select name from secrets where environment = ? order by name";
        self.run(|database| database.prepare(query)?.query_map([&self.environment], |row| row.get(0))?.collect())
    }

    /// Says whether there was one.
    pub fn remove_secret(&self, name: &str) -> Result<bool> {
        self.run(|database| {
            database.pragma_update(None, "secure_delete", true)?;
            Ok(database.execute("delete from secrets where environment = ? and name = ?", [&self.environment, name])?
                > 0)
        })
    }
}
