//! Reads JSON files, or one stream of Singer files, as one stream.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use parking_lot::Mutex;
use transship_core::{Chunk, Emit, Error, Nested, Notice, Reading, Result, Split, Wishes, limits, parallel, tag};

use super::JsonOptions;
use super::cursor::{Cursor, Step};
use super::rows::{self, Visitor};
use super::shape::{Counter, Members, Plan, Shape, VALUE_COLUMN, Wanted};
use super::tree::Object;
use crate::singer::{Filter, Taken, Unwrapper};
use crate::text::{BATCH_BYTES, Block, RowSyntax, TextFile, TextReading, Verdict, batch_rows};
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

/// What is done with each row, apart from any Singer message around it.
trait Rows {
    fn push(&mut self, cursor: &mut Cursor, block: &Block) -> Step;

    fn undo(&mut self) {}

    fn accept(&mut self, _bytes: usize, _block: &Block) -> Result<()> {
        Ok(())
    }
}

struct Walker<'a, R> {
    rows: R,
    singer: Option<Unwrapper<'a>>,
    taken: Taken,
    superseded: u64,
}

impl<R: Rows> Visitor for Walker<'_, R> {
    fn row(&mut self, cursor: &mut Cursor, block: &Block) -> Step {
        let Some(singer) = &mut self.singer else { return self.rows.push(cursor, block) };
        self.taken = singer.unwrap(cursor, block, |cursor| self.rows.push(cursor, block))?;
        Ok(())
    }

    fn undo(&mut self) {
        self.rows.undo();
    }

    fn accept(&mut self, bytes: usize, block: &Block) -> Result<()> {
        match self.taken {
            Taken::Record => return self.rows.accept(bytes, block),
            Taken::Superseded => self.rows.undo(),
            Taken::Nothing => return Ok(()),
        }
        self.superseded += 1;
        Ok(())
    }
}

impl Rows for (Evidence, Counter) {
    fn push(&mut self, cursor: &mut Cursor, _: &Block) -> Step {
        self.0.any_row = true;
        Shape::observe_row(&mut self.0.columns, cursor, &mut self.1)
    }
}

struct Builder<'a> {
    json: &'a Json,
    root: Object,
    rows: usize,
    most_rows: usize,
    bytes: usize,
    reached: u64,
    emit: Emit<'a>,
}

impl Builder<'_> {
    fn flush(&mut self) -> Result<()> {
        let (rows, mut columns) = (std::mem::take(&mut self.rows), self.root.finish()?);
        if self.json.wraps_rows {
            columns.push(Arc::new(arrow_array::StringArray::new_repeated("{}", rows)));
        }
        self.bytes = 0;
        (self.emit)(Chunk::new(crate::batch(&self.json.schema, columns, rows)?, self.reached))
    }
}

impl Rows for Builder<'_> {
    #[inline(always)]
    fn push(&mut self, cursor: &mut Cursor, _: &Block) -> Step {
        self.root.push_row(cursor)
    }

    fn undo(&mut self) {
        self.root.truncate(self.rows);
    }

    #[inline(always)]
    fn accept(&mut self, bytes: usize, block: &Block) -> Result<()> {
        (self.rows, self.bytes, self.reached) = (self.rows + 1, self.bytes + bytes, block.reached);
        if self.rows >= self.most_rows || self.bytes >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }
}

struct Finder {
    rows_before: u64,
    offset: u64,
}

impl Rows for Finder {
    fn push(&mut self, cursor: &mut Cursor, block: &Block) -> Step {
        self.offset = block.offset + cursor.at as u64;
        Shape::observe_row(&mut Members::default(), cursor, &mut Counter::default())
    }

    fn accept(&mut self, _: usize, _: &Block) -> Result<()> {
        self.rows_before = self.rows_before.checked_sub(1).ok_or_else(Error::cancelled)?;
        Ok(())
    }
}

impl Json {
    pub fn open(
        files: Vec<(TextFile, Part)>,
        singer: Option<Filter>,
        announced: Members,
        wishes: &Wishes,
    ) -> Result<Box<dyn Reading>> {
        let (files, parts) = files.into_iter().unzip();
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
        let mut walker = Walker { rows, singer, taken: Taken::Record, superseded: 0 };
        let outcome =
            rows::walk(&self.files[split.piece], self.parts[split.piece].in_array, split, sample, &mut walker);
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
        let start = Evidence { columns: self.announced.clone(), any_row: false };
        let (Walker { rows: (mut evidence, _), .. }, outcome) = self.walk(split, sample, (start, Counter::default()));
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
            let nested = existing.map_or(self.wishes.nested == Nested::Typed, |field| field.data_type().is_nested());
            let as_written = self.wishes.system == TEXT_SYSTEM
                || existing.is_some_and(|field| tag::is_plain_text(field) || field.data_type().is_floating());
            let plan = shapes[index].plan(name, Wanted { nested, as_written });
            let is_affordable = spare_leaves.checked_sub(plan.leaves() - 1).map(|left| spare_leaves = left).is_some();
            match plan {
                _ if !(self.wishes.selects)(name) => Plan::Unread(tag::text(name)),
                _ if self.wishes.verbatim || declared[index].is_some() || existing.is_some_and(tag::is_json) => {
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
        self.schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(Verdict { schema: self.schema.clone(), doubtful: names.is_empty() })
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let most_rows = batch_rows(self.plans.iter().map(Plan::leaves).sum());
        let root = Object::new(&self.plans, &self.aliases);
        let (mut walker, outcome) =
            self.walk(split, None, Builder { json: self, root, rows: 0, most_rows, bytes: 0, reached: 0, emit });
        outcome?;
        if walker.superseded > 0 {
            self.superseded.lock().insert((split.piece, split.start), walker.superseded);
        }
        if walker.rows.rows > 0 { walker.rows.flush() } else { Ok(()) }
    }

    fn offset_of_row(&self, split: &Split, row: u64) -> Option<u64> {
        let (walker, outcome) = self.walk(split, None, Finder { rows_before: row, offset: 0 });
        outcome.err().map(|_| walker.rows.offset)
    }

    fn notices(&self) -> Vec<Notice> {
        let count: u64 = self.superseded.lock().values().sum();
        let note =
            || Notice::note(format!("records of a version that ACTIVATE_VERSION replaced were left out ({count})"));
        (count > 0).then(note).into_iter().collect()
    }
}
