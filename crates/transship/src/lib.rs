//! The command line, as a library, so that a program with plugins can have all of it.

mod arguments;
mod bar;
mod checking;
mod cluster;
mod data;
mod demo;
mod init;
mod job;
mod keeping;
mod loads;
mod log;
mod memory;
mod print;
mod project;
mod protection;
mod records;
mod serve;
mod service;
mod singer;
mod watch;

use std::io::Write;

use clap::Parser;
use transship_core::{Kind, Result};
use transship_engine::{Engine, Event, Report, RunOptions, Status};

use crate::arguments::{Arguments, Command, Global, Run, StateCommand};
use crate::watch::watched;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the command in the process's arguments, and ends the process.
pub fn main() {
    let code = execute();
    let _ = std::io::stdout().flush();
    // An ordinary exit first hands back memory. A kill in that time would make a finished run look failed.
    signal_hook::low_level::exit(code)
}

/// Like [`main`], for a program that has plugins.
pub fn main_with(plugins: transship_engine::plugin::Plugins) {
    if let Err(error) = plugins.install() {
        let _ = writeln!(std::io::stderr(), "error: {error}");
        std::process::exit(2);
    }
    main();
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
    let rows_on_stdout =
        matches!(&command, Command::Copy(copy) if copy.writes_to_stdout()) || matches!(command, Command::Singer(_));
    let outcome = dispatch(command, &global);
    let report = match outcome.unwrap_or_else(|error| Outcome::Report(Report::failed(error).into())) {
        Outcome::Report(report) => report,
        Outcome::Answered(code) => return code,
    };
    if !report.is_told {
        print::report(&report, &global, rows_on_stdout || report.uses_stdout);
    }
    match report.error.as_ref().map(|error| error.kind()) {
        None if report.status == Status::Flagged => 3,
        None | Some(Kind::Closed) => 0,
        Some(Kind::Usage) => 2,
        Some(Kind::Waiting) => 4,
        Some(_) => 1,
    }
}

enum Outcome {
    Report(Box<Report>),
    /// The command has printed its own answer, and this is its exit code.
    Answered(i32),
}

impl From<Option<Report>> for Outcome {
    fn from(report: Option<Report>) -> Self {
        report.map_or(Self::Answered(0), |report| Self::Report(report.into()))
    }
}

fn dispatch(command: Command, global: &Global) -> Result<Outcome> {
    let engine = Engine { threads: global.threads.map(|count| count.get().into()), memory: global.memory.as_u64() };
    let listener = |event: Event| log::event(global, event);
    cluster::install();
    match command {
        Command::Copy(copy) => {
            let (settings, variables) = (copy.settings()?, copy.variables.pairs()?);
            let around = global.surroundings(&variables);
            let report = watched(global, |progress| match &copy.save {
                Some(name) => engine.save_copy(&settings, name.as_deref(), &around, progress, &listener),
                None => engine.copy_with(&settings, &around, progress),
            });
            return Ok(Some(report?).into());
        }
        Command::Run(Run { pipeline, step, variables, dry_run, restart, drain, watch, cluster }) => {
            let project = project::open_on(global, &variables, cluster)?;
            let options = RunOptions { pipeline, steps: step, dry_run, restart, drain, watch, ..RunOptions::default() };
            return Ok(Some(watched(global, |progress| project.run(&engine, &options, progress, &listener))).into());
        }
        Command::Data(command) => return data::execute(command, global, &engine).map(Outcome::from),
        Command::State(StateCommand::Data(command)) => return data::state(command, global, &engine).map(Outcome::from),
        Command::Check { explain, connect, cluster, variables } => {
            let project = project::open_on(global, &variables, cluster)?;
            return checking::check(global, &project, explain, connect.then_some(&engine)).map(Outcome::Answered);
        }
        Command::Test { cases, update, variables } => {
            return checking::test(global, &variables, &engine, &cases, update).map(Outcome::Answered);
        }
        Command::Load(command) => return loads::execute(command, global, &engine).map(Outcome::from),
        Command::Singer(command) => return singer::execute(command, global, &engine).map(Outcome::from),
        Command::Demo(demo) => demo::run(&demo, global, engine),
        Command::Init(init) => init::run(&init, global),
        Command::Protection(command) => return protection::execute(command, global).map(Outcome::Answered),
        Command::Discover { connection: Some(connection), sensitive: true, variables, .. } => {
            protection::propose(global, &variables, &engine, &connection)
        }
        Command::Discover { connection: Some(connection), changes: false, variables, .. } => {
            project::discover(global, &variables, &engine, &connection)
        }
        Command::Discover { connection, variables, .. } => {
            data::changes(global, &variables, &engine, connection.as_deref())
        }
        Command::Cluster(command) => cluster::execute(command, global, engine),
        Command::Records(command) => records::execute(command, global),
        Command::AnswerQuery => transship_server::answer_query(&global.surroundings(&[]), memory::resident_bytes),
        Command::Job(job) => job::attend(&job, global, &engine),
        Command::Serve(serve) => serve::run(&serve, &global.project, global, engine),
        Command::Service(service) => service::print(&service, global),
        Command::Schema => project::schema(global),
        Command::Runs { run } => project::runs(global, run),
        Command::Erase { .. } => keeping::erase(global),
        Command::Secret(command) => keeping::secret(global, command),
        Command::Key(command) => keeping::key(global, command),
        Command::State(StateCommand::Backup { file, without_store, yes }) => {
            keeping::backup(global, &file, !without_store, yes)
        }
        Command::State(StateCommand::Restore { file, yes }) => keeping::restore(global, &file, yes),
    }
    .map(|()| Outcome::Answered(0))
}
