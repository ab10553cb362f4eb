//! How many rows have each value: counted in a step's streams, and remembered so that steps can share a list.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;
use parking_lot::Mutex;
use transship_connectors::Context;
use transship_core::{Error, Result, Wishes, excerpt};
use transship_transform::nested::Nesting;

use super::MOST_VALUES;
use super::values::{self, Piece};
use crate::StreamOptions;
use crate::choose::Chosen;
use crate::feed::{Feed, Shared};

/// The longest value that is mapped, and the most that all of a list's values may take.
pub const VALUE_BYTES: usize = 4_000;
const LIST_BYTES: usize = 8 << 20;

pub type Counts = BTreeMap<String, u64>;
type Tally = HashMap<Vec<u8>, u64>;

fn check_size(count: usize, bytes: usize) -> Result<()> {
    if count <= MOST_VALUES && bytes <= LIST_BYTES {
        return Ok(());
    }
    Err(Error::usage(format!(
        "there are more than {MOST_VALUES} different values to map, or 8 MiB, which is the limit"
    ))
    .hint("check that `map` names the right column; for so many, use `lookup` or a join"))
}

/// The names of a stream's columns, and the counts of those that are mapped.
pub type Counted = (Vec<String>, IndexMap<String, Counts>);

/// `None` if it has no columns at all.
pub fn of_stream(chosen: &Chosen, shared: &Shared) -> Result<Option<Counted>> {
    // The checks are about the translated values.
    let options = StreamOptions { checks: Vec::new(), ..chosen.options.clone() };
    let mapped: Vec<String> = options.map.keys().map(|name| name.to_lowercase()).collect();
    let needs_all = chosen.additions.all().next().is_some() || options.nested == Nesting::Tables;
    let selects = Arc::new(move |name: &str| needs_all || mapped.contains(&name.to_lowercase()));
    let wishes = Wishes { selects, ..Wishes::default() };
    let mut feed = Feed::open(&Chosen { options: &options, ..chosen.clone() }, None, &wishes, shared)?;
    feed.settle(0)?;
    let shaper = feed.checked()?;
    let columns = values::places(&chosen.options.map, &shaper.schema)?;
    let tallies: Vec<Mutex<(Tally, usize)>> = columns.iter().map(|_| Mutex::default()).collect();
    feed.scan(&shaper, |rows, _| {
        for ((name, at), tally) in columns.iter().zip(&tallies) {
            let mut own = Tally::default();
            let mut count = |row: usize, piece: Piece| {
                match piece.value() {
                    Some(long) if long.len() > VALUE_BYTES => {
                        let message = format!("{} is too long to map: the limit is {VALUE_BYTES} bytes", excerpt(long));
                        return Err(rows.origins.blame(Error::data(message).in_batch_row(row)));
                    }
                    Some(value) => match own.get_mut(value) {
                        Some(count) => *count += 1,
                        None => drop(own.insert(value.to_vec(), 1)),
                    },
                    None => {}
                }
                Ok(())
            };
            let walked = values::walk(rows.batch.schema_ref().field(*at), rows.batch.column(*at), &mut count);
            let (all, bytes) = &mut *tally.lock();
            for (value, count) in own {
                *bytes += if all.contains_key(&value) { 0 } else { value.len() };
                *all.entry(value).or_default() += count;
            }
            walked.and_then(|()| check_size(all.len(), *bytes)).map_err(|error| error.in_column(name))?;
        }
        Ok(())
    })?;
    let texts = |(value, count): (Vec<u8>, u64)| (String::from_utf8_lossy(&value).into_owned(), count);
    let counts = tallies.into_iter().map(|tally| tally.into_inner().0.into_iter().map(texts).collect());
    let all: Vec<String> = shaper.schema.fields().iter().map(|field| field.name().clone()).collect();
    Ok((!all.is_empty()).then(|| (all, columns.into_iter().map(|(name, _)| name.clone()).zip(counts).collect())))
}

/// Counts by the column that they are of, as `stream.column`.
pub type ByColumn = BTreeMap<String, Counts>;

/// What each step has last counted for one list.
pub struct Remembered(pub BTreeMap<String, ByColumn>);

fn memory_name(list: &str) -> String {
    format!("mapping counts 1 {list}")
}

impl Remembered {
    pub fn recall(context: &Context, list: &str) -> Result<Self> {
        let mut kept = BTreeMap::new();
        if let Some(memory) = context.memory() {
            memory.change(&memory_name(list), &mut |json| {
                kept = json.and_then(|json| serde_json::from_str(json.expose()).ok()).unwrap_or_default();
                Ok(None)
            })?;
        }
        Ok(Self(kept))
    }

    pub fn keep(&self, context: &Context, list: &str) -> Result<()> {
        let json = serde_json::to_string(&self.0).map_err(Error::system)?;
        context
            .memory()
            .map_or(Ok(()), |memory| memory.change(&memory_name(list), &mut |_| Ok(Some(json.clone().into()))))
    }

    /// A column that several steps move counts once.
    pub fn total(&self) -> Result<Counts> {
        let mut total = Counts::new();
        for (value, count) in self.0.values().flatten().collect::<BTreeMap<_, _>>().into_values().flatten() {
            *total.entry(value.clone()).or_default() += count;
        }
        check_size(total.len(), total.keys().map(String::len).sum()).map(|()| total)
    }
}
