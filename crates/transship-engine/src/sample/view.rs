//! A sample's rows, kept for people to look through: the roots with their scores, and what belongs to each.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use transship_core::{Error, Result, Wishes, names};
use utoipa::ToSchema;

use crate::choose::{self, Chosen};
use crate::feed::{Feed, Shared};
use crate::load::notes::{self, Note};
use crate::run::Run;
use crate::shown::PAGE_BYTES;
use crate::sources::Sources;
use crate::{ShownColumn, ShownRows, ShownValue};

const MOST_ROWS: usize = 20_000;

type Row = Vec<Option<ShownValue>>;
/// A stream's place, and a row's in it.
type Spot = (usize, usize);

#[derive(Serialize, Deserialize)]
struct Table {
    name: String,
    shown: ShownRows,
}

/// A ref, by the places of its streams and their columns.
#[derive(Serialize, Deserialize)]
struct Tie {
    child: (usize, Vec<usize>),
    parent: (usize, Vec<usize>),
}

#[derive(Serialize, Deserialize)]
pub struct View {
    summary: SampleSummary,
    root: usize,
    /// The best first: each one's key, score, and row.
    roots: Vec<(String, Value, Option<usize>)>,
    tables: Vec<Table>,
    ties: Vec<Tie>,
}

impl Note for View {
    const NAME: &str = "sample 1";
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SampleSummary {
    /// When it was drawn.
    pub at: String,
    pub root: String,
    /// The names of the root's key columns.
    pub key: Vec<String>,
    /// How many roots were chosen, and of how many.
    pub chosen: u64,
    pub of: u64,
    /// How many rows each stream has in it.
    pub rows: IndexMap<String, u64>,
    /// Whether it is too large for all its rows to be shown.
    pub is_cut: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SamplePage {
    #[serde(flatten)]
    pub summary: SampleSummary,
    /// Those of the root.
    pub columns: Vec<ShownColumn>,
    /// The best first, and the best 1000 in all.
    pub roots: Vec<SampleRoot>,
    pub next: Option<usize>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SampleRoot {
    /// From 1.
    pub rank: usize,
    pub key: String,
    #[schema(value_type = Value)]
    pub score: Value,
    pub row: Vec<Option<ShownValue>>,
    /// How many rows of each stream belong to it, or to those.
    pub related: IndexMap<String, usize>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SampleFamily {
    #[serde(flatten)]
    pub root: SampleRoot,
    /// The root's own comes first.
    pub streams: Vec<RelatedRows>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct RelatedRows {
    pub name: String,
    #[serde(flatten)]
    pub shown: ShownRows,
}

/// `None` if one is null.
fn key(row: &Row, columns: &[usize]) -> Option<Vec<String>> {
    let text = |(ShownValue::Whole(text) | ShownValue::Cut { start: text, .. }): &ShownValue| text.clone();
    columns.iter().map(|at| row.get(*at)?.as_ref().map(text)).collect()
}

/// The keys that a child's values may stand for: themselves, and the items of a list.
fn named_keys(key: Vec<String>) -> Vec<Vec<String>> {
    let items = match &key[..] {
        [only] => serde_json::from_str::<Vec<&RawValue>>(only).unwrap_or_default(),
        _ => Vec::new(),
    };
    let plain =
        |item: &RawValue| vec![serde_json::from_str::<String>(item.get()).unwrap_or_else(|_| item.get().to_owned())];
    let items: Vec<_> = items.into_iter().map(plain).collect();
    items.into_iter().chain([key]).collect()
}

impl Table {
    /// Also gives the number of all its rows.
    fn read(chosen: &Chosen, shared: &Shared, room: usize) -> Result<(Self, u64)> {
        let mut feed = Feed::open(chosen, None, &Wishes::default(), shared)?;
        feed.settle(0)?;
        let shaper = feed.shaper(false)?;
        let taken = Mutex::new((ShownRows::new(&shaper.schema), PAGE_BYTES.saturating_sub(room), 0));
        feed.scan(&shaper, |rows, _| {
            let (shown, bytes, count) = &mut *taken.lock();
            *count += rows.batch.num_rows() as u64;
            shown.take(&rows.batch, 0, MOST_ROWS, bytes).map(drop)
        })?;
        let (shown, _, count) = taken.into_inner();
        Ok((Self { name: chosen.name.to_string(), shown }, count))
    }

    fn places(&self, columns: &[String]) -> Option<Vec<usize>> {
        let own: Vec<&String> = self.shown.columns.iter().map(|column| &column.name).collect();
        names::line_up(columns, &own).into_iter().collect::<Option<Vec<_>>>().filter(|places| !places.is_empty())
    }
}

fn ties(chosen: &[Chosen], tables: &[Table]) -> Vec<Tie> {
    let refs = chosen.iter().enumerate().flat_map(|(child, own)| own.refs.iter().map(move |by| (child, by)));
    refs.filter_map(|(child, by)| {
        let parent = choose::place_of(&by.parent.to_string(), chosen)?;
        let key = chosen[parent].options.key_of(&chosen[parent].stream, |_| true);
        let ways = [by.parent_columns.clone(), key, vec!["id".to_owned()], by.columns.clone()];
        let named = ways.iter().find_map(|columns| tables[parent].places(columns))?;
        Some(Tie { child: (child, tables[child].places(&by.columns)?), parent: (parent, named) })
    })
    .collect()
}

impl Run<'_> {
    /// The rows as the step would write them. Nothing is written.
    pub fn view_sample(&mut self) -> Result<View> {
        let (_, to) = self.destination()?;
        let (sources, mut shared) = (Sources::new(self.step, self.context, None)?, self.shared());
        let chosen = self.choose(&sources, &to, &mut shared)?;
        let lost = || Error::system("the step has drawn no sample");
        let sampled = self.report.samples.pop().ok_or_else(lost)?;
        let root = choose::place_of(&sampled.root, &chosen).ok_or_else(lost)?;
        let read = chosen.iter().map(|own| Table::read(own, &shared, 2 * PAGE_BYTES / chosen.len()));
        let (tables, counts): (Vec<Table>, Vec<u64>) = read.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let columns = tables[root].places(&sampled.key).unwrap_or_default();
        let keyed = |(at, row): (usize, &Row)| Some((key(row, &columns)?.join(", "), at));
        let by_key: HashMap<String, usize> = tables[root].shown.rows.iter().enumerate().filter_map(keyed).collect();
        let roots = sampled.scores.into_iter().map(|own| (own.key.clone(), own.score, by_key.get(&own.key).copied()));
        let summary = SampleSummary {
            at: notes::now(),
            root: sampled.root,
            key: sampled.key,
            chosen: sampled.chosen,
            of: sampled.of,
            rows: tables.iter().map(|table| table.name.clone()).zip(counts.iter().copied()).collect(),
            is_cut: tables.iter().zip(&counts).any(|(table, count)| (table.shown.rows.len() as u64) < *count),
        };
        Ok(View { summary, root, roots: roots.collect(), ties: ties(&chosen, &tables), tables })
    }
}

/// For each row its children, and for each its parents.
struct Kin([HashMap<Spot, Vec<Spot>>; 2]);

impl Kin {
    fn of(view: &View) -> Self {
        let (mut children, mut parents) = (HashMap::<Spot, Vec<Spot>>::new(), HashMap::<Spot, Vec<Spot>>::new());
        let keys = |(table, columns): &(usize, Vec<usize>)| -> Vec<(Vec<String>, Spot)> {
            let rows = view.tables[*table].shown.rows.iter().enumerate();
            rows.filter_map(|(at, row)| Some((key(row, columns)?, (*table, at)))).collect()
        };
        for tie in &view.ties {
            let named: HashMap<Vec<String>, Spot> = keys(&tie.parent).into_iter().collect();
            for (key, child) in keys(&tie.child) {
                for parent in named_keys(key).iter().filter_map(|key| named.get(key)) {
                    children.entry(*parent).or_default().push(child);
                    parents.entry(child).or_default().push(*parent);
                }
            }
        }
        Self([children, parents])
    }

    /// A root, its descendants, and the ancestors of all those.
    fn family(&self, root: Option<Spot>) -> BTreeSet<Spot> {
        let mut reached: BTreeSet<Spot> = root.into_iter().collect();
        for relatives in &self.0 {
            let mut open: Vec<Spot> = reached.iter().copied().collect();
            while let Some(spot) = open.pop() {
                open.extend(relatives.get(&spot).into_iter().flatten().copied().filter(|own| reached.insert(*own)));
            }
        }
        reached
    }
}

impl View {
    pub fn summary(&self) -> SampleSummary {
        self.summary.clone()
    }

    fn ranked(&self, rank: usize, kin: &Kin) -> Option<(SampleRoot, BTreeSet<Spot>)> {
        let (key, score, at) = self.roots.get(rank.checked_sub(1)?)?.clone();
        let family = kin.family(at.map(|at| (self.root, at)));
        let count = |(table, own): (usize, &Table)| {
            let itself = usize::from(table == self.root && at.is_some());
            (own.name.clone(), family.range((table, 0)..(table + 1, 0)).count() - itself)
        };
        let related =
            self.tables.iter().enumerate().map(count).filter(|(name, count)| *count > 0 || *name != self.summary.root);
        let row = at.map(|at| self.tables[self.root].shown.rows[at].clone()).unwrap_or_default();
        Some((SampleRoot { rank, key, score, row, related: related.collect() }, family))
    }

    /// The roots that come after the rank `after`.
    pub fn page(&self, after: usize, most: usize) -> SamplePage {
        let (kin, last) = (Kin::of(self), after.saturating_add(most).min(self.roots.len()));
        SamplePage {
            summary: self.summary(),
            columns: self.tables[self.root].shown.columns.clone(),
            roots: (after..last).filter_map(|at| Some(self.ranked(at + 1, &kin)?.0)).collect(),
            next: (last < self.roots.len()).then_some(last),
        }
    }

    pub fn family(&self, rank: usize) -> Result<SampleFamily> {
        let absent = || Error::absent(format!("there is no root of the rank {rank} in the sample"));
        let (root, family) = self.ranked(rank, &Kin::of(self)).ok_or_else(absent)?;
        let related = |table: usize| {
            let Table { name, shown } = &self.tables[table];
            let rows = family.range((table, 0)..(table + 1, 0)).map(|(_, at)| shown.rows[*at].clone()).collect();
            RelatedRows { name: name.clone(), shown: ShownRows { columns: shown.columns.clone(), rows } }
        };
        let order = [self.root].into_iter().chain((0..self.tables.len()).filter(|table| *table != self.root));
        Ok(SampleFamily { root, streams: order.map(related).filter(|own| !own.shown.rows.is_empty()).collect() })
    }
}
