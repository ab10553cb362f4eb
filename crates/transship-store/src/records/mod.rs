//! One stream's records by their keys, and the outbox that says which of them are to leave.
//!
//! A key is stored only as a keyed digest. Each record is sealed under a salt of its own, so that overwriting the salt
//! also destroys the copies that a disk may keep of removed files.

mod change;
pub(crate) mod dump;
mod log;
mod mail;
mod salts;
mod seal;
mod tree;
mod writer;

use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub use change::Change;
use fjall::Slice;
pub use mail::Reached;
use parking_lot::Mutex;
pub use seal::Digest;
use transship_core::{Result, id};

use self::log::{HEAD_BYTES, Head, Span};
use self::salts::Salts;
use self::seal::{Cipher, Sealer};
use self::tree::{Part, Tree, Writes, damaged, numbers};
use self::writer::{Outlasts, Writer};
use crate::{State, lock};

pub(crate) const FOLDER: &str = "records";

/// Where a stream's records are, whether or not this process has them open.
pub struct Place {
    folder: PathBuf,
    sealer: Sealer,
}

impl State {
    pub fn records_of(&self, stream: &str) -> Result<Place> {
        self.require_home()?;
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
        let writer = Writer::of(&tree)?;
        let records = Records {
            salts: Salts::open(&self.folder)?,
            sealer: self.sealer.clone(),
            last: writer.counts.last.into(),
            sent: writer.counts.sent.into(),
            writer: Mutex::new(writer),
            tree,
        };
        records.shred_the_doomed().map(|()| Some(records))
    }
}

pub struct Records {
    tree: Tree,
    salts: Salts,
    sealer: Sealer,
    writer: Mutex<Writer>,
    /// As the tree has them.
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

/// A record's latest form.
struct Found {
    address: u64,
    head: Head,
    cipher: Cipher,
    content: Option<Vec<u8>>,
}

impl Records {
    pub fn digest(&self, key: &str) -> Digest {
        self.sealer.digest(key)
    }

    /// `None` if its salt has been overwritten. That happens first, so the entry must be read before it.
    fn cipher(&self, head: &Head) -> Result<Option<Cipher>> {
        self.salts.read(head.slot)?.map(|salt| self.sealer.cipher(&salt)).transpose()
    }

    fn find(&self, digest: &Digest, span: Span) -> Result<Option<Found>> {
        let entry = self.tree.log.read(span)?;
        let head = Head { digest: *digest, ..Head::of(&entry)? };
        let Some(cipher) = self.cipher(&head)? else { return Ok(None) };
        let content = Some(cipher.open(&head.label(), entry, HEAD_BYTES)?);
        Ok(Some(Found { address: span.address, head, cipher, content }))
    }

    pub fn get(&self, digest: &Digest) -> Result<Option<Vec<u8>>> {
        let _pinned = self.tree.log.pin();
        let Some(span) = self.tree.get(Part::Record, digest)? else { return Ok(None) };
        Ok(self.find(digest, Span::of(&span)?)?.and_then(|found| found.content))
    }

    fn note_in(&self, name: &str, get: impl FnOnce(&Digest) -> Result<Option<Slice>>) -> Result<Option<Vec<u8>>> {
        let digest = self.sealer.note_digest(name);
        get(&digest)?.map(|sealed| self.sealer.open(&digest, &sealed)).transpose()
    }

    /// Notes are small values beside the records. They cannot be shredded, so they hold nothing of a record.
    pub fn note(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.note_in(name, |digest| self.tree.get(Part::Note, digest))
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
        let commit = self.tree.get(Part::Outbox, &(after + 1).to_be_bytes())?.ok_or_else(damaged)?;
        let [address, length, last] = numbers(&commit)?;
        let (entries, mut messages) = (self.tree.log.read(Span { address, length })?, Vec::new());
        let mut rest = &entries[..];
        while let Some((head, sealed)) = log::take_entry(&mut rest)? {
            if head.number > after
                && let Some(cipher) = self.cipher(&head)?
            {
                let content = cipher.open(&head.label(), sealed.to_vec(), 0)?;
                messages.push(Outgoing { number: head.number, id: seal::id_of(sealed), content });
            }
        }
        rest.is_empty().then_some(Some((messages, last))).ok_or_else(damaged)
    }

    /// Takes all messages up to the end of a commit out of the outbox, and frees some of the room of earlier forms.
    pub fn mark_sent(&self, upto: u64) -> Result<()> {
        if upto <= self.sent() {
            return Ok(());
        }
        let mut change = self.change();
        change.mark_sent(upto)?;
        while change.tidy()? {
            change.commit(false)?;
            change = self.change();
        }
        change.commit_as(Outlasts::Kill)
    }

    /// Overwrites the salts and the records that a commit has given up. After a crash this is done at the next opening.
    fn shred_the_doomed(&self) -> Result<()> {
        let (slots, mut addresses, mut writes) =
            (self.tree.numbers(Part::Doomed, 0, u64::MAX)?, Vec::new(), Writes::default());
        for slot in slots.iter().map(|slot| slot.to_be_bytes()) {
            addresses.extend(numbers::<1>(&self.tree.get(Part::Doomed, &slot)?.ok_or_else(damaged)?)?);
            writes.remove(Part::Doomed, &slot);
        }
        self.salts.shred(&slots)?;
        self.tree.log.wipe(addresses.into_iter())?;
        self.tree.write(writes, false)
    }
}
