//! The source or the destination of a comparison: its rows as hashes, and the keys that some hashes stand for.

use std::collections::{HashMap, HashSet};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field};
use parking_lot::Mutex;
use transship_core::sorter::Sorter;
use transship_core::{Result, Wishes};
use transship_formats::value::Latitude;
use transship_transform::cast;
use transship_transform::fingerprint::{self, Term};

use crate::checks::{self, Survey};
use crate::choose::Chosen;
use crate::feed::Feed;
use crate::shaper::Shaper;

/// Rows without a key are named by their first columns.
const NAMING_COLUMNS: usize = 3;
/// The key's hash, the side, the cursor, the row's number, and the row's hash.
pub const RECORD_BYTES: usize = 16 + 1 + 16 + 8 + 16;

/// How one of the source's columns is compared.
pub struct Compared {
    pub name: String,
    pub reads_text: bool,
    /// Whether one side has floats of 32 bits and the other of 64, which print the same value differently.
    pub widens: bool,
}

pub struct Comparison {
    pub columns: Vec<Compared>,
    pub key: Vec<usize>,
    pub merges: bool,
}

pub struct Side<'a> {
    feed: Feed<'a>,
    pub shaper: Shaper,
    /// Its place for each column that is compared.
    pub places: Vec<Option<usize>>,
}

/// A row that differs.
pub struct Named {
    /// Its split, and its number there.
    pub place: (usize, u64),
    pub key: String,
    /// A hash for each column.
    pub values: Vec<u128>,
}

impl<'a> Side<'a> {
    pub fn open(chosen: &Chosen<'a>, wishes: &Wishes, survey: &Survey<'a>) -> Result<Self> {
        let mut feed = survey.open(chosen, wishes)?;
        if chosen.child.is_some() {
            survey.run(&mut feed, None, &[])?;
        }
        // A row that fails a check has not arrived, and so is named like any other.
        let mut shaper = feed.shaper(false)?;
        shaper.checks.keep_only_latest();
        Ok(Self { places: (0..shaper.schema.fields().len()).map(Some).collect(), feed, shaper })
    }

    fn hashes(
        &self,
        comparison: &Comparison,
        rows: &RecordBatch,
        of: impl Iterator<Item = usize>,
    ) -> Result<Vec<u128>> {
        let (wide, mut columns) =
            (Field::new("", DataType::Float64, true), Vec::<(&Compared, &Field, ArrayRef)>::new());
        for (compared, at) in of.filter_map(|column| Some((&comparison.columns[column], self.places[column]?))) {
            let own = rows.schema_ref().field(at);
            let field = if compared.widens { &wide } else { own };
            columns.push((compared, field, cast(rows.column(at), own, field, Latitude::Given)?));
        }
        let terms = columns.iter().map(|(Compared { name, reads_text, .. }, field, values)| Term {
            name,
            field,
            values,
            reads_text: *reads_text,
        });
        fingerprint::of_rows(terms, rows.num_rows())
    }

    /// Each row's key and its content.
    fn fingerprints(&self, comparison: &Comparison, rows: &RecordBatch) -> Result<Vec<(u128, u128)>> {
        let contents = self.hashes(comparison, rows, 0..self.places.len())?;
        let keys = if comparison.key.is_empty() {
            contents.clone()
        } else {
            self.hashes(comparison, rows, comparison.key.iter().copied())?
        };
        Ok(keys.into_iter().zip(contents).collect())
    }

    /// Gives the number of its rows, and how many of them could not be read. The source is side 0.
    pub fn gather(
        &self,
        comparison: &Comparison,
        side: u8,
        records: &Mutex<Sorter<RECORD_BYTES>>,
    ) -> Result<(u64, u64)> {
        let counts = Mutex::new((0, 0));
        self.feed.scan(&self.shaper, |rows, (split, first_row)| {
            let fingerprints = self.fingerprints(comparison, &rows.batch)?;
            let (mut records, mut counts) = (records.lock(), counts.lock());
            *counts = (counts.0 + (rows.len() + rows.bad.len()) as u64, counts.1 + rows.bad.len() as u64);
            fingerprints.into_iter().enumerate().try_for_each(|(row, (key, content))| {
                let (number, rank) = ((split as u64) << 40 | (first_row + row as u64), rows.rank(row));
                records.push(&[&key.to_be_bytes(), &[side], &rank, &number.to_be_bytes(), &content.to_be_bytes()])
            })
        })?;
        Ok(counts.into_inner())
    }

    /// Reads the rows again, to find those with the `wanted` fingerprints. Gives them by their key's hash.
    pub fn name(&self, comparison: &Comparison, wanted: &HashSet<(u128, u128)>) -> Result<HashMap<u128, Named>> {
        let named = Mutex::new(HashMap::new());
        let first = 0..if comparison.key.is_empty() { self.places.len().min(NAMING_COLUMNS) } else { 0 };
        let shown: Vec<usize> =
            comparison.key.iter().copied().chain(first).filter_map(|column| self.places[column]).collect();
        let visit = |rows: crate::rows::Rows, (split, first_row): (usize, u64)| {
            let found = self.fingerprints(comparison, &rows.batch)?.into_iter().enumerate();
            for (row, (key, _)) in found.filter(|(_, fingerprint)| wanted.contains(fingerprint)) {
                let value = |column| Ok(self.hashes(comparison, &rows.batch.slice(row, 1), [column].into_iter())?[0]);
                let values = (0..self.places.len()).map(value).collect::<Result<_>>()?;
                named.lock().insert(
                    key,
                    Named {
                        place: (split, first_row + row as u64),
                        key: checks::shown(&rows.batch, &shown, row),
                        values,
                    },
                );
            }
            Ok(())
        };
        if !wanted.is_empty() {
            self.feed.scan(&self.shaper, visit)?;
        }
        Ok(named.into_inner())
    }
}
