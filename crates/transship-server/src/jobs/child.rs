//! The process that does one try of a job. It reports to the state itself, and stops when its input is closed.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use transship_core::Notice;
use transship_engine::{crashed, interrupted};
use transship_store::{JobRecord, ServerState};

use crate::app::App;

/// So much of what it says on stderr is kept.
const LAST_WORDS: u64 = 2000;

pub struct Child {
    job: (String, i64),
    pub is_endless: bool,
    /// The system closes it if the server dies.
    lifeline: Option<PipeWriter>,
    has_ended: Arc<AtomicBool>,
    waiter: JoinHandle<()>,
}

fn wait_for(mut command: Command, input: io::Result<PipeReader>) -> io::Result<(ExitStatus, String)> {
    let mut process = command.stdin(input?).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let mut words = Vec::new();
    if let Some(mut stderr) = process.stderr.take() {
        let _ = stderr.by_ref().take(LAST_WORDS).read_to_end(&mut words).and(io::copy(&mut stderr, &mut io::sink()));
    }
    Ok((process.wait()?, String::from_utf8_lossy(&words).into_owned()))
}

/// Only the product's own errors are known to have no secret or protected value.
fn trouble(outcome: io::Result<(ExitStatus, String)>) -> String {
    match outcome {
        Ok((status, words)) => match words.strip_prefix("error: ").filter(|_| status.code().is_some()) {
            Some(error) => error.trim_end().to_owned(),
            None => format!("the job's process has ended unexpectedly ({status})"),
        },
        Err(cause) => format!("the job's process cannot be started: {cause}"),
    }
}

impl Child {
    pub fn start(app: &App, program: &Path, state: &ServerState, job: &JobRecord, holder: String) -> Self {
        let mut command = Command::new(program);
        command.args(["job", &job.id.to_string(), &holder, "--log-format=text", "--project"]).arg(&app.folder);
        command.args([format!("--env={}", job.environment), format!("--memory={}", app.engine.memory)]);
        command.args(app.engine.threads.map(|threads| format!("--threads={threads}")));
        let (input, lifeline) =
            io::pipe().map_or_else(|cause| (Err(cause), None), |(read, write)| (Ok(read), Some(write)));
        let (app, state, id, started) = (app.clone(), state.clone(), job.id, Instant::now());
        let has_ended = Arc::new(AtomicBool::new(false));
        let ended = has_ended.clone();
        let waiter = thread::spawn(move || {
            let (trouble, held) = (trouble(wait_for(command, input)), (id, holder.as_str()));
            let is_closing = app.jobs.bell.lock().is_closing;
            let noted = state.board().and_then(|board| match is_closing {
                true => interrupted(&board, held),
                false => crashed(&board, held, &trouble, started.elapsed()),
            });
            noted.unwrap_or_else(|error| app.tell(&Notice::warning(format!("the job {id}: {error}"))));
            ended.store(true, Relaxed);
            app.jobs.ring();
        });
        Self { job: (job.environment.clone(), job.id), is_endless: job.is_endless, lifeline, has_ended, waiter }
    }

    pub fn is_of(&self, job: &JobRecord) -> bool {
        self.job.0 == job.environment && self.job.1 == job.id
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Relaxed)
    }

    /// Tells them all to stop, and waits until they have.
    pub fn dismiss(mut children: Vec<Self>) {
        children.iter_mut().for_each(|child| drop(child.lifeline.take()));
        children.into_iter().for_each(|child| drop(child.waiter.join()));
    }
}
