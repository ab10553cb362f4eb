//! Local files: reading one that must not change, and writing one that must survive a power cut.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use transship_core::{Error, Result};
use transship_formats::{Format, Input, Stored};

/// Adds the action and the path to an I/O error.
pub trait OnPath<T> {
    fn on(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> OnPath<T> for io::Result<T> {
    fn on(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(action, path.display(), cause))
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

/// Changes when the file is written or replaced, but not when it is renamed.
pub fn revision(metadata: &Metadata) -> String {
    #[cfg(unix)]
    let node = std::os::unix::fs::MetadataExt::ino(metadata);
    #[cfg(not(unix))]
    let node = 0;
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    format!("{node}-{}-{}", metadata.len(), modified.as_nanos())
}

struct LocalFile {
    path: PathBuf,
    size: u64,
    revision: String,
}

impl Stored for LocalFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        let mut file = File::open(&self.path)?;
        if revision(&file.metadata()?) != self.revision {
            return Err(io::Error::other("it changed while it was being read"));
        }
        file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(file.take(self.size.saturating_sub(offset))))
    }
}

/// The file as it is now, and its revision.
pub fn input(path: &Path, format: Format) -> Result<(Input, String)> {
    let metadata = fs::metadata(path).on("read", path)?;
    let file = LocalFile { path: path.to_owned(), size: metadata.len(), revision: revision(&metadata) };
    let revision = file.revision.clone();
    Ok((Input { name: path.display().to_string(), format, bytes: Arc::new(file) }, revision))
}

/// A new file that the system is asked to write out as it grows, so that little is left for the final sync.
pub struct NewFile {
    file: File,
    written: u64,
    handed_over: u64,
}

pub fn writer(file: File) -> BufWriter<NewFile> {
    BufWriter::with_capacity(256 << 10, NewFile { file, written: 0, handed_over: 0 })
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.written += count as u64;
        if self.written - self.handed_over >= 4 << 20 {
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fadvise(&self.file, self.handed_over, None, rustix::fs::Advice::DontNeed);
            self.handed_over = self.written;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes files, or the entries of folders, durable. They must be on one file system.
pub fn sync<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> Result<()> {
    let paths: BTreeSet<PathBuf> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
    #[cfg(target_os = "linux")]
    if let Some(first) = paths.first().filter(|_| paths.len() > 64) {
        return File::open(first).and_then(|file| Ok(rustix::fs::syncfs(file)?)).on("write", first);
    }
    let sync = |path: &PathBuf| match File::options()
        .read(true)
        .write(cfg!(windows))
        .open(path)
        .and_then(|file| file.sync_all())
    {
        // Windows and some network file systems cannot sync a folder.
        Err(cause) if path.is_dir() && cause.kind() != ErrorKind::StorageFull => Ok(()),
        outcome => outcome.on("write", path),
    };
    paths.iter().try_for_each(sync)
}

/// Creates a folder and its parents. Gives those that were missing, the deepest first.
pub fn create_folders(path: &Path) -> Result<Vec<PathBuf>> {
    let missing = path.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.exists());
    let missing: Vec<PathBuf> = missing.map(Path::to_owned).collect();
    fs::create_dir_all(path).on("create the folder", path)?;
    Ok(missing)
}

/// Keeps other writers from opening or committing in a folder, until it is dropped or the process dies.
/// `None` where folders cannot be locked.
pub fn lock(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|folder| folder.lock().is_ok())
}

/// Removes those of the folders that are empty.
pub fn remove_empty<P: AsRef<Path>>(folders: impl IntoIterator<Item = P>) {
    folders.into_iter().for_each(|folder| drop(fs::remove_dir(folder)));
}

/// The names in a folder that start with `prefix`.
pub fn names_in(folder: &Path, prefix: &str) -> Result<Vec<String>> {
    let entries = optional(fs::read_dir(folder)).on("list", folder)?.into_iter().flatten();
    let names: Vec<_> =
        entries.map(|entry| entry.map(|entry| entry.file_name())).collect::<io::Result<_>>().on("list", folder)?;
    Ok(names.into_iter().filter_map(|name| name.into_string().ok()).filter(|name| name.starts_with(prefix)).collect())
}
