//! The new rows of a stream, with nulls for the columns that only its earlier rows had.

use std::sync::Arc;

use arrow_schema::Schema;
use parking_lot::Mutex;
use transship_core::{Reading, Result, Wishes, names, tag};

use crate::drift::{self, Outline};
use crate::mapped::{Mapping, mapped};

/// The columns that a stream has had.
#[derive(Clone)]
pub struct Known {
    pub columns: Arc<Mutex<Outline>>,
    /// Whether a column may be missing even from a format that lists its columns.
    pub may_lack: bool,
}

impl Known {
    /// Nulls in a protected column would hide that its values have come under another name.
    pub fn refuse_renamed(&self, reading: &dyn Reading, wishes: &Wishes) -> Result<()> {
        // A sample of sparse rows does not show what they lack.
        if wishes.guarded.is_empty() || (reading.is_sparse() && !reading.is_settled()) {
            return Ok(());
        }
        let usual: Vec<String> = self.columns.lock().keys().cloned().collect();
        let own: Vec<String> = reading.schema().fields().iter().map(|field| field.name().clone()).collect();
        wishes.refuse_renamed(&usual, &own)
    }

    pub fn pad(&self, reading: Box<dyn Reading>) -> Box<dyn Reading> {
        if !self.may_lack && !reading.is_sparse() {
            return reading;
        }
        let known = self.clone();
        mapped(reading, move |own| known.complete(own))
    }

    fn complete(&self, own: &Schema) -> Mapping {
        let mut known = self.columns.lock();
        let (typed, names) = (drift::frozen_fields(&known), known.keys().collect::<Vec<_>>());
        let lacking =
            names::line_up(&names, &names::of(own.fields())).into_iter().zip(names).filter(|(at, _)| at.is_none());
        let field = |(_, name): (_, &String)| {
            Arc::new(typed.field_with_name(name).map_or_else(|_| tag::json(name), Clone::clone))
        };
        let fields = own.fields().iter().cloned().chain(lacking.filter(|_| !own.fields().is_empty()).map(field));
        let schema = Schema::new(fields.collect::<Vec<_>>());
        known.extend(drift::type_names(own));
        Mapping::aligning(own, schema)
    }
}
