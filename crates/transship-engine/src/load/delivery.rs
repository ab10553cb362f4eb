//! Follows rows into an API: counts them, and sets aside those that do not arrive.

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use transship_core::{Commit, Error, Fate, Finding, Ledger, Notice, Observer, Place, Result};

use crate::record::Outcome;
use crate::rejects::{Reject, Shape, Shaped};
use crate::run::Run;
use crate::{Progress, StreamReport};

/// So many rejects go into the spool together.
const SPOOLED_AT_ONCE: usize = 500;

struct Followed<'a> {
    report: &'a mut StreamReport,
    outcome: &'a mut Outcome,
    shape: Shape,
    rejects: Vec<Reject>,
    in_doubt: u64,
}

struct Follower<'a> {
    /// With their names.
    streams: Vec<(String, Mutex<Followed<'a>>)>,
    progress: &'a Progress,
    /// Each row's share of the progress.
    weight: u64,
}

impl Observer for Follower<'_> {
    fn see(&self, Finding { stream, key, row, fate, .. }: Finding) -> Result<()> {
        let followed = self.streams.iter().find(|(name, _)| name == stream).map(|(_, followed)| followed);
        let followed = &mut *followed.ok_or_else(|| Error::system(format!("{stream} is not being loaded")))?.lock();
        self.progress.rows.fetch_add(1, Relaxed);
        self.progress.done.fetch_add(self.weight, Relaxed);
        let (report, at) = (&mut *followed.report, format!("{stream} {key}"));
        let (waits, in_doubt) = (matches!(fate, Fate::Waiting(_)), matches!(fate, Fate::InDoubt(_)));
        let error = match fate {
            Fate::InDoubt(why) => format!("it is not known whether its record was made: {why}"),
            Fate::Refused(why) | Fate::Waiting(why) => why,
            arrived => {
                report.unchanged += u64::from(arrived == Fate::Unchanged);
                report.written += u64::from(arrived != Fate::Unchanged);
                report.updated += u64::from(arrived == Fate::Updated);
                return Ok(());
            }
        };
        if followed.outcome.stops {
            return Err(Error::data(error)
                .at(Place::source(at))
                .hint("without `on_error: stop`, such a row is set aside"));
        }
        report.rejected += 1;
        report.waiting += u64::from(waits);
        followed.in_doubt += u64::from(in_doubt);
        let (row, shape, in_doubt) = (row.to_owned(), followed.shape.clone(), in_doubt.then(|| key.to_owned()));
        followed.rejects.push(Reject { row, error, column: None, at, shape, waits, in_doubt });
        if followed.rejects.len() < SPOOLED_AT_ONCE { Ok(()) } else { followed.spool() }
    }

    fn may_go_on(&self) -> Result<()> {
        self.progress.check()
    }
}

impl Followed<'_> {
    fn spool(&mut self) -> Result<()> {
        self.outcome.set_aside.add(&std::mem::take(&mut self.rejects))
    }
}

impl Run<'_> {
    /// Each report counts what has become of its rows, also after an error.
    pub fn send_rows(
        &self,
        ledger: &dyn Ledger,
        commits: &[Commit],
        streams: Vec<(&mut StreamReport, &mut Outcome)>,
    ) -> Result<Vec<Notice>> {
        let (progress, mended) = (self.progress, streams.iter().any(|(_, outcome)| outcome.is_retry));
        let follow = |(Commit { load, .. }, (report, outcome)): (&Commit, (_, _))| {
            let shape = Shape {
                columns: Shape::columns(&load.schema),
                shaped: Some(Shaped { key: load.key.clone(), refs: load.refs.clone() }),
                call: self.step.call.as_ref().map(|call| call.expose().to_owned()),
                ..Shape::default()
            };
            (
                load.target.name.to_string(),
                Mutex::new(Followed { report, outcome, shape, rejects: Vec::new(), in_doubt: 0 }),
            )
        };
        let rows: u64 = commits.iter().map(Commit::rows).sum();
        let weight = (progress.total.load(Relaxed) / rows.max(1)).max(1);
        progress.reset();
        progress.total.store(rows * weight, Relaxed);
        let follower = Follower { streams: commits.iter().zip(streams).map(follow).collect(), progress, weight };
        let (mut notices, mut in_doubt) = (ledger.deliver(commits, mended, &follower)?, 0);
        for (_, followed) in follower.streams {
            let mut followed = followed.into_inner();
            followed.spool()?;
            in_doubt += followed.in_doubt;
        }
        notices.extend((in_doubt > 0).then(|| {
            Notice::warning(format!(
                "the API may or may not have made the records of {in_doubt} of the rows; look for each there, and say what \
                 you found with `transship rejects settle`"
            ))
        }));
        Ok(notices)
    }
}
