//! The report of `verify` that is handed to a customer: a page and a workbook.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::Serialize;
use transship_core::{Commit, Error, Fate, Finding, Observer, Result};

use super::page;
use super::workbook::Book;
use crate::run::Run;
use crate::{Progress, Verified};

/// So many differences are listed.
pub const MOST_LISTED: usize = 100_000;

#[derive(Debug, Default, Serialize)]
pub struct Reconciliation {
    pub streams: Vec<Verified>,
    /// The report's files.
    pub reports: Vec<PathBuf>,
    #[serde(skip)]
    pub differences: Vec<Difference>,
}

#[derive(Debug)]
pub struct Difference {
    pub stream: String,
    pub key: String,
    pub id: String,
    pub kind: &'static str,
    pub why: String,
}

pub const DIFFERENCE_HEADS: [&str; 5] = ["Stream", "Source key", "New id", "Difference", "Cause"];
pub const SUMMARY_HEADS: [&str; 8] =
    ["Stream", "In the source", "In the destination", "Missing", "Changed", "Extra", "Result", "Checked against"];
const KINDS: [&str; 3] = ["Missing", "Changed", "Extra"];

impl Difference {
    pub fn cells(&self) -> [&str; 5] {
        [&self.stream, &self.key, &self.id, self.kind, &self.why]
    }
}

impl Verified {
    /// The cells under [`SUMMARY_HEADS`], after its name.
    pub(super) fn summary(&self) -> ([u64; 5], [&'static str; 2]) {
        let result = if self.agrees() { "Agrees" } else { "Differs" };
        let basis = if self.is_by_ledger { "The replies to the load" } else { "The destination now" };
        (
            [self.source_rows, self.destination_rows, self.missing.count, self.changed.count, self.extra.count],
            [result, basis],
        )
    }
}

struct Auditor<'a> {
    found: Mutex<(&'a mut Reconciliation, &'a mut Book)>,
    progress: &'a Progress,
}

impl Observer for Auditor<'_> {
    fn see(&self, Finding { stream, key, row, id, fate }: Finding) -> Result<()> {
        let (Reconciliation { streams, differences, .. }, book) = &mut *self.found.lock();
        let Some(verified) = streams.iter_mut().find(|verified| verified.name == stream) else { return Ok(()) };
        self.progress.rows.fetch_add(1, Relaxed);
        verified.source_rows += u64::from(!row.is_empty());
        let (kind, why) = match fate {
            Fate::Refused(why) | Fate::Waiting(why) => (0, why),
            Fate::InDoubt(why) => (0, format!("it is not known whether its record is there: {why}")),
            Fate::Differs(why) => (1, why),
            Fate::Extra(why) => (2, why),
            _ => {
                verified.destination_rows += 1;
                return book.add_record([stream, key, id.unwrap_or_default()]);
            }
        };
        verified.destination_rows += u64::from(kind > 0);
        [&mut verified.missing, &mut verified.changed, &mut verified.extra][kind].add_key(key);
        let [stream, key, id] = [stream, key, id.unwrap_or_default()].map(str::to_owned);
        differences.extend((differences.len() < MOST_LISTED).then_some(Difference {
            stream,
            key,
            id,
            kind: KINDS[kind],
            why,
        }));
        Ok(())
    }

    fn may_go_on(&self) -> Result<()> {
        self.progress.check()
    }
}

impl Run<'_> {
    /// `report` is the path of its files, but for their extensions. The step must read all its rows.
    pub fn reconcile(
        &mut self,
        owner: &str,
        title: &str,
        report: Option<&Path>,
        forgets: bool,
    ) -> Result<Reconciliation> {
        let Some(report) = report else {
            return Ok(Reconciliation { streams: self.verify()?, ..Reconciliation::default() });
        };
        let reports = ["html", "xlsx"].map(|extension| report.with_added_extension(extension));
        let (mut found, mut book) = (Reconciliation::default(), Book::new(&reports[1])?);
        if self.destination()?.1.abilities.keeps_ledger {
            self.audit(owner, forgets, &mut found, &mut book)?;
            found.streams.sort_by_key(|own| self.report.streams.iter().position(|listed| listed.name == own.name));
        } else {
            found.streams = self.verify()?;
            for Verified { name, missing, changed, extra, .. } in &found.streams {
                let keys = [missing, changed, extra]
                    .into_iter()
                    .zip(KINDS)
                    .flat_map(|(own, kind)| own.keys.iter().map(move |key| (key, kind)));
                let difference = |(key, kind): (&String, _)| Difference {
                    stream: name.clone(),
                    key: key.clone(),
                    id: String::new(),
                    kind,
                    why: String::new(),
                };
                found.differences.extend(keys.map(difference));
            }
        }
        found.differences.iter_mut().for_each(|own| own.why = self.step.mask.apply(&own.why));
        let [from, to] = [&self.report.from, &self.report.to].map(|label| self.step.mask.apply(label));
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let facts = [("Step", title), ("From", &from), ("To", &to), ("Checked at", &time)];
        book.finish(&facts, &found)?;
        std::fs::write(&reports[0], page::html(&facts, &found))
            .map_err(|cause| Error::io("write", reports[0].display(), cause))?;
        Ok(Reconciliation { reports: reports.into(), ..found })
    }

    fn audit(&mut self, owner: &str, forgets: bool, found: &mut Reconciliation, book: &mut Book) -> Result<()> {
        let progress = self.progress;
        self.rehearse(owner, |destination, ready| {
            let mut commits: Vec<Commit> = Vec::new();
            for own in ready {
                let mut verified =
                    Verified { name: own.report.name, source_rows: own.report.rejected, ..Verified::default() };
                verified.missing.count = own.report.rejected;
                for reject in own.outcome.set_aside.first(MOST_LISTED.saturating_sub(found.differences.len()))? {
                    let (stream, id) = (verified.name.clone(), String::new());
                    found.differences.push(Difference {
                        stream,
                        key: reject.at,
                        id,
                        kind: KINDS[0],
                        why: reject.error,
                    });
                }
                found.streams.push(verified);
                commits.push(own.commit);
            }
            progress.reset();
            let ledger = destination.ledger().ok_or_else(|| Error::system("the destination has no ledger"))?;
            let asked =
                ledger.reconcile(&commits, owner, forgets, &Auditor { found: Mutex::new((found, book)), progress })?;
            found.streams.iter_mut().zip(asked).for_each(|(verified, has_asked)| verified.is_by_ledger = !has_asked);
            Ok(())
        })
    }
}
