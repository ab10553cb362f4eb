//! The command line.

mod arguments;
mod bar;
mod print;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use signal_hook::consts::{SIGINT, SIGTERM};
use transship_core::Kind;
use transship_engine::{Engine, Progress, Report};

use crate::arguments::{Arguments, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Arguments { command: Command::Copy(copy), global } = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => return print::usage(&error),
    };
    // The engine reports a panic in a decoding library as an error, so only a curious user needs the original.
    if !global.verbose {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let progress = Arc::new(Progress::default());
    let engine = Engine { threads: global.threads.map(|count| count.get().into()), memory: global.memory.as_u64() };
    let report = match copy.step() {
        Ok(step) => bar::showing(&progress, !global.quiet, || {
            stop_on_signals(&progress);
            engine.copy(&step, &progress)
        }),
        Err(error) => Report::failed(error),
    };
    print::report(&report, &global, copy.writes_to_stdout());
    match report.error.as_ref().map(|error| error.kind()) {
        None | Some(Kind::Closed) => ExitCode::SUCCESS,
        Some(Kind::Usage) => ExitCode::from(2),
        Some(_) => ExitCode::FAILURE,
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
