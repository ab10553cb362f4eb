//! What every other crate agrees on: streams, types, errors and the connector traits. No I/O happens here.

pub mod column_type;
mod condition;
mod destination;
mod error;
mod examiner;
mod guests;
pub mod id;
mod ledger;
pub mod limits;
mod memory;
mod message;
pub mod names;
pub mod parallel;
pub mod queue;
mod resumable;
mod secret;
pub mod sorter;
mod source;
mod spool;
pub mod spread;
mod sql;
mod stream;
pub mod tag;
pub mod widen;

pub use column_type::ColumnType;
pub use condition::{Bound, Condition};
pub use destination::{
    Abilities, Commit, Destination, Existing, Fence, Load, Mode, Opened, Position, Staged, Stager, Target,
};
pub use error::{Error, Kind, Place, Result, excerpt, set_flag};
pub use examiner::{Examinable, Examiner};
pub use guests::Guests;
pub use ledger::{Fate, Finding, Ledger, Observer};
pub use memory::{Journal, Memory, Table};
pub use message::{Endless, Envelope, Message, Outlet, Start, Subscription};
pub use resumable::{Finished, Resumable};
pub use secret::{DataKey, Secret, without_passwords};
pub use source::{
    BadRow, Chunk, Emit, NativeRows, Nested, NewFiles, Reading, Remark, Source, SourceFile, Split, UNREAD, WHOLE_ROW,
    WholeRows, Wishes,
};
pub use spool::{Blob, Spool, Spooled, Spools};
pub use spread::{Exchange, Spread, Stage, Task};
pub use sql::Sql;
pub use stream::{Notice, Ref, Stream, StreamName};
