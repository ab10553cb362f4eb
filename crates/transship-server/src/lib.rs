//! The console, the HTTP API, accounts and the scheduler. What an operation does is the engine's work.

mod access;
mod address;
mod api;
mod app;
mod download;
mod environment;
mod extract;
mod jobs;
mod pages;
mod prelude;
mod problem;
mod query;
mod serve;

pub use app::Launch;
pub use query::answer_query;
pub use serve::{Ready, recovery_link, serve};
