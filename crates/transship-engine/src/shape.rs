//! A plan for a stream's columns, applied to its batches.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};
use transship_core::{ColumnType, Error, Kind, Notice, Result, excerpt, set_flag, tag};
use transship_formats::csv::looks_typed;
use transship_formats::value::moment::Moment;
use transship_formats::value::number::Number;
use transship_formats::value::{self, Latitude};
use transship_transform::cast;

pub struct ColumnPlan {
    /// Its name as it goes on, and in the source.
    pub name: String,
    pub source_name: String,
    pub target: Field,
    /// Whether another type is left to try.
    pub can_yield: bool,
    pub has_yielded: bool,
    pub is_existing: bool,
    pub is_frozen: bool,
    pub may_replace: bool,
    /// Whether it is a merge's key, read as text, that must match keys stored as numbers, dates or booleans.
    pub meets_typed_keys: bool,
}

pub struct Plan {
    pub columns: Vec<ColumnPlan>,
    pub schema: SchemaRef,
    pub key: Vec<String>,
    pub cursor: Option<String>,
    pub partition_by: Vec<String>,
    pub notices: Vec<Notice>,
}

/// A key such as `01.02.2024` would not match the same date as an earlier run wrote it, and its row would be doubled.
fn refuse_other_spellings(name: &str, keys: &ArrayRef) -> Result<()> {
    let is_usual = |text: &[u8]| {
        Number::parse_plain(text).is_some() || matches!(text, b"true" | b"false") || Moment::parse_iso(text).is_some()
    };
    let is_doubtful =
        |text: &[u8]| (looks_typed(value::trim(text)) || value::boolean(text).is_some()) && !is_usual(text);
    let keys = keys.as_string::<i32>();
    let Some(row) = keys.iter().position(|key| key.is_some_and(|key| is_doubtful(key.as_bytes()))) else {
        return Ok(());
    };
    Err(Error::data(format!(
        "the key {} is read as text, but the destination's keys are not, so it might miss its row",
        excerpt(keys.value(row).as_bytes())
    ))
    .in_column(name)
    .in_batch_row(row)
    .hint(format!(
        "set the column's type; to match it as it is written, use {}",
        set_flag(format!("columns.{name}"), "text")
    )))
}

impl Plan {
    /// Those of the reading that still hold, and the plan's own.
    pub fn notices(&self, of_reading: Vec<Notice>) -> Vec<Notice> {
        let is_typed = |name: &String| {
            self.columns.iter().any(|column| column.source_name == *name && !tag::is_plain_text(&column.target))
        };
        of_reading
            .into_iter()
            .filter(|notice| !notice.text_column.as_ref().is_some_and(is_typed))
            .chain(self.notices.clone())
            .collect()
    }

    pub fn yielded(&self) -> Vec<String> {
        self.columns.iter().filter(|column| column.has_yielded).map(|column| column.target.name().clone()).collect()
    }

    /// Whether rows of `source` are all native, and go on with nothing to change or check.
    pub fn passes_through(&self, source: &Schema) -> bool {
        let is_untouched = |(column, field): (&ColumnPlan, &Arc<Field>)| {
            let needs_no_check = column.target.is_nullable() || !field.is_nullable();
            tag::is_native(field) && tag::is_native(&column.target) && needs_no_check
        };
        !self.columns.is_empty() && self.columns.iter().zip(source.fields()).all(is_untouched)
    }

    pub fn shape(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let shape = |(index, column): (usize, &ColumnPlan)| {
            let (field, array) = (rows.schema_ref().field(index), rows.column(index));
            let array = cast(array, field, &column.target, Latitude::Given).map_err(|error| {
                let kind = ColumnType::of(&column.target);
                let as_declared = cast(array, field, &kind.field(""), Latitude::Declared);
                let would_fit = as_declared
                    .and_then(|array| cast(&array, &kind.field(""), &column.target, Latitude::Given))
                    .is_ok();
                let hint = format!(
                    "to read it as {kind} all the same, use {}",
                    set_flag(format!("columns.{}", column.source_name), kind)
                );
                if would_fit { error.hint(hint) } else { error }
            })?;
            if column.meets_typed_keys {
                refuse_other_spellings(&column.name, &array)?;
            }
            let nulls = array.logical_nulls().filter(|_| !column.target.is_nullable());
            let Some(row) = nulls.and_then(|nulls| (!nulls.inner()).set_indices().next()) else { return Ok(array) };
            let error = if self.key.contains(column.target.name()) {
                Error::data("a row has no value for its key").hint("fill it in, or choose another `--key`")
            } else {
                Error::data("a value is missing, and the destination's column is NOT NULL")
                    .hint("fill it in, or let the column take nulls")
            };
            Err(error.in_column(&column.name).in_batch_row(row))
        };
        transship_formats::batch(
            &self.schema,
            self.columns.iter().enumerate().map(shape).collect::<Result<_>>()?,
            rows.num_rows(),
        )
    }

    /// For an error of kind [`Kind::Unfit`]: the column that can try another type, or else the error with its fix.
    pub fn yielding_column(&self, error: Error) -> Result<String> {
        let Some(column) =
            self.columns.iter().find(|column| error.place().column.as_ref() == Some(column.target.name()))
        else {
            return Err(error);
        };
        if column.can_yield {
            return Ok(column.name.clone());
        }
        Err(error.with_kind(Kind::Data).in_column(&column.name).hint(if column.is_frozen {
            "the schema is frozen: correct the value, or run once with `schema: evolve`".to_owned()
        } else if column.is_existing && !column.may_replace {
            "the destination has this column already: correct the value, or change the column's type there".to_owned()
        } else if column.is_existing {
            "the destination has this column already: correct the value, change the column's type there, or use \
             `--mode replace`, which changes it for you"
                .to_owned()
        } else {
            format!("to keep it as written, use {}", set_flag(format!("columns.{}", column.source_name), "text"))
        }))
    }
}
