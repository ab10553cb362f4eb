//! `transship tap` and `transship target`.

use clap::Subcommand;
use transship_core::{Error, Result};
use transship_engine::{Engine, Report};

use crate::arguments::Global;

#[derive(Subcommand)]
pub enum SingerCommand {
    /// Acts as a Singer tap that reads a connection
    Tap,
    /// Acts as a Singer target that writes to a connection
    Target,
}

pub fn execute(_: SingerCommand, _: &Global, _: &Engine) -> Result<Option<Report>> {
    Err(Error::usage("PLACEHOLDER"))
}
