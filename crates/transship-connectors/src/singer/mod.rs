//! Singer taps and targets: programs that are run as a source or a destination.

pub mod target;

use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::{Destination, Error, Result, Source};

use crate::{Connection, Connector, Context};

/// A Singer tap or target.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Program {}

pub struct Singer;

impl Connector for Singer {
    fn accepts(&self, url: &str) -> bool {
        url.starts_with("singer://")
    }

    fn source(&self, _: &Connection, _: &Context) -> Result<Box<dyn Source>> {
        Err(Error::usage("PLACEHOLDER"))
    }

    fn destination(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Destination>> {
        target::destination(connection, context)
    }
}
