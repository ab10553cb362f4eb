//! Plans and runs steps. This is the library that other programs embed.
//!
//! ```no_run
//! use transship_engine::{Engine, Progress, Step};
//!
//! let report = Engine::default().copy(&Step::new("orders.csv", "orders.parquet"), &Progress::default());
//! assert!(report.error.is_none());
//! ```

mod choose;
mod engine;
mod parts;
mod plan;
mod progress;
mod report;
mod run;
mod settings;
mod step;
mod transfer;

pub use engine::Engine;
pub use progress::Progress;
pub use report::{Report, Status, StreamReport};
pub use settings::Settings;
pub use step::Step;
pub use transship_connectors::Connection;
