//! The reading side of a connector.

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Field, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::{
    ColumnType, Condition, Error, Exchange, Notice, Place, Position, Result, Spread, Sql, Stream, Task, names,
};

pub trait Source: Any + Send + Sync {
    fn streams(&self) -> Result<Vec<Stream>>;

    /// Guesses the stream's types and cuts it into splits.
    fn open(&self, stream: &Stream, wishes: &Wishes) -> Result<Box<dyn Reading>>;

    /// Runs a query in the source's own database.
    fn query(&self, _query: &Sql, _wishes: &Wishes) -> Result<Box<dyn Reading>> {
        Err(Error::usage("`query` is SQL for a source database, and this source is none").hint("use `sql` instead"))
    }

    /// Likewise, where a query need not name what it reads. `stream` is the name that the step gives its result.
    fn query_for(&self, _stream: &crate::StreamName, query: &Sql, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        self.query(query, wishes)
    }

    /// What the stream has beyond the files that an earlier call listed as `taken`.
    fn new_files(&self, _stream: &Stream, _taken: Option<&Position>) -> Result<NewFiles> {
        Err(Error::usage("`new_files` needs files to read").hint("for a database, use `cursor`"))
    }

    /// Those of the stream's files that can be taken one at a time, in the order of their rows.
    fn files(&self, _stream: &Stream, _taken: Option<&Position>) -> Result<Vec<SourceFile>> {
        Ok(Vec::new())
    }

    /// A source of the stream without the rows of the files that have these [`SourceFile::key`]s. The columns and types
    /// of its new files still hold every value of those among them that are `typed`.
    fn without(&self, _stream: &Stream, _keys: &HashSet<u64>, _typed: &HashSet<u64>) -> Result<Box<dyn Source>> {
        Err(Error::system("the source cannot leave files out"))
    }

    /// When the oldest transaction began whose rows this source cannot see yet, in microseconds from 1970. It is
    /// the earlier of the readings of UTC and of the server's own clock.
    fn oldest_open_transaction(&self) -> Option<i64> {
        None
    }

    /// Names its view of a database, for other processes to read the same while it lives.
    fn snapshot(&self) -> Option<String> {
        None
    }

    /// What was passed over in listing the streams.
    fn notices(&self) -> Vec<Notice> {
        Vec::new()
    }
}

#[derive(Debug, Clone)]
pub struct SourceFile {
    /// Stands for its path within the stream's folder, and so is the same on every machine.
    pub key: u64,
    /// As messages show it.
    pub name: String,
    /// Likewise for the file that is stored: this one, or the archive that holds it.
    pub stored: String,
    /// Changes when the file is written or replaced.
    pub revision: String,
    pub size: u64,
    /// Whether it was taken as it is now.
    pub is_taken: bool,
}

pub struct NewFiles {
    /// Holds the stream with only its new rows. `None` if there are none.
    pub source: Option<Box<dyn Source>>,
    /// The files that are taken once those rows are committed, the earlier ones included.
    pub taken: Position,
    pub notices: Vec<Notice>,
}

/// A stream that is being read. Any split may be read any number of times, from any thread.
pub trait Reading: Send + Sync {
    /// Unless [`Self::is_settled`], a guess that [`Self::read`] checks against every value.
    fn schema(&self) -> SchemaRef;

    /// Pieces that do not overlap, in the order of their rows.
    fn splits(&self) -> Vec<Split>;

    /// Where the splits were cut, if they are several ranges of a key, which mean the same in a later reading.
    fn cuts(&self) -> Option<String> {
        None
    }

    /// Takes the [`Self::cuts`] of an earlier reading, if they make `count` splits. They may come from anyone's file.
    fn recut(&mut self, _cuts: &str, _count: usize) -> bool {
        false
    }

    /// Fails with [`crate::Kind::Surprise`] rather than emit a value that the schema does not hold exactly.
    fn read(&self, split: &Split, emit: Emit) -> Result<()>;

    /// Like [`Self::read`], but leaves whole rows in the system's bulk encoding.
    /// Called only when every column is [`crate::tag::native`] and the destination [`crate::Abilities::takes_native_rows`].
    fn read_native(&self, _split: &Split, _emit: &mut dyn FnMut(NativeRows) -> Result<()>) -> Result<()> {
        Err(Error::system("the source has no bulk encoding"))
    }

    /// Stages for so many `slots`, if it looks across rows and that work can be shared out. `thrift` counts the
    /// earlier spreads that were [`crate::spread::is_short_of_memory`]. When no thriftier one is left, that is the error.
    fn spread(&self, _slots: usize, _thrift: usize) -> Result<Option<Spread>> {
        Ok(None)
    }

    /// Runs one task of a [`Self::spread`]. Only those of the last stage emit rows, and any may emit progress.
    fn read_spread(&self, _spread: &Spread, _task: Task, _exchange: Arc<dyn Exchange>, _emit: Emit) -> Result<()> {
        Err(Error::system("the reading has no stages"))
    }

    /// Whether its rows name their own columns, so that a column which none names is only null.
    fn is_sparse(&self) -> bool {
        false
    }

    fn is_settled(&self) -> bool {
        true
    }

    /// Revises the schema and splits by examining every split but the first `read_well`, which fitted the guess.
    fn settle(&mut self, _read_well: usize) -> Result<()> {
        Ok(())
    }

    /// Where the split's row number `row`, counted from 0, came from. Called only to report an error.
    fn locate(&self, split: &Split, row: u64) -> Place;

    /// Like [`Self::locate`], for many rows in ascending order.
    fn locate_all(&self, split: &Split, rows: &[u64]) -> Vec<Place> {
        rows.iter().map(|row| self.locate(split, *row)).collect()
    }

    fn notices(&self) -> Vec<Notice> {
        Vec::new()
    }

    /// Gives up what its reads have come across for the notices, to the same reading in another process.
    fn take_remarks(&self) -> Vec<Remark> {
        Vec::new()
    }

    fn add_remark(&self, _remark: Remark) {}
}

#[derive(Serialize, Deserialize)]
pub struct Remark {
    /// Each reading that it passes on its way out adds which of its parts it came from.
    pub within: Vec<usize>,
    pub text: String,
}

impl Remark {
    pub fn out_of(mut self, part: usize) -> Self {
        self.within.push(part);
        self
    }
}

pub type Emit<'a> = &'a mut dyn FnMut(Chunk) -> Result<()>;

pub struct Chunk {
    pub rows: RecordBatch,
    /// How much of the split's weight has been read so far.
    pub reached: u64,
    /// With [`Wishes::keeps_bad_rows`], the rows that could not be read. Each has a stand-in of nulls in `rows`.
    pub bad: Vec<BadRow>,
}

impl Chunk {
    pub fn new(rows: RecordBatch, reached: u64) -> Self {
        Self { rows, reached, bad: Vec::new() }
    }
}

#[derive(Debug, Clone)]
pub struct BadRow {
    /// Its place in the batch.
    pub row: usize,
    /// A JSON object of its values as they were written. If they cannot be told apart, its text is under [`UNREAD`].
    pub json: String,
    pub error: Error,
}

/// The key for the whole text of a row that has no columns to name.
pub const UNREAD: &str = "_unread";

pub struct NativeRows {
    pub bytes: Vec<u8>,
    pub rows: u64,
    pub reached: u64,
}

/// A range of one piece of a stream: bytes of a file, row groups, or pages of a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    pub piece: usize,
    pub start: u64,
    /// `None` reads to the end.
    pub end: Option<u64>,
    /// Roughly its bytes. Used to share out work and to show progress.
    pub weight: u64,
}

impl Split {
    pub fn whole(piece: usize, weight: u64) -> Self {
        Self { piece, start: 0, end: None, weight }
    }
}

/// How a destination keeps objects and lists.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Nested {
    /// As structs and lists.
    #[default]
    Typed,
    /// As JSON text in a column.
    Text,
    /// Its rows are themselves JSON, so even a row with no columns can be written.
    Json,
}

/// Whether JSON files deliver each row as it is written, in the column [`WHOLE_ROW`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum WholeRows {
    #[default]
    No,
    /// In the place of its other columns.
    Alone,
    Beside,
}

pub const WHOLE_ROW: &str = "_whole_row";

/// What a source should know of the rows' future, so that no value takes a detour through a type that alters it.
#[derive(Clone)]
pub struct Wishes {
    /// Types that the user set. The engine casts whatever the source does not deliver as such.
    pub declared: Vec<(String, ColumnType)>,
    /// The columns that the destination already has.
    pub existing: Option<SchemaRef>,
    /// Whether a column is selected. The others may be delivered as nulls.
    pub selects: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    /// Whether the engine looks at a column's values, which therefore must not be [`crate::tag::native`].
    pub inspects: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    /// The source may leave out rows that fail any of these. The engine tests the rest itself.
    pub conditions: Vec<Condition>,
    /// Whether a row that is malformed, or does not fit a declared type, goes into [`Chunk::bad`] instead of failing.
    pub keeps_bad_rows: bool,
    /// Whether text formats deliver every value as it is written, for rows that go back where they came from.
    pub verbatim: bool,
    pub whole_rows: WholeRows,
    /// [`crate::Abilities::system`] of the destination.
    pub system: &'static str,
    pub nested: Nested,
    pub threads: usize,
    /// Looks at every row in the place of those threads, for a reading that can say what it finds.
    pub examiner: Option<Arc<dyn crate::Examiner>>,
    /// Whether [`Reading::cuts`] would be of use.
    pub resumes: bool,
    /// The columns that `protect` requires.
    pub guarded: Vec<String>,
    /// Whether `protect` lets the others leave as they are.
    pub keeps_unguarded: bool,
}

impl Default for Wishes {
    fn default() -> Self {
        Self {
            declared: Vec::new(),
            existing: None,
            selects: Arc::new(|_| true),
            inspects: Arc::new(|_| false),
            conditions: Vec::new(),
            keeps_bad_rows: false,
            verbatim: false,
            whole_rows: WholeRows::No,
            system: "",
            nested: Nested::Typed,
            threads: 1,
            examiner: None,
            resumes: false,
            guarded: Vec::new(),
            keeps_unguarded: false,
        }
    }
}

impl Wishes {
    /// Those of `columns` that are guarded.
    pub fn guarded_among(&self, columns: &[String]) -> Vec<String> {
        let found = names::line_up(columns, &self.guarded);
        columns.iter().zip(found).filter(|(_, at)| at.is_some()).map(|(name, _)| name.clone()).collect()
    }

    /// Rows that have a new column and lack one of the `usual` that is guarded may have its values under the new name.
    /// Where new columns are dropped, only rows that lack them all are refused: their names may be values.
    pub fn refuse_renamed(&self, usual: &[String], own: &[String]) -> Result<()> {
        let guarded = self.guarded_among(usual);
        let found = names::line_up(&guarded, own);
        let Some(lacked) = found.iter().position(Option::is_none) else { return Ok(()) };
        let mut places = own.iter().zip(names::line_up(own, usual));
        let has_new = places.any(|(name, at)| at.is_none() && (self.selects)(name));
        if !has_new || !(self.keeps_unguarded || found.iter().all(Option::is_none)) {
            return Ok(());
        }
        let name = &guarded[lacked];
        Err(Error::data(format!("`protect` names the column {name:?}, which some rows lack while they have a new one"))
            .hint("correct the header; if the column may be absent, give its rule `optional: true`"))
    }

    /// The declared type of each of `columns`.
    pub fn declared_types(&self, columns: &[impl AsRef<str>]) -> Vec<Option<ColumnType>> {
        let declared: Vec<&str> = self.declared.iter().map(|(name, _)| name.as_str()).collect();
        names::line_up(columns, &declared).into_iter().map(|at| at.map(|at| self.declared[at].1)).collect()
    }

    /// The destination's column for each of `columns`.
    pub fn existing_fields(&self, columns: &[impl AsRef<str>]) -> Vec<Option<&Field>> {
        let Some(schema) = &self.existing else { return vec![None; columns.len()] };
        names::line_up(columns, &names::of(schema.fields()))
            .into_iter()
            .map(|at| at.map(|at| schema.field(at)))
            .collect()
    }
}
