//! From the source's columns to the destination's: which are kept, under what name, and in what type.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use indexmap::IndexMap;
use transship_core::{ColumnType, Destination, Error, Existing, Mode, Notice, Result, Stream, names, tag, widen};
use transship_transform::Patterns;

use crate::StreamOptions;
use crate::shape::{ColumnPlan, Plan};

/// For each of the source's columns, how many types it has given up because a value did not fit.
pub type Yielded = BTreeMap<String, usize>;

/// What stays the same in every attempt at a stream.
pub struct Planner<'a> {
    pub options: &'a StreamOptions,
    /// What the step does to the destination, which for one that owns it need not be what its options say.
    pub mode: Option<Mode>,
    pub select: &'a Patterns,
    pub stream: &'a Stream,
    pub destination: &'a dyn Destination,
    pub existing: Option<&'a Existing>,
    /// Whether other streams are being copied too. They need not all have the columns that `columns` names.
    pub is_one_of_many: bool,
}

/// Numbers stay numbers to a destination that can tell, such as JSON or PostgreSQL.
fn as_text(field: &Field) -> Field {
    match field.data_type() {
        other if other.is_nested() => tag::json(field.name()),
        other if other.is_numeric() => tag::long_number(field.name()),
        _ => tag::text(field.name()),
    }
}

impl Planner<'_> {
    /// The types to try for a column, in turn.
    fn candidates(&self, fitted: &Field, existing: Option<&Field>, is_declared: bool) -> Vec<Field> {
        let system = self.destination.abilities().system;
        let own =
            || [fitted.clone()].into_iter().chain((!is_declared && !tag::is_native(fitted)).then(|| as_text(fitted)));
        let replaces = self.mode == Some(Mode::Replace);
        let Some(existing) = existing else { return own().collect() };
        let same_origin =
            tag::origin(fitted, system).is_some_and(|origin| tag::origin(existing, system) == Some(origin));
        let first = if existing.data_type().is_null() || same_origin { fitted } else { existing };
        let widens = !existing.data_type().is_null() && !existing.data_type().is_floating();
        let wider = widen::widen(existing, fitted).filter(|wider| widens && !tag::same_type(wider, existing));
        // In a file, text in the place of numbers would change the rows that are there.
        let wider = wider.and_then(|wider| match (existing.data_type(), fitted.data_type()) {
            _ if !tag::is_long_number(&wider) || !system.is_empty() => Some(wider),
            (DataType::Decimal128(_, a), DataType::Decimal128(_, b)) => {
                Some(Field::new("", DataType::Decimal128(38, *a.max(b)), true))
            }
            _ => None,
        });
        let wider = wider.into_iter().flat_map(|wider| self.destination.fit(vec![wider]));
        let later = wider.chain(own().filter(|_| replaces));
        let spelt = self
            .destination
            .fit_as_text(existing)
            .filter(|_| fitted.data_type() == &DataType::Utf8 || fitted.data_type().is_floating());
        [first.clone()].into_iter().chain(spelt).chain(later).map(|field| field.with_name(existing.name())).collect()
    }

    /// The places among `kept` of what a merge matches on, and a new table has as its primary key.
    fn key(&self, kept: &[&str]) -> Result<Vec<usize>> {
        let is_merge = self.mode == Some(Mode::Merge);
        let of_destination = self.existing.map_or(&[][..], |existing| &existing.key);
        if !self.options.key.is_empty() {
            let parts = self.options.key.iter().flat_map(|key| {
                if kept.contains(&key.as_str()) { vec![key.as_str()] } else { key.split(',').map(str::trim).collect() }
            });
            return names::require("the key", &parts.collect::<Vec<_>>(), kept);
        }
        if !is_merge {
            let whole: Option<Vec<usize>> = names::line_up(&self.stream.key, kept).into_iter().collect();
            return Ok(whole.filter(|_| self.stream.key_is_enforced).unwrap_or_default());
        }
        match [&self.stream.key[..], of_destination].into_iter().find(|key| !key.is_empty()) {
            Some(key) => names::require("the key", key, kept),
            None => Err(Error::usage(format!("a merge needs a key, and {} has none", self.stream.name))
                .hint("name the columns that identify a row with `--key`")),
        }
    }

    fn partitions(&self, kept: &[&str]) -> Result<Vec<usize>> {
        let earlier = self
            .existing
            .filter(|existing| existing.has_rows && self.mode != Some(Mode::Replace))
            .map(|existing| &existing.partition_by);
        let asked = names::require("partition_by", &self.options.partition_by, kept)?;
        let found = earlier.map(|earlier| names::require("the folder's partitioning", earlier, kept)).transpose()?;
        if found.as_ref().is_some_and(|found| !asked.is_empty() && *found != asked) {
            let error = Error::usage(format!(
                "the folder is partitioned by {:?}, not by {:?}",
                earlier.cloned().unwrap_or_default(),
                self.options.partition_by
            ));
            return Err(error.hint("leave `partition_by` out, or use `--mode replace`"));
        }
        if !asked.is_empty() && asked.len() == kept.len() {
            return Err(Error::usage("partition_by names every column, which leaves none for the files"));
        }
        Ok(found.unwrap_or(asked))
    }

    pub fn plan(&self, source: &Schema, yielded: &Yielded) -> Result<Plan> {
        let all = names::of(source.fields());
        if all.is_empty() {
            return Ok(Plan {
                columns: Vec::new(),
                schema: Schema::empty().into(),
                key: Vec::new(),
                partition_by: Vec::new(),
                notices: Vec::new(),
            });
        }
        let spellings: Vec<Vec<String>> = all.iter().map(|name| vec![(*name).to_owned()]).collect();
        let selected = self.select.choose("column", &spellings, |_| false)?;
        if selected.is_empty() {
            return Err(Error::usage("`--select` leaves no column"));
        }
        let kept: Vec<&str> = selected.iter().map(|index| all[*index]).collect();
        let declared_names: Vec<&String> = self.options.columns.keys().collect();
        if !self.is_one_of_many {
            names::require("`columns`", &declared_names, &all)?;
        }
        let declared = names::line_up(&all, &declared_names);
        let declared = |index: usize| {
            declared[index]
                .map(|at| self.options.columns[at].field(all[index]).with_nullable(source.field(index).is_nullable()))
        };
        let fitted = self.destination.fit(
            selected.iter().map(|index| declared(*index).unwrap_or_else(|| source.field(*index).clone())).collect(),
        );
        let existing = self
            .existing
            .and_then(|existing| existing.schema.as_ref())
            .map(|schema| schema.fields().clone())
            .unwrap_or_default();
        let matches = names::line_up(&fitted.iter().map(Field::name).collect::<Vec<_>>(), &names::of(&existing));
        let (key, partitions) = (self.key(&kept)?, self.partitions(&kept)?);

        let (mut columns, mut notices) = (Vec::new(), Vec::new());
        for (place, ((&index, fitted), matched)) in selected.iter().zip(&fitted).zip(matches).enumerate() {
            let (name, existing) = (all[index], matched.map(|at| existing[at].as_ref()));
            let candidates = self.candidates(fitted, existing, declared(index).is_some());
            let given_up = yielded.get(name).copied().unwrap_or(0).min(candidates.len() - 1);
            let is_nullable = fitted.is_nullable() && existing.is_none_or(Field::is_nullable) && !key.contains(&place);
            let target = candidates[given_up].clone().with_nullable(is_nullable);
            if fitted.name() != name {
                notices.push(Notice::warning(format!(
                    "the column {name:?} is called {:?} in the destination, which does not allow its name",
                    fitted.name()
                )));
            }
            if given_up > 0 && tag::origin(&target, self.destination.abilities().system).is_none() {
                let kind = type_name(&target);
                notices.push(match existing {
                    Some(_) => Notice::warning(format!(
                        "the destination's column {name:?} was changed to hold every value: {kind}"
                    )),
                    None => Notice::note(format!(
                        "the column {name:?} is stored as text, since no other type there holds every value"
                    )),
                });
            }
            let is_matched = self.mode == Some(Mode::Merge)
                && key.contains(&place)
                && self.existing.is_some_and(|existing| existing.has_rows);
            let is_inferred_text = tag::is_plain_text(fitted) && declared(index).is_none();
            let meets_typed_keys =
                is_matched && is_inferred_text && existing.is_some_and(|field| field.data_type().is_null());
            let (can_yield, has_yielded) = (given_up + 1 < candidates.len(), given_up > 0);
            columns.push(ColumnPlan {
                source: index,
                name: name.to_owned(),
                declared: declared(index),
                target,
                can_yield,
                has_yielded,
                is_existing: existing.is_some(),
                meets_typed_keys,
            });
        }
        let named = |places: Vec<usize>| places.into_iter().map(|place| columns[place].target.name().clone()).collect();
        let schema = Arc::new(Schema::new(columns.iter().map(|column| column.target.clone()).collect::<Vec<_>>()));
        Ok(Plan { key: named(key), partition_by: named(partitions), columns, schema, notices })
    }
}

fn type_name(field: &Field) -> String {
    match field.data_type() {
        _ if tag::is_native(field) => "as in the source".to_owned(),
        _ if tag::is_long_number(field) => "number of any length".to_owned(),
        DataType::List(item) => format!("list of {}", type_name(item)),
        other if other.is_nested() => "object".to_owned(),
        other if other.is_integer() => format!("{}-bit integer", other.primitive_width().unwrap_or(8) * 8),
        _ => ColumnType::of(field).to_string(),
    }
}

pub fn type_names(schema: &Schema) -> IndexMap<String, String> {
    schema.fields().iter().map(|field| (field.name().clone(), type_name(field))).collect()
}
