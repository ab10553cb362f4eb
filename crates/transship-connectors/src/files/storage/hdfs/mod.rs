//! HDFS, with no Java. A rename is one step there, and can refuse a name that is taken. There are no locks.

mod download;
mod protection;
mod request;
mod upload;

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use hdfs_native::acl::FsAction;
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, ClientBuilder, HdfsError};
use transship_core::{Error, Result, id};
use transship_formats::Stored;

use self::download::Download;
use self::protection::Protection;
use self::request::{Reply, Tries, optional, repeated};
use self::upload::Upload;
use super::{Entry, FileSystem, Location, NewFile, Stat, Storage};
use crate::files::disk::{self, OnPath};
use crate::hadoop::cluster::{self, Cluster};
use crate::hadoop::{Kerberos, Login, Properties, user_name};
use crate::{Connection, Context};

const AT_ONCE: usize = 16;
/// Time to give up on one silent NameNode, and ask another. The client would go on for half an hour.
const FIRST_ANSWER: Duration = Duration::from_secs(150);
/// Before the cluster's umask.
const FILE_MODE: u32 = 0o666;
const FOLDER_MODE: u32 = 0o777;
/// The client reads the usual folder of configuration unless it is given one, and this one holds nothing.
const NO_FOLDER: &str = "/dev/null";

pub struct Hdfs;

struct Namespace {
    /// Such as `hdfs://nameservice`.
    root: String,
    client: Client,
    protection: Arc<Protection>,
}

impl FileSystem for Hdfs {
    fn accepts(&self, url: &str) -> bool {
        cluster::is_hdfs(url)
    }

    fn is_folder(&self, connection: &Connection) -> Result<bool> {
        let path = cluster::split(connection.url.expose())?.1;
        Ok(path.ends_with('/') || (connection.hive.is_some() && Path::new(path).extension().is_none()))
    }

    fn connect(&self, connection: &Connection, _: &Context) -> Result<Location> {
        let (url, properties) = (connection.url.expose(), Properties::of(connection)?);
        let cluster = Cluster::of(url, &properties)?;
        let (root, login) = (
            cluster.root.clone(),
            cluster.uses_kerberos.then(|| Login::new(&connection.kerberos, &properties)).transpose()?,
        );
        let runtime = crate::background::runtime().on("open", &root)?.clone();
        let mut builder = ClientBuilder::new()
            .with_url(&cluster.address)
            .with_config_dir(NO_FOLDER)
            .with_config(cluster.settings.clone())
            .with_io_runtime(runtime);
        if let Some(Login { principal, keytab, cache }) = login.clone() {
            builder = keytab
                .into_iter()
                .fold(builder.with_kerberos_principal(principal), ClientBuilder::with_kerberos_keytab);
            builder = cache.into_iter().fold(builder, ClientBuilder::with_kerberos_cache);
        } else if connection.kerberos == Kerberos::default() {
            builder = builder.with_user(user_name());
        } else {
            return Err(Error::usage(
                "the connection has `kerberos`, but hadoop.security.authentication is not kerberos",
            )
            .hint("name the folder with the cluster's core-site.xml in `hadoop_conf`, or remove `kerberos`"));
        }
        // The key server's client takes the process's provider.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client =
            builder.build().map_err(|cause| Error::usage(format!("the settings of {root} are wrong: {cause}")))?;
        let silent = |_| io::Error::other(format!("no NameNode answered in {} s", FIRST_ANSWER.as_secs()));
        request::run(async { tokio::time::timeout(FIRST_ANSWER, client.get_file_info("/")).await.map_err(silent)? })
            .on("open", &root)?;
        let protection = Arc::new(Protection::new(&cluster, properties, login)?);
        Ok(Location { storage: Arc::new(Namespace { root, client, protection }), path: cluster::split(url)?.1.into() })
    }
}

fn text(path: &Path) -> String {
    let names = path.components().filter(|part| matches!(part, Component::Normal(_)));
    format!("/{}", names.map(|name| name.as_os_str().to_string_lossy()).collect::<Vec<_>>().join("/"))
}

/// A rename changes neither.
fn identity(status: &FileStatus) -> String {
    format!("{}-{}", status.length, status.modification_time)
}

fn stat(status: &FileStatus) -> Stat {
    Stat { size: status.length as u64, revision: format!("{} {}", status.path, identity(status)) }
}

impl Namespace {
    fn ask<T>(&self, action: &str, path: &Path, request: impl Future<Output = Reply<T>>) -> Result<T> {
        request::run(request).on(action, self.show(path))
    }

    fn status(&self, path: &Path) -> io::Result<Option<FileStatus>> {
        request::run(async { optional(self.client.get_file_info(&text(path)).await) })
    }

    fn file(&self, path: &Path) -> Result<Option<FileStatus>> {
        Ok(self.status(path).on("read", self.show(path))?.filter(|status| !status.isdir))
    }

    async fn list(&self, folder: PathBuf) -> Reply<Vec<Entry>> {
        let folder = text(&folder);
        let found = optional(self.client.list_status(&folder, false).await)?.unwrap_or_default();
        let entry =
            |own: &FileStatus| (crate::files::file_name(own.path.as_ref()).into(), (!own.isdir).then(|| stat(own)));
        // A file lists itself.
        Ok(found.iter().filter(|own| own.path != folder).map(entry).collect())
    }

    async fn make(&self, folder: &Path) -> Reply<()> {
        let folder = text(folder);
        repeated(&self.client, || self.client.mkdirs(&folder, FOLDER_MODE, true)).await
    }

    async fn delete(&self, path: &Path, is_recursive: bool) -> Reply<()> {
        let path = text(path);
        repeated(&self.client, || self.client.delete(&path, is_recursive)).await.map(drop)
    }

    async fn identity_of(&self, path: &str) -> Reply<Option<String>> {
        Ok(optional(self.client.get_file_info(path).await)?.as_ref().map(identity))
    }

    /// With `replaces`, it also makes the folder. False only if the file was certainly not moved.
    async fn moved(&self, from: &Path, to: &Path, replaces: bool) -> Reply<bool> {
        let (folder, from, to, mut tries) = (disk::parent(to), text(from), text(to), Tries::default());
        let Some(file) = self.identity_of(&from).await? else { return Ok(false) };
        loop {
            match self.client.rename(&from, &to, replaces).await {
                Ok(()) => return Ok(true),
                Err(HdfsError::FileNotFound(_) | HdfsError::AlreadyExists(_))
                    if self.identity_of(&from).await?.is_none() =>
                {
                    break;
                }
                Err(HdfsError::FileNotFound(_)) if replaces => self.make(folder).await?,
                Err(HdfsError::FileNotFound(_) | HdfsError::AlreadyExists(_)) if !replaces => return Ok(false),
                Err(cause) => tries.after(&self.client, cause).await?,
            }
        }
        // Either an earlier try has moved the file, or another writer has taken it away.
        if tries.is_repeat() && self.identity_of(&to).await? != Some(file) {
            return Err(io::Error::other("the answer to a rename was lost").into());
        }
        Ok(tries.is_repeat())
    }
}

impl Storage for Namespace {
    fn show(&self, path: &Path) -> String {
        format!("{}{}", self.root, text(path))
    }

    fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        Ok(self.file(path)?.as_ref().map(stat))
    }

    fn children(&self, folder: &Path) -> Result<Vec<Entry>> {
        self.ask("list", folder, self.list(folder.to_owned()))
    }

    fn walk(&self, folder: &Path, admits: &dyn Fn(&Path) -> bool) -> Result<Vec<(PathBuf, Stat)>> {
        let (mut files, mut level) = (Vec::new(), vec![PathBuf::new()]);
        while !level.is_empty() {
            let lists = stream::iter(&level).map(|below| self.list(folder.join(below))).buffered(AT_ONCE);
            let lists: Vec<Vec<Entry>> = self.ask("list", folder, lists.try_collect())?;
            for (below, entries) in std::mem::take(&mut level).into_iter().zip(lists) {
                for (name, stat) in entries.into_iter().filter(|(name, _)| admits(name)) {
                    match stat {
                        Some(stat) => files.push((below.join(name), stat)),
                        None => level.push(below.join(name)),
                    }
                }
            }
        }
        Ok(files)
    }

    fn open(&self, path: &Path, stat: &Stat) -> Arc<dyn Stored> {
        Arc::new(Download {
            client: self.client.clone(),
            protection: self.protection.clone(),
            path: text(path),
            stat: stat.clone(),
        })
    }

    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let whole = async { self.client.read(&text(path)).await?.read_bytes(usize::MAX).await };
        Ok(self.ask("read", path, async { optional(whole.await) })?.map(Vec::from))
    }

    fn create(&self, path: &Path, replaces: Option<&Path>) -> io::Result<Box<dyn NewFile>> {
        let earlier = replaces.map(|path| self.status(path)).transpose()?.flatten();
        let mode = earlier.map_or(FILE_MODE, |earlier| u32::from(earlier.permission) & FILE_MODE);
        Ok(Box::new(Upload::new(self.client.clone(), self.protection.clone(), text(path), mode)))
    }

    fn identity(&self, path: &Path) -> Result<Option<String>> {
        Ok(self.file(path)?.as_ref().map(identity))
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<bool> {
        self.ask("write", to, self.moved(from, to, true))
    }

    fn claim(&self, from: &Path, to: &Path) -> Result<bool> {
        self.ask("write", to, self.moved(from, to, false))
    }

    /// HDFS has no conditional rename, so a write between the last look and the rename is not noticed.
    fn replace(&self, path: &Path, bytes: &[u8], expected: Option<&Stat>) -> Result<bool> {
        let draft = path.with_file_name(format!(".transship-{}.draft", id::random()?));
        self.create_folders(disk::parent(path))?;
        let write = |mut file: Box<dyn NewFile>| file.write_all(bytes).and_then(|()| file.finish());
        let place = || match expected {
            Some(expected) if self.stat(path)?.is_none_or(|found| found.revision != expected.revision) => Ok(false),
            _ => self.ask("write", path, self.moved(&draft, path, expected.is_some())),
        };
        let outcome =
            self.create(&draft, Some(path)).and_then(write).on("write", self.show(path)).and_then(|()| place());
        if !matches!(outcome, Ok(true)) {
            let _ = self.remove(&[draft]);
        }
        outcome
    }

    fn remove(&self, files: &[PathBuf]) -> Result<()> {
        let Some(first) = files.first() else { return Ok(()) };
        let removals = stream::iter(files).map(|file| self.delete(file, false)).buffer_unordered(AT_ONCE);
        self.ask("remove", first, removals.try_collect())
    }

    fn remove_folder(&self, folder: &Path) -> Result<()> {
        self.ask("remove", folder, self.delete(folder, true))
    }

    fn width(&self) -> usize {
        AT_ONCE
    }

    /// Each takes a thread on every DataNode of its block, and a whole block of any quota.
    fn open_files(&self) -> usize {
        16
    }

    fn create_folders(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let mut missing = Vec::new();
        for ancestor in folder.ancestors() {
            if self.status(ancestor).on("read", self.show(ancestor))?.is_some() {
                break;
            }
            missing.push(ancestor.to_owned());
        }
        self.ask("create the folder", folder, self.make(folder)).map(|()| missing)
    }

    fn reserve(&self, folder: &Path) -> Result<()> {
        self.ask("write", folder, async {
            match optional(self.client.check_access(&text(folder), FsAction::WriteExecute).await)? {
                Some(()) => Ok(()),
                None => self.make(folder).await,
            }
        })
    }

    fn remove_empty(&self, folders: &[PathBuf]) {
        folders.iter().for_each(|folder| drop(request::run(self.delete(folder, false))));
    }
}
