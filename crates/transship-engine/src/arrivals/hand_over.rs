//! A round's two turns at the destination: one to be dealt its files, and one to land their rows.

use transship_core::{Destination, Error, Existing, Mode, Result};
use transship_store::Holding;

use super::Dealer;
use super::deal::files_of;
use super::held::Held;
use crate::job::Job;
use crate::run::{Run, Staging};
use crate::transfer::Ready;

/// Whether rows that were shaped for one state of a stream fit the other.
fn is_alike(one: &Job, other: &Job) -> bool {
    let traits = |job: &Job| {
        let of = |Existing { schema, has_rows, key, partition_by }| (schema, has_rows, key, partition_by);
        (job.target.mode, job.opened.existing.clone().map(of))
    };
    traits(one) == traits(other)
}

/// Makes a commit follow those that have landed since `begun` was opened. False if it cannot.
fn follow(ready: &mut Ready, begun: &Job, now: &Job) -> Result<bool> {
    ready.commit.load.fence = now.opened.fence.clone();
    if !is_alike(begun, now) || begun.opened.position == now.opened.position {
        return Ok(is_alike(begun, now));
    }
    let adds = matches!(now.target.mode, Some(Mode::Append | Mode::Merge));
    let Some((own, latest)) = ready.increment.as_ref().zip(now.increment()).filter(|_| adds) else { return Ok(false) };
    let Some(increment) = own.after(begun.increment(), latest)? else { return Ok(false) };
    let rejected = ready.report.rejected;
    ready.commit.position = now.position((ready.report.read - rejected, rejected), Some(increment))?;
    ready.outcome.tag = now.commit_tag();
    Ok(true)
}

impl Dealer {
    /// Whether the files that must be merged before this round's are.
    fn is_in_order(&self, jobs: &[Job], ready: &[(usize, Ready)]) -> Result<bool> {
        for (index, input, earlier) in &self.deal.follows {
            let is_missing = |file: &transship_core::SourceFile| earlier.contains(&file.key) && self.is_pending(file);
            if ready.iter().any(|(own, _)| own == index) && files_of(input, &jobs[*index])?.iter().any(is_missing) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Run<'_> {
    /// Narrows the jobs to this round's files. If their rows are to wait for another turn, gives where they do.
    pub(crate) fn deal_files<'d>(
        &self,
        destination: &'d dyn Destination,
        jobs: &mut [Job],
        staging: &mut Staging,
    ) -> Result<Option<Held<'d>>> {
        let Some(mut dealer) = self.dealer.as_ref().map(|dealer| dealer.lock()) else { return Ok(None) };
        dealer.deal(jobs, &destination.abilities())?;
        if !dealer.deal.is_held {
            return Ok(None);
        }
        staging.abandon(destination);
        staging.opened.clear();
        dealer.sharing.iter_mut().for_each(|sharing| sharing.end_turn());
        Ok(Some(Held::new(destination, (self.context.spools)())))
    }

    /// Takes a turn, and stages the held rows under a new fence.
    pub(crate) fn hand_over(&self, held: &Held, begun: &[Job], staging: &mut Staging) -> Result<()> {
        let Some(dealer) = self.dealer.as_ref().filter(|_| !staging.ready.is_empty()) else { return Ok(()) };
        let dealer = &mut *dealer.lock();
        let Some(sharing) = &mut dealer.sharing else { return Ok(()) };
        let is_committing = |index: &usize| staging.ready.iter().any(|(own, _)| own == index);
        let follows = dealer.deal.follows.iter().filter(|(index, ..)| is_committing(index));
        let earlier: Vec<_> = follows.map(|(.., earlier)| earlier).collect();
        // It waits only for older leases, so that no two instances wait for each other.
        let is_ahead = |holding: &Holding| {
            sharing.files.as_ref().is_some_and(|own| *holding.ticket < *own.ticket())
                && holding.keys.iter().any(|key| earlier.iter().any(|earlier| earlier.contains(key)))
        };
        sharing.wait(self.progress, |others| Ok(others.iter().any(is_ahead)))?;
        sharing.check()?;
        sharing.take_turn(self.progress)?;
        let mut jobs = Vec::new();
        for job in begun {
            let job = Job::open(job.chosen.clone(), job.claim.clone(), held.destination)?;
            staging.opened.push((job.target.clone(), job.opened.fence.clone()));
            jobs.push(job);
        }
        let mut fits = dealer.is_in_order(&jobs, &staging.ready)?;
        for (index, ready) in &mut staging.ready {
            fits = fits && follow(ready, &begun[*index], &jobs[*index])?;
        }
        if !fits {
            dealer.deal.is_overtaken = true;
            return Err(Error::superseded(&self.report.to));
        }
        for (_, ready) in &mut staging.ready {
            self.progress.check()?;
            held.stage_for_real(&mut ready.commit, self.context.threads)?;
        }
        dealer.sharing.iter().try_for_each(|sharing| sharing.check())
    }
}
