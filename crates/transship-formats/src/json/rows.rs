//! Walks the rows of one split: the values of a sequence, or the elements of an array.

use std::ops::Range;

use jiter::{Jiter, JiterErrorType, JsonErrorType};
use transship_core::{Error, Kind, Result, Split, excerpt, limits};

use super::cursor::{Cursor, Step, Stop};
use crate::text::{Block, End, TextFile};

pub trait Visitor {
    /// Takes the value at the cursor. After a failure it may be given the same row again, with more text behind it.
    fn row(&mut self, cursor: &mut Cursor, block: &Block) -> Step;

    /// Forgets the row that has just failed or is about to be given again.
    fn undo(&mut self) {}

    /// Called after each whole row, with its length.
    fn accept(&mut self, _bytes: usize, _block: &Block) -> Result<()> {
        Ok(())
    }

    /// Why the row that has just failed does not fit, if that is no surprise.
    fn refusal(&mut self) -> Option<Error> {
        None
    }

    /// Takes a bad row of a file that keeps them, by its place in the block.
    fn set_aside(&mut self, row: Range<usize>, error: Error, block: &Block) -> Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Expecting {
    /// A row of a sequence.
    Value,
    Array,
    ElementOrEnd,
    Element,
    CommaOrEnd,
}

pub fn walk(
    file: &TextFile,
    in_array: bool,
    split: &Split,
    sample: Option<usize>,
    visitor: &mut impl Visitor,
) -> Result<()> {
    let (between_files, between_splits) =
        if in_array { (Expecting::Array, Expecting::Element) } else { (Expecting::Value, Expecting::Value) };
    let mut expecting = if split.start == 0 { between_files } else { between_splits };
    file.scan(split, sample, |block| {
        let mut cursor = Cursor::new(block.bytes);
        cursor.may_go_on = block.end == End::More;
        let fail = |at: usize, error: Error| Err(error.at(file.place(block.offset + at as u64)));
        loop {
            let (byte, start) = (cursor.peek(), cursor.at);
            if start >= block.bytes.len() {
                return match block.end {
                    End::Cut if expecting != between_splits => Err(Error::surprise()),
                    End::File if expecting != between_files => fail(start, cut_short()),
                    _ => Ok(block.bytes.len()),
                };
            }
            expecting = match (expecting, byte) {
                (Expecting::Array, b'[') => Expecting::ElementOrEnd,
                (Expecting::ElementOrEnd | Expecting::CommaOrEnd, b']') => Expecting::Array,
                (Expecting::CommaOrEnd, b',') => Expecting::Element,
                (Expecting::Element, b']') => {
                    return fail(start, invalid("a comma follows the last element", block, start));
                }
                (Expecting::CommaOrEnd, _) => return fail(start, invalid("expected `,` or `]`", block, start)),
                (Expecting::Array, _) => return fail(start, invalid("text follows the array", block, start)),
                _ => {
                    if !take(&mut cursor, (file, block, in_array), visitor)? {
                        return Ok(start);
                    }
                    expecting = if in_array { Expecting::CommaOrEnd } else { Expecting::Value };
                    continue;
                }
            };
            cursor.at += 1;
        }
    })
}

/// Gives `visitor` the row at the cursor. False if it goes on beyond the block.
#[inline(always)]
pub(super) fn take(
    cursor: &mut Cursor,
    (file, block, in_array): (&TextFile, &Block, bool),
    visitor: &mut impl Visitor,
) -> Result<bool> {
    let start = cursor.at;
    let is_text = block.is_valid || Cursor::new(cursor.rest()).skip().ok().is_none_or(is_utf8);
    let outcome = if is_text { visitor.row(cursor, block) } else { Err(Stop::InvalidText) };
    // A number at the very end may go on in the next block.
    let may_go_on = cursor.may_go_on && cursor.at >= block.bytes.len();
    if outcome.is_err() || may_go_on {
        visitor.undo();
        let (stop, refusal) = (outcome.err(), visitor.refusal());
        let Some((at, error)) = stop.and_then(|stop| explain(stop, (file, block, in_array), start, cursor.at)) else {
            return Ok(false);
        };
        let error = refusal.unwrap_or(error);
        if error.kind() != Kind::Data {
            return Err(error);
        }
        let may_keep = file.keeps_bad_rows && stop != Some(Stop::TooManyColumns);
        cursor.at = match if may_keep { extent(block, start, in_array) } else { Extent::InDoubt } {
            Extent::To(end) => end,
            Extent::Beyond => return Ok(false),
            Extent::InDoubt => return Err(error.at(file.place(block.offset + at as u64))),
        };
        visitor.set_aside(start..cursor.at, error, block)?;
    } else {
        visitor.accept(cursor.at - start, block)?;
    }
    Ok(true)
}

fn is_utf8(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok()
}

/// How far a bad row goes.
enum Extent {
    To(usize),
    /// The block ends too soon to tell.
    Beyond,
    /// Nothing shows where the next row starts.
    InDoubt,
}

fn extent(block: &Block, start: usize, in_array: bool) -> Extent {
    let rest = &block.bytes[start..];
    let mut parser = Jiter::new(rest).with_allow_inf_nan();
    let value = parser.next_skip().ok().map(|()| parser.current_index());
    if in_array {
        let is_whole = |length: usize| length < rest.len() || block.end != End::More;
        return value.map_or(Extent::InDoubt, |length| {
            if is_whole(length) { Extent::To(start + length) } else { Extent::Beyond }
        });
    }
    if let Some(length) = value.filter(|length| rest[0] == b'{' && rest.get(*length) == Some(&b'{')) {
        return Extent::To(start + length);
    }
    let from = value.unwrap_or(0);
    let (line, below) = rest.split_at(memchr::memchr2(b'\r', b'\n', &rest[from..]).map_or(rest.len(), |at| from + at));
    let (space, next) = below.split_at(below.len() - below.trim_ascii_start().len());
    match (line, space, next) {
        (_, _, []) if block.end == End::More => Extent::Beyond,
        // The rows are indented over several lines each, and lines within them could pass for rows.
        ([b'{', ..], [.., b' ' | b'\t'], [b'"', ..]) if value.is_none() => Extent::InDoubt,
        _ => Extent::To(start + line.len()),
    }
}

pub(super) fn cut_short() -> Error {
    Error::data("the file ends in the middle of its JSON").hint("it was probably cut short: fetch or export it again")
}

pub(super) fn too_deep() -> Error {
    Error::data(format!("values are nested more than {} deep, which is the limit", limits::NESTING))
        .hint("flatten the value, or store it as a string")
}

fn cut_line() -> Error {
    Error::data("this is not valid JSON: the line ends in the middle of a value").hint("complete the line")
}

pub(super) fn invalid(why: impl std::fmt::Display, block: &Block, at: usize) -> Error {
    let rest = block.bytes.get(at..).unwrap_or_default();
    let shown = excerpt(&rest[..memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len()).min(30)]);
    Error::data(format!("this is not valid JSON: {why}, at {shown}")).hint(match rest {
        [b'/', ..] => "JSON has no comments: remove it",
        [b'`', ..] => "remove the Markdown code fence",
        _ => "correct the text there, or name the file's format with `--set from.format=...`",
    })
}

/// The error for a row that starts at `start`, and where it is. `None` if the row goes on beyond the block.
pub(super) fn explain(
    stop: Stop,
    (file, block, in_array): (&TextFile, &Block, bool),
    start: usize,
    stopped_at: usize,
) -> Option<(usize, Error)> {
    /// A token that the block's end has cut looks wrong at most this far before it.
    const LONGEST_TOKEN: usize = 16;
    if let Err(fault) = Jiter::new(&block.bytes[start..]).with_allow_inf_nan().next_skip() {
        let at = start + fault.index;
        let JiterErrorType::JsonError(kind) = fault.error_type else { return Some((at, invalid(fault, block, at))) };
        use JsonErrorType::{EofWhileParsingList, EofWhileParsingObject, EofWhileParsingString, EofWhileParsingValue};
        let at_end =
            matches!(kind, EofWhileParsingList | EofWhileParsingObject | EofWhileParsingString | EofWhileParsingValue);
        return match (block.end, kind) {
            // Two whole rows follow a cut in a sequence, so no valid value goes on beyond it.
            (End::Cut, _) if at_end && file.keeps_bad_rows && !in_array => Some((start, cut_line())),
            (End::More | End::Cut, _) if at_end => None,
            (End::More, _) if at + LONGEST_TOKEN >= block.bytes.len() => None,
            _ if at_end => Some((start, cut_short())),
            (_, JsonErrorType::RecursionLimitExceeded) => Some((at, too_deep())),
            (_, kind) => Some((at, invalid(kind, block, at))),
        };
    }
    let error = match stop {
        _ if block.end == End::More && stopped_at >= block.bytes.len() => return None,
        Stop::Misfit => Error::surprise(),
        Stop::Syntax => invalid("a value is malformed, or holds NaN or Infinity", block, stopped_at),
        Stop::RepeatedKey => {
            Error::data("an object has the same key twice, with different values").hint("remove or rename one of them")
        }
        Stop::NotObject => Error::data("the row is not a JSON object").hint("write it like {\"name\": value}"),
        Stop::Trailing => invalid("text follows the object", block, stopped_at),
        Stop::InvalidText => file.invalid_text(),
        Stop::TooManyColumns => limits::check_columns(usize::MAX).err()?,
        Stop::NotMessage => Error::data("the line is not a Singer message")
            .hint("a message is an object with a `type`; a RECORD also needs `stream` and an object as `record`"),
    };
    Some((start, error))
}

/// Where a row starts in `window`: at an `opening` from which the text reads as a run of whole rows.
pub fn find_start(window: &[u8], in_array: bool, opening: &[u8]) -> Option<usize> {
    let follows_row = |at: usize| match (in_array, &window[..at]) {
        (true, before) => {
            before.trim_ascii_end().strip_suffix(b",").is_some_and(|row| row.trim_ascii_end().ends_with(b"}"))
        }
        (false, before) => before.ends_with(b"\n") || before.ends_with(b"\r"),
    };
    memchr::memmem::find_iter(window, opening).filter(|at| follows_row(*at)).take(200).find(|at| {
        let (mut cursor, mut rows) = (Cursor::new(&window[*at..]), 0);
        while cursor.skip().is_ok() {
            rows += 1;
            match (in_array, cursor.peek()) {
                (true, b',') => cursor.at += 1,
                (true, b']') => return cursor.rest()[1..].trim_ascii().is_empty(),
                (false, b'{') | (_, 0) => {}
                _ => return false,
            }
            if rows >= 2 && !in_array {
                break;
            }
        }
        rows >= 2
    })
}
