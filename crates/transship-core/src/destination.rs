//! The writing side of a connector: open, stage, commit.

use arrow_array::RecordBatch;
use arrow_schema::{Field, SchemaRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Ledger, Nested, Notice, Outlet, Ref, Result, StreamName};

pub trait Destination: Send + Sync {
    fn abilities(&self) -> Abilities;

    /// Finishes a commit that was decided but not completed, and raises the fence against earlier writers.
    fn open(&self, target: &Target) -> Result<Opened>;

    /// The nearest names and types that can be stored here. The engine casts to them exactly, or fails.
    fn fit(&self, fields: Vec<Field>) -> Vec<Field> {
        fields
    }

    /// A field in which an existing column can be sent text that only the system itself can read, such as `infinity`.
    fn fit_as_text(&self, _existing: &Field) -> Option<Field> {
        None
    }

    /// Makes room for the load's rows, and discards what was staged under its fence before.
    fn prepare(&self, load: &Load) -> Result<()>;

    /// Writes one part of the load unseen. Parts are numbered from 0 in row order and staged side by side.
    fn stage<'a>(&'a self, load: &'a Load, part: usize) -> Result<Box<dyn Stager + 'a>>;

    /// Lands each load's rows, schema change and position together, or none of them if its fence has moved.
    /// After any error but one of kind [`crate::Kind::System`], no load has landed.
    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>>;

    /// For a stream that was opened and has nothing to commit. Fails if `open` could not finish its last commit.
    fn confirm(&self, _target: &Target) -> Result<()> {
        Ok(())
    }

    /// Removes what was opened or staged and not committed. What it misses, the next `open` removes.
    fn abandon(&self, target: &Target, fence: &Fence);

    /// Forgets all of `owner`'s positions in one atomic write, which ends its run.
    fn release(&self, owner: &str) -> Result<()>;

    /// For one that [`Abilities::keeps_ledger`].
    fn ledger(&self) -> Option<&dyn Ledger> {
        None
    }

    /// For one whose staged parts can outlive a run that was killed.
    fn resumable(&self) -> Option<&dyn crate::Resumable> {
        None
    }

    /// For one whose parts other processes can stage.
    fn guests(&self) -> Option<&dyn crate::Guests> {
        None
    }

    /// For a queue, or a pipe of JSON lines.
    fn outlet(&self) -> Option<&dyn Outlet> {
        None
    }
}

pub trait Stager {
    /// An error about one value carries its column and [`crate::Error::in_batch_row`]. With [`Load::rejects`] it
    /// leaves the whole batch unwritten.
    fn write(&mut self, rows: &RecordBatch) -> Result<()>;

    /// Takes what [`crate::Reading::read_native`] gives.
    fn write_native(&mut self, _bytes: Vec<u8>) -> Result<()> {
        Err(crate::Error::system("the destination has no bulk encoding"))
    }

    fn finish(self: Box<Self>) -> Result<Staged>;
}

#[derive(Debug, Clone)]
pub struct Abilities {
    /// A source of the same system may pass values through in that system's own form.
    pub system: &'static str,
    /// Whether such a source may even pass whole rows through, when nothing reshapes them.
    pub takes_native_rows: bool,
    pub nested: Nested,
    /// False for a single file or a pipe.
    pub many_streams: bool,
    pub partitions: bool,
    /// False for a pipe, where staged rows are seen at once. Types are then settled before the first row is written.
    pub stages_unseen: bool,
    /// Whether it takes rows one at a time, and knows them by their key in a ledger. They cannot be read back as a stream.
    pub keeps_ledger: bool,
    /// Whether parts can be staged side by side.
    pub parallel: bool,
    /// The most split weight that one part should have.
    pub part_weight: u64,
}

impl Abilities {
    /// For a destination of any number of streams of JSON rows, which are staged in order.
    pub fn of_json(system: &'static str) -> Self {
        Self {
            system,
            takes_native_rows: false,
            nested: Nested::Json,
            many_streams: true,
            partitions: false,
            stages_unseen: true,
            keeps_ledger: false,
            parallel: false,
            part_weight: u64::MAX,
        }
    }
}

/// What to do with the rows that a destination already has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Keep them, and add the new rows.
    Append,
    /// Swap them for the new rows, at the end.
    Replace,
    /// Update those whose key comes again, and add the rest.
    Merge,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Target {
    pub name: StreamName,
    /// `None` writes only where there are no rows.
    pub mode: Option<Mode>,
    /// What a merge will match on, as far as that is known before the source is read.
    pub key: Vec<String>,
    /// Whose position to look up and keep. A position lapses when its file or table is replaced by other means.
    pub owner: String,
}

/// Proof of being the latest writer to have opened a stream. Safe in file and table names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fence(pub String);

/// How far an owner has come. Destinations keep it without looking inside.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position(pub String);

pub struct Opened {
    pub fence: Fence,
    pub position: Option<Position>,
    pub existing: Option<Existing>,
}

#[derive(Debug, Clone)]
pub struct Existing {
    /// The columns that new rows must line up with. One of type `Null` takes any type.
    pub schema: Option<SchemaRef>,
    pub has_rows: bool,
    /// Its primary key.
    pub key: Vec<String>,
    pub partition_by: Vec<String>,
}

/// Everything that a worker needs to stage rows.
#[derive(Debug, Clone)]
pub struct Load {
    pub target: Target,
    pub fence: Fence,
    pub existing: Option<Existing>,
    /// The rows' columns, named as in `existing`. One whose type differs from the existing one changes it.
    pub schema: SchemaRef,
    /// The columns whose first type, or existing one, was given up because a value did not fit it.
    pub yielded: Vec<String>,
    /// What a merge matches on, and the primary key of a new table.
    pub key: Vec<String>,
    /// Among new rows of a merge with one key, the highest value of this column wins, and then the last row read.
    /// A null is lowest. Text that spells a moment or a number counts as that.
    pub cursor: Option<String>,
    /// In the merge of a child table, how many of the key's first columns are its parent's key. All rows of each parent
    /// that comes are then replaced. No key repeats, and a row whose next key column is 0 only says that its parent came.
    pub parent_key: Option<usize>,
    /// In a merge, whether the rows only name keys, whose rows are removed.
    pub removes: bool,
    /// In a merge, whether a row is meant to lack what it lacks, as a message is.
    pub rows_are_whole: bool,
    /// Whether a batch with a bad row is written again without it.
    pub rejects: bool,
    /// For a destination that can pass them on to its readers.
    pub refs: Vec<Ref>,
    pub partition_by: Vec<String>,
}

impl Load {
    pub fn is(&self, mode: Mode) -> bool {
        self.target.mode == Some(mode)
    }

    pub fn existing_schema(&self) -> Option<&SchemaRef> {
        self.existing.as_ref()?.schema.as_ref()
    }

    pub fn existing_field(&self, name: &str) -> Option<&Field> {
        self.existing_schema()?.field_with_name(name).ok()
    }
}

/// A receipt for one staged part. Losing it harms nothing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Staged {
    pub rows: u64,
    /// The staged files, where the destination has any.
    pub files: Vec<String>,
}

pub struct Commit {
    pub load: Load,
    pub parts: Vec<Staged>,
    pub position: Option<Position>,
}

impl Commit {
    pub fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.rows).sum()
    }
}
