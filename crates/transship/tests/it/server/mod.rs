//! `transship serve`, through its HTTP API.

mod accounts;
mod client;
mod data_api;
pub mod every_route;
mod guarding;
mod migration;
mod pages;
mod process;
pub mod runs;

pub use client::{Answer, Client};
pub use process::Server;

use crate::support::Sandbox;

/// Every account's.
pub const PASSWORD: &str = "correct horse battery";

/// A project that has only two environments.
pub fn customers() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("transship.yaml", "environments: {acme: {}, globex: {}}\n");
    sandbox
}
