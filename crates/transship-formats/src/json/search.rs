//! Finds values in a document by a path such as `name[use=official].given`, which steps through lists unasked.

use std::ops::ControlFlow::{self, Break, Continue};

use transship_core::{Error, Result};

use super::cursor::Cursor;
use super::unquote;

/// That bounds how deep its filters nest.
const LONGEST_PATH: usize = 1000;
/// Where an XML element that has attributes keeps its text.
const ELEMENT_TEXT: &[u8] = b"#text";

pub struct Search(Vec<Move>);

enum Move {
    Member(String),
    Filter { path: Search, equals: Option<String>, is_negated: bool },
}

type Visit<'v, 'a> = &'v mut dyn FnMut(&'a [u8]) -> ControlFlow<()>;

impl Search {
    pub fn parse(path: &str) -> Result<Self> {
        let mut rest = path.strip_prefix('$').unwrap_or(path);
        let search = (path.len() <= LONGEST_PATH).then(|| Self::take(&mut rest)).flatten();
        search.filter(|_| rest.is_empty()).ok_or_else(|| {
            Error::usage(format!("{} is not a path", transship_core::excerpt(path.as_bytes())))
                .hint("write it like name[use=official].given; lists need no position")
        })
    }

    /// Reads up to the first character that cannot go on with a path.
    fn take(rest: &mut &str) -> Option<Self> {
        let mut moves = Vec::new();
        loop {
            if take_prefix(rest, "[") {
                moves.push(Self::take_filter(rest)?);
                continue;
            }
            let is_promised = take_prefix(rest, ".");
            let (name, after) = rest.split_at(rest.find(['.', '[', ']', '=', '!']).unwrap_or(rest.len()));
            if name.is_empty() {
                return (!is_promised).then_some(Self(moves));
            }
            moves.push(Move::Member(name.trim().to_owned()));
            *rest = after;
        }
    }

    fn take_filter(rest: &mut &str) -> Option<Move> {
        // As a member's name, a position would find nothing in silence.
        if rest.starts_with(|first: char| first.is_ascii_digit() || first == '*') {
            return None;
        }
        let is_absent = take_prefix(rest, "!");
        let (path, differs) = (Self::take(rest)?, take_prefix(rest, "!"));
        let (test, after) = rest.split_once(']')?;
        let equals = if test.is_empty() && !differs { None } else { Some(test.strip_prefix('=')?.trim().to_owned()) };
        *rest = after;
        Some(Move::Filter { path, equals, is_negated: is_absent != differs })
    }

    /// Visits what it finds in a valid document, in order, but for nulls. It never finds a list, only its items.
    pub fn each<'a>(&self, document: &'a [u8], visit: Visit<'_, 'a>) -> ControlFlow<()> {
        walk(document.trim_ascii(), &self.0, visit)
    }
}

fn take_prefix(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

fn member<'a>(object: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    let mut cursor = Cursor::new(object);
    let mut more = cursor.peek() == b'{' && cursor.enter(b'}');
    while more {
        let is_it = cursor.key().ok()? == name;
        let value = cursor.colon().and_then(|()| cursor.skip()).ok()?;
        if is_it {
            return Some(value);
        }
        more = cursor.next_member(b'}').ok()?;
    }
    None
}

fn walk<'a>(value: &'a [u8], moves: &[Move], visit: Visit<'_, 'a>) -> ControlFlow<()> {
    match (value, moves) {
        (b"null" | [], _) => Continue(()),
        ([b'[', ..], _) => {
            let mut cursor = Cursor::new(value);
            let mut more = cursor.enter(b']');
            while more && let Ok(item) = cursor.skip() {
                walk(item, moves, visit)?;
                more = cursor.next_member(b']') == Ok(true);
            }
            Continue(())
        }
        (_, []) => visit(value),
        (_, [Move::Member(name), rest @ ..]) => {
            member(value, name.as_bytes()).map_or(Continue(()), |value| walk(value, rest, visit))
        }
        (_, [Move::Filter { path, equals, is_negated }, rest @ ..]) => {
            let mut buffer = Vec::new();
            let is_met = path.each(value, &mut |found| match equals {
                Some(wanted) if text(found, &mut buffer) != Some(wanted.as_str()) => Continue(()),
                _ => Break(()),
            });
            if is_met.is_break() != *is_negated { walk(value, rest, visit) } else { Continue(()) }
        }
    }
}

/// What a value that was found says, without white space around it. An object has a text only if it is an XML element.
pub fn text<'a>(found: &'a [u8], buffer: &'a mut Vec<u8>) -> Option<&'a str> {
    let single = if found.starts_with(b"{") { member(found, ELEMENT_TEXT)? } else { found };
    let text = str::from_utf8(unquote(single, buffer)).ok()?.trim();
    (single != b"null" && !text.is_empty()).then_some(text)
}
