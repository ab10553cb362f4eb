//! Finds the rows at a path within documents of any size, and checks the rest of them in passing.

use transship_core::{Error, Place, Result, Split, limits, names};

use super::cursor::{Cursor, Step, Stop};
use super::rows::{self, Visitor};
use super::{JsonPath, PathStep};
use crate::Syntax;
use crate::text::{Block, End, TextFile, may_be_cut};

/// What a value is to the path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    /// So many steps lead to it.
    After(usize),
    Row,
    Beside,
}

/// An object or a list that has not ended.
#[derive(Clone, PartialEq, Eq)]
struct Open {
    close: u8,
    target: Target,
    /// How many elements have begun, if the path picks one.
    count: isize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Expecting {
    Value(Target),
    MemberOrEnd,
    Member,
    CommaOrEnd,
}

const DOCUMENT: Expecting = Expecting::Value(Target::After(0));

/// The outermost list on the path. A large document is cut between its elements.
pub struct Spine {
    open: Vec<Open>,
    /// How its first element starts, as far as the first key.
    pub opening: Vec<u8>,
}

pub struct Route<'a> {
    steps: &'a [PathStep],
    open: Vec<Open>,
    expecting: Expecting,
    /// Whether the path has led to a row, or to a place that could hold some.
    has_path: bool,
    /// The deepest step that a key was tried for, and some keys that it met.
    keys: (usize, Vec<String>),
}

/// Why a step could not be made.
enum Halt {
    /// The token at the step's start is wrong, or goes on beyond the block.
    Token,
    Wrong(Error),
}

impl From<Stop> for Halt {
    fn from(_: Stop) -> Self {
        Self::Token
    }
}

impl<'a> Route<'a> {
    pub fn check(path: &JsonPath) -> Result<()> {
        match path.steps.iter().any(|step| matches!(step, PathStep::Index(..0))) {
            true => {
                Err(Error::usage(format!("{path} counts from the end of a list, which a file is not read to first"))
                    .hint("count from its start, or use [*]"))
            }
            false => Ok(()),
        }
    }

    pub fn new(path: &'a JsonPath) -> Self {
        Self { steps: &path.steps, open: Vec::new(), expecting: DOCUMENT, has_path: false, keys: (0, Vec::new()) }
    }

    pub fn nothing_at(path: &JsonPath, file: &TextFile) -> Error {
        let mut route = Route::new(path);
        let _ = route.scan(file, &Split::whole(0, 0), Some(1 << 20), |_, _, _| Err(Error::cancelled()));
        let error = Error::usage(format!("nothing is at {:?}", path.to_string())).at(Place::source(&file.input.name));
        match (route.steps.get(route.keys.0), &route.keys.1[..]) {
            (Some(PathStep::Key(key)), keys @ [_, ..]) => error.hint(names::suggest(key, keys)),
            _ => error.hint("check `from.json.rows` against the document"),
        }
    }

    /// Says whether the path has led anywhere.
    pub fn walk(
        mut self,
        (file, spine): (&TextFile, Option<&Spine>),
        split: &Split,
        sample: Option<usize>,
        visitor: &mut impl Visitor,
    ) -> Result<bool> {
        let between = spine.map_or((Vec::new(), DOCUMENT), |spine| (spine.open.clone(), Expecting::Member));
        if split.start > 0 {
            (self.open, self.expecting) = between.clone();
        }
        let end = self.scan(file, split, sample, |route, cursor, block| {
            let is_whole = rows::take(cursor, (file, block, true), visitor)?;
            route.has_path = true;
            Ok(is_whole)
        })?;
        if end == End::Cut && (self.open, self.expecting) != between {
            Err(Error::surprise())
        } else {
            Ok(self.has_path)
        }
    }

    /// `take` is given each row, and says whether it ends within the block. Gives what follows the last block.
    fn scan(
        &mut self,
        file: &TextFile,
        split: &Split,
        sample: Option<usize>,
        mut take: impl FnMut(&mut Self, &mut Cursor, &Block) -> Result<bool>,
    ) -> Result<End> {
        let mut end = End::More;
        file.scan(split, sample, |block| {
            let mut cursor = Cursor::new(block.bytes);
            (cursor.may_go_on, end) = (block.end == End::More, block.end);
            let fail = |at: usize, error: Error| Err(error.at(file.place(block.offset + at as u64)));
            loop {
                let (byte, start) = (cursor.peek(), cursor.at);
                if start >= block.bytes.len() {
                    let is_cut_short = block.end == End::File && !self.open.is_empty();
                    return if is_cut_short { fail(start, rows::cut_short()) } else { Ok(block.bytes.len()) };
                }
                if self.is_at_row(byte) {
                    if !take(self, &mut cursor, block)? {
                        return Ok(start);
                    }
                    self.pass_value();
                    continue;
                }
                match self.advance(byte, &mut cursor, block) {
                    Ok(()) => {}
                    Err(Halt::Wrong(error)) => return fail(start, error),
                    Err(Halt::Token) => {
                        let found = rows::explain(Stop::Syntax, (file, block, true), start, cursor.at);
                        return found.map_or(Ok(start), |(at, error)| fail(at, error));
                    }
                }
            }
        })?;
        Ok(end)
    }

    /// At the path's end a list is its elements, a null is none, and anything else is one row.
    fn is_at_row(&self, byte: u8) -> bool {
        match self.expecting {
            Expecting::Value(Target::After(steps)) => steps == self.steps.len() && !matches!(byte, b'[' | b'n'),
            expecting => expecting == Expecting::Value(Target::Row),
        }
    }

    fn pass_value(&mut self) {
        self.expecting = if self.open.is_empty() { DOCUMENT } else { Expecting::CommaOrEnd };
    }

    fn advance(&mut self, byte: u8, cursor: &mut Cursor, block: &Block) -> Result<(), Halt> {
        let (start, close) = (cursor.at, self.open.last().map(|open| open.close));
        match self.expecting {
            Expecting::MemberOrEnd | Expecting::CommaOrEnd if Some(byte) == close => {
                let is_on_path = self.open.pop().is_some_and(|open| open.target != Target::Beside);
                self.has_path |= is_on_path && byte == b']' && self.expecting == Expecting::MemberOrEnd;
                cursor.at += 1;
                self.pass_value();
            }
            Expecting::CommaOrEnd if byte == b',' => (cursor.at, self.expecting) = (start + 1, Expecting::Member),
            Expecting::CommaOrEnd => {
                return Err(Halt::Wrong(rows::invalid("expected `,` or a closing bracket", block, start)));
            }
            Expecting::MemberOrEnd | Expecting::Member => self.expecting = Expecting::Value(self.member(cursor)?),
            Expecting::Value(target) => {
                let is_nested = matches!(byte, b'[' | b'{');
                let is_skipped = (target == Target::Beside || !is_nested) && cursor.skip().is_ok();
                match is_nested {
                    // A number at the very end may go on in the next block.
                    false if !is_skipped || (cursor.may_go_on && cursor.rest().is_empty()) => return Err(Halt::Token),
                    _ if is_skipped => {
                        self.has_path |= target == Target::After(self.steps.len());
                        self.pass_value();
                    }
                    _ if self.open.len() >= limits::NESTING => return Err(Halt::Wrong(rows::too_deep())),
                    _ => {
                        self.open.push(Open { close: if byte == b'[' { b']' } else { b'}' }, target, count: 0 });
                        (cursor.at, self.expecting) = (start + 1, Expecting::MemberOrEnd);
                    }
                }
            }
        }
        Ok(())
    }

    /// Steps to the value of the innermost open object's or list's next member.
    fn member(&mut self, cursor: &mut Cursor) -> Step<Target> {
        const LISTED_KEYS: usize = 50;
        let open = self.open.last_mut().ok_or(Stop::Syntax)?;
        let key = if open.close == b'}' { Some(cursor.key()?) } else { None };
        let (has_key, mut target) = (key.is_some(), Target::Beside);
        if let Target::After(done) = open.target {
            let next = |is_taken: bool| if is_taken { Target::After(done + 1) } else { Target::Beside };
            target = match (self.steps.get(done), key) {
                (None, _) => Target::Row,
                (Some(PathStep::Each), _) => next(true),
                (Some(PathStep::Key(wanted)), Some(key)) => {
                    if !self.has_path && done > self.keys.0 {
                        self.keys = (done, Vec::new());
                    }
                    if !self.has_path && done == self.keys.0 && self.keys.1.len() < LISTED_KEYS {
                        let key = String::from_utf8_lossy(key).into_owned();
                        self.keys.1.extend((!self.keys.1.contains(&key)).then_some(key));
                    }
                    next(wanted.as_bytes() == key)
                }
                // `[*]` may be left out.
                (Some(PathStep::Key(_)), None) => Target::After(done),
                (Some(PathStep::Index(wanted)), _) => {
                    open.count += 1;
                    next(!has_key && open.count - 1 == *wanted)
                }
            };
        }
        if has_key { cursor.colon().map(|()| target) } else { Ok(target) }
    }
}

impl Spine {
    /// `None` if the file is not to be cut along one.
    pub fn find(file: &TextFile, path: &JsonPath) -> Option<Self> {
        let keys = path.steps.iter().take_while(|step| matches!(step, PathStep::Key(_))).count();
        let is_picked = matches!(path.steps.get(keys), Some(PathStep::Index(_)));
        if !may_be_cut(file) || file.input.format.syntax != Syntax::Json || is_picked {
            return None;
        }
        // The list's own elements are the rows of the path that ends at it.
        let mut outer = path.clone();
        let mut first = |steps: usize| {
            let mut found = None;
            outer.steps.truncate(steps);
            let _ = Route::new(&outer).scan(file, &Split::whole(0, 0), None, |route, cursor, _| {
                let opening = cursor.rest().split_inclusive(|byte| *byte == b':').next().unwrap_or_default();
                found = Some(Self { open: route.open.clone(), opening: opening.to_vec() });
                Err(Error::cancelled())
            });
            found
        };
        let list = first(keys)?.open.iter().find(|open| open.close == b']')?.target;
        let Target::After(steps) = list else { return None };
        first(steps).filter(|spine| spine.opening.starts_with(b"{") && spine.opening.len() < 200)
    }
}
