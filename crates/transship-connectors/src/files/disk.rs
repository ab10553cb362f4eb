//! Small helpers for local paths and I/O errors.

use std::fmt::Display;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use transship_core::{Error, Result};

/// Adds the action and the file to an I/O error.
pub trait OnPath<T> {
    fn on(self, action: &str, name: impl Display) -> Result<T>;
}

impl<T> OnPath<T> for io::Result<T> {
    fn on(self, action: &str, name: impl Display) -> Result<T> {
        self.map_err(|cause| Error::io(action, name, cause))
    }
}

/// Makes "it is not there" no error.
pub fn optional<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(None) } else { Err(cause) })
}

/// Whether the path is a pipe or a device, which can be neither read again nor replaced.
pub fn is_stream(path: &Path) -> bool {
    let is_descriptor =
        path.starts_with("/dev/fd") || ["/dev/stdin", "/dev/stdout"].iter().any(|name| path == Path::new(name));
    is_descriptor || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Creates a folder and its parents. Gives those that were missing, the deepest first.
pub fn create_folders(path: &Path) -> Result<Vec<PathBuf>> {
    let missing = path.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.exists());
    let missing: Vec<PathBuf> = missing.map(Path::to_owned).collect();
    fs::create_dir_all(path).on("create the folder", path.display())?;
    Ok(missing)
}

/// Removes those of the folders that are empty.
pub fn remove_empty<P: AsRef<Path>>(folders: impl IntoIterator<Item = P>) {
    folders.into_iter().for_each(|folder| drop(fs::remove_dir(folder)));
}
