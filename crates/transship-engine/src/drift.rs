//! A stream's columns from run to run: what changed, and what `schema: freeze` makes of that.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use indexmap::IndexMap;
use transship_core::{ColumnType, Error, Result, names, tag};

use crate::SchemaChange;

/// Each column's name and type.
pub type Outline = IndexMap<String, String>;

pub fn type_name(field: &Field) -> String {
    match field.data_type() {
        _ if tag::is_native(field) => tag::any_origin(field).unwrap_or_default().to_owned(),
        _ if tag::is_long_number(field) => "number of any length".to_owned(),
        DataType::List(item) => format!("list of {}", type_name(item)),
        other if other.is_nested() => "object".to_owned(),
        other if other.is_integer() => format!("{}-bit integer", other.primitive_width().unwrap_or(8) * 8),
        _ => ColumnType::of(field).to_string(),
    }
}

pub fn type_names(schema: &Schema) -> Outline {
    schema.fields().iter().map(|field| (field.name().clone(), type_name(field))).collect()
}

/// Like [`type_names`], with the keys of objects too, as `address.zip`. A database's own name for a type wins.
pub fn outline(schema: &Schema) -> Outline {
    fn add_members(path: &str, field: &Field, outline: &mut Outline) {
        match field.data_type() {
            DataType::List(item) => add_members(path, item, outline),
            DataType::Struct(members) => members.iter().for_each(|member| {
                let path = format!("{path}.{}", member.name());
                outline.insert(path.clone(), type_name(member));
                add_members(&path, member, outline);
            }),
            _ => {}
        }
    }
    let mut outline = type_names(schema);
    schema.fields().iter().for_each(|field| add_members(field.name(), field, &mut outline));
    outline
}

/// The columns whose types can be made again from their names.
pub fn frozen_fields(outline: &Outline) -> SchemaRef {
    let field = |(name, kind): (&String, &String)| match kind.as_str() {
        "64-bit integer" => Some(ColumnType::Integer.field(name)),
        "number of any length" => Some(tag::long_number(name)),
        other => other.parse::<ColumnType>().ok().map(|kind| kind.field(name)),
    };
    Arc::new(Schema::new(outline.iter().filter_map(field).collect::<Vec<_>>()))
}

/// An empty type in `before` stands for any. With `may_lack`, a column that is missing now is no change.
pub fn changes(before: &Outline, after: &Outline, may_lack: bool) -> Vec<SchemaChange> {
    let earlier = names::line_up(&after.keys().collect::<Vec<_>>(), &before.keys().collect::<Vec<_>>());
    let change = |column: &String, before: Option<&String>, after: Option<&String>| SchemaChange {
        column: column.clone(),
        before: before.cloned(),
        after: after.cloned(),
    };
    let present =
        after.iter().zip(&earlier).map(|((name, kind), at)| change(name, at.map(|at| &before[at]), Some(kind)));
    let mut is_gone = vec![!may_lack; before.len()];
    earlier.iter().flatten().for_each(|at| is_gone[*at] = false);
    let gone = before
        .iter()
        .zip(is_gone)
        .filter(|(_, is_gone)| *is_gone)
        .map(|((name, kind), _)| change(name, Some(kind), None));
    present.filter(|change| change.before != change.after && change.before.as_deref() != Some("")).chain(gone).collect()
}

pub fn refuse(changes: &[SchemaChange]) -> Result<()> {
    let Some(first) = changes.first() else { return Ok(()) };
    let listed = names::listed(&changes.iter().map(ToString::to_string).collect::<Vec<_>>());
    Err(Error::data(format!("the schema is frozen, but {listed}"))
        .in_column(&first.column)
        .hint("to accept that, run once with `schema: evolve`; to leave a new column out, use `select`"))
}

impl SchemaChange {
    /// Whether a decimal has only been given other digits.
    pub(crate) fn is_of_digits(&self) -> bool {
        let is_decimal = |kind: &String| kind.starts_with("decimal") || kind.starts_with("num");
        [&self.before, &self.after].into_iter().all(|kind| kind.as_ref().is_some_and(is_decimal))
    }
}

impl std::fmt::Display for SchemaChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.before, &self.after) {
            (Some(before), Some(after)) => write!(f, "{} changed from {before} to {after}", self.column),
            (None, Some(after)) => write!(f, "{} was added as {after}", self.column),
            (_, None) => write!(f, "{} was removed", self.column),
        }
    }
}
