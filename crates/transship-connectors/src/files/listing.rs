//! Finds the files of a folder or a glob.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use transship_core::{ColumnType, Error, Result};
use transship_formats::{FileName, Format, Input};

use super::folder::Manifest;
use super::hive::{self, Partition};
use super::{disk, file_name};

#[derive(Clone)]
pub struct DataFile {
    pub input: Input,
    pub revision: String,
    /// Its place within its stream's folder.
    pub relative: PathBuf,
    pub partitions: Vec<Partition>,
}

impl DataFile {
    /// `path` is where the bytes are now, which for a staged file is not where they belong.
    pub fn new(path: &Path, relative: &Path, format: Format) -> Result<Self> {
        let (input, revision) = disk::input(path, format)?;
        Ok(Self { input, revision, relative: relative.to_owned(), partitions: hive::partitions(relative) })
    }
}

#[derive(Clone, Default)]
pub struct Listing {
    pub files: Vec<DataFile>,
    /// Files of no known format.
    pub skipped: Vec<PathBuf>,
    /// Whether transship wrote every file.
    pub is_ours: bool,
    /// The partition columns, as transship wrote them.
    pub partition_types: Vec<(String, ColumnType)>,
}

pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

fn is_visible(relative: &Path) -> bool {
    relative.iter().all(|name| !hive::is_hidden(&name.to_string_lossy()))
}

impl Listing {
    pub fn add(&mut self, path: &Path, relative: &Path, stated: Option<Format>) -> Result<()> {
        match FileName::parse(&file_name(relative)).format(stated) {
            Some(format) => self.files.push(DataFile::new(path, relative, format)?),
            None => self.skipped.push(path.to_owned()),
        }
        Ok(())
    }

    /// Every visible file below `folder`, as its last commit has them, even if that is not yet published.
    pub fn of_folder(folder: &Path, stated: Option<Format>) -> Result<Self> {
        let manifest = Manifest::latest(folder)?.unwrap_or_default();
        let (removed, mut found) = manifest.unpublished(folder);
        let entries = walkdir::WalkDir::new(folder).follow_links(true).into_iter();
        for entry in entries.filter_entry(|entry| entry.depth() == 0 || is_visible(entry.file_name().as_ref())) {
            let entry = entry.map_err(|cause| Error::io("list", folder.display(), cause.into()))?;
            let relative = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            if entry.file_type().is_file() && !removed.contains(relative) {
                found.push((relative.to_owned(), entry.into_path()));
            }
        }
        found.sort();
        let written: HashSet<&PathBuf> = manifest.files.iter().collect();
        let is_ours = found.iter().all(|(relative, _)| written.contains(relative));
        let mut listing = Self { is_ours, partition_types: manifest.partitions, ..Self::default() };
        found.iter().try_for_each(|(relative, path)| listing.add(path, relative, stated))?;
        Ok(listing)
    }

    /// The matching files in the order of their names. Wildcards do not match hidden names.
    pub fn of_glob(pattern: &str, stated: Option<Format>) -> Result<Self> {
        let base: PathBuf = Path::new(pattern).iter().take_while(|name| !is_glob(&name.to_string_lossy())).collect();
        let matches =
            glob::glob(pattern).map_err(|cause| Error::usage(format!("{pattern:?} is not a glob: {cause}")))?;
        let (mut listing, names_hidden) =
            (Self::default(), !is_visible(Path::new(pattern).strip_prefix(&base).unwrap_or(&base)));
        for path in matches {
            let path = path.map_err(|cause| Error::io("list", pattern, cause.into()))?;
            let relative = path.strip_prefix(base.strip_prefix(".").unwrap_or(&base)).unwrap_or(&path);
            match (names_hidden || is_visible(relative), path.is_file()) {
                (true, true) => listing.add(&path, relative, stated)?,
                (true, false) if !pattern.contains("**") => listing.skipped.push(path),
                _ => {}
            }
        }
        Ok(listing)
    }
}
