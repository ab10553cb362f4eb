//! The columns that a stream's partition folders stand for.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_schema::{Field, Fields, Schema};
use transship_core::{ColumnType, Condition, Result, Wishes, names, tag};
use transship_formats::bounds;
use transship_formats::value::{Column, Latitude, Renderer, Spelling, Style};

use super::listing::Listing;

/// Each column, with a value for each file.
pub struct Partitions(Vec<(Field, ArrayRef)>);

/// Types each partition column as it was written, or else as the first of a few types that holds its values.
fn typed_columns(listing: &Listing, wishes: &Wishes) -> Result<Vec<(Field, ArrayRef)>> {
    let mut columns: Vec<String> = listing.manifest.partitions.iter().map(|(name, _)| name.clone()).collect();
    let mut values = vec![vec![None; listing.files.len()]; columns.len()];
    for (file, data) in listing.files.iter().enumerate() {
        let names: Vec<&String> = data.partitions.iter().map(|(name, _)| name).collect();
        for (column, (_, value)) in names::unite(&mut columns, &names).into_iter().zip(&data.partitions) {
            values.resize(columns.len(), vec![None; listing.files.len()]);
            values[column][file] = value.as_deref();
        }
    }
    let typed = |(index, (name, values)): (usize, (&String, Vec<Option<&str>>))| {
        let fill = |field: Field, latitude| {
            let mut column = Column::new(&field, Spelling { latitude, ..Spelling::default() });
            for value in &values {
                match value {
                    Some(text) => column.push(text.as_bytes()).then_some(())?,
                    None => column.push_null(),
                }
            }
            Some(column.finish().map(|array| (field, array)))
        };
        let written = listing.manifest.partitions.get(index).map(|(_, written)| (*written, Latitude::Given));
        let guesses =
            [ColumnType::Integer, ColumnType::Date, ColumnType::Boolean].map(|guess| (guess, Latitude::Inferred));
        let is_text = wishes.verbatim || wishes.declared_types(&[name])[0].is_some();
        let mut candidates = written.into_iter().chain(guesses).filter(|_| !is_text);
        candidates
            .find_map(|(candidate, latitude)| fill(candidate.field(name), latitude))
            .or_else(|| fill(tag::text(name), Latitude::Given))
    };
    columns.iter().zip(values).enumerate().filter_map(typed).collect()
}

impl Partitions {
    pub fn of(listing: &Listing, wishes: &Wishes) -> Result<Self> {
        typed_columns(listing, wishes).map(Self)
    }

    fn names(&self) -> Vec<&String> {
        self.0.iter().map(|(field, _)| field.name()).collect()
    }

    /// Those that a file with the columns `own` does not have itself.
    pub fn beyond(&self, own: &Schema) -> Self {
        let found = names::line_up(&self.names(), &names::of(own.fields())).into_iter().zip(&self.0);
        Self(found.filter(|(found, _)| found.is_none()).map(|(_, column)| column.clone()).collect())
    }

    pub fn after(&self, own: &Schema) -> Fields {
        own.fields().iter().cloned().chain(self.0.iter().map(|(field, _)| Arc::new(field.clone()))).collect()
    }

    /// The file's values, `rows` times over.
    pub fn repeated(&self, file: usize, rows: usize) -> Result<Vec<ArrayRef>> {
        let file = UInt32Array::from_value(file as u32, rows);
        self.0.iter().map(|(_, values)| Ok(arrow_select::take::take(values, &file, None)?)).collect()
    }

    /// Adds the file's values to a row that is a JSON object.
    pub fn add_to(&self, file: usize, json: &mut String) -> Result<()> {
        for (field, values) in &self.0 {
            let Some(open) = json.strip_suffix('}') else { break };
            let (values, mut printed) = (Renderer::new(field, values, Style::Plain)?, Vec::new());
            let value = serde_json::Value::from(values.get(file, &mut printed).map(String::from_utf8_lossy));
            let (comma, name) = (if open == "{" { "" } else { "," }, serde_json::Value::from(field.name().as_str()));
            *json = format!("{open}{comma}{name}:{value}}}");
        }
        Ok(())
    }

    /// Whether the file may have rows that meet all the conditions.
    pub fn admit(&self, file: usize, conditions: &[Condition]) -> bool {
        conditions.iter().all(|condition| {
            let Some(column) = names::line_up(&[&condition.column], &self.names())[0] else { return true };
            let (field, value) = (&self.0[column].0, self.0[column].1.slice(file, 1));
            if value.is_null(0) { condition.or_unknown } else { bounds::may_meet(condition, field, &value, &value) }
        })
    }
}
