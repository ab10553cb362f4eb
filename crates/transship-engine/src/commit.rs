//! Lands a step's staged streams, and records what became of them.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use transship_core::{Destination, Kind, Notice, Result};

use crate::run::Run;
use crate::transfer::Ready;
use crate::{StreamReport, record};

impl Run<'_> {
    pub fn commit(&mut self, destination: &dyn Destination, ready: Vec<(usize, Ready)>) -> Result<()> {
        let (mut commits, mut outcomes, mut reports, mut notices) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (index, Ready { commit, outcome, report, notices: own, .. }) in ready {
            let changes = report.schema_changes.iter().map(|change| Notice::note(format!("the column {change}")));
            let is_one_of_many = self.report.streams.len() > 1;
            notices.extend(
                own.into_iter()
                    .chain(changes)
                    .map(|notice| if is_one_of_many { notice.about(&report.name) } else { notice }),
            );
            commits.push(commit);
            outcomes.push((outcome, report.schema_changes.clone()));
            reports.push((index, report));
        }
        self.progress.check()?;
        if commits.is_empty() {
            return Ok(());
        }
        let started = Instant::now();
        if let Some(ledger) = destination.ledger() {
            outcomes.iter_mut().for_each(|(outcome, _)| outcome.note_ledger());
            let streams = reports.iter_mut().zip(&mut outcomes).map(|((_, report), (outcome, _))| (report, outcome));
            let delivered = self.send_rows(ledger, &commits, streams.collect());
            reports.iter().for_each(|(index, report)| self.report.streams[*index] = report.clone());
            self.report.is_untouched = false;
            notices.extend(delivered?);
        } else {
            reports.iter_mut().for_each(|(_, report)| report.written = report.read - report.rejected);
        }
        self.progress.committing.store(true, Relaxed);
        outcomes.iter().try_for_each(|(outcome, _)| outcome.keep_rejects(self.home))?;
        let committed = destination.commit(&commits);
        if committed.as_ref().is_err_and(|error| error.kind() != Kind::System) {
            outcomes.iter().for_each(|(outcome, _)| outcome.withdraw(self.home));
        } else {
            self.report.is_untouched = false;
        }
        notices.extend(committed?);
        self.report.notices.extend(notices);
        let seconds_a_row =
            started.elapsed().as_secs_f64() / reports.iter().map(|(_, report)| report.read + 1).sum::<u64>() as f64;
        for (index, report) in reports {
            let destination_seconds = report.destination_seconds + seconds_a_row * (report.read + 1) as f64;
            self.report.streams[index] = StreamReport { destination_seconds, ..report };
        }
        record::remember(self.home, outcomes)
    }
}
