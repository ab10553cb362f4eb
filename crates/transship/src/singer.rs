//! `transship tap` and `transship target`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use transship_core::Result;
use transship_engine::runner::{Given, TapFiles};
use transship_engine::{Engine, Report};

use crate::arguments::{Global, Variables};
use crate::watch::watched;

#[derive(Subcommand)]
pub enum SingerCommand {
    /// Acts as a Singer tap that reads a connection
    Tap {
        #[command(flatten)]
        place: Place,
        /// Print the catalog, and no rows
        #[arg(long)]
        discover: bool,
        /// A catalog that selects streams and fields, and names replication keys
        #[arg(long, value_name = "FILE", visible_alias = "properties", short_alias = 'p')]
        catalog: Option<PathBuf>,
        /// The value of an earlier run's last STATE
        #[arg(long, short, value_name = "FILE")]
        state: Option<PathBuf>,
    },
    /// Acts as a Singer target that writes to a connection
    Target(Place),
}

#[derive(Args)]
pub struct Place {
    /// A connection's name, a URL or a path, unless the config has it as "connection"
    connection: Option<String>,
    /// A JSON file with the connection's settings
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    variables: Variables,
}

pub fn execute(command: SingerCommand, global: &Global, engine: &Engine) -> Result<Option<Report>> {
    let (SingerCommand::Tap { place, .. } | SingerCommand::Target(place)) = &command;
    let (given, variables) =
        (Given { connection: place.connection.as_deref(), config: place.config.as_deref() }, place.variables.pairs()?);
    let around = global.surroundings(&variables);
    watched(global, |progress| match &command {
        SingerCommand::Tap { discover: true, .. } => engine.discover_as_tap(given, &around),
        SingerCommand::Tap { catalog, state, .. } => {
            let files = TapFiles { catalog: catalog.as_deref(), state: state.as_deref() };
            engine.run_as_tap(given, files, &around, progress)
        }
        SingerCommand::Target(_) => engine.run_as_target(given, &around, progress),
    })
    .map(Some)
}
