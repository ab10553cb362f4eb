//! Lets other processes share in settling a reading's types.

use crate::{Result, Split};

pub trait Examiner: Send + Sync {
    /// The findings of all the splits. A reading that is opened and settled alike elsewhere asks the same, in order.
    fn examine(&self, splits: &[Split], reading: &dyn Examinable) -> Result<String>;
}

/// Only the reading itself understands its findings.
pub trait Examinable {
    /// `is_wanted` is asked before each split.
    fn examine(&self, splits: &[Split], is_wanted: &dyn Fn() -> Result<()>) -> Result<String>;

    /// The findings of neighbouring runs of splits, as one.
    fn unite(&self, findings: &mut dyn Iterator<Item = Result<String>>) -> Result<String>;
}
