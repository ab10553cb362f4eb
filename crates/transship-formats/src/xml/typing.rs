//! Gives types to the columns of plain text. What is nested stays text, since no setting could correct a type there.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use transship_core::{Error, Result, WHOLE_ROW, Wishes, names, tag};

use super::layout::{Layout, ROW, TEXT_MEMBER, mark};
use crate::value::kinds::{Kind, Plan};
use crate::value::moment::Moment;
use crate::value::number::{self, Number};

/// Only the plain spellings of XML Schema count, without white space around them.
#[inline]
pub fn kind(text: &[u8]) -> Kind {
    match text {
        [] => Kind::Blank,
        b"true" | b"false" => Kind::Boolean,
        [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, rest @ ..] => match (Moment::parse_iso(text), rest) {
            (Some(_), []) => Kind::Date,
            (Some(moment), [b'T' | b' ', .., b'0'..=b'9' | b'Z']) if moment.offset.unwrap_or(0) == 0 => Kind::Timestamp,
            _ => Kind::Text,
        },
        _ if number::short(text, b'.').is_some() => Kind::Number,
        // The sign of a zero would be lost.
        [b'-', rest @ ..] if rest.iter().all(|byte| matches!(byte, b'0' | b'.')) => Kind::Text,
        [b'-' | b'0'..=b'9', ..] if Number::parse_plain(text).is_some() => Kind::Number,
        _ => Kind::Text,
    }
}

pub struct Typing {
    pub schema: SchemaRef,
    /// For each column that may be more than text.
    plans: Vec<Option<Plan>>,
}

impl Typing {
    /// `untyped` are the columns as they are read from JSON.
    pub fn new(untyped: &Schema, layout: &Layout, wishes: &Wishes) -> Self {
        let row = &layout.places[ROW];
        let plain = row.all_members().map(|member| &layout.places[member]);
        let plain = plain.filter(|place| !place.is_object() && !place.is(mark::LIST | mark::RAW));
        let evidence: std::collections::HashMap<&str, _> =
            plain.map(|place| (place.name.as_str(), &place.values)).chain([(TEXT_MEMBER, &row.values)]).collect();
        let existing = wishes.existing_fields(&names::of(untyped.fields()));
        let plan = |(field, existing): (&arrow_schema::FieldRef, _)| {
            let name = field.name();
            let evidence =
                evidence.get(name.as_str()).filter(|_| tag::is_plain_text(field) && (wishes.selects)(name))?;
            let plan = Plan::new(name, evidence, (None, existing), wishes);
            (!plan.takes_all() && !evidence.has_dates_among_timestamps()).then_some(plan)
        };
        let plans: Vec<Option<Plan>> = untyped.fields().iter().zip(existing).map(plan).collect();
        let fields = untyped.fields().iter().zip(&plans);
        let fields = fields.map(|(field, plan)| match plan {
            Some(plan) => Arc::new(plan.field.clone()),
            None if field.name() == WHOLE_ROW && tag::is_json(field) => Arc::new(tag::derived_json(WHOLE_ROW)),
            None => field.clone(),
        });
        Self { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), plans }
    }

    pub fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let convert = |(texts, plan): (&ArrayRef, &Option<Plan>)| {
            let Some(plan) = plan else { return Ok(texts.clone()) };
            let mut column = plan.column();
            for text in texts.as_string::<i32>().iter().map(|text| text.map(str::as_bytes)) {
                match text {
                    Some(text) if plan.push(&mut column, kind(text), text) => {}
                    Some(_) => return Err(Error::surprise()),
                    None => column.push_null(),
                }
            }
            column.finish()
        };
        let columns = rows.columns().iter().zip(&self.plans).map(convert).collect::<Result<_>>()?;
        crate::batch(&self.schema, columns, rows.num_rows())
    }
}
