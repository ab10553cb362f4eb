//! S3, Google Cloud Storage and Azure Blob Storage. A folder is a prefix that some key has, and there are no locks.

mod connect;
mod download;
mod request;
mod upload;

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path as Key;
use object_store::{
    Attribute, Attributes, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion,
};
use transship_core::{Error, Result, id};
use transship_formats::Stored;

use self::connect::split;
use self::download::Object;
use self::request::{Reply, optional};
use self::upload::Upload;
use super::{Entry, FileSystem, Location, NewFile, Stat, Storage};
use crate::files::disk::OnPath;
use crate::{Connection, Context};

/// Requests are given minutes, so the first one tells a server that is slow from one that is not there.
const FIRST_ANSWER: Duration = Duration::from_secs(10);
/// The most that S3 copies by itself in one request.
const LARGEST_COPY_BYTES: u64 = 5 << 30;
/// The metadata that holds an object's [`Storage::identity`], since a copy has another ETag.
const IDENTITY: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("transship"));

struct Bucket {
    /// Such as `s3://lake`.
    root: String,
    store: Arc<dyn ObjectStore>,
}

pub struct Buckets;

impl FileSystem for Buckets {
    fn accepts(&self, url: &str) -> bool {
        connect::accepts(url)
    }

    fn is_folder(&self, connection: &Connection) -> Result<bool> {
        split(connection.url.expose()).map(|(_, key)| key.is_empty() || key.ends_with('/'))
    }

    fn connect(&self, connection: &Connection, _: &Context) -> Result<Location> {
        open(connection)
    }
}

fn open(connection: &Connection) -> Result<Location> {
    let (root, key) = split(connection.url.expose())?;
    let (store, endpoint) = connect::client(root, &crate::hadoop::s3a::completed(connection)?)?;
    let bucket = Bucket { root: root.to_owned(), store };
    let store = bucket.store.clone();
    let answer = request::run(async move {
        let head = async { store.head(&crate::files::folder::PRIVATE.into()).await };
        tokio::time::timeout(FIRST_ANSWER, head).await.map_err(request::failure)?
    });
    if let Some(cause) = answer.err().filter(request::is_unanswered) {
        let (message, hint) = request::explain(&cause);
        // Without keys, it is the machine's own service that did not answer.
        let (at, keys) = endpoint.map_or((String::new(), ", and that keys are set"), |url| (format!(" at {url}"), ""));
        return Err(Error::system(format!("cannot open {root}{at}: {message}")).hint(format!("{hint}{keys}")));
    }
    Ok(Location { storage: Arc::new(bucket), path: key.into() })
}

fn text(path: &Path) -> String {
    let names = path.components().filter(|part| *part != Component::CurDir);
    names.map(|name| name.as_os_str().to_string_lossy()).collect::<Vec<_>>().join("/")
}

/// Unlike `Key::from`, it keeps the `%` of an escaped partition value.
fn key(path: &Path) -> Key {
    Key::parse(text(path)).unwrap_or_else(|_| text(path).into())
}

/// A listing and a HEAD give the time with different precision, and only some services quote the ETag in both.
fn stat(object: &ObjectMeta) -> Stat {
    let tag = object.e_tag.as_deref().unwrap_or_default().trim_matches('"');
    Stat { size: object.size, revision: format!("{} {} {tag}", object.location, object.last_modified.timestamp()) }
}

fn tag_of(stat: &Stat) -> Option<String> {
    stat.revision.rsplit(' ').next().filter(|tag| !tag.is_empty()).map(|tag| format!("\"{tag}\""))
}

/// By their paths from `folder`, and without the empty objects that some programs make to stand for folders.
fn files(folder: &Key, objects: &[ObjectMeta]) -> Vec<(PathBuf, Stat)> {
    let file = |(index, object): (usize, &ObjectMeta)| {
        let relative: PathBuf = object.location.prefix_match(folder)?.map(|name| name.as_ref().to_owned()).collect();
        let has_children = objects.get(index + 1).is_some_and(|next| next.location.prefix_matches(&object.location));
        let is_folder = object.size == 0 && (has_children || relative.extension().is_none());
        (!is_folder).then(|| (relative, stat(object)))
    };
    objects.iter().enumerate().filter_map(file).collect()
}

impl Bucket {
    fn ask<T: Send + 'static, F: Future<Output = Reply<T>> + Send + 'static>(
        &self,
        action: &str,
        path: &Path,
        request: impl FnOnce(Arc<dyn ObjectStore>, Key) -> F,
    ) -> Result<T> {
        request::run(request(self.store.clone(), key(path))).map_err(|cause| {
            let (message, hint) = request::explain(&cause);
            Error::system(format!("cannot {action} {}: {message}", self.show(path))).hint(hint)
        })
    }

    fn list(&self, folder: &Path) -> Result<Vec<ObjectMeta>> {
        self.ask("list", folder, |store, key| async move { store.list(Some(&key)).try_collect().await })
    }

    fn upload(&self, path: &Path, identity: String) -> Box<Upload> {
        Box::new(Upload::new(self.store.clone(), key(path), Attributes::from_iter([(IDENTITY, identity)])))
    }

    fn copy(&self, from: &Path, to: &Path) -> Result<bool> {
        let source = key(from);
        let copied = self.ask("write", to, |store, key| async move { optional(store.copy(&source, &key).await) });
        if copied.is_ok() || self.stat(from)?.is_some_and(|stat| stat.size <= LARGEST_COPY_BYTES) {
            return copied.map(|copied| copied.is_some());
        }
        let Some((stat, identity)) = self.stat(from)?.zip(self.identity(from)?) else { return Ok(false) };
        let mut upload = self.upload(to, identity);
        let passed = self.open(from, &stat).read_from(0).and_then(|mut bytes| io::copy(&mut bytes, &mut upload));
        passed.and_then(|_| upload.finish()).map(|()| true).on("write", self.show(to))
    }

    fn remove_keys(&self, shown: &Path, keys: Vec<Key>) -> Result<()> {
        self.ask("remove", shown, |store, _| async move {
            let removals = store.delete_stream(stream::iter(keys).map(Ok).boxed());
            removals.map(optional).try_for_each(|_| async { Ok(()) }).await
        })
    }
}

impl Storage for Bucket {
    fn show(&self, path: &Path) -> String {
        format!("{}/{}", self.root, text(path))
    }

    fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        Ok(self.ask("read", path, |store, key| async move { optional(store.head(&key).await) })?.as_ref().map(stat))
    }

    fn children(&self, folder: &Path) -> Result<Vec<Entry>> {
        let found =
            self.ask("list", folder, |store, key| async move { store.list_with_delimiter(Some(&key)).await })?;
        let folders = found.common_prefixes.iter().filter_map(|prefix| Some((prefix.filename()?.into(), None)));
        Ok(files(&key(folder), &found.objects)
            .into_iter()
            .map(|(name, stat)| (name, Some(stat)))
            .chain(folders)
            .collect())
    }

    fn walk(&self, folder: &Path, admits: &dyn Fn(&Path) -> bool) -> Result<Vec<(PathBuf, Stat)>> {
        let mut found = files(&key(folder), &self.list(folder)?);
        found.retain(|(path, _)| path.iter().all(|name| admits(name.as_ref())));
        Ok(found)
    }

    fn open(&self, path: &Path, stat: &Stat) -> Arc<dyn Stored> {
        Arc::new(Object::open(self.store.clone(), key(path), stat))
    }

    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let bytes = self.ask("read", path, |store, key| async move {
            optional(async { store.get(&key).await?.bytes().await }.await)
        })?;
        Ok(bytes.map(Vec::from))
    }

    fn create(&self, path: &Path, _: Option<&Path>) -> io::Result<Box<dyn NewFile>> {
        Ok(self.upload(path, id::random().map_err(io::Error::other)?))
    }

    fn identity(&self, path: &Path) -> Result<Option<String>> {
        let head = GetOptions { head: true, ..GetOptions::default() };
        let found = self.ask("read", path, |store, key| async move { optional(store.get_opts(&key, head).await) })?;
        Ok(found.and_then(|found| Some(found.attributes.get(&IDENTITY)?.to_string())))
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<bool> {
        let is_copied = self.copy(from, to)?;
        self.remove(&[from.to_owned()]).map(|()| is_copied)
    }

    fn claim(&self, from: &Path, to: &Path) -> Result<bool> {
        let Some(bytes) = self.read(from)? else { return Ok(false) };
        // A refusal may come from our own first try, whose reply was lost, or from a rival's that then failed.
        for _ in 0..5 {
            let payload = bytes.clone().into();
            let is_created = self.ask("write", to, |store, key| async move {
                match store.put_opts(&key, payload, PutMode::Create.into()).await {
                    Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                    reply => reply.map(|_| true),
                }
            })?;
            if is_created {
                return Ok(true);
            }
            if let Some(found) = self.read(to)? {
                return Ok(found == bytes);
            }
        }
        Err(Error::system(format!("cannot write {}: the server keeps reporting a conflict", self.show(to))))
    }

    fn replace(&self, path: &Path, bytes: &[u8], expected: Option<&Stat>) -> Result<bool> {
        let (payload, expected) = (bytes.to_vec().into(), expected.map(|stat| stat.revision.clone()));
        self.ask("write", path, |store, key| async move {
            let found = optional(store.head(&key).await)?;
            if found.as_ref().map(|found| stat(found).revision) != expected {
                return Ok(false);
            }
            let update = |ObjectMeta { e_tag, version, .. }| PutMode::Update(UpdateVersion { e_tag, version });
            match store.put_opts(&key, payload, found.map_or(PutMode::Create, update).into()).await {
                Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => Ok(false),
                reply => reply.map(|_| true),
            }
        })
    }

    fn remove(&self, files: &[PathBuf]) -> Result<()> {
        files.first().map_or(Ok(()), |first| self.remove_keys(first, files.iter().map(|file| key(file)).collect()))
    }

    fn remove_folder(&self, folder: &Path) -> Result<()> {
        self.remove_keys(folder, self.list(folder)?.into_iter().map(|object| object.location).collect())
    }

    fn width(&self) -> usize {
        16
    }

    /// Each holds a few parts in memory.
    fn open_files(&self) -> usize {
        2
    }
}
