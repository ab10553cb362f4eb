//! Reads one row's element into a flat tree, and writes that as JSON.

use std::borrow::Cow;
use std::ops::Range;

use quick_xml::events::{BytesStart, Event};
use transship_core::{Error, Result, set_flag};

use super::fault::{self, Fault, MOST_DEPTH};
use super::layout::{Layout, Place, ROW, TEXT_MEMBER, mark};
use super::path::is_name;
use super::walk::{Events, Scope};
use super::{ElementPath, ROWS_SETTING, XmlOptions, entities, namespaces, typing};
use crate::value::json_string;

const MOST_NODES: usize = 2_000_000;
const SCHEMA_INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    /// Nothing, or only the white space between children.
    None,
    Nil,
    Blank,
    Text,
    /// In [`Row::apart`].
    Apart,
}

/// An element or an attribute. What is within an element follows it.
struct Node {
    place: u32,
    /// The first node that is not within it.
    end: u32,
    /// Its next sibling of the same place. 0 stands for none.
    twin: u32,
    is_twin: bool,
    content: Content,
    text: Range<u32>,
}

impl Node {
    #[inline]
    fn text<'a>(&self, text: &'a str, apart: &'a str) -> &'a str {
        let range = self.text.start as usize..self.text.end as usize;
        match self.content {
            Content::None | Content::Nil => "",
            Content::Blank | Content::Text => &text[range],
            Content::Apart => &apart[range],
        }
    }
}

/// An element that has not ended.
struct Open {
    node: usize,
    place: usize,
    /// Tells it from every other element of its place.
    serial: u64,
    /// How many bindings were in force before it, and which is its own.
    bindings: usize,
    namespace: Option<usize>,
    /// Its place's child that probably comes next.
    expected: usize,
    has_children: bool,
    has_text: bool,
    /// Where its content starts in the block.
    start: usize,
}

pub struct Row<'a> {
    /// It is owned once a row has shown something new.
    pub layout: Cow<'a, Layout>,
    options: &'a XmlOptions,
    nodes: Vec<Node>,
    /// All the text in order, so that an element's own is one range, whatever children interrupt it.
    text: String,
    /// The values of attributes, and raw content.
    apart: String,
    open: Vec<Open>,
    /// For each place, the serial of the parent that last had it, and the node there.
    last: Vec<(u64, u32)>,
    serial: u64,
    key: String,
    /// How many bytes entities and mixed content have added to the row, and how many they may.
    pub growth: usize,
    most_growth: usize,
}

#[inline]
fn is_blank(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' ' | b'\n' | b'\t' | b'\r'))
}

#[inline]
fn cut_prefix(name: &str) -> (&str, &str) {
    let local = super::path::local(name);
    (&name[..(name.len() - local.len()).saturating_sub(1)], local)
}

impl<'a> Row<'a> {
    pub fn new(layout: Cow<'a, Layout>, options: &'a XmlOptions) -> Self {
        let (text, apart, key) = Default::default();
        let (nodes, open, last) = Default::default();
        Self { layout, options, nodes, text, apart, open, last, serial: 0, key, growth: 0, most_growth: 0 }
    }

    /// Reads the element that `start` has begun, and its end unless it `is_empty`.
    pub fn read(
        &mut self,
        (start, is_empty): (&BytesStart, bool),
        events: &mut Events,
        scope: &mut Scope,
        most_growth: usize,
    ) -> Result<(), Fault> {
        (self.growth, self.most_growth) = (0, most_growth);
        self.nodes.clear();
        self.text.clear();
        self.apart.clear();
        self.open.clear();
        self.begin(start, events.position(), scope)?;
        if is_empty {
            self.end(events, events.position(), scope)?;
        }
        // How many elements are open within raw content.
        let mut raw_depth = 0;
        while let Some(open) = self.open.last_mut() {
            let is_raw = self.layout.places[open.place].is(mark::RAW);
            match events.next()? {
                Event::Start(_) if is_raw => raw_depth += 1,
                Event::Empty(_) if is_raw => {}
                Event::End(_) if raw_depth > 0 => raw_depth -= 1,
                Event::Start(start) => self.begin(&start, events.position(), scope)?,
                Event::Empty(start) => {
                    self.begin(&start, events.position(), scope)?;
                    self.end(events, events.position(), scope)?;
                }
                Event::End(_) => self.end(events, events.last, scope)?,
                Event::Text(text) => {
                    open.has_text = open.has_text || !is_blank(&text);
                    entities::push_text(&text, false, &mut self.text);
                }
                Event::CData(text) => {
                    open.has_text = open.has_text || !is_blank(&text);
                    entities::push_text(&text, false, &mut self.text);
                }
                Event::GeneralRef(name) => {
                    let before = self.text.len();
                    scope.entities.resolve(&name, &mut self.text)?;
                    open.has_text = open.has_text || !is_blank(&self.text[before..]);
                    self.growth += (self.text.len() - before).saturating_sub(name.len() + 2);
                    if self.growth > self.most_growth {
                        return Err(entities::expands().into());
                    }
                }
                Event::Eof => return Err(Fault::Cut),
                Event::DocType(_) | Event::Decl(_) => {
                    return Err(fault::malformed("a document starts within a row").into());
                }
                Event::Comment(_) | Event::PI(_) => {}
            }
            if self.open.len() + raw_depth > MOST_DEPTH {
                return Err(fault::too_deep().into());
            }
        }
        Ok(())
    }

    #[inline]
    fn mark(&mut self, place: usize, mark: u8) {
        if self.layout.places[place].marks & mark != mark {
            self.layout.to_mut().places[place].marks |= mark;
        }
    }

    /// What the options say of an element that begins here.
    fn asked_marks(&self, name: &str, scope: &Scope) -> u8 {
        let inner = self.open.iter().skip(1).map(|open| self.layout.places[open.place].name.as_str());
        let row = (!self.open.is_empty()).then_some(scope.row.as_str());
        let parents: Vec<&str> = scope.names.iter().map(String::as_str).chain(row).chain(inner).collect();
        let asked =
            |paths: &[ElementPath], mark| if paths.iter().any(|path| path.names(&parents, name)) { mark } else { 0 };
        let XmlOptions { lists, objects, raw, .. } = self.options;
        asked(lists, mark::LIST) | asked(objects, mark::OBJECT) | asked(raw, mark::RAW)
    }

    /// The place of a member of the innermost open element. `foreign` is its namespace, if that is not the element's.
    #[inline]
    fn place(&mut self, name: &str, is_attribute: bool, foreign: Option<&str>, scope: &Scope) -> Result<usize> {
        let Some(parent) = self.open.last_mut() else { return Ok(ROW) };
        let mut key = super::path::local(name);
        if let Some(uri) = foreign {
            self.key.clear();
            self.key.extend([key, " ", uri]);
            key = &self.key;
        }
        let members = self.layout.places[parent.place].members(is_attribute);
        let expected = members.get_index(parent.expected).filter(|(known, _)| &***known == key);
        let found = expected.map(|(_, place)| (parent.expected, *place));
        if let Some((index, place)) = found.or_else(|| members.get_full(key).map(|(index, _, place)| (index, *place))) {
            parent.expected = index + 1;
            return Ok(place);
        }
        let (parent, key) = (parent.place, key.to_owned());
        if !is_name(name) || !is_name(super::path::local(name)) {
            return Err(if is_attribute { fault::bad_attribute() } else { fault::bad_name() });
        }
        let marks = if is_attribute { 0 } else { self.asked_marks(name, scope) };
        let layout = self.layout.to_mut();
        let place = layout.add(parent, is_attribute, &key, Place { name: name.to_owned(), marks, ..Place::default() });
        layout.check_size().map(|()| place)
    }

    /// Adds a node to the innermost open element, and says whether that had one of the place already.
    #[inline]
    fn push(&mut self, place: usize, content: Content, text: Range<usize>) -> Result<bool> {
        let (node, parent) = (self.nodes.len() as u32, self.open.last().map_or(0, |open| open.serial));
        if self.last.len() <= place {
            self.last.resize(self.layout.places.len(), (0, 0));
        }
        let (earlier_parent, earlier) = std::mem::replace(&mut self.last[place], (parent, node));
        let is_twin = earlier_parent == parent && parent > 0;
        if is_twin {
            self.nodes[earlier as usize].twin = node;
        }
        let text = text.start as u32..text.end as u32;
        self.nodes.push(Node { place: place as u32, end: node + 1, twin: 0, is_twin, content, text });
        if self.nodes.len() > MOST_NODES {
            return Err(Error::data(format!(
                "a row has more than {MOST_NODES} elements and attributes, which is the limit"
            ))
            .hint(format!("name the element that repeats, as in {}", set_flag(ROWS_SETTING, "orders/order"))));
        }
        Ok(is_twin)
    }

    fn begin(&mut self, element: &BytesStart, start: usize, scope: &mut Scope) -> Result<()> {
        let (name, bindings) = (element.name().into_inner(), scope.namespaces.count());
        scope.namespaces.bind(element)?;
        let prefix = cut_prefix(name).0;
        let (namespace, mut foreign) = (scope.namespaces.find(prefix), None);
        match self.open.last_mut() {
            Some(parent) => {
                parent.has_children = true;
                if namespace != parent.namespace || (namespace.is_none() && !prefix.is_empty()) {
                    let uri = scope.namespaces.uri(namespace).unwrap_or(prefix);
                    foreign =
                        Some(uri).filter(|uri| !uri.is_empty() && scope.namespaces.uri(parent.namespace) != Some(uri));
                }
            }
            None if !self.options.raw.is_empty() && self.serial == 0 => {
                self.mark(ROW, self.asked_marks(name, scope) & mark::RAW);
            }
            None => {}
        }
        let (place, node) = (self.place(name, false, foreign, scope)?, self.nodes.len());
        if self.push(place, Content::None, self.text.len()..0)? {
            self.mark(place, mark::LIST);
        }
        self.serial += 1;
        let (serial, has_children, has_text) = (self.serial, false, false);
        self.open.push(Open { node, place, serial, bindings, namespace, expected: 0, has_children, has_text, start });
        if !element.attributes_raw().is_empty() {
            self.attributes(element, node, scope)?;
        }
        Ok(())
    }

    fn attributes(&mut self, element: &BytesStart, node: usize, scope: &Scope) -> Result<()> {
        for attribute in element.attributes().with_checks(false) {
            let attribute = attribute.map_err(|_| fault::bad_attribute())?;
            let name = attribute.key.into_inner();
            if namespaces::bound_by(name).is_some() {
                continue;
            }
            let (prefix, local) = cut_prefix(name);
            let foreign =
                (!prefix.is_empty()).then(|| scope.namespaces.uri(scope.namespaces.find(prefix)).unwrap_or(prefix));
            if local == "nil" && matches!(foreign, Some(SCHEMA_INSTANCE | "xsi")) {
                if matches!(attribute.value.trim_ascii(), "true" | "1") {
                    self.nodes[node].content = Content::Nil;
                }
                continue;
            }
            let (place, start) = (self.place(name, true, foreign, scope)?, self.apart.len());
            let written = start + attribute.value.len();
            let most = written + self.most_growth.saturating_sub(self.growth);
            scope.entities.fill_in(&attribute.value, true, &mut self.apart, most)?;
            self.growth += self.apart.len().saturating_sub(written);
            if self.push(place, Content::Apart, start..self.apart.len())? {
                return Err(fault::malformed(format!("the attribute {:?} is given twice", fault::tag(name))));
            }
        }
        self.open.last_mut().into_iter().for_each(|open| open.expected = 0);
        Ok(())
    }

    /// `content_end` is where the element's end tag starts in the block.
    #[inline]
    fn end(&mut self, events: &Events, content_end: usize, scope: &mut Scope) -> Result<()> {
        let Some(open) = self.open.pop() else { return Ok(()) };
        scope.namespaces.truncate(open.bindings);
        let end = self.nodes.len() as u32;
        let node = &mut self.nodes[open.node];
        (node.end, node.text.end) = (end, self.text.len() as u32);
        let mark;
        (node.content, mark) = if self.layout.places[open.place].is(mark::RAW) && content_end > open.start {
            let start = self.apart.len() as u32;
            self.apart.push_str(&events.text[open.start..content_end]);
            node.text = start..self.apart.len() as u32;
            (Content::Apart, mark::TEXT)
        } else if open.has_text {
            (Content::Text, mark::TEXT)
        } else if open.has_children || node.text.is_empty() || node.content == Content::Nil {
            (node.content, 0)
        } else {
            (Content::Blank, mark::BLANK)
        };
        if open.has_text && open.has_children {
            self.growth += node.text.len();
            if self.growth > self.most_growth {
                return Err(Error::data(
                    "text among elements is nested so deep that repeating it would pass the limit",
                )
                .hint("keep it once, with its markup, by naming its outermost element in `from.xml.raw`"));
            }
        }
        self.mark(open.place, mark);
        Ok(())
    }

    /// Notes what the row's own text, attributes and children show about the types of columns.
    pub fn observe(&mut self) {
        let (layout, mut at) = (self.layout.to_mut(), 0);
        while let Some(node) = self.nodes.get(at) {
            let text = node.text(&self.text, &self.apart).as_bytes();
            layout.places[node.place as usize].values.observe(typing::kind(text), text);
            at = if at == 0 { 1 } else { node.end as usize };
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.write_object(0, out);
    }

    fn write_object(&self, index: usize, out: &mut Vec<u8>) {
        let (node, mut at) = (&self.nodes[index], index + 1);
        out.push(b'{');
        while at < node.end as usize {
            let member = &self.nodes[at];
            if !member.is_twin {
                self.write_member(at, out);
                out.push(b',');
            }
            at = member.end as usize;
        }
        let has_text = match node.content {
            Content::None | Content::Nil => false,
            // Where elements may stand, white space only lays them out.
            Content::Blank => self.layout.places[node.place as usize].children.is_empty(),
            Content::Text | Content::Apart => true,
        };
        if has_text {
            json_string(TEXT_MEMBER, out);
            out.push(b':');
            json_string(node.text(&self.text, &self.apart), out);
        }
        out.pop_if(|last| *last == b',');
        out.push(b'}');
    }

    #[inline]
    fn write_member(&self, mut at: usize, out: &mut Vec<u8>) {
        let place = &self.layout.places[self.nodes[at].place as usize];
        out.extend_from_slice(&place.spelt);
        out.extend(place.is(mark::LIST).then_some(b'['));
        loop {
            let node = &self.nodes[at];
            match node.content {
                Content::Nil if node.end as usize == at + 1 => out.extend_from_slice(b"null"),
                _ if place.is_object() => self.write_object(at, out),
                _ => json_string(node.text(&self.text, &self.apart), out),
            }
            at = node.twin as usize;
            if at == 0 {
                return out.extend(place.is(mark::LIST).then_some(b']'));
            }
            out.push(b',');
        }
    }
}
