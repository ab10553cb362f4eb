//! A scheduler and executors, on the private network that `scripts/test cluster` makes.

mod harness;
mod processes;
mod sql;
