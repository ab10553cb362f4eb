//! A scheduler and executors, on the private network that `scripts/test cluster` makes.

pub mod engine;
pub mod harness;
mod processes;
mod sql;
