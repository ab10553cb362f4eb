//! JSON Lines, JSON arrays, and rows within JSON documents.

mod columns;
pub(crate) mod cursor;
mod path;
mod read;
mod route;
pub(crate) mod rows;
mod screen;
pub mod search;
pub(crate) mod shape;
mod tree;
mod walker;

use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use columns::Columns;
pub use cursor::minify;
pub use path::{JsonPath, PathStep};
pub use read::open;
pub(crate) use read::{ENCODING_SETTING, Json, Part};

use crate::Encoding;

/// How JSON and Singer files are read.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JsonOptions {
    /// Where the rows are within each document, such as `entry[*].resource`.
    #[schemars(with = "Option<String>")]
    pub rows: Option<JsonPath>,
    /// The file's text encoding, such as `windows-1252`, if it is not UTF-8 and has no byte-order mark.
    pub encoding: Option<Encoding>,
}

pub fn is_valid(text: &[u8]) -> bool {
    let mut parser = jiter::Jiter::new(text);
    parser.next_skip().and_then(|()| parser.finish()).is_ok()
}

/// A valid document as one line, with its end. A raw line end within it can only be white space.
pub fn line(document: &[u8]) -> Vec<u8> {
    let mut line = [document.trim_ascii(), b"\n"].concat();
    memchr::memchr2_iter(b'\n', b'\r', document.trim_ascii()).for_each(|at| line[at] = b' ');
    line
}

/// The elements of a JSON array, as they are written.
pub fn elements(array: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut cursor, mut elements) = (cursor::Cursor::new(array), Vec::new());
    let mut more = (cursor.peek() == b'[').then(|| cursor.enter(b']'))?;
    while more {
        elements.push(cursor.skip().ok()?);
        more = cursor.next_member(b']').ok()?;
    }
    cursor.rest().trim_ascii().is_empty().then_some(elements)
}

/// The text of a JSON string. Any other value is given as it is written.
pub fn unquote<'a>(value: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
    let mut cursor = cursor::Cursor::new(value);
    if cursor.peek() != b'"' {
        return value;
    }
    cursor.string().unwrap_or(value).clone_into(buffer);
    buffer
}
