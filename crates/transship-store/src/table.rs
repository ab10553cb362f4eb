//! A table of sealed values. Changes go to the end of a log, and from there into the state in large sorted steps.
//! Other machines could not read the log, so in a shared state each change goes straight into the database.
//!
//! A frame of the log is its length in four bytes, the keyed digest of its key, and then its sealed entry.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use aes_gcm::Aes256Gcm;
use hkdf::Hkdf;
use parking_lot::Mutex;
use sha2::Sha256;
use transship_core::{DataKey, Error, Result, Table};

use crate::database::{Database, params, values};
use crate::key::cipher;
use crate::secrets::{seal, unseal};
use crate::{Lease, State, disk};

type Digest = [u8; 16];

const HEAD_BYTES: usize = 4 + size_of::<Digest>();
/// So many keys may wait in the log. Digests are in random order, so each move rewrites much of the table.
const MOST_LOGGED: usize = 400_000;
const MOST_LOG_BYTES: u64 = 512 << 20;
/// What one transaction moves at most. Other processes wait for it.
const MOVED_BYTES: usize = 4 << 20;
const PAGE_ROWS: u32 = 1000;
const IN_USE: &str = "another command is using the same connection's records in the state";
const OF_TABLE: &str = "environment = ?1 and name = ?2";

pub struct KeptTable {
    database: Database,
    /// The environment, and the table's veiled name.
    scope: (String, String),
    cipher: Aes256Gcm,
    digest_key: DataKey,
    path: PathBuf,
    /// Only in a shared state.
    lease: Option<Lease>,
    log: Mutex<Log>,
    /// The same file, and how many of the puts are known to be on disk.
    synced: Mutex<(File, u64)>,
}

struct Log {
    file: File,
    end: u64,
    puts: u64,
    /// Where each key's latest sealed entry is, and whether that has a value.
    latest: HashMap<Digest, (u64, u32, bool)>,
}

impl Log {
    fn read(&mut self, offset: u64, length: u32) -> io::Result<Vec<u8>> {
        let mut sealed = vec![0; length as usize];
        self.file.seek(SeekFrom::Start(offset)).and_then(|_| self.file.read_exact(&mut sealed)).map(|()| sealed)
    }

    fn note(&mut self, digest: Digest, length: u32, has_value: bool) {
        self.latest.insert(digest, (self.end + HEAD_BYTES as u64, length, has_value));
        self.end += HEAD_BYTES as u64 + u64::from(length);
    }
}

fn next_frame(reader: &mut impl Read) -> io::Result<Option<(Digest, Vec<u8>)>> {
    let (mut head, mut sealed) = (Vec::new(), Vec::new());
    reader.take(HEAD_BYTES as u64).read_to_end(&mut head)?;
    let Some((length, Ok(digest))) = head.split_first_chunk().map(|(length, rest)| (*length, rest.try_into())) else {
        return Ok(None);
    };
    reader.take(u32::from_be_bytes(length).into()).read_to_end(&mut sealed).map(|_| Some((digest, sealed)))
}

impl KeptTable {
    pub fn open(state: &State, name: &str) -> Result<Self> {
        let lease = state.is_shared().then(|| state.lease_alone(&format!("table {name}"), IN_USE)).transpose()?;
        if lease.is_none() {
            state.require_home()?;
        }
        let path = state.folder().join("tables").join(name);
        let failed = |cause| Error::io("use", path.display(), cause);
        fs::create_dir_all(disk::folder_of(&path)).map_err(failed)?;
        let is_new = !path.exists();
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path).map_err(failed)?;
        match if lease.is_some() { Ok(()) } else { file.try_lock() } {
            Err(TryLockError::WouldBlock) => {
                return Err(Error::system(IN_USE).hint("wait until it ends"));
            }
            locked => locked.map_err(|cause| failed(cause.into()))?,
        }
        path.ancestors().skip(1).take(4).filter(|_| is_new).try_for_each(disk::sync_folder).map_err(failed)?;
        let table = Self {
            database: state.database.clone(),
            scope: (state.environment.clone(), name.to_owned()),
            cipher: cipher(&state.key_for(&format!("transship table 1 {name}"))?[..])?,
            digest_key: state.key_for(&format!("transship table keys 1 {name}"))?,
            synced: Mutex::new((file.try_clone().map_err(failed)?, 0)),
            log: Mutex::new(Log { file, end: 0, puts: 0, latest: HashMap::new() }),
            path,
            lease,
        };
        table.recover().map(|()| table)
    }

    fn failed(&self, cause: io::Error) -> Error {
        Error::io("use", self.path.display(), cause)
    }

    /// Takes in what a killed process left, as far as the first frame that a crash has torn.
    fn recover(&self) -> Result<()> {
        let mut log = self.log.lock();
        let mut reader = BufReader::new(log.file.try_clone().map_err(|cause| self.failed(cause))?);
        while let Some((digest, sealed)) = next_frame(&mut reader).map_err(|cause| self.failed(cause))? {
            match self.unsealed(&sealed) {
                Ok((key, value)) if self.digest(&key) == digest => {
                    log.note(digest, sealed.len() as u32, value.is_some());
                }
                _ => break,
            }
        }
        log.file.set_len(log.end).map_err(|cause| self.failed(cause))?;
        self.empty_log(&mut log)
    }

    fn digest(&self, key: &str) -> Digest {
        let whole = Hkdf::<Sha256>::extract(Some(&self.digest_key[..]), key.as_bytes()).0;
        std::array::from_fn(|at| whole[at])
    }

    /// No UTF-8 has the byte 255, so it ends the key.
    fn sealed(&self, key: &str, value: Option<&[u8]>) -> Result<Vec<u8>> {
        seal(&self.cipher, "", &value.map_or_else(|| key.into(), |value| [key.as_bytes(), &[255], value].concat()))
    }

    fn unsealed(&self, sealed: &[u8]) -> Result<(String, Option<Vec<u8>>)> {
        let damaged = || Error::system("a record in the state is damaged").hint("restore the state from a backup");
        let entry = unseal(&self.cipher, "", sealed).ok_or_else(damaged)?;
        let mut parts = entry.splitn(2, |byte| *byte == 255);
        Ok((String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned(), parts.next().map(Vec::from)))
    }

    /// Writes entries into the state, and removes those that have no value. No key may come twice.
    fn store(&self, entries: impl IntoIterator<Item = (Digest, Option<Vec<u8>>)>) -> Result<()> {
        let ((environment, name), mut kept, mut removed) = (&self.scope, Vec::new(), Vec::new());
        for (digest, sealed) in entries {
            match sealed {
                Some(sealed) => kept.push(values![environment, name, digest, sealed]),
                None => removed.push(values![environment, name, digest]),
            }
        }
        let keep = "insert into @entries values (?1, ?2, ?3, ?4) on conflict (environment, name, key) do update set \
                    sealed = ?4";
        self.database.transaction(|link| {
            link.for_each(keep, &kept)?;
            link.for_each(&format!("delete from @entries where {OF_TABLE} and key = ?3"), &removed)?;
            self.lease.iter().try_for_each(|lease| lease.check_in(link))
        })
    }

    /// Moves its entries into the state. If that is cut short, it can be done again.
    fn empty_log(&self, log: &mut Log) -> Result<()> {
        if log.latest.is_empty() {
            return Ok(());
        }
        let mut digests: Vec<Digest> = log.latest.keys().copied().collect();
        digests.sort_unstable();
        let mut digests = digests.into_iter().peekable();
        while digests.peek().is_some() {
            let (mut moved, mut bytes) = (Vec::new(), 0);
            while let Some(digest) = digests.next_if(|_| bytes < MOVED_BYTES) {
                let (offset, length, has_value) = log.latest[&digest];
                let sealed = has_value.then(|| log.read(offset, length)).transpose();
                moved.push((digest, sealed.map_err(|cause| self.failed(cause))?));
                bytes += length as usize;
            }
            self.store(moved)?;
        }
        log.file.set_len(0).and_then(|()| log.file.sync_data()).map_err(|cause| self.failed(cause))?;
        (log.end, log.latest) = (0, HashMap::new());
        Ok(())
    }
}

impl Table for KeptTable {
    fn get(&self, keys: &[&str]) -> Result<Vec<Option<Vec<u8>>>> {
        let (digests, mut log): (Vec<Digest>, _) = (keys.iter().map(|key| self.digest(key)).collect(), self.log.lock());
        let mut read = |digest| log.latest.get(digest).copied().map(|(offset, length, _)| log.read(offset, length));
        let found = digests.iter().map(|digest| read(digest).transpose()).collect::<io::Result<Vec<_>>>();
        let (mut found, (environment, name)) = (found.map_err(|cause| self.failed(cause))?, &self.scope);
        drop(log);
        if found.contains(&None) {
            let mut missing: Vec<_> = digests.iter().zip(&mut found).filter(|(_, sealed)| sealed.is_none()).collect();
            let lists = missing.iter().map(|(digest, _)| values![environment, name, digest]);
            let (lists, query) =
                (lists.collect::<Vec<_>>(), format!("select sealed from @entries where {OF_TABLE} and key = ?3"));
            for ((_, sealed), row) in
                missing.iter_mut().zip(self.database.snapshot(|link| link.for_each(&query, &lists))?)
            {
                **sealed = row.map(|row| row.get(0)).transpose()?;
            }
        }
        found.into_iter().map(|sealed| sealed.map_or(Ok(None), |sealed| Ok(self.unsealed(&sealed)?.1))).collect()
    }

    fn put(&self, entries: &[(&str, Option<&[u8]>)]) -> Result<()> {
        if self.lease.is_some() {
            let entry = |(key, value): &(&str, Option<&[u8]>)| {
                Ok((self.digest(key), value.map(|value| self.sealed(key, Some(value))).transpose()?))
            };
            return self.store(entries.iter().map(entry).collect::<Result<HashMap<_, _>>>()?);
        }
        let (mut frames, mut notes) = (Vec::new(), Vec::new());
        for (key, value) in entries {
            let (digest, sealed) = (self.digest(key), self.sealed(key, *value)?);
            let length = u32::try_from(sealed.len()).map_err(Error::system)?;
            frames.extend([&length.to_be_bytes()[..], &digest, &sealed].concat());
            notes.push((digest, length, value.is_some()));
        }
        let log = &mut *self.log.lock();
        let written = log.file.seek(SeekFrom::Start(log.end)).and_then(|_| log.file.write_all(&frames));
        written.map_err(|cause| self.failed(cause))?;
        notes.into_iter().for_each(|(digest, length, has_value)| log.note(digest, length, has_value));
        log.puts += 1;
        if log.latest.len() < MOST_LOGGED && log.end < MOST_LOG_BYTES { Ok(()) } else { self.empty_log(log) }
    }

    fn sync(&self) -> Result<()> {
        let needed = self.log.lock().puts;
        let (file, synced) = &mut *self.synced.lock();
        if *synced < needed {
            let puts = self.log.lock().puts;
            file.sync_data().map_err(|cause| self.failed(cause))?;
            *synced = puts;
        }
        Ok(())
    }

    fn each(&self, visit: &mut dyn FnMut(&str, &[u8]) -> Result<()>) -> Result<()> {
        self.empty_log(&mut self.log.lock())?;
        let query = format!("select key, sealed from @entries where {OF_TABLE} and key > ?3 order by key limit ?4");
        let (mut last, (environment, name)) = (Vec::<u8>::new(), &self.scope);
        loop {
            let which = params![environment, name, last, PAGE_ROWS];
            let page: Vec<(Vec<u8>, Vec<u8>)> =
                self.database.rows(&query, which, |row| Ok((row.get(0)?, row.get(1)?)))?;
            if page.is_empty() {
                return Ok(());
            }
            for (digest, sealed) in page {
                let (key, value) = self.unsealed(&sealed)?;
                visit(&key, &value.unwrap_or_default())?;
                last = digest;
            }
        }
    }
}

impl Drop for KeptTable {
    fn drop(&mut self) {
        // What stays in the log is taken in at the next opening.
        let _ = self.empty_log(&mut self.log.lock());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use transship_core::Memory;

    use super::*;
    use crate::Keys;

    #[test]
    fn a_log_with_a_torn_end_is_taken_in_as_far_as_it_is_whole() {
        let folder = tempfile::tempdir().unwrap();
        let state = State::open(folder.path(), "default", Arc::new(Keys::throwaway().unwrap())).unwrap();
        state.table("t").unwrap().put(&[("kept", Some(b"1")), ("removed", Some(b"2"))]).unwrap();
        let table = state.table("t").unwrap();
        table.put(&[("removed", None), ("empty", Some(b"")), ("torn", Some(b"3"))]).unwrap();
        let log = fs::read_dir(state.folder().join("tables")).unwrap().next().unwrap().unwrap().path();
        let frames = fs::read(&log).unwrap();
        table.put(&[("removed", Some(b"2")), ("empty", None), ("torn", None)]).unwrap();
        drop(table);
        fs::write(&log, &frames[..frames.len() - 1]).unwrap();
        let found = state.table("t").unwrap().get(&["kept", "removed", "empty", "torn"]).unwrap();
        assert_eq!(found, [Some(b"1".to_vec()), None, Some(Vec::new()), None]);
    }
}
