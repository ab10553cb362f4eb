//! Entities. Those that a DOCTYPE defines as short texts are filled in, and nothing is ever fetched.

use std::collections::HashMap;

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::BytesRef;
use transship_core::{Error, Result};

use super::fault::{self, malformed};
use super::path::is_name;

const LONGEST_VALUE: usize = 1 << 10;
const MOST_ENTITIES: usize = 10_000;

#[derive(Clone, Default, PartialEq)]
pub struct Entities(HashMap<String, String>);

fn refused(why: String) -> Error {
    Error::data(why).hint("if the file is trusted, have its entities filled in first, as `xmllint --noent` does")
}

/// The text within the quotes that `text` starts with, and what follows them.
fn quoted(text: &str) -> Option<(&str, &str)> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.split_once(quote))
}

impl Entities {
    /// `doctype` is all that stands between `<!DOCTYPE` and its `>`.
    pub fn declared(doctype: &str) -> Result<Self> {
        let (mut entities, mut rest) = (Self::default(), doctype);
        while let Some(at) = rest.find(['"', '\'', '<']) {
            rest = &rest[at..];
            let passed = |start, end| rest.strip_prefix(start)?.split_once(end);
            rest = match rest.strip_prefix("<!ENTITY") {
                Some(declaration) => entities.declare(declaration.trim_ascii_start())?,
                None => (quoted(rest).or_else(|| passed("<!--", "-->")).or_else(|| passed("<?", "?>")))
                    .map_or(&rest[1..], |(_, after)| after),
            };
        }
        Ok(entities)
    }

    /// Gives what follows the entity's value.
    fn declare<'a>(&mut self, declaration: &'a str) -> Result<&'a str> {
        let unparameterised = declaration.strip_prefix('%').map_or(declaration, str::trim_ascii_start);
        let (name, rest) = unparameterised.split_once([' ', '\t', '\r', '\n']).unwrap_or_default();
        let shown = fault::tag(name);
        let Some((written, rest)) = quoted(rest.trim_ascii_start()) else {
            return Err(refused(format!("the external entity {shown:?} is refused, since it would read another file")));
        };
        if declaration.starts_with('%') || written.contains('<') {
            return Err(refused(format!(
                "the entity {shown:?} is refused, since it stands for markup and not for text"
            )));
        }
        let mut value = String::new();
        self.fill_in(written, false, &mut value, LONGEST_VALUE)?;
        // The predefined ones may be declared again, in a spelling that is meant to be read twice.
        if resolve_xml_entity(name).is_none() {
            self.0.entry(name.to_owned()).or_insert(value);
        }
        if self.0.len() > MOST_ENTITIES {
            return Err(refused(format!("there are more than {MOST_ENTITIES} entities, which is the limit")));
        }
        Ok(rest)
    }

    /// Adds what `&name;` stands for.
    pub fn resolve(&self, name: &str, out: &mut String) -> Result<()> {
        if let Some(text) = resolve_xml_entity(name).or_else(|| self.0.get(name).map(String::as_str)) {
            out.push_str(text);
            return Ok(());
        }
        match BytesRef::new(name).resolve_char_ref() {
            Ok(Some(character)) => out.push(character),
            Ok(None) if is_name(name) => {
                return Err(malformed(format!("the entity &{}; is not defined in the file", fault::tag(name)))
                    .hint("write the character itself, or its number as in `&#160;`; an external DTD is never read"));
            }
            Ok(None) => return Err(fault::bare_ampersand()),
            Err(_) => return Err(malformed("a reference by number is not that of a character")),
        }
        Ok(())
    }

    /// Adds `written` with its references filled in, until `out` would be longer than `most`.
    pub fn fill_in(&self, written: &str, is_attribute: bool, out: &mut String, most: usize) -> Result<()> {
        let mut rest = written;
        loop {
            let (plain, reference) = rest.split_once('&').map_or((rest, None), |(plain, rest)| (plain, Some(rest)));
            push_text(plain, is_attribute, out);
            if out.len() > most {
                return Err(expands());
            }
            let Some(reference) = reference else { return Ok(()) };
            let name;
            (name, rest) = reference.split_once(';').ok_or_else(fault::bare_ampersand)?;
            self.resolve(name, out)?;
        }
    }
}

pub fn expands() -> Error {
    refused("entity expansion is refused: the text would grow past the limit".to_owned())
}

/// XML reads every line end as a line feed, and in an attribute as a space, like a tab.
#[inline]
pub fn push_text(text: &str, is_attribute: bool, out: &mut String) {
    let is_changed = |byte: u8| if is_attribute { byte < b' ' } else { byte == b'\r' };
    if !text.bytes().fold(false, |any, byte| any | is_changed(byte)) {
        return out.push_str(text);
    }
    let mut previous = ' ';
    for letter in text.chars() {
        match (std::mem::replace(&mut previous, letter), letter) {
            ('\r', '\n') => {}
            (_, '\r' | '\n' | '\t') if is_attribute => out.push(' '),
            (_, '\r') => out.push('\n'),
            _ => out.push(letter),
        }
    }
}
