//! Packs, `command`, plugins and the service unit.

mod command;
mod service;
mod views;
