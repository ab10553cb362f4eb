//! A file to be read, wherever its bytes are kept.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use transship_core::{Result, Split};

use transship_core::Spooled;

use crate::text::TextFile;
use crate::{Encoding, Format};

/// Bytes that can be read again, from any offset.
pub trait Stored: Send + Sync {
    fn size(&self) -> u64;

    fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>>;

    /// Whether each read waits for a network, so that a few large ones beat many small ones.
    fn is_remote(&self) -> bool {
        false
    }

    /// Whether reading from an offset takes as long as reading all that comes before it.
    fn is_sequential(&self) -> bool {
        false
    }

    /// A range that passes the end comes back shorter.
    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let read = |range: &Range<u64>| {
            let length = range.end.min(self.size()).saturating_sub(range.start);
            let mut bytes = Vec::with_capacity(length as usize);
            self.read_from(range.start)?.take(length).read_to_end(&mut bytes).map(|_| bytes.into())
        };
        ranges.iter().map(read).collect()
    }
}

impl Stored for Arc<Spooled> {
    fn size(&self) -> u64 {
        Spooled::size(self)
    }

    fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(self.clone().reader(offset)))
    }
}

impl Stored for Bytes {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(io::Cursor::new(self.slice(offset.min(self.size()) as usize..))))
    }
}

#[derive(Clone)]
pub struct Input {
    /// As messages show it.
    pub name: String,
    pub format: Format,
    pub bytes: Arc<dyn Stored>,
}

/// The first bytes of a file.
struct Head(Arc<dyn Stored>, u64);

impl Stored for Head {
    fn size(&self) -> u64 {
        self.1
    }

    fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(self.0.read_from(offset)?.take(self.1.saturating_sub(offset))))
    }

    fn is_sequential(&self) -> bool {
        self.0.is_sequential()
    }
}

impl Input {
    /// Where the lines start that follow the first `size` stored bytes, as a [`Split`] counts.
    /// `None` if those bytes end within a line.
    pub fn lines_after(&self, size: u64, encoding: Option<Encoding>, setting: &'static str) -> Result<Option<u64>> {
        let head = Self { bytes: Arc::new(Head(self.bytes.clone(), size)), ..self.clone() };
        let head = TextFile::new(&head, encoding, setting)?;
        let mut length = head.seekable_length().unwrap_or(0);
        if head.seekable_length().is_none() {
            head.scan(&Split::whole(0, size), None, |block| {
                length = block.offset + block.bytes.len() as u64;
                // The last character may be cut off, and is then checked with the next block.
                Ok(block.bytes.len().saturating_sub(4))
            })?;
        }
        let Some(last) = length.checked_sub(1) else { return Ok(Some(0)) };
        Ok(match TextFile::new(self, encoding, setting)?.window(last, 3)?[..] {
            [b'\r', b'\n', ..] => Some(length + 1),
            [b'\r' | b'\n', ..] | [_] => Some(length),
            [_, b'\r', b'\n'] => Some(length + 2),
            [_, b'\r' | b'\n', ..] => Some(length + 1),
            _ => None,
        })
    }
}
