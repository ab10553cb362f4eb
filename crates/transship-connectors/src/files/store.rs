//! `store.NAME`: a folder of streams in encrypted Parquet, among a project's working files.

use std::path::Path;

use transship_core::{Destination, Error, Notice, Result, Source, names};
use transship_formats::{FileName, Format, Output, Syntax};

use super::folder::Folder;
use super::seal::Seal;
use super::source::{self, FileSource};
use super::storage::Location;
use crate::{Connection, Connector, Context};

pub struct Stores;

/// The NAME of `store.NAME`.
pub fn store_name(url: &str) -> Option<&str> {
    let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    url.strip_prefix("store.").filter(is_name)
}

/// The warning for a store whose name looks like a file's.
pub fn not_a_file(name: &str) -> Option<Notice> {
    let warning =
        format!("store.{name} is in the project's store, and is not a file; for a file, write ./store.{name}");
    name.parse::<Format>().is_ok().then(|| Notice::warning(warning))
}

fn locate(connection: &Connection, context: &Context) -> Result<Option<(Location, Seal)>> {
    let url = connection.url.expose();
    let (Some(store), Some(name)) = (&context.store, store_name(url)) else { return Ok(None) };
    if connection.format.is_some_and(|format| format != Syntax::Parquet.into()) {
        return Err(Error::usage(format!("{url} is always encrypted Parquet"))
            .hint(format!("leave `format` out; for a file of that name, write ./{url}")));
    }
    Ok(Some((Location::local(store.folder.join(name)), Seal::new(store).within(name))))
}

/// Outside a project, `store.csv` can only be a file.
fn as_file(connection: &Connection) -> Result<(&'static dyn Connector, Connection)> {
    let url = connection.url.expose();
    let file = Connection { url: format!("./{url}").into(), ..connection.clone() };
    let is_database = crate::sqlite::Sqlite.accepts(file.url.expose());
    if is_database || FileName::parse(url).format(connection.format).is_some() || Path::new(url).exists() {
        return Ok((crate::find(&file)?, file));
    }
    Err(Error::usage(format!("{url} is in a project's store, and there is no project here"))
        .hint("run this beside a transship.yaml, or name its folder with `--project`"))
}

impl Connector for Stores {
    fn accepts(&self, url: &str) -> bool {
        store_name(url).is_some()
    }

    fn sharing(&self, _: &Connection) -> crate::Sharing {
        crate::Sharing { reads: true, stages: true }
    }

    fn source(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Source>> {
        let Some((root, seal)) = locate(connection, context)? else {
            return as_file(connection).and_then(|(connector, file)| connector.source(&file, context));
        };
        let mut found = source::in_folder(&root, root.children()?, Some(&seal), None)?;
        // A stream that was committed without rows or columns has no file.
        found.retain(|(_, listing)| !listing.files.is_empty() || listing.manifest.number > 0);
        if found.is_empty() {
            let url = connection.url.expose();
            let error = Error::absent(format!("nothing has been written to {url} yet"));
            let others = root.parent().names("")?.into_iter().filter(|name| *name != root.name());
            let others: Vec<String> = others.map(|name| format!("store.{name}")).collect();
            let hints = [
                Some("run the step that writes to it first, in this environment".to_owned()),
                (!others.is_empty()).then(|| format!("the store has {}", names::listed(&others))),
                FileName::parse(url).syntax.map(|_| format!("for the file of that name, write ./{url}")),
            ];
            return Err(hints.into_iter().flatten().fold(error, Error::hint));
        }
        Ok(Box::new(FileSource::new(found, connection, context.threads)?))
    }

    fn destination(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Destination>> {
        let Some((root, seal)) = locate(connection, context)? else {
            return as_file(connection).and_then(|(connector, file)| connector.destination(&file, context));
        };
        let output = Output::new(Syntax::Parquet.into(), &connection.csv, connection.parquet)?;
        Ok(Box::new(Folder::new(root, Some(seal), output, context)))
    }
}
