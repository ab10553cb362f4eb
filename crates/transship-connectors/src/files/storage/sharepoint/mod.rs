//! SharePoint and OneDrive libraries, through Microsoft Graph. Folders are real, names ignore case, and there are no locks.

mod address;
mod download;
mod graph;
mod upload;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use transship_core::{Error, Result, Spool, Spooled, Spools, parallel};
use transship_formats::Stored;

use self::download::Download;
use self::graph::Graph;
use self::upload::{Condition, Upload};
use super::{Entry, FileSystem, Location, NewFile, Stat, Storage};
use crate::files::disk::OnPath;
use crate::http::client::Client;
use crate::{Connection, Context};

/// SharePoint throttles a caller that asks for much at once.
const AT_ONCE: usize = 4;

pub struct Drive {
    /// Such as `sharepoint://acme.sharepoint.com/sites/hr/Documents`.
    root: String,
    api: Connection,
    graph: Graph,
    stranger: Mutex<Option<Arc<Client>>>,
    spools: Spools,
    /// The one that downloads go to, and how much it has been given.
    spool: Mutex<Option<(Arc<dyn Spool>, u64)>>,
}

pub struct SharePoint;

impl FileSystem for SharePoint {
    fn accepts(&self, url: &str) -> bool {
        address::accepts(url)
    }

    fn is_folder(&self, connection: &Connection) -> Result<bool> {
        let url = connection.url.expose();
        let path = address::parse(url)?.path;
        Client::new(&graph::api(connection)?, None).map(|_| path.is_empty() || url.ends_with('/'))
    }

    fn connect(&self, connection: &Connection, context: &Context) -> Result<Location> {
        let (address::Address { root, library, path }, api) =
            (address::parse(connection.url.expose())?, graph::api(connection)?);
        let graph = Graph::new(Client::new(&api, context.memory())?, &library)?;
        let spools = context.spools.clone();
        let drive = Drive { root, api, graph, stranger: Mutex::default(), spools, spool: Mutex::default() };
        Ok(Location { storage: Arc::new(Arc::new(drive)), path: path.into() })
    }
}

impl Drive {
    fn shown(&self, path: &Path) -> String {
        format!("{}/{}", self.root, graph::text(path, str::to_owned))
    }
}

impl Storage for Arc<Drive> {
    fn show(&self, path: &Path) -> String {
        self.shown(path)
    }

    fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        Ok(self.graph.item(path)?.and_then(|item| item.stat()))
    }

    fn children(&self, folder: &Path) -> Result<Vec<Entry>> {
        let mut items = self.graph.list(self.graph.at(folder, "/children")?)?.unwrap_or_default();
        items.retain(|item| item.package.is_none());
        match items.iter().any(|item| ["", ".", ".."].contains(&item.name.as_str()) || item.name.contains('/')) {
            true => Err(Error::system(format!("{} lists something that has no proper name", self.shown(folder)))),
            false => Ok(items.iter().map(|item| (item.name.clone().into(), item.stat())).collect()),
        }
    }

    fn open(&self, path: &Path, stat: &Stat) -> Arc<dyn Stored> {
        Arc::new(Download {
            drive: self.clone(),
            path: path.to_owned(),
            stat: stat.clone(),
            fetched: Default::default(),
        })
    }

    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let Some(bytes) = self.stat(path)?.map_or(Ok(None), |stat| self.download(&stat))? else { return Ok(None) };
        let mut whole = Vec::new();
        io::copy(&mut Arc::new(bytes).reader(0), &mut whole).map(|_| Some(whole)).on("read", self.shown(path))
    }

    fn create(&self, path: &Path, _: Option<&Path>) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(Upload { drive: self.clone(), path: path.to_owned(), bytes: Spooled::new((self.spools)()) }))
    }

    fn identity(&self, path: &Path) -> Result<Option<String>> {
        Ok(self.graph.item(path)?.map(|item| format!("{} {}", item.id, item.c_tag)))
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<bool> {
        self.graph.shift(from, to, true)
    }

    fn claim(&self, from: &Path, to: &Path) -> Result<bool> {
        self.graph.shift(from, to, false)
    }

    fn replace(&self, path: &Path, bytes: &[u8], expected: Option<&Stat>) -> Result<bool> {
        self.upload(path, &Bytes::copy_from_slice(bytes), expected.map_or(Condition::Missing, Condition::Still))
    }

    fn remove(&self, files: &[PathBuf]) -> Result<()> {
        parallel::map(files, AT_ONCE, |file| self.graph.delete(file)).map(drop)
    }

    fn remove_folder(&self, folder: &Path) -> Result<()> {
        self.graph.delete(folder)
    }

    fn width(&self) -> usize {
        AT_ONCE
    }

    fn open_files(&self) -> usize {
        32
    }

    fn ignores_case(&self) -> bool {
        true
    }
}
