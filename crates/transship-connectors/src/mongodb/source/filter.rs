//! The engine's conditions as a filter.
//!
//! The server compares a value only with those of its own type. So each test says which values are not wanted, and
//! leaves nulls, missing fields and other types for the engine to judge.

use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Bson, DateTime, Document, doc};
use transship_core::{Bound, Wishes};
use transship_formats::value::moment::NANOS_PER_SECOND;
use transship_formats::value::number::POWERS;

use super::shape::{Kind, Members, Shape};
use crate::mongodb::is_plain_name;
use crate::sql::filter::{End, ranges};

/// Each field by its dotted path. A name that itself has a dot hides the path that is spelt like it.
fn paths<'a>(members: &'a Members, prefix: &str, found: &mut Vec<(String, &'a Shape)>) {
    for (name, shape) in members.iter().filter(|(name, _)| is_plain_name(name)) {
        found.push((format!("{prefix}{name}"), shape));
        if !members.keys().any(|other| other.strip_prefix(name.as_str()).is_some_and(|rest| rest.starts_with('.'))) {
            paths(&shape.members, &format!("{prefix}{name}."), found);
        }
    }
}

fn limit(end: &End, shape: &Shape) -> Option<Bson> {
    match end.bound {
        Bound::Moment(nanos) if shape.is_only(Kind::ObjectId) => {
            let seconds = u32::try_from(end.in_steps(*nanos, NANOS_PER_SECOND.into())).ok()?;
            end.is_lower.then(|| ObjectId::from_parts(seconds, [0; 5], [0; 3]).into())
        }
        Bound::Moment(nanos) => Some(DateTime::from_millis(end.in_steps(*nanos, 1_000_000).try_into().ok()?).into()),
        Bound::Number { digits, scale } => {
            let whole = i64::try_from(end.in_steps(*digits, *POWERS.get(usize::from(*scale))?)).ok()?;
            // A large double is not quite the number that it prints as.
            let margin = (whole >> 50).abs();
            whole.checked_add(if end.is_lower { -margin } else { margin }).map(Bson::Int64)
        }
        // The collection may order text by the rules of a language.
        Bound::Text(_) => None,
    }
}

/// `None` if every document is wanted.
pub fn filter(wishes: &Wishes, members: &Members) -> Option<Document> {
    let (mut fields, mut tests) = (Vec::new(), Vec::new());
    if !wishes.conditions.is_empty() {
        paths(members, "", &mut fields);
    }
    for (at, range) in ranges(wishes, &fields.iter().map(|(path, _)| path).collect::<Vec<_>>()) {
        let (path, shape) = &fields[at];
        for end in &range.ends {
            let beyond = if end.is_lower { "$lt" } else { "$gt" };
            tests.extend(limit(end, shape).map(|limit| doc! { path: { "$not": { beyond: limit } } }));
        }
    }
    (!tests.is_empty()).then(|| doc! { "$and": tests })
}
