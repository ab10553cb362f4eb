//! Zip archives: their members, checked before any is read, and unpacked only while they are.

mod member;

use std::io::{self, Read};
use std::sync::Arc;

use transship_core::{Error, Place, Result};
use zip::{CompressionMethod, ZipArchive};

use self::member::{Method, Packed, Unpacked};
use crate::blocks::Blocks;
use crate::{FileName, Stored, Syntax};

const MOST_MEMBERS: usize = 200_000;
/// The fixed part of the header before each member's bytes.
const HEADER_BYTES: u64 = 30;

pub struct Member {
    /// Its folders and its name.
    pub path: Vec<String>,
    pub checksum: u32,
    pub bytes: Arc<dyn Stored>,
}

/// Bytes that cannot be read. The error stops only a copy that needs them.
pub struct Refused(pub Error);

impl Stored for Refused {
    fn size(&self) -> u64 {
        1
    }

    fn read_from(&self, _offset: u64) -> io::Result<Box<dyn Read + Send>> {
        Err(io::Error::other(self.0.clone()))
    }
}

/// The name without `.zip`, if it ends so.
pub fn stem(name: &str) -> Option<&str> {
    name.rsplit_once('.').filter(|(_, extension)| extension.eq_ignore_ascii_case("zip")).map(|(stem, _)| stem)
}

pub(crate) fn is_bomb(size: u64, packed: u64) -> bool {
    size > 256 << 20 && size / 200 > packed
}

/// What is compressed already hardly shrinks, unless it is a bomb's inner layer.
fn is_inner_layer(name: &str, size: u64, packed: u64) -> bool {
    let own = FileName::parse(name);
    (own.compression.is_some() || own.syntax == Some(Syntax::Xlsx)) && size > 256 << 10 && size / 20 > packed
}

fn bomb(why: String) -> Error {
    Error::data(format!("the archive is refused as a zip bomb: {why}"))
        .hint("if it is sound, unpack it and read its files")
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::data(format!("the file is cut short, damaged or not a zip archive: {cause}"))
        .hint("fetch or export it again")
}

/// Refuses a path that would lead out of a folder in which it was unpacked.
fn path_of(name: &str) -> Result<Vec<String>> {
    let path = name.split(['/', '\\']).filter(|part| !matches!(*part, "" | "."));
    let is_absolute = matches!(name.as_bytes(), [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..]);
    if is_absolute || path.clone().any(|part| part == "..") || name.contains('\0') {
        return Err(Error::data(format!("the archive is refused: the path {name:?} leaves it"))
            .hint("ask for an archive whose paths are all relative, and have no `..`"));
    }
    Ok(path.map(str::to_owned).collect())
}

/// The files of an archive, in the order of their paths. Links are left out.
pub fn members(name: &str, bytes: &Arc<dyn Stored>) -> Result<Vec<Member>> {
    let blocks = Blocks::new(name, bytes.clone());
    let zip = ZipArchive::new(blocks.clone()).map_err(|cause| blocks.failure().unwrap_or_else(|| damaged(cause)));
    zip.and_then(|zip| list(&zip, name, bytes)).map_err(|error| error.at(Place::source(name)))
}

fn list(zip: &ZipArchive<Blocks>, name: &str, bytes: &Arc<dyn Stored>) -> Result<Vec<Member>> {
    if zip.len() > MOST_MEMBERS {
        return Err(Error::data(format!("the archive has more than {MOST_MEMBERS} members, which is the limit")));
    }
    let (mut members, mut extents, mut total) = (Vec::new(), Vec::new(), 0_u64);
    for index in 0..zip.len() {
        let entry = zip.by_index_data(index).map_err(damaged)?;
        let written = entry.name().map_err(damaged)?;
        let (path, start, size, length) =
            (path_of(&written)?, entry.header_start(), entry.size(), entry.compressed_size());
        extents.push((start, start.saturating_add(HEADER_BYTES).saturating_add(length)));
        total = total.saturating_add(size);
        if is_bomb(size, length) || is_inner_layer(&written, size, length) {
            return Err(bomb(format!("{length} bytes of {written:?} unpack to {size}")));
        }
        if entry.is_dir() || entry.is_symlink() || path.is_empty() {
            continue;
        }
        let shown = format!("{name}/{}", path.join("/"));
        let method = match entry.compression() {
            _ if entry.encrypted() => Err(Error::data("the file is encrypted in its archive")
                .hint("unpack it with its password, or ask for an archive without one")),
            _ if stem(&written).is_some() => Err(Error::data("an archive within an archive is not read")
                .hint("unpack the outer one, or name the files to read, as in export.zip/*.csv")),
            CompressionMethod::STORE => Ok(Method::Stored),
            CompressionMethod::DEFLATE => Ok(Method::Deflate),
            CompressionMethod::ZSTD => Ok(Method::Zstd),
            _ => Err(Error::data("the file is compressed in its archive with another method than deflate or zstd")
                .hint("unpack it, or make the archive again with deflate")),
        };
        let (checksum, archive) = (entry.crc32(), bytes.clone());
        let bytes: Arc<dyn Stored> = match method {
            Ok(method) => Arc::new(Unpacked::new(Packed { shown, archive, start, length, method, size, checksum })),
            Err(error) => Arc::new(Refused(error.at(Place::source(shown)))),
        };
        members.push(Member { path, checksum, bytes });
    }
    extents.sort_unstable();
    if extents.windows(2).any(|pair| pair[0].1 > pair[1].0) {
        return Err(bomb("its members overlap".to_owned()));
    }
    if is_bomb(total, bytes.size()) {
        return Err(bomb(format!("its {} bytes unpack to {total}", bytes.size())));
    }
    members.sort_by(|a, b| a.path.cmp(&b.path));
    if zip.has_duplicate_names() || members.windows(2).any(|pair| pair[0].path == pair[1].path) {
        return Err(Error::data("two files in the archive have one name").hint("make the archive again"));
    }
    Ok(members)
}
