//! Keyed digests, and AES-256-GCM under keys that HMAC derives.
//!
//! What is sealed is a nonce, the ciphertext and the tag.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, MAX_TAG_LEN, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use transship_core::{DataKey, Error, Result, id};

use super::tree::damaged;

/// Stands for a record's key.
pub type Digest = [u8; 16];

/// What sealing adds.
pub const SEAL_BYTES: usize = NONCE_LEN + MAX_TAG_LEN;

/// No two sealings have the same.
pub fn id_of(sealed: &[u8]) -> String {
    hex::encode(sealed.get(..NONCE_LEN).unwrap_or_default())
}

pub struct Cipher(Box<LessSafeKey>);

impl Cipher {
    /// `label` must be the same when it is opened.
    pub fn seal(&self, nonce: Nonce, label: &[u8], content: &[u8], out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(nonce.as_ref());
        let start = out.len();
        out.extend_from_slice(content);
        let tag = self.0.seal_in_place_separate_tag(nonce, Aad::from(label), &mut out[start..]);
        tag.map(|tag| out.extend_from_slice(tag.as_ref())).map_err(Error::system)
    }

    /// Opens what `bytes` have from `start` on.
    pub fn open(&self, label: &[u8], mut bytes: Vec<u8>, start: usize) -> Result<Vec<u8>> {
        let nonce =
            Nonce::assume_unique_for_key(*bytes.get(start..).and_then(<[u8]>::first_chunk).ok_or_else(damaged)?);
        let content = self.0.open_within(nonce, Aad::from(label), &mut bytes, start + NONCE_LEN..);
        let length = content.map_err(|_| damaged())?.len();
        bytes.truncate(length);
        Ok(bytes)
    }
}

#[derive(Clone)]
pub struct Sealer {
    keys: hmac::Key,
    notes: hmac::Key,
    ciphers: hmac::Key,
    /// Nonces count up from a random one.
    nonces: (u128, Arc<AtomicU64>),
}

fn digest(key: &hmac::Key, text: &str) -> Digest {
    let whole = hmac::sign(key, text.as_bytes());
    std::array::from_fn(|at| whole.as_ref()[at])
}

impl Sealer {
    pub fn new(key_for: impl Fn(&str) -> Result<DataKey>) -> Result<Self> {
        let key = |purpose| key_for(purpose).map(|key| hmac::Key::new(hmac::HMAC_SHA256, &key[..]));
        let nonces = (u128::from_be_bytes(id::random_bytes()?), Arc::default());
        Ok(Self { keys: key("keys")?, notes: key("notes")?, ciphers: key("ciphers")?, nonces })
    }

    pub fn digest(&self, key: &str) -> Digest {
        digest(&self.keys, key)
    }

    pub fn note_digest(&self, name: &str) -> Digest {
        digest(&self.notes, name)
    }

    pub fn cipher(&self, salt: &[u8]) -> Result<Cipher> {
        let key = UnboundKey::new(&AES_256_GCM, hmac::sign(&self.ciphers, salt).as_ref());
        key.map(|key| Cipher(LessSafeKey::new(key).into())).map_err(Error::system)
    }

    pub fn nonce(&self) -> Nonce {
        let count = self.nonces.0.wrapping_add(self.nonces.1.fetch_add(1, Relaxed).into()).to_be_bytes();
        Nonce::assume_unique_for_key(std::array::from_fn(|at| count[count.len() - NONCE_LEN + at]))
    }

    /// For what has no salt of its own. `label` says what it is, so that it opens in no other place.
    pub fn seal(&self, label: &[u8], content: &[u8]) -> Result<Vec<u8>> {
        let mut sealed = Vec::with_capacity(SEAL_BYTES + content.len());
        self.cipher(&[])?.seal(self.nonce(), label, content, &mut sealed).map(|()| sealed)
    }

    pub fn open(&self, label: &[u8], sealed: &[u8]) -> Result<Vec<u8>> {
        self.cipher(&[])?.open(label, sealed.to_vec(), 0)
    }
}
