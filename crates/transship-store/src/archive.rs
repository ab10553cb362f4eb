//! Many files in one: a line with the format, the SHA-256 of the rest, and each file after a line of JSON about it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use transship_core::{Error, Kind, Result};

use crate::disk;

const TITLE: &[u8] = b"transship state backup ";
const VERSION: &[u8] = b"1\n";
const DIGEST_BYTES: usize = 32;
const DIGEST_AT: u64 = (TITLE.len() + VERSION.len()) as u64;
const FILES_AT: SeekFrom = SeekFrom::Start(DIGEST_AT + DIGEST_BYTES as u64);
const MOST_LINE_BYTES: u64 = 1 << 16;

#[derive(Serialize, Deserialize)]
struct Entry {
    name: PathBuf,
    bytes: u64,
    /// It is part of what tells a changed file from an unchanged one.
    modified: SystemTime,
}

fn digest_of_files(archive: &mut File) -> io::Result<[u8; DIGEST_BYTES]> {
    let (mut digest, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    archive.seek(FILES_AT)?;
    loop {
        match archive.read(&mut buffer)? {
            0 => return Ok(digest.finalize().into()),
            length => digest.update(&buffer[..length]),
        }
    }
}

/// Takes each file's name in the archive, and its path. One that has vanished is left out.
pub fn pack(archive: &mut File, files: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    archive.write_all(&[TITLE, VERSION, &[0; DIGEST_BYTES]].concat())?;
    for (name, path) in files {
        let add = |file: File| {
            let metadata = file.metadata()?;
            let entry = Entry { name: name.clone(), bytes: metadata.len(), modified: metadata.modified()? };
            writeln!(archive, "{}", serde_json::to_string(&entry)?)?;
            io::copy(&mut file.take(entry.bytes), archive).map(drop)
        };
        disk::absent_is_fine(File::open(path).and_then(add))?;
    }
    let digest = digest_of_files(archive)?;
    archive.seek(SeekFrom::Start(DIGEST_AT)).and_then(|_| archive.write_all(&digest))
}

fn extract(mut archive: BufReader<File>, folder: &Path) -> io::Result<()> {
    archive.seek(FILES_AT)?;
    while let Some(line) = (&mut archive).take(MOST_LINE_BYTES).lines().next() {
        let Entry { name, bytes, modified } = serde_json::from_str(&line?)?;
        if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other("a file's name leads out of the project"));
        }
        let path = folder.join(name);
        let mut file = fs::create_dir_all(disk::folder_of(&path)).and_then(|()| File::create(&path))?;
        io::copy(&mut (&mut archive).take(bytes), &mut file)?;
        file.set_modified(modified).and_then(|()| file.sync_all())?;
    }
    Ok(())
}

pub fn unpack(path: &Path, folder: &Path) -> Result<()> {
    let unreadable = |cause| Error::io("read", path.display(), cause).with_kind(Kind::Usage);
    let refuse = |why: &str| Error::usage(format!("{} {why}", path.display()));
    let (mut archive, mut head) = (File::open(path).map_err(unreadable)?, Vec::new());
    (&mut archive).take(DIGEST_AT + DIGEST_BYTES as u64).read_to_end(&mut head).map_err(unreadable)?;
    let rest = head.strip_prefix(TITLE).ok_or_else(|| refuse("was not made by `transship state backup`"))?;
    let is_later = || refuse("was written by a later release of transship").hint("upgrade transship");
    if rest.strip_prefix(VERSION).ok_or_else(is_later)? != digest_of_files(&mut archive).map_err(unreadable)? {
        return Err(refuse("is damaged or cut short").hint("use another backup"));
    }
    extract(BufReader::new(archive), folder).map_err(|cause| Error::io("unpack", path.display(), cause))
}
