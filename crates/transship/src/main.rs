//! The command line.

mod arguments;
mod bar;
mod data;
mod print;
mod project;
mod watch;

use std::io::Write;

use clap::Parser;
use transship_core::{Kind, Result};
use transship_engine::{Engine, Report, RunOptions, Status, Surroundings};

use crate::arguments::{Arguments, Command, Global, Run, StateCommand};
use crate::watch::watched;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let code = execute();
    let _ = std::io::stdout().flush();
    // An ordinary exit first hands back memory. A kill in that time would make a finished run look failed.
    signal_hook::low_level::exit(code)
}

fn execute() -> i32 {
    let Arguments { command, global } = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => return print::usage(&error),
    };
    // The engine reports a panic in a decoding library as an error, so only a curious user needs the original.
    if !global.verbose {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let rows_on_stdout = matches!(&command, Command::Copy(copy) if copy.writes_to_stdout());
    let outcome = dispatch(command, &global);
    let Some(report) = outcome.unwrap_or_else(|error| Some(Report::failed(error))) else { return 0 };
    if !report.is_told {
        print::report(&report, &global, rows_on_stdout || report.uses_stdout);
    }
    match report.error.as_ref().map(|error| error.kind()) {
        None if report.status == Status::Flagged => 3,
        None | Some(Kind::Closed) => 0,
        Some(Kind::Usage) => 2,
        Some(_) => 1,
    }
}

/// A command that gives no report has printed its own answer.
fn dispatch(command: Command, global: &Global) -> Result<Option<Report>> {
    let engine = Engine { threads: global.threads.map(|count| count.get().into()), memory: global.memory.as_u64() };
    match command {
        Command::Copy(copy) => {
            let (settings, variables) = (copy.settings()?, copy.variables.pairs()?);
            let around =
                Surroundings { folder: &global.project, environment: global.environment(), variables: &variables };
            return watched(global, |progress| engine.copy_with(&settings, &around, progress)).map(Some);
        }
        Command::Run(Run { pipeline, step, variables, dry_run, restart }) => {
            let (project, options) =
                (project::open(global, &variables)?, RunOptions { pipeline, steps: step, dry_run, restart });
            return Ok(Some(watched(global, |progress| project.run(&engine, &options, progress))));
        }
        Command::Data(command) => return data::execute(command, global, &engine),
        Command::State(StateCommand::Data(command)) => return data::state(command, global, &engine),
        Command::Check { explain, variables } => project::check(global, &variables, explain),
        Command::Init => project::init(global),
        Command::Discover { connection: Some(connection), changes: false, variables } => {
            project::discover(global, &variables, &engine, &connection)
        }
        Command::Discover { connection, .. } => data::changes(global, connection.as_deref()),
        Command::Schema => project::schema(global),
        Command::Erase { .. } => project::erase(global),
        Command::Runs { run } => project::runs(global, run),
        Command::Secret(command) => project::secret(global, command),
        Command::Key(command) => project::key(global, command),
    }
    .map(|()| None)
}
