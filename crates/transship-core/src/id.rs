//! Short identifiers that are safe in file and table names.

use sha2::{Digest, Sha256};

use crate::{Error, Result};

/// 16 random hexadecimal digits.
pub fn random() -> Result<String> {
    Ok(hex::encode(random_bytes::<8>()?))
}

pub fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|cause| Error::system(format!("no random numbers are to be had: {cause}")))?;
    Ok(bytes)
}

/// 16 hexadecimal digits that stand for `text`, the same in every release.
pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}
