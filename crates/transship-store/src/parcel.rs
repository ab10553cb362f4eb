//! Seals what passes between the machines of a cluster, for those that have the master key.

use aes_gcm::Aes256Gcm;
use serde::{Deserialize, Serialize};
use transship_core::Result;

use crate::key::{Keeper, Wrapped, cipher};
use crate::secrets::{seal, unseal};
use crate::{Keys, ring};

const LABEL: &str = "transship cluster parcels 1";

/// It serves one step.
pub struct ParcelKey(Aes256Gcm);

/// A [`ParcelKey`] under the master key.
#[derive(Serialize, Deserialize)]
pub struct WrappedKey {
    keeper: Keeper,
    bytes: Vec<u8>,
}

impl Keys {
    pub fn new_parcel_key(&self) -> Result<(ParcelKey, WrappedKey)> {
        let key = ring::random()?;
        let Wrapped { keeper, bytes, .. } = self.wrap(LABEL, &key, || self.ring.current())?;
        Ok((ParcelKey(cipher(&key[..])?), WrappedKey { keeper, bytes }))
    }

    /// `None` if the master key on this machine is another, or there is none.
    pub fn parcel_key(&self, WrappedKey { keeper, bytes }: WrappedKey) -> Result<Option<ParcelKey>> {
        let is_local = keeper == Keeper::Local;
        match self.unwrap(&Wrapped { environment: LABEL.to_owned(), keeper, bytes }) {
            Err(_) if is_local => Ok(None),
            key => cipher(&key?[..]).map(|cipher| Some(ParcelKey(cipher))),
        }
    }
}

impl ParcelKey {
    pub fn seal(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        seal(&self.0, LABEL, bytes)
    }

    pub fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        unseal(&self.0, LABEL, sealed).map(|mut bytes| std::mem::take(&mut *bytes))
    }
}
