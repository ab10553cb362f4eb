//! From the source's columns to the destination's: under what name and in what type each is stored.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use transship_core::{Destination, Error, Existing, Fence, Load, Mode, Notice, Result, Target, names, tag, widen};
use transship_transform::Column;

use crate::SchemaRule;
use crate::choose::Chosen;
use crate::drift::type_name;
use crate::shape::{ColumnPlan, Plan};
use crate::shaper::Shaper;

/// For each of the source's columns, how many types it has given up because a value did not fit.
pub type Yielded = BTreeMap<String, usize>;

/// What stays the same in every attempt at a stream.
pub struct Planner<'a> {
    pub chosen: &'a Chosen<'a>,
    /// What the step does to the destination, which for one that owns it need not be what its options say.
    pub mode: Option<Mode>,
    pub destination: &'a dyn Destination,
    pub existing: Option<&'a Existing>,
    /// With `schema: freeze`, the types of the last run. They count where the destination has none of its own.
    pub frozen: Option<SchemaRef>,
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
        if tag::is_vacant(existing) {
            return own().map(|field| field.with_name(existing.name())).collect();
        }
        let filled = widen::widen(existing, fitted).filter(|_| tag::has_vacancy(existing));
        let existing = filled.as_ref().unwrap_or(existing);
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
        // A record that departs from its schema must not stop a tap, whose earlier commits have set the types.
        let text = widen::widen_or_text(&as_text(existing), &as_text(fitted));
        let may_depart =
            self.chosen.options.portion.is_some() && self.chosen.options.tracer.is_none() && !replaces && !is_declared;
        let text = self.destination.fit(Vec::from_iter(may_depart.then_some(text)));
        let later = wider.chain(own().filter(|_| replaces)).chain(text);
        let spelt = self
            .destination
            .fit_as_text(existing)
            .filter(|_| fitted.data_type() == &DataType::Utf8 || fitted.data_type().is_floating());
        [first.clone()].into_iter().chain(spelt).chain(later).map(|field| field.with_name(existing.name())).collect()
    }

    /// The places among `kept` of what a merge matches on, and a new table has as its primary key.
    fn key(&self, kept: &[&str], shaper: &Shaper) -> Result<Vec<usize>> {
        let Chosen { stream, options, child, .. } = self.chosen;
        let key = if child.is_some() {
            shaper.child_key.clone()
        } else {
            options.key_of(stream, |name| kept.contains(&name))
        };
        let (is_merge, of_destination) =
            (self.mode == Some(Mode::Merge), self.existing.map_or(&[][..], |existing| &existing.key));
        match () {
            // Such a table gathers the versions of a row, so its key repeats.
            () if options.cursor.is_some() && self.mode == Some(Mode::Append) => Ok(Vec::new()),
            () if !options.key.is_empty() || child.is_some() || (is_merge && !key.is_empty()) => {
                names::require("the key", &key, kept).map_err(|error| match options.key.is_empty() {
                    true => error.hint("that is the source's key: keep it, name another `key`, or use `mode: append`"),
                    false => error,
                })
            }
            () if !is_merge => {
                let whole: Option<Vec<usize>> = names::line_up(&key, kept).into_iter().collect();
                Ok(whole.filter(|_| stream.key_is_enforced).unwrap_or_default())
            }
            () if !of_destination.is_empty() => names::require("the key", of_destination, kept),
            () => Err(Error::usage(format!("a merge needs a key, and {} has none", stream.name))
                .hint("name the columns that identify a row with `--key`")),
        }
    }

    fn partitions(&self, kept: &[&str]) -> Result<Vec<usize>> {
        let earlier = self
            .existing
            .filter(|existing| existing.has_rows && self.mode != Some(Mode::Replace))
            .map(|existing| &existing.partition_by);
        let options = self.chosen.options;
        let renamed = |name: &String| if kept.contains(&name.as_str()) { name.clone() } else { options.renamed(name) };
        let asked: Vec<String> =
            options.partition_by.iter().filter(|_| self.chosen.child.is_none()).map(renamed).collect();
        let asked = names::require("partition_by", &asked, kept)?;
        let found = earlier.map(|earlier| names::require("the folder's partitioning", earlier, kept)).transpose()?;
        if found.as_ref().is_some_and(|found| !asked.is_empty() && *found != asked) {
            let error = Error::usage(format!(
                "the folder is partitioned by {:?}, not by {:?}",
                earlier.cloned().unwrap_or_default(),
                options.partition_by
            ));
            return Err(error.hint("leave `partition_by` out, or use `--mode replace`"));
        }
        if !asked.is_empty() && asked.len() == kept.len() {
            return Err(Error::usage("partition_by names every column, which leaves none for the files"));
        }
        Ok(found.unwrap_or(asked))
    }

    pub fn load(&self, (target, fence): (&Target, &Fence), shaper: &Shaper, plan: &Plan) -> Load {
        let Chosen { options, child, refs, .. } = self.chosen;
        Load {
            target: target.clone(),
            fence: fence.clone(),
            existing: self.existing.cloned(),
            schema: plan.schema.clone(),
            yielded: plan.yielded(),
            key: plan.key.clone(),
            cursor: plan.cursor.clone(),
            parent_key: shaper.parent_key,
            removes: options.removes && child.is_none(),
            rows_are_whole: options.tracer.is_some(),
            rejects: shaper.rejects,
            refs: if child.is_none() { refs.clone() } else { Vec::new() },
            partition_by: plan.partition_by.clone(),
        }
    }

    pub fn plan(&self, shaper: &Shaper, yielded: &Yielded) -> Result<Plan> {
        let (source, options) = (&shaper.schema, self.chosen.options);
        let kept = names::of(source.fields());
        if kept.is_empty() {
            let (columns, schema) = (Vec::new(), Schema::empty().into());
            return Ok(Plan {
                columns,
                schema,
                key: Vec::new(),
                cursor: None,
                partition_by: Vec::new(),
                notices: Vec::new(),
            });
        }
        let read: HashMap<&str, &Column> =
            shaper.columns.kept.iter().map(|column| (column.field.name().as_str(), column)).collect();
        let fitted = self.destination.fit(source.fields().iter().map(|field| field.as_ref().clone()).collect());
        let frozen = self.frozen.as_ref().map(|frozen| frozen.fields().clone()).unwrap_or_default();
        let pinned = names::line_up(&fitted.iter().map(Field::name).collect::<Vec<_>>(), &names::of(&frozen));
        let existing = self
            .existing
            .and_then(|existing| existing.schema.as_ref())
            .map(|schema| schema.fields().clone())
            .unwrap_or_default();
        let matches = names::line_up(&fitted.iter().map(Field::name).collect::<Vec<_>>(), &names::of(&existing));
        let (key, partitions) = (self.key(&kept, shaper)?, self.partitions(&kept)?);

        let (mut columns, mut notices) = (Vec::new(), Vec::new());
        for (place, (fitted, matched)) in fitted.iter().zip(matches).enumerate() {
            let (name, existing) = (kept[place], matched.map(|at| existing[at].as_ref()));
            let is_declared = read.get(name).is_some_and(|column| column.is_declared());
            let mut candidates = self.candidates(fitted, existing, is_declared);
            let pinned = pinned[place].map(|at| frozen[at].as_ref().clone().with_name(candidates[0].name()));
            let is_vacant = existing.is_some_and(tag::is_vacant);
            let is_typed = existing.is_some_and(|existing| !existing.data_type().is_null()) && !is_vacant;
            // A tap's schema does not say how many digits its numbers have.
            let is_decimal =
                |own: &Field| matches!(own.data_type(), DataType::Decimal128(..)) || tag::is_long_number(own);
            let may_grow =
                options.portion.is_some() && is_decimal(&candidates[0]) && pinned.as_ref().is_none_or(is_decimal);
            let is_frozen = options.schema == SchemaRule::Freeze && (pinned.is_some() || is_typed) && !may_grow;
            if is_frozen {
                let is_other =
                    |pinned: &Field| !is_typed && !is_declared && type_name(pinned) != type_name(&candidates[0]);
                let same_origin = |field: &Field| {
                    tag::any_origin(field).is_some() && tag::any_origin(field) == tag::any_origin(&candidates[0])
                };
                let spelt = candidates.get(1).filter(|second| is_typed && same_origin(second)).cloned();
                candidates =
                    [pinned.filter(is_other).unwrap_or(candidates[0].clone())].into_iter().chain(spelt).collect();
            }
            let given_up = yielded.get(name).copied().unwrap_or(0).min(candidates.len() - 1);
            let is_nullable = fitted.is_nullable() && existing.is_none_or(Field::is_nullable) && !key.contains(&place);
            let target = candidates[given_up].clone().with_nullable(is_nullable);
            if fitted.name() != name && *fitted.name() != name.to_lowercase() {
                notices.push(Notice::warning(format!(
                    "the column {name:?} is called {:?} in the destination, which does not allow its name",
                    fitted.name()
                )));
            }
            if given_up > 0
                && !tag::is_vacant(fitted)
                && tag::origin(&target, self.destination.abilities().system).is_none()
            {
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
            let is_inferred_text = tag::is_plain_text(fitted) && !is_declared;
            let meets_typed_keys =
                is_matched && is_inferred_text && existing.is_some_and(|field| field.data_type().is_null());
            let has_yielded = given_up > 0 || (is_vacant && !tag::is_plain_text(&target));
            let can_yield = given_up + 1 < candidates.len();
            columns.push(ColumnPlan {
                name: name.to_owned(),
                source_name: read.get(name).map_or(name, |column| &column.source_name).to_owned(),
                target,
                can_yield,
                has_yielded,
                is_existing: existing.is_some(),
                is_frozen,
                may_replace: !options.is_incremental(),
                meets_typed_keys,
            });
        }
        let named = |places: Vec<usize>| places.into_iter().map(|place| columns[place].target.name().clone()).collect();
        let schema = Arc::new(Schema::new(columns.iter().map(|column| column.target.clone()).collect::<Vec<_>>()));
        let cursor = shaper.cursor_column().and_then(|name| kept.iter().position(|kept| kept == name));
        let may_repeat = self.mode == Some(Mode::Merge) && !self.chosen.has_unique_key() && self.chosen.child.is_none();
        if let Some(name) = options
            .cursor
            .as_ref()
            .filter(|_| may_repeat && cursor.is_none() && options.sql.is_some() && !self.chosen.reads_unique_key())
        {
            return Err(Error::usage(format!(
                "the SQL leaves out the cursor {name:?}, which says which row of a key is the latest"
            ))
            .hint("add it to the select list"));
        }
        let cursor = cursor.filter(|_| may_repeat).map(|at| columns[at].target.name().clone());
        // A folder enforces no key, so it can pass on one that the source does not vouch for.
        let passed_on =
            names::line_up(&options.key_of(&self.chosen.stream, |_| false), &kept).into_iter().collect::<Option<_>>();
        let abilities = self.destination.abilities();
        let passes_on = key.is_empty()
            && (abilities.partitions || abilities.keeps_ledger)
            && !(options.cursor.is_some() && self.mode == Some(Mode::Append));
        let key = passed_on.filter(|_| passes_on).unwrap_or(key);
        Ok(Plan { cursor, key: named(key), partition_by: named(partitions), columns, schema, notices })
    }
}
