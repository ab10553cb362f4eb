//! Our own JSON, which says in its key `format` what version it is of.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Result};

/// The version of manifests, markers and lists of taken files.
pub const FORMAT: u32 = 1;

pub fn later_release(name: impl Display) -> Error {
    Error::usage(format!("{name} was written by a later release of transship")).hint("upgrade transship")
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8], name: impl Display) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let damaged =
        |cause| Error::data(format!("{name} is damaged: {cause}")).hint("restore it from a backup, or remove it");
    if serde_json::from_slice::<Versioned>(bytes).map_err(damaged)?.format > FORMAT {
        return Err(later_release(&name));
    }
    serde_json::from_slice(bytes).map_err(damaged)
}

pub fn print(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::system)
}
