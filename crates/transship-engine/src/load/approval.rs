//! `approve`: a step waits until a person has agreed to what it will write, and where.

use transship_core::Result;

use crate::choose::Chosen;
use crate::feed::Shared;
use crate::run::{Membership, Run};

pub fn require(_: &mut Run, _: Option<&Membership>, _: &[Chosen], _: &Shared) -> Result<()> {
    // PLACEHOLDER
    Ok(())
}
