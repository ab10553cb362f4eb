//! The places within rows that have been seen, and the shape that each of them gets.

use std::collections::HashMap;

use arrow_schema::{DataType, Fields};
use indexmap::IndexMap;
use transship_core::{Error, Result, names};

use super::path::local;
use crate::value::json_string;
use crate::value::kinds::Evidence;

const MOST_PLACES: usize = 50_000;
/// The place of the rows themselves.
pub const ROW: usize = 0;
pub const TEXT_MEMBER: &str = "#text";

/// What is known of a place.
pub mod mark {
    pub const LIST: u8 = 1;
    /// An object, whether or not it has members.
    pub const OBJECT: u8 = 2;
    pub const RAW: u8 = 4;
    pub const TEXT: u8 = 8;
    /// An element had only white space.
    pub const BLANK: u8 = 16;
}

/// By local name. The key of a name from another namespace than its parent's goes on with a space and the URI.
pub type Members = IndexMap<Box<str>, usize, foldhash::fast::RandomState>;

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Place {
    /// As it was first written, until [`Layout::finish`] gives it the name of its member.
    pub name: String,
    /// `"name":`
    pub spelt: Vec<u8>,
    pub marks: u8,
    pub attributes: Members,
    pub children: Members,
    /// Kept only for what may become a column.
    pub values: Evidence,
}

impl Place {
    #[inline]
    pub fn is(&self, mark: u8) -> bool {
        self.marks & mark != 0
    }

    #[inline]
    pub fn is_object(&self) -> bool {
        self.is(mark::OBJECT) || self.has_members()
    }

    #[inline]
    fn has_members(&self) -> bool {
        !(self.attributes.is_empty() && self.children.is_empty())
    }

    #[inline]
    pub fn members(&self, are_attributes: bool) -> &Members {
        if are_attributes { &self.attributes } else { &self.children }
    }

    pub fn all_members(&self) -> impl Iterator<Item = usize> {
        self.attributes.values().chain(self.children.values()).copied()
    }
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Layout {
    pub places: Vec<Place>,
}

impl Default for Layout {
    fn default() -> Self {
        Self { places: vec![Place { marks: mark::OBJECT, ..Place::default() }] }
    }
}

impl Layout {
    pub fn add(&mut self, parent: usize, is_attribute: bool, key: &str, place: Place) -> usize {
        let (index, parent) = (self.places.len(), &mut self.places[parent]);
        (if is_attribute { &mut parent.attributes } else { &mut parent.children }).insert(key.into(), index);
        self.places.push(place);
        index
    }

    pub fn check_size(&self) -> Result<()> {
        if self.places.len() <= MOST_PLACES {
            return Ok(());
        }
        Err(Error::data(format!("the rows have more than {MOST_PLACES} different paths, which is the limit"))
            .hint("if some elements have data for names, keep their parent as text by naming it in `from.xml.raw`"))
    }

    pub fn absorb(&mut self, other: &Self) {
        if self.check_size().is_ok() {
            self.absorb_at(ROW, other, ROW);
        }
    }

    fn absorb_at(&mut self, own: usize, other: &Self, theirs: usize) {
        let theirs = &other.places[theirs];
        self.places[own].marks |= theirs.marks;
        self.places[own].values.absorb(theirs.values.clone());
        for is_attribute in [true, false] {
            for (key, &member) in theirs.members(is_attribute) {
                let known = self.places[own].members(is_attribute).get(key).copied();
                let named = || Place { name: other.places[member].name.clone(), ..Place::default() };
                let known = known.unwrap_or_else(|| self.add(own, is_attribute, key, named()));
                self.absorb_at(known, other, member);
            }
        }
    }

    /// Names the members, and keeps the lists and objects that the destination has from earlier runs.
    pub fn finish(&mut self, existing: Option<&Fields>) {
        (0..self.places.len()).for_each(|place| self.name_members(place));
        existing.into_iter().for_each(|fields| self.follow(ROW, fields));
    }

    fn name_members(&mut self, place: usize) {
        let names_of = |members: &Members| -> Vec<String> {
            let mut uses = HashMap::<&str, usize>::new();
            members.values().for_each(|member| *uses.entry(local(&self.places[*member].name)).or_default() += 1);
            let name = |(key, member): (&str, &usize)| match &self.places[*member].name {
                written if key.contains(' ') && uses[local(written)] > 1 => written.clone(),
                written => local(written).to_owned(),
            };
            members.iter().map(|(key, member)| name((key, member))).collect()
        };
        let place = &self.places[place];
        let (mut own, children) = (names_of(&place.attributes), names_of(&place.children));
        let taken: std::collections::HashSet<String> = children.iter().map(|name| name.to_lowercase()).collect();
        own.iter_mut().filter(|name| taken.contains(&name.to_lowercase())).for_each(|name| name.insert(0, '@'));
        own.extend(children);
        let members: Vec<usize> = place.all_members().collect();
        for (member, name) in members.into_iter().zip(names::distinct(&own, str::to_owned)) {
            let member = &mut self.places[member];
            json_string(&name, &mut member.spelt);
            member.spelt.push(b':');
            member.name = name;
        }
    }

    fn follow(&mut self, place: usize, fields: &Fields) {
        let children: Vec<usize> = self.places[place].children.values().copied().collect();
        let own: Vec<&str> = children.iter().map(|child| self.places[*child].name.as_str()).collect();
        let found = names::line_up(&own, &names::of(fields));
        for (child, field) in children.into_iter().zip(found).filter_map(|(child, at)| Some((child, &fields[at?]))) {
            let mut data_type = field.data_type();
            if let DataType::List(item) = data_type {
                self.places[child].marks |= mark::LIST;
                data_type = item.data_type();
            }
            if let DataType::Struct(fields) = data_type {
                self.places[child].marks |= mark::OBJECT;
                self.follow(child, fields);
            }
        }
    }

    /// A row in JSON that has every member.
    pub fn model(&self, index: usize, out: &mut Vec<u8>) {
        let place = &self.places[index];
        out.extend(place.is(mark::LIST).then_some(b'['));
        if place.is_object() {
            out.push(b'{');
            for member in place.all_members() {
                out.extend_from_slice(&self.places[member].spelt);
                self.model(member, out);
                out.push(b',');
            }
            let is_leaf =
                place.children.is_empty() && (place.is(mark::BLANK) || (index != ROW && !place.has_members()));
            if place.is(mark::TEXT) || is_leaf {
                out.extend(format!("\"{TEXT_MEMBER}\":\"\"").bytes());
            }
            out.pop_if(|last| *last == b',');
            out.push(b'}');
        } else {
            out.extend_from_slice(b"\"\"");
        }
        out.extend(place.is(mark::LIST).then_some(b']'));
    }
}
