//! Tests of the built binary and of the connectors.
//!
//! The module `data` and those named for a server need more than Rust, so they are ignored until `scripts/test` runs them.

#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod airflow;
mod attachments;
mod avro;
mod bad_input;
mod browser;
mod cases;
#[cfg(feature = "cluster")]
mod cluster;
mod conformance;
mod data;
mod demo;
mod formats;
mod hadoop;
mod headers;
mod hints;
mod http;
mod instances;
mod kafka;
// Release builds have no fault points.
#[cfg(debug_assertions)]
mod kill;
mod lake;
mod large;
mod loading;
mod lookups;
mod mappings;
mod merges;
mod mongodb;
mod mysql;
mod nginx;
mod odbc;
mod oidc;
mod operating;
mod oracle;
mod packs;
mod postgres;
mod projects;
mod protection;
mod queues;
mod rabbitmq;
mod reading;
mod records;
mod redmine;
mod reference;
#[cfg(debug_assertions)]
mod resuming;
mod round_trip;
mod runners;
mod samples;
mod saved_files;
mod schemathesis;
mod secrets;
mod server;
mod sftp;
mod shaping;
mod singer;
mod sql;
mod sqlite;
mod storage;
mod support;
mod sync;
mod systemd;
mod taps;
mod targets;
mod xlsx;
