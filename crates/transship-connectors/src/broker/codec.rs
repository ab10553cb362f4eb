//! Bodies as a broker carries them, and as JSON.

use bytesize::ByteSize;
use transship_core::{ColumnType, Envelope, Error, Message, Result};
use transship_formats::Syntax;
use transship_formats::avro::Bodies;

use crate::Connection;

const MOST_BYTES: u64 = 16 << 20;

pub struct Codec {
    avro: Bodies,
    most_bytes: u64,
}

impl Codec {
    /// `most_sent` is what the broker usually takes.
    pub fn new(connection: &Connection, most_sent: u64) -> Result<Self> {
        let avro = Bodies::new(&connection.avro)?;
        match connection.format.map(|format| (format.syntax, format.compression)) {
            None | Some((Syntax::Avro, None)) => {}
            Some((Syntax::Json | Syntax::Jsonl, None)) if !avro.has_schema() => {}
            Some(_) => return Err(Error::usage("a message's format is `json`, or `avro` if it has an Avro schema")),
        }
        if connection.is_written && (avro.has_schema() || connection.format == Some(Syntax::Avro.into())) {
            avro.check_for_writing()?;
        }
        let usual = if connection.is_written { most_sent } else { MOST_BYTES };
        Ok(Self { avro, most_bytes: connection.max_message.map_or(usual, |size| size.0) })
    }

    pub fn content_type(&self) -> &'static str {
        if self.avro.has_schema() { "application/avro" } else { "application/json" }
    }

    pub fn declared(&self) -> Vec<(String, ColumnType)> {
        self.avro.declared()
    }

    fn check_size(&self, bytes: usize) -> Result<()> {
        if bytes as u64 <= self.most_bytes {
            return Ok(());
        }
        Err(Error::data(format!(
            "the message is too large: it has {bytes} bytes, and the limit is {}",
            ByteSize(self.most_bytes)
        ))
        .hint("raise the connection's `max_message`"))
    }

    /// Adds a message for each record of the body.
    pub fn open(&self, envelope: Envelope, body: Vec<u8>, messages: &mut Vec<Message>) {
        match self.check_size(body.len()).and_then(|()| self.avro.decode(&body)) {
            Ok(None) => messages.push(Message::new(envelope, body)),
            Ok(Some(records)) => {
                messages.extend(records.into_iter().enumerate().map(|(at, json)| Message::new(envelope.part(at), json)))
            }
            Err(error) => messages.push(Message { fault: Some(error), ..Message::new(envelope, body) }),
        }
    }

    pub fn seal(&self, message: &mut Message) -> Result<()> {
        message.body = self.avro.encode(std::mem::take(&mut message.body))?;
        self.check_size(message.body.len())
    }
}
