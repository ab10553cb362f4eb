//! The few operations on files that reading and the commit protocol need, wherever the files are.

mod bucket;
mod hdfs;
mod local;
pub mod ranged;
mod remote;
mod sftp;
mod sharepoint;

use std::fmt::{self, Display};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use transship_core::{Error, Result};
use transship_formats::Stored;

pub use self::remote::FileSystem;

#[rustfmt::skip]
const REMOTES: &[&dyn FileSystem] = &[
    &bucket::Buckets,
    &hdfs::Hdfs,
    &sftp::Sftp,
    &sharepoint::SharePoint,
];

/// The file system that serves a URL, unless that is the local one.
pub fn remote(url: &str) -> Option<&'static dyn FileSystem> {
    REMOTES.iter().copied().find(|system| system.accepts(url))
}

pub const CHANGED: &str = "it changed while it was being read";

#[derive(Debug, Clone, Default)]
pub struct Stat {
    pub size: u64,
    /// Changes when the file is written or replaced.
    pub revision: String,
}

/// A path that has a [`Stat`] is a file, and one that has none is a folder.
pub type Entry = (PathBuf, Option<Stat>);

/// Held until it is dropped or the process dies.
pub type Lock = std::fs::File;

/// A listing must show every write that has finished. A folder that is missing counts as empty.
pub trait Storage: Send + Sync {
    /// As messages show it.
    fn show(&self, path: &Path) -> String;

    /// What the folder is called, even if `path` does not say.
    fn folder_name(&self, path: &Path) -> String {
        super::file_name(self.show(path).as_ref())
    }

    /// `None` if no file is there.
    fn stat(&self, path: &Path) -> Result<Option<Stat>>;

    /// What is directly in a folder, by name.
    fn children(&self, folder: &Path) -> Result<Vec<Entry>>;

    fn names(&self, folder: &Path) -> Result<Vec<String>> {
        Ok(self.children(folder)?.into_iter().map(|(name, _)| name.to_string_lossy().into_owned()).collect())
    }

    /// The files below a folder, by their paths from it. A name that `admits` refuses is passed over, with all below it.
    fn walk(&self, folder: &Path, admits: &dyn Fn(&Path) -> bool) -> Result<Vec<(PathBuf, Stat)>> {
        let (mut files, mut level) = (Vec::new(), vec![PathBuf::new()]);
        while !level.is_empty() {
            let listed =
                transship_core::parallel::map(&level, self.width(), |relative| self.children(&folder.join(relative)))?;
            for (parent, children) in std::mem::take(&mut level).into_iter().zip(listed) {
                for (name, stat) in children.into_iter().filter(|(name, _)| admits(name)) {
                    match stat {
                        Some(stat) => files.push((parent.join(name), stat)),
                        None => level.push(parent.join(name)),
                    }
                }
            }
        }
        Ok(files)
    }

    /// What matches below `base`, by its path from there.
    fn glob(&self, base: &Path, pattern: &Pattern) -> Result<Vec<Entry>> {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let mut found = match pattern.as_str().contains(['/']) || pattern.as_str().contains("**") {
            true => self.walk(base, &|_| true)?.into_iter().map(|(path, stat)| (path, Some(stat))).collect(),
            false => self.children(base)?,
        };
        found.retain(|(path, _)| pattern.matches_path_with(path, options));
        Ok(found)
    }

    /// Reading fails once the file is no longer as `stat` found it.
    fn open(&self, path: &Path, stat: &Stat) -> Arc<dyn Stored>;

    /// A small file, whole.
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>>;

    /// Starts a file that no more people can read than can read `replaces`, if that exists.
    fn create(&self, path: &Path, replaces: Option<&Path>) -> io::Result<Box<dyn NewFile>>;

    /// Names one writing of a file, and stays the same when the file is renamed.
    fn identity(&self, path: &Path) -> Result<Option<String>>;

    /// Replaces `to` in one step. False if `from` is missing.
    fn rename(&self, from: &Path, to: &Path) -> Result<bool>;

    /// Gives a small file a name that nothing has, in one step. False if `to` is taken or `from` is missing.
    /// The file may keep its old name as well.
    fn claim(&self, from: &Path, to: &Path) -> Result<bool>;

    /// Writes a small file in one step, if it is still as `expected` found it, or still missing. False if it is not.
    fn replace(&self, path: &Path, bytes: &[u8], expected: Option<&Stat>) -> Result<bool>;

    /// Passes over files that are missing.
    fn remove(&self, files: &[PathBuf]) -> Result<()>;

    fn remove_folder(&self, folder: &Path) -> Result<()>;

    /// How many requests are best made at once.
    fn width(&self) -> usize {
        1
    }

    /// How many files one thread may be writing at once.
    fn open_files(&self) -> usize;

    /// Whether names that differ only in letter case are the same.
    fn ignores_case(&self) -> bool {
        false
    }

    /// Creates a folder and its parents. Gives those that were missing, the deepest first.
    fn create_folders(&self, _folder: &Path) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }

    /// Fails unless files can be moved into and out of a folder, which it makes if it is missing.
    fn reserve(&self, _folder: &Path) -> Result<()> {
        Ok(())
    }

    fn remove_empty(&self, _folders: &[PathBuf]) {}

    /// Makes files, and the entries of folders, durable.
    fn sync(&self, _paths: &[PathBuf]) -> Result<()> {
        Ok(())
    }

    /// Keeps other writers from opening or committing in a folder, where that can be done.
    fn lock(&self, _folder: &Path) -> Option<Lock> {
        None
    }
}

/// A file being written, which may not exist until it is finished.
pub trait NewFile: Write + Send {
    fn finish(self: Box<Self>) -> io::Result<()>;
}

impl<W: Write + Send> NewFile for BufWriter<W> {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.flush()
    }
}

/// Counts what goes into a new file.
pub struct Sink(Box<dyn NewFile>, u64);

impl Sink {
    pub fn of(out: impl Write + Send + 'static) -> Self {
        Self(Box::new(BufWriter::new(out)), 0)
    }

    /// Gives the file's size.
    pub fn finish(self) -> io::Result<u64> {
        self.0.finish().map(|()| self.1)
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|count| self.1 += *count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A file or folder, and the storage that has it.
#[derive(Clone)]
pub struct Location {
    pub storage: Arc<dyn Storage>,
    pub path: PathBuf,
}

impl Location {
    pub fn local(path: impl Into<PathBuf>) -> Self {
        Self { storage: Arc::new(local::Local), path: path.into() }
    }

    pub fn with_path(&self, path: impl Into<PathBuf>) -> Self {
        Self { storage: self.storage.clone(), path: path.into() }
    }

    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        self.with_path(self.path.join(name))
    }

    pub fn parent(&self) -> Self {
        self.with_path(super::disk::parent(&self.path))
    }

    pub fn name(&self) -> String {
        super::file_name(&self.path)
    }

    pub fn stat(&self) -> Result<Option<Stat>> {
        self.storage.stat(&self.path)
    }

    pub fn children(&self) -> Result<Vec<Entry>> {
        self.storage.children(&self.path)
    }

    /// The names in the folder that start with `prefix`.
    pub fn names(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.storage.names(&self.path)?.into_iter().filter(|name| name.starts_with(prefix)).collect())
    }

    pub fn read(&self) -> Result<Option<Vec<u8>>> {
        self.storage.read(&self.path)
    }

    /// A file that others may be writing, whole, and the revision that was read.
    pub fn read_revision(&self, most_bytes: u64) -> Result<Option<(Stat, Vec<u8>)>> {
        let mut found = self.stat()?;
        for _ in 0..5 {
            let Some(stat) = found else { return Ok(None) };
            if stat.size > most_bytes {
                return Err(Error::data(format!("{self} is larger than {} MiB, which is the limit", most_bytes >> 20)));
            }
            let bytes = self.read()?;
            found = self.stat()?;
            if let Some(bytes) = bytes.filter(|_| found.as_ref().is_some_and(|now| now.revision == stat.revision)) {
                return Ok(Some((stat, bytes)));
            }
        }
        Err(Error::system(format!("cannot read {self}: {CHANGED}")))
    }

    /// See [`Storage::replace`].
    pub fn replace(&self, bytes: &[u8], expected: Option<&Stat>) -> Result<bool> {
        self.storage.replace(&self.path, bytes, expected)
    }

    pub fn create(&self, replaces: Option<&Path>) -> io::Result<Sink> {
        self.storage.create(&self.path, replaces).map(|file| Sink(file, 0))
    }

    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let write = |mut sink: Sink| sink.write_all(bytes).and_then(|()| sink.finish());
        self.create(None).and_then(write).map(drop)
    }

    pub fn remove(&self) -> Result<()> {
        self.storage.remove(std::slice::from_ref(&self.path))
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.storage.show(&self.path))
    }
}
