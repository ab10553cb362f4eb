//! Where files come from: the web, or a folder that no row can lead out of.

use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use reqwest::Url;
use transship_connectors::files::Location;
use transship_connectors::http::client::{Failure, Outcome, Reply};
use transship_connectors::http::fetch::{Fetcher, last_name};
use transship_core::{Error, Result};
use transship_formats::Stored;

use super::depot::Kept;
use super::naming;

const BLOCK_BYTES: usize = 256 << 10;
const SNIFFED_BYTES: usize = 512;

pub enum Origin {
    Web(Box<Fetcher>),
    Folder(Folder),
}

pub struct Folder {
    pub location: Location,
    /// Of a local one, with its links followed.
    pub real: Option<PathBuf>,
}

#[derive(Clone, PartialEq)]
pub enum Link {
    Url(Url),
    /// From the folder, with slashes.
    Path(String),
}

/// A file that is about to be read.
pub struct Incoming<'a> {
    pub name: String,
    pub media_type: String,
    pub size: Option<u64>,
    /// Changes when the file does. It is empty if a server does not say.
    pub revision: String,
    /// The next of its bytes, and none at its end.
    pub block: &'a mut dyn FnMut() -> Outcome<Vec<u8>>,
}

fn leaves_folder() -> Error {
    Error::data("the path leads out of the folder that `from` names")
}

impl Folder {
    /// A whole path is taken too, if it starts with the folder's.
    fn relative(&self, text: &str) -> Result<String> {
        let text = text.replace('\\', "/");
        let mut roots = self.real.iter().cloned().chain([self.location.to_string().into()]);
        let is_whole = text.starts_with('/') || text.contains("://");
        let within = roots.find_map(|root| Path::new(&text).strip_prefix(root).ok().filter(|_| is_whole));
        let name = |part| match part {
            Component::Normal(name) if !text.contains('\0') && (within.is_some() || !is_whole) => {
                Ok(name.to_string_lossy())
            }
            _ => Err(leaves_folder()),
        };
        let parts = within.unwrap_or(Path::new(&text)).components().filter(|part| *part != Component::CurDir);
        Ok(parts.map(name).collect::<Result<Vec<_>>>()?.join("/"))
    }

    /// The file, and its revision.
    fn find(&self, path: &str) -> Result<(Arc<dyn Stored>, String)> {
        let (file, absent) =
            (self.location.join(path), || Error::data(format!("{} has no file {path:?}", self.location)));
        let stat = file.stat()?.ok_or_else(absent)?;
        if let Some(root) = &self.real {
            let real = file.path.canonicalize().ok().filter(|real| real.is_file()).ok_or_else(absent)?;
            real.starts_with(root).then_some(()).ok_or_else(leaves_folder)?;
        }
        Ok((file.storage.open(&file.path, &stat), stat.revision))
    }

    fn open<T>(&self, path: &str, name: Option<String>, take: impl Fn(Incoming) -> Outcome<T>) -> Outcome<T> {
        let (file, revision) = self.find(path)?;
        let failed = |cause| Failure::Final(Error::io("read", self.location.join(path), cause));
        let (mut reader, mut left) = (file.read_from(0).map_err(failed)?, file.size());
        let mut block = || {
            let mut block = vec![0; left.min(BLOCK_BYTES as u64) as usize];
            left -= block.len() as u64;
            reader.read_exact(&mut block).map(|()| block).map_err(failed)
        };
        let own = naming::base(path).unwrap_or_default();
        let name = name.unwrap_or(own.clone());
        let media_type = naming::media_type(None, &naming::with_extension(&name).unwrap_or(own));
        take(Incoming { name, media_type, size: Some(file.size()), revision, block: &mut block })
    }
}

/// What the server calls the body. Many scripts label whatever they send as HTML.
fn label<'a>(reply: &'a Reply, head: &[u8]) -> Option<&'a str> {
    let is_document = head.starts_with(b"%PDF") || head.iter().take(SNIFFED_BYTES).any(|byte| *byte < b'\t');
    reply.header("content-type").filter(|own| !(is_document && naming::media_type(Some(own), "").ends_with("/html")))
}

/// What a reply that offers no file is, if it is not what the link stands for. Documents of some kinds may well be
/// written in HTML, so only the label counts for those.
fn stand_in(reply: &Reply, name: Option<&String>, head: &[u8]) -> Option<&'static str> {
    let named = naming::media_type(None, name.map_or("", String::as_str));
    let is_binary = ["/pdf", "/zip", "image/", "openxml"].iter().any(|part| named.contains(part));
    let labelled = naming::media_type(label(reply, head), "");
    if (labelled.ends_with("/html") && !named.ends_with("/html")) || (is_binary && reply.is_page(head)) {
        return Some("an HTML page in place of the file; it may be a login page");
    }
    (is_binary && labelled.ends_with("json") && head.trim_ascii_start().starts_with(b"{"))
        .then_some("JSON in place of the file")
}

fn receive<T>(url: &Url, name: Option<String>, mut reply: Reply, take: impl Fn(Incoming) -> Outcome<T>) -> Outcome<T> {
    let (offered, head) = (reply.file_name().and_then(|name| naming::base(&name)), reply.block(BLOCK_BYTES)?);
    let name = name.or(offered.clone()).or_else(|| naming::with_extension(&last_name(url)));
    if let Some(what) = stand_in(&reply, name.as_ref(), &head).filter(|_| offered.is_none()) {
        return Err(Error::data(format!("{} answered with {what}", reply.label)).into());
    }
    let (name, stated) = (name.or_else(|| naming::with_extension(&last_name(&reply.url))), label(&reply, &head));
    let revision = reply.header("etag").or(reply.header("last-modified")).unwrap_or_default().to_owned();
    let name = name.unwrap_or_else(|| naming::made_up(naming::base(&last_name(url)), &naming::media_type(stated, "")));
    let (media_type, size) =
        (naming::media_type(stated, &name), reply.header("content-length").and_then(|own| own.parse().ok()));
    let mut head = Some(head);
    let block = &mut || head.take().map_or_else(|| reply.block(BLOCK_BYTES), Ok);
    take(Incoming { name, media_type, size, revision, block })
}

impl Origin {
    pub fn link(&self, text: &str, is_from_row: bool) -> Result<Link> {
        match self {
            Self::Web(fetcher) => fetcher.address(text.trim(), is_from_row).map(Link::Url),
            Self::Folder(folder) => folder.relative(text).map(Link::Path),
        }
    }

    /// How many files to read at once.
    pub fn width(&self) -> usize {
        match self {
            Self::Web(fetcher) => fetcher.concurrency(),
            Self::Folder(_) => 16,
        }
    }

    /// Whether what was kept is still the file. One that has left its folder has not changed, and a server is asked
    /// only when the `row` has.
    pub fn is_current(&self, link: &Link, kept: &Kept, row: &str) -> bool {
        match (self, link) {
            (Self::Folder(folder), Link::Path(path)) => folder.find(path).map_or(true, |(_, own)| own == kept.revision),
            _ => kept.revision.is_empty() || kept.row == row,
        }
    }

    /// Hands `take` the file, and again after a failure that may pass. `name` is what the row calls it.
    pub fn open<T>(&self, link: &Link, name: Option<&String>, take: impl Fn(Incoming) -> Outcome<T>) -> Outcome<T> {
        match (self, link) {
            (Self::Web(fetcher), Link::Url(url)) => {
                fetcher.download(url, |reply| receive(url, name.cloned(), reply, &take))
            }
            (Self::Folder(folder), Link::Path(path)) => folder.open(path, name.cloned(), take),
            _ => Err(Error::system("the link is of another kind than its origin").into()),
        }
    }
}
