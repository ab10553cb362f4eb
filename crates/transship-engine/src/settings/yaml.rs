//! YAML to a tree of texts. `No` and `01` stay as they are written, since only an option's type says what they mean.

use std::collections::HashMap;
use std::path::Path;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, StrInput};
use transship_core::{Error, Place, Result};

use super::node::{Map, Node, Value};

/// Aliases count in full, so that a few lines cannot stand for billions of values.
const MOST_VALUES: usize = 200_000;
/// A long text counts as several values.
const BYTES_OF_A_VALUE: usize = 32;
const MOST_DEPTH: usize = 64;

pub fn read(path: &Path) -> Result<Node> {
    parse(&text(path)?, path)
}

pub fn text(path: &Path) -> Result<String> {
    let unreadable = |cause| Error::io("read", path.display(), cause).with_kind(transship_core::Kind::Usage);
    let bytes = std::fs::read(path).map_err(unreadable)?;
    String::from_utf8(bytes)
        .map_err(|_| Error::usage("the text is not UTF-8").at(Place::source(path.display())).hint("save it as UTF-8"))
}

pub fn parse(text: &str, path: &Path) -> Result<Node> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut reader = Reader { parser: Parser::new_from_str(text), text, path, anchors: HashMap::new(), values: 0 };
    let root = reader.node(0)?.unwrap_or_default();
    match reader.node(0)? {
        Some(second) => Err(second.error("a second YAML document starts here").hint("remove the `---` above it")),
        None => Ok(root),
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    path: &'a Path,
    /// Each with the number of values in it.
    anchors: HashMap<usize, (Node, usize)>,
    values: usize,
}

impl Reader<'_> {
    fn place(&self, marker: &Marker) -> Place {
        Place { character: Some(marker.col() as u64 + 1), ..Place::line(self.path.display(), marker.line() as u64) }
    }

    fn malformed(&self, marker: &Marker, why: &str) -> Error {
        let line = self.text.lines().nth(marker.line().saturating_sub(1)).unwrap_or_default();
        let error = Error::usage(format!("this is not valid YAML: {why}")).at(self.place(marker));
        match () {
            () if line.starts_with('\t') => error.hint("indent with spaces, not tabs"),
            () if line.contains("${") || line.contains(['*', '!']) => error.hint(QUOTING_HINT),
            () => error.hint("check the indentation, and the quotes and brackets"),
        }
    }

    /// The next value. `None` at the end of a list, a map or the file.
    fn node(&mut self, depth: usize) -> Result<Option<Node>> {
        let Some(next) = self.parser.next() else { return Ok(None) };
        let (event, span) = next.map_err(|fault| self.malformed(fault.marker(), fault.info()))?;
        let (origin, before) = (self.place(&span.start), self.values);
        let refuse = |message: &str| Error::usage(message).at(origin.clone());
        self.values += 1 + if let Event::Scalar(text, ..) = &event { text.len() / BYTES_OF_A_VALUE } else { 0 };
        if self.values > MOST_VALUES || depth > MOST_DEPTH {
            return Err(refuse(&format!(
                "the file has more than {MOST_VALUES} values or {MOST_DEPTH} levels, counting aliases"
            )));
        }
        let mut is_string = matches!(event, Event::Scalar(_, style, ..) if style != ScalarStyle::Plain);
        let (value, anchor) = match event {
            Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return Ok(None),
            Event::Scalar(.., Some(_)) | Event::SequenceStart(_, Some(_)) | Event::MappingStart(_, Some(_)) => {
                return Err(refuse("a value starts with `!`").hint(QUOTING_HINT));
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, _)
                if ["", "~", "null", "Null", "NULL"].contains(&&*text) =>
            {
                (Value::Null, anchor)
            }
            Event::Scalar(text, _, anchor, _) => (Value::Text(text.into_owned()), anchor),
            Event::SequenceStart(anchor, _) => {
                (Value::List(std::iter::from_fn(|| self.node(depth + 1).transpose()).collect::<Result<_>>()?), anchor)
            }
            Event::MappingStart(anchor, _) => (Value::Map(self.entries(depth + 1)?), anchor),
            Event::Alias(anchor) => {
                let (node, size) =
                    self.anchors.get(&anchor).ok_or_else(|| refuse("an alias is used within its own anchor"))?;
                (self.values, is_string) = (self.values + size, node.is_string);
                (node.value.clone(), 0)
            }
            _ => return self.node(depth),
        };
        let node = Node { origin, is_string, ..value.into() };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.values - before));
        }
        Ok(Some(node))
    }

    fn entries(&mut self, depth: usize) -> Result<Map> {
        let mut map = Map::new();
        while let Some(key) = self.node(depth)? {
            let name = key.text("a key").map_err(|error| error.hint(QUOTING_HINT))?;
            let Node { value, is_string, .. } = self.node(depth)?.unwrap_or_default();
            // In brackets, YAML reads `mode:append` as a key without a value. What follows the colon may be a secret.
            if let Some((start, _)) = name.split_once(':').filter(|_| matches!(value, Value::Null)) {
                return Err(key.error(format!("{start}: has no value")).hint("put a space after the colon"));
            }
            if map.insert(name.to_owned(), Node { is_string, ..key.with(value) }).is_some() {
                return Err(key.error(format!("{name} is set twice")).hint("remove one of them"));
            }
        }
        with_merged(map)
    }
}

/// YAML's `<<` brings in the entries of other maps. The map's own win, and then the first.
fn with_merged(mut own: Map) -> Result<Map> {
    let Some(merged) = own.shift_remove("<<") else { return Ok(own) };
    let bases = if let Value::List(bases) = &merged.value { &bases[..] } else { std::slice::from_ref(&merged) };
    let mut map = Map::new();
    for base in bases {
        for (key, node) in base.entries("`<<`")? {
            map.entry(key).or_insert(node);
        }
    }
    map.extend(own);
    Ok(map)
}

const QUOTING_HINT: &str = "put double quotes around a value that has ${...} in it, or that starts with * or !";
