//! Compares what a step's source holds now with what its destination has, by count and content.

use std::collections::HashMap;

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema};
use parking_lot::Mutex;
use serde::Serialize;
use transship_core::sorter::{Sorter, part};
use transship_core::{Destination, Error, Mode, Result, Wishes, names, tag};
use transship_formats::TEXT_SYSTEM;
use transship_transform::fingerprint::{self, Term};
use transship_transform::ranks;

use crate::StreamOptions;
use crate::checks::{self, Survey};
use crate::choose::Chosen;
use crate::feed::Feed;
use crate::run::Run;
use crate::shaper::Shaper;
use crate::sources::Sources;

/// So many keys of each kind are named.
const NAMED: usize = 100;
/// Rows without a key are named by their first columns.
const NAMING_COLUMNS: usize = 3;
/// The key's hash, the side, the cursor, the row's number, and the row's hash.
const RECORD_BYTES: usize = 16 + 1 + 16 + 8 + 16;

#[derive(Debug, Default, Serialize)]
pub struct Differences {
    pub count: u64,
    /// The first of their keys.
    pub keys: Vec<String>,
    #[serde(skip)]
    hashes: Vec<u128>,
}

#[derive(Debug, Default, Serialize)]
pub struct Verified {
    pub name: String,
    pub source_rows: u64,
    pub destination_rows: u64,
    /// Only in the source.
    pub missing: Differences,
    /// Only in the destination.
    pub extra: Differences,
    /// In both, with other values.
    pub changed: Differences,
    /// The source's columns that the destination lacks.
    pub missing_columns: Vec<String>,
}

impl Verified {
    pub fn agrees(&self) -> bool {
        self.missing.count + self.extra.count + self.changed.count == 0
    }
}

impl Differences {
    fn add(&mut self, key: u128, count: usize) {
        self.count += count as u64;
        self.hashes.extend((count > 0 && self.hashes.len() < NAMED).then_some(key));
    }
}

/// One of the two, ready to be read.
struct Side<'a> {
    feed: Feed<'a>,
    shaper: Shaper,
    /// Its place for each column that is compared.
    columns: Vec<Option<usize>>,
}

/// Both sides' rows in terms of the source's columns.
struct Comparison {
    names: Vec<String>,
    reads_text: Vec<bool>,
    key: Vec<usize>,
    /// In a merge, the column that says which of the source's rows with one key wins.
    cursor: Option<usize>,
    merges: bool,
}

impl<'a> Side<'a> {
    fn open(chosen: &Chosen<'a>, wishes: &Wishes, survey: &Survey<'a>) -> Result<Self> {
        let mut feed = survey.open(chosen, wishes)?;
        if chosen.child.is_some() {
            survey.run(&mut feed, None, &[])?;
        }
        // A row that fails a check has not arrived, and so is named like any other.
        let mut shaper = feed.shaper(false)?;
        shaper.checks.keep_only_latest();
        Ok(Self { columns: (0..shaper.schema.fields().len()).map(Some).collect(), feed, shaper })
    }

    fn hashes(
        &self,
        comparison: &Comparison,
        rows: &RecordBatch,
        of: impl Iterator<Item = usize>,
    ) -> Result<Vec<u128>> {
        let term = |column: usize| {
            let (at, name, reads_text) =
                (self.columns[column]?, &comparison.names[column], comparison.reads_text[column]);
            Some(Term { name, field: rows.schema_ref().field(at), values: rows.column(at), reads_text })
        };
        fingerprint::of_rows(of.filter_map(term), rows.num_rows())
    }

    fn keys(&self, comparison: &Comparison, rows: &RecordBatch) -> Result<Vec<u128>> {
        let all = 0..if comparison.key.is_empty() { self.columns.len() } else { 0 };
        self.hashes(comparison, rows, comparison.key.iter().copied().chain(all))
    }

    /// Gives the number of its rows, and how many of them could not be read.
    fn gather(&self, comparison: &Comparison, side: u8, records: &Mutex<Sorter<RECORD_BYTES>>) -> Result<(u64, u64)> {
        let counts = Mutex::new((0, 0));
        self.feed.scan(&self.shaper, |rows, (split, first_row)| {
            let (batch, keys) = (&rows.batch, self.keys(comparison, &rows.batch)?);
            let hashes = if comparison.key.is_empty() {
                keys.clone()
            } else {
                self.hashes(comparison, batch, 0..self.columns.len())?
            };
            let (ranks, mut records, mut counts) =
                (ranks(batch, comparison.cursor.filter(|_| side == 0))?, records.lock(), counts.lock());
            *counts = (counts.0 + (rows.len() + rows.bad.len()) as u64, counts.1 + rows.bad.len() as u64);
            keys.into_iter().zip(hashes).enumerate().try_for_each(|(row, (key, hash))| {
                let number = (split as u64) << 40 | (first_row + row as u64);
                records.push(&[&key.to_be_bytes(), &[side], &ranks[row], &number.to_be_bytes(), &hash.to_be_bytes()])
            })
        })?;
        Ok(counts.into_inner())
    }

    /// Reads the rows again, to say which keys the hashes stand for.
    fn name(&self, comparison: &Comparison, kinds: &mut [&mut Differences]) -> Result<()> {
        let wanted =
            kinds.iter().enumerate().flat_map(|(kind, found)| found.hashes.iter().map(move |hash| (*hash, kind)));
        let (wanted, named) = (wanted.collect::<HashMap<u128, usize>>(), Mutex::new(HashMap::new()));
        if wanted.is_empty() {
            return Ok(());
        }
        let first = 0..if comparison.key.is_empty() { self.columns.len().min(NAMING_COLUMNS) } else { 0 };
        let shown: Vec<usize> =
            comparison.key.iter().copied().chain(first).filter_map(|column| self.columns[column]).collect();
        self.feed.scan(&self.shaper, |rows, place| {
            for (row, key) in self.keys(comparison, &rows.batch)?.into_iter().enumerate() {
                if let Some(kind) = wanted.get(&key) {
                    named.lock().insert(key, ((place, row), *kind, checks::shown(&rows.batch, &shown, row)));
                }
            }
            Ok(())
        })?;
        let mut named: Vec<_> = named.into_inner().into_values().collect();
        named.sort();
        named.into_iter().for_each(|(_, kind, key)| kinds[kind].keys.push(key));
        Ok(())
    }
}

fn judge(group: &[[u8; RECORD_BYTES]], comparison: &Comparison, verified: &mut Verified) {
    let (ours, theirs) = group.split_at(group.partition_point(|record| record[16] == 0));
    let ours = if comparison.merges { &ours[ours.len().saturating_sub(1)..] } else { ours };
    let key = u128::from_be_bytes(part(&group[0], 0));
    let hashes = |records: &[[u8; RECORD_BYTES]]| {
        let mut hashes: Vec<[u8; 16]> = records.iter().map(|record| part(record, RECORD_BYTES - 16)).collect();
        hashes.sort_unstable();
        hashes
    };
    verified.missing.add(key, ours.len().saturating_sub(theirs.len()));
    verified.extra.add(key, theirs.len().saturating_sub(ours.len()));
    verified.changed.add(key, usize::from(ours.len() == theirs.len() && hashes(ours) != hashes(theirs)));
}

impl Run<'_> {
    pub fn verify(&mut self) -> Result<Vec<Verified>> {
        let (destination, to) = self.destination()?;
        if !to.abilities.stages_unseen {
            return Err(Error::usage("what went into a pipe cannot be read back"));
        }
        let (sources, mut shared) = (Sources::new(self.step, self.context, None)?, self.shared());
        let chosen = self.choose(&sources, &to, &mut shared)?;
        let (moved, no_options) =
            (chosen.iter().map(|chosen| (chosen, chosen.mode())).collect(), StreamOptions::default());
        let survey = Survey { sources: &sources, moved, destination: &to, shared: &shared, no_options: &no_options };
        chosen.iter().map(|chosen| self.compare(chosen, &*destination, &survey)).collect()
    }

    fn compare<'s>(&self, chosen: &Chosen<'s>, destination: &dyn Destination, survey: &Survey<'s>) -> Result<Verified> {
        let Survey { destination: to, no_options, .. } = *survey;
        let delivered =
            to.stream(&chosen.name.to_string(), self.context)?.map(|found| Chosen::plain(found, no_options));
        let open_theirs =
            |wishes: &Wishes| delivered.as_ref().map(|delivered| Side::open(delivered, wishes, survey)).transpose();
        let like = |side: Option<&Side>, system| Wishes {
            existing: side.map(|side| side.shaper.schema.clone()),
            system,
            ..Wishes::default()
        };
        // The side that has no types of its own is told the other's, so that its text stays text.
        let (ours, mut theirs) = if to.abilities.system == TEXT_SYSTEM {
            let ours = Side::open(chosen, &like(None, TEXT_SYSTEM), survey)?;
            let theirs = open_theirs(&like(Some(&ours), TEXT_SYSTEM))?;
            (ours, theirs)
        } else {
            let theirs = open_theirs(&Wishes::default())?;
            (Side::open(chosen, &like(theirs.as_ref(), ""), survey)?, theirs)
        };
        let fields: Vec<Field> = ours.shaper.schema.fields().iter().map(|field| field.as_ref().clone()).collect();
        let known = names::of(ours.shaper.schema.fields());
        let there = theirs.as_ref().map_or_else(|| Schema::empty().into(), |theirs| theirs.shaper.schema.clone());
        let stored = destination.fit(fields.clone());
        let matches = names::line_up(&stored.iter().map(Field::name).collect::<Vec<_>>(), &names::of(there.fields()));
        let mut key = chosen.options.key_of(&chosen.stream, |name| known.contains(&name));
        if chosen.child.is_some() {
            key.clone_from(&ours.shaper.child_key);
        } else if key.is_empty() {
            key = delivered.as_ref().map(|delivered| delivered.stream.key.clone()).unwrap_or_default();
        }
        let is_text_on_both = |(field, at): (&Field, &Option<usize>)| {
            tag::is_plain_text(field) && at.is_none_or(|at| tag::is_plain_text(there.field(at)))
        };
        let key: Vec<usize> = names::line_up(&key, &known).into_iter().collect::<Option<_>>().unwrap_or_default();
        let comparison = Comparison {
            names: known.iter().map(|name| (*name).to_owned()).collect(),
            reads_text: fields.iter().zip(&matches).map(|pair| !is_text_on_both(pair)).collect(),
            merges: chosen.mode() == Some(Mode::Merge) && !key.is_empty(),
            cursor: chosen.cursor_among(&known),
            key,
        };
        let lacking = known.iter().zip(&matches).filter(|(_, at)| at.is_none() && theirs.is_some());
        let missing_columns = lacking.map(|(name, _)| (*name).to_owned()).collect();
        theirs.iter_mut().for_each(|theirs| theirs.columns.clone_from(&matches));

        let records = Mutex::new(Sorter::new((self.context.spools)()));
        let (source_rows, unread) = ours.gather(&comparison, 0, &records)?;
        let (destination_rows, _) =
            theirs.as_ref().map_or(Ok((0, 0)), |theirs| theirs.gather(&comparison, 1, &records))?;
        let mut verified = Verified {
            name: chosen.name.to_string(),
            source_rows,
            destination_rows,
            missing_columns,
            ..Verified::default()
        };
        verified.missing.count = unread;
        records.into_inner().groups(16, |group| {
            judge(group, &comparison, &mut verified);
            Ok(())
        })?;
        ours.name(&comparison, &mut [&mut verified.missing, &mut verified.changed])?;
        theirs.iter().try_for_each(|theirs| theirs.name(&comparison, &mut [&mut verified.extra]))?;
        Ok(verified)
    }
}
