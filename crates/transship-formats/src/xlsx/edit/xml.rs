//! A part of a workbook as a tree, in which all that is not touched stays as it was written.

use std::fmt::{self, Display};

use quick_xml::escape::{escape, unescape};
use quick_xml::events::{BytesStart, Event};

/// No part that a spreadsheet program writes comes near it.
const MOST_DEPTH: usize = 64;

type Fault = Box<dyn std::error::Error>;

pub enum Node {
    Element(Element),
    /// XML as it is written.
    Raw(String),
}

#[derive(Default)]
pub struct Element {
    name: String,
    /// The values are escaped.
    attributes: Vec<(String, String)>,
    pub children: Vec<Node>,
}

fn local(name: &str) -> &str {
    name.rsplit(':').next().unwrap_or(name)
}

impl Element {
    pub fn new(name: &str, attributes: &[(&str, &str)]) -> Self {
        let mut element = Self { name: name.to_owned(), ..Self::default() };
        attributes.iter().for_each(|(key, value)| element.set(key, value));
        element
    }

    pub fn holding(self, xml: String) -> Self {
        Self { children: vec![Node::Raw(xml)], ..self }
    }

    fn opened(tag: &BytesStart) -> Result<Self, Fault> {
        let mut element = Self::new(tag.name().0, &[]);
        for attribute in tag.attributes() {
            let attribute = attribute?;
            element.attributes.push((attribute.key.0.to_owned(), attribute.value.replace('"', "&quot;")));
        }
        Ok(element)
    }

    /// Gives the root. What a cell holds is left raw, which takes a fraction of the memory.
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let text = text.trim_start_matches('\u{feff}');
        let (mut reader, mut open) = (quick_xml::Reader::from_str(text), Vec::new());
        loop {
            let start = reader.buffer_position() as usize;
            let node = match reader.read_event()? {
                Event::Start(tag) if local(tag.name().0) == "c" => {
                    let inner = reader.read_to_end(tag.name())?;
                    let inner = text.get(inner.start as usize..inner.end as usize).unwrap_or_default();
                    Node::Element(Self::opened(&tag)?.holding(inner.to_owned()))
                }
                Event::Start(_) if open.len() >= MOST_DEPTH => return Err("its XML is nested too deeply".into()),
                Event::Start(tag) => {
                    open.push(Self::opened(&tag)?);
                    continue;
                }
                Event::Empty(tag) => Node::Element(Self::opened(&tag)?),
                Event::End(_) => Node::Element(open.pop().ok_or("its XML ends too early")?),
                Event::Eof => return Err("its XML is cut short".into()),
                _ => Node::Raw(text.get(start..reader.buffer_position() as usize).unwrap_or_default().to_owned()),
            };
            match (open.last_mut(), node) {
                (Some(parent), node) => parent.children.push(node),
                (None, Node::Element(root)) => return Ok(root),
                (None, Node::Raw(_)) => {}
            }
        }
    }

    /// Whatever its prefix.
    pub fn is(&self, name: &str) -> bool {
        local(&self.name) == name
    }

    /// As it is written.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.attributes.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    pub fn set(&mut self, key: &str, value: impl Display) {
        self.unset(key);
        self.attributes.push((key.to_owned(), escape(value.to_string()).into_owned()));
    }

    pub fn unset(&mut self, key: &str) {
        self.attributes.retain(|(own, _)| own != key);
    }

    pub fn elements(&self) -> impl Iterator<Item = &Self> {
        self.children.iter().filter_map(|node| if let Node::Element(own) = node { Some(own) } else { None })
    }

    pub fn elements_mut(&mut self) -> impl Iterator<Item = &mut Self> {
        self.children.iter_mut().filter_map(|node| if let Node::Element(own) = node { Some(own) } else { None })
    }

    pub fn take_elements(&mut self) -> impl Iterator<Item = Self> + use<> {
        let nodes = std::mem::take(&mut self.children).into_iter();
        nodes.filter_map(|node| if let Node::Element(own) = node { Some(own) } else { None })
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(&mut Self) -> bool) {
        self.children.retain_mut(|node| if let Node::Element(own) = node { keeps(own) } else { true });
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        self.elements().find(|own| own.is(name))
    }

    pub fn child_mut(&mut self, name: &str) -> Option<&mut Self> {
        self.elements_mut().find(|own| own.is(name))
    }

    /// Gives its place among the elements, and keeps a `count` of them right.
    pub fn push(&mut self, element: Self) -> usize {
        self.children.push(Node::Element(element));
        self.recount() - 1
    }

    pub fn recount(&mut self) -> usize {
        let count = self.elements().count();
        if self.get("count").is_some() {
            self.set("count", count);
        }
        count
    }

    /// All the raw XML within it, in order.
    pub fn raw(&self) -> String {
        let raw = |node: &Node| match node {
            Node::Element(own) => own.raw(),
            Node::Raw(xml) => xml.clone(),
        };
        self.children.iter().map(raw).collect()
    }

    pub fn text(&self) -> String {
        unescape(&self.raw()).map(|text| text.into_owned()).unwrap_or_default()
    }
}

impl Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}", self.name)?;
        self.attributes.iter().try_for_each(|(key, value)| write!(f, " {key}=\"{value}\""))?;
        if self.children.is_empty() {
            return f.write_str("/>");
        }
        f.write_str(">")?;
        self.children.iter().try_for_each(|node| match node {
            Node::Element(own) => own.fmt(f),
            Node::Raw(xml) => f.write_str(xml),
        })?;
        write!(f, "</{}>", self.name)
    }
}
