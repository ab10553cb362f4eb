//! The progress bar, drawn only on a terminal.

use std::io::IsTerminal;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use transship_engine::Progress;

const REDRAW: Duration = Duration::from_millis(100);

pub fn showing<T>(progress: &Progress, is_wanted: bool, work: impl FnOnce() -> T) -> T {
    if !is_wanted || !std::io::stderr().is_terminal() {
        return work();
    }
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (bar, started) = (ProgressBar::new(0), Instant::now());
            while ended.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout) {
                draw(&bar, progress, started);
            }
            bar.finish_and_clear();
        });
        let result = work();
        drop(running);
        result
    })
}

fn draw(bar: &ProgressBar, progress: &Progress, started: Instant) {
    let (total, rows) = (progress.total.load(Relaxed), progress.rows.load(Relaxed));
    let template = match () {
        () if progress.committing.load(Relaxed) => "{spinner} committing {msg}",
        () if rows == 0 => "{spinner} reading the source, {elapsed}",
        () => "{wide_bar} {percent:>3}% {msg}, {bytes_per_sec}, {eta} left",
    };
    bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
    let rate = (rows as f64 / started.elapsed().as_secs_f64()) as u64;
    bar.set_message(format!("{} rows, {} rows/s", HumanCount(rows), HumanCount(rate)));
    bar.set_length(total);
    bar.set_position(progress.done.load(Relaxed).min(total));
    bar.tick();
}
