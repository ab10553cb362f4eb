//! Reads the messages of a running tap, one line at a time.

use std::ops::Range;
use std::sync::Arc;

use super::message::{Envelope, Opener, Type};
use crate::json::cursor::{Cursor, Step, Stop, minify};

pub enum Message {
    /// With the record's place in the line.
    Record(Range<usize>),
    Schema,
    ActivateVersion,
    Batch,
}

pub enum Line {
    OfStream {
        stream: Arc<str>,
        version: Option<i128>,
        message: Message,
    },
    /// Its value, without white space.
    State(String),
    /// A message of a type that is not known, which is legal.
    Other,
}

#[derive(Default)]
pub struct LineReader(Opener);

/// Makes strings of the bare `NaN` and `Infinity` that Python writes. `None` if the line has none.
pub fn quote_non_finite(line: &[u8]) -> Option<Vec<u8>> {
    let (mut cursor, mut quoted) = (Cursor::new(line), Vec::new());
    while let rest @ [first, ..] = cursor.rest() {
        if let Some(word) = ["NaN", "Infinity", "-Infinity"].iter().find(|word| rest.starts_with(word.as_bytes())) {
            quoted.extend(format!("{word:?}").bytes());
            cursor.at += word.len();
        } else if *first == b'"' {
            quoted.extend(cursor.skip().ok()?);
        } else {
            quoted.push(*first);
            cursor.at += 1;
        }
    }
    (quoted.len() > line.len()).then_some(quoted)
}

fn state(line: &[u8]) -> Step<Line> {
    let (mut cursor, mut value) = (Cursor::new(line), Vec::new());
    let mut more = cursor.peek() == b'{' && cursor.enter(b'}');
    while more {
        let is_value = cursor.key()? == b"value";
        let member = cursor.colon().and_then(|()| cursor.skip())?;
        if is_value && member != b"null" {
            minify(member, &mut value);
            return String::from_utf8(value).map(Line::State).map_err(|_| Stop::InvalidText);
        }
        more = cursor.next_member(b'}')?;
    }
    Ok(Line::Other)
}

impl LineReader {
    /// `None` unless the line is one whole message.
    pub fn read(&mut self, line: &[u8]) -> Option<Line> {
        simdutf8::basic::from_utf8(line).ok()?;
        let mut cursor = Cursor::new(line);
        cursor.peek();
        let (envelope, paused) = self.0.open(&mut cursor).ok()?;
        let (mut rest, start) = (Envelope::of_version(envelope.version), envelope.record_at.unwrap_or(cursor.at));
        let mut record = Cursor::new(line);
        record.at = start;
        let message = match envelope.kind? {
            Type::Record if record.peek() == b'{' => Some(Message::Record(start..start + record.skip().ok()?.len())),
            Type::Record => return None,
            Type::Schema => Some(Message::Schema),
            Type::ActivateVersion => Some(Message::ActivateVersion),
            Type::Batch => Some(Message::Batch),
            Type::State | Type::Other => None,
        };
        if paused {
            cursor.at = record.at;
            cursor.next_member(b'}').and_then(|more| rest.read_members(&mut cursor, more, false)).ok()?;
        }
        match message {
            _ if !cursor.rest().trim_ascii().is_empty() => None,
            Some(message) => Some(Line::OfStream { stream: envelope.stream.clone()?, version: rest.version, message }),
            None if envelope.kind == Some(Type::State) => state(line).ok(),
            None => Some(Line::Other),
        }
    }
}

/// What becomes of a field.
#[derive(Debug, Clone, Copy)]
pub struct Verdict {
    pub is_kept: bool,
    /// Whether the fields within it may fare otherwise.
    pub looks_inside: bool,
}

/// Copies a record without the fields that `judge` turns down. It is given each field's keys, with a NUL before each.
pub fn prune(record: &[u8], judge: &mut dyn FnMut(&[u8]) -> Verdict, out: &mut Vec<u8>) -> Option<()> {
    Pruner { cursor: Cursor::new(record), path: Vec::new(), judge, out }.value(true).ok().map(drop)
}

struct Pruner<'a> {
    cursor: Cursor<'a>,
    path: Vec<u8>,
    judge: &'a mut dyn FnMut(&[u8]) -> Verdict,
    out: &'a mut Vec<u8>,
}

impl Pruner<'_> {
    /// Says whether anything of it is to stay. The items of a list have the list's path.
    fn value(&mut self, is_kept: bool) -> Step<bool> {
        let (open, depth) = (self.cursor.peek(), self.path.len());
        let close = match open {
            b'{' => b'}',
            b'[' => b']',
            _ => return self.copy().map(|()| is_kept),
        };
        self.out.push(open);
        let (mut more, first) = (self.cursor.enter(close), self.out.len());
        while more {
            let before = self.out.len();
            if before > first {
                self.out.push(b',');
            }
            if !(if open == b'{' { self.member()? } else { self.value(is_kept)? }) {
                self.out.truncate(before);
            }
            self.path.truncate(depth);
            more = self.cursor.next_member(close)?;
        }
        let has_some = self.out.len() > first;
        self.out.push(close);
        Ok(is_kept || has_some)
    }

    fn member(&mut self) -> Step<bool> {
        let start = self.cursor.at;
        self.path.push(0);
        self.path.extend_from_slice(self.cursor.key()?);
        self.cursor.colon()?;
        self.out.extend_from_slice(&self.cursor.bytes[start..self.cursor.at]);
        let Verdict { is_kept, looks_inside } = (self.judge)(&self.path);
        if looks_inside { self.value(is_kept) } else { self.copy().map(|()| is_kept) }
    }

    fn copy(&mut self) -> Step {
        self.cursor.skip().map(|value| self.out.extend_from_slice(value))
    }
}
