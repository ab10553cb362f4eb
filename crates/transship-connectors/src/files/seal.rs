//! The store's keys. Each file has its own, derived from its name, so that none can stand in for another.

use std::sync::{Arc, OnceLock};

use aes_gcm::aead::Aead;
use aes_gcm::{Aes256Gcm, KeyInit};
use hkdf::Hkdf;
use sha2::Sha256;
use transship_core::{DataKey, Error, Result, id};

use super::storage::Location;
use super::versioned;
use crate::Store;

/// The first byte of a sealed file. A nonce follows, and then AES-256-GCM.
const VERSION: u8 = 1;
const NONCE_BYTES: usize = 12;

#[derive(Clone)]
pub struct Seal {
    store: Store,
    /// Fetched on first need.
    root: Arc<OnceLock<Result<DataKey>>>,
    path: String,
}

impl Seal {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), root: Arc::default(), path: String::new() }
    }

    pub fn within(&self, name: &str) -> Self {
        Self { path: format!("{}/{name}", self.path), ..self.clone() }
    }

    pub fn key(&self) -> Result<DataKey> {
        let (root, mut key) = (self.root.get_or_init(&*self.store.key).clone()?, DataKey::default());
        Hkdf::<Sha256>::new(None, &root[..]).expand(self.path.as_bytes(), &mut key[..]).map_err(Error::system)?;
        Ok(key)
    }

    fn cipher(&self) -> Result<Aes256Gcm> {
        Aes256Gcm::new_from_slice(&self.key()?[..]).map_err(Error::system)
    }

    pub fn close(&self, plain: &[u8]) -> Result<Vec<u8>> {
        let nonce = id::random_bytes::<NONCE_BYTES>()?;
        Ok([&[VERSION][..], &nonce, &self.cipher()?.encrypt(&nonce.into(), plain).map_err(Error::system)?].concat())
    }

    pub fn open(&self, sealed: &[u8], file: &Location) -> Result<Vec<u8>> {
        let cipher = self.cipher()?;
        let opened = match sealed.split_first() {
            Some((&VERSION, rest)) => rest.split_first_chunk::<NONCE_BYTES>(),
            Some((..b' ', _)) => return Err(versioned::later_release(file)),
            _ => None,
        };
        opened.and_then(|(nonce, rest)| cipher.decrypt(&(*nonce).into(), rest).ok()).ok_or_else(|| {
            Error::usage(format!("{file} cannot be decrypted: the key is wrong, or the file was altered or moved"))
                .hint("restore the store together with the state that it was made with, or remove the stream's folder")
        })
    }
}
