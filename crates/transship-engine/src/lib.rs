//! Plans and runs steps. This is the library that other programs embed.
//!
//! ```no_run
//! use transship_engine::{Engine, Progress, Step};
//!
//! let report = Engine::default().copy(&Step::new("orders.csv", "orders.parquet"), &Progress::default());
//! assert!(report.error.is_none());
//! ```

mod choose;
mod discover;
mod engine;
mod home;
mod job;
mod parts;
mod plan;
mod progress;
mod project;
mod report;
mod run;
mod settings;
mod shape;
mod step;
mod transfer;

pub use discover::Discovered;
pub use engine::Engine;
pub use progress::Progress;
pub use project::{DEFAULT_ENVIRONMENT, Explained, PastRun, Project, RunOptions, Surroundings, schema};
pub use report::{Report, SchemaChange, Status, StreamReport};
pub use settings::Settings;
pub use step::{Step, StreamOptions};
pub use transship_connectors::Connection;
pub use transship_store::Keys;
