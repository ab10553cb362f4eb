//! Reads a table, a view or a query by COPY. A large table is read in ranges of pages side by side.

use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};
use futures_util::TryStreamExt;
use transship_core::{Chunk, Emit, Error, NativeRows, Notice, Place, Reading, Result, Split, Wishes, tag};
use transship_formats::{BATCH_BYTES, TEXT_SYSTEM};

use super::catalog::{self, Column};
use super::session::Session;
use super::snapshot::{Rows, Snapshot};
use super::survey::{self, Plan, Route};
use super::types::TypeName;
use super::{SYSTEM, decode, filter};
use crate::sql::filter::clause;
use crate::sql::ranges::{self, Dialect, Key, Ranges};
use crate::sql::{self, quote};

const SAMPLED_ROWS: usize = 5000;
/// Small enough to still be in the cache when it is sent on.
const PASSED_BYTES: usize = 256 << 10;

pub struct Selection {
    snapshot: Arc<Snapshot>,
    rows: Rows,
    tests: Vec<String>,
    plans: Vec<Plan>,
    splits: Vec<Split>,
    /// In the place of the ranges of pages, whose rows may be elsewhere in a later snapshot.
    keys: Option<Ranges>,
    settled: bool,
    has_row_security: bool,
}

fn route(column: &Column, wishes: &Wishes, is_declared: bool, existing: Option<&Field>) -> Route {
    let keeps_type = existing.is_none_or(|field| tag::origin(field, SYSTEM) == Some(&column.type_name));
    let is_untouched = !is_declared && !(wishes.inspects)(&column.name);
    match wishes.system {
        _ if !(wishes.selects)(&column.name) => Route::Unread,
        SYSTEM if keeps_type && is_untouched && TypeName::parse(&column.type_name).is_universal() => Route::Native,
        SYSTEM | TEXT_SYSTEM => Route::Written,
        _ if is_declared => Route::Written,
        _ => Route::Decoded,
    }
}

fn cut((bytes, pages): (u64, u64)) -> Vec<Split> {
    let count = ranges::count(bytes).min(pages).max(1);
    ranges::splits(count, bytes, |index| pages * index / count)
}

/// The bytes that the planner expects of a query, and whether it would use an index.
fn estimate(session: &Session, query: &str) -> Result<(u64, bool)> {
    let plan: Vec<String> = session.column(&format!("explain {query}"), &[])?;
    let number =
        |label: &str| -> Option<u64> { plan.first()?.rsplit_once(label)?.1.split([' ', ')']).next()?.parse().ok() };
    let bytes = number(" rows=").zip(number(" width=")).map_or(0, |(rows, width)| rows.saturating_mul(width));
    Ok((bytes, plan.iter().any(|step| step.contains("Index Cond:"))))
}

fn pages(start: u64, end: Option<u64>) -> Vec<String> {
    let from = (start > 0 || end.is_some()).then(|| format!("ctid >= '({start},0)'"));
    from.into_iter().chain(end.map(|end| format!("ctid < '({end},0)'"))).collect()
}

/// Only for an integer key whose rows are stored roughly in its order. Otherwise each range would read most pages.
fn key_ranges(session: &Session, rows: &Rows, bytes: u64) -> Result<Option<Ranges>> {
    const ROWS: &str = "select case when reltuples > 0 then reltuples::int8 else pg_table_size(c.oid) / 100 end
        from pg_class c join pg_namespace n on n.oid = relnamespace join pg_attribute a on attrelid = c.oid
        where c.oid = to_regclass($1) and a.attname = $2 and atttypid in (20, 21, 23) and not exists (select from
            pg_stats s where (schemaname, tablename, s.attname) = (nspname, relname, a.attname) and abs(correlation) < 0.5)";
    let dialect = Dialect { nth: Some(|skipped| format!("limit 1 offset {skipped}")), ..Dialect::OF_INTEGERS };
    let Some((table, key)) = rows.table.as_ref().zip(rows.key.as_ref()) else { return Ok(None) };
    let Some(count) = session.column::<i64>(ROWS, &[table, key])?.pop() else { return Ok(None) };
    let mut ranges = Ranges::new(dialect, quote(key), false, bytes);
    ranges.cut((&rows.from, count.unsigned_abs()), true, &mut |query| {
        let first = session.column::<Option<i64>>(&format!("select ({query})::int8"), &[])?.pop().flatten();
        Ok(first.map(|number| Key::Integer(number.into())))
    })?;
    Ok(ranges.cuts().map(|_| ranges))
}

fn not_understood() -> Error {
    Error::system("the server's COPY data is not understood")
}

impl Selection {
    pub fn open(
        (snapshot, session): (&Arc<Snapshot>, &Session),
        rows: &Rows,
        columns: Vec<Column>,
        wishes: &Wishes,
    ) -> Result<Box<dyn Reading>> {
        let tests = filter::tests(session, &rows.from, &columns, wishes)?;
        let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
        let wished = wishes.declared_types(&names).into_iter().zip(wishes.existing_fields(&names));
        let plan = |(column, (declared, existing)): (Column, (Option<_>, Option<&Field>))| {
            // A few new rows must get the type that all the rows got.
            let earlier = existing.filter(|field| tag::origin(field, SYSTEM) == Some(&column.type_name));
            let route = route(&column, wishes, declared.is_some(), existing);
            let mut plan = Plan::new(column, route);
            earlier.filter(|_| !tests.is_empty() && wishes.system != SYSTEM).inspect(|field| plan.recall(field));
            plan
        };
        let mut plans: Vec<Plan> = columns.into_iter().zip(wished).map(plan).collect();
        let size = rows.table.as_ref().map_or(Ok((0, 0)), |table| catalog::size(session, table))?;
        let chosen = format!("{} {}", rows.from, clause(&tests));
        // The head of a table is quick to read, and gives the guess that a full read gets.
        survey::examine(session, if size.1 > 0 { &rows.from } else { &chosen }, Some(SAMPLED_ROWS), &mut plans)?;
        let mut splits = cut(size);
        if !tests.is_empty() || rows.table.is_none() {
            let (bytes, uses_index) = estimate(session, &format!("select * from {chosen}"))?;
            if splits.len() == 1 || (uses_index && bytes < size.0 / 4) {
                splits = vec![Split::whole(0, bytes)];
            }
        }
        let is_resumed = wishes.resumes && tests.is_empty() && splits.len() > 1;
        let keys = if is_resumed { key_ranges(session, rows, size.0)? } else { None };
        let secured = |table: &String| session.exists("select where row_security_active($1)", &[table]);
        Ok(Box::new(Self {
            snapshot: snapshot.clone(),
            settled: !plans.iter().any(Plan::can_surprise),
            has_row_security: rows.table.as_ref().map_or(Ok(false), secured)?,
            rows: rows.clone(),
            tests,
            plans,
            splits,
            keys,
        }))
    }

    /// What follows `from` to read the wanted rows in a range.
    fn within(&self, start: u64, end: Option<u64>) -> String {
        let range = self.keys.as_ref().map_or_else(|| pages(start, end), |keys| keys.tests(start, end));
        format!("{} {}", self.rows.from, clause(self.tests.iter().chain(&range)))
    }

    /// Hands over the rows of a binary COPY, without its header and trailer, about `size` bytes at a time.
    fn copy_out(&self, split: &Split, size: usize, emit: &mut dyn FnMut(NativeRows) -> Result<()>) -> Result<()> {
        let (selected, from) = (sql::list(&self.plans, |plan| plan.reading().1), self.within(split.start, split.end));
        let query = format!("copy (select {selected} from {from}) to stdout (format binary)");
        self.snapshot.with_rows(&self.rows, |session| {
            let mut messages = std::pin::pin!(session.wait(session.client.copy_out(&query))?);
            let (mut is_first, mut reached) = (true, 0);
            loop {
                let (mut bytes, mut rows) = (Vec::with_capacity(size + size / 16), 0);
                // The server sends each row as one message. The header comes with the first, and the trailer alone.
                let outcome = session.wait(async {
                    while let Some(message) = messages.try_next().await? {
                        let row = if std::mem::take(&mut is_first) {
                            message.strip_prefix(decode::HEADER)
                        } else {
                            Some(&message[..])
                        };
                        match row {
                            None => return Ok(Err(not_understood())),
                            Some([0xff, 0xff]) => continue,
                            Some(row) => bytes.extend_from_slice(row),
                        }
                        rows += 1;
                        if bytes.len() >= size {
                            return Ok(Ok(false));
                        }
                    }
                    Ok(Ok(true))
                });
                let has_ended = outcome??;
                reached += bytes.len() as u64;
                if rows > 0 {
                    emit(NativeRows { bytes, rows, reached })?;
                }
                if has_ended {
                    return Ok(());
                }
            }
        })
    }
}

impl Reading for Selection {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.plans.iter().map(|plan| plan.reading().0).collect::<Vec<_>>()))
    }

    fn splits(&self) -> Vec<Split> {
        self.keys.as_ref().map_or_else(|| self.splits.clone(), Ranges::splits)
    }

    fn cuts(&self) -> Option<String> {
        self.keys.as_ref()?.cuts()
    }

    fn recut(&mut self, cuts: &str, count: usize) -> bool {
        self.keys.as_mut().is_some_and(|keys| keys.recut(cuts, count))
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let read = |emit: Emit| {
            let (schema, mut cells) = (self.schema(), vec![Vec::new(); self.plans.len()]);
            self.copy_out(split, BATCH_BYTES, &mut |NativeRows { bytes, reached, .. }| {
                let rows = decode::split_rows(&bytes, &mut cells).ok_or_else(not_understood)?;
                let columns =
                    schema.fields().iter().zip(&cells).map(|(field, cells)| decode::column(field, &bytes, cells));
                let columns = columns.collect::<Option<_>>().ok_or_else(Error::surprise)?;
                emit(Chunk::new(transship_formats::batch(&schema, columns, rows)?, reached))
            })
        };
        self.snapshot.read(&read, emit)
    }

    fn read_native(&self, split: &Split, emit: &mut dyn FnMut(NativeRows) -> Result<()>) -> Result<()> {
        self.copy_out(split, PASSED_BYTES, emit)
    }

    fn is_settled(&self) -> bool {
        self.settled
    }

    fn settle(&mut self, _: usize) -> Result<()> {
        let from = self.within(0, None);
        self.snapshot.with_rows(&self.rows, |session| survey::examine(session, &from, None, &mut self.plans))?;
        self.settled = true;
        Ok(())
    }

    fn notices(&self) -> Vec<Notice> {
        let warning = || {
            Notice::warning(format!(
                "{} has row-level security, so only the rows that this user may see were read",
                self.rows.name
            ))
        };
        Vec::from_iter(self.has_row_security.then(warning))
    }

    fn locate(&self, split: &Split, row: u64) -> Place {
        self.locate_all(split, &[row]).pop().unwrap_or_default()
    }

    fn locate_all(&self, split: &Split, rows: &[u64]) -> Vec<Place> {
        let count = format!("select count(*) from {}", self.within(0, Some(split.start)));
        let before = if split.start == 0 || rows.is_empty() {
            Ok(vec![0i64])
        } else {
            self.snapshot.with_rows(&self.rows, |session| session.column(&count, &[]))
        };
        let before = before.ok().and_then(|mut counts| counts.pop());
        let what =
            if self.rows.table.is_some() { format!("table {:?}", self.rows.name) } else { self.rows.name.clone() };
        let source = Place::source(format!("{}, {what}", self.snapshot.label()));
        let place = |row: &u64| Place { row: before.map(|before| before.unsigned_abs() + row + 1), ..source.clone() };
        rows.iter().map(place).collect()
    }
}
