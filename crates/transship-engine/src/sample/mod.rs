//! `sample`: the best roots, and all that belongs to them.

use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::Result;

use crate::choose::Chosen;
use crate::feed::Shared;
use crate::run::Run;
use crate::sources::Sources;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sample {}

/// What the report says of a sample.
#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct Sampled {}

pub fn add<'a>(_: &mut Run<'a>, _: &mut [Chosen<'a>], _: &Sources, _: &Shared) -> Result<()> {
    // PLACEHOLDER
    Ok(())
}
