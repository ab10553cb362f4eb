//! Runs a Singer tap, and commits its messages.

pub use transship_connectors::singer::program::LogLine;
