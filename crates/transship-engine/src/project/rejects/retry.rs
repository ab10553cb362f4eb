//! One stream's retry.

use indexmap::IndexMap;
use transship_core::{Mode, Notice, Result, Source, Spooled, Stream, StreamName, id};
use transship_store::{State, StreamId};
use transship_transform::nested::Nesting;

use super::Rejects;
use crate::checks::Check;
use crate::project::Project;
use crate::project::resolve::Found;
use crate::rejects::lines::Lines;
use crate::rejects::{Held, Reject, Shape, Shaped};
use crate::run::{Membership, Run};
use crate::settings::Scope;
use crate::{Engine, OnError, Progress, Report, Status, Step, StreamOptions, records};

const RETRIED_AT_ONCE: usize = 1000;

pub(super) struct Retry<'a> {
    pub rejects: &'a Rejects<'a>,
    pub state: &'a State,
    pub id: &'a StreamId,
    pub engine: &'a Engine,
    pub progress: &'a Progress,
    /// Its project, if its pipeline is running.
    pub running: Option<&'a Project>,
}

impl Retry<'_> {
    /// The rows are marked before they are sent and forgotten after, so that an interrupted retry finishes first.
    pub fn run(&self, only: Option<&[i64]>, scope: &mut Scope, report: &mut Report) -> Result<()> {
        // Rows that an API refused are shaped already, and the others are not.
        let (mut ids, mut unread, mut call) = ([Vec::new(), Vec::new()], 0, None);
        self.rejects.each(self.id, (None, u32::MAX), |kept, reject| {
            let is_meant = reject.waits || only.is_none_or(|only| only.binary_search(&kept.id).is_ok());
            match is_meant.then(|| reject.to_retry()).transpose()? {
                Some(Some(_)) => ids[usize::from(reject.shape.shaped.is_some())].push(kept.id),
                Some(None) => unread += 1,
                None => {}
            }
            call = reject.shape.call;
            Ok(())
        })?;
        let found = self.rejects.origin(self.id, call.as_deref(), scope)?;
        if found.step.approve {
            self.engine.answer(&found.step, &self.rejects.home, self.progress, |run| {
                run.require_approved_place(&found.owner, &found.name)
            })?;
        }
        if unread > 0 {
            report.status = Status::Flagged;
            let warning = format!("the values of {unread} of its rejects cannot be told apart; export and mend them");
            report.notices.push(Notice::warning(warning).about(&self.id.to_string()));
        }
        self.state.unfinished_retry(self.id)?.map_or(Ok(()), |token| self.send(&found, &token, report))?;
        ids.iter().try_for_each(|ids| {
            let token = id::random()?;
            self.state.mark_retry(ids, Some(&token))?;
            self.send(&found, &token, report)
        })
    }

    pub fn send(&self, found: &Found, token: &str, report: &mut Report) -> Result<()> {
        let (mut lines, mut ids, mut shape) =
            (Spooled::new((self.rejects.home.context(1).spools)()), Vec::new(), Shape::default());
        let mut are_messages = false;
        self.rejects.each(self.id, (Some(token), u32::MAX), |kept, reject| {
            are_messages |= reject.is_message();
            if !are_messages {
                lines.push(reject.to_retry()?.unwrap_or_default().as_bytes())?;
            }
            ids.push(kept.id);
            shape = reject.shape;
            Ok(())
        })?;
        if ids.is_empty() {
            return Ok(());
        }
        let membership = Membership {
            pipeline: found.pipeline.clone(),
            step: found.name.clone(),
            owner: found.owner.clone(),
            setting: token.to_owned(),
            finished: None,
        };
        let message = |id: &i64| self.state.reject(*id)?.map(|kept| Reject::of(&kept)?.to_message()).transpose();
        let mut batches =
            ids.chunks(RETRIED_AT_ONCE).map(|ids| ids.iter().filter_map(|id| message(id).transpose()).collect());
        let sent = if let Some(project) = self.running {
            project.retry_while_running(&self.id.stream, batches)
        } else if found.step.keeps_rejects_of(&self.id.stream) {
            let retried = Some(records::Retried { stream: &self.id.stream, batches: &mut batches });
            let send = |run: &mut Run| records::run(self.engine, run, Some(membership), retried);
            Ok(self.engine.with_run(&found.step, &self.rejects.home, self.progress, send).0)
        } else if are_messages {
            let (step, of) = (Step { drain: true, ..found.step.clone() }, (&membership, self.id.stream.as_str()));
            Ok(self
                .engine
                .with_run(&step, &self.rejects.home, self.progress, |run| crate::endless::retry(run, of, batches))
                .0)
        } else {
            self.step(&found.step, &shape).map(|(step, stream)| {
                let json = shape.columns.iter().filter(|(_, held)| **held == Held::Json);
                let rows: Box<dyn Source> =
                    Box::new(Lines::new(stream, lines, json.map(|(name, _)| name.clone()).collect()));
                self.engine
                    .with_run(&step, &self.rejects.home, self.progress, |run| run.execute(Some(membership), Some(rows)))
                    .0
            })
        };
        let sent = sent.unwrap_or_else(Report::failed);
        match (&sent.error, sent.is_untouched) {
            (None, _) => self.state.finish_retry(self.id, token)?,
            (Some(_), true) => self.state.mark_retry(&ids, None)?,
            (Some(_), false) => {}
        }
        report.absorb(&found.name, sent)
    }

    /// The step as it is for this stream's rows after the source and its SQL, and the stream that they stand for.
    fn step(&self, step: &Step, shape: &Shape) -> Result<(Step, Stream)> {
        let (report, own) = self.engine.with_run(step, &self.rejects.home, self.progress, |run| {
            // What was piped in is gone.
            if step.from.url.expose() == "-" {
                return Ok(None);
            }
            let sources = crate::sources::Sources::new(step, run.context, None)?;
            let chosen = crate::choose::streams(step, &sources)?
                .into_iter()
                .find(|chosen| chosen.name.to_string() == self.id.stream);
            let merges = |own: &crate::choose::Chosen| {
                step.from.tap.is_some() && !own.options.key_of(&own.stream, |_| false).is_empty()
            };
            Ok(chosen.map(|own| (own.options.clone(), own.mode().or(merges(&own).then_some(Mode::Merge)), own.stream)))
        });
        let named = |(name, own): &&(String, StreamOptions)| *own.rename.as_ref().unwrap_or(name) == self.id.stream;
        // The files may be gone by now, and they have no keys to tell of.
        let (mut options, mode, mut stream) = match (own.flatten(), report.error) {
            (Some(own), _) => own,
            (None, Some(error)) if error.kind() != transship_core::Kind::Usage => return Err(error),
            (None, _) => {
                let options = step.streams.iter().find(named).map_or(&step.options, |(_, own)| own).clone();
                let merges = options.is_incremental() && !options.key.is_empty();
                let mode = options.mode.or(merges.then_some(Mode::Merge));
                (options, mode, Stream::new(StreamName::dotted(&self.id.stream), 0))
            }
        };
        options.columns.retain(|name, _| !shape.ruled.contains(name));
        options.select.retain(|_| !shape.selected);
        // With SQL, the rejects are rows of its result.
        let has_files = options.makes_rows() || shape.shaped.is_some();
        if let Some(Shaped { key, refs }) = shape.shaped.clone() {
            // The ledger knows which parents are there.
            options
                .checks
                .retain(|check| options.nested == Nesting::Keep && !matches!(Check::parse(check), Check::NoOrphans(_)));
            options = StreamOptions { key, checks: options.checks, ..StreamOptions::default() };
            stream = Stream { refs, ..Stream::new(StreamName::dotted(&self.id.stream), 0) };
        }
        let mode = Some(mode.filter(|mode| *mode == Mode::Merge).unwrap_or(Mode::Append));
        let options = StreamOptions {
            mode,
            attachments: if has_files { IndexMap::new() } else { options.attachments.clone() },
            sql: None,
            command: None,
            query: None,
            cursor: None,
            new_files: false,
            on_error: Some(OnError::Reject),
            ..options
        };
        let mut from = step.from.clone();
        from.streams.values_mut().filter(|_| has_files).for_each(|endpoint| endpoint.attachments.clear());
        Ok((
            Step { from, streams: Vec::new(), options, sample: None, approve: false, ..step.clone() },
            Stream { revision: String::new(), only_by_name: false, ..stream },
        ))
    }
}
