//! Packs, `command`, plugins and the service unit.

mod command;
mod manual;
mod plugins;
mod service;
mod views;
