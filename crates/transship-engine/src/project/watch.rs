//! Runs a pipeline again whenever files have arrived for one of its steps.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use transship_core::{Error, Kind, Notice, Result};

use super::event::{Event, Listener};
use super::{Project, Resolved, RunOptions};
use crate::arrivals::{Gate, Watcher};
use crate::{Engine, Progress, Report};

/// A source is listed this often, or so that listing takes a tenth of the time.
const LOOKS: Duration = Duration::from_millis(250);
/// A bucket charges for each listing.
const REMOTE_LOOKS: Duration = Duration::from_secs(1);
/// How long a failed pass waits at first, and at most.
const RETRIES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

/// The files that each watched step may take in one pass.
pub(super) type Gates = [(String, Arc<Gate>)];

/// Empty unless the run is to watch. A folder that an earlier step writes is complete when that step is.
pub(super) fn watchers(steps: &[(&str, Resolved)], options: &RunOptions) -> Result<Vec<Watcher>> {
    let is_asked = options.watch || steps.iter().any(|(_, own)| own.step.arrivals.watch == Some(true));
    if !is_asked || options.drain {
        return Ok(Vec::new());
    }
    if let Some((name, _)) = steps.iter().find(|(_, own)| own.step.from.is_endless() && !own.step.drain) {
        return Err(Error::usage(format!(
            "the step {name:?} reads a queue and never ends, so files cannot be watched"
        ))
        .hint("give it a pipeline of its own, or `drain: true`"));
    }
    let mut watchers = Vec::new();
    for (index, (name, Resolved { step, places, .. })) in steps.iter().enumerate() {
        let is_written = steps[..index].iter().any(|(_, earlier)| earlier.places[1] == places[0]);
        if step.has_inbox() && (!is_written || step.arrivals.watch == Some(true)) {
            watchers.push(Watcher::new(name, step));
        }
    }
    if watchers.is_empty() {
        return Err(Error::usage("there is nothing to watch").hint("give a step that reads a folder `new_files: true`"));
    }
    Ok(watchers)
}

/// False if the run is stopped meanwhile.
fn pause(time: Duration, progress: &Progress) -> bool {
    let end = Instant::now() + time;
    while !progress.stop.load(Relaxed) && Instant::now() < end {
        std::thread::sleep(end.saturating_duration_since(Instant::now()).min(Duration::from_millis(50)));
    }
    !progress.stop.load(Relaxed)
}

/// Adds a pass's rows to those of all passes.
fn count(total: &mut Report, pass: Report) {
    for stream in pass.streams {
        match total.streams.iter_mut().find(|sum| (&sum.step, &sum.name) == (&stream.step, &stream.name)) {
            Some(sum) => sum.add(&stream),
            None => total.streams.push(stream),
        }
    }
}

impl Project {
    /// Ends when it is stopped, or at a wrong setting. Any other failure is told, and tried again.
    pub(super) fn watch(
        &self,
        mut watchers: Vec<Watcher>,
        (engine, options): (&Engine, &RunOptions),
        progress: &Progress,
        listener: Listener,
        (mut total, mask): (Report, &dyn Fn(&str) -> String),
    ) -> Report {
        let (started, context, mut options) = (Instant::now(), self.home().context(1), options.clone());
        let settle = watchers.iter().map(|watcher| watcher.settle).min().unwrap_or_default();
        let looks = if watchers.iter().any(Watcher::is_remote) { REMOTE_LOOKS } else { LOOKS.min(settle) };
        // The first pass does not wait for a file, so that a wrong setting shows.
        let (mut due, mut retry, mut trouble) = (Some(started + settle + 2 * looks), RETRIES.0, None);
        listener(Event::Watching { pipeline: total.pipeline.as_deref().unwrap_or_default() });
        loop {
            let looked = Instant::now();
            let news: Vec<_> = watchers.iter_mut().map(|watcher| watcher.look(&context)).collect();
            let (took, failure) = (looked.elapsed(), news.iter().find_map(|news| news.as_ref().err()));
            let failure = failure.map(|error| mask(error.message()));
            if let Some(message) = failure.as_ref().filter(|_| failure != trouble) {
                listener(Event::Trouble(&Notice::warning(message)));
            }
            trouble = failure;
            if news.iter().any(|news| matches!(news, Ok(true))) || due.is_some_and(|due| due <= Instant::now()) {
                let gates: Vec<_> = watchers.iter().map(|watcher| (watcher.step.clone(), watcher.gate())).collect();
                let pass = self.run_pass(engine, &options, progress, listener, Some(&gates));
                watchers.iter_mut().zip(&gates).for_each(|(watcher, (_, gate))| watcher.close(gate));
                let kind = pass.error.as_ref().filter(|_| !pass.is_finished).map(Error::kind);
                if kind == Some(Kind::Usage) {
                    return pass;
                }
                if kind != Some(Kind::Cancelled) {
                    listener(Event::PassFinished(&pass));
                }
                due = kind.map(|_| Instant::now() + retry);
                retry = if kind.is_some() { (retry * 2).min(RETRIES.1) } else { RETRIES.0 };
                options.restart = false;
                count(&mut total, pass);
            }
            if !pause(looks.max(took * 9), progress) {
                return Report { seconds: started.elapsed().as_secs_f64(), ..total };
            }
        }
    }
}
