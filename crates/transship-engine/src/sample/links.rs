//! Opens a sample's streams, and finds the columns that tie them together.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use serde_json::value::RawValue;
use transship_core::{Error, Result, Wishes, names, tag};
use transship_transform::nested::Nesting;

use super::family::{Family, Kinship, Relation};
use crate::StreamOptions;
use crate::checks::keys;
use crate::choose::Chosen;
use crate::feed::{Feed, Shared};
use crate::shaper::Shaper;

/// A stream as its sample sees it: after `columns` and `sql`, and before all that may be costly or refuse a row.
pub struct Member<'a> {
    pub feed: Feed<'a>,
    pub shaper: Shaper,
}

pub fn bare_options(options: &StreamOptions) -> StreamOptions {
    StreamOptions { checks: Vec::new(), nested: Nesting::Keep, ..options.clone() }
}

/// `None` for a stream that is unrelated, or so empty that it has no columns.
pub fn open<'a>(chosen: &[Chosen<'a>], family: &Family, shared: &'a Shared) -> Result<Vec<Option<Member<'a>>>> {
    let of_refs = family.relations.iter().flat_map(|own| own.by.columns.iter().chain(&own.by.parent_columns).cloned());
    let of_keys = chosen.iter().flat_map(|own| [own.options.key_of(&own.stream, |_| false), own.options.key.clone()]);
    let wanted: HashSet<String> =
        of_refs.chain(of_keys.flatten()).chain(["id".to_owned()]).map(|name| name.to_lowercase()).collect();
    let selects = Arc::new(move |name: &str| wanted.contains(&name.to_lowercase()));
    let wishes = Wishes { selects, inspects: Arc::new(|_| true), ..Wishes::default() };
    let member = |(chosen, kinship): (&Chosen<'a>, &Kinship)| {
        if *kinship == Kinship::Unrelated {
            return Ok(None);
        }
        let mut feed = Feed::open(chosen, None, &wishes, shared)?;
        feed.settle(0)?;
        let shaper = feed.checked()?;
        Ok((!shaper.schema.fields().is_empty()).then_some(Member { feed, shaper }))
    };
    chosen.iter().zip(&family.kinships).map(member).collect()
}

impl Member<'_> {
    fn places(&self, columns: &[String]) -> Option<Vec<usize>> {
        let places = names::line_up(columns, &names::of(self.shaper.schema.fields()));
        places.into_iter().collect::<Option<Vec<_>>>().filter(|places| !places.is_empty())
    }

    fn require(&self, setting: &str, columns: &[String]) -> Result<Vec<usize>> {
        let setting = format!("{setting} of {}", self.feed.chosen.name);
        names::require(&setting, columns, &names::of(self.shaper.schema.fields()))
    }

    /// Without a key of its own, it goes by `id`, or else by `others`.
    pub fn key(&self, others: &[String]) -> Result<Vec<usize>> {
        let Chosen { stream, options, name, .. } = &self.feed.chosen;
        let key = options.key_of(stream, |name| self.shaper.schema.index_of(name).is_ok());
        if !key.is_empty() {
            return self.require("the key", &key);
        }
        self.places(&["id".to_owned()]).or_else(|| self.places(others)).ok_or_else(|| {
            Error::usage(format!("the sample needs the key of {name}, which has none"))
                .hint(format!("name the columns that identify a row, like `streams: {{{name}: {{key: code}}}}`"))
        })
    }
}

/// One side of a link: a stream, and the places of its columns.
pub struct End {
    pub stream: usize,
    pub columns: Vec<usize>,
}

/// A relation, as it is in the rows.
pub struct Link {
    pub child: End,
    pub parent: End,
    /// Whether `"42"` is the same as 42.
    reads_text: bool,
    /// Whether the child's column holds lists, each item of which names a parent.
    pub is_list: bool,
}

/// The field of a list's items, and any other as it is.
fn item(field: &Field) -> &Field {
    if let DataType::List(item) = field.data_type() { item } else { field }
}

fn may_hold_lists(field: &Field) -> bool {
    matches!(field.data_type(), DataType::List(_)) || tag::is_json(field)
}

/// In JSON, any other value is a list of one.
fn lists(column: &ArrayRef) -> Option<ListArray> {
    let Some(texts) = column.as_string_opt::<i32>() else { return column.as_list_opt().cloned() };
    let mut lists = ListBuilder::new(StringBuilder::new());
    for text in texts {
        match text.filter(|text| text.trim_start().starts_with('[')).map(serde_json::from_str::<Vec<&RawValue>>) {
            Some(Ok(items)) => lists.append_value(items.iter().map(|item| Some(item.get()))),
            _ => lists.append_value([text]),
        }
    }
    Some(lists.finish())
}

impl Link {
    /// `None` if either side has no such columns.
    fn of(&Relation { child, parent, by }: &Relation, members: &[Option<Member>]) -> Result<Option<Self>> {
        let (Some(ours), Some(theirs)) = (&members[child], &members[parent]) else { return Ok(None) };
        let Some(columns) = ours.places(&by.columns) else { return Ok(None) };
        let named = match &by.parent_columns[..] {
            [] => theirs.key(&by.columns)?,
            named => theirs.require("a ref to rows", named)?,
        };
        if named.len() != columns.len() {
            let (parent, own) = (&by.parent, by.columns.join(", "));
            return Err(Error::usage(format!(
                "the ref by {own} and the key of {parent} differ in their number of columns"
            ))
            .hint(format!("name the columns that it refers to, like `{parent}(code)`")));
        }
        let (own, other) = (&ours.shaper.schema, &theirs.shaper.schema);
        let differ = |(ours, theirs): (&usize, &usize)| {
            let fields = [item(own.field(*ours)), other.field(*theirs)];
            fields.into_iter().any(tag::is_json) || tag::is_plain_text(fields[0]) != tag::is_plain_text(fields[1])
        };
        Ok(Some(Self {
            reads_text: columns.iter().zip(&named).any(differ),
            is_list: matches!(&columns[..], [only] if may_hold_lists(own.field(*only))),
            child: End { stream: child, columns },
            parent: End { stream: parent, columns: named },
        }))
    }

    /// Each row's number in the batch, with the hash of the values by which it is named, or by which it names a parent.
    pub fn hashes(&self, of_child: bool, rows: &RecordBatch) -> Result<Vec<(u32, u128)>> {
        let end = if of_child { &self.child } else { &self.parent };
        let Some(lists) = (self.is_list && of_child).then(|| lists(rows.column(end.columns[0]))).flatten() else {
            let keys = (0..).zip(keys(rows, &end.columns, self.reads_text)?);
            return Ok(keys.filter_map(|(row, key)| Some((row, key?))).collect());
        };
        let schema = Schema::new(vec![item(rows.schema_ref().field(end.columns[0])).clone()]);
        let items = keys(&RecordBatch::try_new(schema.into(), vec![lists.values().clone()])?, &[0], self.reads_text)?;
        let ranges = (0..).zip(lists.value_offsets().windows(2)).filter(|(row, _)| lists.is_valid(*row as usize));
        let of_row = |(row, ends): (u32, &[i32])| {
            items[ends[0] as usize..ends[1] as usize].iter().flatten().map(move |key| (row, *key))
        };
        Ok(ranges.flat_map(of_row).collect())
    }
}

pub fn find(family: &Family, members: &[Option<Member>]) -> Result<Vec<Link>> {
    // A ref that is set for all of a step's streams need only fit one.
    let all = || members.iter().flatten();
    for (member, by) in family.relations.iter().filter_map(|own| Some((members[own.child].as_ref()?, own.by))) {
        let is_inherited = member.feed.chosen.stream.refs.iter().any(|own| own.columns == by.columns);
        let has_it = |other: &Member| other.feed.chosen.refs.contains(by) && other.places(&by.columns).is_some();
        if !is_inherited && !all().any(has_it) {
            member.require("a ref", &by.columns)?;
        }
    }
    family.relations.iter().filter_map(|relation| Link::of(relation, members).transpose()).collect()
}
