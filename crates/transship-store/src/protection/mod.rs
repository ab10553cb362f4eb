//! What `protect` keeps on site: its keys, the tokens, and the audit log.

mod audit;
mod index;
mod log;
mod segment;
mod tokens;

use std::sync::{Arc, OnceLock};

use aes_gcm::aead::Aead;
use aes_gcm::aes::Aes256;
use aes_gcm::{Aes256Gcm, KeyInit};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ctr::cipher::{KeyIvInit, StreamCipher, StreamCipherSeek};
use hkdf::hmac::{Hmac, Mac};
use sha2::Sha256;
use transship_core::{DataKey, Error, Memory, Result, Table};

pub use self::audit::{Asker, AuditEntry, own_user};
use self::tokens::{Token, Tokens};
use crate::State;
use crate::key::{cipher, derive};
use crate::secrets::{seal, unseal};

const TOKEN: &[u8] = b"tok_";
const ENCRYPTED: &[u8] = b"enc_";
/// Encrypted values are padded to a multiple of this, so that their lengths say little.
const PADDED_BYTES: usize = 16;
const POSITION: &str = "position";
const REHEARSED: &str = "rehearsed tokens 1";

/// HMAC-SHA-256 with its key.
struct Keyed(Hmac<Sha256>);

impl Keyed {
    fn new(key: &DataKey) -> Result<Self> {
        Hmac::new_from_slice(&key[..]).map(Self).map_err(Error::system)
    }

    /// The first `N` of the 32 bytes.
    fn digest<const N: usize>(&self, value: &[u8]) -> [u8; N] {
        let whole = self.0.clone().chain_update(value).finalize().into_bytes();
        std::array::from_fn(|at| whole[at])
    }
}

/// One environment's keys and tokens.
pub struct Protection {
    state: Arc<State>,
    hashes: Keyed,
    seeds: Keyed,
    message_ids: Keyed,
    nonces: Keyed,
    values: Aes256Gcm,
    positions: Aes256Gcm,
    files: DataKey,
    tokens: OnceLock<Result<Tokens>>,
    /// Kept open, since a thread cannot open it while another closes it.
    rehearsed: OnceLock<Result<Arc<dyn Table>>>,
}

fn spelt(token: &Token) -> [u8; 36] {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let mut text = [0; 36];
    text[..TOKEN.len()].copy_from_slice(TOKEN);
    for (pair, byte) in text[TOKEN.len()..].as_chunks_mut::<2>().0.iter_mut().zip(token) {
        *pair = [DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]];
    }
    text
}

fn parsed(text: &[u8]) -> Option<Token> {
    let ((start, digits), mut token) = (text.split_at_checked(TOKEN.len())?, Token::default());
    (start.eq_ignore_ascii_case(TOKEN) && hex::decode_to_slice(digits, &mut token).is_ok()).then_some(token)
}

impl Protection {
    /// With a throwaway master key, all results are the same on every machine, so that fixtures can expect them.
    pub fn open(state: Arc<State>) -> Result<Self> {
        let key = |purpose: &str| match (format!("transship protect {purpose} 1"), state.keys.is_throwaway) {
            (label, true) => derive(&DataKey::default(), None, &label),
            (label, false) => state.key_for(&label),
        };
        Ok(Self {
            hashes: Keyed::new(&key("hashes")?)?,
            seeds: Keyed::new(&key("shifts")?)?,
            message_ids: Keyed::new(&key("message ids")?)?,
            nonces: Keyed::new(&key("nonces")?)?,
            values: cipher(&key("values")?[..])?,
            positions: cipher(&key("positions")?[..])?,
            files: key("files")?,
            tokens: OnceLock::new(),
            rehearsed: OnceLock::new(),
            state,
        })
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// In hexadecimal digits.
    pub fn hash(&self, value: &[u8]) -> Result<[u8; 64]> {
        let mut text = [0; 64];
        hex::encode_to_slice(self.hashes.digest::<32>(value), &mut text).map(|()| text).map_err(Error::system)
    }

    pub fn seed(&self, patient: &[u8]) -> u64 {
        u64::from_be_bytes(self.seeds.digest(patient))
    }

    /// Stands for the id of a message, which may be a patient's or a plain digest of the content.
    pub fn message_id(&self, id: &str) -> String {
        hex::encode(self.message_ids.digest::<16>(id.as_bytes()))
    }

    /// The nonce is a keyed digest of the value, so that a rerun writes the same rows.
    pub fn encrypt(&self, value: &[u8]) -> Result<Vec<u8>> {
        let (nonce, mut padded) = (self.nonces.digest::<12>(value), [value, &[0x80]].concat());
        padded.resize(padded.len().next_multiple_of(PADDED_BYTES), 0);
        let sealed = self.values.encrypt(&nonce.into(), &padded[..]).map_err(Error::system)?;
        Ok([ENCRYPTED, BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &sealed].concat()).as_bytes()].concat())
    }

    fn decrypt(&self, text: &[u8]) -> Option<Vec<u8>> {
        let padded = unseal(&self.values, "", &BASE64_URL_SAFE_NO_PAD.decode(text.strip_prefix(ENCRYPTED)?).ok()?)?;
        Some(padded[..padded.iter().rposition(|byte| *byte == 0x80)?].to_vec())
    }

    fn rehearsed(&self) -> Result<Arc<dyn Table>> {
        self.rehearsed.get_or_init(|| self.state.table(REHEARSED)).clone()
    }

    fn kept(&self) -> Result<&Tokens> {
        self.tokens.get_or_init(|| Tokens::open(self.state.clone())).as_ref().map_err(Error::clone)
    }

    /// Hands `take` each value's token, once all of them are durable.
    pub fn tokens(&self, values: &[&[u8]], mut take: impl FnMut(&[u8])) -> Result<()> {
        if self.state.keys.is_throwaway {
            let table = self.rehearsed()?;
            return values.iter().try_for_each(|value| {
                let token: Token = self.nonces.digest(value);
                table.put(&[(&hex::encode(token), Some(value))]).map(|()| take(&spelt(&token)))
            });
        }
        values.chunks(tokens::MOST_IN_BLOCK).try_for_each(|values| {
            self.kept()?.obtain(values).map(|tokens| tokens.iter().for_each(|token| take(&spelt(token))))
        })
    }

    /// The value that each token or encrypted text stands for, if it is of this environment. The caller audits it.
    pub fn reveal(&self, texts: &[&[u8]]) -> Result<Vec<Option<Vec<u8>>>> {
        let tokens: Vec<Option<Token>> = texts.iter().map(|text| parsed(text)).collect();
        let found = if self.state.keys.is_throwaway {
            let keys: Vec<String> = tokens.iter().map(|token| token.map(hex::encode).unwrap_or_default()).collect();
            self.rehearsed()?.get(&keys.iter().map(String::as_str).collect::<Vec<_>>())?
        } else {
            self.kept()?.values(&tokens)?
        };
        Ok(found.into_iter().zip(texts).map(|(value, text)| value.or_else(|| self.decrypt(text))).collect())
    }

    /// For a position, which the destination keeps.
    pub fn seal(&self, text: &str) -> Result<String> {
        Ok(BASE64_URL_SAFE_NO_PAD.encode(seal(&self.positions, POSITION, text.as_bytes())?))
    }

    pub fn unseal(&self, sealed: &str) -> Option<String> {
        String::from_utf8(unseal(&self.positions, POSITION, &BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?)?.to_vec())
            .ok()
    }

    /// Encrypts or decrypts a range of a file that is written once, under a name that no other has.
    pub fn veil(&self, name: &str, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let key = derive(&self.files, None, name)?;
        let mut stream = ctr::Ctr128BE::<Aes256>::new_from_slices(&key[..], &[0; 16]).map_err(Error::system)?;
        stream.seek(offset);
        stream.apply_keystream(bytes);
        Ok(())
    }
}
