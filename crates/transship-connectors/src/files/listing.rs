//! Finds the files of a folder or a glob.

pub mod archives;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use transship_core::{DataKey, Error, Place, Result};
use transship_formats::xlsx::Sheet;
use transship_formats::{FileName, Format, Input, Syntax, archive};

use super::file_name;
use super::folder::{Manifest, StreamFolder, Written};
use super::hive::{self, Partition};
use super::storage::{Location, Stat};

/// So many commits may overtake the listing of one folder.
const LISTINGS: usize = 10;

#[derive(Clone)]
pub struct DataFile {
    pub input: Input,
    pub revision: String,
    /// Its place within its stream's folder.
    pub relative: PathBuf,
    pub partitions: Vec<Partition>,
    pub key: Option<DataKey>,
    /// What the manifest says of it, if it is as transship wrote it.
    pub written: Option<Written>,
    /// What is to be read, if not all of it.
    pub portion: Option<Portion>,
    /// Of a workbook that is a source: the sheet that is read, or why none can be.
    pub sheet: Option<Result<Sheet>>,
    /// The zip archive that holds it.
    pub archive: Option<Location>,
}

#[derive(Clone)]
pub enum Portion {
    /// From this offset of its text on.
    From(u64),
    Rows(Vec<Range<u64>>),
    /// No rows, but it counts for the types.
    Types,
}

impl DataFile {
    /// `at` is where the bytes are now, which for a staged file is not where they belong.
    pub fn new(at: &Location, stat: Stat, relative: &Path, format: Format) -> Self {
        let input = Input { name: at.to_string(), format, bytes: at.storage.open(&at.path, &stat) };
        Self::of(input, stat.revision, relative)
    }

    pub fn of(input: Input, revision: String, relative: &Path) -> Self {
        let (partitions, relative) = (hive::partitions(relative), relative.to_owned());
        Self {
            input,
            revision,
            relative,
            partitions,
            key: None,
            written: None,
            portion: None,
            sheet: None,
            archive: None,
        }
    }

    pub fn gives_rows(&self) -> bool {
        !matches!(self.portion, Some(Portion::Types))
    }

    pub fn size(&self) -> u64 {
        self.input.bytes.size()
    }

    /// For a file that transship wrote, and that gives another number of rows than its manifest says.
    pub fn misread(&self) -> Error {
        Error::data("the file does not read as the rows that were written to it")
            .at(Place::source(&self.input.name))
            .hint("use the `csv` settings that it was written with, or restore it from a backup")
    }

    pub fn partition_folder(&self) -> &Path {
        self.relative.parent().unwrap_or(Path::new(""))
    }
}

#[derive(Clone, Default)]
pub struct Listing {
    pub files: Vec<DataFile>,
    /// Zip archives. A source puts their members among the files.
    pub archives: Vec<DataFile>,
    /// Files of no known format.
    pub skipped: Vec<String>,
    /// Whether transship wrote every file.
    pub is_ours: bool,
    /// That of the folder. It is empty if there is none.
    pub manifest: Arc<Manifest>,
    /// Where the files' relative paths start.
    pub base: Option<Location>,
}

pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

pub fn is_visible(relative: &Path) -> bool {
    relative.iter().all(|name| !hive::is_hidden(&name.to_string_lossy()))
}

/// Cuts a glob before the first name that has a wildcard.
pub fn cut_glob(glob: &Path) -> (PathBuf, &Path) {
    let base: PathBuf = glob.iter().take_while(|name| !is_glob(&name.to_string_lossy())).collect();
    let pattern = glob.strip_prefix(&base).unwrap_or(glob);
    (base, pattern)
}

fn altered(what: &str, file: &Location) -> Error {
    Error::data(format!("the store was altered or damaged: {what}"))
        .at(Place::source(file))
        .hint("restore the stream's folder from a backup, or remove it and write the stream again")
}

impl Listing {
    pub fn of_file(file: DataFile) -> Self {
        Self { is_ours: file.written.is_some(), files: vec![file], ..Self::default() }
    }

    pub fn add(&mut self, at: &Location, stat: Stat, relative: &Path, stated: Option<Format>) {
        if archive::stem(&file_name(relative)).is_some() {
            // Its format is never used.
            let file = DataFile::new(at, stat, relative, Syntax::Jsonl.into());
            return self.archives.push(DataFile { archive: Some(at.clone()), ..file });
        }
        self.admit(at.to_string(), relative, stated, |_, format| DataFile::new(at, stat, relative, format));
    }

    /// Adds the `file` that messages show as `shown`, if its format is known.
    pub fn admit(
        &mut self,
        shown: String,
        relative: &Path,
        stated: Option<Format>,
        file: impl FnOnce(String, Format) -> DataFile,
    ) {
        let name = file_name(relative);
        match FileName::parse(&name).format(stated) {
            // Excel keeps such a file beside each workbook that is open.
            Some(format) if format.syntax == Syntax::Xlsx && name.starts_with("~$") => {}
            Some(format) => self.files.push(file(shown, format)),
            None => self.skipped.push(shown),
        }
    }

    /// Every visible file below `folder`, as its last commit has them, even if that is not yet published.
    pub fn of_folder(folder: &StreamFolder, stated: Option<Format>) -> Result<Self> {
        for _ in 0..LISTINGS {
            let manifest = folder.latest()?;
            let number = manifest.number;
            let listing = Self::of_commit(folder, manifest, stated);
            if folder.latest_number()? == number {
                return listing;
            }
        }
        Err(Error::surprise().at(Place::source(&folder.at)))
    }

    /// `manifest` must be the latest.
    pub fn of_commit(folder: &StreamFolder, manifest: Manifest, stated: Option<Format>) -> Result<Self> {
        // The staged files first, since they move from there.
        let staged =
            folder.unpublished(&manifest)?.into_iter().map(|(relative, (at, stat))| (relative, (Some(at), stat)));
        let mut found: BTreeMap<PathBuf, (Option<Location>, Stat)> = staged.collect();
        let removed: HashSet<&PathBuf> = manifest.removed.iter().filter(|_| manifest.is_pending).collect();
        for (relative, stat) in folder.at.storage.walk(&folder.at.path, &is_visible)? {
            if !removed.contains(&relative) {
                found.insert(relative, (None, stat));
            }
        }
        let written: HashMap<&PathBuf, &Written> = manifest.files.iter().map(|file| (&file.path, file)).collect();
        if folder.is_sealed() {
            if let Some(relative) = found.keys().next().filter(|_| manifest.number == 0) {
                return Err(altered("the manifest is missing", &folder.at.join(relative)));
            }
            found.retain(|relative, _| written.contains_key(relative));
            let is_whole = |file: &&Written| found.get(&file.path).is_some_and(|(_, stat)| stat.size == file.bytes);
            if let Some(file) = manifest.files.iter().find(|file| !is_whole(file)) {
                return Err(altered("a file is missing, or of another size", &folder.at.join(&file.path)));
            }
        }
        let is_ours = found.keys().all(|relative| written.contains_key(relative));
        let mut listing = Self { is_ours, base: Some(folder.at.clone()), ..Self::default() };
        listing.files.reserve_exact(found.len());
        for (relative, (staged, stat)) in found {
            listing.add(&staged.unwrap_or_else(|| folder.at.join(&relative)), stat, &relative, stated);
        }
        for file in &mut listing.files {
            if let Some(written) = written.get(&file.relative).filter(|written| written.bytes == file.size()) {
                (file.key, file.written) = (folder.key(&written.fence, &written.staged)?, Some((*written).clone()));
            }
        }
        Ok(Self { manifest: Arc::new(manifest), ..listing })
    }

    /// The matching files in the order of their names. Wildcards do not match hidden names.
    pub fn of_glob(glob: &Location, stated: Option<Format>) -> Result<Self> {
        let (base, pattern) = cut_glob(&glob.path);
        let (base, text) = (glob.with_path(base), pattern.to_string_lossy());
        let wrong = |cause| Error::usage(format!("{:?} is not a glob: {cause}", glob.to_string()));
        let mut matches = base.storage.glob(&base.path, &glob::Pattern::new(&text).map_err(wrong)?)?;
        matches.sort_by(|a, b| a.0.cmp(&b.0));
        let (mut listing, names_hidden) = (Self::default(), !is_visible(pattern));
        for (relative, stat) in matches.into_iter().filter(|(relative, _)| names_hidden || is_visible(relative)) {
            match stat {
                Some(stat) => listing.add(&base.join(&relative), stat, &relative, stated),
                None if !text.contains("**") => listing.skipped.push(base.join(relative).to_string()),
                None => {}
            }
        }
        Ok(Self { base: Some(base), ..listing })
    }
}
