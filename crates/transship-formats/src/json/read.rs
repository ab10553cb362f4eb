//! Reads JSON files, or one stream of Singer files, as one stream.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_schema::{Schema, SchemaRef};
use parking_lot::Mutex;
use transship_core::{
    BadRow, Chunk, Emit, Error, Nested, Notice, Reading, Result, Split, WHOLE_ROW, WholeRows, Wishes, limits, names,
    parallel, tag,
};

use super::JsonOptions;
use super::cursor::{Cursor, Step, Stop};
use super::rows;
use super::screen::{Declarations, Screen};
use super::shape::{Counter, Members, Plan, Shape, VALUE_COLUMN, Wanted};
use super::tree::Object;
use super::walker::{Rows, Walker};
use crate::singer::{Filter, Unwrapper};
use crate::text::{self, BATCH_BYTES, Block, RowSyntax, TextFile, TextReading, Verdict, batch_rows};
use crate::{Input, Syntax, TEXT_SYSTEM};

pub const ENCODING_SETTING: &str = "from.json.encoding";

pub fn open(inputs: &[Input], options: &JsonOptions, wishes: &Wishes) -> Result<Box<dyn Reading>> {
    let find = |input: &Input| {
        let file = TextFile::new(input, options.encoding, ENCODING_SETTING)?;
        let head = file.window(0, 4096)?;
        // In a file of lines, only an array of objects is taken for the rows. Any other array is a row.
        let holds_rows =
            |inner: &[u8]| input.format.syntax == Syntax::Json || inner.trim_ascii_start().starts_with(b"{");
        let in_array = head.trim_ascii_start().strip_prefix(b"[").is_some_and(holds_rows);
        Ok((file, Part { in_array, body: (0, None) }))
    };
    Json::open(parallel::map(inputs, wishes.threads, find)?, None, Members::default(), wishes)
}

/// Where a file's rows are.
pub struct Part {
    pub in_array: bool,
    pub body: (u64, Option<u64>),
}

pub struct Json {
    files: Vec<TextFile>,
    parts: Vec<Part>,
    singer: Option<Filter>,
    /// The columns that a Singer schema announces.
    announced: Members,
    wishes: Wishes,
    plans: Vec<Plan>,
    aliases: Vec<(Vec<u8>, usize)>,
    schema: SchemaRef,
    /// Whether every row is `{}`, and is delivered whole in one column.
    wraps_rows: bool,
    superseded: Mutex<BTreeMap<(usize, u64), u64>>,
}

#[derive(Default)]
pub struct Evidence {
    columns: Members,
    any_row: bool,
}

impl Rows for (Evidence, Counter) {
    fn push(&mut self, cursor: &mut Cursor, _: &Block) -> Step {
        self.0.any_row = true;
        Shape::observe_row(&mut self.0.columns, cursor, &mut self.1)
    }
}

/// Looks only at whether the rows are JSON.
struct Skipper;

impl Rows for Skipper {
    fn push(&mut self, cursor: &mut Cursor, _: &Block) -> Step {
        cursor.skip().map(drop)
    }
}

struct Builder<'a> {
    json: &'a Json,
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
        if self.json.wraps_rows {
            columns.push(Arc::new(arrow_array::StringArray::new_repeated("{}", rows)));
        }
        columns.extend(self.whole.as_mut().map(|(whole, _)| Arc::new(whole.finish()) as _));
        self.bytes = 0;
        let rows = crate::batch(&self.json.schema, columns, rows)?;
        (self.emit)(Chunk { rows, reached: self.reached, bad: std::mem::take(&mut self.bad) })
    }
}

impl Builder<'_> {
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
        match self.json.wishes.whole_rows {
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

struct Finder<'a> {
    visit: &'a mut dyn FnMut(u64) -> Result<()>,
    offset: u64,
}

impl Rows for Finder<'_> {
    fn push(&mut self, cursor: &mut Cursor, block: &Block) -> Step {
        self.offset = block.offset + cursor.at as u64;
        // Skipping is quicker, but knows no NaN.
        cursor
            .skip()
            .map(drop)
            .or_else(|_| Shape::observe_row(&mut Members::default(), cursor, &mut Counter::default()))
    }

    fn accept(&mut self, _: usize, _: &Block) -> Result<()> {
        (self.visit)(self.offset)
    }

    fn set_aside(&mut self, row: Range<usize>, _: Option<String>, _: Error, block: &Block) -> Result<()> {
        (self.visit)(block.offset + row.start as u64)
    }
}

impl Json {
    pub fn open(
        files: Vec<(TextFile, Part)>,
        singer: Option<Filter>,
        announced: Members,
        wishes: &Wishes,
    ) -> Result<Box<dyn Reading>> {
        let (mut files, parts): (Vec<TextFile>, _) = files.into_iter().unzip();
        files.iter_mut().for_each(|file| file.keeps_bad_rows = wishes.keeps_bad_rows);
        let json = Self {
            files,
            parts,
            singer,
            announced,
            wishes: wishes.clone(),
            plans: Vec::new(),
            aliases: Vec::new(),
            schema: Schema::empty().into(),
            wraps_rows: false,
            superseded: Mutex::default(),
        };
        Ok(Box::new(TextReading::open(json, wishes.threads)?))
    }

    fn walk<R: Rows>(&self, split: &Split, sample: Option<usize>, rows: R) -> (Walker<'_, R>, Result<()>) {
        let singer = self.singer.as_ref().map(|filter| Unwrapper::new(filter, split.piece));
        let (in_array, screen) =
            (self.parts[split.piece].in_array, self.wishes.keeps_bad_rows.then(|| Screen::new(&self.wishes)));
        let mut walker = Walker::new(rows, singer, screen, in_array);
        let outcome = rows::walk(&self.files[split.piece], in_array, split, sample, &mut walker);
        (walker, outcome)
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
}

impl RowSyntax for Json {
    type Evidence = Evidence;

    fn files(&self) -> &[TextFile] {
        &self.files
    }

    fn body(&self, piece: usize) -> (u64, Option<u64>) {
        self.parts[piece].body
    }

    fn find_row(&self, piece: usize, window: &[u8]) -> Option<usize> {
        rows::find_start(window, self.parts[piece].in_array)
    }

    fn examine(&self, split: &Split, sample: Option<usize>) -> Result<Evidence> {
        if self.wishes.whole_rows == WholeRows::Alone {
            return self.walk(split, sample, Skipper).1.map(|()| Evidence::default());
        }
        let start = Evidence { columns: self.announced.clone(), any_row: false };
        let (Walker { rows: (mut evidence, _), screen, .. }, outcome) =
            self.walk(split, sample, (start, Counter::default()));
        // A declared column exists even if none of its values fits.
        Shape::absorb_members(&mut evidence.columns, screen.map(|screen| screen.refused_keys).unwrap_or_default());
        evidence.columns.values_mut().for_each(|shape| shape.pieces = vec![split.piece]);
        outcome.map(|()| evidence)
    }

    fn absorb(evidence: &mut Evidence, more: Evidence) {
        evidence.any_row |= more.any_row;
        if evidence.columns.len() <= limits::COLUMNS {
            Shape::absorb_members(&mut evidence.columns, more.columns);
        }
    }

    fn decide(&mut self, evidence: &Evidence, _settled: bool) -> Result<Verdict> {
        let (names, shapes): (Vec<String>, Vec<Shape>) = self.fold_case(&evidence.columns).into_iter().unzip();
        let first_file = transship_core::Place {
            source: self.files.first().map(|file| file.input.name.clone()),
            ..Default::default()
        };
        limits::check_columns(evidence.columns.len()).map_err(|error| error.at(first_file))?;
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
                Plan::Strings(_) if self.singer.is_some() && existing.is_some() && nested => {
                    Plan::Json(tag::json(name))
                }
                plan if is_affordable => plan,
                _ => Plan::Json(tag::json(name)),
            }
        };
        self.plans = (0..names.len()).map(&mut plan).collect();
        self.wraps_rows = names.is_empty() && evidence.any_row && self.wishes.nested != Nested::Json;
        let fields =
            self.plans.iter().map(|plan| plan.field().clone()).chain(self.wraps_rows.then(|| tag::json(VALUE_COLUMN)));
        let whole = (self.wishes.whole_rows != WholeRows::No).then(|| tag::json(WHOLE_ROW));
        self.schema = Arc::new(Schema::new(fields.chain(whole).collect::<Vec<_>>()));
        Ok(Verdict { schema: self.schema.clone(), doubtful: names.is_empty() })
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let most_rows = batch_rows(self.plans.iter().map(Plan::leaves).sum());
        let root = Object::new(&self.plans, &self.aliases);
        let declarations =
            self.wishes.keeps_bad_rows.then(|| Declarations::new(&self.wishes, &names::of(self.schema.fields())));
        let (rows, bytes, reached, bad) = (0, 0, 0, Vec::new());
        let whole = (self.wishes.whole_rows != WholeRows::No).then(Default::default);
        let builder = Builder { json: self, root, whole, declarations, rows, most_rows, bytes, reached, bad, emit };
        let (mut walker, outcome) = self.walk(split, None, builder);
        outcome?;
        if walker.superseded > 0 {
            self.superseded.lock().insert((split.piece, split.start), walker.superseded);
        }
        if walker.rows.rows > 0 { walker.rows.flush() } else { Ok(()) }
    }

    fn offsets(&self, split: &Split, visit: &mut dyn FnMut(u64) -> Result<()>) {
        let _ = self.walk(split, None, Finder { visit, offset: 0 });
    }

    fn notices(&self) -> Vec<Notice> {
        let count: u64 = self.superseded.lock().values().sum();
        let note =
            || Notice::note(format!("records of a version that ACTIVATE_VERSION replaced were left out ({count})"));
        (count > 0).then(note).into_iter().collect()
    }
}
