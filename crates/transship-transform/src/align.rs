//! Lines batches up with another schema by column name.

use std::sync::Arc;

use arrow_array::{RecordBatch, new_null_array};
use arrow_schema::{Field, Schema, SchemaRef};
use transship_core::{Result, names};
use transship_formats::value::Latitude;

pub struct Aligner {
    schema: SchemaRef,
    sources: Vec<Option<usize>>,
}

impl Aligner {
    /// A column that `from` lacks is filled with nulls, and one that `to` lacks is left out.
    /// A column of type `Null` in `to` keeps the type that it has.
    pub fn new(from: &Schema, to: &Schema) -> Self {
        let sources = names::line_up(&names::of(to.fields()), &names::of(from.fields()));
        let field =
            |(field, source): (&Arc<Field>, &Option<usize>)| match source.filter(|_| field.data_type().is_null()) {
                Some(source) => Arc::new(from.field(source).clone().with_name(field.name())),
                None => field.clone(),
            };
        Self { schema: Arc::new(Schema::new(to.fields().iter().zip(&sources).map(field).collect::<Vec<_>>())), sources }
    }

    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        if batch.schema_ref() == &self.schema {
            return Ok(batch.clone());
        }
        let column = |(field, source): (&Arc<Field>, &Option<usize>)| match *source {
            Some(source) => {
                crate::cast(batch.column(source), batch.schema_ref().field(source), field, Latitude::Inferred)
            }
            None => Ok(new_null_array(field.data_type(), batch.num_rows())),
        };
        let columns = self.schema.fields().iter().zip(&self.sources).map(column).collect::<Result<_>>()?;
        transship_formats::batch(&self.schema, columns, batch.num_rows())
    }
}
