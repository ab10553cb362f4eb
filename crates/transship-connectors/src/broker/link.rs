//! Waits for a broker on a thread that blocks, and outlasts its failures.

use std::pin::pin;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use transship_core::{Error, Kind, Result};

use crate::singer::program::{Host, LogLine};
use crate::{Connection, Context};

static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());

const TICK: Duration = Duration::from_millis(50);
/// After a stop, what is under way may still finish, so that it need not be sent again.
const GRACE: Duration = Duration::from_millis(700);
const PAUSE: Duration = Duration::from_millis(500);
const CONNECTING: Duration = Duration::from_secs(20);

pub struct Link {
    pub label: String,
    host: Host,
    /// How long a failure may last.
    patience: Duration,
    failing_since: Mutex<Option<Instant>>,
}

impl Link {
    pub fn new(label: String, connection: &Connection, context: &Context) -> Self {
        let patience = connection.timeout.map_or(Duration::from_secs(120), |timeout| timeout.0);
        Self { label, host: context.programs.clone(), patience, failing_since: Mutex::default() }
    }

    /// One whose failures are its own.
    pub fn another(&self) -> Self {
        Self {
            label: self.label.clone(),
            host: self.host.clone(),
            patience: self.patience,
            failing_since: Mutex::default(),
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.host.stop.load(Relaxed)
    }

    pub fn tell(&self, message: &str) {
        self.host.log.iter().for_each(|log| log(&LogLine { program: &self.label, message, metric: None }));
    }

    /// `None` if it takes longer than `limit`.
    pub fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<Option<T>> {
        let runtime = RUNTIME.as_ref().map_err(Error::system)?;
        Ok(runtime.block_on(async { tokio::time::timeout(limit, work).await.ok() }))
    }

    fn wait_up_to<T>(&self, limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (mut work, started, mut stopped) = (pin!(work), Instant::now(), None);
        while started.elapsed() < limit {
            if let Some(outcome) = self.within(TICK, &mut work)? {
                return outcome;
            }
            if self.is_stopped() && stopped.get_or_insert_with(Instant::now).elapsed() > GRACE {
                return Err(Error::cancelled());
            }
        }
        Err(Error::system(format!("{} does not answer", self.label)))
    }

    pub fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.wait_up_to(self.patience, work)
    }

    pub fn connect<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.wait_up_to(self.patience.min(CONNECTING), work)
    }

    /// Gives `None` after a short pause, for a failure that may pass and has not lasted too long.
    pub fn endure<T>(&self, outcome: Result<T>) -> Result<Option<T>> {
        let error = match outcome {
            Ok(value) => {
                self.failing_since.lock().take().inspect(|_| self.tell("it works again"));
                return Ok(Some(value));
            }
            Err(error) => error,
        };
        let first = || {
            let cause = error.message().replace(&format!("cannot use {}: ", self.label), "");
            self.tell(&format!("{cause}; trying again"));
            Instant::now()
        };
        if error.kind() != Kind::System || self.failing_since.lock().get_or_insert_with(first).elapsed() > self.patience
        {
            return Err(error);
        }
        if self.is_stopped() {
            return Err(Error::cancelled());
        }
        std::thread::sleep(PAUSE);
        Ok(None)
    }

    /// Tries until it works.
    pub fn persist(&self, mut work: impl FnMut() -> Result<()>) -> Result<()> {
        while self.endure(work())?.is_none() {}
        Ok(())
    }

    /// Describes a failure of the network or of TLS.
    pub fn failure(&self, cause: impl std::fmt::Display) -> Error {
        let error = Error::system(format!("cannot use {}: {cause}", self.label));
        match error.message().to_lowercase() {
            text if text.contains("invalid peer certificate") => {
                error.hint("if a private authority signed the broker's certificate, set `tls.ca_file`")
            }
            text if text.contains("fatal alert") => {
                error.hint("if the broker wants a certificate, check `tls.cert_file`")
            }
            _ => error,
        }
    }
}
