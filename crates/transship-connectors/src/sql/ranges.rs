//! Cuts a table into ranges of its key's first column. The outer ranges are open, so any cuts cover every row once.

use std::mem::discriminant;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use transship_core::{Result, Split};

const SPLIT_BYTES: Range<u64> = 2 << 20..64 << 20;
/// Integers that are no further apart than this on average are taken to be spread evenly.
const DENSE_GAP: u128 = 2;

/// How many splits a table of this size should have.
pub fn count(bytes: u64) -> u64 {
    (bytes / (bytes / 16).clamp(SPLIT_BYTES.start, SPLIT_BYTES.end)).max(1)
}

/// `count` splits of equal weight. `start` says where each begins.
pub fn splits(count: u64, bytes: u64, start: impl Fn(u64) -> u64) -> Vec<Split> {
    let end = |index: u64| (index + 1 < count).then(|| start(index + 1));
    (0..count).map(|index| Split { piece: 0, start: start(index), end: end(index), weight: bytes / count }).collect()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Key {
    Integer(i128),
    Text(String),
    Bytes(Vec<u8>),
}

/// The SQL that differs between databases.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub text: fn(&str) -> String,
    pub bytes: fn(&[u8]) -> String,
    /// What ends a query that gives one row after so many others, if there is such a clause.
    pub nth: Option<fn(u64) -> String>,
}

impl Dialect {
    /// For a database in which only integer keys are cut.
    pub const OF_INTEGERS: Self = Self { text: |_| "null".to_owned(), bytes: |_| "null".to_owned(), nth: None };

    pub fn literal(&self, key: &Key) -> String {
        match key {
            Key::Integer(number) => number.to_string(),
            Key::Text(text) => (self.text)(text),
            Key::Bytes(bytes) => (self.bytes)(bytes),
        }
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[derive(Clone)]
pub struct Ranges {
    dialect: Dialect,
    /// Quoted.
    column: String,
    may_be_null: bool,
    bytes: u64,
    /// Where each range but the first starts.
    cuts: Vec<Key>,
}

impl Ranges {
    /// One range, until it is cut.
    pub fn new(dialect: Dialect, column: String, may_be_null: bool, bytes: u64) -> Self {
        Self { dialect, column, may_be_null, bytes, cuts: Vec::new() }
    }

    /// `first` runs a query of the key's column, and gives its first value.
    pub fn cut(
        &mut self,
        (from, rows): (&str, u64),
        is_number: bool,
        first: &mut dyn FnMut(&str) -> Result<Option<Key>>,
    ) -> Result<()> {
        let (column, count) = (&self.column, count(self.bytes).min(rows));
        let mut end = |which: &str| match is_number && count > 1 {
            true => first(&format!("select {which}({column}) from {from}")),
            false => Ok(None),
        };
        if let (Some(Key::Integer(low)), Some(Key::Integer(high))) = (end("min")?, end("max")?) {
            let span = high.abs_diff(low);
            if span <= u128::from(rows) * DENSE_GAP || self.dialect.nth.is_none() {
                let step = (span / u128::from(count)).saturating_add(1);
                let cuts =
                    (1..u128::from(count)).filter_map(|index| low.checked_add_unsigned(step.checked_mul(index)?));
                self.cuts = cuts.filter(|cut| *cut <= high).map(Key::Integer).collect();
                return Ok(());
            }
        }
        // The database itself compares the keys, so the cuts hold in any collation.
        while let Some(nth) = self.dialect.nth.filter(|_| count > 1) {
            let after = self.cuts.last().map(|last| format!("{column} > {}", self.dialect.literal(last)));
            let (after, nth) = (super::filter::clause(&after), nth(rows / count));
            match first(&format!("select {column} from {from} {after} order by {column} {nth}"))? {
                Some(cut) if self.cuts.last() != Some(&cut) => self.cuts.push(cut),
                _ => break,
            }
        }
        Ok(())
    }

    /// For [`transship_core::Reading::cuts`].
    pub fn cuts(&self) -> Option<String> {
        serde_json::to_string(&(&self.column, &self.cuts)).ok().filter(|_| !self.cuts.is_empty())
    }

    pub fn recut(&mut self, cuts: &str, count: usize) -> bool {
        let Ok((column, cuts)) = serde_json::from_str::<(String, Vec<Key>)>(cuts) else { return false };
        let is_alike = |cut: &Key| self.cuts.first().is_some_and(|own| discriminant(own) == discriminant(cut));
        let fits = column == self.column && cuts.len() + 1 == count && cuts.iter().all(is_alike);
        if fits {
            self.cuts = cuts;
        }
        fits
    }

    pub fn splits(&self) -> Vec<Split> {
        splits(self.cuts.len() as u64 + 1, self.bytes, |index| index)
    }

    /// The tests for the rows from the range `start` up to the range `end`.
    pub fn tests(&self, start: u64, end: Option<u64>) -> Vec<String> {
        let column = &self.column;
        let cut = |range: u64| Some(self.dialect.literal(self.cuts.get(usize::try_from(range.checked_sub(1)?).ok()?)?));
        let nulls = if self.may_be_null && start == 0 { format!(" or {column} is null") } else { String::new() };
        let lower = cut(start).map(|cut| format!("{column} >= {cut}"));
        lower.into_iter().chain(end.and_then(cut).map(|cut| format!("{column} < {cut}{nulls}"))).collect()
    }
}
