//! Plans the columns of JSON rows, and builds batches of them.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_schema::{Schema, SchemaRef};
use transship_core::{BadRow, Chunk, Emit, Error, Nested, Result, WHOLE_ROW, WholeRows, Wishes, limits, names, tag};

use super::cursor::{Cursor, Step, Stop};
use super::rows::Visitor;
use super::screen::{Declarations, Screen};
use super::shape::{Counter, Members, Plan, Shape, VALUE_COLUMN, Wanted};
use super::tree::Object;
use super::walker::{Rows, Walker};
use crate::TEXT_SYSTEM;
use crate::text::{self, BATCH_BYTES, Block, End, batch_rows};

pub struct Columns {
    pub wishes: Wishes,
    is_singer: bool,
    plans: Vec<Plan>,
    aliases: Vec<(Vec<u8>, usize)>,
    schema: SchemaRef,
    /// Whether every row is `{}`, and is delivered whole in one column.
    wraps_rows: bool,
}

impl Columns {
    pub fn new(wishes: &Wishes, is_singer: bool) -> Self {
        let (plans, aliases, schema) = (Vec::new(), Vec::new(), Schema::empty().into());
        Self { wishes: wishes.clone(), is_singer, plans, aliases, schema, wraps_rows: false }
    }

    pub fn has_earlier_rows(&self) -> bool {
        self.wishes.existing.as_ref().is_some_and(|schema| !schema.fields().is_empty())
    }

    /// Makes one column of keys that differ only in case and never meet in one file.
    fn fold_case(&mut self, columns: &Members) -> Vec<(String, Shape)> {
        let (mut folded, mut by_case) = (Vec::<(String, Shape)>::new(), HashMap::new());
        self.aliases.clear();
        for (key, shape) in columns {
            let name = String::from_utf8_lossy(key).into_owned();
            let first = *by_case.entry(name.to_lowercase()).or_insert(folded.len());
            match folded.get_mut(first) {
                Some((_, twin))
                    if HashSet::<&usize>::from_iter(&twin.pieces).is_disjoint(&shape.pieces.iter().collect()) =>
                {
                    twin.absorb(shape.clone());
                    self.aliases.push((key.clone(), first));
                }
                _ => folded.push((name, shape.clone())),
            }
        }
        folded
    }

    pub fn decide(&mut self, columns: &Members, any_row: bool) -> Result<SchemaRef> {
        let (names, shapes): (Vec<String>, Vec<Shape>) = self.fold_case(columns).into_iter().unzip();
        limits::check_columns(columns.len())?;
        let (declared, existing) = (self.wishes.declared_types(&names), self.wishes.existing_fields(&names));
        let mut spare_leaves = limits::COLUMNS;
        let mut plan = |index: usize| {
            let (name, existing) = (&names[index], existing[index].filter(|field| !field.data_type().is_null()));
            let model = existing.filter(|field| !tag::is_as_written(field));
            let nested = model.map_or(self.wishes.nested == Nested::Typed, |field| field.data_type().is_nested());
            let as_written = self.wishes.system == TEXT_SYSTEM
                || existing.is_some_and(|field| tag::is_plain_text(field) || field.data_type().is_floating());
            let plan = shapes[index].plan(name, Wanted { nested, as_written });
            let is_affordable = spare_leaves.checked_sub(plan.leaves() - 1).map(|left| spare_leaves = left).is_some();
            match plan {
                _ if !(self.wishes.selects)(name) => Plan::Unread(tag::text(name)),
                _ if self.wishes.verbatim || declared[index].is_some() || existing.is_some_and(tag::is_json) => {
                    Plan::Json(tag::json(name))
                }
                // Such a record departs from its schema, and only as JSON can its value join the objects.
                Plan::Strings(_) if self.is_singer && existing.is_some() && nested => Plan::Json(tag::json(name)),
                plan if is_affordable => plan,
                _ => Plan::Json(tag::json(name)),
            }
        };
        self.plans = (0..names.len()).map(&mut plan).collect();
        self.wraps_rows = names.is_empty() && any_row && self.wishes.nested != Nested::Json;
        let fields =
            self.plans.iter().map(|plan| plan.field().clone()).chain(self.wraps_rows.then(|| tag::json(VALUE_COLUMN)));
        let whole = (self.wishes.whole_rows != WholeRows::No).then(|| tag::json(WHOLE_ROW));
        self.schema = Arc::new(Schema::new(fields.chain(whole).collect::<Vec<_>>()));
        Ok(self.schema.clone())
    }

    /// For rows that are all like `model`, or like a part of it. It is empty if there are none.
    pub fn decide_by_model(&mut self, model: &[u8]) -> Result<SchemaRef> {
        let (mut columns, any_row) =
            (Members::default(), !model.is_empty() && self.wishes.whole_rows != WholeRows::Alone);
        if any_row && Shape::observe_row(&mut columns, &mut Cursor::new(model), &mut Counter::default()).is_err() {
            return limits::check_columns(columns.len()).and(Err(Error::system("the rows have no shape in JSON")));
        }
        // Keys that differ only in case have met, and so stay apart.
        columns.values_mut().for_each(|shape| shape.pieces = vec![0]);
        self.decide(&columns, any_row)
    }

    pub fn screen(&self) -> Option<Screen<'_>> {
        self.wishes.keeps_bad_rows.then(|| Screen::new(&self.wishes))
    }

    pub fn builder<'a>(&'a self, emit: Emit<'a>) -> Builder<'a> {
        let most_rows = batch_rows(self.plans.iter().map(Plan::leaves).sum());
        let root = Object::new(&self.plans, &self.aliases);
        let declarations =
            self.wishes.keeps_bad_rows.then(|| Declarations::new(&self.wishes, &names::of(self.schema.fields())));
        let (rows, bytes, reached, bad) = (0, 0, 0, Vec::new());
        let whole = (self.wishes.whole_rows != WholeRows::No).then(Default::default);
        Builder { columns: self, root, whole, declarations, rows, most_rows, bytes, reached, bad, emit }
    }

    pub fn intake<'a>(&'a self, emit: Emit<'a>) -> Intake<'a> {
        Intake(Walker::new(self.builder(emit), None, self.screen(), true))
    }
}

/// Takes rows that another format has written as JSON, one at a time.
pub struct Intake<'a>(Walker<'a, Builder<'a>>);

impl Intake<'_> {
    pub fn push(&mut self, row: &mut Vec<u8>, reached: u64) -> Result<()> {
        let length = row.len();
        // Strings are read sixteen bytes at a time.
        row.extend([b' '; 16]);
        let block = Block { bytes: row, is_valid: true, offset: 0, end: End::File, reached };
        if self.0.row(&mut Cursor::new(row), &block).is_ok() {
            return self.0.accept(length, &block);
        }
        self.0.undo();
        let error = self.0.refusal().ok_or_else(Error::surprise)?;
        self.0.set_aside(0..length, error, &block)
    }

    pub fn finish(self) -> Result<()> {
        self.0.rows.finish()
    }
}

pub struct Builder<'a> {
    columns: &'a Columns,
    root: Object,
    /// With [`Wishes::whole_rows`], the rows so far, and where the last one is in its block.
    whole: Option<(StringBuilder, Range<usize>)>,
    /// Only if bad rows are kept. Otherwise the engine's cast finds the value that does not fit.
    declarations: Option<Declarations>,
    rows: usize,
    most_rows: usize,
    bytes: usize,
    reached: u64,
    bad: Vec<BadRow>,
    emit: Emit<'a>,
}

impl Builder<'_> {
    fn flush(&mut self) -> Result<()> {
        let (rows, mut columns) = (std::mem::take(&mut self.rows), self.root.finish()?);
        if self.columns.wraps_rows {
            columns.push(Arc::new(arrow_array::StringArray::new_repeated("{}", rows)));
        }
        columns.extend(self.whole.as_mut().map(|(whole, _)| Arc::new(whole.finish()) as _));
        self.bytes = 0;
        let rows = crate::batch(&self.columns.schema, columns, rows)?;
        (self.emit)(Chunk { rows, reached: self.reached, bad: std::mem::take(&mut self.bad) })
    }

    pub fn finish(mut self) -> Result<()> {
        if self.rows > 0 { self.flush() } else { Ok(()) }
    }

    #[inline(always)]
    fn push_columns(&mut self, cursor: &mut Cursor) -> Step {
        let Some(declarations) = &mut self.declarations else { return self.root.push_row(cursor) };
        if cursor.peek() != b'{' {
            return Err(Stop::NotObject);
        }
        self.root.push_row(cursor)?;
        declarations.misfit(cursor.bytes, |index| self.root.value_at(index)).map_or(Ok(()), |_| Err(Stop::Misfit))
    }

    #[inline(never)]
    fn push_whole(&mut self, cursor: &mut Cursor) -> Step {
        let start = cursor.at;
        match self.columns.wishes.whole_rows {
            WholeRows::Alone => drop(cursor.skip()?),
            _ => self.push_columns(cursor)?,
        }
        self.whole.iter_mut().for_each(|(_, last)| *last = start..cursor.at);
        Ok(())
    }
}

impl Rows for Builder<'_> {
    const CAN_UNDO: bool = true;

    #[inline(always)]
    fn push(&mut self, cursor: &mut Cursor, _: &Block) -> Step {
        if self.whole.is_some() { self.push_whole(cursor) } else { self.push_columns(cursor) }
    }

    fn undo(&mut self) {
        self.root.truncate(self.rows);
    }

    #[inline(always)]
    fn accept(&mut self, bytes: usize, block: &Block) -> Result<()> {
        if let Some((whole, last)) = &mut self.whole {
            let text = block.bytes.get(std::mem::take(last)).and_then(|text| simdutf8::basic::from_utf8(text).ok());
            whole.append_option(text.filter(|text| !text.is_empty()));
        }
        (self.rows, self.bytes, self.reached) = (self.rows + 1, self.bytes + bytes, block.reached);
        if self.rows >= self.most_rows || self.bytes >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    fn set_aside(&mut self, row: Range<usize>, json: Option<String>, error: Error, block: &Block) -> Result<()> {
        let json = json.unwrap_or_else(|| text::unread(&block.bytes[row.clone()]));
        self.bad.push(text::bad_row(self.rows, json, error));
        self.root.push_nulls();
        self.whole.iter_mut().for_each(|(_, last)| *last = 0..0);
        self.accept(row.len(), block)
    }
}
