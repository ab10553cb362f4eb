//! The leases of an instance that shares a step's files with others.

use std::sync::Arc;
use std::time::{Duration, Instant};

use transship_core::Result;
use transship_store::{Holding, Lease, POLL, State};

use crate::home::Home;
use crate::run::Membership;
use crate::{Progress, Step};

pub struct Sharing {
    state: Arc<State>,
    pipeline: String,
    step: String,
    time: Duration,
    /// Before the turn, so that they are dropped first.
    pub files: Option<Lease>,
    turn: Option<Arc<Lease>>,
    turn_ended: Option<Instant>,
}

impl Sharing {
    pub fn of(home: &Home, membership: Option<&Membership>, step: &Step) -> Option<Self> {
        let (state, Membership { pipeline, step: name, .. }) =
            (home.state.clone().filter(|state| state.is_shared())?, membership?.clone());
        let time = step.arrivals.lease_time();
        Some(Self { state, pipeline, step: name, time, files: None, turn: None, turn_ended: None })
    }

    fn names(&self) -> (&str, &str) {
        (&self.pipeline, &self.step)
    }

    /// The steps of a pipeline share one turn, since they often write to the same tables.
    pub fn take_turn(&mut self, progress: &Progress) -> Result<()> {
        if self.turn.is_none() {
            // Those who are waiting come first.
            self.turn_ended.inspect(|ended| std::thread::sleep(POLL.saturating_sub(ended.elapsed())));
            self.turn = Some(self.state.take_turn(self.names(), "", self.time, &|| progress.check())?);
        }
        Ok(())
    }

    pub fn end_turn(&mut self) {
        if self.turn.take().is_some() {
            self.turn_ended = Some(Instant::now());
        }
    }

    pub fn lease(&mut self, keys: &[u64]) -> Result<()> {
        self.files = (!keys.is_empty()).then(|| self.state.lease_files(self.names(), keys, self.time)).transpose()?;
        Ok(())
    }

    pub fn others(&self) -> Result<Vec<Holding>> {
        let mut holdings = self.state.leased_files(self.names())?;
        holdings.retain(|holding| self.files.as_ref().is_none_or(|own| own.ticket() != holding.ticket));
        Ok(holdings)
    }

    /// Waits for as long as `must_wait` says so of the others' leases.
    pub fn wait(&self, progress: &Progress, must_wait: impl Fn(&[Holding]) -> Result<bool>) -> Result<()> {
        while must_wait(&self.others()?)? {
            progress.check()?;
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    /// Fails if its files or its turn may have gone to another instance.
    pub fn check(&self) -> Result<()> {
        self.files.iter().chain(self.turn.as_deref()).try_for_each(Lease::check)
    }
}
