//! Files, globs, folders and pipes.

mod dataset;
mod disk;
mod earlier;
mod folder;
mod hive;
mod keys;
mod listing;
mod marker;
mod merge;
mod ordered;
mod pipe;
mod single;
mod source;

use std::path::Path;

use transship_core::{Destination, Error, Result, Source};
use transship_formats::{FileName, Format, Output, Syntax};

pub use self::disk::{create_folders, parent, remove_empty};
pub use self::source::missing;
use crate::{Connection, Connector, Context};

/// Standard input or output.
const PIPE: &str = "-";

pub struct Files;

fn path_of(connection: &Connection) -> &str {
    let url = connection.url.expose();
    url.strip_prefix("file://").unwrap_or(url)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Connector for Files {
    fn accepts(&self, url: &str) -> bool {
        url.starts_with("file://") || !url.contains("://")
    }

    fn source(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::FileSource::new(path_of(connection), connection, context)?))
    }

    fn destination(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Destination>> {
        let text = path_of(connection);
        let (path, name) = (Path::new(text), file_name(Path::new(text)));
        let (named, stated) = (FileName::parse(&name), connection.format);
        let output = |format: Format| Output::new(format, &connection.csv, connection.parquet);
        if text == PIPE || disk::is_stream(path) {
            let format = named.format(stated).unwrap_or(Syntax::Jsonl.into());
            return Ok(Box::new(pipe::Pipe::new((text != PIPE).then(|| path.to_owned()), output(format)?)));
        }
        if text.ends_with(std::path::is_separator) || path.is_dir() {
            return Ok(Box::new(folder::Folder::new(path, output(stated.unwrap_or(Syntax::Parquet.into()))?, context)));
        }
        let is_path = text.contains(std::path::is_separator) || text.contains('.');
        match named.format(stated).filter(|_| is_path) {
            Some(format) => Ok(Box::new(single::SingleFile::new(path, output(format)?, context))),
            None => Err(Error::usage(format!("it is not clear what {text:?} is to be"))
                .hint("for a file, end the name in .csv, .tsv, .jsonl, .json, .parquet or .sqlite, or add `--format`")
                .hint(format!("for a folder, write {text}/"))),
        }
    }
}
