//! A program while it runs: its pipes, its log, its silence and its end.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{ChildStderr, ChildStdin, ChildStdout};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Map, Value};
use transship_core::{Error, Kind, Result};

use super::guard::Guard;
use super::rotation::Rotation;
use super::secrets::Mask;
use super::{CONFIG_FILE, Host, LogLine};

/// How often the config file is read back, which is how long a new token is at the mercy of `kill -9`.
const TICK: Duration = Duration::from_millis(20);
/// How long a program that is given up may go on, since its log may be about to say why.
const LAST_WORDS: Duration = Duration::from_millis(200);
const LAST_LINES: usize = 20;
const LONGEST_LINE: u64 = 16 << 10;

/// How a program is watched.
pub struct Watch {
    /// As its log lines show it, and as errors do.
    pub name: String,
    pub label: String,
    pub host: Host,
    pub mask: Arc<Mask>,
    pub patience: Duration,
    /// Whether its log may quote values that must not be shown.
    pub hides_log: bool,
    /// With the config that it was handed.
    pub rotation: Option<(Rotation, Map<String, Value>)>,
}

struct Shared {
    watch: Watch,
    /// How many threads wait for the program, and since when it has given no sign.
    silence: Mutex<(usize, Instant)>,
    last_lines: Mutex<VecDeque<String>>,
    is_given_up: AtomicBool,
    has_printed: AtomicBool,
    outcome: OnceLock<Result<()>>,
}

impl Shared {
    /// Only such time counts as silence. Otherwise the program may be waiting for us.
    fn awaiting<T>(&self, work: impl FnOnce() -> T) -> T {
        let count = |change: isize| {
            let mut silence = self.silence.lock();
            *silence = (silence.0.saturating_add_signed(change), Instant::now());
        };
        count(1);
        let result = work();
        count(-1);
        result
    }

    fn log(&self, line: String) {
        self.silence.lock().1 = Instant::now();
        if self.watch.hides_log {
            return;
        }
        if let Some(log) = &self.watch.host.log {
            let message = self.watch.mask.apply(&line);
            let metric = message.split_once("METRIC: ").and_then(|(_, json)| serde_json::from_str(json).ok());
            log(&LogLine { program: &self.watch.name, message: &message, metric });
        }
        let mut last_lines = self.last_lines.lock();
        if last_lines.len() == LAST_LINES {
            last_lines.pop_front();
        }
        last_lines.push_back(line);
    }

    fn reason_to_kill(&self) -> Option<Error> {
        let (Watch { label, patience, host, .. }, (waiting, since)) = (&self.watch, *self.silence.lock());
        if host.stop.load(Relaxed) || self.is_given_up.load(Relaxed) {
            return Some(Error::cancelled());
        }
        (waiting > 0 && since.elapsed() > *patience).then(|| {
            Error::system(format!("{label} timed out: it was silent for {}", humantime::format_duration(*patience)))
                .hint("if it needs longer, raise its `timeout`")
        })
    }

    /// A file that is half written is left for the next look.
    fn keep_config(&self, guard: &Guard, last: &mut Option<Map<String, Value>>) -> Result<()> {
        let Some((rotation, handed)) = &self.watch.rotation else { return Ok(()) };
        let read: Option<Map<String, Value>> =
            std::fs::read(guard.folder().join(CONFIG_FILE)).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let Some(now) = read.filter(|now| now != last.as_ref().unwrap_or(handed)) else { return Ok(()) };
        rotation.mask(&now, &self.watch.mask);
        rotation.keep(last.insert(now))
    }

    fn supervise(&self, mut guard: Guard, lines: &Receiver<String>) -> Result<()> {
        let (mut config, mut fault, mut has_ended) = (None, None, false);
        while !has_ended {
            // Lines wait until the config is read, since one may show a token that is about to be written there.
            let (mut heard, end) = (Vec::new(), Instant::now() + TICK);
            while let Some(left) = end.checked_duration_since(Instant::now()).filter(|_| !has_ended) {
                match lines.recv_timeout(left) {
                    Ok(line) => heard.push(line),
                    Err(cause) => has_ended = cause == RecvTimeoutError::Disconnected,
                }
            }
            let kept = self.keep_config(&guard, &mut config);
            heard.into_iter().for_each(|line| self.log(line));
            if fault.is_none() {
                fault = kept.err().or_else(|| self.reason_to_kill().filter(|_| !has_ended));
                fault.iter().for_each(|_| guard.kill());
            }
        }
        let how = match (fault, guard.status()) {
            (Some(fault), _) => return Err(fault),
            (None, Some(0)) => return Ok(()),
            (None, Some(code @ 129..=192)) => {
                format!("was ended by signal {}, or failed with exit code {code}", code - 128)
            }
            (None, Some(code)) => format!("failed with exit code {code}"),
            (None, None) => "was killed".to_owned(),
        };
        Err(Error::system(format!("{} {how}", self.watch.label)))
    }
}

fn read_log(stderr: ChildStderr, lines: &SyncSender<String>) -> Option<()> {
    let mut reader = BufReader::new(stderr);
    loop {
        let mut line = Vec::new();
        reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).ok().filter(|count| *count > 0)?;
        if line.len() as u64 == LONGEST_LINE && !line.ends_with(b"\n") {
            // Between words, since half a secret would not be recognised.
            line.truncate(line.iter().rposition(|byte| b" \"'".contains(byte)).unwrap_or(0));
            line.extend(b"...");
            reader.skip_until(b'\n').ok()?;
        }
        if !line.trim_ascii().is_empty() {
            lines.send(String::from_utf8_lossy(line.trim_ascii_end()).into_owned()).ok()?;
        }
    }
}

/// A pipe to or from a program. The flag says whether the time that it blocks counts as the program's silence.
pub struct Pipe<P>(P, Arc<Shared>, bool);

impl<P> Pipe<P> {
    fn using<T>(&mut self, work: impl FnOnce(&mut P) -> T) -> T {
        if self.2 { self.1.awaiting(|| work(&mut self.0)) } else { work(&mut self.0) }
    }
}

impl Read for Pipe<ChildStdout> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.using(|pipe| pipe.read(buffer))?;
        if count > 0 {
            self.1.has_printed.store(true, Relaxed);
            self.1.silence.lock().1 = Instant::now();
        }
        Ok(count)
    }
}

impl Write for Pipe<ChildStdin> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A write returns only when the program has taken all of it.
        self.using(|pipe| pipe.write(&bytes[..bytes.len().min(64 << 10)]))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Dropping it kills the program and all its descendants.
pub struct Running {
    shared: Arc<Shared>,
    input: Mutex<Option<Pipe<ChildStdin>>>,
    output: Mutex<Option<Pipe<ChildStdout>>>,
}

impl Running {
    pub(super) fn new(mut guard: Guard, watch: Watch) -> Self {
        let (last_lines, is_given_up, has_printed, outcome) = Default::default();
        let shared = Arc::new(Shared {
            watch,
            silence: Mutex::new((0, Instant::now())),
            last_lines,
            is_given_up,
            has_printed,
            outcome,
        });
        let input = guard.shell.stdin.take().map(|pipe| Pipe(pipe, shared.clone(), true));
        // One that is fed has nothing to say while it has no input.
        let output = guard.shell.stdout.take().map(|pipe| Pipe(pipe, shared.clone(), input.is_none()));
        let (stderr, (sender, lines), own) = (guard.shell.stderr.take(), mpsc::sync_channel(256), shared.clone());
        std::thread::spawn(move || read_log(stderr?, &sender));
        std::thread::spawn(move || {
            own.outcome.set(transship_core::parallel::guarded(|| own.supervise(guard, &lines))).is_ok()
        });
        Self { shared, input: Mutex::new(input), output: Mutex::new(output) }
    }

    /// Dropping it closes it.
    pub fn take_input(&self) -> Option<Pipe<ChildStdin>> {
        self.input.lock().take()
    }

    pub fn take_output(&self) -> Option<Pipe<ChildStdout>> {
        self.output.lock().take()
    }

    /// Fails unless the program ends with exit code 0.
    pub fn wait(&self) -> Result<()> {
        drop(self.take_input());
        self.shared.awaiting(|| self.shared.outcome.wait().clone()).map_err(|error| self.with_log(error))
    }

    pub fn has_printed(&self) -> bool {
        self.shared.has_printed.load(Relaxed)
    }

    /// All that it prints.
    pub fn output(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = self.take_output().map_or(Ok(0), |mut output| output.read_to_end(&mut bytes));
        read.map_err(|cause| self.explain(Error::io("read from", &self.shared.watch.label, cause)))?;
        self.wait().map(|()| bytes)
    }

    /// Ends the program, and adds how it failed, if it did, and its last log lines to an error about it.
    pub fn explain(&self, error: Error) -> Error {
        let (end, outcome) = (Instant::now() + LAST_WORDS, &self.shared.outcome);
        while outcome.get().is_none() && Instant::now() < end {
            std::thread::sleep(TICK / 4);
        }
        self.shared.is_given_up.store(true, Relaxed);
        self.with_log(match outcome.wait() {
            Err(own) if own.kind() != Kind::Cancelled => error.hint(own.message()),
            Err(own) if self.shared.watch.host.stop.load(Relaxed) => own.clone(),
            _ => error,
        })
    }

    /// Ends the program, and waits for that.
    pub fn give_up(&self) {
        self.shared.is_given_up.store(true, Relaxed);
        self.shared.outcome.wait();
    }

    pub fn masked(&self, error: Error) -> Error {
        error.rewritten(|text| self.shared.watch.mask.apply(text))
    }

    fn with_log(&self, error: Error) -> Error {
        let lines: Vec<String> = self.shared.last_lines.lock().iter().map(|line| format!("\n    {line}")).collect();
        let is_told = !lines.is_empty() && error.kind() != Kind::Cancelled;
        let is_hidden = self.shared.watch.hides_log && error.kind() != Kind::Cancelled;
        let error = if is_hidden { error.hint("its log is not shown, since the stream has `protect`") } else { error };
        self.masked(if is_told { error.hint(format!("its last log lines were:{}", lines.concat())) } else { error })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.give_up();
    }
}
