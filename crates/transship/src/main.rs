//! The command line.

mod arguments;
mod bar;
mod print;
mod project;

use std::io::Write;
use std::sync::Arc;

use clap::Parser;
use signal_hook::consts::{SIGINT, SIGTERM};
use transship_core::Kind;
use transship_engine::{Engine, Progress, Report, RunOptions};

use crate::arguments::{Arguments, Command, Run};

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
    let engine = Engine { threads: global.threads.map(|count| count.get().into()), memory: global.memory.as_u64() };
    let watched = |work: &dyn Fn(&Progress) -> Report| {
        let progress = Arc::new(Progress::default());
        stop_on_signals(&progress);
        Some(bar::showing(&progress, !global.quiet, || work(&progress)))
    };
    let outcome = match command {
        Command::Copy(copy) => copy.step().map(|step| watched(&|progress| engine.copy(&step, progress))),
        Command::Run(Run { pipeline, step, variables, dry_run, restart }) => {
            let options = RunOptions { pipeline, steps: step, dry_run, restart };
            project::open(&global, &variables.assignments)
                .map(|project| watched(&|progress| project.run(&engine, &options, progress)))
        }
        Command::Check { explain, variables } => {
            project::check(&global, &variables.assignments, explain).map(|()| None)
        }
        Command::Init => project::init(&global).map(|()| None),
        Command::Discover { connection, variables } => {
            project::discover(&global, &variables.assignments, &engine, &connection).map(|()| None)
        }
        Command::Schema => project::schema(&global).map(|()| None),
        Command::Erase { .. } => project::erase(&global).map(|()| None),
        Command::Runs { run } => project::runs(&global, run).map(|()| None),
        Command::Secret(command) => project::secret(&global, command).map(|()| None),
        Command::Key(command) => project::key(&global, command).map(|()| None),
    };
    let Some(report) = outcome.unwrap_or_else(|error| Some(Report::failed(error))) else { return 0 };
    print::report(&report, &global, rows_on_stdout || report.uses_stdout);
    match report.error.as_ref().map(|error| error.kind()) {
        None | Some(Kind::Closed) => 0,
        Some(Kind::Usage) => 2,
        Some(_) => 1,
    }
}

/// A signal lets the run remove what it has staged. If that takes long, as when a pipe or a server is silent, the
/// process just ends, which is as safe as `kill -9`.
fn stop_on_signals(progress: &Arc<Progress>) {
    const PATIENCE: std::time::Duration = std::time::Duration::from_secs(2);
    #[cfg(unix)]
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default());
    for signal in [SIGINT, SIGTERM] {
        let _ = signal_hook::flag::register(signal, progress.stop.clone());
    }
    let stop = progress.stop.clone();
    std::thread::spawn(move || {
        while !stop.load(std::sync::atomic::Ordering::Relaxed) {
            std::thread::sleep(PATIENCE / 20);
        }
        std::thread::sleep(PATIENCE);
        eprintln!("error: the copy was interrupted\n  hint: run the same command again; it writes nothing twice");
        std::process::exit(1);
    });
}
