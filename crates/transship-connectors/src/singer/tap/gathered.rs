//! Each stream's messages since its last commit, and how far they reached at the last STATE.

use std::io::{self, Read};
use std::sync::Arc;

use indexmap::IndexMap;
use transship_core::{Error, Result, Spool, Spooled, Spools};
use transship_formats::Stored;

/// What a stream's messages amount to, up to some point.
#[derive(Clone, Default)]
pub struct Tally {
    bytes: u64,
    pub rows: u64,
    /// The last SCHEMA message.
    schema: Arc<[u8]>,
    /// That message's `key_properties`.
    key: Arc<[String]>,
    /// Whether some of the rows came under another key.
    pub is_rekeyed: bool,
    /// The version that was named last, by a record or an ACTIVATE_VERSION.
    pub version: Option<i128>,
    /// Whether it was activated; and whether that came after records of it, so that they are all there.
    pub is_active: bool,
    pub is_complete: bool,
    /// Whether some of the rows are of another version.
    pub is_mixed: bool,
    has_records: bool,
}

impl Tally {
    fn meet(&mut self, version: Option<i128>) {
        if version.is_some() && version != self.version {
            self.is_mixed |= self.version.is_some() && self.rows > 0;
            self.has_records &= self.version.is_none();
            (self.version, self.is_active, self.is_complete) = (version, false, false);
        }
    }

    /// What all its rows can be merged by. `listed` is the catalog's key.
    pub fn key_or(&self, listed: Vec<String>) -> Vec<String> {
        match &self.key[..] {
            _ if self.is_rekeyed => Vec::new(),
            [] => listed,
            key => key.to_vec(),
        }
    }

    /// Whether the stream has had any message.
    pub fn is_announced(&self) -> bool {
        !self.schema.is_empty() || self.version.is_some()
    }
}

pub(super) enum Kind {
    Schema(Vec<String>),
    Record(Option<i128>),
    Activation(Option<i128>),
}

struct Buffer {
    bytes: Spooled,
    now: Tally,
    /// At the mark before its last message, and that mark's number.
    marked: (Tally, u64),
}

/// The first bytes of a spool.
struct Head(Arc<Spooled>, u64);

impl Stored for Head {
    fn size(&self) -> u64 {
        self.1
    }

    fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(self.0.clone().reader(offset).take(self.1.saturating_sub(offset))))
    }
}

pub struct Gathered {
    buffers: IndexMap<String, Buffer>,
    spools: Spools,
    /// The streams share one, so that a tap with many needs few open files.
    spool: Arc<dyn Spool>,
    /// How often [`Self::mark`] was called.
    pub marks: u64,
    /// The value of the last STATE.
    pub state: Option<String>,
    /// All that has ever been gathered.
    pub bytes: u64,
}

impl Gathered {
    pub fn new(spools: Spools) -> Self {
        Self { buffers: IndexMap::new(), spool: spools(), spools, marks: 0, state: None, bytes: 0 }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.buffers.keys()
    }

    /// Gives the stream's number.
    pub(super) fn admit(&mut self, name: &str) -> usize {
        let entry = self.buffers.entry(name.to_owned());
        let number = entry.index();
        entry.or_insert_with(|| Buffer {
            bytes: Spooled::new(self.spool.clone()),
            now: Tally::default(),
            marked: (Tally::default(), self.marks),
        });
        number
    }

    pub(super) fn push(&mut self, stream: usize, kind: Kind, line: &[u8]) -> Result<()> {
        let Buffer { bytes, now, marked } = &mut self.buffers[stream];
        if marked.1 != self.marks {
            *marked = (now.clone(), self.marks);
        }
        match kind {
            Kind::Schema(_) if *now.schema == *line => return Ok(()),
            Kind::Schema(key) => {
                now.is_rekeyed |= now.rows > 0 && *now.key != key;
                (now.schema, now.key) = (line.into(), key.into());
            }
            Kind::Record(version) => {
                now.meet(version);
                (now.rows, now.has_records) = (now.rows + 1, true);
            }
            Kind::Activation(version) => {
                now.meet(version);
                (now.is_active, now.is_complete) = (true, now.has_records);
            }
        }
        bytes.push(line).and_then(|()| bytes.push(b"\n"))?;
        (now.bytes, self.bytes) = (bytes.size(), self.bytes + line.len() as u64);
        Ok(())
    }

    /// Lets all that has come so far be taken.
    pub fn mark(&mut self) {
        self.marks += 1;
    }

    pub fn marked(&self, name: &str) -> Tally {
        let at_mark =
            |Buffer { now, marked, .. }: &Buffer| if marked.1 == self.marks { &marked.0 } else { now }.clone();
        self.buffers.get(name).map(at_mark).unwrap_or_default()
    }

    /// Takes these streams' messages up to the mark. What stays starts with the schema that held there.
    pub fn take(&mut self, names: &[&String]) -> Result<IndexMap<String, Arc<dyn Stored>>> {
        let mut taken = IndexMap::new();
        self.spool = (self.spools)();
        for name in names {
            let at_mark = self.marked(name);
            let Some(buffer) = self.buffers.get_mut(*name).filter(|_| at_mark.bytes > 0 && !taken.contains_key(*name))
            else {
                continue;
            };
            let all = Arc::new(std::mem::replace(&mut buffer.bytes, Spooled::new(self.spool.clone())));
            buffer.bytes.push(&[&at_mark.schema[..], b"\n"].concat())?;
            let start =
                Tally { bytes: buffer.bytes.size(), rows: 0, is_mixed: false, is_rekeyed: false, ..at_mark.clone() };
            let (mut rest, mut block) = (all.clone().reader(at_mark.bytes), vec![0; 64 << 10]);
            while let count @ 1.. = rest.read(&mut block).map_err(Error::system)? {
                buffer.bytes.push(&block[..count])?;
            }
            let (now, rows) = (&mut buffer.now, at_mark.rows);
            (now.bytes, now.rows) = (buffer.bytes.size(), now.rows - rows);
            now.is_mixed &= now.version != start.version;
            now.is_rekeyed &= now.key != start.key;
            buffer.marked = (start, self.marks);
            taken.insert((*name).clone(), Arc::new(Head(all, at_mark.bytes)) as _);
        }
        Ok(taken)
    }
}
