//! The commands that look at a project's rows and positions.

use clap::Subcommand;
use transship_core::{Error, Result};
use transship_engine::{Engine, Report};

use crate::arguments::Global;

#[derive(Subcommand)]
pub enum DataCommand {
    /// Runs SQL over the project's connections
    Query { sql: String },
}

#[derive(Subcommand)]
pub enum StateCommand {
    /// Lists each stream's position
    Show,
}

pub fn execute(_command: DataCommand, _global: &Global, _engine: &Engine) -> Result<Option<Report>> {
    Err(Error::usage("`query` is not built yet"))
}

pub fn state(_command: StateCommand, _global: &Global, _engine: &Engine) -> Result<Option<Report>> {
    Err(Error::usage("`state show` is not built yet"))
}

pub fn changes(_global: &Global, _connection: Option<&str>) -> Result<()> {
    Err(Error::usage("`discover --changes` is not built yet"))
}
