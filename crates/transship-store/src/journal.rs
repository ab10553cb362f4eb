//! A file of sealed frames that only grows. It is never synced: what a crash tears off is fetched again.
//!
//! A frame is its length in four bytes, its kind in one, and then its bytes, sealed to that kind and offset.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use aes_gcm::Aes256Gcm;
use parking_lot::Mutex;
use transship_core::{Blob, Error, Journal, Result, Spool};

use crate::secrets::{seal, unseal};

/// What is older no longer says what the source holds.
const LIFE: Duration = Duration::from_secs(24 * 3600);
const HEAD_BYTES: usize = 5;
/// The kinds of frame. The first frame holds the time at which the journal was begun.
const BEGUN: u8 = 0;
const DATA: u8 = 1;
const MARK: u8 = 2;

pub struct JournalFile {
    path: PathBuf,
    cipher: Aes256Gcm,
    /// The file, and where it ends.
    file: Mutex<(File, u64)>,
    begun: i64,
    earlier_marks: Vec<Blob>,
}

/// Removes the journals that no run came back for.
pub fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
        if age > Some(LIFE) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

impl JournalFile {
    /// One that is too old, or sealed with another key, starts empty. `None` if another process has it open.
    pub fn open(path: PathBuf, cipher: Aes256Gcm) -> Result<Option<Self>> {
        let failed = |cause| Error::io("use", path.display(), cause);
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path).map_err(failed)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked.map_err(|cause| failed(cause.into()))?,
        }
        let size = file.metadata().map_err(failed)?.len();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
        let mut journal =
            Self { path: path.clone(), cipher, file: Mutex::new((file, 0)), begun: now, earlier_marks: Vec::new() };
        let mut end = 0;
        while let Some((kind, blob, bytes)) = journal.whole_frame(end, size) {
            match (kind, <[u8; 8]>::try_from(bytes).map(i64::from_be_bytes)) {
                (BEGUN, Ok(begun)) if now - begun < LIFE.as_micros() as i64 => journal.begun = begun,
                (BEGUN, _) => break,
                (MARK, _) => journal.earlier_marks.push(blob),
                _ => {}
            }
            end += blob.length as u64;
        }
        let (file, known_end) = journal.file.get_mut();
        *known_end = end;
        file.set_len(end).map_err(failed)?;
        if end == 0 {
            journal.append(BEGUN, &now.to_be_bytes())?;
        }
        Ok(Some(journal))
    }

    fn read(&self, Blob { offset, length }: Blob) -> io::Result<Vec<u8>> {
        let (mut bytes, (file, _)) = (vec![0; length], &mut *self.file.lock());
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes)).map(|()| bytes)
    }

    fn whole_frame(&self, offset: u64, size: u64) -> Option<(u8, Blob, Vec<u8>)> {
        let head = self.read(Blob { offset, length: HEAD_BYTES }).ok()?;
        let blob = Blob { offset, length: HEAD_BYTES + u32::from_be_bytes(*head.first_chunk()?) as usize };
        (offset + blob.length as u64 <= size).then(|| Some((head[4], blob, self.get(blob).ok()?)))?
    }

    fn append(&self, kind: u8, bytes: &[u8]) -> Result<Blob> {
        let (file, end) = &mut *self.file.lock();
        let sealed = seal(&self.cipher, &format!("{kind} {end}"), bytes)?;
        let length = u32::try_from(sealed.len()).map_err(Error::system)?;
        let frame = [&length.to_be_bytes()[..], &[kind], &sealed].concat();
        let written = file.seek(SeekFrom::Start(*end)).and_then(|_| file.write_all(&frame));
        written.map_err(|cause| Error::io("write", self.path.display(), cause))?;
        let blob = Blob { offset: *end, length: frame.len() };
        *end += frame.len() as u64;
        Ok(blob)
    }
}

impl Spool for JournalFile {
    fn put(&self, bytes: Vec<u8>) -> Result<Blob> {
        self.append(DATA, &bytes)
    }

    fn get(&self, blob: Blob) -> Result<Vec<u8>> {
        let frame = self.read(blob).map_err(|cause| Error::io("read", self.path.display(), cause))?;
        let open = |([.., kind], sealed): (&[u8; HEAD_BYTES], &[u8])| {
            unseal(&self.cipher, &format!("{kind} {}", blob.offset), sealed)
        };
        let altered = || Error::system(format!("{} was altered", self.path.display()));
        frame.split_first_chunk().and_then(open).map(|mut bytes| std::mem::take(&mut *bytes)).ok_or_else(altered)
    }
}

impl Journal for JournalFile {
    fn begun(&self) -> i64 {
        self.begun
    }

    fn mark(&self, bytes: Vec<u8>) -> Result<()> {
        self.append(MARK, &bytes).map(drop)
    }

    fn replay(&self, visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.earlier_marks.iter().try_for_each(|blob| visit(&self.get(*blob)?))
    }

    fn discard(&self) {
        let _ = fs::remove_file(&self.path);
    }
}
