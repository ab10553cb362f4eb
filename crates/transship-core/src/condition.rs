//! A test that lets a source pass over rows which the engine would drop anyway.

use std::cmp::Ordering;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Condition {
    /// In any letter case.
    pub column: String,
    /// How a wanted row's value may compare with `bound`: `[Greater, Equal]` is `>=`.
    pub wanted: Vec<Ordering>,
    pub bound: Bound,
    /// Whether rows are wanted too whose value is null, or of another kind than `bound`.
    pub or_unknown: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Bound {
    /// The number `digits` / 10^`scale`.
    Number { digits: i128, scale: u8 },
    /// Nanoseconds from 1970. A date is its midnight, and a time without a zone counts as if in UTC.
    Moment(i128),
    /// Compared byte by byte.
    Text(String),
}
