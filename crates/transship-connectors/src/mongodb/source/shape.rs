//! What the values in one place of the documents show about its type.

use std::collections::HashSet;

use arrow_schema::{DataType, Field, TimeUnit};
use indexmap::IndexMap;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{RawBsonRef, RawDocument};
use transship_core::column_type::timestamp;
use transship_core::{Nested, Result, Wishes, limits, tag};
use transship_formats::TEXT_SYSTEM;
use transship_formats::value::number::NumberEvidence;

use crate::mongodb::mark::{self, Mark};
use crate::mongodb::server::malformed;
use crate::mongodb::{SYSTEM, decimal};

/// An object with more keys than this is a map with data for keys, and is kept as JSON.
const MOST_NESTED_KEYS: usize = 500;
/// Deeper values are kept as JSON.
const MOST_TYPED_DEPTH: usize = 16;

pub type Members = IndexMap<String, Shape, foldhash::fast::RandomState>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Int32,
    Int64,
    /// An integer that a double may not hold.
    Wide,
    Double,
    Decimal,
    Text,
    ObjectId,
    Date,
    Bytes,
    Uuid,
    List,
    Object,
    /// Only JSON holds it.
    Other,
}

impl Kind {
    pub fn of(value: &RawBsonRef) -> Self {
        match value {
            RawBsonRef::Null => Self::Null,
            RawBsonRef::Boolean(_) => Self::Boolean,
            RawBsonRef::Int32(_) => Self::Int32,
            RawBsonRef::Int64(value) if value.unsigned_abs() > 1 << 53 => Self::Wide,
            RawBsonRef::Int64(_) => Self::Int64,
            RawBsonRef::Double(_) => Self::Double,
            RawBsonRef::Decimal128(_) => Self::Decimal,
            RawBsonRef::String(_) => Self::Text,
            RawBsonRef::ObjectId(_) => Self::ObjectId,
            RawBsonRef::DateTime(_) => Self::Date,
            RawBsonRef::Binary(binary) if binary.subtype == BinarySubtype::Generic => Self::Bytes,
            RawBsonRef::Binary(binary) if binary.subtype == BinarySubtype::Uuid && binary.bytes.len() == 16 => {
                Self::Uuid
            }
            RawBsonRef::Array(_) => Self::List,
            RawBsonRef::Document(_) => Self::Object,
            _ => Self::Other,
        }
    }

    pub const fn bit(self) -> u16 {
        1 << self as u16
    }
}

const SMALL_INTEGERS: u16 = Kind::Int32.bit() | Kind::Int64.bit();
const INTEGERS: u16 = SMALL_INTEGERS | Kind::Wide.bit();
const NUMBERS: u16 = INTEGERS | Kind::Double.bit() | Kind::Decimal.bit();

#[derive(Clone, Default)]
pub struct Shape {
    kinds: u16,
    /// Of the integers and decimals.
    numbers: NumberEvidence,
    item: Option<Box<Shape>>,
    pub members: Members,
}

/// How the values in one place are stored.
pub struct Plan {
    pub field: Field,
    /// The kinds of value that fit.
    pub kinds: u16,
    /// A list's item, or an object's members.
    pub parts: Vec<Plan>,
    /// False if it is not selected, and is delivered as nulls.
    pub is_read: bool,
}

fn observe_members(members: &mut Members, document: &RawDocument, depth: usize, text: &mut Vec<u8>) -> Result<()> {
    for member in document {
        let (name, value) = member.map_err(malformed)?;
        let at = members.get_index_of(name.as_str());
        let at = at.unwrap_or_else(|| members.insert_full(name.as_str().to_owned(), Shape::default()).0);
        members[at].observe(value, depth, text)?;
    }
    Ok(())
}

/// `text` is scratch space.
pub fn observe(members: &mut Members, document: &RawDocument, text: &mut Vec<u8>) -> Result<()> {
    observe_members(members, document, 0, text).and_then(|()| limits::check_columns(members.len()))
}

pub fn absorb(members: &mut Members, more: Members) {
    more.into_iter().for_each(|(name, shape)| members.entry(name).or_default().absorb(shape));
}

/// The plan of each column. `are_whole` says that the documents have all their stored fields.
pub fn columns(members: &Members, wishes: &Wishes, are_whole: bool) -> Vec<Plan> {
    let names: Vec<&String> = members.keys().collect();
    let (stays, is_whole) = (wishes.system == SYSTEM, are_whole && names.iter().all(|name| (wishes.selects)(name)));
    let asked = wishes.declared_types(&names).into_iter().zip(wishes.existing_fields(&names));
    let plan = |((name, shape), (declared, existing)): ((&String, &Shape), (Option<_>, Option<&Field>))| {
        let mut plan = match () {
            () if !(wishes.selects)(name) => return Plan { is_read: false, ..Plan::of_any(tag::text(name)) },
            () if stays && declared.is_none() && !(wishes.inspects)(name) => {
                Plan::of_any(tag::native(name, SYSTEM, mark::ORIGIN))
            }
            // As text, a string would be taken for the JSON that it spells.
            () if declared.is_none() && existing.is_some_and(tag::is_json) => Plan::json(name),
            () => shape.plan(name, wishes),
        };
        if stays {
            plan.field = tag::with_origin(plan.field, SYSTEM, mark::ORIGIN);
            is_whole.then(|| Mark::Whole.put(&mut plan.field));
        }
        plan
    };
    members.iter().zip(asked).map(plan).collect()
}

impl Plan {
    fn of_any(field: Field) -> Self {
        Self { field, kinds: u16::MAX, parts: Vec::new(), is_read: true }
    }

    fn json(name: &str) -> Self {
        let mut field = tag::json(name);
        Mark::Extended.put(&mut field);
        Self::of_any(field)
    }

    pub fn leaves(&self) -> usize {
        self.parts.iter().map(Self::leaves).sum::<usize>().max(1)
    }
}

impl Shape {
    fn values(&self) -> u16 {
        self.kinds & !Kind::Null.bit()
    }

    pub fn is_only(&self, kind: Kind) -> bool {
        self.values() == kind.bit()
    }

    fn observe(&mut self, value: RawBsonRef, depth: usize, text: &mut Vec<u8>) -> Result<()> {
        self.kinds |= Kind::of(&value).bit();
        match value {
            _ if self.kinds & Kind::Other.bit() != 0 => {}
            RawBsonRef::Int32(value) => self.numbers.observe_short((value.into(), 0)),
            RawBsonRef::Int64(value) => self.numbers.observe_short((value, 0)),
            RawBsonRef::Decimal128(value) => {
                text.clear();
                decimal::print(value, text);
                self.kinds |= if self.numbers.observe(text) { 0 } else { Kind::Other.bit() };
            }
            RawBsonRef::Array(_) | RawBsonRef::Document(_) if depth >= MOST_TYPED_DEPTH => {
                self.kinds |= Kind::Other.bit()
            }
            RawBsonRef::Array(items) => {
                let item = self.item.get_or_insert_default();
                items.into_iter().try_for_each(|value| item.observe(value.map_err(malformed)?, depth + 1, text))?;
            }
            RawBsonRef::Document(document) => {
                observe_members(&mut self.members, document, depth + 1, text)?;
                self.limit_keys();
            }
            _ => {}
        }
        Ok(())
    }

    fn limit_keys(&mut self) {
        if self.members.len() > MOST_NESTED_KEYS {
            (self.kinds, self.members) = (self.kinds | Kind::Other.bit(), Members::default());
        }
    }

    fn absorb(&mut self, other: Self) {
        self.kinds |= other.kinds;
        self.numbers.absorb(&other.numbers);
        other.item.into_iter().for_each(|item| self.item.get_or_insert_default().absorb(*item));
        absorb(&mut self.members, other.members);
        self.limit_keys();
    }

    /// Parquet has no struct without fields, and its readers cannot tell fields apart by case or find one with no name.
    fn is_struct(&self) -> bool {
        let folded: HashSet<String> = self.members.keys().map(|name| name.to_lowercase()).collect();
        self.is_only(Kind::Object) && !folded.is_empty() && folded.len() == self.members.len() && !folded.contains("")
    }

    fn plan(&self, name: &str, wishes: &Wishes) -> Plan {
        let (stays, is_typed) = (wishes.system == SYSTEM, wishes.nested == Nested::Typed);
        let (typed, values) = (|data_type| Field::new(name, data_type, true), self.values());
        let (is_within, mut parts) = (|kinds: u16| values & !kinds == 0, Vec::new());
        let (mut field, mut kinds) = match &self.item {
            _ if values == 0 || self.is_only(Kind::Text) => (tag::text(name), values),
            _ if self.is_only(Kind::ObjectId) => (tag::object_id(name), values),
            _ if self.is_only(Kind::Boolean) => (typed(DataType::Boolean), values),
            _ if self.is_only(Kind::Date) => (typed(timestamp(TimeUnit::Millisecond, true)), values),
            _ if self.is_only(Kind::Bytes) => (typed(DataType::Binary), values),
            _ if self.is_only(Kind::Uuid) => (tag::uuid(name), values),
            _ if is_within(INTEGERS) => (typed(DataType::Int64), INTEGERS),
            _ if is_within(SMALL_INTEGERS | Kind::Double.bit()) => (typed(DataType::Float64), values | SMALL_INTEGERS),
            _ if is_within(INTEGERS | Kind::Decimal.bit()) => {
                (self.numbers.field(name, stays || wishes.system == TEXT_SYSTEM), values | INTEGERS)
            }
            _ if is_within(NUMBERS) => (tag::long_number(name), NUMBERS),
            Some(item) if is_typed && self.is_only(Kind::List) => {
                parts.push(item.plan("element", wishes));
                (typed(DataType::List(parts[0].field.clone().into())), values)
            }
            _ if is_typed && self.is_struct() => {
                parts.extend(self.members.iter().map(|(name, shape)| shape.plan(name, wishes)));
                (typed(DataType::Struct(parts.iter().map(|part| part.field.clone()).collect())), values)
            }
            _ => (Plan::json(name).field, u16::MAX),
        };
        kinds |= Kind::Null.bit();
        if stays {
            let marks = [
                (Mark::Int32, self.is_only(Kind::Int32)),
                (Mark::Decimal, self.is_only(Kind::Decimal)),
                (Mark::Absent, self.kinds == values),
            ];
            marks.into_iter().filter(|(_, holds)| *holds).for_each(|(mark, _)| mark.put(&mut field));
            kinds = self.kinds | if tag::is_json(&field) { !Kind::Null.bit() } else { 0 };
        }
        Plan { field, kinds, parts, is_read: true }
    }
}
