//! Files, globs and folders, on disk or on a server; pipes; and the store.

mod dataset;
mod disk;
mod earlier;
mod folder;
pub(crate) mod hive;
pub mod inbox;
mod inputs;
mod keys;
mod listing;
mod marker;
mod merge;
mod ordered;
mod partitions;
mod pipe;
mod seal;
mod sheets;
mod single;
mod source;
mod storage;
mod store;
mod taken;
mod versioned;
pub(crate) mod web;
mod writer;

use std::path::Path;

use transship_core::{Destination, Error, Result, Source};
use transship_formats::{FileName, Format, Output, Syntax};

pub use self::disk::{create_folders, parent, remove_empty};
pub(crate) use self::folder::{Contents, Folder};
use self::single::SingleFile;
use self::source::FileSource;
use self::storage::FileSystem;
pub use self::storage::{Location, Stat};
pub use self::store::{Stores, store_name};
pub use self::taken::join_taken;
use crate::{Connection, Connector, Context};

/// Standard input or output.
const PIPE: &str = "-";

pub struct Files;

/// Every file system but the local one.
pub struct Remote;

fn path_of(connection: &Connection) -> &str {
    let url = connection.url.expose();
    url.strip_prefix("file://").unwrap_or(url)
}

fn names_folder(path: &str) -> bool {
    path.ends_with(std::path::is_separator) || Path::new(path).is_dir()
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether it is a path on this machine.
pub fn is_local(connection: &Connection) -> bool {
    let url = connection.url.expose();
    Files.accepts(url) && url != PIPE && store_name(url).is_none()
}

/// Whether it can be read only once.
pub fn is_pipe(connection: &Connection) -> bool {
    path_of(connection) == PIPE || disk::is_stream(path_of(connection).as_ref())
}

/// Refuses a connection that is not for files, without touching it.
pub fn check(connection: &Connection) -> Result<()> {
    let label = crate::find(connection)?.label(connection)?;
    match is_local(connection) || Remote.accepts(connection.url.expose()) {
        true => Ok(()),
        false => {
            Err(Error::usage(format!("{label} cannot hold files"))
                .hint("name a folder, a bucket or a SharePoint library"))
        }
    }
}

/// The file or folder of any file connection.
pub fn locate(connection: &Connection, context: &Context) -> Result<Location> {
    check(connection)?;
    match storage::remote(connection.url.expose()) {
        Some(system) => system.connect(connection, context),
        None => Ok(Location::local(path_of(connection))),
    }
}

/// A file that is on no disk. Its name tells its format.
pub fn in_memory(name: &str, file: bytes::Bytes, context: &Context) -> Result<Box<dyn Source>> {
    let (file, connection) = (std::sync::Arc::new(file), Connection::new(name));
    Ok(Box::new(FileSource::of_bytes(("the file", name.as_ref()), (file, String::new()), &connection, context)?))
}

pub fn missing(path: &Path) -> Error {
    source::missing(&Location::local(path))
}

fn output(format: Format, connection: &Connection) -> Result<Output> {
    let codec = crate::plugin::codec(format, connection)?;
    Output { codec, ..Output::new(format, &connection.csv, connection.parquet)? }.with_xlsx(&connection.xlsx)
}

/// What a destination called `text` is written as: a folder's files or one file.
fn written_as(text: &str, is_folder: bool, connection: &Connection) -> Result<Output> {
    let last = if Remote.accepts(text) { " or .parquet" } else { ", .parquet or .sqlite" };
    let is_path = text.contains(std::path::is_separator) || text.contains('.');
    match FileName::parse(&file_name(text.as_ref())).format(connection.format).filter(|_| is_path) {
        _ if !is_folder && (connection.hive.is_some() || connection.file_size.is_some()) => {
            Err(Error::usage("`hive` and `file_size` are only for a folder").hint(format!("write {text}/")))
        }
        _ if is_folder => output(connection.format.unwrap_or(Syntax::Parquet.into()), connection),
        Some(_) if text.to_lowercase().ends_with(".xlsm") => {
            Err(Error::usage("a workbook with macros can be read, but not written").hint("end the name in .xlsx"))
        }
        Some(format) => output(format, connection),
        None => Err(Error::usage(format!("it is not clear what {text:?} is to be"))
            .hint(format!("for a file, end the name in .csv, .tsv, .jsonl, .json, .xlsx{last}, or add `--format`"))
            .hint(format!("for a folder, write {text}/"))),
    }
}

impl Connector for Files {
    fn accepts(&self, url: &str) -> bool {
        url.starts_with("file://") || !url.contains("://")
    }

    fn sharing(&self, connection: &Connection) -> crate::Sharing {
        crate::Sharing { reads: !is_pipe(connection), stages: names_folder(path_of(connection)) }
    }

    fn source(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Source>> {
        let (text, path) = (path_of(connection), Path::new(path_of(connection)));
        if is_pipe(connection) {
            return Ok(Box::new(FileSource::piped(text, connection, context)?));
        }
        Ok(Box::new(FileSource::at(&Location::local(path), path.is_dir(), connection, context)?))
    }

    fn destination(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Destination>> {
        let (text, path) = (path_of(connection), Path::new(path_of(connection)));
        if is_pipe(connection) {
            let format = FileName::parse(&file_name(path)).format(connection.format).unwrap_or(Syntax::Jsonl.into());
            if text == PIPE && format == Syntax::Singer.into() {
                return Ok(crate::singer::target::on_stdout(connection));
            }
            return Ok(Box::new(pipe::Pipe::new((text != PIPE).then(|| path.to_owned()), output(format, connection)?)));
        }
        let is_folder = names_folder(text);
        let output = written_as(text, is_folder, connection)?;
        if is_folder {
            return crate::hive::folder(Location::local(path), output, connection, context);
        }
        // With links followed, so that a link stays one.
        let real = Location::local(path.canonicalize().unwrap_or(path.to_owned()));
        Ok(Box::new(SingleFile::new(real, text, output, context)))
    }
}

fn file_system(connection: &Connection) -> Result<&'static dyn FileSystem> {
    storage::remote(connection.url.expose()).ok_or_else(|| Error::usage("the URL names no file system"))
}

impl Connector for Remote {
    fn accepts(&self, url: &str) -> bool {
        storage::remote(url).is_some()
    }

    fn label(&self, connection: &Connection) -> Result<String> {
        let system = file_system(connection)?;
        system.is_folder(connection).and_then(|_| system.label(connection))
    }

    fn sharing(&self, connection: &Connection) -> crate::Sharing {
        let is_folder = file_system(connection).and_then(|system| system.is_folder(connection));
        // SharePoint throttles a tenant, and its token may be one that the state renews.
        let is_shared = !connection.url.expose().to_lowercase().starts_with("sharepoint:");
        crate::Sharing { reads: is_shared, stages: is_shared && is_folder.unwrap_or(false) }
    }

    fn source(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Source>> {
        let (location, is_folder) = (locate(connection, context)?, file_system(connection)?.is_folder(connection)?);
        Ok(Box::new(FileSource::at(&location, is_folder, connection, context)?))
    }

    fn destination(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Destination>> {
        // A setting of the metastore is refused before any server is asked.
        crate::hadoop::check(connection)?;
        let (label, is_folder) = (self.label(connection)?, file_system(connection)?.is_folder(connection)?);
        let (output, location) = (written_as(&label, is_folder, connection)?, locate(connection, context)?);
        Ok(match is_folder {
            true => crate::hive::folder(location, output, connection, context)?,
            false => Box::new(SingleFile::new(location, &label, output, context)),
        })
    }
}
