//! What the JSON values in one place show about its type.

use arrow_schema::{DataType, Field, TimeUnit};
use indexmap::IndexMap;
use transship_core::column_type::timestamp;
use transship_core::{limits, tag};

use super::cursor::{Cursor, Step, Stop};
use crate::singer;
use crate::value::moment::{DateSpelling, Moment, MomentEvidence};
use crate::value::number::NumberEvidence;

/// An object with more keys than this is a map with data for keys, and is kept as JSON.
const MOST_NESTED_KEYS: usize = 500;
/// Deeper values are kept as JSON.
const MOST_TYPED_DEPTH: usize = 16;
/// The column for rows that are not objects.
pub const VALUE_COLUMN: &str = "value";

/// What a Singer schema says of a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Hint {
    Integer,
    Number,
    Boolean,
    Timestamp,
    Date,
    /// A number that is sent as a string.
    Decimal,
    Json,
}

pub type Members = IndexMap<Vec<u8>, Shape, foldhash::fast::RandomState>;

#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Shape {
    pub hint: Option<Hint>,
    pub list: Option<Box<Shape>>,
    #[serde(with = "as_pairs")]
    pub object: Option<Members>,
    /// The files in which a column was seen.
    pub pieces: Vec<usize>,
    seen: Kinds,
    numbers: NumberEvidence,
    moments: MomentEvidence,
    /// Whether a string was not what the hint promised.
    departs: bool,
    opaque: bool,
    /// Where the value was last seen, to notice a repeated key.
    last: (usize, usize),
}

/// Keys are bytes, which JSON has no names for.
mod as_pairs {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Members, Shape};

    pub fn serialize<S: Serializer>(members: &Option<Members>, serializer: S) -> Result<S::Ok, S::Error> {
        members.as_ref().map(|members| members.iter().collect::<Vec<_>>()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Members>, D::Error> {
        Ok(Option::<Vec<(Vec<u8>, Shape)>>::deserialize(deserializer)?.map(Members::from_iter))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
struct Kinds(u8);

impl Kinds {
    const NONE: Self = Self(0);
    const BOOLEAN: Self = Self(1);
    const NUMBER: Self = Self(2);
    const STRING: Self = Self(4);
    const LIST: Self = Self(8);
    const OBJECT: Self = Self(16);
}

/// How the values in one place are stored.
pub enum Plan {
    /// None has been seen.
    Empty(Field),
    Booleans(Field),
    Numbers(Field),
    Strings(Field),
    /// Numbers, whether or not they are in quotes.
    Decimals(Field),
    Json(Field),
    /// Not selected: checked, and delivered as nulls.
    Unread(Field),
    List(Field, Box<Plan>),
    Object(Field, Vec<Plan>),
}

impl Plan {
    pub fn field(&self) -> &Field {
        match self {
            Self::Empty(field)
            | Self::Booleans(field)
            | Self::Numbers(field)
            | Self::Strings(field)
            | Self::Decimals(field)
            | Self::Json(field)
            | Self::Unread(field)
            | Self::List(field, _)
            | Self::Object(field, _) => field,
        }
    }

    pub fn leaves(&self) -> usize {
        match self {
            Self::List(_, item) => item.leaves(),
            Self::Object(_, members) => members.iter().map(Self::leaves).sum(),
            _ => 1,
        }
    }
}

/// What the destination wants of a column.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub nested: bool,
    /// Numbers and hinted strings stay as they are written.
    pub as_written: bool,
}

/// Numbers objects as they are met.
#[derive(Clone, Copy, Default)]
pub struct Counter(usize);

impl Shape {
    pub fn hinted(hint: Option<Hint>) -> Self {
        Self { hint, ..Self::default() }
    }

    /// Where the value starts, if its object was met after `counted`.
    pub fn value_after(&self, counted: Counter) -> Option<usize> {
        (self.last.0 > counted.0).then_some(self.last.1)
    }

    pub fn observe_row(columns: &mut Members, cursor: &mut Cursor, objects: &mut Counter) -> Step {
        if cursor.peek() == b'{' {
            return Self::observe_members(columns, cursor, objects, 0);
        }
        columns.entry(VALUE_COLUMN.into()).or_default().observe(cursor, objects, 1)
    }

    fn observe_members(members: &mut Members, cursor: &mut Cursor, objects: &mut Counter, depth: usize) -> Step {
        objects.0 += 1;
        let (object, mut more, mut expected) = (objects.0, cursor.enter(b'}'), 0);
        while more {
            let key = cursor.key()?;
            let known = members.get_index(expected).filter(|(known, _)| *known == key).map(|_| expected);
            let index = known.or_else(|| members.get_index_of(key));
            let index = index.unwrap_or_else(|| members.insert_full(key.to_vec(), Self::default()).0);
            cursor.colon()?;
            let member = &mut members[index];
            if member.last.0 == object {
                cursor.skip_repeat(member.last.1)?;
            } else {
                member.last = (object, cursor.at);
                member.observe(cursor, objects, depth + 1)?;
            }
            if members.len() > limits::COLUMNS {
                return Err(Stop::TooManyColumns);
            }
            (more, expected) = (cursor.next_member(b'}')?, index + 1);
        }
        Ok(())
    }

    fn observe(&mut self, cursor: &mut Cursor, objects: &mut Counter, depth: usize) -> Step {
        let (first, start) = (cursor.peek(), cursor.at);
        self.opaque |= depth > MOST_TYPED_DEPTH && matches!(first, b'[' | b'{');
        if self.opaque {
            return cursor.skip().map(drop);
        }
        self.seen.0 |= match first {
            b'"' => {
                self.observe_string(cursor.string()?);
                Kinds::STRING.0
            }
            b'[' => {
                let (item, mut more) = (self.list.get_or_insert_default(), cursor.enter(b']'));
                while more {
                    item.observe(cursor, objects, depth + 1)?;
                    more = cursor.next_member(b']')?;
                }
                Kinds::LIST.0
            }
            b'{' => {
                match Self::observe_members(self.object.get_or_insert_default(), cursor, objects, depth) {
                    // As JSON text, the object keeps both values of a repeated key.
                    Err(Stop::RepeatedKey | Stop::TooManyColumns) => {
                        (self.opaque, cursor.at) = (true, start);
                        cursor.skip()?;
                    }
                    outcome => outcome?,
                }
                self.limit_keys();
                Kinds::OBJECT.0
            }
            _ => match cursor.word() {
                b"null" => 0,
                b"true" | b"false" => Kinds::BOOLEAN.0,
                // The end of the block may have cut the number, so that it would mislead.
                _ if cursor.rest().is_empty() && cursor.may_go_on => return Err(Stop::Syntax),
                word if self.numbers.observe(word) => Kinds::NUMBER.0,
                _ => return Err(Stop::Syntax),
            },
        };
        Ok(())
    }

    fn observe_string(&mut self, text: &[u8]) {
        self.departs |= match self.hint {
            Some(Hint::Timestamp | Hint::Date) => {
                Moment::parse(text, DateSpelling::default()).map(|moment| self.moments.observe(moment)).is_none()
            }
            Some(Hint::Decimal) => !self.numbers.observe(text),
            _ => false,
        };
    }

    fn limit_keys(&mut self) {
        self.opaque |= self.object.as_ref().is_some_and(|members| members.len() > MOST_NESTED_KEYS);
        if self.opaque {
            (self.object, self.list) = (None, None);
        }
    }

    pub fn absorb_members(members: &mut Members, more: Members) {
        more.into_iter().for_each(|(key, shape)| members.entry(key).or_default().absorb(shape));
    }

    pub fn absorb(&mut self, other: Self) {
        self.hint = other.hint.or(self.hint);
        self.seen.0 |= other.seen.0;
        self.numbers.absorb(&other.numbers);
        self.moments.absorb(&other.moments);
        self.departs |= other.departs;
        self.opaque |= other.opaque;
        self.pieces.extend(other.pieces);
        self.pieces.dedup();
        if let Some(item) = other.list {
            self.list.get_or_insert_default().absorb(*item);
        }
        if let Some(members) = other.object {
            Self::absorb_members(self.object.get_or_insert_default(), members);
        }
        self.limit_keys();
    }

    pub fn plan(&self, name: &str, wanted: Wanted) -> Plan {
        let typed = |data_type| Field::new(name, data_type, true);
        let json = || Plan::Json(tag::json(name));
        let hint = self.hint.filter(|_| !self.departs && !wanted.as_written);
        let announced = |field| singer::announced(field, self.hint.filter(|_| !self.departs && wanted.as_written));
        let is_scalar = self.seen.0 & (Kinds::LIST.0 | Kinds::OBJECT.0 | Kinds::BOOLEAN.0) == 0;
        match (self.seen, &self.list, &self.object) {
            _ if self.opaque => json(),
            (Kinds::BOOLEAN, ..) => Plan::Booleans(typed(DataType::Boolean)),
            // Whole numbers may be followed by fractions in the next run, which must not look like another type.
            (Kinds::NUMBER, ..) if wanted.as_written && self.hint == Some(Hint::Number) => {
                Plan::Numbers(announced(tag::long_number(name)))
            }
            (Kinds::NUMBER, ..) => Plan::Numbers(announced(self.numbers.field(name, wanted.as_written))),
            (seen, ..) if seen != Kinds::NONE && is_scalar && hint == Some(Hint::Decimal) => {
                Plan::Decimals(self.numbers.field(name, false))
            }
            (Kinds::STRING, ..) => {
                Plan::Strings(announced(typed(hint.and(self.moments.data_type()).unwrap_or(DataType::Utf8))))
            }
            (Kinds::LIST, Some(item), _) | (Kinds::NONE, Some(item), None) if wanted.nested => {
                let item = item.plan("element", wanted);
                Plan::List(typed(DataType::List(item.field().clone().into())), Box::new(item))
            }
            (Kinds::OBJECT, _, Some(members)) | (Kinds::NONE, None, Some(members))
                if wanted.nested && is_struct(members) =>
            {
                let members: Vec<Plan> =
                    members.iter().map(|(key, shape)| shape.plan(&String::from_utf8_lossy(key), wanted)).collect();
                Plan::Object(
                    typed(DataType::Struct(members.iter().map(|plan| plan.field().clone()).collect())),
                    members,
                )
            }
            (Kinds::NONE, None, None) => Plan::Empty(match self.hint {
                Some(Hint::Number) if wanted.as_written => announced(tag::long_number(name)),
                Some(Hint::Decimal | Hint::Timestamp | Hint::Date) if wanted.as_written => announced(tag::text(name)),
                Some(Hint::Integer) => typed(DataType::Int64),
                Some(Hint::Number | Hint::Decimal) => typed(DataType::Decimal128(38, 9)),
                Some(Hint::Boolean) => typed(DataType::Boolean),
                Some(Hint::Timestamp) => typed(timestamp(TimeUnit::Microsecond, true)),
                Some(Hint::Date) => typed(DataType::Date32),
                Some(Hint::Json) => tag::json(name),
                None => tag::vacant(name),
            }),
            (Kinds::NONE, ..) => Plan::Empty(tag::json(name)),
            _ => json(),
        }
    }
}

/// Parquet has no struct without fields, and its readers cannot tell fields apart by case or find one with no name.
fn is_struct(members: &Members) -> bool {
    let folded: std::collections::HashSet<_> = members.keys().map(|key| key.to_ascii_lowercase()).collect();
    !members.is_empty() && folded.len() == members.len() && !folded.contains(&Vec::new())
}
