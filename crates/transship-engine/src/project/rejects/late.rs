//! Rows that were set aside for want of an attachment or a parent, and are not read again, are tried again by each run.

use transship_connectors::Connector;
use transship_connectors::http::Http;
use transship_core::{Notice, Result, id};
use transship_store::StreamId;

use super::{Rejects, Retry};
use crate::attachments::{self, CANNOT_FETCH};
use crate::project::Project;
use crate::project::resolve::Found;
use crate::{Engine, Progress, Report, Status};

impl Retry<'_> {
    fn lacking(&self) -> Result<Vec<i64>> {
        let mut ids = Vec::new();
        self.rejects.each(self.id, (None, u32::MAX), |kept, reject| {
            ids.extend((reject.waits || reject.error.starts_with(CANNOT_FETCH)).then_some(kept.id));
            Ok(())
        })?;
        Ok(ids)
    }
}

/// Counts the retried rows with those of their streams.
fn add(report: &mut Report, late: Report) {
    for late in late.streams {
        let Some(own) = report.streams.iter_mut().find(|own| own.name == late.name) else { continue };
        own.add(&late);
        if late.rejected > 0 {
            let warning = "rows that were set aside earlier still are; `transship rejects list` says why";
            report.notices.push(Notice::warning(warning).about(&late.name));
            report.status = Status::Flagged;
        }
    }
}

impl Project {
    fn passed_streams(&self, found: &Found, is_api: bool) -> Result<Vec<(StreamId, i64)>> {
        let mut streams = Vec::new();
        for (id, count) in self.state.reject_counts()? {
            let is_own = id.pipeline == found.pipeline && id.step == found.name;
            streams.extend(
                (is_own
                    && self
                        .state
                        .stream(&id)?
                        .is_some_and(|record| record.appends || (is_api && record.position.is_some())))
                .then_some((id, count)),
            );
        }
        Ok(streams)
    }

    /// Runs the step with `execute`. An interrupted retry must end before that moves the position. A new one must come
    /// after it, since until then a reject may be from a commit that never happened.
    pub(in crate::project) fn with_late_rows(
        &self,
        found: &Found,
        (engine, progress): (&Engine, &Progress),
        execute: impl FnOnce() -> (Report, Option<String>),
    ) -> Result<(Report, Option<String>)> {
        let is_api = Http.accepts(found.step.to.url.expose());
        if attachments::folders(&found.step).next().is_none() && !is_api {
            return Ok(execute());
        }
        let rejects = Rejects::of_streams(None, self.home(), self.passed_streams(found, is_api)?);
        let (mut late, mut earlier) = (Report::default(), Vec::new());
        for id in rejects.parents_first()? {
            let retry = Retry { rejects: &rejects, state: &self.state, id, engine, progress, running: None };
            self.state.unfinished_retry(id)?.map_or(Ok(()), |token| retry.send(found, &token, &mut late))?;
            earlier.push((retry.lacking()?, retry));
        }
        let (mut report, attempt) = execute();
        let retried = earlier.iter().filter(|_| attempt.is_some()).try_for_each(|(earlier, retry)| {
            let (mut ids, token) = (retry.lacking()?, id::random()?);
            ids.retain(|id| earlier.binary_search(id).is_ok());
            self.state.mark_retry(&ids, Some(&token))?;
            retry.send(found, &token, &mut late)
        });
        match retried {
            Ok(()) if attempt.is_some() => add(&mut report, late),
            Ok(()) => {}
            Err(error) => (report.status, report.error) = (Status::of(&error), Some(error)),
        }
        Ok((report, attempt))
    }
}
