//! A Singer target as a destination.

use transship_core::{Destination, Error, Result};

use crate::{Connection, Context};

pub fn destination(_: &Connection, _: &Context) -> Result<Box<dyn Destination>> {
    Err(Error::usage("PLACEHOLDER"))
}
