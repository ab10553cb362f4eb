//! Local files: reading one that must not change, and writing one that must survive a power cut.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use glob::Pattern;
use transship_core::{Error, Result, id};
use transship_formats::Stored;

use super::{Entry, Lock, NewFile, Stat, Storage};
use crate::files::disk::{self, OnPath, optional};

pub struct Local;

/// The revision does not change when the file is renamed.
fn stat(metadata: &Metadata) -> Stat {
    #[cfg(unix)]
    let node = std::os::unix::fs::MetadataExt::ino(metadata);
    #[cfg(not(unix))]
    let node = 0;
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    Stat { size: metadata.len(), revision: format!("{node}-{}-{}", metadata.len(), modified.as_nanos()) }
}

fn entries(folder: &Path) -> Result<Vec<DirEntry>> {
    let entries = optional(fs::read_dir(folder)).on("list", folder.display())?;
    entries.into_iter().flatten().collect::<io::Result<_>>().on("list", folder.display())
}

/// Whether a path that was just listed has gone since. A broken link has not.
fn has_gone(path: &Path) -> bool {
    fs::symlink_metadata(path).is_err_and(|cause| cause.kind() == ErrorKind::NotFound)
}

impl Storage for Local {
    fn show(&self, path: &Path) -> String {
        path.display().to_string()
    }

    fn folder_name(&self, path: &Path) -> String {
        crate::files::file_name(&Path::new(".").join(path).canonicalize().unwrap_or(path.to_owned()))
    }

    fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        let metadata = optional(fs::metadata(path)).on("read", path.display())?;
        Ok(metadata.filter(|metadata| !metadata.is_dir()).as_ref().map(stat))
    }

    fn children(&self, folder: &Path) -> Result<Vec<Entry>> {
        let child = |entry: DirEntry| {
            let found = match fs::metadata(entry.path()) {
                Ok(metadata) => (!metadata.is_dir()).then(|| stat(&metadata)),
                Err(_) if has_gone(&entry.path()) => return None,
                // It is an error only to read it.
                Err(_) => Some(Stat::default()),
            };
            Some((entry.file_name().into(), found))
        };
        Ok(entries(folder)?.into_iter().filter_map(child).collect())
    }

    fn names(&self, folder: &Path) -> Result<Vec<String>> {
        Ok(entries(folder)?.into_iter().filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }

    fn walk(&self, folder: &Path, admits: &dyn Fn(&Path) -> bool) -> Result<Vec<(PathBuf, Stat)>> {
        let (entries, mut found) = (walkdir::WalkDir::new(folder).follow_links(true).into_iter(), Vec::new());
        for entry in entries.filter_entry(|entry| entry.depth() == 0 || admits(entry.file_name().as_ref())) {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                Ok((metadata, entry)) if metadata.is_file() => {
                    found.push((entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_owned(), stat(&metadata)));
                }
                Err(cause) if !cause.path().is_some_and(has_gone) => {
                    return Err(Error::io("list", folder.display(), cause.into()));
                }
                _ => {}
            }
        }
        Ok(found)
    }

    fn glob(&self, base: &Path, pattern: &Pattern) -> Result<Vec<Entry>> {
        let whole = base.join(pattern.as_str()).display().to_string();
        let entry = |path: glob::GlobResult| {
            let path = path.map_err(|cause| Error::io("list", &whole, cause.into()))?;
            let found = fs::metadata(&path).ok().filter(Metadata::is_file).as_ref().map(stat);
            let bases = [base, base.strip_prefix(".").unwrap_or(base)];
            Ok((bases.iter().find_map(|base| path.strip_prefix(base).ok()).unwrap_or(&path).to_owned(), found))
        };
        glob::glob(&whole).map_err(Error::usage)?.map(entry).collect()
    }

    fn open(&self, path: &Path, stat: &Stat) -> Arc<dyn Stored> {
        Arc::new(LocalFile { path: path.to_owned(), stat: stat.clone() })
    }

    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        optional(fs::read(path)).on("read", path.display())
    }

    fn create(&self, path: &Path, replaces: Option<&Path>) -> io::Result<Box<dyn NewFile>> {
        let earlier = replaces.map(|path| optional(fs::metadata(path))).transpose()?.flatten();
        if earlier.as_ref().is_some_and(|earlier| earlier.permissions().readonly()) {
            return Err(ErrorKind::PermissionDenied.into());
        }
        let file = File::create(path)?;
        earlier.map_or(Ok(()), |earlier| file.set_permissions(earlier.permissions()))?;
        Ok(Box::new(BufWriter::with_capacity(256 << 10, Growing { file, written: 0, handed_over: 0 })))
    }

    fn identity(&self, path: &Path) -> Result<Option<String>> {
        Ok(self.stat(path)?.map(|stat| stat.revision))
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<bool> {
        let renamed = fs::create_dir_all(disk::parent(to)).and_then(|()| optional(fs::rename(from, to)));
        Ok(renamed.on("write", to.display())?.is_some())
    }

    fn claim(&self, from: &Path, to: &Path) -> Result<bool> {
        let draft = tempfile::TempPath::try_from_path(from).on("write", to.display())?;
        match draft.persist_noclobber(to).map_err(|failure| failure.error) {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists) => Ok(false),
            outcome => outcome.map(|()| true).on("write", to.display()),
        }
    }

    fn replace(&self, path: &Path, bytes: &[u8], expected: Option<&Stat>) -> Result<bool> {
        // With links followed, so that a link stays one.
        let (shown, path) = (path.display(), path.canonicalize().unwrap_or(path.to_owned()));
        let folder = disk::parent(&path);
        disk::create_folders(folder)?;
        let draft = folder.join(format!(".transship-{}.draft", id::random()?));
        let draft = tempfile::TempPath::try_from_path(draft).on("write", &shown)?;
        let write = |mut file: Box<dyn NewFile>| file.write_all(bytes).and_then(|()| file.finish());
        self.create(&draft, Some(&path)).and_then(write).on("write", &shown)?;
        self.sync(&[draft.to_path_buf()])?;
        let _lock = self.lock(folder);
        let is_written = match expected {
            Some(expected) => {
                self.identity(&path)?.as_ref() == Some(&expected.revision) && self.rename(&draft, &path)?
            }
            None => self.claim(&draft, &path)?,
        };
        self.sync(&[folder.to_owned()]).map(|()| is_written)
    }

    fn remove(&self, files: &[PathBuf]) -> Result<()> {
        files.iter().try_for_each(|file| optional(fs::remove_file(file)).map(drop).on("remove", file.display()))
    }

    fn remove_folder(&self, folder: &Path) -> Result<()> {
        // Renamed first, because another writer may still be adding files.
        let doomed = folder.with_added_extension("gone");
        let removed = fs::rename(folder, &doomed).and_then(|()| fs::remove_dir_all(&doomed));
        optional(removed).map(drop).on("remove", folder.display())
    }

    fn open_files(&self) -> usize {
        32
    }

    fn create_folders(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        disk::create_folders(folder)
    }

    fn reserve(&self, folder: &Path) -> Result<()> {
        disk::create_folders(folder).map(drop)
    }

    fn remove_empty(&self, folders: &[PathBuf]) {
        disk::remove_empty(folders);
    }

    /// The paths must be on one file system.
    fn sync(&self, paths: &[PathBuf]) -> Result<()> {
        let paths: BTreeSet<&PathBuf> = paths.iter().collect();
        #[cfg(target_os = "linux")]
        if let Some(first) = paths.first().filter(|_| paths.len() > 64) {
            return File::open(first).and_then(|file| Ok(rustix::fs::syncfs(file)?)).on("write", first.display());
        }
        let sync = |path: &PathBuf| {
            match optional(File::options().read(true).write(cfg!(windows)).open(path).and_then(|file| file.sync_all()))
            {
                // Windows and some network file systems cannot sync a folder.
                Err(cause) if path.is_dir() && cause.kind() != ErrorKind::StorageFull => Ok(()),
                outcome => outcome.map(drop).on("write", path.display()),
            }
        };
        paths.into_iter().try_for_each(sync)
    }

    fn lock(&self, folder: &Path) -> Option<Lock> {
        File::open(folder).ok().filter(|folder| folder.lock().is_ok())
    }
}

struct LocalFile {
    path: PathBuf,
    stat: Stat,
}

impl Stored for LocalFile {
    fn size(&self) -> u64 {
        self.stat.size
    }

    fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        let mut file = File::open(&self.path)?;
        if stat(&file.metadata()?).revision != self.stat.revision {
            return Err(io::Error::other(super::CHANGED));
        }
        file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(file.take(self.stat.size.saturating_sub(offset))))
    }
}

/// A new file that the system is asked to write out as it grows, so that little is left for the final sync.
struct Growing {
    file: File,
    written: u64,
    handed_over: u64,
}

impl Write for Growing {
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
