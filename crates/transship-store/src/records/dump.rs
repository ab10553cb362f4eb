//! A stream's records in one file, still sealed: the format's line, each key and value after its length, an empty key,
//! and the salts.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use fjall::Readable;
use transship_core::{Error, Result};

pub(crate) use super::mail::dumped;
use super::salts;
use super::tree::{FORMAT, Tree, check_format, damaged, failed};
use crate::disk;

/// Its name in a backup, within the stream's folder.
pub const FILE: &str = "dump";

pub(super) fn write(tree: &Tree, path: &Path) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 20, File::create(path)?);
    out.write_all(FORMAT)?;
    let mut piece =
        |bytes: &[u8]| out.write_all(&(bytes.len() as u32).to_be_bytes()).and_then(|()| out.write_all(bytes));
    for entry in tree.database.snapshot().iter(&tree.space) {
        let (key, value) = entry.into_inner().map_err(io::Error::other)?;
        piece(&key).and_then(|()| piece(&value))?;
    }
    piece(&[])?;
    // Read last, the salts cover all those records, but for one that has been forgotten meanwhile.
    let copy = |mut salts: File| io::copy(&mut salts, &mut out).map(drop);
    disk::absent_is_fine(File::open(tree.folder.join(salts::FILE)).and_then(copy))?;
    out.flush()
}

fn piece(dump: &mut impl Read) -> io::Result<Vec<u8>> {
    let (mut length, mut bytes) = ([0; 4], Vec::new());
    dump.read_exact(&mut length)?;
    dump.take(u32::from_be_bytes(length).into()).read_to_end(&mut bytes).map(|_| bytes)
}

/// Turns the dump in `folder` into the records that it was made from.
pub fn unfold(folder: &Path) -> Result<()> {
    let (path, mut format) = (folder.join(FILE), Vec::new());
    let unusable = |cause| Error::io("restore", "the kept records", cause);
    let mut dump = BufReader::with_capacity(1 << 20, File::open(&path).map_err(unusable)?);
    dump.read_until(b'\n', &mut format).map_err(unusable)?;
    check_format(&format)?;
    let tree = Tree::try_open(folder, 0)?.ok_or_else(damaged)?;
    let mut ingestion = tree.space.start_ingestion().map_err(failed)?;
    while let key @ [_, ..] = &piece(&mut dump).map_err(unusable)?[..] {
        ingestion.write(key, piece(&mut dump).map_err(unusable)?).map_err(failed)?;
    }
    ingestion.finish().map_err(failed)?;
    let mut salts = File::create(folder.join(salts::FILE)).map_err(unusable)?;
    io::copy(&mut dump, &mut salts)
        .and_then(|_| salts.sync_all())
        .and_then(|()| fs::remove_file(path))
        .map_err(unusable)
}
