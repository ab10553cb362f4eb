//! What can be wrong with a document.

use std::fmt::Display;

use transship_core::{Error, limits};

/// Each level may become a list and an object.
pub const MOST_DEPTH: usize = limits::NESTING / 2;

pub enum Fault {
    /// The block ends before what is being read does.
    Cut,
    Wrong(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Wrong(error)
    }
}

pub fn malformed(why: impl Display) -> Error {
    Error::data(format!("this is not well-formed XML: {why}"))
}

/// A name as a message shows it. What is no name could be part of a value.
pub fn tag(name: &str) -> &str {
    if name.len() <= 100 && super::path::is_name(name) { name } else { "…" }
}

pub fn wrongly_closed(expected: Option<&str>, found: &str) -> Error {
    match expected {
        Some(expected) => malformed(format!("</{}> stands where <{}> should end", tag(found), tag(expected))),
        None => malformed(format!("</{}> ends an element that never began", tag(found))),
    }
    .hint("correct the tags there")
}

pub fn bad_name() -> Error {
    malformed("a tag has no valid name").hint("in text, write `<` as `&lt;`")
}

pub fn bad_attribute() -> Error {
    malformed("an attribute is not written as name=\"value\"").hint("in text, write `<` as `&lt;`")
}

pub fn bare_ampersand() -> Error {
    malformed("`&` starts no reference").hint("in text, write `&` as `&amp;`")
}

pub fn cut_short() -> Error {
    Error::data("the file ends in the middle of its XML")
        .hint("it was probably cut short: fetch or export it again")
        .hint("if it is whole, look there for a tag, quote or comment that is never closed")
}

pub fn too_deep() -> Error {
    Error::data(format!("elements are nested more than {MOST_DEPTH} deep, which is the limit"))
        .hint("look there for tags that are never closed")
}

/// `at_end` says whether the library had read all of the block.
pub fn of_library(cause: quick_xml::Error, at_end: bool) -> Fault {
    use quick_xml::Error::{IllFormed, Syntax};
    use quick_xml::errors::IllFormedError::{MismatchedEndTag, UnclosedReference};
    Fault::Wrong(match cause {
        IllFormed(MismatchedEndTag { expected, found }) => wrongly_closed(Some(&expected), &found),
        Syntax(_) | IllFormed(UnclosedReference) if at_end => return Fault::Cut,
        IllFormed(UnclosedReference) => bare_ampersand(),
        cause => malformed(cause),
    })
}
