//! After a step: tries the files that earlier runs missed, merges the rows whose files have come, and reports the rest.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use transship_core::{Mode, Notice, Result, Source, Spooled, Stream, id};

use super::missing::{Gap, Ledger, Waiting, row_of};
use super::stage::Attacher;
use super::{Attached, Fetching};
use crate::feed;
use crate::rejects::lines::Lines;
use crate::run::{Membership, Run};
use crate::sources::Listed;
use crate::{Report, Status, Step, StreamOptions};

/// So many of a stream's missing files are named.
const NAMED: usize = 20;

fn counted(count: u64, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}

/// Whether a row has fewer gaps than when it was delivered.
fn has_gained(entry: &str, waiting: &Waiting, now: &HashMap<String, Vec<Gap>>) -> bool {
    now.get(row_of(entry)).is_some_and(|gaps| gaps.len() < waiting.gaps.len())
}

impl Run<'_> {
    /// The rows from earlier runs that `is_wanted`, as a source. `None` if there are none.
    fn waiting_rows(
        &self,
        (attacher, ledger): (&Attacher, &Ledger),
        is_wanted: impl Fn(&str, &Waiting) -> bool,
    ) -> Result<Option<Box<dyn Source>>> {
        let (mut lines, mut json) = (Spooled::new((self.context.spools)()), BTreeSet::new());
        ledger.each(|entry, waiting, is_new| {
            let Some(row) = waiting.row.as_ref().filter(|_| !is_new && is_wanted(entry, &waiting)) else {
                return Ok(());
            };
            json.extend(waiting.json.clone());
            lines.push(format!("{}\n", row.replace(['\n', '\r'], " ")).as_bytes())
        })?;
        let stream = Stream { revision: String::new(), only_by_name: false, ..attacher.stream.clone() };
        Ok((lines.size() > 0).then(|| Box::new(Lines::new(stream, lines, json.into_iter().collect())) as _))
    }

    /// Merges `rows` like a retry of rejects, which leaves the stream's position as it is.
    fn deliver(&mut self, attacher: &Arc<Attacher>, rows: Box<dyn Source>, of: Option<&Membership>) -> Result<()> {
        let rename = Some(attacher.name.clone()).filter(|name| *name != attacher.stream.name.to_string());
        let options = StreamOptions {
            rename: attacher.options.rename.clone().or(rename),
            mode: Some(Mode::Merge),
            query: None,
            cursor: None,
            new_files: false,
            ..attacher.options.clone()
        };
        let step = Step { streams: Vec::new(), options, sample: None, approve: false, ..self.step.clone() };
        let [pipeline, name, owner] =
            of.map(|of| [&of.pipeline, &of.step, &of.owner].map(String::clone)).unwrap_or_default();
        let membership = Membership { pipeline, step: name, owner, setting: id::random()?, finished: None };
        let attached = Attached { fetching: Fetching::CatchingUp, attachers: vec![attacher.clone()] };
        let mut run = Run { step: &step, report: Report::default(), attached, dealer: None, ..*self };
        run.execute(Some(membership), Some(rows))?;
        self.report.notices.extend(run.report.notices.into_iter().filter(|notice| notice.warning));
        if run.report.status == Status::Flagged {
            self.report.status = Status::Flagged;
        }
        if let Some(own) = self.report.streams.iter_mut().find(|own| own.name == attacher.name) {
            run.report.streams.iter().filter(|late| late.name == attacher.name).for_each(|late| own.add(late));
        }
        Ok(())
    }

    /// An entry changes only after the commit, so a row whose file came just before a kill is still sent.
    fn try_again(&mut self, attacher: &Arc<Attacher>, ledger: &Ledger, of: Option<&Membership>) -> Result<()> {
        let Some(rows) = self.waiting_rows((attacher, ledger), |_, _| true)? else { return Ok(()) };
        let listed = Listed::new(rows)?;
        let input = listed.located(&listed.streams[0], true);
        let now = ledger.catching_up(|| feed::pass_through(&input, &attacher.options, attacher.clone()))?;
        if let Some(rows) = self.waiting_rows((attacher, ledger), |entry, waiting| has_gained(entry, waiting, &now))? {
            ledger.catching_up(|| self.deliver(attacher, rows, of))?;
        }
        ledger.each(|entry, waiting, is_new| match now.get(row_of(entry)).filter(|_| !is_new) {
            Some(gaps) if gaps.is_empty() => ledger.put(entry, None),
            Some(gaps) => ledger.put(entry, Some(&Waiting { gaps: gaps.clone(), ..waiting })),
            None => Ok(()),
        })
    }

    fn tell(&mut self, attacher: &Attacher, ledger: &Ledger) -> Result<()> {
        let (mut named, mut missing, mut is_flagged) = (BTreeSet::new(), 0, false);
        ledger.each(|_, Waiting { gaps, .. }, _| {
            missing += gaps.len() as u64;
            is_flagged |= gaps.iter().any(|gap| gap.is_flagged);
            named.extend(gaps.into_iter().map(|gap| gap.said));
            while named.len() > NAMED {
                named.pop_last();
            }
            Ok(())
        })?;
        let fetched = attacher.rules.iter().map(|rule| rule.fetched.load(Relaxed)).sum();
        let note =
            (fetched > 0).then(|| Notice::note(format!("{} fetched", counted(fetched, "file was", "files were"))));
        let warning = (missing > 0).then(|| {
            let more =
                Some(missing - named.len() as u64).filter(|more| *more > 0).map(|more| format!("and {more} more"));
            let lines = named.into_iter().chain(more).collect::<Vec<_>>().join("\n  ");
            Notice::warning(format!("{} missing\n  {lines}", counted(missing, "file is", "files are")))
        });
        self.report.notices.extend(note.into_iter().chain(warning).map(|notice| notice.about(&attacher.name)));
        if let Some(stream) = self.report.streams.iter_mut().find(|stream| stream.name == attacher.name) {
            (stream.files, stream.missing_files) = (fetched, missing);
        }
        if is_flagged {
            self.report.status = Status::Flagged;
        }
        Ok(())
    }

    /// Also after a step that an earlier run has finished, or whose cursor found nothing new.
    pub fn catch_up_on_files(&mut self, of: Option<&Membership>) -> Result<()> {
        if matches!(self.attached.fetching, Fetching::CatchingUp) {
            return Ok(());
        }
        for attacher in std::mem::take(&mut self.attached.attachers) {
            let Some(ledger) = &attacher.ledger else { continue };
            if self.report.streams.iter().any(|stream| stream.name == attacher.name && stream.resumed) {
                ledger.withdraw()?;
            }
            if attacher.can_mend && matches!(self.attached.fetching, Fetching::Step { is_retry: false, .. }) {
                self.try_again(&attacher, ledger, of)?;
            }
            self.tell(&attacher, ledger)?;
        }
        Ok(())
    }
}
