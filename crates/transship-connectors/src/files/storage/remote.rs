//! What it takes to be a file system that a URL names.

use transship_core::Result;

use super::Location;
use crate::{Connection, Context};

/// Adding one takes a folder and a line in [`super::REMOTES`].
pub trait FileSystem: Sync {
    fn accepts(&self, url: &str) -> bool;

    /// Refuses what is wrong with the settings, as far as that shows offline. Says whether the URL is a folder's.
    fn is_folder(&self, connection: &Connection) -> Result<bool>;

    /// The place as messages show it, without any secret. Asked only of settings that `is_folder` has passed.
    fn label(&self, connection: &Connection) -> Result<String> {
        Ok(connection.url.expose().to_owned())
    }

    fn connect(&self, connection: &Connection, context: &Context) -> Result<Location>;
}
