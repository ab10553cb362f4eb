//! `transship init singer`.

use std::path::Path;

use transship_core::{Error, Result};

use crate::arguments::Global;

pub fn init(_: &Global, _meltano: Option<&Path>) -> Result<()> {
    Err(Error::usage("PLACEHOLDER"))
}
