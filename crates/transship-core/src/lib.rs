//! What every other crate agrees on: streams, types, errors and the connector traits. No I/O happens here.

pub mod column_type;
mod destination;
mod error;
pub mod id;
pub mod limits;
pub mod names;
pub mod parallel;
pub mod queue;
mod secret;
mod source;
mod spool;
mod stream;
pub mod tag;
pub mod widen;

pub use column_type::ColumnType;
pub use destination::{
    Abilities, Commit, Destination, Existing, Fence, Load, Mode, Opened, Position, Staged, Stager, Target,
};
pub use error::{Error, Kind, Place, Result, excerpt, set_flag};
pub use secret::{Secret, without_passwords};
pub use source::{Chunk, Emit, NativeRows, Nested, Reading, Source, Split, Wishes};
pub use spool::{Blob, Spool, Spools};
pub use stream::{Notice, Stream, StreamName};
