//! Builds Arrow arrays straight from JSON text, following a [`Plan`].

use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{FieldRef, Fields};
use foldhash::HashMap;
use transship_core::Result;

use super::cursor::{Cursor, Step, Stop, minify};
use super::shape::{Plan, VALUE_COLUMN};
use crate::value::{Column, Latitude, Spelling, Validity, json_string};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    Strings,
    Words,
    StringsOrWords,
    Json,
    Nothing,
}

enum Node {
    Leaf(Takes, Column),
    List { item: Box<Node>, field: FieldRef, offsets: Vec<i32>, validity: Validity },
    Object(Object),
}

struct Member {
    /// `"key":`, as most writers spell it.
    spelt: Vec<u8>,
    node: Node,
    /// The member that followed this one last time. Trying it first saves decoding and hashing the key.
    next: usize,
    value_at: usize,
}

/// A member that an object lacks gets its nulls when its next value comes, so sparse rows cost little.
pub struct Object {
    members: Vec<Member>,
    by_key: HashMap<Vec<u8>, usize>,
    first: usize,
    fields: Fields,
    rows: usize,
    validity: Validity,
}

impl Node {
    fn new(plan: &Plan) -> Self {
        let leaf = |takes, latitude| {
            Self::Leaf(takes, Column::new(plan.field(), Spelling { latitude, ..Spelling::default() }))
        };
        match plan {
            Plan::Empty(field) => Self::Leaf(Takes::Words, Column::empty(field)),
            Plan::Unread(field) => Self::Leaf(Takes::Nothing, Column::empty(field)),
            Plan::Booleans(_) | Plan::Numbers(_) => leaf(Takes::Words, Latitude::Inferred),
            Plan::Strings(_) => leaf(Takes::Strings, Latitude::Given),
            Plan::Decimals(_) => leaf(Takes::StringsOrWords, Latitude::Inferred),
            Plan::Json(_) => leaf(Takes::Json, Latitude::Inferred),
            Plan::List(_, item) => {
                let field = item.field().clone().into();
                Self::List { item: Box::new(Self::new(item)), field, offsets: vec![0], validity: Validity::default() }
            }
            Plan::Object(_, members) => Self::Object(Object::new(members, &[])),
        }
    }

    #[inline(always)]
    fn rows(&self) -> usize {
        match self {
            Self::Leaf(_, column) => column.rows(),
            Self::List { offsets, .. } => offsets.len() - 1,
            Self::Object(object) => object.rows,
        }
    }

    fn pad(&mut self, rows: usize) {
        for row in self.rows()..rows {
            match self {
                Self::Leaf(_, column) => column.push_null(),
                Self::List { offsets, validity, .. } => {
                    validity.mark_null(row);
                    offsets.push(offsets[row]);
                }
                Self::Object(object) => {
                    object.validity.mark_null(row);
                    object.rows += 1;
                }
            }
        }
    }

    #[inline(always)]
    fn push(&mut self, cursor: &mut Cursor) -> Step {
        let first = cursor.peek();
        if first == b'n' && cursor.take(b"null") {
            self.pad(self.rows() + 1);
            return Ok(());
        }
        let Self::Leaf(takes, column) = self else { return self.push_nested(first, cursor) };
        let text = match (*takes, first) {
            (Takes::Strings | Takes::StringsOrWords, b'"') => cursor.string()?,
            (Takes::Words | Takes::StringsOrWords, b'-' | b'0'..=b'9' | b'N' | b'I') => cursor.word(),
            (Takes::Words, b't') => cursor.expect(b"true").map(|()| b"true")?,
            (Takes::Words, b'f') => cursor.expect(b"false").map(|()| b"false")?,
            _ => return self.push_nested(first, cursor),
        };
        column.push(text).then_some(()).ok_or(Stop::Misfit)
    }

    #[inline(never)]
    fn push_nested(&mut self, first: u8, cursor: &mut Cursor) -> Step {
        match (self, first) {
            (Self::Object(object), b'{') => return object.push(cursor),
            (Self::List { item, offsets, .. }, b'[') => {
                let mut more = cursor.enter(b']');
                while more {
                    item.push(cursor)?;
                    more = cursor.next_member(b']')?;
                }
                offsets.push(item.rows() as i32);
            }
            (Self::Leaf(Takes::Json, column), _) => {
                let (value, mut compact) = (cursor.skip()?, Vec::new());
                let is_indented = memchr::memchr2(b'\n', b'\r', value).is_some();
                if is_indented {
                    minify(value, &mut compact);
                }
                column.push(if is_indented { &compact } else { value });
            }
            (Self::Leaf(Takes::Nothing, column), _) => {
                cursor.skip()?;
                column.push_null();
            }
            _ => return Err(Stop::Misfit),
        }
        Ok(())
    }

    fn truncate(&mut self, rows: usize) {
        match self {
            Self::Leaf(_, column) => column.truncate(rows),
            Self::List { item, offsets, validity, .. } => {
                offsets.truncate(rows + 1);
                validity.truncate(rows);
                item.truncate(offsets.last().map_or(0, |end| *end as usize));
            }
            Self::Object(object) => object.truncate(rows),
        }
    }

    fn finish(&mut self, rows: usize) -> Result<ArrayRef> {
        if !matches!(self, Self::Leaf(..)) {
            self.pad(rows);
        }
        Ok(match self {
            Self::Leaf(_, column) => column.finish_at(rows)?,
            Self::List { item, field, offsets, validity } => {
                let offsets = OffsetBuffer::new(std::mem::replace(offsets, vec![0]).into());
                Arc::new(ListArray::try_new(field.clone(), offsets, item.finish(item.rows())?, validity.finish(rows))?)
            }
            Self::Object(object) => {
                let nulls = object.validity.finish(rows);
                Arc::new(StructArray::try_new(object.fields.clone(), object.finish()?, nulls)?)
            }
        })
    }
}

impl Object {
    /// `aliases` are further keys for some of the members.
    pub fn new(plans: &[Plan], aliases: &[(Vec<u8>, usize)]) -> Self {
        let member = |(index, plan): (usize, &Plan)| {
            let mut spelt = Vec::new();
            json_string(plan.field().name(), &mut spelt);
            spelt.push(b':');
            Member { spelt, node: Node::new(plan), next: index + 1, value_at: 0 }
        };
        let keys = plans.iter().map(|plan| plan.field().name().as_bytes().to_vec());
        Self {
            members: plans.iter().enumerate().map(member).collect(),
            by_key: keys.zip(0..).chain(aliases.iter().cloned()).collect(),
            first: 0,
            fields: plans.iter().map(|plan| plan.field().clone()).collect(),
            rows: 0,
            validity: Validity::default(),
        }
    }

    pub fn push_row(&mut self, cursor: &mut Cursor) -> Step {
        if cursor.peek() == b'{' {
            return self.push(cursor);
        }
        let node = &mut self.members[*self.by_key.get(VALUE_COLUMN.as_bytes()).ok_or(Stop::Misfit)?].node;
        node.pad(self.rows);
        self.rows += 1;
        node.push(cursor)
    }

    fn push(&mut self, cursor: &mut Cursor) -> Step {
        let (mut more, mut index, mut previous) = (cursor.enter(b'}'), self.first, usize::MAX);
        while more {
            cursor.peek();
            if !self.members.get(index).is_some_and(|member| cursor.take(&member.spelt)) {
                index = *self.by_key.get(cursor.key()?).ok_or(Stop::Misfit)?;
                cursor.colon()?;
                *self.members.get_mut(previous).map_or(&mut self.first, |member| &mut member.next) = index;
            }
            let member = &mut self.members[index];
            if member.node.rows() < self.rows {
                member.node.pad(self.rows);
            }
            if member.node.rows() == self.rows {
                member.value_at = cursor.at;
                member.node.push(cursor)?;
            } else {
                cursor.skip_repeat(member.value_at).map_err(|_| Stop::Misfit)?;
            }
            (previous, index, more) = (index, member.next, cursor.next_member(b'}')?);
        }
        self.rows += 1;
        Ok(())
    }

    pub fn push_nulls(&mut self) {
        self.rows += 1;
    }

    /// Where a member's value starts, if the last row has it.
    pub fn value_at(&self, index: usize) -> Option<usize> {
        self.members.get(index).filter(|member| member.node.rows() == self.rows).map(|member| member.value_at)
    }

    pub fn truncate(&mut self, rows: usize) {
        self.rows = self.rows.min(rows);
        self.validity.truncate(rows);
        self.members.iter_mut().for_each(|member| member.node.truncate(rows));
    }

    /// Takes the columns so far, and leaves the object empty.
    pub fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        let rows = std::mem::take(&mut self.rows);
        self.members.iter_mut().map(|member| member.node.finish(rows)).collect()
    }
}
