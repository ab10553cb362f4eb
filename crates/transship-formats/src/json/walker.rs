//! Hands on the rows of a split, taken out of any Singer message and screened if bad ones are kept.

use std::ops::Range;

use transship_core::{Error, Result};

use super::cursor::{Cursor, Step, Stop};
use super::rows::Visitor;
use super::screen::Screen;
use crate::singer::{Taken, Unwrapper};
use crate::text::Block;

/// What is done with each row.
pub trait Rows {
    /// Whether [`Self::undo`] leaves no trace of a row. If not, a row is screened before it is pushed.
    const CAN_UNDO: bool = false;

    fn push(&mut self, cursor: &mut Cursor, block: &Block) -> Step;

    fn undo(&mut self) {}

    fn accept(&mut self, _bytes: usize, _block: &Block) -> Result<()> {
        Ok(())
    }

    /// `json` is the row's object, if it has a sound one.
    fn set_aside(&mut self, _row: Range<usize>, _json: Option<String>, _error: Error, _block: &Block) -> Result<()> {
        Ok(())
    }
}

pub struct Walker<'a, R> {
    pub rows: R,
    pub screen: Option<Screen<'a>>,
    pub superseded: u64,
    singer: Option<Unwrapper<'a>>,
    in_array: bool,
    taken: Taken,
    refused: Option<String>,
}

impl<'a, R> Walker<'a, R> {
    pub fn new(rows: R, singer: Option<Unwrapper<'a>>, screen: Option<Screen<'a>>, in_array: bool) -> Self {
        Self { rows, screen, superseded: 0, singer, in_array, taken: Taken::Record, refused: None }
    }
}

#[inline(always)]
fn take(
    singer: &mut Option<Unwrapper>,
    (cursor, block): (&mut Cursor, &Block),
    push: impl FnOnce(&mut Cursor) -> Step,
) -> Step<Taken> {
    match singer {
        Some(singer) => singer.unwrap(cursor, block, push),
        None => push(cursor).map(|()| Taken::Record),
    }
}

impl<R: Rows> Visitor for Walker<'_, R> {
    fn row(&mut self, cursor: &mut Cursor, block: &Block) -> Step {
        let (start, checks_end) = (cursor.at, self.screen.is_some() && !self.in_array);
        let ended = |cursor: &mut Cursor, taken| if checks_end { cursor.ends_row().map(|()| taken) } else { Ok(taken) };
        let mut screen = |singer: &mut _, cursor: &mut Cursor| {
            let Some(screen) = &mut self.screen else { return Ok(()) };
            cursor.at = start;
            take(singer, (cursor, block), |cursor| screen.check(cursor)).and_then(|taken| ended(cursor, taken))?;
            cursor.at = start;
            Ok(())
        };
        if !R::CAN_UNDO {
            screen(&mut self.singer, cursor)?;
        }
        match take(&mut self.singer, (cursor, block), |cursor| self.rows.push(cursor, block)) {
            // A bad row is no surprise.
            Err(Stop::Misfit) if R::CAN_UNDO => screen(&mut self.singer, cursor).and(Err(Stop::Misfit)),
            outcome => ended(cursor, outcome?).map(|taken| self.taken = taken),
        }
    }

    fn undo(&mut self) {
        self.rows.undo();
    }

    fn accept(&mut self, bytes: usize, block: &Block) -> Result<()> {
        match self.taken {
            Taken::Record => return self.rows.accept(bytes, block),
            Taken::Superseded => self.rows.undo(),
            Taken::Nothing => return Ok(()),
        }
        self.superseded += 1;
        Ok(())
    }

    fn refusal(&mut self) -> Option<Error> {
        let error;
        (self.refused, error) = self.screen.as_mut()?.refusal.take().unzip();
        error
    }

    fn set_aside(&mut self, row: Range<usize>, error: Error, block: &Block) -> Result<()> {
        // The object alone would lose anything else on its line, other than a sound Singer message around it.
        let text = &block.bytes[row.clone()];
        let json = self.refused.take().filter(|_| super::is_valid(text));
        self.rows.set_aside(row, json, error, block)
    }
}
