//! A stream's records in one file, still sealed: the format's line, the tree's keys and values, the log's numbers and
//! files, and the salts. Each piece follows its length, and an empty one ends the tree and the log.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use fjall::Readable;
use transship_core::{Error, Result};

pub(crate) use super::mail::dumped;
use super::tree::{FORMAT, Tree, check_format, damaged, failed};
use super::{log, salts};
use crate::disk;

/// Its name in a backup, within the stream's folder.
pub const FILE: &str = "dump";

pub(super) fn write(tree: &Tree, path: &Path) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 20, File::create(path)?);
    out.write_all(FORMAT)?;
    let _pinned = tree.log.pin();
    for entry in tree.database.snapshot().iter(&tree.space) {
        let (key, value) = entry.into_inner().map_err(io::Error::other)?;
        put(&mut out, &key).and_then(|()| put(&mut out, &value))?;
    }
    put(&mut out, &[])?;
    for number in tree.log.files()? {
        let file = File::open(tree.log.path(number))?;
        let length = file.metadata()?.len();
        put(&mut out, &number.to_be_bytes()).and_then(|()| out.write_all(&(length as u32).to_be_bytes()))?;
        if io::copy(&mut file.take(length), &mut out)? < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    put(&mut out, &[])?;
    // Read last, the salts cover all those records, but for one that has been forgotten meanwhile.
    let copy = |mut salts: File| io::copy(&mut salts, &mut out).map(drop);
    disk::absent_is_fine(File::open(tree.folder.join(salts::FILE)).and_then(copy))?;
    out.flush()
}

fn put(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&(bytes.len() as u32).to_be_bytes()).and_then(|()| out.write_all(bytes))
}

fn copy_piece<W: Write>(dump: &mut impl Read, mut out: W) -> io::Result<W> {
    let mut length = [0; 4];
    dump.read_exact(&mut length)?;
    io::copy(&mut dump.take(u32::from_be_bytes(length).into()), &mut out).map(|_| out)
}

fn piece(dump: &mut impl Read) -> io::Result<Vec<u8>> {
    copy_piece(dump, Vec::new())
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
    while let Ok(number) = piece(&mut dump).map_err(unusable)?.try_into().map(u32::from_be_bytes) {
        File::create(tree.log.path(number))
            .and_then(|file| copy_piece(&mut dump, file)?.sync_all())
            .map_err(unusable)?;
    }
    disk::sync_folder(&folder.join(log::FOLDER)).map_err(unusable)?;
    let mut salts = File::create(folder.join(salts::FILE)).map_err(unusable)?;
    io::copy(&mut dump, &mut salts)
        .and_then(|_| salts.sync_all())
        .and_then(|()| fs::remove_file(path))
        .map_err(unusable)
}
