//! One option's text with its references filled in, and where each piece of it came from.

use std::ops::Range;

use transship_core::{Error, Place, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Variable,
    Secret,
    /// `${env:X}`
    Machine,
    /// `${run:env}`
    Environment,
}

/// What one reference gave. A variable's piece comes after those of the references in its value.
#[derive(Clone)]
pub struct Piece {
    pub range: Range<usize>,
    /// As it is written.
    pub reference: String,
    pub source: Source,
    /// Whether a person has entered it in the console.
    pub is_entered: bool,
    /// If not, a letter stands in for it.
    pub is_known: bool,
}

impl Piece {
    pub fn is_hidden(&self) -> bool {
        matches!(self.source, Source::Secret | Source::Machine)
    }

    /// An empty piece or range touches what it lies within.
    pub fn touches(&self, range: &Range<usize>) -> bool {
        match self.range.is_empty() || range.is_empty() {
            true => self.range.start <= range.end && range.start <= self.range.end,
            false => self.range.start < range.end && range.start < self.range.end,
        }
    }
}

/// It has no `Debug`, since it may hold secrets as plain text.
#[derive(Clone, Default)]
pub struct Filled {
    /// The path to the option.
    pub keys: Vec<String>,
    pub origin: Place,
    pub text: String,
    pub pieces: Vec<Piece>,
}

impl Filled {
    pub fn entered(&self) -> impl Iterator<Item = &Piece> {
        self.pieces.iter().filter(|piece| piece.is_entered)
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::usage(message).at(self.origin.clone())
    }
}

/// Keeps the values that were entered in the console within bounds, wherever the project file puts them.
pub trait Warden {
    fn is_entered(&self, reference: &str) -> bool;

    /// Gives the text to use, if each entered piece may stand where it does.
    fn confine(&self, option: &Filled) -> Result<String>;

    /// Refuses options that together would send a credential where it was not entered for.
    fn permit(&self, options: &[Filled]) -> Result<()>;
}
