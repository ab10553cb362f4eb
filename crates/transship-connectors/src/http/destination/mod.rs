//! An API as a destination.

pub mod options;
