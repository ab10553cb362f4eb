//! A destination whose staged parts can outlive a run that was killed.

use serde::{Deserialize, Serialize};

use crate::{Load, Result, Staged};

/// A part that is staged whole.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finished {
    pub part: usize,
    pub staged: Staged,
    /// The engine's own. Destinations keep it without looking inside.
    pub note: String,
}

pub trait Resumable: Sync {
    /// Says what the load's parts are, after [`crate::Destination::prepare`].
    fn keep_outline(&self, load: &Load, outline: &str) -> Result<()>;

    /// Makes a part durable, so that the next writer to open the stream finds it.
    fn keep_part(&self, load: &Load, finished: &Finished) -> Result<()>;

    /// The outline that was kept, by this writer or by the one that it took over from, and the parts that go with it.
    fn kept(&self, load: &Load) -> Result<Option<(String, Vec<Finished>)>>;

    /// Has the next [`crate::Destination::prepare`] leave those parts staged.
    fn spare(&self, load: &Load);
}
