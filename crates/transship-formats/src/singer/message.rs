//! Opens the envelope of a Singer message.

use std::sync::Arc;

use crate::json::cursor::{Cursor, Step, Stop};
use crate::text::Block;

/// How many ways of starting a RECORD line are remembered.
const REMEMBERED: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Type {
    Record,
    Schema,
    ActivateVersion,
    Batch,
    State,
    #[default]
    Other,
}

#[derive(Clone, Default)]
pub struct Envelope {
    pub kind: Option<Type>,
    pub stream: Option<Arc<str>>,
    pub version: Option<i128>,
    pub record_at: Option<usize>,
}

impl Envelope {
    pub fn of_version(version: Option<i128>) -> Self {
        Self { version, ..Self::default() }
    }

    /// Reads members up to the end of the message. With `pause`, stops at the record once its stream is known.
    pub fn read_members(&mut self, cursor: &mut Cursor, mut more: bool, pause: bool) -> Step<bool> {
        while more {
            let key = [&b"type"[..], b"stream", b"version", b"record"].iter().position({
                let key = cursor.key()?;
                move |known| *known == key
            });
            cursor.colon()?;
            match (key, cursor.peek()) {
                (Some(0), b'"') => {
                    let name = cursor.string()?;
                    let known = [
                        ("RECORD", Type::Record),
                        ("SCHEMA", Type::Schema),
                        ("ACTIVATE_VERSION", Type::ActivateVersion),
                        ("BATCH", Type::Batch),
                        ("STATE", Type::State),
                    ];
                    let kind = known.iter().find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name));
                    self.kind = Some(kind.map_or(Type::Other, |(_, kind)| *kind));
                }
                (Some(1), b'"') => self.stream = Some(String::from_utf8_lossy(cursor.string()?).into()),
                (Some(2), _) => self.version = str::from_utf8(cursor.skip()?).ok().and_then(|text| text.parse().ok()),
                (Some(3), b'{') if pause && self.kind == Some(Type::Record) && self.stream.is_some() => {
                    return Ok(true);
                }
                (Some(3), b'{') => {
                    self.record_at = Some(cursor.at);
                    cursor.skip()?;
                }
                _ => drop(cursor.skip()?),
            }
            more = cursor.next_member(b'}')?;
        }
        Ok(false)
    }
}

/// A tap starts every RECORD of a stream with the same bytes, so comparing them saves parsing them.
#[derive(Default)]
pub struct Opener {
    starts: Vec<(Vec<u8>, Envelope)>,
    whole: Envelope,
}

impl Opener {
    /// The envelope so far, and whether the cursor has paused at its record. Otherwise it is past the message.
    #[inline]
    pub fn open(&mut self, cursor: &mut Cursor) -> Step<(&Envelope, bool)> {
        if let Some(known) = self.starts.iter().position(|(start, _)| cursor.take(start)) {
            return Ok((&self.starts[known].1, true));
        }
        let start = cursor.at;
        if cursor.peek() != b'{' {
            return Err(Stop::NotMessage);
        }
        self.whole = Envelope::default();
        let more = cursor.enter(b'}');
        let paused = self.whole.read_members(cursor, more, true)?;
        if paused {
            self.starts.truncate(REMEMBERED - 1);
            self.starts.insert(0, (cursor.bytes[start..cursor.at].to_vec(), self.whole.clone()));
        }
        match self.whole.kind {
            Some(Type::Record) if !paused && self.whole.record_at.is_none() => Err(Stop::NotMessage),
            Some(Type::State | Type::Other) => Ok((&self.whole, paused)),
            Some(_) if self.whole.stream.is_some() => Ok((&self.whole, paused)),
            _ => Err(Stop::NotMessage),
        }
    }
}

/// Moves to the end of the line without checking it. Its own stream's reader does that.
pub fn skip_line(cursor: &mut Cursor) {
    cursor.at += memchr::memchr2(b'\n', b'\r', cursor.rest()).unwrap_or(cursor.rest().len());
}

/// Which records belong to a stream.
#[derive(Clone)]
pub struct Filter {
    pub stream: Arc<str>,
    /// The last version to be activated, and the file and offset of that message.
    pub activation: Option<(i128, (usize, u64))>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Taken {
    Record,
    /// A record of a version that a later ACTIVATE_VERSION replaces.
    Superseded,
    Nothing,
}

pub struct Unwrapper<'a> {
    filter: &'a Filter,
    piece: usize,
    opener: Opener,
}

impl<'a> Unwrapper<'a> {
    pub fn new(filter: &'a Filter, piece: usize) -> Self {
        Self { filter, piece, opener: Opener::default() }
    }

    /// Reads one message, and hands its record to `take` if it is of this stream.
    #[inline]
    pub fn unwrap(
        &mut self,
        cursor: &mut Cursor,
        block: &Block,
        take: impl FnOnce(&mut Cursor) -> Step,
    ) -> Step<Taken> {
        let place = (self.piece, block.offset + cursor.at as u64);
        let (envelope, paused) = self.opener.open(cursor)?;
        if envelope.kind != Some(Type::Record) || envelope.stream.as_ref() != Some(&self.filter.stream) {
            if paused {
                skip_line(cursor);
            }
            return Ok(Taken::Nothing);
        }
        let mut rest = Envelope::of_version(envelope.version);
        let end = cursor.at;
        cursor.at = envelope.record_at.filter(|_| !paused).unwrap_or(end);
        if cursor.peek() != b'{' {
            return Err(Stop::NotMessage);
        }
        take(cursor)?;
        if paused {
            let more = cursor.next_member(b'}')?;
            rest.read_members(cursor, more, false)?;
        } else {
            cursor.at = end;
        }
        let is_superseded = |(active, at)| place < at && rest.version.is_some_and(|version| version != active);
        Ok(if self.filter.activation.is_some_and(is_superseded) { Taken::Superseded } else { Taken::Record })
    }
}
