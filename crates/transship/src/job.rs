//! `job`, which only a server calls: one try of one of its jobs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use clap::Args;
use signal_hook::consts::{SIGINT, SIGTERM};
use transship_core::{Error, Result};
use transship_engine::Engine;

use crate::arguments::{Global, Variables};
use crate::{memory, project};

/// How long the process outlives its server at most, even if the state is away.
const LAST_GRACE: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Job {
    id: i64,
    holder: String,
}

/// So the pages stay quick. On Linux it holds for this thread and those that it starts.
#[allow(unsafe_code)]
fn yield_to_server() {
    // SAFETY: it takes a number, and touches no memory.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::nice(10);
    }
}

pub fn attend(job: &Job, global: &Global, engine: &Engine) -> Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, stop.clone()).map_err(Error::system)?;
    }
    let orphaned = stop.clone();
    std::thread::spawn(move || {
        // The server holds the other end open for as long as it lives.
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        orphaned.store(true, Relaxed);
        std::thread::sleep(LAST_GRACE);
        std::process::exit(1);
    });
    memory::keep_within(global.memory.as_u64());
    project::open(global, &Variables::default())?.attend(engine, (job.id, &job.holder), stop, yield_to_server)
}
