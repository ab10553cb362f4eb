//! Runs a step that keeps records: opens them, reads the source into them, and pumps their outboxes on.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use transship_connectors::Connection;
use transship_core::{Error, Message, Mode, Notice, Result, StreamName, WholeRows, id};

use super::intake::{Inlet, Intake};
use super::keeper::Keeper;
use super::kept::{self, Kept, Survey};
use super::listen::Listener;
use super::outbox::{Outboxes, Running};
use super::rules::Field;
use crate::run::{Membership, Run};
use crate::{Engine, Report, Status, Step, StreamOptions, StreamReport, endless};

/// Waits for a command that has the records open.
fn open(run: &Run, membership: &Membership, kept: Kept, memory: u64) -> Result<(Running, File)> {
    let state = run.home.state_or_new()?;
    let place = state.records_of(&kept.name)?;
    let reserved = place.reserve(&kept.name)?;
    loop {
        if let Some(records) = place.try_open(memory)? {
            let keeper = Keeper::new(records, &state, &kept)?;
            return Ok((Running::new(kept, keeper, membership.clone(), run.step.drain), reserved));
        }
        run.progress.check()?;
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Ends the threads beside the pump, however that ends.
struct Closing<'a>(&'a AtomicBool);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// The rejects of one stream, which take the place of the source.
pub struct Retried<'a> {
    pub stream: &'a str,
    pub batches: &'a mut dyn Iterator<Item = Result<Vec<Message>>>,
}

pub fn run(engine: &Engine, run: &mut Run, membership: Option<Membership>, retried: Option<Retried>) -> Result<String> {
    let step = run.step;
    step.validate()?;
    let membership = membership.filter(|membership| !membership.pipeline.is_empty()).ok_or_else(|| {
        Error::usage("`records` is for a step of a pipeline").hint("start from `transship init corrections`")
    })?;
    if step.approve || step.sample.is_some() {
        return Err(Error::usage("`records` goes with neither `approve` nor `sample`").hint("use them in a later step"));
    }
    let (takes_messages, abilities) = run.destination().map(|(own, to)| (own.outlet().is_some(), to.abilities))?;
    let survey = kept::survey(step, run.context)?;
    let open = |kept: &Kept| open(run, &membership, kept.clone(), run.memory / survey.kept.len() as u64);
    let (running, _reserved): (Vec<_>, Vec<_>) = survey.kept.iter().map(open).collect::<Result<_>>()?;
    let source = if retried.is_none() { endless::broker(run)? } else { None };
    let membership = Membership { finished: None, ..membership };
    let keeping = &Keeping { engine, run: &*run, membership: &membership, survey: &survey, running: &running };
    let (mut reports, is_closed) = (Vec::new(), AtomicBool::new(false));
    let attempt = std::thread::scope(|scope| {
        let (_closing, is_closed) = (Closing(&is_closed), || is_closed.load(SeqCst));
        for running in &running {
            let retry = |stream: &str, messages: &[Message]| keeping.take_again(stream, messages);
            scope.spawn(move || running.watch(|| running.keeper.serve(is_closed, &retry)));
            let Some(source) = source.as_deref() else { continue };
            let commands = running.kept.records.commands.iter().map(|queue| (StreamName::plain(queue), true));
            for (queue, takes_commands) in commands.chain([(running.kept.stream.name.clone(), false)]) {
                let listener = keeping.listener(running, takes_commands);
                running.open_queues.fetch_add(1, SeqCst);
                scope.spawn(move || {
                    running.watch(|| {
                        listener.listen(source, queue, || is_closed() || listener.run.progress.check().is_err())
                    });
                    running.open_queues.fetch_sub(1, SeqCst);
                    running.keeper.ring();
                });
            }
        }
        match retried {
            Some(Retried { stream, mut batches }) => {
                (&mut batches).try_for_each(|messages| keeping.take_again(stream, &messages?).map(drop))?
            }
            None if source.is_none() => keeping.read_source(&mut reports)?,
            None => {}
        }
        let others = Vec::from_iter(survey.others.iter().map(|(name, _)| name.clone()));
        let outboxes = Outboxes {
            running: &running,
            others: source.as_deref().filter(|_| !others.is_empty()).map(|source| (source, others)),
            holds_rows: !takes_messages && abilities.stages_unseen && !abilities.keeps_ledger,
            takes_messages,
            ends: source.is_none() || step.drain,
            infers_types: !step.from.is_endless(),
        };
        keeping.send(&outboxes, !takes_messages && abilities.stages_unseen, &mut reports)
    });
    sum_up(&mut run.report, reports, &running);
    attempt
}

struct Keeping<'a> {
    engine: &'a Engine,
    run: &'a Run<'a>,
    membership: &'a Membership,
    survey: &'a Survey,
    running: &'a [Running],
}

fn noted((mut report, attempt): (Report, Option<String>), reports: &mut Vec<Report>) -> Result<String> {
    let error = report.error.take();
    reports.push(report);
    attempt.ok_or_else(|| error.unwrap_or_else(Error::cancelled))
}

impl<'a> Keeping<'a> {
    fn listener(&self, running: &'a Running, takes_commands: bool) -> Listener<'a> {
        Listener { run: self.run, membership: self.membership, running, takes_commands }
    }

    /// A record that was rejected as it left leaves again as it is now, since a fix may have come meanwhile.
    /// Gives how many are set aside anew.
    fn take_again(&self, stream: &str, messages: &[Message]) -> Result<u64> {
        let running = self.running.iter().find(|running| running.kept.has_rejects_as(stream));
        let running @ Running { kept, keeper, rejected, .. } =
            running.ok_or_else(|| Error::usage(format!("the step no longer has {stream:?}")))?;
        if stream != kept.name {
            return self.listener(running, stream == kept.commands_name()).take(messages, None);
        }
        let (mut strays, why) = (Vec::new(), "no record has its key; reprocess its record, or discard it");
        keeper.transact(true, |batch| {
            for message in messages {
                let is_stray = !batch.send_again(message)?;
                strays.extend(is_stray.then(|| Message { fault: Some(Error::data(why)), ..message.clone() }));
            }
            endless::set_aside(self.run, &running.rejects_as(kept.name.clone()), &strays)
        })?;
        rejected.fetch_add(strays.len() as u64, SeqCst);
        Ok(strays.len() as u64)
    }

    fn with_streams(&self, streams: Vec<(String, StreamOptions)>) -> Step {
        Step { streams, options: StreamOptions::default(), ..self.run.step.clone() }
    }

    fn execute(&self, step: &Step, reports: &mut Vec<Report>) -> Result<()> {
        if step.streams.is_empty() {
            return Ok(());
        }
        self.run.progress.reset();
        noted(self.engine.execute(step, Some(self.membership.clone()), self.run.home, self.run.progress), reports)
            .map(drop)
    }

    /// How one stream of a source that ends is read into the records.
    fn inlet(
        &self,
        Running { kept, keeper, unchanged, .. }: &Running,
        commands: Option<&String>,
    ) -> ((String, StreamOptions), Inlet) {
        let StreamOptions { query, cursor, lookback, new_files, replication_method, replication_key, on_error, .. } =
            kept.options.clone();
        let name = if commands.is_some() { kept.commands_name() } else { kept.scrapes_name() };
        let mut options =
            StreamOptions { rename: Some(name.clone()), on_error, allow_empty: true, ..Default::default() };
        if commands.is_none() {
            options =
                StreamOptions { query, cursor, lookback, new_files, replication_method, replication_key, ..options };
        }
        options.whole_rows = if options.cursor.is_some() { WholeRows::Beside } else { WholeRows::Alone };
        // A full read brings all earlier rejects again, as it does where it replaces.
        let is_whole = !options.is_incremental() && self.run.step.from.tap.is_none();
        options.mode = Some(if is_whole { Mode::Replace } else { Mode::Append });
        let revision =
            Some(&kept.stream.revision).filter(|revision| is_whole && commands.is_none() && !revision.is_empty());
        let revision =
            revision.map(|revision| id::digest(&format!("{revision} {:?} {:?}", keeper.rules, self.run.step.from)));
        let inlet = Inlet {
            name,
            keeper: keeper.clone(),
            takes_commands: commands.is_some(),
            revision,
            unchanged: unchanged.clone(),
        };
        ((commands.cloned().unwrap_or_else(|| kept.stream.name.to_string()), options), inlet)
    }

    /// Its other streams, its scrapes and then its commands. A tap is run only once for the last two.
    fn read_source(&self, reports: &mut Vec<Report>) -> Result<()> {
        self.execute(&self.with_streams(self.survey.others.clone()), reports)?;
        let mut passes = [self.running.iter().map(|running| self.inlet(running, None)).collect(), Vec::new()];
        for running in self.running {
            match &running.kept.records.commands {
                Some(name) if self.survey.absent.contains(name) => {
                    let notices = vec![Notice::note(format!("the source has no stream {name:?}, and so no commands"))];
                    reports.push(Report { notices, is_untouched: true, ..Report::default() });
                }
                Some(name) => {
                    passes[if self.run.step.from.tap.is_some() { 0 } else { 1 }].push(self.inlet(running, Some(name)))
                }
                None => {}
            }
        }
        passes.into_iter().try_for_each(|pass: Vec<_>| {
            let (streams, inlets): (_, Vec<Inlet>) = pass.into_iter().unzip();
            let (intake, to) = (Some(Intake(Arc::from(inlets))), Connection::default());
            self.execute(&Step { intake, to, format: None, mappings: None, ..self.with_streams(streams) }, reports)
        })
    }

    fn send(&self, outboxes: &Outboxes, takes_rows: bool, reports: &mut Vec<Report>) -> Result<String> {
        let leaving = |Running { kept, keeper, .. }: &Running| {
            let mut options = StreamOptions {
                records: Default::default(),
                query: None,
                cursor: None,
                lookback: None,
                new_files: false,
                replication_method: None,
                replication_key: None,
                ..kept.options.clone()
            };
            match options.mode {
                Some(Mode::Append) if takes_rows => options.key.clear(),
                _ if outboxes.takes_messages && keeper.rules.key.iter().any(Field::is_nested) => options.key.clear(),
                _ if options.key.is_empty() => {
                    options.key.extend(keeper.rules.key.iter().map(|field| field.name.clone()))
                }
                _ => {}
            }
            (kept.stream.name.to_string(), options)
        };
        let others = self.survey.others.iter().filter(|_| outboxes.others.is_some()).cloned();
        let step = Step {
            drain: outboxes.ends,
            ..self.with_streams(others.chain(self.running.iter().map(leaving)).collect())
        };
        self.run.progress.reset();
        let pump = |run: &mut Run| endless::pump(run, Some(self.membership.clone()), outboxes);
        let attempt = noted(self.engine.with_run(&step, self.run.home, self.run.progress, pump), reports)?;
        // Only a queue is done when it is stopped.
        if self.run.step.from.is_endless() { Ok(attempt) } else { self.run.progress.check().map(|()| attempt) }
    }
}

/// One entry for each stream: the scrapes that were read, and the records that left.
fn sum_up(report: &mut Report, parts: Vec<Report>, running: &[Running]) {
    for part in parts {
        report.status = if part.status == Status::Flagged { part.status } else { report.status };
        report.is_untouched &= part.is_untouched;
        report.streams.extend(part.streams);
        report.notices.extend(part.notices);
    }
    for Running { kept, read, unchanged, rejected, .. } in running {
        let mut take = |name: String| {
            let at = report.streams.iter().position(|stream| stream.name == name);
            at.map(|at| report.streams.remove(at)).unwrap_or_default()
        };
        let [scrapes, commands, sent] = [kept.scrapes_name(), kept.commands_name(), kept.name.clone()].map(&mut take);
        let set_aside = rejected.load(SeqCst);
        report.streams.push(StreamReport {
            name: kept.name.clone(),
            read: read.load(SeqCst) + scrapes.read,
            unchanged: unchanged.load(SeqCst) + sent.unchanged,
            rejected: set_aside + scrapes.rejected + commands.rejected + sent.rejected,
            bytes: scrapes.bytes,
            source_seconds: scrapes.source_seconds + scrapes.destination_seconds,
            ..sent
        });
        if set_aside > 0 {
            let warning = format!("scrapes or commands are set aside ({set_aside}); `transship rejects list` says why");
            report.notices.push(Notice::warning(warning));
            report.status = Status::Flagged;
        }
    }
}
