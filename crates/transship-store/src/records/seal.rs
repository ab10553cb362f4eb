//! Keyed digests, and AES-256-GCM under keys that HMAC derives.
//!
//! A sealed record is its salt's slot, its message's number, a nonce, the ciphertext and the tag.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, MAX_TAG_LEN, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use transship_core::{DataKey, Error, Result, id};

use super::salts::Salt;
use super::tree::damaged;

/// Stands for a record's key.
pub type Digest = [u8; 16];

const NUMBERS_BYTES: usize = 16;

pub struct Head {
    pub slot: u64,
    /// 0 if it was stored without leaving.
    pub number: u64,
    nonce: [u8; NONCE_LEN],
}

impl Head {
    pub fn of(sealed: &[u8]) -> Result<Self> {
        let (slot, rest) = sealed.split_first_chunk().ok_or_else(damaged)?;
        let (number, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        let nonce = *rest.first_chunk().ok_or_else(damaged)?;
        Ok(Self { slot: u64::from_be_bytes(*slot), number: u64::from_be_bytes(*number), nonce })
    }

    pub fn id(&self) -> String {
        hex::encode(self.nonce)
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

    fn cipher(&self, salt: &[u8]) -> Result<LessSafeKey> {
        let key = UnboundKey::new(&AES_256_GCM, hmac::sign(&self.ciphers, salt).as_ref());
        key.map(LessSafeKey::new).map_err(Error::system)
    }

    /// `head` stays readable. Both it and `label` must be the same when it is opened.
    fn seal_after(&self, salt: &[u8], (head, label): (&[u8], &[u8]), content: &[u8]) -> Result<Vec<u8>> {
        let count = self.nonces.0.wrapping_add(self.nonces.1.fetch_add(1, Relaxed).into()).to_be_bytes();
        let nonce: [u8; NONCE_LEN] = std::array::from_fn(|at| count[count.len() - NONCE_LEN + at]);
        let mut sealed = Vec::with_capacity(head.len() + NONCE_LEN + content.len() + MAX_TAG_LEN);
        [head, &nonce, content].iter().for_each(|part| sealed.extend_from_slice(part));
        let (nonce, aad) = (Nonce::assume_unique_for_key(nonce), Aad::from([head, label].concat()));
        let tag = self.cipher(salt)?.seal_in_place_separate_tag(nonce, aad, &mut sealed[head.len() + NONCE_LEN..]);
        sealed.extend_from_slice(tag.map_err(Error::system)?.as_ref());
        Ok(sealed)
    }

    fn open_after(&self, salt: &[u8], (head, label): (usize, &[u8]), sealed: &[u8]) -> Result<Vec<u8>> {
        let (head, rest) = sealed.split_at_checked(head).ok_or_else(damaged)?;
        let (nonce, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        let (nonce, aad, mut content) =
            (Nonce::assume_unique_for_key(*nonce), Aad::from([head, label].concat()), rest.to_vec());
        let length = self.cipher(salt)?.open_in_place(nonce, aad, &mut content).map_err(|_| damaged())?.len();
        content.truncate(length);
        Ok(content)
    }

    pub fn seal_record(&self, (slot, salt): (u64, Salt), number: u64, of: &Digest, content: &[u8]) -> Result<Vec<u8>> {
        self.seal_after(&salt, ([slot.to_be_bytes(), number.to_be_bytes()].as_flattened(), of), content)
    }

    pub fn open_record(&self, salt: &Salt, of: &Digest, sealed: &[u8]) -> Result<Vec<u8>> {
        self.open_after(salt, (NUMBERS_BYTES, of), sealed)
    }

    /// For what has no salt of its own. `label` says what it is, so that it opens in no other place.
    pub fn seal(&self, label: &[u8], content: &[u8]) -> Result<Vec<u8>> {
        self.seal_after(&[], (&[], label), content)
    }

    pub fn open(&self, label: &[u8], sealed: &[u8]) -> Result<Vec<u8>> {
        self.open_after(&[], (0, label), sealed)
    }
}
