//! A place that files arrive in: which are there, which are still being written, and moving them away.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use transship_core::{Error, Result, id};

use super::disk::{self, OnPath};
use super::listing::{self, is_visible};
use super::{Location, Stat};
use crate::fault::{self, Point};
use crate::{Connection, Context};

/// What programs end a file's name with until it is complete.
const TEMPORARY_ENDS: [&str; 9] =
    [".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download", ".swp", "~"];

pub struct Inbox {
    /// Where the files' relative paths start.
    base: Location,
    /// A glob, or the name of the only file.
    pattern: Option<glob::Pattern>,
    is_local: bool,
}

pub struct Arrived {
    /// As messages show it.
    pub name: String,
    relative: PathBuf,
    pub stat: Stat,
}

impl Arrived {
    pub fn has_temporary_name(&self) -> bool {
        let name = super::file_name(&self.relative).to_lowercase();
        name.starts_with("~$") || TEMPORARY_ENDS.iter().any(|end| name.ends_with(end))
    }
}

/// With links followed as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or(path.to_owned());
    let real = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(real).unwrap_or(path.clone())
}

/// The files that any process in sight has open for writing. Only Linux tells.
fn open_for_writing() -> HashSet<PathBuf> {
    let entries = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let descriptors = entries("/proc".into()).flat_map(|process| entries(process.path().join("fd")));
    // The link itself has the permissions that the file was opened with.
    let writing = descriptors.filter(|link| link.metadata().is_ok_and(|link| !link.permissions().readonly()));
    writing.filter_map(|link| std::fs::read_link(link.path()).ok()).collect()
}

impl Inbox {
    pub fn of(connection: &Connection, context: &Context) -> Result<Self> {
        let (at, is_local) = (super::locate(connection, context)?, super::is_local(connection));
        let is_folder = connection.url.expose().ends_with('/') || (is_local && at.path.is_dir());
        let (base, pattern) = match listing::cut_glob(&at.path) {
            _ if is_folder => (at.clone(), None),
            _ if at.stat()?.is_some() => {
                (at.with_path(at.path.parent().unwrap_or(&at.path)), Some(glob::Pattern::escape(&at.name())))
            }
            (_, pattern) if pattern.as_os_str().is_empty() => (at.clone(), None),
            (base, pattern) => (at.with_path(base), Some(pattern.to_string_lossy().into_owned())),
        };
        let pattern = pattern.map(|pattern| glob::Pattern::new(&pattern)).transpose().map_err(Error::usage)?;
        Ok(Self { base, pattern, is_local })
    }

    pub fn list(&self) -> Result<Vec<Arrived>> {
        let Location { storage, path } = &self.base;
        let found = match &self.pattern {
            Some(pattern) => {
                storage.glob(path, pattern)?.into_iter().filter_map(|(path, stat)| Some((path, stat?))).collect()
            }
            None => storage.walk(path, &is_visible)?,
        };
        let arrived =
            |(relative, stat): (PathBuf, Stat)| Arrived { name: self.base.join(&relative).to_string(), relative, stat };
        Ok(found.into_iter().map(arrived).collect())
    }

    /// Keeps the files that no program is known to be writing.
    pub fn keep_closed(&self, files: &mut Vec<Arrived>) {
        if self.is_local && !files.is_empty() {
            let open = open_for_writing();
            files.retain(|file| !open.contains(&real_path(&self.base.path.join(&file.relative))));
        }
    }

    /// A folder to move the files to. Refuses one in which they would be found again.
    pub fn archive(&self, connection: &Connection, context: &Context) -> Result<Archive<'_>> {
        let (folder, is_local) = (super::locate(connection, context)?, super::is_local(connection));
        let place = |at: &Location, is_local| {
            if is_local { real_path(&Path::new(".").join(&at.path)) } else { at.to_string().into() }
        };
        let (own, base) = (place(&folder, is_local), place(&self.base, self.is_local));
        let reaches_below =
            self.pattern.as_ref().is_none_or(|glob| glob.as_str().contains('/') || glob.as_str().contains("**"));
        if own
            .strip_prefix(base)
            .is_ok_and(|below| below.as_os_str().is_empty() || (reaches_below && is_visible(below)))
        {
            return Err(Error::usage(format!(
                "the archive {folder} is within the source, so its files would be read again"
            ))
            .hint("name a folder elsewhere, or start its name with _"));
        }
        Ok(Archive { inbox: self, folder, is_local })
    }
}

pub struct Archive<'a> {
    inbox: &'a Inbox,
    folder: Location,
    is_local: bool,
}

/// Never replaces `to`. The error is of the kind `AlreadyExists` if that is there.
fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    let mut from = tempfile::TempPath::try_from_path(from)?;
    from.disable_cleanup(true);
    from.persist_noclobber(to).map_err(|failure| failure.error)
}

fn bytes(at: &Location, stat: &Stat) -> io::Result<Box<dyn Read + Send>> {
    at.storage.open(&at.path, stat).read_from(0)
}

fn have_same_content((one, stat): (&Location, &Stat), (other, its): (&Location, &Stat)) -> io::Result<bool> {
    if stat.size != its.size {
        return Ok(false);
    }
    let mut sides = [(bytes(one, stat)?, Vec::new()), (bytes(other, its)?, Vec::new())];
    loop {
        for (reader, block) in &mut sides {
            block.clear();
            reader.take(256 << 10).read_to_end(block)?;
        }
        if sides[0].1 != sides[1].1 || sides[0].1.is_empty() {
            return Ok(sides[0].1 == sides[1].1);
        }
    }
}

impl Archive<'_> {
    /// `a.csv`, then `a-2.csv` and so on. `None` if one of these is the same file already, as after a crash.
    fn free_name(&self, file: &Arrived, from: &Location) -> Result<Option<Location>> {
        let (mut to, name) = (self.folder.join(&file.relative), from.name());
        let (stem, ends) = name.split_at(name.find('.').unwrap_or(name.len()));
        let mut number = 1;
        while let Some(stat) = to.stat()? {
            if have_same_content((from, &file.stat), (&to, &stat)).on("read", from)? {
                return Ok(None);
            }
            number += 1;
            to = to.with_path(to.path.with_file_name(format!("{stem}-{number}{ends}")));
        }
        Ok(Some(to))
    }

    /// Leaves a copy that has outlasted a power cut.
    fn copy(&self, file: &Arrived, from: &Location, to: &Location) -> Result<()> {
        let draft = to.with_path(to.path.with_file_name(format!(".transship-{}.draft", id::digest(&file.name))));
        let write = || {
            let mut sink = draft.create(None)?;
            io::copy(&mut bytes(from, &file.stat)?, &mut sink).and_then(|_| sink.finish())
        };
        write().on("write", to)?;
        to.storage.sync(std::slice::from_ref(&draft.path))?;
        if self.is_local {
            rename_new(&draft.path, &to.path).on("write", to)?;
        } else if to.stat()?.is_some() || !to.storage.rename(&draft.path, &to.path)? {
            return Err(Error::superseded(to));
        }
        to.storage.sync(&[to.parent().path])
    }

    /// Moves a file, unless it has changed or gone since it was listed.
    pub fn take(&self, file: &Arrived) -> Result<()> {
        let from = self.inbox.base.join(&file.relative);
        let is_at = |at: &Location| Ok::<_, Error>(at.stat()?.is_some_and(|stat| stat.revision == file.stat.revision));
        if !is_at(&from)? {
            return Ok(());
        }
        if let Some(to) = self.free_name(file, &from)? {
            to.storage.create_folders(disk::parent(&to.path))?;
            // A link would point elsewhere from there.
            let can_rename = self.is_local && self.inbox.is_local && !from.path.is_symlink();
            match can_rename.then(|| rename_new(&from.path, &to.path)) {
                // A new file has taken its name in between.
                Some(Ok(())) if !is_at(&to)? => return rename_new(&to.path, &from.path).on("put back", &to),
                Some(Err(cause)) if cause.kind() == ErrorKind::CrossesDevices => self.copy(file, &from, &to)?,
                Some(moved) => return disk::optional(moved).map(drop).on("archive", &from),
                None => self.copy(file, &from, &to)?,
            }
            fault::pass(Point::FilePublished);
        }
        if is_at(&from)? { from.remove() } else { Ok(()) }
    }
}
