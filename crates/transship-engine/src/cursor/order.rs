//! The column that puts a stream's rows in order. It may be a member of an object, and need not be selected.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use transship_core::{Result, names};
use transship_transform::{Column, ColumnRules, Ordinal, ordinals};

pub struct Order {
    pub column: Column,
    /// The members that lead from the column to the value.
    path: Vec<usize>,
}

fn path_within(mut field: &Field, names: &[&str]) -> Option<Vec<usize>> {
    let step = |name: &&str| {
        let DataType::Struct(members) = field.data_type() else { return None };
        let at = names::line_up(&[name], &names::of(members))[0]?;
        field = &members[at];
        Some(at)
    };
    names.iter().map(step).collect()
}

/// A name as the column and the members that it may stand for: `meta.at` or `meta__at`.
pub fn parts(name: &str) -> Vec<&str> {
    name.split('.').flat_map(|part| part.split("__")).collect()
}

impl Order {
    pub fn find(name: &str, source: &Schema, rules: &ColumnRules) -> Result<Self> {
        let (known, parts) = (names::of(source.fields()), parts(name));
        let place = |name: &str| names::line_up(&[name], &known)[0];
        let member = || place(parts[0]).and_then(|at| Some((at, path_within(source.field(at), &parts[1..])?)));
        let found = place(name).map(|at| (at, Vec::new())).or_else(member);
        let (at, path) = found.ok_or_else(|| names::missing("the cursor", name, &known))?;
        let column = Column::new(source, at, rules);
        // Dates are in order as they are read, and not as they are to be written.
        let is_as_read = column.options.writes_text() || !path.is_empty();
        Ok(Self { column: if is_as_read { Column::new(source, at, &ColumnRules::new()) } else { column }, path })
    }

    /// Whether the rows that go on show the order too, in `column`.
    pub fn shows_in(&self, column: &Column) -> bool {
        self.path.is_empty()
            && column.source == self.column.source
            && (column.options.format.is_none() || !column.options.writes_text())
    }

    fn member(&self, mut values: ArrayRef) -> (Field, ArrayRef) {
        let mut field = self.column.field.clone();
        for at in &self.path {
            let (members, columns) = values.as_struct().flatten();
            (field, values) = (members[*at].as_ref().clone(), columns[*at].clone());
        }
        (field, values)
    }

    /// How many rows have a value at all.
    pub fn present(&self, rows: &RecordBatch) -> usize {
        rows.num_rows() - self.member(rows.column(self.column.source).clone()).1.logical_null_count()
    }

    /// A value that does not fit its declared type has no place in the order. Its error comes later.
    pub fn ordinals(&self, rows: &RecordBatch) -> Result<Vec<Option<Ordinal>>> {
        match (self.column.values(rows).map(|values| self.member(values)), rows.num_rows()) {
            (Ok((field, values)), _) => ordinals(&field, &values),
            (Err(_), count @ 0..=1) => Ok(vec![None; count]),
            (Err(_), count) => {
                let halves = [rows.slice(0, count / 2), rows.slice(count / 2, count - count / 2)];
                Ok([self.ordinals(&halves[0])?, self.ordinals(&halves[1])?].concat())
            }
        }
    }
}
