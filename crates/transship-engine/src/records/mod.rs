//! `records`: keeps each record's latest scrape and its fixes, and sends on the result whenever that is touched.
//!
//! The source is read into the records. Each commit there adds to an outbox, which the rest of the step reads.

mod command;
mod desk;
mod forgetting;
mod headers;
mod intake;
mod keeper;
pub(crate) mod kept;
mod listen;
mod options;
mod outbox;
mod record;
mod rejected;
mod rules;
mod step;
mod sweep;
mod view;

pub use command::{Command, Edit, Operation};
pub use desk::{Flagged, ListedRecord, RecordPage, Records};
#[doc(hidden)]
pub use intake::Intake;
pub use keeper::Receipt;
pub use options::{Keeping, RecordsOptions, UpgradeOptions};
pub use record::{Flag, Shown, ShownFix, Signature};
pub(crate) use step::{Retried, run};
pub use view::{FieldView, FixView, RecordView, Wanted};
