//! A destination whose parts other processes can stage.

use crate::{Fence, Load, Result, Staged, Stager, Target};

/// The host opens, prepares and commits. Its guests only stage, each with a destination of its own.
///
/// A guest may be killed at any moment, and two may stage the same part. The commit still has each part once.
pub trait Guests: Sync {
    /// On a guest: whether it finds the stream as the host has opened it.
    fn sees(&self, target: &Target, fence: &Fence) -> Result<bool>;

    /// After [`crate::Destination::prepare`]. Gives what a guest must know beside the load.
    fn invite(&self, load: &Load) -> Result<String>;

    /// On a guest, in the place of [`crate::Destination::stage`].
    fn stage_as_guest<'a>(&'a self, load: &'a Load, invitation: &str, part: usize) -> Result<Box<dyn Stager + 'a>>;

    /// Nothing that a guest stages under the invitation counts after this. `parts` are those that are to be committed.
    fn dismiss(&self, _load: &Load, _invitation: &str, _parts: Option<&[Staged]>) -> Result<()> {
        Ok(())
    }
}
