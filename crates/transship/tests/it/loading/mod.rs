//! An API as a destination.
