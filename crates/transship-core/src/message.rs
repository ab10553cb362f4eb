//! Sources that never end, such as queues, and the messages that they bring.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ColumnType, Error, Position, Result, Stream, StreamName};

pub trait Endless: Send + Sync {
    /// `named` are the names and patterns that the step asks for. A broker that cannot list its streams goes by them.
    fn streams(&self, named: &[String]) -> Result<Vec<Stream>>;

    /// Fails unless it can be reached.
    fn probe(&self) -> Result<()> {
        Ok(())
    }

    fn subscribe(&self, stream: &Stream, start: Start) -> Result<Box<dyn Subscription + '_>>;
}

#[derive(Debug, Clone, Default)]
pub struct Start {
    /// The [`Subscription::position`] that was committed last. What it covers does not come again.
    pub after: Option<Position>,
    /// Whether to end after the messages that are there now.
    pub drains: bool,
}

/// One stream's messages, in order. When it is dropped, those that were not acknowledged are left for the next.
pub trait Subscription: Send {
    /// Waits up to `wait` for a message, and gives it with those that have come too: `most` at most, and little more
    /// than [`crate::limits::POLL_BYTES`]. `None` is the end of a drain. A lost connection only makes it give none.
    fn poll(&mut self, most: usize, wait: Duration) -> Result<Option<Vec<Message>>>;

    /// Covers all that was polled. It belongs in the same commit as those messages.
    fn position(&self) -> Option<Position>;

    /// Called after the commit that holds all that was polled.
    fn acknowledge(&mut self) -> Result<()>;

    /// Whether it would start from the beginning without its position, however much was acknowledged.
    fn relies_on_position(&self) -> bool {
        false
    }

    /// Whether its messages were the rows of a source that ends. The types of their columns are then inferred.
    fn is_of_rows(&self) -> bool {
        false
    }

    /// The types that the messages' own schema gives their columns.
    fn declared(&self) -> Vec<(String, ColumnType)> {
        Vec::new()
    }
}

#[derive(Debug, Clone)]
pub struct Message {
    pub envelope: Envelope,
    /// JSON, whatever the broker carried. It is not checked yet. With a `fault`, the bytes as they came.
    pub body: Vec<u8>,
    /// Why it is to be set aside whole.
    pub fault: Option<Error>,
    /// Whether it says that the row with its key is gone. No transform sees it. A poll gives only such, or none.
    pub is_tombstone: bool,
}

impl Message {
    pub fn new(envelope: Envelope, body: Vec<u8>) -> Self {
        Self { envelope, body, fault: None, is_tombstone: false }
    }
}

/// What travels with a row, beside its columns.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    /// The same each time that the message is delivered. Where its sender gave none, it is a digest of the content.
    pub id: String,
    /// A JSON object, or empty. Text, lists and null are themselves, another value is `{"type": value}`, and a broker's own property has
    /// a colon before its name.
    pub headers: String,
}

impl Envelope {
    /// For one of several messages that are made of this one. The first keeps the id.
    pub fn part(&self, number: usize) -> Self {
        let id = if number == 0 { self.id.clone() } else { format!("{}/{number}", self.id) };
        Self { id, headers: self.headers.clone() }
    }
}

/// A destination that takes whole messages, at least once.
pub trait Outlet: Send + Sync {
    /// Puts a JSON body in the form in which it is sent, or says why it cannot be. `key` are the columns of its key.
    fn seal(&self, message: &mut Message, key: &[String]) -> Result<()>;

    /// Returns once all are safe there. What is sent again has the same id. Given none, it only makes the stream ready.
    fn send(&self, stream: &StreamName, sealed: &[Message]) -> Result<()>;
}
