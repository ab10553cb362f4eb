//! One stream's commits: its messages are screened, shaped and written, and the bad ones are set aside whole.

mod refusal;
mod start;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use indexmap::IndexSet;
use parking_lot::Mutex;
use transship_connectors::Context;
use transship_connectors::http::Span;
use transship_connectors::singer::program::LogLine;
use transship_core::{Destination, Error, Message, Mode, Nested, Outlet, Place, Position, Result, id};
use transship_sql::ORIGIN_COLUMN;
use transship_store::StreamId;
use transship_transform::nested::Nesting;

use super::batch::Batch;
use super::collector::{Collector, Made};
use super::progress::Reached;
use super::screen::screen;
use super::sink::Sink;
use super::tracer::{self, End, Tracer};
use super::unit::Unit;
use crate::rejects::Reject;
use crate::run::{Membership, Run, Staging};
use crate::{Progress, Report, Step, StreamOptions, StreamReport};

/// How long a broker may be away.
pub fn patience(step: &Step) -> Option<Span> {
    (!step.drain).then_some(Span(Duration::MAX))
}

pub fn place(stream: &str, message: &Message) -> Place {
    Place::source(format!("{stream}, message {}", transship_core::excerpt(message.envelope.id.as_bytes())))
}

/// Why messages were not committed.
enum Hitch {
    /// By their numbers, those that must be left out.
    Bad(BTreeMap<usize, Error>),
    Staging(Error),
    Landing(Error),
}

pub struct Landing<'a> {
    run: &'a Run<'a>,
    pub unit: Unit,
    sink: Arc<Sink>,
    /// Each is that of one commit, whose failure must not end the others.
    context: Context,
    progress: Progress,
    membership: Membership,
    id: StreamId,
    /// The name under which the state keeps the position, where the destination cannot.
    memory: Option<String>,
    pub reached: Reached,
    relies_on_position: bool,
    pub infers_types: bool,
    /// The columns that options name, and that some messages have lacked.
    added: IndexSet<String>,
    /// Those since the last commit, and how many of them are kept already.
    rejects: (Vec<Reject>, usize),
    tag: Option<String>,
    has_shaped: bool,
    pub report: Report,
}

impl<'a> Landing<'a> {
    fn outlet(&self) -> Option<&dyn Outlet> {
        self.sink.destination.outlet()
    }

    pub fn drains(&self) -> bool {
        self.run.step.drain
    }

    pub fn is_costly(&self) -> bool {
        self.outlet().is_none() && !self.drains()
    }

    pub fn most_messages(&self) -> usize {
        match self.outlet() {
            Some(_) => 2048,
            None if self.sink.to.abilities.keeps_ledger => 500,
            None => 16_384,
        }
    }

    fn tell(&self, message: &str) {
        let program = &self.unit.source.name.to_string();
        self.progress.log.iter().for_each(|log| log(&LogLine { program, message, metric: None }));
    }

    /// The step of one commit.
    fn step(&self, options: StreamOptions) -> Step {
        let streams = vec![(self.unit.rule.clone(), options)];
        Step { streams, options: StreamOptions::default(), sample: None, approve: false, ..self.run.step.clone() }
    }

    fn part<'s>(&'s self, step: &'s Step) -> Run<'s> {
        self.progress.failed.store(false, Relaxed);
        let Report { from, to, .. } = &self.run.report;
        let report = Report { from: from.clone(), to: to.clone(), is_untouched: true, ..Report::default() };
        Run {
            dealer: None,
            step,
            context: &self.context,
            progress: &self.progress,
            report,
            attached: Default::default(),
            ..*self.run
        }
    }

    /// When it returns, each message is committed or set aside.
    pub fn take(&mut self, mut messages: Vec<Message>, position: Option<Position>) -> Result<()> {
        screen(&mut messages, &self.unit);
        (self.tag, self.report.is_untouched) = (None, false);
        messages.iter().filter(|message| message.fault.is_some()).try_for_each(|message| self.refuse(message))?;
        let good: Vec<&Message> = messages.iter().filter(|message| message.fault.is_none()).collect();
        self.commit_in_pieces(good, position.as_ref())?;
        self.run.progress.rows.fetch_add(messages.len() as u64, Relaxed);
        Ok(())
    }

    /// A position that no longer lists messages as in doubt keeps the next run from taking their likes for them.
    pub fn end(&mut self, position: Option<Position>) -> Result<()> {
        if self.reached.number == 0 || self.relies_on_position || position == self.reached.position {
            return Ok(());
        }
        self.progress.stop = Arc::default();
        self.commit_in_pieces(Vec::new(), position.as_ref())
    }

    fn commit(&mut self, messages: &[&Message], position: Option<&Position>) -> Result<(), Hitch> {
        let sink = self.sink.clone();
        let had_commit = self.reached.number > 0;
        match sink.destination.outlet() {
            Some(outlet) => self.send(outlet, messages)?,
            // There is no table yet to keep a position with.
            None if messages.is_empty() && !had_commit => self.keep_rejects().map_err(Hitch::Landing)?,
            None => self.write(&sink, messages, position)?,
        }
        self.count_rejects();
        if let Some(memory) = self.memory.as_ref().filter(|_| self.relies_on_position && !had_commit) {
            let is_in_destination = self.reached.number > 0;
            if !is_in_destination || self.reached.position.is_some() {
                self.context
                    .programs
                    .remember(memory, &position.filter(|_| !is_in_destination))
                    .map_err(Hitch::Landing)?;
            }
        }
        self.reached.position = position.cloned();
        Ok(())
    }

    fn options(&self, messages: &[&Message], end: End, position: Option<&Position>) -> Result<StreamOptions> {
        let mut options = self.unit.options.clone();
        if messages.first().is_none_or(|first| first.is_tombstone) {
            let StreamOptions { mode, key, columns, on_error, partition_by, nested, .. } = options;
            let rename = Some(self.unit.name.to_string()).filter(|name| *name != self.unit.rule).or(options.rename);
            options = StreamOptions { rename, mode, key, columns, on_error, ..StreamOptions::default() }
                .with_rules_of(&self.unit.options);
            let abilities = &self.sink.to.abilities;
            if !messages.is_empty() && abilities.stages_unseen && mode != Some(Mode::Append) {
                // An API may refuse it, and its reject must show what it is.
                let kept = self.unit.key().into_iter().chain(partition_by.clone()).filter(|_| !abilities.keeps_ledger);
                let select = kept.map(|name| self.unit.source_name(&name).to_owned()).collect();
                // A parent without lists empties its child tables.
                let nested = if nested == Nesting::Tables { nested } else { Nesting::Keep };
                options =
                    StreamOptions { removes: true, mode: Some(Mode::Merge), select, partition_by, nested, ..options };
            }
        }
        let digest = match self.reached.retry {
            Some(_) => {
                options.mode = options.mode.or(Some(if options.key.is_empty() { Mode::Append } else { Mode::Merge }));
                id::digest(&format!("{:?} {messages:?}", self.report.streams[0].read))
            }
            None => {
                options.portion =
                    Some(self.reached.portion(position, self.relies_on_position && self.is_kept_there())?);
                id::random()?
            }
        };
        if matches!(end, End::Kept) {
            options.mode = Some(Mode::Append);
            if options.nested == Nesting::Tables && !options.key.is_empty() {
                options.key.push(ORIGIN_COLUMN.to_owned());
            }
        }
        Ok(StreamOptions { tracer: Some(Tracer { digest, end }).filter(|_| !messages.is_empty()), ..options })
    }

    fn is_kept_there(&self) -> bool {
        self.outlet().is_none() && self.run.step.to.target.is_none()
    }

    /// Stages all the messages, or none.
    fn stage(&self, run: &mut Run, destination: &dyn Destination, mut batch: Batch) -> Result<Staging, Hitch> {
        if run.step.streams[0].1.sql.is_none() {
            batch.rename(&self.unit.rule);
        }
        let staging = run
            .stage_in((destination, &self.sink.to), Some(&self.membership), Some(Box::new(batch)))
            .map_err(Hitch::Staging)?;
        let mut bad = BTreeMap::new();
        for (_, ready) in &staging.ready {
            let numbered = |reject: Reject| {
                let error = Error::data(&reject.error).at(Place { column: reject.column.clone(), ..Place::default() });
                Ok((tracer::message_of(&reject).ok_or_else(|| error.clone())?, error))
            };
            let rejects = ready.outcome.set_aside.first(usize::MAX);
            match rejects.and_then(|rejects| rejects.into_iter().map(numbered).collect::<Result<Vec<_>>>()) {
                Ok(own) => bad.extend(own),
                Err(error) => {
                    staging.abandon(destination);
                    return Err(Hitch::Staging(error));
                }
            }
        }
        if bad.is_empty() {
            return Ok(staging);
        }
        staging.abandon(destination);
        Err(Hitch::Bad(bad))
    }

    fn shape(&mut self, messages: &[&Message]) -> Result<Made, Hitch> {
        let (has_rules, are_tombstones) =
            (self.unit.options.rules().is_some(), messages.iter().all(|own| own.is_tombstone));
        if self.unit.is_plain() || messages.is_empty() || (are_tombstones && !has_rules) {
            let copies = messages.iter().map(|message| (*message).clone()).enumerate().collect();
            return Ok(Made::from([(self.unit.name.clone(), copies)]));
        }
        let step = self.step(self.options(messages, End::Kept, None).map_err(Hitch::Staging)?);
        let batch = Batch::new(&self.unit, messages, &self.added, false).map_err(Hitch::Staging)?;
        let (collector, columns) = (Collector::new(&self.sink.to.abilities), batch.columns.clone());
        self.stage(&mut self.part(&step), &collector, batch)?;
        self.has_shaped |= !are_tombstones;
        let mut made = collector.messages(&self.unit, messages, &columns).map_err(Hitch::Staging)?;
        for (_, message) in made.values_mut().flatten().filter(|_| has_rules) {
            message.is_tombstone = are_tombstones;
            if let Some(custody) = step.custody.as_ref().filter(|_| self.unit.options.protect.is_some()) {
                message.envelope = custody.envelope(&message.envelope).map_err(Hitch::Staging)?;
            }
        }
        Ok(made)
    }

    fn send(&mut self, outlet: &dyn Outlet, messages: &[&Message]) -> Result<(), Hitch> {
        let (mut made, key, mut bad) = (self.shape(messages)?, self.unit.key(), BTreeMap::new());
        for (number, message) in made.values_mut().flatten() {
            bad.extend(outlet.seal(message, &key).err().map(|error| (*number, error)));
        }
        if !bad.is_empty() {
            return Err(Hitch::Bad(bad));
        }
        self.keep_rejects().map_err(Hitch::Landing)?;
        for (stream, sealed) in made.into_iter().filter(|(_, sealed)| !sealed.is_empty()) {
            let sealed: Vec<Message> = sealed.into_iter().map(|(_, message)| message).collect();
            outlet.send(&stream, &sealed).map_err(Hitch::Landing)?;
            let (count, bytes) = (sealed.len() as u64, sealed.iter().map(|message| message.body.len() as u64).sum());
            let sent = StreamReport {
                name: stream.to_string(),
                read: count,
                written: count,
                bytes,
                ..StreamReport::default()
            };
            self.report.add_commit(Report { streams: vec![sent], ..Report::default() }).map_err(Hitch::Landing)?;
        }
        Ok(())
    }

    fn write(&mut self, sink: &Sink, messages: &[&Message], position: Option<&Position>) -> Result<(), Hitch> {
        let (abilities, notes) = (&sink.to.abilities, Arc::<Mutex<_>>::default());
        let is_text = abilities.system == transship_formats::TEXT_SYSTEM && abilities.nested == Nested::Text;
        let is_text = is_text || (self.infers_types && abilities.nested != Nested::Json);
        let are_rows = messages.first().is_some_and(|first| !first.is_tombstone);
        let added = self.added.union(&self.reached.columns).filter(|_| are_rows).cloned();
        let partitions = self.unit.options.partition_by.iter().map(|name| self.unit.source_name(name).to_owned());
        let added = added.chain(partitions.filter(|_| !are_rows)).collect();
        let batch = Batch::new(&self.unit, messages, &added, is_text).map_err(Hitch::Staging)?;
        let known = self.reached.columns.len();
        if are_rows && !self.unit.options.key.is_empty() && abilities.nested != Nested::Json {
            self.reached.columns.extend(batch.columns.iter().cloned());
        }
        let end = if abilities.keeps_ledger { End::Noted(Arc::clone(&notes)) } else { End::Dropped };
        let step = self.step(self.options(messages, end, position).map_err(Hitch::Staging)?);
        let columns = self.reached.columns.split_off(known);
        let _turn = sink.turn.lock();
        self.keep_rejects().map_err(Hitch::Landing)?;
        let mut run = self.part(&step);
        let mut staging = self.stage(&mut run, &*sink.destination, batch)?;
        for (_, ready) in &mut staging.ready {
            let envelope = |(row, number): (String, usize)| Some((row, messages.get(number)?.envelope.clone()));
            ready.outcome.set_aside.envelopes = notes.lock().drain().filter_map(envelope).collect();
        }
        run.land(&*sink.destination, staging, Some(&self.membership)).map_err(Hitch::Landing)?;
        let report = run.report;
        if are_rows && !self.has_shaped && !self.infers_types && abilities.nested != Nested::Json {
            self.note_json(&report);
        }
        self.has_shaped |= are_rows;
        self.reached.columns.extend(columns);
        self.reached.number =
            step.streams[0].1.portion.as_ref().map_or(0, |portion| portion.bookmark.checkpoint.number);
        self.report.add_commit(report).map_err(Hitch::Landing)
    }

    fn note_json(&self, report: &Report) {
        let columns = report.streams.iter().take(1).flat_map(|stream| &stream.columns);
        let json = columns.filter(|(name, kind)| {
            *kind == "json" && !self.unit.options.columns.contains_key(self.unit.source_name(name))
        });
        if let names @ [first, ..] = &json.map(|(name, _)| name).collect::<Vec<_>>()[..]
            && self.reached.number == 0
            && self.sink.to.abilities.system != transship_formats::TEXT_SYSTEM
        {
            let example = transship_core::set_flag(format!("columns.{first}"), "text");
            self.tell(&format!(
                "kept as JSON, since no type is declared as with {example}: {}",
                transship_core::names::listed(names)
            ));
        }
    }
}
