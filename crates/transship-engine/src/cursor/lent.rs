//! A cursor on an executor: it sifts splits as the coordinator's would, and hands back what each pass has found.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use transship_core::{Result, Split, Spool};
use transship_transform::Line;

use super::{Cursor, Lookback, Pass, RECORD_BYTES, Reached, Setup, Shelf};

#[derive(Clone, Serialize, Deserialize)]
pub struct Lent {
    column: String,
    lookback: Option<i128>,
    last: Option<Reached>,
    appends: bool,
    has_unique_key: bool,
    horizon: Option<i64>,
    now: i128,
    line: Option<Line>,
    repeats_known: bool,
}

/// One pass, and what its cursor knew at the end.
#[derive(Serialize, Deserialize)]
pub struct Returned {
    split: (usize, u64),
    pass: Pass,
    line: Option<Line>,
    high: Option<i128>,
    top: Option<i128>,
    hashed: Vec<String>,
}

impl Returned {
    /// Visits the records of the rows at the boundary, many at a time.
    pub fn take_records(&mut self, visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.pass.records.take().map_or(Ok(()), |records| records.groups(0, |all| visit(all.as_flattened())))
    }
}

impl Cursor {
    /// Whether it knows few enough rows to send them to every executor.
    pub fn can_be_lent(&self) -> bool {
        self.window.is_small()
    }

    /// Also forgets what was read, since the executors read it all again.
    pub fn lend(&self) -> Lent {
        self.restart();
        let Setup { column, lookback, last, appends, has_unique_key, horizon, .. } = &self.setup;
        Lent {
            column: column.clone(),
            lookback: lookback.map(|lookback| lookback.0),
            last: last.clone().map(|last| Reached { window: self.window.inline(), ..last }),
            appends: *appends,
            has_unique_key: *has_unique_key,
            horizon: *horizon,
            now: self.now,
            line: self.line.get().copied(),
            repeats_known: self.repeats_known.load(Relaxed),
        }
    }

    pub fn borrowed(lent: Lent, spool: Arc<dyn Spool>) -> Result<Self> {
        let Lent { column, lookback, last, appends, has_unique_key, horizon, now, line, repeats_known } = lent;
        let (lookback, shelf) =
            (lookback.map(Lookback), Shelf { folder: PathBuf::new(), prefix: String::new(), custody: None });
        let cursor = Self::new(Setup { column, lookback, last, appends, has_unique_key, horizon, shelf, spool })?;
        line.inspect(|line| _ = cursor.line.set(*line));
        Ok(Self { now, repeats_known: repeats_known.into(), is_borrowed: true, ..cursor })
    }

    /// On an executor, which then knows nothing of that pass any more.
    pub fn hand_back(&self, split: &Split) -> Option<Returned> {
        let (split, mut found) = ((split.piece, split.start), self.found.lock());
        let pass = found.passes.remove(&split)?;
        self.window.release(&pass.claims);
        let (line, hashed) = (self.line.get().copied(), found.hashed.clone());
        Some(Returned { split, pass, line, high: found.high, top: found.top, hashed })
    }

    /// The number for the next pass that comes back.
    pub fn next_number(&self) -> u32 {
        self.next_pass.fetch_add(1, Relaxed)
    }

    pub fn take_records(&self, number: u32, records: &[u8]) -> Result<()> {
        let (mut found, number) = (self.found.lock(), number.to_be_bytes());
        let mut records = records.chunks_exact(RECORD_BYTES);
        records.try_for_each(|record| found.records.push(&[&record[..RECORD_BYTES - number.len()], &number]))
    }

    /// False if it does not go with the other passes: two have taken a row each for one that was delivered only once,
    /// or they disagree on whether the cursor is a number or a moment.
    pub fn take_back(&self, number: u32, Returned { split, pass, line, high, top, hashed }: Returned) -> bool {
        let is_counted = self.window.claim_again(&pass.claims) || !self.setup.appends;
        let mut found = self.found.lock();
        (found.high, found.top) = (found.high.max(high), found.top.max(top));
        if found.hashed.is_empty() {
            found.hashed = hashed;
        }
        found.passes.insert(split, Pass { number, ..pass });
        is_counted && line.is_none_or(|line| *self.line.get_or_init(|| line) == line)
    }
}
