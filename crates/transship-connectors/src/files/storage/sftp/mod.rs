//! SFTP. Folders are real, a plain rename refuses a name that is taken, and there are no locks.

mod address;
mod session;
mod transfer;
mod trust;

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::{File, FileAttributes, OpenFlags, StatusCode};
use transship_core::{Error, Result, id, parallel};
use transship_formats::Stored;

use self::address::Address;
use self::session::{Session, io_error};
use self::transfer::{Download, Upload};
use super::ranged::Ranged;
use super::{Entry, FileSystem, Location, NewFile, Stat, Storage};
use crate::files::disk::{self, OnPath, optional};
use crate::{Connection, Context, background};

pub struct Sftp;

impl FileSystem for Sftp {
    fn accepts(&self, url: &str) -> bool {
        url.split_once("://").is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("sftp"))
    }

    fn is_folder(&self, connection: &Connection) -> Result<bool> {
        trust::stated(connection)?;
        Ok(Address::parse(connection)?.is_folder)
    }

    fn label(&self, connection: &Connection) -> Result<String> {
        Address::parse(connection).map(|address| address.show(&address.path))
    }

    fn connect(&self, connection: &Connection, _: &Context) -> Result<Location> {
        let address = Address::parse(connection)?;
        let (session, path) = (Arc::new(Session::open(connection, &address)?), address.path.clone());
        Ok(Location { storage: Arc::new(Server { address, session }), path })
    }
}

struct Server {
    address: Address,
    session: Arc<Session>,
}

/// As the server takes it: with slashes, on any system.
fn remote(path: &Path) -> String {
    let text = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    if text.is_empty() { ".".to_owned() } else { text }
}

/// `None` for a folder. The revision does not change when the file is renamed.
fn stat(attributes: &FileAttributes) -> Option<Stat> {
    let (size, written) = (attributes.size.unwrap_or(0), attributes.mtime.unwrap_or(0));
    (!attributes.file_type().is_dir()).then(|| Stat { size, revision: format!("{size}-{written}") })
}

impl Server {
    fn ask<T, F>(&self, path: &Path, request: impl FnOnce(Arc<Session>, String) -> F) -> io::Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, SftpError>> + Send + 'static,
    {
        background::run(request(self.session.clone(), remote(path)))?.map_err(io_error)
    }

    fn attributes(&self, path: &Path) -> io::Result<Option<FileAttributes>> {
        optional(self.ask(path, |session, path| async move { Ok(session.requests.stat(path).await?.attrs) }))
    }

    fn list(&self, folder: &Path) -> Result<Vec<(PathBuf, FileAttributes)>> {
        let listed = self.ask(folder, |session, path| async move {
            let (handle, mut files) = (session.requests.opendir(path).await?.handle.into_bytes(), Vec::<File>::new());
            loop {
                match session.requests.readdir(&handle[..]).await {
                    Ok(more) => files.extend(more.files),
                    Err(SftpError::Status(status)) if status.status_code == StatusCode::Eof => break,
                    Err(cause) => return Err(cause),
                }
            }
            session.requests.close(handle).await.map(|_| files)
        });
        let files = optional(listed).on("list", self.show(folder))?.unwrap_or_default();
        let entry = |file: File| match file.filename.as_str() {
            "." | ".." => None,
            name if !name.is_empty() && !name.contains(['/', std::path::MAIN_SEPARATOR]) => {
                Some(Ok((name.into(), file.attrs)))
            }
            _ => Some(Err(Error::system(format!("{} lists something that has no proper name", self.show(folder))))),
        };
        files.into_iter().filter_map(entry).collect()
    }

    /// Whether a link leads to a folder that it is in.
    fn is_loop(&self, link: &Path) -> io::Result<bool> {
        let real = |path: &Path| {
            let mut found = self.ask(path, |session, path| async move { session.requests.realpath(path).await })?;
            Ok::<_, io::Error>(PathBuf::from(found.files.pop().map(|file| file.filename).unwrap_or_default()))
        };
        Ok(real(disk::parent(link))?.starts_with(real(link)?))
    }

    fn make_folders(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        if folder.as_os_str().is_empty() || self.attributes(folder)?.is_some() {
            return Ok(Vec::new());
        }
        let parents = folder.parent().map_or(Ok(Vec::new()), |parent| self.make_folders(parent))?;
        let made = self
            .ask(folder, |session, path| async move { session.requests.mkdir(path, FileAttributes::empty()).await });
        match made {
            Ok(_) => Ok([vec![folder.to_owned()], parents].concat()),
            // Another writer was first.
            Err(cause) => self.attributes(folder)?.map(|_| parents).ok_or(cause),
        }
    }

    fn shift(&self, from: &Path, to: &Path, replaces: bool) -> io::Result<()> {
        let to = remote(to);
        self.ask(from, |session, from| async move {
            match replaces && session.can_replace {
                true => session.requests.posix_rename(from, to).await.map(drop),
                false => session.requests.rename(from, to).await.map(drop),
            }
        })
    }

    fn remove_empty_folder(&self, folder: &Path) -> bool {
        self.ask(folder, |session, path| async move { session.requests.rmdir(path).await }).is_ok()
    }
}

impl Storage for Server {
    fn show(&self, path: &Path) -> String {
        self.address.show(path)
    }

    fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        Ok(self.attributes(path).on("read", self.show(path))?.as_ref().and_then(stat))
    }

    fn children(&self, folder: &Path) -> Result<Vec<Entry>> {
        let mut children = Vec::new();
        for (name, mut attributes) in self.list(folder)? {
            let path = folder.join(&name);
            if attributes.file_type().is_symlink() {
                // It is an error only to read a broken link.
                attributes = self.attributes(&path).on("read", self.show(&path))?.unwrap_or(attributes);
                if attributes.file_type().is_dir() && self.is_loop(&path).on("read", self.show(&path))? {
                    continue;
                }
            }
            children.push((name, stat(&attributes)));
        }
        Ok(children)
    }

    fn open(&self, path: &Path, stat: &Stat) -> Arc<dyn Stored> {
        Arc::new(Ranged::new(Download { session: self.session.clone(), path: remote(path), stat: stat.clone() }))
    }

    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        // It may be replaced between the two requests.
        let mut outcome = Ok(None);
        for _ in 0..5 {
            let (Some(stat), mut bytes) = (self.stat(path)?, Vec::new()) else { return Ok(None) };
            let read = self.open(path, &stat).read_from(0).and_then(|mut file| file.read_to_end(&mut bytes));
            outcome = optional(read.map(|_| bytes));
            if outcome.is_ok() {
                break;
            }
        }
        outcome.on("read", self.show(path))
    }

    fn create(&self, path: &Path, replaces: Option<&Path>) -> io::Result<Box<dyn NewFile>> {
        let earlier =
            replaces.map(|path| self.attributes(path)).transpose()?.flatten().unwrap_or_else(FileAttributes::empty);
        let attributes =
            FileAttributes { permissions: earlier.permissions.map(|mode| mode & 0o777), ..FileAttributes::empty() };
        let open = || {
            let (flags, attributes) = (OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::TRUNCATE, attributes.clone());
            self.ask(path, |session, path| async move { session.requests.open(path, flags, attributes).await })
        };
        let opened =
            optional(open())?.map_or_else(|| self.make_folders(disk::parent(path)).and_then(|_| open()), Ok)?;
        Ok(Box::new(Upload::new(self.session.clone(), opened.handle.into_bytes(), earlier.mtime)))
    }

    fn identity(&self, path: &Path) -> Result<Option<String>> {
        Ok(self.stat(path)?.map(|stat| stat.revision))
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<bool> {
        let rename = || match self.shift(from, to, true) {
            Err(_) if self.attributes(from)?.is_none() => Ok(false),
            Err(_) => self
                .make_folders(disk::parent(to))
                .and_then(|_| optional(self.shift(from, to, true)))
                .map(|done| done.is_some()),
            Ok(()) => Ok(true),
        };
        rename().on("write", self.show(to)).map_err(|error| match self.session.can_replace {
            true => error,
            false => error.hint("this server may be unable to replace a file in one step: write to a folder"),
        })
    }

    fn claim(&self, from: &Path, to: &Path) -> Result<bool> {
        // Not every server's rename refuses a name that is taken.
        if self.stat(to)?.is_some() {
            return Ok(false);
        }
        match self.shift(from, to, false) {
            Err(cause) if cause.kind() == ErrorKind::NotFound || self.stat(to)?.is_some() => Ok(false),
            outcome => outcome.map(|()| true).on("write", self.show(to)),
        }
    }

    fn replace(&self, path: &Path, bytes: &[u8], expected: Option<&Stat>) -> Result<bool> {
        let draft = disk::parent(path).join(format!(".transship-{}.draft", id::random()?));
        let write = |mut file: Box<dyn NewFile>| file.write_all(bytes).and_then(|()| file.finish());
        let written = self.create(&draft, Some(path)).and_then(write).on("write", self.show(path));
        let placed = written.and_then(|()| match expected {
            Some(expected) => {
                Ok(self.identity(path)?.as_ref() == Some(&expected.revision) && self.rename(&draft, path)?)
            }
            None => self.claim(&draft, path),
        });
        let _ = self.remove(&[draft]);
        placed
    }

    fn remove(&self, files: &[PathBuf]) -> Result<()> {
        let remove = |file: &PathBuf| {
            let removed = self.ask(file, |session, path| async move { session.requests.remove(path).await });
            optional(removed).on("remove", self.show(file))
        };
        parallel::map(files, self.width(), remove).map(drop)
    }

    fn remove_folder(&self, folder: &Path) -> Result<()> {
        let (folders, files): (Vec<_>, Vec<_>) =
            self.list(folder)?.into_iter().partition(|(_, own)| own.file_type().is_dir());
        folders.iter().try_for_each(|(name, _)| self.remove_folder(&folder.join(name)))?;
        self.remove(&files.iter().map(|(name, _)| folder.join(name)).collect::<Vec<_>>())?;
        // It stays if another writer is still adding files, and the next run removes it.
        self.remove_empty_folder(folder);
        Ok(())
    }

    fn width(&self) -> usize {
        8
    }

    fn open_files(&self) -> usize {
        8
    }

    fn create_folders(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        self.make_folders(folder).on("create", self.show(folder))
    }

    fn remove_empty(&self, folders: &[PathBuf]) {
        folders.iter().for_each(|folder| _ = self.remove_empty_folder(folder));
    }
}
