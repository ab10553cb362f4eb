//! Reads XML files as one stream.

use std::borrow::Cow;

use arrow_schema::Schema;
use quick_xml::events::Event;
use transship_core::{
    Chunk, Emit, Error, Notice, Place, Reading, Remark, Result, Split, WholeRows, Wishes, parallel, set_flag,
};

use super::layout::{Layout, ROW};
use super::outline::Outline;
use super::row::Row;
use super::typing::Typing;
use super::walk::{self, Choice, Events, Met, Scope, Walk};
use super::{ROWS_SETTING, XmlOptions};
use crate::json::Columns;
use crate::text::{Barren, RowSyntax, TextFile, TextReading, Verdict, may_be_cut};
use crate::{Encoding, Input};

const ENCODING_SETTING: &str = "from.xml.encoding";

/// A byte-order mark wins over the declaration.
fn text_file(input: &Input, options: &XmlOptions) -> Result<TextFile> {
    let file = TextFile::new(input, options.encoding, ENCODING_SETTING)?;
    if options.encoding.is_some() || !file.is_utf8() {
        return Ok(file);
    }
    let head = file.window(0, 256)?;
    let label = match (&head[..], Events::new(head.trim_ascii_start()).next()) {
        ([b'<', 0, ..], _) => Some("utf-16le".to_owned()),
        ([0, b'<', ..], _) => Some("utf-16be".to_owned()),
        // A declaration that can be read as it is, is not in UTF-16, whatever it says.
        (_, Ok(Event::Decl(declaration))) => (declaration.encoding().and_then(Result::ok))
            .map(|label| label.to_lowercase())
            .filter(|label| !label.starts_with("utf-16") && !label.ends_with("ascii")),
        _ => None,
    };
    let unknown = |why: String| {
        Error::data(why).at(Place::line(&input.name, 1)).hint(format!("name its encoding in `{ENCODING_SETTING}`"))
    };
    match label.map(Encoding::try_from).transpose().map_err(unknown)? {
        Some(encoding) if !encoding.is_utf8() => TextFile::new(input, Some(encoding), ENCODING_SETTING),
        _ => Ok(file),
    }
}

pub fn open(inputs: &[Input], options: &XmlOptions, wishes: &Wishes) -> Result<Box<dyn Reading>> {
    let files = parallel::map(inputs, wishes.threads, |input| text_file(input, options))?;
    let path = match &options.rows {
        Some(path) => path.clone(),
        None => Outline::of_first(&files, options)?.ok_or_else(|| Error::absent("there is no XML file"))?.guess()?,
    };
    let mut xml = Xml {
        between: vec![None; files.len()],
        files,
        options: options.clone(),
        choice: Choice { path, is_guess: options.rows.is_none() },
        layout: Layout::default(),
        columns: Columns::new(wishes, false),
        typing: Typing::new(&Schema::empty(), &Layout::default(), wishes),
        barren: Barren::default(),
    };
    let pieces = Vec::from_iter(0..xml.files.len());
    xml.between = parallel::map(&pieces, wishes.threads, |piece| Ok(xml.scope_of_rows(*piece)))?;
    Ok(Box::new(TextReading::open(xml, wishes)?))
}

struct Xml {
    files: Vec<TextFile>,
    /// For each file that is cut into splits, what is in force at its first row, and must be at every cut.
    between: Vec<Option<Box<Scope>>>,
    options: XmlOptions,
    choice: Choice,
    layout: Layout,
    columns: Columns,
    typing: Typing,
    barren: Barren,
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Evidence {
    layout: Layout,
    any_row: bool,
}

impl Xml {
    fn walk<'a>(&'a self, piece: usize, layout: Cow<'a, Layout>) -> Walk<'a> {
        let (file, between) = (&self.files[piece], self.between[piece].as_deref());
        Walk { file, choice: Some(&self.choice), between, row: Row::new(layout, &self.options) }
    }

    fn scope_of_rows(&self, piece: usize) -> Option<Box<Scope>> {
        let mut found = None;
        if may_be_cut(&self.files[piece]) {
            // An error is found again when the rows are read.
            let _ =
                self.walk(piece, Cow::Borrowed(&self.layout)).run(&Split::whole(piece, 0), None, |met, scope, _, _| {
                    found = matches!(met, Met::Row(_)).then(|| Box::new(scope.clone()));
                    if found.is_none() { Ok(()) } else { Err(Error::cancelled()) }
                });
        }
        found
    }

    /// No rows at all are more often a wrong path than an empty export, unless the path has given rows before.
    fn refuse_wrong_path(&self) -> Result<()> {
        match Outline::of_first(&self.files, &self.options)? {
            Some(outline) if !outline.is_empty_of(&self.choice.path) && !self.columns.has_earlier_rows() => {
                Err(outline.suggest(Error::usage(format!("no element is at {:?}", self.choice.path.to_string()))))
            }
            _ => Ok(()),
        }
    }
}

impl RowSyntax for Xml {
    type Evidence = Evidence;

    /// A layout is large where elements have data for names.
    const HELD_EVIDENCE: usize = 3;

    fn files(&self) -> &[TextFile] {
        &self.files
    }

    fn body(&self, _piece: usize) -> (u64, Option<u64>) {
        (0, None)
    }

    fn find_row(&self, piece: usize, window: &[u8]) -> Option<usize> {
        walk::find_start(window, self.between[piece].as_ref()?)
    }

    fn examine(&self, split: &Split, sample: Option<usize>) -> Result<Evidence> {
        let (mut walk, mut any_row) = (self.walk(split.piece, Cow::Owned(Layout::default())), false);
        walk.run(split, sample, |met, _, _, _| {
            if let Met::Row(row) = met {
                row.observe();
                any_row = true;
            }
            Ok(())
        })?;
        Ok(Evidence { layout: walk.row.layout.into_owned(), any_row })
    }

    fn absorb(evidence: &mut Evidence, more: Evidence) {
        evidence.layout.absorb(&more.layout);
        evidence.any_row |= more.any_row;
    }

    fn decide(&mut self, evidence: &Evidence, settled: bool) -> Result<Verdict> {
        let first = self.files.first().map(|file| Place::source(&file.input.name)).unwrap_or_default();
        evidence.layout.check_size().map_err(|error| error.at(first.clone()))?;
        if settled && !evidence.any_row {
            self.refuse_wrong_path()?;
        }
        let mut model = Vec::new();
        self.layout = evidence.layout.clone();
        self.layout.finish(self.columns.wishes.existing.as_ref().map(|schema| schema.fields()));
        if evidence.any_row {
            self.layout.model(ROW, &mut model);
        }
        let untyped = self.columns.decide_by_model(&model).map_err(|error| error.at(first))?;
        self.typing = Typing::new(&untyped, &self.layout, &self.columns.wishes);
        // Whole rows have no types to be surprised by, and whoever takes them does not start again.
        let doubtful = !evidence.any_row || self.columns.wishes.whole_rows != WholeRows::No;
        Ok(Verdict { schema: self.typing.schema.clone(), doubtful })
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let mut typed = |chunk: Chunk| emit(Chunk { rows: self.typing.apply(&chunk.rows)?, ..chunk });
        let (mut intake, mut json, mut any_row) = (self.columns.intake(&mut typed), Vec::new(), false);
        self.walk(split.piece, Cow::Borrowed(&self.layout)).run(split, None, |met, _, _, block| {
            let Met::Row(row) = met else { return Ok(()) };
            if matches!(row.layout, Cow::Owned(_)) {
                return Err(Error::surprise());
            }
            json.clear();
            row.write(&mut json);
            any_row = true;
            intake.push(&mut json, block.reached)
        })?;
        self.barren.note(split, any_row);
        intake.finish()
    }

    fn offsets(&self, split: &Split, visit: &mut dyn FnMut(u64) -> Result<()>) {
        let _ = self
            .walk(split.piece, Cow::Borrowed(&self.layout))
            .run(split, None, |met, _, offset, _| if matches!(met, Met::Row(_)) { visit(offset) } else { Ok(()) });
    }

    fn take_remarks(&self) -> Vec<Remark> {
        crate::remarks::take(0, &self.barren.0)
    }

    fn add_remark(&self, remark: Remark) {
        crate::remarks::add(0, &self.barren.0, &remark);
    }

    fn notices(&self) -> Vec<Notice> {
        let guess = || {
            let (path, setting) = (&self.choice.path, set_flag(ROWS_SETTING, "PATH"));
            Notice::note(format!(
                "the rows are the elements at {path}, without their parents' attributes. For others, use {setting}"
            ))
        };
        self.choice.is_guess.then(guess).into_iter().chain(self.barren.notice(&self.files, &self.choice.path)).collect()
    }
}
