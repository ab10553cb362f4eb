//! One stream's commits: its messages are screened, shaped and written, and the bad ones are set aside whole.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use indexmap::IndexSet;
use parking_lot::Mutex;
use transship_connectors::Context;
use transship_connectors::http::Span;
use transship_connectors::singer::program::LogLine;
use transship_core::{
    ColumnType, Destination, Error, Kind, Message, Mode, Nested, Outlet, Place, Position, Result, id,
};
use transship_sql::ORIGIN_COLUMN;
use transship_store::{StreamId, StreamRecord};
use transship_transform::nested::Nesting;

use super::batch::Batch;
use super::collector::{Collector, Made};
use super::progress::Reached;
use super::screen::screen;
use super::tracer::{self, End, Tracer};
use super::unit::Unit;
use crate::claim::Purpose;
use crate::job::Job;
use crate::rejects::Reject;
use crate::run::{Membership, Run, Staging};
use crate::sources::{Delivered, Sources};
use crate::{Progress, Report, Step, StreamOptions, StreamReport, choose};

/// How long a broker may be away.
pub fn patience(step: &Step) -> Option<Span> {
    (!step.drain).then_some(Span(Duration::MAX))
}

pub fn place(stream: &str, message: &Message) -> Place {
    Place::source(format!("{stream}, message {}", transship_core::excerpt(message.envelope.id.as_bytes())))
}

/// A destination that stays open. Its streams take turns, since a database may have one lock for all.
pub struct Sink {
    destination: Box<dyn Destination>,
    to: Delivered,
    turn: Mutex<()>,
}

impl Sink {
    pub fn open(run: &mut Run) -> Result<Arc<Self>> {
        let (destination, to) = run.destination()?;
        if !to.abilities.stages_unseen && destination.outlet().is_none() && run.step.to.target.is_none() {
            return Err(Error::usage("messages go to a pipe only as JSON Lines, since they have no end")
                .hint("leave `--format` out, or write to a file or a folder"));
        }
        Ok(Arc::new(Self { destination, to, turn: Mutex::default() }))
    }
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
    pub fn new(
        run: &'a Run<'a>,
        unit: Unit,
        shared: &Arc<Sink>,
        of: &Membership,
        halt: &Arc<AtomicBool>,
    ) -> Result<Self> {
        let mut context = run.context.clone();
        context.programs.stop = halt.clone();
        let entry = StreamReport { name: unit.name.to_string(), ..StreamReport::default() };
        let mut landing = Self {
            run,
            sink: shared.clone(),
            context,
            progress: Progress { stop: halt.clone(), log: run.progress.log.clone(), ..Progress::default() },
            membership: Membership { finished: None, ..of.clone() },
            id: StreamId::default(),
            memory: None,
            reached: Reached::default(),
            relies_on_position: false,
            infers_types: false,
            added: IndexSet::new(),
            rejects: Default::default(),
            tag: None,
            has_shaped: false,
            report: Report { streams: vec![entry], is_untouched: true, ..Report::default() },
            unit,
        };
        // A queue that is full must hold up no other.
        if run.step.to.is_endless() {
            let mut step = run.step.clone();
            step.to.timeout = step.to.timeout.or(patience(run.step));
            landing.sink = Sink::open(&mut landing.part(&step))?;
        }
        landing.id = landing.with_job(|_, claim, _| Ok(claim.stream))?;
        Ok(landing)
    }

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
            step,
            context: &self.context,
            progress: &self.progress,
            report,
            attached: Default::default(),
            ..*self.run
        }
    }

    /// Hands `look` the stream as a commit would choose and claim it.
    fn with_job<T>(&self, look: impl FnOnce(choose::Chosen, crate::claim::Claim, &Run) -> Result<T>) -> Result<T> {
        let step = self.step(StreamOptions { portion: Some(Default::default()), ..self.unit.options.clone() });
        let (run, listing) = (self.part(&step), Batch::listing(vec![self.unit.source.clone()]));
        let mut chosen = choose::streams(&step, &Sources::new(&step, run.context, Some(Box::new(listing)))?)?;
        choose::check(&step, &chosen, &self.sink.to.abilities)?;
        let chosen = chosen.pop().ok_or_else(|| Error::system("the stream is gone"))?;
        let claim = run.claim(&chosen, Some(&self.membership), Purpose::Step)?;
        look(chosen, claim, &run)
    }

    /// Finds the position, and refuses what the first commit would.
    pub fn begin(&mut self) -> Result<()> {
        let Sink { destination, to, .. } = &*self.sink;
        (self.reached, self.memory) = self.with_job(|chosen, claim, run| {
            let reset = claim.remembered.as_ref().map_or(0, |record| record.reset);
            let memory = format!("message positions 1 {} {} {} {reset}", claim.owner, claim.place, chosen.name);
            // A copy to a pipe prints all that its source still has.
            let memory =
                Some(memory).filter(|_| !(run.step.to.url.expose() == "-" && self.membership.pipeline.is_empty()));
            if let Some(outlet) = destination.outlet() {
                return outlet.send(&chosen.name, &[]).map(|()| (Reached::of(None, reset), memory));
            }
            let job = Job::open(chosen, claim, &**destination)?;
            destination.abandon(&job.target, &job.opened.fence);
            run.refuse_others_rows(to, &job)?;
            if job.target.mode == Some(Mode::Replace) {
                return Err(Error::usage(format!("{} has rows that did not come from these messages", run.report.to))
                    .hint("say what is to happen with `--mode append` or `--mode merge`"));
            }
            Ok((Reached::of(job.bookmark(), reset), memory))
        })?;
        if let Some(memory) = self.memory.as_ref().filter(|_| self.reached.number == 0) {
            self.reached.position = self.context.programs.recall(memory)?.flatten();
        }
        // So that `state show` and `state reset` know it.
        if let Some(state) = self.run.home.state.as_ref().filter(|_| !self.id.pipeline.is_empty())
            && let record @ StreamRecord { position: None, .. } = state.stream(&self.id)?.unwrap_or_default()
        {
            let (position, appends) = (Some("new messages".to_owned()), self.unit.options.key.is_empty());
            state.record_streams(&[(self.id.clone(), StreamRecord { position, appends, ..record }, Vec::new())])?;
        }
        Ok(())
    }

    /// Takes what the subscription says of itself.
    pub fn declare(&mut self, types: Vec<(String, ColumnType)>, relies_on_position: bool) {
        self.relies_on_position = relies_on_position;
        let is_json = self.sink.to.abilities.nested == Nested::Json && self.unit.is_plain();
        for (name, kind) in types.into_iter().filter(|_| !is_json) {
            let rule = &mut self.unit.options.columns.entry(name).or_default().0;
            rule.kind = rule.declared().or(Some(kind));
        }
        if !self.drains() && self.run.step.from.is_endless() {
            self.tell("waiting for messages; Ctrl-C stops, and `--drain` takes only those that are there");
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

    fn refuse(&mut self, message: &Message) -> Result<()> {
        let stream = self.unit.source.name.to_string();
        match &message.fault {
            Some(error) if !self.unit.options.rejects() => Err(error
                .clone()
                .at(place(&stream, message))
                .hint("it stays where it is; without `on_error: stop`, it is set aside")),
            _ => {
                self.rejects.0.push(Reject::of_message(message, &stream, self.run.step));
                Ok(())
            }
        }
    }

    /// Before the commit, so that no crash loses a message.
    fn keep_rejects(&mut self) -> Result<()> {
        let (rejects, kept) = &mut self.rejects;
        if rejects.len() > *kept {
            let tag = self.tag.take().map_or_else(|| self.reached.tag(), Ok)?;
            super::keep(self.run, (&self.id, self.tag.insert(tag)), rejects)?;
            *kept = rejects.len();
        }
        Ok(())
    }

    fn count_rejects(&mut self) {
        let count = std::mem::take(&mut self.rejects).0.len() as u64;
        let own = &mut self.report.streams[0];
        let is_news = count > 0 && own.rejected.checked_ilog10() != (own.rejected + count).checked_ilog10();
        (own.read, own.rejected, self.tag) = (own.read + count, own.rejected + count, None);
        if is_news && !self.drains() && self.reached.retry.is_none() {
            self.tell(&format!(
                "{} set aside so far; `transship rejects list` says why",
                self.report.streams[0].rejected
            ));
        }
    }

    /// Where an error names no message, halves are committed by themselves, until the one at fault stands alone.
    fn commit_in_pieces(&mut self, mut messages: Vec<&Message>, position: Option<&Position>) -> Result<()> {
        loop {
            let (error, may_be_its_own) = match self.commit(&messages, position) {
                Ok(()) => return Ok(()),
                Err(Hitch::Bad(mut bad)) => {
                    for (number, message) in std::mem::take(&mut messages).into_iter().enumerate() {
                        match bad.remove(&number) {
                            Some(error) => self.refuse(&Message { fault: Some(error), ..message.clone() })?,
                            None => messages.push(message),
                        }
                    }
                    continue;
                }
                Err(Hitch::Staging(error)) if error.lacked().is_some() => {
                    let column = self.unit.source_name(error.lacked().unwrap_or_default()).to_owned();
                    if self.added.contains(&column) || messages.is_empty() {
                        return Err(error);
                    }
                    self.tell(&format!(
                        "some messages have no {column:?}, which the step names; it is taken as null there"
                    ));
                    self.added.insert(column);
                    continue;
                }
                // A query that suits other messages may not suit the types of this one.
                Err(Hitch::Staging(error)) if error.kind() == Kind::Usage => {
                    (error, !self.unit.is_plain() && (self.has_shaped || messages.len() > 1))
                }
                Err(Hitch::Staging(error) | Hitch::Landing(error)) => {
                    let is_about_rows = matches!(error.kind(), Kind::Data | Kind::Unfit);
                    (error, is_about_rows)
                }
            };
            match messages[..] {
                [_, _, ..] if may_be_its_own && self.unit.options.rejects() => {
                    let later = messages.split_off(messages.len() / 2);
                    self.commit_in_pieces(messages, self.reached.position.clone().as_ref())?;
                    messages = later;
                }
                [only] if may_be_its_own && self.unit.options.rejects() => {
                    self.refuse(&Message { fault: Some(error), ..only.clone() })?;
                    messages.clear();
                }
                _ => return Err(error),
            }
        }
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
            options = StreamOptions { rename, mode, key, columns, on_error, ..StreamOptions::default() };
            let abilities = &self.sink.to.abilities;
            if !messages.is_empty() && abilities.stages_unseen && !abilities.keeps_ledger && mode != Some(Mode::Append)
            {
                let kept = self.unit.key().into_iter().chain(partition_by.clone());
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
        if self.unit.is_plain() || messages.first().is_none_or(|first| first.is_tombstone) {
            let copies = messages.iter().map(|message| (*message).clone()).enumerate().collect();
            return Ok(Made::from([(self.unit.name.clone(), copies)]));
        }
        let step = self.step(self.options(messages, End::Kept, None).map_err(Hitch::Staging)?);
        let batch = Batch::new(&self.unit, messages, &self.added, false).map_err(Hitch::Staging)?;
        let (collector, columns) = (Collector::new(&self.sink.to.abilities), batch.columns.clone());
        self.stage(&mut self.part(&step), &collector, batch)?;
        self.has_shaped = true;
        collector.messages(&self.unit, messages, &columns).map_err(Hitch::Staging)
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
        {
            let example = transship_core::set_flag(format!("columns.{first}"), "text");
            self.tell(&format!(
                "kept as JSON, since no type is declared as with {example}: {}",
                transship_core::names::listed(names)
            ));
        }
    }
}
