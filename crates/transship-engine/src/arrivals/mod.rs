//! Steps with `new_files`: sharing the files among instances, leaving out those that fail, watching and archiving.
//!
//! Such a step is a series of **rounds**, each an ordinary run over some of the files. One round is enough unless a file
//! fails, or the state is shared. There the destination still has one position and one fence for each stream, and an
//! instance touches it only during its **turn**. In one turn it reads the position and leases some untaken files. It reads
//! and shapes those into its spool while the others do the same with theirs. In a second turn it opens the destination
//! again, which fences off whoever had a turn before, adds its files to the position that it finds, and commits.

mod deal;
mod failures;
mod hand_over;
mod held;
mod options;
mod sharing;
mod watcher;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use transship_connectors::files::inbox::{Arrived, Inbox};
use transship_core::{Error, Result, id};

pub(crate) use self::deal::Dealer;
pub(crate) use self::failures::named as failed_file;
pub use self::options::ArrivalOptions;
pub(crate) use self::options::validate;
use self::sharing::Sharing;
pub(crate) use self::watcher::{Gate, Watcher};
use crate::run::{Membership, Run};
use crate::{Report, Status};

impl Report {
    fn add_round(&mut self, mut round: Self) -> Result<()> {
        let is_listed = |name: &str| self.streams.iter().any(|known| known.name == name);
        round.streams.retain(|stream| !stream.columns.is_empty() || !is_listed(&stream.name));
        self.add_commit(round)?;
        self.notices.retain(|notice| !notice.message.ends_with(Self::SET_ASIDE));
        self.flag_rejects();
        Ok(())
    }
}

impl Run<'_> {
    /// Gives the digest of this attempt. If only some files have failed, the report has the error.
    pub(crate) fn take_files(&mut self, mut membership: Option<Membership>) -> Result<String> {
        let (step, context) = (self.step, self.context);
        if membership.is_none() && step.arrivals.watch == Some(true) {
            return Err(
                Error::usage("a copy cannot watch").hint("make it a pipeline with `--save`, and use `run --watch`")
            );
        }
        let sharing = Sharing::of(self.home, membership.as_ref(), step);
        // Another instance may have finished the step before some files came.
        membership.iter_mut().filter(|_| sharing.is_some()).for_each(|membership| membership.finished = None);
        let inbox = step.arrivals.archive.as_ref().map(|_| Inbox::of(&step.from, context)).transpose()?;
        let place = inbox.as_ref().zip(step.arrivals.archive.as_ref());
        let archive = place.map(|(inbox, name)| inbox.archive(&context.connection(name), context)).transpose()?;
        // Before any is read, so that one which changes later stays.
        let mut arrived: Vec<Arrived> = inbox.as_ref().map_or(Ok(Vec::new()), Inbox::list)?;
        let shared = Arc::new(Mutex::new(Dealer::new(step, sharing)));
        self.dealer = Some(shared.clone());
        let outcome = self.rounds(&shared, membership.as_ref());
        let mut dealer = shared.lock();
        let outcome = outcome.and_then(|attempt| {
            if let Some((inbox, archive)) = inbox.as_ref().zip(archive) {
                arrived.retain(|file| dealer.is_through(&file.name));
                inbox.keep_closed(&mut arrived);
                dealer.take_turn(self.progress)?;
                arrived.iter().try_for_each(|file| self.progress.check().and_then(|()| archive.take(file)))?;
            }
            // A run that continues this one must come back for what was left out.
            if dealer.deal.leaves_some { id::random() } else { Ok(attempt) }
        });
        dealer.end_round();
        if let Some(error) = dealer.failures.tell(&mut self.report, outcome.is_ok()) {
            (self.report.status, self.report.error) = (Status::Failed, Some(error));
        }
        outcome
    }

    fn rounds(&mut self, shared: &Mutex<Dealer>, membership: Option<&Membership>) -> Result<String> {
        let (blank, mut total) = (self.report.clone(), None::<Report>);
        let outcome = loop {
            self.progress.failed.store(false, Relaxed);
            self.progress.reset();
            self.report = blank.clone();
            let begun = shared.lock().begin_round(self.progress);
            let outcome = begun.and_then(|()| self.execute(membership.cloned(), None));
            self.progress.failed.store(false, Relaxed);
            if outcome.is_ok() {
                let round = self.report.clone();
                match &mut total {
                    Some(total) => total.add_round(round)?,
                    None => total = Some(round),
                }
            }
            let mut dealer = shared.lock();
            let next = match outcome {
                Ok(attempt) => dealer.after_commit(self.progress).map(|is_over| is_over.then_some(attempt)),
                Err(_) if dealer.deal.is_postponed => id::random().map(Some),
                Err(error) => dealer.after_failure(error).map(|()| None),
            };
            if let Some(outcome) = next.transpose() {
                break outcome;
            }
        };
        if let Some(total) = total {
            self.report = Report { is_untouched: total.is_untouched && self.report.is_untouched, ..total };
        }
        outcome
    }
}
