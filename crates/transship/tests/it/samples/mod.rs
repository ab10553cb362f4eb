//! A step's `sample`.
