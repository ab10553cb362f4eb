//! `transship serve`, through its HTTP API.

mod client;
mod data_api;
mod migration;
mod pages;
mod process;
mod runs;

pub use client::{Answer, Client};
pub use process::Server;

/// Every account's.
pub const PASSWORD: &str = "correct horse battery";
