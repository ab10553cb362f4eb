//! Runs work that moves rows, with a progress bar and an ear for signals.

use signal_hook::consts::{SIGINT, SIGTERM};
use transship_engine::Progress;

use crate::arguments::Global;
use crate::{bar, log, memory};

pub fn watched<T>(global: &Global, work: impl FnOnce(&Progress) -> T) -> T {
    let mut progress = Progress::default();
    progress.log = (!global.quiet).then(|| log::of_programs(global.logs_json()));
    memory::keep_within(global.memory.as_u64());
    stop_on_signals(&progress, global.logs_json());
    bar::showing(&progress, !global.quiet && !global.logs_json(), || work(&progress))
}

/// A signal lets the run remove what it has staged. If that takes long, as when a pipe or a server is silent, the
/// process just ends, which is as safe as `kill -9`.
fn stop_on_signals(progress: &Progress, logs_json: bool) {
    const PATIENCE: std::time::Duration = std::time::Duration::from_secs(2);
    #[cfg(unix)]
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default());
    for signal in [SIGINT, SIGTERM] {
        let _ = signal_hook::flag::register(signal, progress.stop.clone());
    }
    let stop = progress.stop.clone();
    std::thread::spawn(move || {
        while !stop.load(std::sync::atomic::Ordering::Relaxed) {
            std::thread::sleep(PATIENCE / 20);
        }
        std::thread::sleep(PATIENCE);
        let (message, hint) = ("the copy was interrupted", "run the same command again; it writes nothing twice");
        if logs_json {
            log::line(
                "error",
                serde_json::json!({"event": "error", "kind": "cancelled", "message": message, "hints": [hint]}),
            );
        } else {
            eprintln!("error: {message}\n  hint: {hint}");
        }
        std::process::exit(1);
    });
}
