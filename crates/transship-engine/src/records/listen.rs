//! Takes a queue's messages into the records. Scrapes and commands have a thread each, so that neither starves.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use transship_core::{Endless, Message, Position, Result, Start, Stream, StreamName};
use transship_store::StreamId;
use transship_transform::patch::Json;

use super::command::Command;
use super::keeper::from_note;
use super::outbox::{Running, SHORT_LINE};
use super::rules::Scrape;
use crate::endless::set_aside;
use crate::run::{Membership, Run};

const WAIT: Duration = Duration::from_millis(100);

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
            None if self.takes_commands => keeper.checked(Command::parse(body)?).map(|own| Good::Command(own.into())),
            None => {
                Json::check(body).and_then(|()| keeper.rules.scrape(body, &message.envelope.headers)).map(Good::Scrape)
            }
        }
    }

    /// Sets the bad ones aside, and then commits the others with a note of the position.
    pub fn take(&self, messages: &[Message], position: Option<(&str, Position)>) -> Result<()> {
        let Running { kept, keeper, read, unchanged, rejected, .. } = self.running;
        let (mut good, mut bad, mut idle) = (Vec::new(), Vec::new(), 0);
        let stream = if self.takes_commands { kept.commands_name() } else { kept.scrapes_name() };
        for message in messages {
            match self.read(message) {
                Ok(own) => good.push(own),
                Err(error) if kept.options.on_error == Some(crate::OnError::Stop) => {
                    return Err(error
                        .at(crate::endless::place(&stream, message))
                        .hint("without `on_error: stop`, it is set aside"));
                }
                Err(error) => bad.push(Message { fault: Some(error), ..message.clone() }),
            }
        }
        if !bad.is_empty() {
            let Membership { pipeline, step, .. } = self.membership.clone();
            set_aside(self.run, &StreamId { pipeline, step, stream }, &bad)?;
        }
        keeper.transact(true, |batch| {
            for own in &good {
                match own {
                    Good::Scrape(scrape) => idle += u64::from(!batch.scrape(scrape)?),
                    Good::Command(command) => drop(batch.command(command)?),
                }
            }
            position.iter().try_for_each(|(note, position)| batch.set_note(note, position))
        })?;
        read.fetch_add(if self.takes_commands { 0 } else { messages.len() as u64 }, Relaxed);
        unchanged.fetch_add(idle, Relaxed);
        rejected.fetch_add(bad.len() as u64, Relaxed);
        Ok(())
    }

    pub fn listen(&self, source: &dyn Endless, queue: StreamName, is_over: impl Fn() -> bool) -> Result<()> {
        let keeper = &self.running.keeper;
        let note = format!("offsets {} {} {queue}", self.membership.owner, self.run.report.from);
        let start = Start { after: from_note(keeper.records.note(&note)?)?, drains: self.run.step.drain };
        let mut subscription = source.subscribe(&Stream::new(queue, 0), start)?;
        while !is_over() {
            if !self.takes_commands && !keeper.wait(WAIT, || self.running.line() < SHORT_LINE) {
                continue;
            }
            let Some(messages) = subscription.poll(SHORT_LINE as usize, WAIT)? else { break };
            if !messages.is_empty() {
                let position = subscription.position().filter(|_| subscription.relies_on_position());
                self.take(&messages, position.map(|position| (note.as_str(), position)))?;
                subscription.acknowledge()?;
            }
        }
        Ok(())
    }
}
