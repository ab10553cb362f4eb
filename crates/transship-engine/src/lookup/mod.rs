//! `lookup`: values that a table or a service normalises.

use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::Result;

use crate::choose::Chosen;
use crate::feed::Shared;
use crate::run::Run;
use crate::sources::Sources;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Lookup {}

impl Lookup {
    /// The connections that it names.
    pub fn connections(&self) -> Vec<&String> {
        Vec::new()
    }
}

pub fn add<'a>(_: &mut Run<'a>, _: &mut [Chosen<'a>], _: &Sources, _: &Shared) -> Result<()> {
    // PLACEHOLDER
    Ok(())
}
