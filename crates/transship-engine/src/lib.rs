//! Plans and runs steps. This is the library that other programs embed.
//!
//! ```no_run
//! use transship_engine::{Engine, Progress, Step};
//!
//! let report = Engine::default().copy(&Step::new("orders.csv", "orders.parquet"), &Progress::default());
//! assert!(report.error.is_none());
//! ```

mod addition;
pub mod arrivals;
pub mod attachments;
mod checks;
mod children;
mod choose;
mod claim;
pub mod cluster;
mod command;
mod commit;
mod cursor;
mod discover;
mod drift;
pub mod endless;
mod engine;
mod feed;
mod home;
mod increment;
mod job;
mod load;
pub mod lookup;
mod mapped;
pub mod mapping;
pub mod meltano;
mod packs;
mod padded;
mod parts;
mod plan;
pub mod plugin;
mod progress;
mod project;
mod protect;
mod record;
pub mod records;
mod rejects;
mod report;
mod resume;
mod rows;
mod run;
pub mod runner;
pub mod sample;
mod settings;
mod shape;
mod shaper;
mod shown;
pub mod singer;
mod sources;
mod sql_input;
mod step;
mod transfer;
mod verify;
mod views;

pub use cursor::Lookback;
pub use discover::Discovered;
pub use engine::Engine;
pub use load::approval::{Approval, ApprovalState, Approved, Approver};
pub use load::reconciliation::{Difference, Reconciliation};
pub use load::undo::Undone;
pub use load::verification::{ListedDifference, Verification};
pub use progress::{Awaited, Progress, Side, StepFigures, StepState};
pub use project::JobError;
pub use project::{
    Checked, DEFAULT_ENVIRONMENT, Event, Explained, Listener, Needs, PastRun, Project, RunOptions, Surroundings,
    Tested, Tried, schema,
};
pub use project::{Clearance, Preview, RecordStream, StoredStream};
pub use project::{Entering, Inventory, ListedConnection, ListedEnvironment, ListedSecret, ListedVariable};
pub use project::{EntryFilter, ListedFlag, ListedMapping, MappingOverview, MappingPage, Undoing};
pub use project::{
    Job, JobLine, PipelineOverview, Roster, ScheduleOverview, ScheduledPipeline, Timetable, Waiting, Work, crashed,
    interrupted,
};
pub use project::{ListedReject, LoggedChange, Rejects, RejectsOfStream, Selection, StreamState, VerifyOptions};
pub use project::{OidcOptions, RoleRule, ServerOptions};
pub use project::{Proposal, Site};
pub use project::{RejectCause, RejectFilter, RejectPage, RejectSummary, RejectsFormat, ShownReject};
pub use protect::Protected;
pub use rejects::mend::TakenBack;
pub use report::{Report, SchemaChange, Status, StreamReport};
pub use settings::{Mask, Settings};
pub use shown::{ShownColumn, ShownRows, ShownValue};
pub use step::{OnError, SchemaRule, Step, StreamOptions};
pub use transship_connectors::Connection;
pub use transship_store::{Asker, AuditEntry, Keys, StreamId};
pub use verify::{Differences, Verified};
