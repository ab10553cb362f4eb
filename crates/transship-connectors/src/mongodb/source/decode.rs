//! Documents into Arrow arrays. A value that its plan does not hold is a surprise.

use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use indexmap::IndexMap;
use mongodb::bson::{RawBsonRef, RawDocument};
use transship_core::{Error, Result, tag};
use transship_formats::value::number::Notation;
use transship_formats::value::{Column, Spelling, Validity};

use super::json;
use super::shape::{Kind, Plan};
use crate::mongodb::decimal;
use crate::mongodb::server::malformed;

/// The columns of a batch, or the members of an object.
pub struct Members<'a> {
    builders: IndexMap<&'a str, Builder<'a>, foldhash::fast::RandomState>,
    pub rows: usize,
    text: Vec<u8>,
}

struct Builder<'a> {
    plan: &'a Plan,
    values: Values<'a>,
    rows: usize,
    validity: Validity,
}

enum Values<'a> {
    Single(Column),
    Json(Column),
    Native(Column),
    List(Vec<i32>, Box<Builder<'a>>),
    Object(Members<'a>),
}

impl<'a> Members<'a> {
    pub fn new(plans: &'a [Plan]) -> Self {
        let builders = plans.iter().map(|plan| (plan.field.name().as_str(), Builder::new(plan))).collect();
        Self { builders, rows: 0, text: Vec::new() }
    }

    pub fn push(&mut self, document: &RawDocument) -> Result<()> {
        let (mut expected, mut end) = (0, size_of::<i32>());
        for (place, element) in (0u32..).zip(document.iter_elements()) {
            let element = element.map_err(malformed)?;
            let name = element.key().as_str();
            // The type's byte and the name's end come before the value.
            let start = end + name.len() + 2;
            end = start + element.size();
            let known = self.builders.get_index(expected).filter(|(known, _)| **known == name).map(|_| expected);
            let at = known.or_else(|| self.builders.get_index_of(name)).ok_or_else(Error::surprise)?;
            let builder = &mut self.builders[at];
            expected = at + 1;
            if !builder.plan.is_read {
                continue;
            }
            if builder.rows > self.rows {
                return Err(Error::data(format!("a document has the field {name:?} twice"))
                    .hint("correct the document, or leave the field out with `--select`"));
            }
            builder.pad(self.rows);
            if let Values::Native(column) = &mut builder.values {
                let value = document.as_bytes().get(start..end).ok_or_else(|| malformed("it ends too soon"))?;
                self.text.clear();
                self.text.extend(place.to_le_bytes().into_iter().chain([element.element_type() as u8]));
                self.text.extend_from_slice(value);
                column.push_bytes(&self.text);
                builder.rows += 1;
            } else {
                builder.push(element.value().map_err(malformed)?, &mut self.text)?;
            }
        }
        self.rows += 1;
        Ok(())
    }

    /// Takes the values so far.
    pub fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        let rows = std::mem::take(&mut self.rows);
        self.builders.values_mut().map(|builder| builder.finish(rows)).collect()
    }
}

fn push_single(column: &mut Column, value: RawBsonRef, text: &mut Vec<u8>) -> bool {
    match value {
        RawBsonRef::String(value) => column.push(value.as_bytes()),
        RawBsonRef::Boolean(value) => column.push(if value { b"true" } else { b"false" }),
        RawBsonRef::Int32(value) => column.push_integer(value.into()),
        RawBsonRef::Int64(value) => column.push_integer(value),
        RawBsonRef::Double(value) => column.push_float(value),
        RawBsonRef::DateTime(moment) => column.push_integer(moment.timestamp_millis()),
        RawBsonRef::Binary(binary) => column.push_bytes(binary.bytes),
        RawBsonRef::ObjectId(id) => {
            let mut digits = [0; 24];
            hex::encode_to_slice(id.bytes(), &mut digits).is_ok() && column.push(&digits)
        }
        RawBsonRef::Decimal128(value) => {
            text.clear();
            decimal::print(value, text);
            column.push(text)
        }
        _ => false,
    }
}

impl<'a> Builder<'a> {
    fn new(plan: &'a Plan) -> Self {
        let column = |field: &Field| Column::new(field, Spelling { numbers: Notation::Json, ..Spelling::default() });
        let values = match plan.field.data_type() {
            _ if tag::is_native(&plan.field) => Values::Native(column(&plan.field)),
            _ if tag::is_json(&plan.field) => Values::Json(column(&plan.field)),
            DataType::List(_) => Values::List(vec![0], Box::new(Self::new(&plan.parts[0]))),
            DataType::Struct(_) => Values::Object(Members::new(&plan.parts)),
            // These come as they are stored, and get their type at the end.
            DataType::Timestamp(..) => Values::Single(column(&Field::new("", DataType::Int64, true))),
            DataType::FixedSizeBinary(_) => Values::Single(column(&Field::new("", DataType::Binary, true))),
            _ => Values::Single(column(&plan.field)),
        };
        Self { plan, values, rows: 0, validity: Validity::default() }
    }

    /// Adds nulls until there are `rows`.
    fn pad(&mut self, rows: usize) {
        for row in std::mem::replace(&mut self.rows, rows)..rows {
            match &mut self.values {
                Values::Single(column) | Values::Json(column) | Values::Native(column) => column.push_null(),
                Values::List(offsets, items) => {
                    offsets.push(items.rows as i32);
                    self.validity.mark_null(row);
                }
                Values::Object(members) => {
                    members.rows += 1;
                    self.validity.mark_null(row);
                }
            }
        }
    }

    fn push(&mut self, value: RawBsonRef, text: &mut Vec<u8>) -> Result<()> {
        let fits = match (&mut self.values, value) {
            _ if self.plan.kinds & Kind::of(&value).bit() == 0 => false,
            (_, RawBsonRef::Null) => {
                self.pad(self.rows + 1);
                return Ok(());
            }
            (Values::Single(column), _) => push_single(column, value, text),
            (Values::Json(column), _) => {
                text.clear();
                json::print(value, text).map_err(malformed)?;
                column.push(text)
            }
            (Values::List(offsets, items), RawBsonRef::Array(values)) => {
                values.into_iter().try_for_each(|value| items.push(value.map_err(malformed)?, text))?;
                offsets.push(items.rows as i32);
                true
            }
            (Values::Object(members), RawBsonRef::Document(document)) => members.push(document).map(|()| true)?,
            _ => false,
        };
        fits.then(|| self.rows += 1).ok_or_else(Error::surprise)
    }

    fn finish(&mut self, rows: usize) -> Result<ArrayRef> {
        self.pad(rows);
        self.rows = 0;
        let (nulls, data_type) = (self.validity.finish(rows), self.plan.field.data_type());
        Ok(match &mut self.values {
            Values::Single(column) | Values::Json(column) | Values::Native(column) => {
                arrow_cast::cast(&column.finish()?, data_type)?
            }
            Values::List(offsets, items) => {
                let offsets = OffsetBuffer::new(std::mem::replace(offsets, vec![0]).into());
                Arc::new(ListArray::try_new(
                    items.plan.field.clone().into(),
                    offsets,
                    items.finish(items.rows)?,
                    nulls,
                )?)
            }
            Values::Object(members) => {
                let fields = self.plan.parts.iter().map(|part| part.field.clone()).collect();
                Arc::new(StructArray::try_new(fields, members.finish()?, nulls)?)
            }
        })
    }
}
