//! The folder that keeps one column's files, each as `ID/NAME`, and the records of what it has.
//!
//! An id is recorded before its file is begun, so that `erase` finds whatever a killed run left. An object appears whole
//! or not at all. A local file is a draft until it is on disk, and many drafts share one sync.

use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use transship_connectors::fault::{self, Point};
use transship_connectors::files::Location;
use transship_connectors::http::client::Outcome;
use transship_core::{Error, Memory, Result, Table, id, parallel};
use transship_store::State;

use super::links::Wanted;
use super::naming;
use super::origin::Incoming;

/// An upload beyond this size holds whole parts in memory, so it needs one of the turns.
const SMALL_BYTES: u64 = 1 << 20;
static TURNS: [Mutex<()>; 4] = [const { Mutex::new(()) }; 4];
static NEXT_TURN: AtomicUsize = AtomicUsize::new(0);
const REMOVED_AT_ONCE: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Kept {
    /// In the folder.
    file: String,
    pub name: String,
    pub size: u64,
    pub media_type: String,
    pub sha256: String,
    pub revision: String,
    /// [`Wanted::row`] when the file was last seen.
    pub row: String,
}

/// A file that is written, and has yet to be recorded.
pub struct Arrival {
    id: String,
    pub kept: Kept,
    /// The name of the earlier file with this id, if there was one.
    earlier: Option<String>,
}

pub struct Depot {
    /// Its name within the connection's folder.
    prefix: String,
    folder: Location,
    drafts: Option<Location>,
    records: Arc<dyn Table>,
    /// Keeps the ids of one environment apart from another's.
    pub seed: String,
}

impl Depot {
    /// `to` is the connection as the option names it.
    pub fn open(state: &State, (to, root, is_local): (&str, &Location, bool), prefix: &str) -> Result<Self> {
        let (folder, seed) = (root.join(prefix), id::digest(&format!("{:?} {prefix}", state.environment())));
        Ok(Self {
            prefix: prefix.to_owned(),
            drafts: is_local.then(|| folder.join(format!(".drafts-{seed}"))),
            records: state.table(&format!("attachments 1 {:?}", [to, prefix]))?,
            folder,
            seed,
        })
    }

    /// From the connection's folder.
    pub fn path(&self, id: &str, kept: &Kept) -> String {
        format!("{}/{id}/{}", self.prefix, kept.file)
    }

    pub fn records(&self, ids: &[&str]) -> Result<Vec<Option<Kept>>> {
        let found = self.records.get(ids)?.into_iter();
        Ok(found.map(|record| serde_json::from_slice(&record?).ok()).collect())
    }

    pub fn has(&self, id: &str, kept: &Kept) -> Result<bool> {
        Ok(self.folder.join(id).join(&kept.file).stat()?.is_some_and(|stat| stat.size == kept.size))
    }

    /// Records ids that have no record yet.
    pub fn announce(&self, ids: &[&str]) -> Result<()> {
        let entries: Vec<_> = ids.iter().map(|id| (*id, Some(&[][..]))).collect();
        if entries.is_empty() { Ok(()) } else { self.records.put(&entries).and_then(|()| self.records.sync()) }
    }

    /// Records that a file is the same though its row is not.
    pub fn confirm(&self, Wanted { id, row, .. }: &Wanted, kept: &Kept) -> Result<Kept> {
        let kept = Kept { row: row.clone(), ..kept.clone() };
        self.records.put(&[(id, Some(&serde_json::to_vec(&kept).map_err(Error::system)?))]).map(|()| kept)
    }

    /// The outer failure is the file's, and the inner one the folder's. `check` is given the size so far.
    pub fn write(
        &self,
        (Wanted { id, row, .. }, earlier): (&Wanted, Option<&Kept>),
        Incoming { name, media_type, size, revision, block }: Incoming,
        check: impl Fn(u64) -> Outcome<()>,
    ) -> Outcome<Result<Arrival>> {
        check(size.unwrap_or(0))?;
        let file = earlier.map_or_else(|| naming::safe(&name), |earlier| earlier.file.clone());
        let place = self.drafts.as_ref().map_or_else(|| self.folder.join(id).join(&file), |drafts| drafts.join(id));
        let failed = |cause| Error::io("write", &place, cause);
        let (mut hash, mut size, mut turn) = (Sha256::new(), 0, None);
        let mut sink = match place.create(None) {
            Ok(sink) => sink,
            Err(cause) => return Ok(Err(failed(cause))),
        };
        while let bytes = block()?
            && !bytes.is_empty()
        {
            size += bytes.len() as u64;
            check(size)?;
            if size > SMALL_BYTES && self.drafts.is_none() {
                turn.get_or_insert_with(|| TURNS[NEXT_TURN.fetch_add(1, Relaxed) % TURNS.len()].lock());
            }
            hash.update(&bytes);
            if let Err(cause) = sink.write_all(&bytes) {
                return Ok(Err(failed(cause)));
            }
        }
        let kept =
            Kept { file, name, size, media_type, sha256: hex::encode(hash.finalize()), revision, row: row.clone() };
        let arrival = Arrival { id: id.to_owned(), kept, earlier: earlier.map(|earlier| earlier.file.clone()) };
        Ok(sink.finish().map(|_| arrival).map_err(failed))
    }

    /// Frees the room that a file took before it failed.
    pub fn discard(&self, id: &str) -> Result<()> {
        self.drafts.iter().try_for_each(|drafts| drafts.join(id).remove())
    }

    /// A file under its final name always has its record. Gives the folders that have changed.
    fn publish(&self, group: &[Arrival]) -> Result<Vec<PathBuf>> {
        let (storage, within) = (&self.folder.storage, |own: &Arrival| self.folder.path.join(&own.id));
        let drafts: Vec<PathBuf> =
            self.drafts.iter().flat_map(|drafts| group.iter().map(|own| drafts.path.join(&own.id))).collect();
        storage.sync(&drafts)?;
        let stale = group.iter().take(drafts.len()).filter_map(|own| Some(within(own).join(own.earlier.as_ref()?)));
        storage.remove(&stale.collect::<Vec<_>>())?;
        let records = group.iter().map(|own| serde_json::to_vec(&own.kept).map_err(Error::system));
        let records = records.collect::<Result<Vec<_>>>()?;
        let entries = group.iter().zip(&records).map(|(own, record)| (own.id.as_str(), Some(&record[..])));
        self.records.put(&entries.collect::<Vec<_>>())?;
        fault::pass(Point::Marked);
        for (own, draft) in group.iter().zip(&drafts) {
            if !storage.rename(draft, &within(own).join(&own.kept.file))? {
                return Err(Error::superseded(&self.folder));
            }
        }
        fault::pass(Point::FilePublished);
        Ok(group.iter().map(within).collect())
    }

    /// Runs `work`, which writes files and hands them in. When it has returned they are durable under their names.
    pub fn receiving<T>(&self, work: impl FnOnce(&(dyn Fn(Arrival) -> Result<()> + Sync)) -> Result<T>) -> Result<T> {
        let (storage, (sender, receiver)) = (&self.folder.storage, mpsc::channel());
        let made =
            self.drafts.as_ref().map(|drafts| storage.create_folders(&drafts.path)).transpose()?.unwrap_or_default();
        let publish = move || {
            let mut changed = Vec::new();
            while let Ok(first) = receiver.recv() {
                changed.extend(self.publish(&[first].into_iter().chain(receiver.try_iter()).collect::<Vec<_>>())?);
            }
            Ok(changed)
        };
        let (done, changed) = std::thread::scope(|scope| {
            let publisher = scope.spawn(|| parallel::guarded(publish));
            let done = work(&move |arrival| sender.send(arrival).map_err(|_| Error::cancelled()));
            (done, publisher.join().unwrap_or_else(|_| Err(Error::cancelled())))
        });
        self.drafts.iter().try_for_each(|drafts| storage.remove_folder(&drafts.path))?;
        storage.remove_empty(&made);
        let mut changed: Vec<PathBuf> = changed?;
        if !changed.is_empty() {
            changed.extend(
                made.iter()
                    .chain(self.drafts.iter().map(|own| &own.path))
                    .map(|own| self.folder.with_path(own).parent().path),
            );
            storage.sync(&changed)?;
        }
        done
    }

    /// Removes every file that it has a record of, and gives their number.
    pub fn erase(&self) -> Result<u64> {
        let (storage, mut waiting, mut count) = (&self.folder.storage, Vec::<PathBuf>::new(), 0);
        let remove = |files: Vec<PathBuf>| {
            let folders: Vec<PathBuf> = files.iter().filter_map(|file| file.parent().map(Into::into)).collect();
            storage.remove(&files).map(|()| storage.remove_empty(&folders))
        };
        self.records.each(&mut |id, record| {
            let files = match serde_json::from_slice::<Kept>(record) {
                Ok(kept) => vec![kept.file],
                Err(_) => self.folder.join(id).names("")?,
            };
            count += files.len() as u64;
            waiting.extend(files.iter().map(|file| self.folder.path.join(id).join(file)));
            if waiting.len() < REMOVED_AT_ONCE { Ok(()) } else { remove(std::mem::take(&mut waiting)) }
        })?;
        remove(waiting)?;
        self.drafts.iter().try_for_each(|drafts| storage.remove_folder(&drafts.path))?;
        storage.remove_empty(std::slice::from_ref(&self.folder.path));
        Ok(count)
    }
}
