//! Reads a table, a view or a query of a [`Database`]. A large table with a key is read in ranges side by side.

use std::sync::Arc;

use arrow_schema::{DataType, Field, SchemaRef};
use transship_core::{Emit, Error, Kind as ErrorKind, Notice, Place, Reading, Result, Split, Wishes};
use transship_formats::TEXT_SYSTEM;

use super::catalog::Table;
use super::filter::{self, clause};
use super::ranges::{Key, Ranges};
use super::relay::relay;
use super::source::{Column, Database, Kind, Query, ROW_WEIGHT, Select, Snapshot};
use super::typed::{self, Cell, SAMPLED_ROWS, Sink, Types};

pub struct Selection<D: Database> {
    snapshot: Arc<Snapshot<D>>,
    /// As messages call it.
    name: String,
    /// Of every row.
    select: Select,
    from: String,
    tests: Vec<String>,
    ranges: Ranges,
    row_weight: u64,
    types: Types,
}

/// Keeps a result's first value, if it can be a cut.
struct First(Option<Key>);

impl Sink for First {
    fn cell(&mut self, _: usize, cell: Cell) -> Result<()> {
        let text = |bytes| str::from_utf8(bytes).ok();
        self.0 = match cell {
            Cell::Integer(number) => Some(Key::Integer(number.into())),
            Cell::Digits(digits) => text(digits).and_then(|digits| digits.parse().ok()).map(Key::Integer),
            Cell::Text(bytes) => text(bytes).map(|text| Key::Text(text.to_owned())),
            Cell::Bytes(bytes) => Some(Key::Bytes(bytes.to_vec())),
            Cell::Null | Cell::Real(_) => None,
        };
        Ok(())
    }

    fn end_row(&mut self) -> Result<bool> {
        Ok(true)
    }
}

impl<D: Database> Selection<D> {
    /// Without `from`, the rows are those of `select` as it is.
    fn new(snapshot: &Arc<Snapshot<D>>, name: String, query: Query, wishes: &Wishes) -> Result<Self> {
        let (database, Query { mut select, columns, from }) = (&snapshot.database, query);
        let name = format!("{}, {name}", database.label());
        let names: Vec<&String> = columns.iter().map(|column| &column.name).collect();
        let ranges = filter::ranges(wishes, &names).into_iter().filter(|_| from.is_some());
        let tests: Vec<String> = ranges.filter_map(|(index, range)| database.test(&columns[index], &range)).collect();
        let plan = |(column, existing): (&Column, Option<&Field>)| {
            let mut fields: Vec<Field> =
                column.fields.iter().map(|field| field.clone().with_nullable(!column.not_null)).collect();
            typed::recall(&mut fields, existing.filter(|_| !tests.is_empty()));
            let refuse = |why: &str, hint: &str| {
                Err(Error::usage(why).at(Place::source(&name)).in_column(&column.name).hint(hint))
            };
            match () {
                () if !(wishes.selects)(&column.name) => Ok(vec![Field::new(&column.name, DataType::Null, true)]),
                () if fields.is_empty() => refuse(
                    "the column has a type that cannot be read",
                    "leave it out with `--select '!NAME'`, or cast it in a `query`",
                ),
                () if column.expression.is_some() && from.is_none() => {
                    refuse("the query repeats a column's name", "give each column a name of its own with `as`")
                }
                () => Ok(fields),
            }
        };
        let candidates = columns.iter().zip(wishes.existing_fields(&names)).map(plan).collect::<Result<Vec<_>>>()?;
        // A query that is nested may lose its order, so that is done only where needed.
        let is_nested = select.text.is_empty() || !tests.is_empty() || columns.iter().any(|c| c.expression.is_some());
        if let Some(from) = from.as_ref().filter(|_| is_nested) {
            let selected = super::list(columns.iter().zip(&candidates), |(column, fields)| match &column.expression {
                _ if fields[0].data_type().is_null() => "null".to_owned(),
                Some(expression) => expression.clone(),
                None => database.quote(&column.name),
            });
            select.text = format!("select {selected} from {from}");
        }
        select.kinds = columns.iter().map(|column| column.kind).collect();
        let mut types = Types::new(candidates, wishes.system != TEXT_SYSTEM);
        types.is_settled &= !D::GUESSES_LENGTHS;
        let ranges = Ranges::new(D::DIALECT, String::new(), false, ROW_WEIGHT);
        let (snapshot, from) = (snapshot.clone(), from.unwrap_or_default());
        Ok(Self { snapshot, name, select, from, tests, ranges, row_weight: ROW_WEIGHT, types })
    }

    pub fn of_query(snapshot: &Arc<Snapshot<D>>, query: Query, wishes: &Wishes) -> Result<Self> {
        let mut selection = Self::new(snapshot, "the query".to_owned(), query, wishes)?;
        if selection.types.needs_sample() {
            selection.settle(0)?;
        }
        Ok(selection)
    }

    pub fn of_table(
        snapshot: &Arc<Snapshot<D>>,
        name: &str,
        table: &Table,
        columns: Vec<Column>,
        wishes: &Wishes,
    ) -> Result<Self> {
        let key = columns.iter().find(|column| table.key.first() == Some(&column.name)).cloned();
        let query = Query { select: Select::default(), columns, from: Some(table.from.clone()) };
        let mut selection = Self::new(snapshot, format!("table {name:?}"), query, wishes)?;
        if !selection.types.is_settled {
            selection.sample()?;
        }
        // An index should make a filtered read short.
        if selection.tests.is_empty() {
            selection.cut(table, key)?;
        }
        Ok(selection)
    }

    /// The head of a table is quick to read, and gives the guess that a full read gets.
    fn sample(&mut self) -> Result<()> {
        let select = Select { limit: Some(SAMPLED_ROWS), ..self.select.clone() };
        match self.types.narrow(&mut |sink| self.snapshot.scan(&select, sink), SAMPLED_ROWS) {
            Err(error) if error.kind() == ErrorKind::Surprise && !select.has_long_values => {
                self.select.has_long_values = true;
                self.sample()
            }
            outcome => outcome,
        }
    }

    fn count(&self, tests: &[String]) -> Result<u64> {
        let select = Select::of(format!("select count(*) from {} {}", self.from, clause(tests)));
        let counts = typed::texts(&mut |sink| self.snapshot.scan(&select, sink))?;
        Ok(counts.first().and_then(|[count]| count.parse().ok()).unwrap_or(0))
    }

    fn cut(&mut self, table: &Table, key: Option<Column>) -> Result<()> {
        let is_number = key.as_ref().is_some_and(|key| matches!(key.kind, Kind::Integer | Kind::Decimal));
        let is_walked = |key: &Column| matches!(key.kind, Kind::Text | Kind::Bytes) && D::DIALECT.nth.is_some();
        let Some(key) = key.filter(|key| is_number || is_walked(key)) else {
            self.ranges = Ranges::new(D::DIALECT, String::new(), false, table.bytes);
            return Ok(());
        };
        let rows = table.rows.map_or_else(|| self.count(&[]), Ok)?;
        let bytes = if table.rows.is_some() { table.bytes } else { rows.saturating_mul(ROW_WEIGHT) };
        self.row_weight = bytes / rows.max(1);
        self.ranges = Ranges::new(D::DIALECT, self.snapshot.database.quote(&key.name), !key.not_null, bytes);
        self.ranges.cut((&self.from, rows), is_number, &mut |query| {
            let mut first = First(None);
            self.snapshot.scan(&Select { kinds: vec![key.kind], ..Select::of(query) }, &mut first).map(|()| first.0)
        })
    }

    /// The query for the wanted rows from one range up to another.
    fn within(&self, start: u64, end: Option<u64>) -> Select {
        let tests = clause(self.tests.iter().chain(&self.ranges.tests(start, end)));
        Select { text: format!("{} {tests}", self.select.text), ..self.select.clone() }
    }
}

impl<D: Database> Reading for Selection<D> {
    fn schema(&self) -> SchemaRef {
        self.types.schema()
    }

    fn splits(&self) -> Vec<Split> {
        self.ranges.splits()
    }

    fn cuts(&self) -> Option<String> {
        self.ranges.cuts()
    }

    fn recut(&mut self, cuts: &str, count: usize) -> bool {
        self.ranges.recut(cuts, count)
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let (snapshot, select) = (&self.snapshot, self.within(split.start, split.end));
        let read = |emit: Emit| {
            let read = self.types.read(&mut |sink| snapshot.scan(&select, sink), self.row_weight, emit);
            read.map_err(|error| error.at(Place::source(&self.name)))
        };
        relay(&snapshot.spools, &|| snapshot.sessions.is_awaited(), &read, emit)
    }

    fn is_settled(&self) -> bool {
        self.types.is_settled
    }

    fn settle(&mut self, _: usize) -> Result<()> {
        self.select.has_long_values = true;
        if self.types.needs_sample() || self.types.candidates.iter().any(|fields| fields.len() > 1) {
            // Range by range, since some drivers hold a whole result in memory.
            for split in self.splits() {
                let select = self.within(split.start, split.end);
                self.types.narrow(&mut |sink| self.snapshot.scan(&select, sink), u64::MAX)?;
            }
        }
        self.types.is_settled = true;
        Ok(())
    }

    fn notices(&self) -> Vec<Notice> {
        Vec::from_iter(self.snapshot.notice.clone().filter(|_| self.splits().len() > 1))
    }

    fn locate(&self, split: &Split, row: u64) -> Place {
        self.locate_all(split, &[row]).pop().unwrap_or_default()
    }

    fn locate_all(&self, split: &Split, rows: &[u64]) -> Vec<Place> {
        let is_counted = split.start > 0 && !rows.is_empty();
        let before = if is_counted { self.count(&self.ranges.tests(0, Some(split.start))).ok() } else { Some(0) };
        let place = |row: &u64| Place { row: before.map(|before| before + row + 1), ..Place::source(&self.name) };
        rows.iter().map(place).collect()
    }
}
