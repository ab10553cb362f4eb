//! `checks`: what must hold for every row.

mod survey;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{Array, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use serde::{Deserialize, Serialize};
pub use survey::Survey;
use transship_core::{Error, Result, Sql, excerpt, names};
use transship_formats::value::{Renderer, Style};
use transship_sql::Predicate;
use transship_transform::fingerprint::{self, Term};

use crate::protect::Guard;
use crate::rows::Rows;
use crate::step::split_names;

pub enum Check<'a> {
    Condition(&'a Sql),
    NotNull(Vec<String>),
    Unique(Vec<String>),
    /// Of the `refs` on these columns, or of all.
    NoOrphans(Vec<String>),
}

impl<'a> Check<'a> {
    pub fn parse(check: &'a Sql) -> Self {
        let text = check.text.trim();
        let (word, columns) = text.strip_suffix(')').and_then(|open| open.split_once('(')).unwrap_or((text, ""));
        match word.trim().to_lowercase().replace(' ', "_").as_str() {
            _ if columns.contains(['(', ')']) => Self::Condition(check),
            "not_null" if !columns.is_empty() => Self::NotNull(split_names(columns)),
            "unique" => Self::Unique(split_names(columns)),
            "no_orphans" => Self::NoOrphans(split_names(columns)),
            _ => Self::Condition(check),
        }
    }

    pub fn validate(&self) -> Result<()> {
        let Self::Condition(sql) = self else { return Ok(()) };
        transship_sql::check_condition(sql).map_err(|error| {
            error.hint("a check is one SQL condition, `not_null(columns)`, `unique(columns)` or `no_orphans`")
        })
    }

    /// Whether it takes a look at all rows before any is written.
    pub fn needs_survey(&self) -> bool {
        matches!(self, Self::Unique(_) | Self::NoOrphans(_))
    }
}

/// The values of some columns that a survey found to be repeated, or to have no parent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Suspects {
    columns: Vec<String>,
    /// Whether `"42"` is the same as 42.
    reads_text: bool,
    /// Each one's hash, with its one row that may stay: that row's split, and how many such rows come before it there.
    found: HashMap<u128, Option<(u32, u32)>>,
    /// What makes the values comparable with the destination's, if they were compared with those.
    #[serde(skip)]
    pub guard: Option<Arc<Guard>>,
    /// Ends the sentence that starts with the values. Without it, the other rows are only older versions, and are dropped.
    fault: Option<String>,
}

impl Suspects {
    pub fn are_none(&self) -> bool {
        self.found.is_empty()
    }
}

/// A hash of each row's values in `columns`. `None` where one of them is null.
pub fn keys(rows: &RecordBatch, columns: &[usize], reads_text: bool) -> Result<Vec<Option<u128>>> {
    let places: Vec<String> = (0..columns.len()).map(|place| place.to_string()).collect();
    let terms = columns.iter().zip(&places).map(|(at, name)| Term {
        name,
        field: rows.schema_ref().field(*at),
        values: rows.column(*at),
        reads_text,
    });
    let mut keys: Vec<Option<u128>> = fingerprint::of_rows(terms, rows.num_rows())?.into_iter().map(Some).collect();
    for nulls in columns.iter().filter_map(|at| rows.column(*at).logical_nulls()) {
        (!nulls.inner()).set_indices().for_each(|row| keys[row] = None);
    }
    Ok(keys)
}

/// Like [`keys`], of the values that the guard makes of them.
fn stored_keys(
    rows: &RecordBatch,
    columns: &[usize],
    reads_text: bool,
    guard: Option<&Arc<Guard>>,
) -> Result<Vec<Option<u128>>> {
    let Some(guard) = guard else { return keys(rows, columns, reads_text) };
    keys(&guard.as_stored(&rows.project(columns)?)?, &Vec::from_iter(0..columns.len()), reads_text)
}

/// `a = "1", b = null`
pub fn shown(rows: &RecordBatch, columns: &[usize], row: usize) -> String {
    let one = |at: &usize| {
        let field = rows.schema_ref().field(*at);
        let values = Renderer::new(field, &rows.column(*at).slice(row, 1), Style::Plain).ok();
        let value = values.and_then(|values| values.get(0, &mut Vec::new()).map(excerpt));
        format!("{} = {}", field.name(), value.as_deref().unwrap_or("null"))
    };
    columns.iter().map(one).collect::<Vec<_>>().join(", ")
}

enum Test {
    Condition(String, Predicate),
    NotNull,
    Survey(Arc<Suspects>),
}

/// A stream's checks, each with the places of its columns.
#[derive(Default)]
pub struct Checks(Vec<(Test, Vec<usize>)>);

fn places(columns: &[String], schema: &Schema) -> Result<Vec<usize>> {
    names::require("a check", columns, &names::of(schema.fields()))
}

impl Checks {
    pub fn new(checks: &[Sql], schema: &SchemaRef, suspects: &[Arc<Suspects>]) -> Result<Self> {
        let mut tests = Vec::new();
        for check in checks {
            match Check::parse(check) {
                Check::Condition(sql) => {
                    let predicate = Predicate::new(sql, schema)?;
                    let columns = places(predicate.columns(), schema)?;
                    tests.push((Test::Condition(sql.text.clone(), predicate), columns));
                }
                Check::NotNull(columns) => {
                    tests.extend(places(&columns, schema)?.into_iter().map(|at| (Test::NotNull, vec![at])))
                }
                Check::Unique(_) | Check::NoOrphans(_) => {}
            }
        }
        for suspects in suspects.iter().filter(|suspects| !suspects.are_none()) {
            tests.push((Test::Survey(suspects.clone()), places(&suspects.columns, schema)?));
        }
        Ok(Self(tests))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a check that a key has its values.
    pub fn require(&mut self, key: &[String], schema: &Schema) {
        self.0.extend(places(key, schema).unwrap_or_default().into_iter().map(|at| (Test::NotNull, vec![at])));
    }

    /// Leaves only what drops the older versions of a row.
    pub fn keep_only_latest(&mut self) {
        self.0.retain(|(test, _)| matches!(test, Test::Survey(suspects) if suspects.fault.is_none()));
    }

    /// For the rows of one split, in order.
    pub fn begin(&self, split: usize) -> Checking<'_> {
        Checking { checks: self, split: split as u32, seen: HashMap::new() }
    }
}

pub struct Checking<'a> {
    checks: &'a Checks,
    split: u32,
    /// For each check and suspect, how many of its rows have gone by.
    seen: HashMap<(usize, u128), u32>,
}

impl Checking<'_> {
    pub fn apply(&mut self, rows: &mut Rows) -> Result<()> {
        for (number, (test, columns)) in self.checks.0.iter().enumerate() {
            let batch = rows.batch.clone();
            let fault = |message: String| {
                let error = Error::data(message).hint("correct the row, or the check");
                if let [only] = columns[..] { error.in_column(batch.schema_ref().field(only).name()) } else { error }
            };
            match test {
                Test::Condition(text, predicate) => {
                    // A row that cannot be tested is bad. As in a database, a condition that is null holds.
                    let holds = predicate.test(&batch).or_else(|_| {
                        rows.map(|batch| predicate.test(batch).map(|_| batch.clone()))?;
                        predicate.test(&rows.batch)
                    })?;
                    let batch = rows.batch.clone();
                    rows.refuse(|row| {
                        let fails = holds.is_valid(row) && !holds.value(row);
                        fails.then(|| fault(format!("the check `{text}` fails for {}", shown(&batch, columns, row))))
                    })?;
                }
                Test::NotNull => {
                    let nulls = batch.column(columns[0]).logical_nulls();
                    let is_null = |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                    rows.refuse(|row| {
                        is_null(row).then(|| fault("a value is missing, and the column must have one".to_owned()))
                    })?;
                }
                Test::Survey(suspects) => {
                    let keys = stored_keys(&batch, columns, suspects.reads_text, suspects.guard.as_ref())?;
                    let mut stays = |key: u128| {
                        let Some(one) = suspects.found.get(&key) else { return true };
                        let seen = self.seen.entry((number, key)).or_default();
                        *one == Some((self.split, std::mem::replace(seen, *seen + 1)))
                    };
                    let kept: Vec<bool> = keys.into_iter().map(|key| key.is_none_or(&mut stays)).collect();
                    match &suspects.fault {
                        Some(said) => rows.refuse(|row| {
                            (!kept[row]).then(|| fault(format!("{} {said}", shown(&batch, columns, row))))
                        })?,
                        None => rows.keep(kept)?,
                    }
                }
            }
        }
        Ok(())
    }
}
