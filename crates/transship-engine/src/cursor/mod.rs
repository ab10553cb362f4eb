//! Incremental reads: every row from a lower bound on is read again, and those that were delivered are recognised.
//!
//! A row whose cursor is null, or neither a number nor a moment, is always beyond the bound.

mod lent;
mod lookback;
mod order;
mod veiled;
mod window;

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use arrow_array::RecordBatch;
use arrow_select::filter::filter_record_batch;
pub use lent::{Lent, Returned};
pub use lookback::Lookback;
pub use order::{Order, parts};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use transship_core::sorter::{Sorter, part};
use transship_core::{Bound, Condition, Notice, Result, Split, Spool, names};
use transship_transform::fingerprint::{self, Term};
use transship_transform::{Line, Ordinal};
pub use window::Shelf;

use self::window::{Entry, HASH_BYTES, Hash, Saved, Window, Writer};
use crate::rows::Rows;

const DEFAULT_LOOKBACK: i128 = 600 * Ordinal::ONE;
/// Clocks differ by so much before a moment counts as in the future.
const CLOCK_SLACK: i128 = 60 * Ordinal::ONE;
/// So far ahead, a moment is a stand-in for "never", even if there is no other.
const FAR_AHEAD: i128 = 20 * 365 * 86_400 * Ordinal::ONE;
/// A hash, a mark, a count, and the pass that saw it.
const RECORD_BYTES: usize = HASH_BYTES + 8 + 4 + 4;
const EARLIER_RUNS: u32 = u32::MAX;

/// What a position keeps of a cursor. Values are those of [`Ordinal`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Reached {
    pub column: String,
    line: Option<Line>,
    /// The highest value that was not in the future, and the highest of all.
    high: Option<i128>,
    top: Option<i128>,
    /// The next read starts here.
    from: Option<i128>,
    /// The columns that went into the hashes.
    hashed: Vec<String>,
    pub window: Saved,
}

impl Reached {
    /// Has every row read that has this value or a higher one.
    pub fn starting_at(column: &str, Ordinal { line, value }: Ordinal) -> Self {
        let (column, window) = (column.to_owned(), Saved::Inline(String::new()));
        Self { column, line: Some(line), high: None, top: None, from: Some(value), hashed: Vec::new(), window }
    }

    /// Needs no file. Without its hashes, the rows at the boundary are delivered again.
    pub fn portable(self) -> Self {
        match self.window {
            Saved::Inline(_) => self,
            Saved::File { .. } => Self { window: Saved::Inline(String::new()), ..self },
        }
    }

    pub fn value(&self) -> Option<Ordinal> {
        Some(Ordinal { line: self.line.unwrap_or(Line::Numbers), value: self.high.or(self.top)? })
    }

    pub fn shown(&self) -> String {
        let Some(value) = self.value() else { return format!("{}: no value yet", self.column) };
        format!("{} = {value}", self.column)
    }
}

pub struct Setup {
    pub column: String,
    pub lookback: Option<Lookback>,
    pub last: Option<Reached>,
    /// Whether delivering a row twice would double it.
    pub appends: bool,
    /// Whether a key cannot repeat in the source.
    pub has_unique_key: bool,
    /// [`transship_core::Source::oldest_open_transaction`].
    pub horizon: Option<i64>,
    pub shelf: Shelf,
    pub spool: Arc<dyn Spool>,
}

/// Where the read after a load must start, if some of the load's rows are from an earlier snapshot.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Hold {
    line: Line,
    pub from: i128,
}

/// One reading of one split.
#[derive(Default, Serialize, Deserialize)]
pub struct Pass {
    number: u32,
    claims: Vec<u32>,
    new_rows: u64,
    unordered: u64,
    /// The rows before the bound.
    passed_over: u64,
    /// Whether a new row is older than one that was delivered.
    is_late: bool,
    /// A borrowed cursor keeps those of each pass apart.
    #[serde(skip)]
    records: Option<Sorter<RECORD_BYTES>>,
}

/// What the passes have found.
struct Found {
    high: Option<i128>,
    top: Option<i128>,
    hashed: Vec<String>,
    records: Sorter<RECORD_BYTES>,
    /// A split that is read again replaces its earlier pass.
    passes: HashMap<(usize, u64), Pass>,
}

pub struct Cursor {
    setup: Setup,
    now: i128,
    line: OnceLock<Line>,
    from: Option<i128>,
    window: Window,
    found: Mutex<Found>,
    next_pass: AtomicU32,
    repeats_known: AtomicBool,
    /// Set when a load is resumed. `None` within has the next read start at the beginning.
    held: OnceLock<Option<Hold>>,
    /// Whether it is an executor's.
    is_borrowed: bool,
}

fn mark(value: i128) -> i64 {
    value.div_euclid(Ordinal::ONE).clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl Found {
    fn new(Setup { last, spool, .. }: &Setup) -> Self {
        let (high, top) = last.as_ref().map_or((None, None), |last| (last.high, last.top));
        Self { high, top, hashed: Vec::new(), records: Sorter::new(spool.clone()), passes: HashMap::new() }
    }
}

impl Setup {
    fn lookback(&self, line: Option<Line>) -> i128 {
        let default = if line == Some(Line::Moments) { DEFAULT_LOOKBACK } else { 0 };
        self.lookback.map_or(default, |lookback| lookback.0)
    }
}

impl Cursor {
    pub fn new(setup: Setup) -> Result<Self> {
        let window = match setup.last.as_ref().map(|last| Window::load(&last.window, &setup.shelf)) {
            Some(Err(error)) if setup.appends => {
                return Err(error.hint("it says which rows were delivered; restore it, or give the stream a `key`"));
            }
            loaded => loaded.and_then(Result::ok).unwrap_or_default(),
        };
        // A merge can go back further when the lookback is made longer. An append knows no rows there.
        let from = |last: &Reached| {
            let longer = last.high.or(last.top).filter(|_| !setup.appends);
            Some(longer.map_or(last.from?, |high| high.saturating_sub(setup.lookback(last.line))).min(last.from?))
        };
        Ok(Self {
            now: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().cast_signed() + CLOCK_SLACK,
            line: setup.last.as_ref().and_then(|last| last.line).map_or_else(OnceLock::new, OnceLock::from),
            from: setup.last.as_ref().and_then(from),
            window,
            found: Mutex::new(Found::new(&setup)),
            next_pass: AtomicU32::new(0),
            repeats_known: AtomicBool::new(false),
            held: OnceLock::new(),
            is_borrowed: false,
            setup,
        })
    }

    /// Lets the source pass over the rows before the bound.
    pub fn condition(&self, column: &str) -> Option<Condition> {
        let bound = match (self.line.get()?, self.from?) {
            (Line::Numbers, digits) => Bound::Number { digits, scale: Ordinal::SCALE },
            (Line::Moments, nanos) => Bound::Moment(nanos),
        };
        let wanted = vec![Ordering::Greater, Ordering::Equal];
        Some(Condition { column: column.to_owned(), wanted, bound, or_unknown: true })
    }

    /// Whether rows may be left unseen: this is the first read, and the next one merges what it reads again.
    pub fn can_hold(&self) -> bool {
        self.setup.last.is_none() && !self.setup.appends
    }

    /// A bound that no later change to the rows read so far falls below.
    pub fn hold(&self) -> Option<Hold> {
        let high = self.found.lock().high;
        let own = self.line.get().zip(high).map(|(line, high)| Hold { line: *line, from: self.bound(high) });
        self.held.get().copied().unwrap_or(own)
    }

    pub fn hold_at(&self, hold: Option<Hold>) {
        let _ = self.held.set(hold);
        hold.inspect(|hold| _ = self.line.set(hold.line));
    }

    /// Forgets what was read, since the reading has changed.
    pub fn restart(&self) {
        let earlier = std::mem::replace(&mut *self.found.lock(), Found::new(&self.setup));
        earlier.passes.values().for_each(|pass| self.window.release(&pass.claims));
    }

    /// Runs `read`, which hands each of the split's batches to [`Self::sift`].
    pub fn pass<T>(&self, split: &Split, read: impl FnOnce(&mut Pass) -> T) -> T {
        let earlier = self.found.lock().passes.remove(&(split.piece, split.start));
        earlier.inspect(|earlier| self.window.release(&earlier.claims));
        let records = self.is_borrowed.then(|| Sorter::new(self.setup.spool.clone()));
        let mut pass = Pass { number: self.next_number(), records, ..Pass::default() };
        let outcome = read(&mut pass);
        self.found.lock().passes.insert((split.piece, split.start), pass);
        outcome
    }

    /// Where the next read starts, if `high` is the highest value.
    fn bound(&self, high: i128) -> i128 {
        let line = self.line.get().copied();
        let horizon =
            self.setup.horizon.filter(|_| line == Some(Line::Moments)).map(|micros| i128::from(micros) * 1000);
        let bound = high.saturating_sub(self.setup.lookback(line)).min(horizon.unwrap_or(i128::MAX));
        bound.max(self.from.unwrap_or(i128::MIN))
    }

    /// Raises the highest values, and gives the bound so far, below which no row need be remembered.
    fn advance(&self, values: &[Option<i128>]) -> i128 {
        let is_moment = self.line.get() == Some(&Line::Moments);
        // A date far ahead, such as 9999-12-31, must not make the cursor pass over all that comes before it.
        let high = values.iter().flatten().filter(|value| !is_moment || **value <= self.now).max().copied();
        let top = values.iter().flatten().max().copied();
        let mut found = self.found.lock();
        (found.high, found.top) = (found.high.max(high), found.top.max(top));
        self.bound(found.high.unwrap_or(self.now))
    }

    fn hashes(&self, batch: &RecordBatch, columns: &[&str]) -> Result<Vec<u128>> {
        let (schema, names) = (batch.schema_ref(), columns.iter().map(|name| name.to_lowercase()).collect::<Vec<_>>());
        let term = |(at, name): (Option<usize>, _)| {
            // A column's inferred type may differ from run to run, and that must not make a delivered row look new.
            Some(Term { name, field: schema.field(at?), values: batch.column(at?), reads_text: self.setup.appends })
        };
        let places = names::line_up(columns, &names::of(schema.fields()));
        fingerprint::of_rows(
            places.into_iter().zip(names.iter().map(String::as_str)).filter_map(term),
            batch.num_rows(),
        )
    }

    /// Leaves the rows that are to be delivered. `hashed` are the columns that go on.
    pub fn sift(&self, pass: &mut Pass, order: &Order, hashed: &[&str], rows: &mut Rows) -> Result<()> {
        let on_line = |ordinal: &Ordinal| *self.line.get_or_init(|| ordinal.line) == ordinal.line;
        let values: Vec<Option<i128>> =
            rows.order.iter().map(|ordinal| ordinal.filter(on_line).map(|ordinal| ordinal.value)).collect();
        let ordered = values.iter().flatten().count();
        pass.unordered += order.present(&rows.batch).saturating_sub(ordered) as u64;
        let (bound, last) = (self.advance(&values), self.setup.last.as_ref());
        let is_read = |value: &Option<i128>| value.is_none_or(|value| Some(value) >= self.from);
        let may_be_known = |value: i128| last.is_some_and(|last| Some(value) <= last.top);
        let needs_hash =
            |value: &Option<i128>| is_read(value) && value.is_none_or(|at| at >= bound || may_be_known(at));
        let places: Vec<usize> = (0..values.len()).filter(|row| needs_hash(&values[*row])).collect();
        let candidates = filter_record_batch(&rows.batch, &values.iter().map(needs_hash).collect::<Vec<_>>().into())?;
        let mut hashes = self.hashes(&candidates, hashed)?;
        // A column that the source has gained, filled with a default, does not make its rows new.
        let mut as_before = match last.filter(|last| self.setup.appends && last.hashed != hashed) {
            Some(last) => self.hashes(&candidates, &last.hashed.iter().map(String::as_str).collect::<Vec<_>>())?,
            None => hashes.clone(),
        };
        for bad in &rows.bad {
            if let Ok(at) = places.binary_search(&bad.row) {
                hashes[at] = fingerprint::of_text(bad.json.as_bytes());
                as_before[at] = hashes[at];
            }
        }
        let short = |hash: u128| -> Hash { part(&hash.to_be_bytes(), 0) };
        rows.known = values.iter().map(|value| !is_read(value)).collect();
        for (row, hash) in places.iter().zip(as_before) {
            let claim = self.window.claim(&short(hash))?;
            rows.known[*row] = claim.is_some();
            pass.claims.extend(claim);
        }
        pass.new_rows += rows.known.iter().filter(|known| !**known).count() as u64;
        pass.passed_over += values.iter().filter(|value| !is_read(value)).count() as u64;
        pass.is_late |=
            values.iter().zip(&rows.known).any(|(value, known)| !known && *value < last.and_then(|last| last.top));
        let mut found = self.found.lock();
        if found.hashed.is_empty() {
            found.hashed = hashed.iter().map(|name| (*name).to_owned()).collect();
        }
        for (row, hash) in places.iter().zip(hashes).filter(|(row, _)| values[**row].is_none_or(|value| value >= bound))
        {
            let mark = values[*row].map_or(i64::MAX, mark).to_be_bytes();
            pass.records.as_mut().unwrap_or(&mut found.records).push(&[
                &short(hash),
                &mark,
                &1u32.to_be_bytes(),
                &pass.number.to_be_bytes(),
            ])?;
        }
        drop(found);
        let repeats = |value: &Option<i128>| value.is_some() && is_read(value) && self.repeats_known.load(Relaxed);
        rows.keep(values.iter().zip(&rows.known).map(|(value, known)| !known || repeats(value)).collect())
    }

    /// Whether the destination has every row that was read.
    pub fn found_nothing(&self) -> bool {
        self.setup.last.is_some() && self.found.lock().passes.values().all(|pass| pass.new_rows == 0)
    }

    pub fn passed_over(&self) -> u64 {
        self.found.lock().passes.values().map(|pass| pass.passed_over).sum()
    }

    /// Says, once, that the rows must be read again: a late row must meet any newer one with its key in the merge.
    pub fn must_repeat(&self) -> bool {
        let may_lose = !self.setup.appends && !self.setup.has_unique_key;
        may_lose
            && self.found.lock().passes.values().any(|pass| pass.is_late)
            && !self.repeats_known.swap(true, Relaxed)
    }

    pub fn notice(&self) -> Option<Notice> {
        let count: u64 = self.found.lock().passes.values().map(|pass| pass.unordered).sum();
        (count > 0).then(|| {
            Notice::warning(format!(
                "the cursor {:?} has no order in {count} of its rows, so every run compares those; if they are dates, set the column's `format`",
                self.setup.column
            ))
        })
    }

    /// What the position says once the rows are committed.
    pub fn finish(&self) -> Result<Reached> {
        let Found { high, top, hashed, mut records, passes } =
            std::mem::replace(&mut *self.found.lock(), Found::new(&self.setup));
        let from = high
            .or(top.map(|top| if top > self.now + FAR_AHEAD { self.now } else { top }))
            .map(|high| self.bound(high));
        let from = self.held.get().map_or(from, |hold| hold.map(|hold| hold.from.min(from.unwrap_or(i128::MAX))));
        let mut is_current = vec![false; self.next_pass.load(Relaxed) as usize];
        passes.values().for_each(|pass| is_current[pass.number as usize] = true);
        // An appended row that is missing from this read may be in the next. A merged one may have changed, and change back.
        if self.setup.appends {
            self.window.each(|Entry { hash, mark, count }| {
                records.push(&[&hash, &mark.to_be_bytes(), &count.to_be_bytes(), &EARLIER_RUNS.to_be_bytes()])
            })?;
        }
        let mut writer = Writer::new(&self.setup.shelf)?;
        records.groups(HASH_BYTES, |group| {
            let (mut earlier, mut seen, mut latest) = (0, 0u32, i64::MIN);
            for record in group {
                let [count, pass] = [8, 12].map(|at| u32::from_be_bytes(part(record, HASH_BYTES + at)));
                match is_current.get(pass as usize) {
                    None => earlier = count,
                    Some(true) => seen = seen.saturating_add(count),
                    Some(false) => continue,
                }
                latest = latest.max(i64::from_be_bytes(part(record, HASH_BYTES)));
            }
            let entry = Entry { hash: part(&group[0], 0), mark: latest, count: seen.max(earlier) };
            if entry.count > 0 && Some(entry.mark) >= from.map(mark) { writer.push(entry) } else { Ok(()) }
        })?;
        let last_hashed = || self.setup.last.as_ref().map(|last| last.hashed.clone()).unwrap_or_default();
        let (column, hashed) = (self.setup.column.clone(), if hashed.is_empty() { last_hashed() } else { hashed });
        Ok(Reached { column, line: self.line.get().copied(), high, top, from, hashed, window: writer.finish()? })
    }
}
