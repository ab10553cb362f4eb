//! Takes a queue's messages into the records. Scrapes and commands have a thread each, so that neither starves.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use transship_core::{Endless, Kind, Message, Position, Result, Start, Stream, StreamName};
use transship_transform::patch::Json;

use super::command::{Command, Operation};
use super::keeper::from_note;
use super::outbox::Running;
use super::rules::Scrape;
use crate::OnError;
use crate::endless::{place, set_aside};
use crate::run::{Membership, Run};

const WAIT: Duration = Duration::from_millis(100);
/// The commands that come so soon have waited for the step.
const FIRST_WAIT: Duration = Duration::from_millis(40);
/// How long a backlog of scrapes may keep the first commands waiting.
const HEAD_START: Duration = Duration::from_millis(500);

pub struct Listener<'a> {
    pub run: &'a Run<'a>,
    pub membership: &'a Membership,
    pub running: &'a Running,
    pub takes_commands: bool,
}

enum Good<'a> {
    Scrape(Scrape<'a>),
    Command(Box<Command>),
}

impl Listener<'_> {
    fn read<'m>(&self, message: &'m Message) -> Result<Good<'m>> {
        let (keeper, body) =
            (&self.running.keeper, message.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&message.body));
        match &message.fault {
            Some(fault) => Err(fault.clone()),
            None if self.takes_commands => {
                let command = Command { headers: message.envelope.headers.clone(), ..Command::parse(body)? };
                keeper.checked(command).map(|own| Good::Command(own.into()))
            }
            None => Json::check(body).and_then(|()| keeper.rules.scrape(body, &message.envelope)).map(Good::Scrape),
        }
    }

    /// Sets the bad ones aside, and then commits the others with a note of the position. Gives how many were bad.
    pub fn take(&self, messages: &[Message], position: Option<(&str, Position)>) -> Result<u64> {
        let Running { kept, keeper, read, unchanged, rejected, .. } = self.running;
        let stream = if self.takes_commands { kept.commands_name() } else { kept.scrapes_name() };
        let (contents, mut bad, mut idle) = (Vec::from_iter(messages.iter().map(|own| self.read(own))), Vec::new(), 0);
        keeper.transact(true, |batch| {
            for (message, content) in messages.iter().zip(contents) {
                let refusal = match content {
                    Ok(Good::Command(command)) => batch.command(&command).map(|_| None)?,
                    Ok(Good::Scrape(scrape)) => match batch.scrape(&keeper.records.digest(&scrape.key), &scrape) {
                        Err(error) if error.kind() == Kind::Data => Some(error),
                        leaves => leaves.map(|leaves| idle += u64::from(!leaves)).map(|()| None)?,
                    },
                    Err(error) => Some(error),
                };
                if let Some(error) = refusal.clone().filter(|_| kept.options.on_error == Some(OnError::Stop)) {
                    return Err(error.at(place(&stream, message)).hint("without `on_error: stop`, it is set aside"));
                }
                bad.extend(refusal.map(|error| Message { fault: Some(error), ..message.clone() }));
            }
            if !bad.is_empty() {
                set_aside(self.run, &self.running.rejects_as(stream), &bad)?;
            }
            position.iter().try_for_each(|(note, position)| batch.set_note(note, position))
        })?;
        read.fetch_add(if self.takes_commands { 0 } else { messages.len() as u64 }, Relaxed);
        unchanged.fetch_add(idle, Relaxed);
        rejected.fetch_add(bad.len() as u64, Relaxed);
        Ok(bad.len() as u64)
    }

    pub fn listen(&self, source: &dyn Endless, queue: StreamName, is_over: impl Fn() -> bool) -> Result<()> {
        let keeper = &self.running.keeper;
        let note = format!("offsets {} {} {queue}", self.membership.owner, self.run.report.from);
        let start = Start { after: from_note(keeper.records.note(&note)?)?, drains: self.run.step.drain };
        let mut subscription = source.subscribe(&Stream::new(queue, 0), start)?;
        let (Running { is_under_way, is_drained, .. }, started) = (self.running, Instant::now());
        let waits_for = |turn: &AtomicBool| {
            while !is_over() && !keeper.wait(WAIT, || turn.load(Relaxed)) {}
        };
        let gives = |turn: &AtomicBool| {
            if !self.takes_commands && !turn.swap(true, Relaxed) {
                keeper.ring();
            }
        };
        let mut is_first = self.takes_commands;
        while !is_over() {
            if started.elapsed() > HEAD_START {
                gives(is_under_way);
            }
            if !self.takes_commands && !keeper.wait(WAIT, || self.running.line() < self.running.longest_line()) {
                continue;
            }
            let wait = if is_first { FIRST_WAIT } else { WAIT };
            let Some(messages) = subscription.poll(self.running.longest_line() as usize, wait)? else {
                [is_under_way, is_drained].into_iter().for_each(gives);
                break;
            };
            // Commands that waited for the step are mostly about scrapes that waited too.
            if (std::mem::take(&mut is_first) || (self.takes_commands && self.run.step.drain)) && !messages.is_empty() {
                waits_for(is_under_way);
            }
            // No scrape that is there already may undo it.
            let forgets = |message: &Message| {
                matches!(Command::parse(&message.body), Ok(Command { operation: Operation::Forget, .. }))
            };
            if self.takes_commands && self.run.step.drain && messages.iter().any(forgets) {
                waits_for(is_drained);
            }
            if messages.is_empty() && !self.run.step.drain {
                gives(is_under_way);
            } else if !messages.is_empty() && !is_over() {
                let position = subscription.position().filter(|_| subscription.relies_on_position());
                self.take(&messages, position.map(|position| (note.as_str(), position)))?;
                subscription.acknowledge()?;
            }
        }
        Ok(())
    }
}
