//! Reads one of Hadoop's XML files, with the local files that it includes.

use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};
use quick_xml::events::Event;
use roxmltree::{Document, Node, ParsingOptions};
use transship_core::{Error, Place, Result};

const MOST_BYTES: u64 = 16 << 20;
const MOST_FILES: usize = 200;
const DEEPEST: usize = 16;

/// A property as one file has it. Its value may be empty.
pub struct Written {
    pub name: String,
    pub value: String,
    pub is_final: bool,
    pub origin: Place,
}

#[derive(Default)]
struct Reader {
    written: Vec<Written>,
    /// The files that are being read, the outermost first.
    open: Vec<PathBuf>,
    files: usize,
}

pub fn read(path: &Path) -> Result<Vec<Written>> {
    let mut reader = Reader::default();
    reader.file(path).map(|()| reader.written)
}

fn text_of(path: &Path) -> Result<String> {
    let unreadable = |cause| Error::usage(format!("cannot read {}: {cause}", path.display()));
    let found = path.metadata().map_err(unreadable)?;
    if !found.is_file() || found.len() > MOST_BYTES {
        return Err(Error::usage(format!("{} is not a file of at most 16 MiB", path.display())));
    }
    let bytes = std::fs::read(path).map_err(unreadable)?;
    let head = String::from_utf8_lossy(bytes.split(|byte| *byte == b'>').next().unwrap_or_default());
    let label = head.split_once("encoding").and_then(|(_, rest)| rest.split(['"', '\'']).nth(1));
    let declared = label.and_then(|label| Encoding::for_label(label.as_bytes())).map(Encoding::output_encoding);
    Ok(declared.unwrap_or(UTF_8).decode(&bytes).0.into_owned())
}

/// The parser would run out of stack. What else is malformed is for it to say.
fn is_too_deep(text: &str) -> bool {
    let (mut reader, mut depth) = (quick_xml::Reader::from_str(text), 0);
    while depth <= DEEPEST {
        match reader.read_event() {
            Ok(Event::Start(_)) => depth += 1,
            Ok(Event::End(_)) => depth = depth.saturating_sub(1),
            Ok(Event::Eof) | Err(_) => return false,
            Ok(_) => {}
        }
    }
    true
}

fn child<'a, 'input>(node: Node<'a, 'input>, name: &str) -> Option<Node<'a, 'input>> {
    node.children().find(|child| child.tag_name().name() == name)
}

/// From an element or an attribute. A comment may stand within the text.
fn part(property: Node, name: &str) -> String {
    let texts = |element: Node| element.children().filter(Node::is_text).filter_map(|node| node.text()).collect();
    let text: String = child(property, name).map_or_else(|| property.attribute(name).unwrap_or("").to_owned(), texts);
    text.trim().to_owned()
}

impl Reader {
    fn file(&mut self, path: &Path) -> Result<()> {
        let (text, real) = (text_of(path)?, path.canonicalize().unwrap_or(path.to_owned()));
        self.files += 1;
        if self.open.contains(&real) {
            return Err(Error::usage(format!("{} includes itself", path.display())));
        }
        if self.files > MOST_FILES {
            return Err(Error::usage(format!("more than {MOST_FILES} files are included, which is the limit")));
        }
        if is_too_deep(&text) {
            let error = Error::usage(format!("the XML is malformed: its elements go more than {DEEPEST} deep"));
            return Err(error.at(Place::source(path.display())).hint("look for elements that are not closed"));
        }
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        let document = Document::parse_with_options(&text, options).map_err(|cause| {
            let is_at_end =
                matches!(cause, roxmltree::Error::UnclosedRootNode | roxmltree::Error::UnexpectedEndOfStream);
            let line = if is_at_end { text.lines().count() as u64 } else { cause.pos().row.into() };
            Error::usage(format!("the XML is malformed: {cause}"))
                .at(Place::line(path.display(), line))
                .hint("correct the file, or copy it from the cluster again")
        })?;
        let root = document.root_element();
        if self.open.is_empty() && root.tag_name().name() != "configuration" {
            let error = Error::usage("it is not Hadoop's configuration, which starts with <configuration>");
            return Err(error.at(Place::source(path.display())));
        }
        self.open.push(real);
        let line_starts: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        self.element(root, path, &line_starts)?;
        self.open.pop();
        Ok(())
    }

    fn element(&mut self, node: Node, path: &Path, line_starts: &[usize]) -> Result<()> {
        let line = line_starts.partition_point(|start| *start < node.range().start) + 1;
        let origin = || Place::line(path.display(), line as u64);
        let inner = match node.tag_name().name() {
            "configuration" => Some(node),
            "include" => self.include(node, path).map_err(|error| error.at(origin()))?,
            "property" => {
                let (name, value, is_final) = (part(node, "name"), part(node, "value"), part(node, "final") == "true");
                self.written.extend((!name.is_empty()).then(|| Written { name, value, is_final, origin: origin() }));
                None
            }
            _ => None,
        };
        inner.iter().flat_map(Node::children).try_for_each(|child| self.element(child, path, line_starts))
    }

    /// Gives the fallback, if that is to be read instead.
    fn include<'a, 'input>(&mut self, node: Node<'a, 'input>, from: &Path) -> Result<Option<Node<'a, 'input>>> {
        let href = node.attribute("href").unwrap_or_default();
        let path = match url::Url::parse(href) {
            Ok(url) => url.to_file_path().ok().filter(|_| url.scheme() == "file").ok_or_else(|| {
                Error::usage(format!("xi:include names a {}:// URL, and only local files are read", url.scheme()))
                    .hint("put a copy of it beside this file, and include that")
            })?,
            Err(_) => from.with_file_name("").join(href),
        };
        if node.has_attribute("xpointer") {
            return Err(Error::usage("xi:include's xpointer cannot be honoured").hint("include the whole file"));
        }
        match child(node, "fallback") {
            Some(fallback) if !path.exists() => Ok(Some(fallback)),
            _ => self.file(&path).map(|()| None),
        }
    }
}
