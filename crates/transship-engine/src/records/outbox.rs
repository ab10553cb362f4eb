//! A stream's outbox, as the endless source that the rest of its step reads.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use transship_core::{
    ColumnType, Endless, Envelope, Error, Message, Position, Result, Start, Stream, StreamName, Subscription, limits,
};
use transship_store::StreamId;
use transship_store::records::Outgoing;
use transship_transform::patch::find;

use super::headers;
use super::intake::{TYPES, add_member};
use super::keeper::{Keeper, from_note};
use super::kept::Kept;
use super::record::{Fate, Record};
use super::rejected::SetAside;
use super::sweep::Swept;
use crate::run::Membership;

/// Scrapes and sweeps wait while so many messages do, so that a fix has few ahead of it.
const SHORT_LINE: u64 = 256;
/// Where no fix can be in a hurry, more share each commit.
const LONG_LINE: u64 = 2048;

/// One stream while its step runs.
pub struct Running {
    pub kept: Kept,
    pub keeper: Arc<Keeper>,
    membership: Membership,
    is_hurried: bool,
    /// The last message that has been taken from the outbox.
    taken: AtomicU64,
    /// How many of its queues may bring more.
    pub open_queues: AtomicUsize,
    /// Whether the scrapes that were waiting at its start have had their turn, and whether a drain has taken them all.
    pub is_under_way: AtomicBool,
    pub is_drained: AtomicBool,
    /// What has stopped one of its threads.
    failure: Mutex<Option<Error>>,
    pub read: AtomicU64,
    pub unchanged: Arc<AtomicU64>,
    pub rejected: AtomicU64,
}

impl Running {
    pub fn new(kept: Kept, keeper: Keeper, membership: Membership, drains: bool) -> Self {
        let (read, unchanged, rejected, is_under_way, is_drained) = Default::default();
        let (taken, open_queues, failure) = (keeper.records.sent().into(), 0.into(), Mutex::default());
        Self {
            is_hurried: kept.records.commands.is_some() && !drains,
            is_under_way,
            is_drained,
            kept,
            keeper: keeper.into(),
            membership,
            taken,
            open_queues,
            failure,
            read,
            unchanged,
            rejected,
        }
    }

    pub fn rejects_as(&self, stream: String) -> StreamId {
        StreamId { pipeline: self.membership.pipeline.clone(), step: self.membership.step.clone(), stream }
    }

    /// How many messages are yet to be taken.
    pub fn line(&self) -> u64 {
        self.keeper.records.last().saturating_sub(self.taken.load(SeqCst))
    }

    /// How many messages may wait before scrapes do.
    pub fn longest_line(&self) -> u64 {
        if self.is_hurried { SHORT_LINE } else { LONG_LINE }
    }

    /// For the work of a thread. Its error stops the step.
    pub fn watch(&self, work: impl FnOnce() -> Result<()>) {
        if let Err(error) = transship_core::parallel::guarded(work) {
            self.failure.lock().get_or_insert(error);
        }
        self.keeper.ring();
    }
}

pub struct Outboxes<'a> {
    pub running: &'a [Running],
    /// The step's source, with the names of its streams that keep no records.
    pub others: Option<(&'a dyn Endless, Vec<String>)>,
    /// Whether the destination has rows with keys, and a position that lapses with them.
    pub holds_rows: bool,
    /// Whether it is a queue or a pipe, which needs no column for the key.
    pub takes_messages: bool,
    pub ends: bool,
    pub infers_types: bool,
}

impl Outboxes<'_> {
    fn find(&self, name: &StreamName) -> Option<&Running> {
        self.running.iter().find(|running| running.kept.stream.name == *name)
    }
}

impl Endless for Outboxes<'_> {
    fn streams(&self, _: &[String]) -> Result<Vec<Stream>> {
        let mut streams = self.others.as_ref().map_or(Ok(Vec::new()), |(source, named)| source.streams(named))?;
        streams.retain(|stream| self.find(&stream.name).is_none());
        let own = |Running { kept, .. }: &Running| Stream {
            key: kept.stream.key.clone(),
            refs: kept.stream.refs.clone(),
            ..Stream::new(kept.stream.name.clone(), 0)
        };
        Ok(self.running.iter().map(own).chain(streams).collect())
    }

    fn subscribe(&self, stream: &Stream, start: Start) -> Result<Box<dyn Subscription + '_>> {
        let Some(running) = self.find(&stream.name) else {
            let unknown = || Error::system(format!("{} keeps no records", stream.name));
            return self.others.as_ref().ok_or_else(unknown)?.0.subscribe(stream, start);
        };
        let (keeper, options) = (&running.keeper, &running.kept.options);
        if self.holds_rows && start.after.is_none() && keeper.records.sent() > 0 {
            keeper.transact(true, |batch| batch.sweep(None))?;
        }
        let is_made_later = options.sql.is_some() || options.nested == transship_transform::nested::Nesting::Flatten;
        Ok(Box::new(Reader {
            running,
            landed: landed(keeper, start.after.as_ref())?,
            read: keeper.records.sent(),
            ready: VecDeque::new(),
            whole: 0,
            left: Vec::new(),
            set_aside: SetAside::new(running.rejects_as(running.kept.name.clone())),
            is_owed: false,
            position: start.after,
            ends: self.ends,
            is_bulky: self.holds_rows && self.infers_types,
            types: self
                .infers_types
                .then(|| from_note(keeper.records.note(TYPES)?).map(Option::unwrap_or_default))
                .transpose()?,
            lifts_key: !self.takes_messages && !is_made_later && options.mode != Some(transship_core::Mode::Append),
        }))
    }
}

/// The last message that the destination has, if it is still in the outbox. Its id shows that it is the same one.
fn landed(keeper: &Keeper, position: Option<&Position>) -> Result<u64> {
    let parts = position.and_then(|position| position.0.split_once(' '));
    let Some((Ok(number), id)) = parts.map(|(number, id)| (number.parse::<u64>(), id)) else { return Ok(0) };
    let mut after = keeper.records.sent();
    while after < number
        && let Some((messages, last)) = keeper.records.outgoing(after)?
    {
        if messages.iter().any(|message| message.id == id) {
            return Ok(number);
        }
        after = last;
    }
    Ok(0)
}

struct Ready {
    number: u64,
    key: String,
    message: Message,
}

struct Reader<'a> {
    running: &'a Running,
    landed: u64,
    /// The last message of the commits that have been read, and those of the latest that are yet to be polled.
    read: u64,
    ready: VecDeque<Ready>,
    /// The last message of the commits that have been polled whole.
    whole: u64,
    /// The key and the id of each message since the last acknowledgement.
    left: Vec<(String, String)>,
    set_aside: SetAside,
    /// Whether an acknowledgement is to come.
    is_owed: bool,
    position: Option<Position>,
    ends: bool,
    is_bulky: bool,
    /// Those that a source which ends has given. The others are then inferred.
    types: Option<Vec<(String, ColumnType)>>,
    /// Whether a key within an object also becomes a column, to merge by.
    lifts_key: bool,
}

impl Reader<'_> {
    fn message(&self, Outgoing { number, id, content }: Outgoing) -> Result<Ready> {
        let mut record = Record::decode(content)?;
        let headers = headers::joined(std::mem::take(&mut record.headers), &record.cause);
        let (key, is_tombstone) = (std::mem::take(&mut record.key), record.fate == Fate::Forgotten);
        let mut body = record.into_result();
        for field in self.running.keeper.rules.key.iter().filter(|field| self.lifts_key && field.is_nested()) {
            if let Some(value) = field.of(&body).filter(|_| find(&body, &[&field.name]).is_none()).map(<[u8]>::to_vec) {
                add_member(&mut body, &field.name, |body| body.extend(value));
            }
        }
        Ok(Ready { number, key, message: Message { is_tombstone, ..Message::new(Envelope { id, headers }, body) } })
    }

    /// Says whether a message is ready.
    fn fill(&mut self) -> Result<bool> {
        while self.ready.is_empty() {
            self.whole = self.read;
            let Some((messages, last)) = self.running.keeper.records.outgoing(self.read)? else { return Ok(false) };
            for outgoing in messages {
                match self.message(outgoing)? {
                    Ready { number, key, message } if number <= self.landed => {
                        self.left.push((key, message.envelope.id))
                    }
                    ready => self.ready.push_back(ready),
                }
            }
            self.read = last;
        }
        Ok(true)
    }

    /// Records or tombstones, but not both.
    fn take(&mut self, most: usize) -> Result<Vec<Message>> {
        let (mut messages, mut bytes, mut last) = (Vec::<Message>::new(), 0, 0);
        // Each commit to a file may write it again, so a backlog goes in large ones.
        let (most, most_bytes) =
            if self.is_bulky { (8 * most, 3 * limits::POLL_BYTES) } else { (most, limits::POLL_BYTES) };
        while messages.len() < most && bytes < most_bytes && self.fill()? {
            let is_like =
                |next: &mut Ready| messages.first().is_none_or(|first| first.is_tombstone == next.message.is_tombstone);
            let Some(Ready { number, key, message }) = self.ready.pop_front_if(is_like) else { break };
            (bytes, last) = (bytes + message.body.len(), number);
            self.left.push((key, message.envelope.id.clone()));
            messages.push(message);
        }
        if self.ready.is_empty() {
            self.whole = self.read;
        }
        match messages.last() {
            Some(message) => {
                (self.position, self.is_owed) = (Some(Position(format!("{last} {}", message.envelope.id))), true)
            }
            // All were shredded, or had landed.
            None if !self.is_owed && self.whole > self.running.keeper.records.sent() => self.acknowledge()?,
            None => {}
        }
        if self.running.taken.swap(self.whole, SeqCst) != self.whole {
            self.running.keeper.ring();
        }
        Ok(messages)
    }
}

impl Subscription for Reader<'_> {
    fn poll(&mut self, most: usize, wait: Duration) -> Result<Option<Vec<Message>>> {
        let running @ Running { keeper, failure, .. } = self.running;
        let is_over = || self.ends && running.open_queues.load(SeqCst) == 0;
        let (was_over, mut is_sweeping) = (is_over(), true);
        if let Some(error) = failure.lock().clone() {
            return Err(error);
        }
        if running.line() < 2 * running.longest_line() {
            match keeper.sweep(if was_over { 4096 } else { SHORT_LINE as usize })? {
                Some(Swept::Failed(filter, error)) => {
                    let command = serde_json::json!({"op": "reprocess", "where": filter}).to_string();
                    let message = Message::new(Envelope::default(), command.into_bytes());
                    return Ok(Some(vec![Message { fault: Some(error), ..message }]));
                }
                swept => is_sweeping = swept.is_some(),
            }
        }
        if !is_sweeping && !was_over && self.ready.is_empty() {
            keeper.wait(wait, || keeper.records.last() > self.read || is_over() || failure.lock().is_some());
        }
        let messages = self.take(most)?;
        Ok((!messages.is_empty() || is_sweeping || !was_over).then_some(messages))
    }

    fn position(&self) -> Option<Position> {
        self.position.clone()
    }

    fn declared(&self) -> Vec<(String, ColumnType)> {
        self.types.clone().unwrap_or_default()
    }

    fn is_of_rows(&self) -> bool {
        self.types.is_some()
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.is_owed = false;
        self.set_aside.supersede(&self.running.keeper, &std::mem::take(&mut self.left))?;
        self.running.keeper.records.mark_sent(self.whole)
    }
}
