//! `transship demo`.

use clap::Args;
use transship_core::{Error, Result};
use transship_engine::Engine;

use crate::arguments::Global;

#[derive(Args)]
pub struct Demo {}

pub fn run(_: &Demo, _: &Global, _: &Engine) -> Result<()> {
    Err(Error::usage("PLACEHOLDER"))
}
