//! A copy of the state in one file: a line with the format, the SHA-256 of the rest, and the SQLite file.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use transship_core::{Error, Kind, Result};

use crate::state::{FILE, SHARED_LOCK};
use crate::{Keys, State, disk, lock};

const TITLE: &[u8] = b"transship state backup ";
const VERSION: &[u8] = b"1\n";
const DIGEST_BYTES: usize = 32;

/// Copies the rest of `from`, and gives its digest.
fn copy_digested(from: &mut File, to: &mut File) -> io::Result<[u8; DIGEST_BYTES]> {
    let (mut digest, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(digest.finalize().into()),
            length => to.write_all(&buffer[..length]).map(|()| digest.update(&buffer[..length]))?,
        }
    }
}

fn unpack(backup: &Path, to: &Path) -> Result<()> {
    let unreadable = |cause| Error::io("read", backup.display(), cause).with_kind(Kind::Usage);
    let refuse = |why: &str| Error::usage(format!("{} {why}", backup.display()));
    let (mut file, mut head) = (File::open(backup).map_err(unreadable)?, Vec::new());
    (&mut file).take((TITLE.len() + VERSION.len() + DIGEST_BYTES) as u64).read_to_end(&mut head).map_err(unreadable)?;
    let rest = head.strip_prefix(TITLE).ok_or_else(|| refuse("was not made by `transship state backup`"))?;
    let is_later = || refuse("was written by a later release of transship").hint("upgrade transship");
    let promised = rest.strip_prefix(VERSION).ok_or_else(is_later)?;
    let found = File::create(to).and_then(|mut to| copy_digested(&mut file, &mut to));
    let found = found.map_err(|cause| Error::io("unpack", backup.display(), cause))?;
    if found == promised { Ok(()) } else { Err(refuse("is damaged or cut short").hint("use another backup")) }
}

impl State {
    /// Writes every environment's state as it is at one instant. Runs may go on meanwhile.
    pub fn back_up(&self, path: &Path, may_replace: bool) -> Result<()> {
        let failed = |cause: io::Error| match cause.kind() {
            ErrorKind::AlreadyExists => {
                Error::usage(format!("{} exists already", path.display())).hint("name another file, or add `--yes`")
            }
            _ => Error::io("write", path.display(), cause),
        };
        let snapshot = tempfile::NamedTempFile::new_in(disk::folder_of(&self.path)).map_err(failed)?;
        self.run(|database| database.execute("vacuum into ?", [snapshot.path().to_string_lossy()]))?;
        let fill = |file: &mut File| {
            file.write_all(&[TITLE, VERSION, &[0; DIGEST_BYTES]].concat())?;
            let digest = copy_digested(&mut snapshot.reopen()?, file)?;
            file.seek(SeekFrom::Start((TITLE.len() + VERSION.len()) as u64))?;
            file.write_all(&digest)
        };
        disk::write_private(path, may_replace, fill).map_err(failed)
    }

    /// Puts a backup in the place of the state in `folder`, which may be missing or damaged.
    pub fn restore(folder: &Path, environment: &str, keys: &Arc<Keys>, backup: &Path, may_replace: bool) -> Result<()> {
        let path = folder.join(FILE);
        let failed = |cause| Error::io("write", path.display(), cause);
        let trial = fs::create_dir_all(folder).and_then(|()| tempfile::tempdir_in(folder)).map_err(failed)?;
        unpack(backup, &trial.path().join(FILE))?;
        let of_backup =
            |text: &str| text.replace(&*trial.path().join(FILE).to_string_lossy(), &backup.to_string_lossy());
        Self::open(trial.path(), environment, keys.clone()).map_err(|error| error.rewritten(of_backup))?;

        let is_used = "select exists (select 1 from runs) or exists (select 1 from data_keys)";
        let is_used = |state: Self| state.run(|database| database.query_row(is_used, [], |row| row.get(0)));
        if Self::open_sealed(folder, environment, keys.clone()).and_then(is_used).unwrap_or(true) && !may_replace {
            return Err(Error::usage("the project has state, which the backup would replace in every environment")
                .hint("add `--yes` to go ahead; `transship state backup` keeps it first"));
        }
        let _lock = lock::alone(&folder.join(SHARED_LOCK), "another command is using the project's state")?;
        // SQLite would play the journal of a killed run into the new file.
        disk::absent_is_fine(fs::remove_file(folder.join(format!("{FILE}-journal")))).map_err(failed)?;
        let fill = |file: &mut File| io::copy(&mut File::open(trial.path().join(FILE))?, file).map(drop);
        disk::write_private(&path, true, fill).map_err(failed)
    }
}
