//! Tests of the built binary and of the connectors.
//!
//! The modules `data` and `postgres` need more than Rust, so they are ignored until `scripts/test` runs them.

#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod bad_input;
mod cases;
mod conformance;
mod data;
mod headers;
mod hints;
mod http;
// Release builds have no fault points.
#[cfg(debug_assertions)]
mod kill;
mod large;
mod merges;
mod operating;
mod postgres;
mod projects;
mod reading;
mod reference;
mod round_trip;
mod saved_files;
mod secrets;
mod shaping;
mod sql;
mod sqlite;
mod storage;
mod support;
mod sync;
mod xlsx;
