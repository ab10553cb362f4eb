//! One stream's records by their keys, and the outbox that says which of them are to leave.
//!
//! A key is stored only as a keyed digest. Each record is sealed under a salt of its own, so that overwriting the salt
//! destroys every copy that the journals and tables of the LSM tree still hold.

mod change;
pub(crate) mod dump;
mod mail;
mod salts;
mod seal;
mod tree;

use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub use change::Change;
pub use mail::Reached;
use parking_lot::Mutex;
pub use seal::Digest;
use transship_core::{Result, id};

use self::salts::{Fresh, Salts};
use self::seal::{Head, Sealer};
use self::tree::{Part, Tree, damaged};
use crate::{State, lock};

pub(crate) const FOLDER: &str = "records";
/// The size of one commit's entry in the outbox, for each message.
const DIGEST_BYTES: usize = size_of::<Digest>();

/// Where a stream's records are, whether or not this process has them open.
pub struct Place {
    folder: PathBuf,
    sealer: Sealer,
}

impl State {
    pub fn records_of(&self, stream: &str) -> Result<Place> {
        let name = id::digest(&stream.to_lowercase());
        let sealer = Sealer::new(|purpose| self.key_for(&format!("transship records 1 {purpose} {name}")))?;
        Ok(Place { folder: self.folder().join(FOLDER).join(name), sealer })
    }
}

impl Place {
    /// Keeps other steps out, until the file is dropped.
    pub fn reserve(&self, stream: &str) -> Result<File> {
        tree::create_folder(&self.folder)?;
        lock::alone(&self.folder.join("step"), &format!("a running step keeps the records of {stream:?} already"))
    }

    /// `None` while another process has them open. `memory` is roughly what they may take.
    pub fn try_open(&self, memory: u64) -> Result<Option<Records>> {
        let Some(tree) = Tree::try_open(&self.folder, memory)? else { return Ok(None) };
        let counts = tree.get(Part::Counts, &[])?;
        let [last, sent, slot] = std::array::from_fn(|at| {
            counts.as_ref().and_then(|counts| counts.as_chunks().0.get(at).copied()).map_or(0, u64::from_be_bytes)
        });
        let salts = Salts::open(&self.folder)?;
        let records = Records {
            fresh: Mutex::new(Fresh::from_slot(slot)),
            salts,
            sealer: self.sealer.clone(),
            last: last.into(),
            sent: sent.into(),
            tree,
        };
        records.shred_the_doomed().map(|()| Some(records))
    }
}

pub struct Records {
    tree: Tree,
    salts: Salts,
    sealer: Sealer,
    /// Whoever holds it is the only writer.
    fresh: Mutex<Fresh>,
    /// Messages are numbered from 1. These are the last that was committed, and the last that has left.
    last: AtomicU64,
    sent: AtomicU64,
}

/// A record as it was when it was to leave.
pub struct Outgoing {
    pub number: u64,
    /// The same each time that it is sent, and never that of another message, even after a restore.
    pub id: String,
    pub content: Vec<u8>,
}

impl Records {
    pub fn digest(&self, key: &str) -> Digest {
        self.sealer.digest(key)
    }

    /// `None` if its salt has been overwritten.
    fn unsealed(&self, digest: &Digest, sealed: &[u8]) -> Result<Option<Vec<u8>>> {
        let salt = self.salts.read(Head::of(sealed)?.slot)?;
        salt.map(|salt| self.sealer.open_record(&salt, digest, sealed)).transpose()
    }

    pub fn get(&self, digest: &Digest) -> Result<Option<Vec<u8>>> {
        self.tree.get(Part::Record, digest)?.map_or(Ok(None), |sealed| self.unsealed(digest, &sealed))
    }

    /// Notes are small values beside the records. They cannot be shredded, so they hold nothing of a record.
    pub fn note(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let digest = self.sealer.note_digest(name);
        self.tree.get(Part::Note, &digest)?.map(|sealed| self.sealer.open(&digest, &sealed)).transpose()
    }

    /// The next `most` records, or flagged records, in the order of their digests.
    pub fn digests(&self, only_flagged: bool, after: Option<Digest>, most: usize) -> Result<Vec<Digest>> {
        let from = after.map_or_else(Vec::new, |after| [&after[..], &[0]].concat());
        let names = self.tree.names(if only_flagged { Part::Flag } else { Part::Record }, &from, None).take(most);
        names.map(|name| name?.try_into().map_err(|_| damaged())).collect()
    }

    pub fn change(&self) -> Change<'_> {
        Change::new(self)
    }

    pub fn last(&self) -> u64 {
        self.last.load(SeqCst)
    }

    pub fn sent(&self) -> u64 {
        self.sent.load(SeqCst)
    }

    /// The messages of the commit that follows the message `after`, and the number of its last. A shredded one is
    /// left out.
    pub fn outgoing(&self, after: u64) -> Result<Option<(Vec<Outgoing>, u64)>> {
        if after >= self.last() {
            return Ok(None);
        }
        let digests = self.tree.get(Part::Outbox, &(after + 1).to_be_bytes())?.ok_or_else(damaged)?;
        let (digests, mut messages) = (digests.as_chunks::<DIGEST_BYTES>().0, Vec::new());
        for (digest, number) in digests.iter().zip(after + 1..) {
            let is_it = |sealed: &fjall::Slice| Head::of(sealed).is_ok_and(|head| head.number == number);
            let sealed = match self.tree.get(Part::Record, digest)?.filter(is_it) {
                None => self.tree.get(Part::Held, &number.to_be_bytes())?,
                current => current,
            };
            if let Some(sealed) = sealed
                && let Some(content) = self.unsealed(digest, &sealed)?
            {
                messages.push(Outgoing { number, id: Head::of(&sealed)?.id(), content });
            }
        }
        Ok(Some((messages, after + digests.len() as u64)))
    }

    /// Takes all messages up to the end of a commit out of the outbox.
    pub fn mark_sent(&self, upto: u64) -> Result<()> {
        self.change().commit_sent(upto)
    }

    /// Makes the changes that were committed lazily outlast a power cut.
    pub fn sync(&self) -> Result<()> {
        self.tree.sync()
    }

    /// Overwrites the salts that a commit has given up. After a crash this is done at the next opening.
    fn shred_the_doomed(&self) -> Result<()> {
        let doomed = self.tree.numbers(Part::Doomed, 0, u64::MAX)?;
        self.salts.shred(&doomed)?;
        let mut batch = self.tree.batch();
        doomed.iter().for_each(|slot| batch.remove(Part::Doomed, &slot.to_be_bytes()));
        batch.commit(false)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::sync::Arc;

    use super::*;
    use crate::Keys;

    #[test]
    fn no_old_copy_of_a_shredded_record_can_be_read_even_with_the_key() {
        let folder = tempfile::tempdir().unwrap();
        let state = State::open(folder.path(), "default", Arc::new(Keys::throwaway().unwrap())).unwrap();
        let place = state.records_of("bills").unwrap();
        let records = place.try_open(0).unwrap().unwrap();
        assert!(place.try_open(0).unwrap().is_none());
        let [gone, kept] = ["gone", "kept"].map(|key| records.digest(key));
        let mut change = records.change();
        for (digest, content) in [(gone, "first"), (kept, "other"), (gone, "second")] {
            change.put(&digest, content.as_bytes(), true).unwrap();
        }
        change.commit(true).unwrap();
        let contents = || Vec::from_iter(records.outgoing(0).unwrap().unwrap().0.into_iter().map(|own| own.content));
        assert_eq!(contents(), [&b"first"[..], b"other", b"second"]);
        let old_copy = records.tree.get(Part::Record, &gone).unwrap().unwrap();
        let salt = records.salts.read(Head::of(&old_copy).unwrap().slot).unwrap().unwrap();

        let mut change = records.change();
        change.shred(&gone).and_then(|()| change.commit(true)).unwrap();
        assert_eq!(contents(), [b"other"]);
        assert_eq!(records.unsealed(&gone, &old_copy).unwrap(), None);
        let salts = fs::read(place.folder.join(salts::FILE)).unwrap();
        assert!(!salts.windows(salt.len()).any(|bytes| bytes == salt));
    }
}
