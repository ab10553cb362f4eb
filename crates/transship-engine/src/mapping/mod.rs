//! `map`: values that people translate in a workbook.

use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::Result;

use crate::choose::Chosen;
use crate::feed::Shared;
use crate::run::Run;
use crate::sources::Sources;

/// The project's `mappings`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mappings {}

pub fn add<'a>(_: &mut Run<'a>, _: &mut [Chosen<'a>], _: &Sources, _: &Shared) -> Result<()> {
    // PLACEHOLDER
    Ok(())
}
