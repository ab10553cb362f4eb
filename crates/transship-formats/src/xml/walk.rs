//! Walks one split of a document, and finds the rows among its elements.

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use transship_core::{Error, Result, Split, set_flag};

use super::entities::Entities;
use super::fault::{self, Fault, MOST_DEPTH};
use super::namespaces::Namespaces;
use super::row::Row;
use super::{ElementPath, ROWS_SETTING, path};
use crate::text::{Block, End, TextFile};

/// Entities and mixed content may add this many times the bytes that have been read, and a little more.
const GROWTH: usize = 10;
const FREE_GROWTH: usize = 1 << 20;
const MOST_ROW_GROWTH: usize = 64 << 20;

/// The events of a text that may start and end anywhere between two of them.
pub struct Events<'a> {
    pub text: &'a str,
    reader: Reader<&'a [u8]>,
    /// Where the last event starts.
    pub last: usize,
}

impl<'a> Events<'a> {
    /// A character that is cut off at the end is left out.
    pub fn new(bytes: &'a [u8]) -> Self {
        let whole = |fault: simdutf8::compat::Utf8Error| simdutf8::basic::from_utf8(&bytes[..fault.valid_up_to()]);
        let text = simdutf8::compat::from_utf8(bytes).or_else(whole).unwrap_or_default();
        let mut reader = Reader::from_str(text);
        reader.config_mut().allow_unmatched_ends = true;
        Self { text, reader, last: 0 }
    }

    #[inline]
    pub fn position(&self) -> usize {
        self.text.len() - self.reader.get_ref().len()
    }

    #[inline]
    pub fn next(&mut self) -> Result<Event<'a>, Fault> {
        self.last = self.position();
        self.reader.read_event().map_err(|cause| {
            // The library stops before an unfinished `<!`, and does not count a byte-order mark.
            let at_end = self.reader.buffer_position() as usize + "\u{feff}<!".len() >= self.text.len();
            fault::of_library(cause, at_end)
        })
    }
}

/// What is in force between rows.
#[derive(Clone, Default, PartialEq)]
pub struct Scope {
    /// Of the open elements, as they are written.
    pub names: Vec<String>,
    /// How many bindings were in force before each of them.
    bindings: Vec<usize>,
    pub namespaces: Namespaces,
    pub entities: Entities,
    /// The name of the last row, as it is written.
    pub row: String,
}

/// Which elements are rows.
#[derive(Clone)]
pub struct Choice {
    pub path: ElementPath,
    /// Whether the path was only guessed, so that nothing may be passed over.
    pub is_guess: bool,
}

/// What a walk has come to.
pub enum Met<'a, 'b> {
    Row(&'a mut Row<'b>),
    /// An element outside the rows, which is the last in the scope, and whether it has attributes.
    Other(bool),
}

pub struct Walk<'a> {
    pub file: &'a TextFile,
    pub choice: Option<&'a Choice>,
    /// What is in force where one split ends and the next starts.
    pub between: Option<&'a Scope>,
    pub row: Row<'a>,
}

fn beside_rows(what: String, path: &ElementPath) -> Error {
    Error::usage(format!("{what} stands beside the elements that were taken for the rows"))
        .hint(format!("to leave it out, use {}; or name other rows there", set_flag(ROWS_SETTING, path)))
}

impl Scope {
    fn enter(&mut self, element: &BytesStart) -> Result<()> {
        let name = element.name().into_inner();
        if !path::is_name(name) {
            return Err(fault::bad_name());
        }
        self.names.push(name.to_owned());
        self.bindings.push(self.namespaces.count());
        if self.names.len() > MOST_DEPTH { Err(fault::too_deep()) } else { self.namespaces.bind(element) }
    }

    fn leave(&mut self, name: &str) -> Result<()> {
        self.namespaces.truncate(self.bindings.pop().unwrap_or(0));
        let expected = self.names.pop();
        if expected.as_deref() == Some(name) { Ok(()) } else { Err(fault::wrongly_closed(expected.as_deref(), name)) }
    }

    /// Takes text that is in no row.
    fn pass(&self, guess: Option<&ElementPath>) -> Result<()> {
        match guess {
            _ if self.names.is_empty() => Err(fault::malformed("text stands outside the root element")
                .hint("remove it, or name the file's format with `--set from.format=...`")),
            Some(path) => Err(beside_rows("text".to_owned(), path)),
            None => Ok(()),
        }
    }
}

impl<'a> Walk<'a> {
    /// `visit` is also given what is in force, the element's offset, and its block.
    pub fn run(
        &mut self,
        split: &Split,
        sample: Option<usize>,
        mut visit: impl FnMut(Met<'_, 'a>, &Scope, u64, &Block) -> Result<()>,
    ) -> Result<()> {
        let mut scope = self.between.filter(|_| split.start > 0).cloned().unwrap_or_default();
        let guess = self.choice.filter(|choice| choice.is_guess).map(|choice| &choice.path);
        let (file, mut growth, mut lacks_root) = (self.file, 0, false);
        file.scan(split, sample, |block| {
            let mut events = Events::new(block.bytes);
            let read = (block.offset - split.start) as usize + block.bytes.len();
            loop {
                let (start, bindings) = (events.position(), scope.namespaces.count());
                let (offset, mut is_visitors) = (block.offset + start as u64, false);
                let mut step = || -> Result<bool, Fault> {
                    let mut visit = |met: Met<'_, 'a>, scope: &Scope| {
                        visit(met, scope, offset, block).inspect_err(|_| is_visitors = true)
                    };
                    let (element, is_empty) = match events.next()? {
                        Event::Start(element) => (element, false),
                        Event::Empty(element) => (element, true),
                        Event::Eof => return Ok(false),
                        other => {
                            match &other {
                                Event::End(end) => scope.leave(end.name().into_inner())?,
                                Event::Text(text)
                                    if text.trim_matches([' ', '\t', '\r', '\n', '\u{feff}', '\u{1a}']).is_empty() => {}
                                Event::Text(_) | Event::CData(_) | Event::GeneralRef(_) => scope.pass(guess)?,
                                Event::DocType(doctype) => scope.entities = Entities::declared(doctype)?,
                                _ => {}
                            }
                            lacks_root |= matches!(other, Event::Decl(_) | Event::DocType(_));
                            return Ok(true);
                        }
                    };
                    let name = element.name().into_inner();
                    lacks_root = false;
                    if self.choice.is_some_and(|choice| choice.path.names(&scope.names, name)) {
                        name.clone_into(&mut scope.row);
                        let most = (GROWTH * read + FREE_GROWTH).saturating_sub(growth).min(MOST_ROW_GROWTH);
                        self.row.read((&element, is_empty), &mut events, &mut scope, most)?;
                        growth += self.row.growth;
                        visit(Met::Row(&mut self.row), &scope)?;
                        return Ok(true);
                    }
                    scope.enter(&element)?;
                    if let Some(path) = guess.filter(|path| !path.leads_through(&scope.names)) {
                        return Err(beside_rows(format!("<{}>", fault::tag(name)), path).into());
                    }
                    visit(Met::Other(!element.attributes_raw().trim_ascii().is_empty()), &scope)?;
                    if is_empty {
                        scope.leave(name)?;
                    }
                    Ok(true)
                };
                match (step(), block.end) {
                    (Ok(true), _) => {}
                    (Ok(false), End::Cut) if Some(&scope) != self.between => return Err(Error::surprise()),
                    (Ok(false), End::File) if lacks_root || !scope.names.is_empty() => {
                        return Err(fault::cut_short().at(file.place(offset)));
                    }
                    (Ok(false), _) => return Ok(start),
                    (Err(Fault::Cut), End::File) => {
                        return Err(fault::cut_short().at(file.place(block.offset + events.last as u64)));
                    }
                    (Err(Fault::Cut), _) => {
                        scope.namespaces.truncate(bindings);
                        return Ok(start);
                    }
                    (Err(Fault::Wrong(error)), _) if is_visitors => return Err(error),
                    (Err(Fault::Wrong(error)), _) => {
                        return Err(error.at(file.place(block.offset + events.last as u64)));
                    }
                }
            }
        })
    }
}

/// Where a row starts in `window`: at a tag of its name, after which no other element ends before its parent does.
pub fn find_start(window: &[u8], between: &Scope) -> Option<usize> {
    const TRIED_TAGS: usize = 50;
    let tag = format!("<{}", between.row);
    let is_whole = |at: &usize| matches!(window.get(at + tag.len()), Some(b'>' | b'/' | ..=b' '));
    memchr::memmem::find_iter(window, &tag).filter(is_whole).take(TRIED_TAGS).find(|at| {
        let (mut events, mut depth) = (Events::new(&window[*at..]), 0_usize);
        loop {
            match events.next() {
                Ok(Event::Start(_)) => depth += 1,
                Ok(Event::End(_)) if depth > 0 => depth -= 1,
                Ok(Event::End(end)) => return between.names.last().is_some_and(|name| name == end.name().into_inner()),
                // Such as the end of a comment or of CDATA.
                Ok(Event::Text(text)) if depth == 0 && !text.trim_ascii().is_empty() => return false,
                Ok(Event::Eof) | Err(Fault::Cut) => return true,
                Err(Fault::Wrong(_)) => return false,
                Ok(_) => {}
            }
        }
    })
}
