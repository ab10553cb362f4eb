//! Reads JSON files, or one stream of Singer files, as one stream.

use std::collections::BTreeMap;
use std::ops::Range;

use parking_lot::Mutex;
use transship_core::{Emit, Error, Notice, Place, Reading, Remark, Result, Split, WholeRows, Wishes, limits, parallel};

use super::columns::Columns;
use super::cursor::{Cursor, Step};
use super::route::{Route, Spine};
use super::shape::{Counter, Members, Shape};
use super::walker::{Rows, Walker};
use super::{JsonOptions, JsonPath, rows};
use crate::singer::{Filter, Unwrapper};
use crate::text::{Barren, Block, RowSyntax, TextFile, TextReading, Verdict};
use crate::{Input, Syntax};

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
    let mut json = Json::new(parallel::map(inputs, wishes.threads, find)?, None, Members::default(), wishes);
    if let Some(path) = &options.rows {
        Route::check(path)?;
        json.spines = parallel::map(&json.files, wishes.threads, |file| Ok(Spine::find(file, path)))?;
        json.path = Some(path.clone());
    }
    Ok(Box::new(TextReading::open(json, wishes)?))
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
    /// Where the rows are within each document, and then each file's list along which it is cut.
    path: Option<JsonPath>,
    spines: Vec<Option<Spine>>,
    columns: Columns,
    superseded: Mutex<BTreeMap<(usize, u64), u64>>,
    barren: Barren,
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Evidence {
    #[serde(with = "indexmap::map::serde_seq")]
    columns: Members,
    any_row: bool,
    /// Whether the path of the rows leads anywhere.
    has_path: bool,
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
        Ok(Box::new(TextReading::open(Self::new(files, singer, announced, wishes), wishes)?))
    }

    fn new(files: Vec<(TextFile, Part)>, singer: Option<Filter>, announced: Members, wishes: &Wishes) -> Self {
        let (mut files, parts): (Vec<TextFile>, _) = files.into_iter().unzip();
        files.iter_mut().for_each(|file| file.keeps_bad_rows = wishes.keeps_bad_rows);
        let (columns, (spines, superseded, barren)) = (Columns::new(wishes, singer.is_some()), Default::default());
        Self { files, parts, singer, announced, path: None, spines, columns, superseded, barren }
    }

    /// Also says whether the path of the rows has led anywhere.
    fn walk<R: Rows>(&self, split: &Split, sample: Option<usize>, rows: R) -> (Walker<'_, R>, Result<bool>) {
        let singer = self.singer.as_ref().map(|filter| Unwrapper::new(filter, split.piece));
        let (file, in_array) = (&self.files[split.piece], self.parts[split.piece].in_array || self.path.is_some());
        let mut walker = Walker::new(rows, singer, self.columns.screen(), in_array);
        let outcome = match &self.path {
            Some(path) => Route::new(path).walk((file, self.spines[split.piece].as_ref()), split, sample, &mut walker),
            None => rows::walk(file, in_array, split, sample, &mut walker).map(|()| true),
        };
        (walker, outcome)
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
        match (&self.path, self.spines.get(piece)) {
            (None, _) => rows::find_start(window, self.parts[piece].in_array, b"{"),
            (_, Some(Some(spine))) => rows::find_start(window, true, &spine.opening),
            _ => {
                rows::find_start(window, false, b"{").filter(|_| self.files[piece].input.format.syntax == Syntax::Jsonl)
            }
        }
    }

    fn examine(&self, split: &Split, sample: Option<usize>) -> Result<Evidence> {
        if self.columns.wishes.whole_rows == WholeRows::Alone {
            return self.walk(split, sample, Skipper).1.map(|has_path| Evidence { has_path, ..Evidence::default() });
        }
        let start = Evidence { columns: self.announced.clone(), ..Evidence::default() };
        let (Walker { rows: (mut evidence, _), screen, .. }, outcome) =
            self.walk(split, sample, (start, Counter::default()));
        // A declared column exists even if none of its values fits.
        Shape::absorb_members(&mut evidence.columns, screen.map(|screen| screen.refused_keys).unwrap_or_default());
        evidence.columns.values_mut().for_each(|shape| shape.pieces = vec![split.piece]);
        outcome.map(|has_path| Evidence { has_path, ..evidence })
    }

    fn absorb(evidence: &mut Evidence, more: Evidence) {
        evidence.any_row |= more.any_row;
        evidence.has_path |= more.has_path;
        if evidence.columns.len() <= limits::COLUMNS {
            Shape::absorb_members(&mut evidence.columns, more.columns);
        }
    }

    fn decide(&mut self, evidence: &Evidence, settled: bool) -> Result<Verdict> {
        let first = self.files.first();
        if let Some((path, file)) = self.path.as_ref().zip(first)
            && settled
            && !(evidence.has_path || self.columns.has_earlier_rows())
        {
            return Err(Route::nothing_at(path, file));
        }
        let place = || first.map(|file| Place::source(&file.input.name)).unwrap_or_default();
        let schema = self.columns.decide(&evidence.columns, evidence.any_row).map_err(|error| error.at(place()))?;
        Ok(Verdict { schema, doubtful: evidence.columns.is_empty() })
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let (walker, outcome) = self.walk(split, None, self.columns.builder(emit));
        self.barren.note(split, outcome?);
        if walker.superseded > 0 {
            self.superseded.lock().insert((split.piece, split.start), walker.superseded);
        }
        walker.rows.finish()
    }

    fn offsets(&self, split: &Split, visit: &mut dyn FnMut(u64) -> Result<()>) {
        let _ = self.walk(split, None, Finder { visit, offset: 0 });
    }

    fn take_remarks(&self) -> Vec<Remark> {
        crate::remarks::take(0, &self.barren.0).into_iter().chain(crate::remarks::take(1, &self.superseded)).collect()
    }

    fn add_remark(&self, remark: Remark) {
        crate::remarks::add(0, &self.barren.0, &remark);
        crate::remarks::add(1, &self.superseded, &remark);
    }

    fn notices(&self) -> Vec<Notice> {
        let count: u64 = self.superseded.lock().values().sum();
        let note =
            || Notice::note(format!("records of a version that ACTIVATE_VERSION replaced were left out ({count})"));
        let barren = self.path.as_ref().and_then(|path| self.barren.notice(&self.files, path));
        (count > 0).then(note).into_iter().chain(barren).collect()
    }
}
