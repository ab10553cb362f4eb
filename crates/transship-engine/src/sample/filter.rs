//! Lets only a sample's rows pass. It knows them by their values, since a source need not keep its order.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use transship_core::{Result, names, tag};
use transship_transform::fingerprint::{self, Term};

use crate::addition::{Addition, Bound};

/// Columns whose hash is the same in whichever types a later read gives them.
#[derive(Clone, Default)]
pub struct Identity {
    pub names: Vec<String>,
    /// Text stays text in every read. Other values may become text, to suit a destination.
    is_text: Vec<bool>,
}

impl Identity {
    pub fn new(schema: &Schema, columns: impl IntoIterator<Item = usize>) -> Self {
        let column = |at: usize| (schema.field(at).name().clone(), tag::is_plain_text(schema.field(at)));
        let (names, is_text) = columns.into_iter().map(column).unzip();
        Self { names, is_text }
    }

    /// A column that the rows lack is null.
    pub fn of(&self, rows: &RecordBatch) -> Result<Vec<u128>> {
        let places = names::line_up(&self.names, &names::of(rows.schema_ref().fields()));
        let terms = self.names.iter().zip(&self.is_text).zip(places).filter_map(|((name, is_text), at)| {
            Some(Term { name, field: rows.schema_ref().field(at?), values: rows.column(at?), reads_text: !is_text })
        });
        fingerprint::of_rows(terms, rows.num_rows())
    }
}

/// Rows that agree in all the columns that tie them to others are in a sample together, or not at all.
#[derive(Default)]
pub struct Filter {
    pub identity: Identity,
    /// Sorted.
    pub kept: Vec<u128>,
}

impl Addition for Filter {
    fn bind(self: Arc<Self>, schema: &SchemaRef) -> Result<Bound> {
        let apply = move |rows: &mut crate::rows::Rows| {
            let hashes = self.identity.of(&rows.batch)?;
            rows.keep(hashes.iter().map(|hash| self.kept.binary_search(hash).is_ok()).collect())
        };
        Ok(Bound { schema: schema.clone(), apply: Box::new(apply) })
    }
}
