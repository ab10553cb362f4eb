//! Follows each row back to its message, with a column that no table or file gets.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parking_lot::Mutex;
use transship_core::Result;
use transship_sql::ORIGIN_COLUMN;
use transship_transform::Patterns;

use crate::addition::{Addition, Bound};
use crate::choose::Chosen;
use crate::rejects::Reject;
use crate::rows::{Rows, json_rows};

/// What makes a stream's load one commit of messages.
#[derive(Clone)]
pub struct Tracer {
    /// Stands for the messages.
    pub(super) digest: String,
    pub(super) end: End,
}

/// What becomes of the column after the last addition.
#[derive(Clone)]
pub(super) enum End {
    Dropped,
    /// For the collector.
    Kept,
    /// An API refuses rows after they are staged, so each row's JSON is noted with its message's number.
    Noted(Arc<Mutex<HashMap<String, usize>>>),
}

impl fmt::Debug for Tracer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.digest)
    }
}

/// Goes before all other additions, and [`end`] after them.
pub fn begin(chosen: &mut [Chosen]) {
    for own in chosen.iter_mut().filter(|own| own.options.tracer.is_some()) {
        let patterns = own.options.select.iter().flat_map(|all| [all.as_str()].into_iter().chain(all.split(',')));
        let stand_ins = patterns.map(str::trim).filter(|pattern| Patterns::is_pattern(pattern)).chain([ORIGIN_COLUMN]);
        own.additions.before_sql.push(Arc::new(Numbering(stand_ins.map(str::to_owned).collect())));
    }
}

pub fn end(chosen: &mut [Chosen]) {
    for own in chosen {
        let end = own.options.tracer.as_ref().map(|tracer| tracer.end.clone()).filter(|end| !matches!(end, End::Kept));
        own.additions.after_sql.extend(end.map(|end| Arc::new(end) as _));
    }
}

/// The number of each row's message, and the rows without that.
pub(super) fn take_apart(rows: &RecordBatch) -> Result<(Vec<usize>, RecordBatch)> {
    let fields = rows.schema_ref().fields();
    // A child table has it with its parent's key, under a longer name.
    let (own, others): (Vec<usize>, _) = (0..fields.len()).partition(|at| fields[*at].name().ends_with(ORIGIN_COLUMN));
    let numbers = own.first().and_then(|at| rows.column(*at).as_primitive_opt::<Int64Type>());
    let numbers =
        numbers.ok_or_else(|| transship_core::Error::usage("the SQL must give rows of the messages that it reads"))?;
    Ok((numbers.values().iter().map(|number| *number as usize).collect(), rows.project(&others)?))
}

/// The number of the message that a reject is a row of.
pub(super) fn message_of(reject: &Reject) -> Option<usize> {
    let in_row = || {
        super::screen::members(reject.row.as_bytes())
            .ok()?
            .get(&super::screen::Name(ORIGIN_COLUMN.into()))?
            .get()
            .parse()
            .ok()
    };
    reject.number.map(|number| number as usize).or_else(in_row)
}

/// It drops the columns of these names, which were added only so that a pattern has a match.
struct Numbering(Vec<String>);

impl Addition for Numbering {
    fn bind(self: Arc<Self>, schema: &SchemaRef) -> Result<Bound> {
        let own: Vec<usize> =
            (0..schema.fields().len()).filter(|at| !self.0.contains(schema.field(*at).name())).collect();
        let fields =
            own.iter().map(|at| schema.field(*at).clone()).chain([Field::new(ORIGIN_COLUMN, DataType::Int64, true)]);
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let numbered = schema.clone();
        let apply = move |rows: &mut Rows| {
            let numbers = Int64Array::from_iter_values((0..rows.len()).map(|row| rows.origins.of(row) as i64));
            let columns = own.iter().map(|at| rows.batch.column(*at).clone()).chain([Arc::new(numbers) as _]);
            rows.batch = RecordBatch::try_new(numbered.clone(), columns.collect())?;
            Ok(())
        };
        Ok(Bound { schema, apply: Box::new(apply) })
    }
}

impl Addition for End {
    fn bind(self: Arc<Self>, schema: &SchemaRef) -> Result<Bound> {
        let schema = take_apart(&RecordBatch::new_empty(schema.clone()))?.1.schema();
        let apply = move |rows: &mut Rows| {
            let numbers;
            (numbers, rows.batch) = take_apart(&rows.batch)?;
            if let Self::Noted(notes) = &*self {
                notes.lock().extend(json_rows(&rows.batch)?.into_iter().zip(numbers));
            }
            Ok(())
        };
        Ok(Bound { schema, apply: Box::new(apply) })
    }
}
