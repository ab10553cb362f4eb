//! Follows rows into an API: counts them, and sets aside those that do not arrive.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use transship_core::{Commit, Error, Fate, Finding, Ledger, Notice, Observer, Place, Result};

use crate::record::Outcome;
use crate::rejects::{Reject, Shape, Shaped};
use crate::run::Run;
use crate::{Mask, Progress, StreamReport};

/// So many rejects go into the spool together.
const SPOOLED_AT_ONCE: usize = 500;

struct Followed<'a> {
    report: &'a mut StreamReport,
    outcome: &'a mut Outcome,
    shape: Shape,
    rejects: Vec<Reject>,
    in_doubt: u64,
    /// The rejects of earlier runs by their keys, and those whose rows have come again.
    earlier: HashMap<String, Vec<i64>>,
    stale: Vec<i64>,
}

struct Follower<'a> {
    /// With their names.
    streams: Vec<(String, Mutex<Followed<'a>>)>,
    progress: &'a Progress,
    mask: &'a Mask,
    /// Each row's share of the progress.
    weight: u64,
}

impl Observer for Follower<'_> {
    fn see(&self, Finding { stream, key, row, fate, .. }: Finding) -> Result<()> {
        let followed = self.streams.iter().find(|(name, _)| name == stream).map(|(_, followed)| followed);
        let followed = &mut *followed.ok_or_else(|| Error::system(format!("{stream} is not being loaded")))?.lock();
        self.progress.rows.fetch_add(1, Relaxed);
        self.progress.done.fetch_add(self.weight, Relaxed);
        followed.stale.extend(followed.earlier.remove(key).into_iter().flatten());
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
        let (row, shape, key) = (row.to_owned(), followed.shape.clone(), Some(key.to_owned()));
        let error = self.mask.apply(&error);
        let envelope = followed.outcome.set_aside.envelopes.get(&row).cloned();
        followed.rejects.push(Reject { row, error, at, shape, waits, key, in_doubt, envelope, ..Reject::default() });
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
    pub fn send_rows<'r>(
        &self,
        ledger: &dyn Ledger,
        commits: &[Commit],
        streams: Vec<(&'r mut StreamReport, &'r mut Outcome)>,
    ) -> Result<Vec<Notice>> {
        let (progress, mended) = (self.progress, streams.iter().any(|(_, outcome)| outcome.is_retry));
        let state = self.home.state_or_new()?;
        let follow = |(Commit { load, .. }, (report, outcome)): (&Commit, (_, &'r mut Outcome))| {
            let shape = Shape {
                columns: Shape::columns(&load.schema),
                shaped: Some(Shaped { key: load.key.clone(), refs: load.refs.clone() }),
                call: self.step.call.as_ref().map(|call| call.expose().to_owned()),
                is_protected: self.step.custody.is_some(),
                ..Shape::default()
            };
            let mut earlier = HashMap::<_, Vec<_>>::new();
            state.each_reject(&outcome.id, (None, if mended { 0 } else { u32::MAX }), |kept| {
                Reject::of(&kept)
                    .map(|reject| reject.key.into_iter().for_each(|key| earlier.entry(key).or_default().push(kept.id)))
            })?;
            let followed =
                Followed { report, outcome, shape, rejects: Vec::new(), in_doubt: 0, earlier, stale: Vec::new() };
            Ok((load.target.name.to_string(), Mutex::new(followed)))
        };
        let rows: u64 = commits.iter().map(Commit::rows).sum();
        let weight = (progress.total.load(Relaxed) / rows.max(1)).max(1);
        progress.reset();
        progress.is_delivering.store(true, Relaxed);
        progress.total.store(rows * weight, Relaxed);
        let streams = commits.iter().zip(streams).map(follow).collect::<Result<_>>()?;
        let follower = Follower { streams, progress, mask: &self.step.mask, weight };
        let (delivered, mut in_doubt) = (ledger.deliver(commits, mended, &follower), 0);
        for (_, followed) in follower.streams {
            let mut followed = followed.into_inner();
            // A retry of these would put old values over new ones.
            state.remove_rejects(&followed.stale)?;
            followed.spool()?;
            in_doubt += followed.in_doubt;
        }
        let mut notices = delivered?;
        notices.extend((in_doubt > 0).then(|| {
            Notice::warning(format!(
                "the API may or may not have made the records of {in_doubt} of the rows; look for each there, and say what \
                 you found with `transship rejects settle`"
            ))
        }));
        Ok(notices)
    }
}
