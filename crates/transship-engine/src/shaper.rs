//! What happens to a stream's rows between the source and the destination's types, in order.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use parking_lot::Mutex;
use transship_core::{Chunk, Error, Reading, Result, Split};
use transship_transform::nested::Unnester;
use transship_transform::{Column, ColumnRules, Columns, Patterns};

use crate::addition::{Addition, Apply};
use crate::checks::Checks;
use crate::cursor::{Cursor, Order};
use crate::protect::{Guarding, read_gathered};
use crate::rows::Rows;

/// `cursor`, `select`, `columns` and the additions, before it is known what the source holds.
#[derive(Clone, Default)]
pub struct Rules {
    pub cursor: Option<Arc<Cursor>>,
    /// The cursor's column, also where no cursor leaves rows out.
    pub order: Option<String>,
    pub select: Patterns,
    pub columns: ColumnRules,
    pub additions: Vec<Arc<dyn Addition>>,
    /// The opposite of [`Rows::are_due`].
    pub is_survey: bool,
}

impl Rules {
    /// The source's name for a column that may have been given a new one.
    pub fn source_name(&self, name: &str) -> String {
        let has_it =
            |rename: &Option<String>| rename.as_ref().is_some_and(|new| new.to_lowercase() == name.to_lowercase());
        self.columns.iter().find(|(_, rule)| has_it(&rule.0.rename)).map_or(name, |(old, _)| old).to_owned()
    }
}

pub struct Shaper {
    cursor: Option<Arc<Cursor>>,
    order: Option<Order>,
    pub columns: Columns,
    additions: Vec<Apply>,
    is_survey: bool,
    pub checks: Checks,
    pub guarding: Option<Guarding>,
    /// Whether the rows that go on have their cursor only in a protected form, which has no order.
    pub hides_cursor: bool,
    unnester: Option<Unnester>,
    pub rejects: bool,
    pub schema: SchemaRef,
    /// The key of a child table.
    pub child_key: Vec<String>,
    /// [`transship_core::Load::parent_key`], and how many rows of each split have only stood for a parent.
    pub parent_key: Option<usize>,
    pub parents: Mutex<BTreeMap<usize, u64>>,
}

impl Shaper {
    pub fn new(source: &Schema, rules: &Rules) -> Result<Self> {
        let columns = Columns::new(source, &rules.select, &rules.columns)?;
        let order = rules.order.as_ref().filter(|_| !source.fields().is_empty());
        let order = order.map(|name| Order::find(&rules.source_name(name), source, &rules.columns)).transpose()?;
        let (mut schema, mut additions, checks) = (columns.schema.clone(), Vec::new(), Checks::default());
        for addition in rules.additions.iter().filter(|_| !source.fields().is_empty()) {
            let bound = addition.clone().bind(&schema)?;
            schema = bound.schema;
            additions.push(bound.apply);
        }
        Ok(Self {
            cursor: rules.cursor.clone().filter(|_| order.is_some()),
            order,
            columns,
            additions,
            is_survey: rules.is_survey,
            checks,
            guarding: None,
            hides_cursor: false,
            unnester: None,
            rejects: false,
            schema,
            child_key: Vec::new(),
            parent_key: None,
            parents: Mutex::default(),
        })
    }

    /// The name of the column in which the rows that go on show their cursor.
    pub fn cursor_column(&self) -> Option<&String> {
        let order = self.order.as_ref().filter(|_| !self.hides_cursor)?;
        self.columns.kept.iter().find(|column| order.shows_in(column)).map(|column| column.field.name())
    }

    pub fn unnest(&mut self, unnester: Unnester) -> Result<()> {
        let empty = unnester.apply(&RecordBatch::new_empty(self.schema.clone()))?;
        self.parent_key = unnester.child.as_ref().filter(|_| unnester.marks_parents).map(|(_, key, _)| key.len());
        (self.schema, self.child_key, self.unnester) = (empty.rows.schema(), empty.key, Some(unnester));
        Ok(())
    }

    /// Whether rows go on exactly as they were read.
    pub fn is_idle(&self, source: &Schema) -> bool {
        let is_as_read = |(at, column): (usize, &Column)| column.source == at && !column.is_declared();
        (self.order.is_none() && self.checks.is_empty() && self.unnester.is_none() && !self.rejects)
            && self.additions.is_empty()
            && self.guarding.is_none()
            && self.columns.kept.len() == source.fields().len()
            && self.columns.kept.iter().enumerate().all(is_as_read)
    }

    /// Reads a split, and hands each shaped batch to `take`, with the number of its first row and the weight reached.
    ///
    /// An error comes with the number of the row that it is about.
    pub fn read(
        &self,
        reading: &dyn Reading,
        (index, split): (usize, &Split),
        take: &mut dyn FnMut(Rows, u64, u64) -> Result<()>,
    ) -> Result<(), (Error, Option<u64>)> {
        let unselected = self
            .order
            .iter()
            .map(|order| &order.column)
            .filter(|own| self.columns.kept.iter().all(|kept| kept.source != own.source));
        let hashed: Vec<&str> =
            self.columns.kept.iter().chain(unselected).map(|column| column.source_name.as_str()).collect();
        let (mut first_row, mut parents, mut checking) = (0, 0, self.checks.begin(index));
        let mut read = |sift: &mut dyn FnMut(&mut Rows) -> Result<()>| {
            let mut shape = |chunk: Chunk| {
                let (reached, count) = (chunk.reached, chunk.rows.num_rows() as u64);
                let mut rows = Rows::new(chunk, self.rejects, !self.additions.is_empty());
                rows.are_due = !self.is_survey;
                rows.order = self.order.as_ref().map_or(Ok(Vec::new()), |order| order.ordinals(&rows.batch))?;
                sift(&mut rows)?;
                rows.drop_stand_ins()?;
                rows.map(|batch| self.columns.apply(batch))?;
                self.additions.iter().try_for_each(|apply| apply(&mut rows))?;
                checking.apply(&mut rows)?;
                self.guarding.iter().try_for_each(|guarding| guarding.apply(split.piece, &mut rows))?;
                parents += rows.len() as u64;
                self.unnester.iter().try_for_each(|unnester| unnest(unnester, &mut rows))?;
                take(rows, first_row, reached)?;
                first_row += count;
                Ok(())
            };
            match self.guarding.as_ref().is_some_and(Guarding::reaches_state) {
                true => read_gathered(reading, split, &mut shape),
                false => reading.read(split, &mut shape),
            }
        };
        let outcome = match self.cursor.as_ref().zip(self.order.as_ref()) {
            Some((cursor, order)) => {
                cursor.pass(split, |pass| read(&mut |rows| cursor.sift(pass, order, &hashed, rows)))
            }
            None => read(&mut |_| Ok(())),
        };
        self.parent_key.inspect(|_| _ = self.parents.lock().insert(index, parents));
        outcome.map_err(|error| {
            let row = error.batch_row().map(|row| first_row + row as u64);
            (error, row)
        })
    }
}

fn unnest(unnester: &Unnester, rows: &mut Rows) -> Result<()> {
    let unnested = unnester.apply(&rows.batch).map_err(|error| rows.origins.blame(error))?;
    match unnested.origins {
        Some(origins) => {
            // The parent's stream keeps the bad rows.
            rows.bad.clear();
            rows.fan_out(unnested.rows, &origins);
        }
        None => rows.batch = unnested.rows,
    }
    // A row that one table refused would still be in the others.
    if unnester.nesting == transship_transform::nested::Nesting::Tables {
        rows.stop_rejecting();
    }
    Ok(())
}

/// An error of [`Shaper::read`] with its place in the source.
pub fn located(reading: &dyn Reading, split: &Split, (error, row): (Error, Option<u64>)) -> Error {
    match row.filter(|_| error.kind() != transship_core::Kind::Surprise) {
        Some(row) => error.at(reading.locate(split, row)),
        None => error,
    }
}
