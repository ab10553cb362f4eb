//! Unpacks a member while it is read, and holds it to the size and checksum that the archive states.

use std::io::{self, BufReader, ErrorKind, Read};
use std::sync::Arc;

use parking_lot::Mutex;
use transship_core::Place;

use super::HEADER_BYTES;
use crate::{Compression, Stored};

/// Parquet, Avro and workbooks are read in many pieces, mostly forwards. The last few unpackers are kept, so that the
/// next piece need not be unpacked from the start.
static PAUSED: Mutex<Vec<Unpacker>> = Mutex::new(Vec::new());
const MOST_PAUSED: usize = 8;
const WORTH_PAUSING: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Stored,
    Deflate,
    Zstd,
}

pub struct Packed {
    pub shown: String,
    pub archive: Arc<dyn Stored>,
    /// Of its header.
    pub start: u64,
    pub length: u64,
    pub method: Method,
    pub size: u64,
    pub checksum: u32,
}

pub struct Unpacked(Arc<Packed>);

struct Unpacker {
    packed: Arc<Packed>,
    bytes: Box<dyn Read + Send>,
    at: u64,
    /// `None` if the start was passed over.
    checksum: Option<flate2::Crc>,
}

/// Pauses its unpacker when it is dropped, unless that has failed.
struct Pausing(Option<Unpacker>);

impl Packed {
    fn damaged(&self, cause: impl std::fmt::Display) -> io::Error {
        io::Error::other(super::damaged(cause).at(Place::source(&self.shown)))
    }

    /// Tells damage from a failed read.
    fn explain(&self, cause: io::Error) -> io::Error {
        match cause.kind() {
            ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::UnexpectedEof => self.damaged(cause),
            _ => cause,
        }
    }

    /// Starts at `offset` if that costs nothing, and otherwise at the start.
    fn unpacker(self: &Arc<Self>, offset: u64) -> io::Result<Unpacker> {
        let (mut stored, mut header) = (self.archive.read_from(self.start)?, [0; HEADER_BYTES as usize]);
        stored.read_exact(&mut header)?;
        let [b'P', b'K', 3, 4, .., a, b, c, d] = header else { return Err(self.damaged("a member has no header")) };
        let names = u64::from(u16::from_le_bytes([a, b])) + u64::from(u16::from_le_bytes([c, d]));
        let at = if self.method == Method::Stored { offset } else { 0 };
        match at {
            0 => drop(io::copy(&mut (&mut stored).take(names), &mut io::sink())?),
            _ => stored = self.archive.read_from(self.start + HEADER_BYTES + names + at)?,
        }
        let stored = stored.take(self.length.saturating_sub(at));
        let bytes: Box<dyn Read + Send> = match self.method {
            Method::Stored => Box::new(stored),
            Method::Deflate => {
                Box::new(flate2::bufread::DeflateDecoder::new(BufReader::with_capacity(64 << 10, stored)))
            }
            Method::Zstd => Compression::Zstd.decoder(stored)?,
        };
        Ok(Unpacker { packed: self.clone(), bytes, at, checksum: (at == 0).then(flate2::Crc::new) })
    }
}

impl Read for Unpacker {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let count = self.bytes.read(buffer).map_err(|cause| self.packed.explain(cause))?;
        self.at += count as u64;
        self.checksum.iter_mut().for_each(|checksum| checksum.update(&buffer[..count]));
        let Packed { size, checksum, .. } = *self.packed;
        if self.at > size || (count == 0 && self.at < size) {
            return Err(self.packed.damaged("a member is not of the size that it states"));
        }
        if self.at == size && self.checksum.as_ref().is_some_and(|own| own.sum() != checksum) {
            return Err(self.packed.damaged("a member's checksum is wrong"));
        }
        Ok(count)
    }
}

impl Read for Pausing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let outcome = self.0.as_mut().ok_or(ErrorKind::BrokenPipe)?.read(buffer);
        if outcome.as_ref().is_err_and(|cause| cause.kind() != ErrorKind::Interrupted) {
            self.0 = None;
        }
        outcome
    }
}

impl Drop for Pausing {
    fn drop(&mut self) {
        let is_worth =
            |own: &Unpacker| own.packed.method != Method::Stored && (WORTH_PAUSING..own.packed.size).contains(&own.at);
        let Some(unpacker) = self.0.take().filter(is_worth) else { return };
        let mut paused = PAUSED.lock();
        let oldest = (paused.len() >= MOST_PAUSED).then(|| paused.remove(0));
        paused.push(unpacker);
        drop(paused);
        drop(oldest);
    }
}

impl Unpacked {
    pub fn new(packed: Packed) -> Self {
        Self(Arc::new(packed))
    }

    fn resume(&self, offset: u64) -> Option<Unpacker> {
        let mut paused = PAUSED.lock();
        let usable = paused.iter().enumerate().filter(|(_, own)| Arc::ptr_eq(&own.packed, &self.0) && own.at <= offset);
        let (index, _) = usable.max_by_key(|(_, own)| own.at)?;
        Some(paused.remove(index))
    }
}

impl Drop for Unpacked {
    fn drop(&mut self) {
        while self.resume(u64::MAX).is_some() {}
    }
}

impl Stored for Unpacked {
    fn size(&self) -> u64 {
        self.0.size
    }

    fn is_sequential(&self) -> bool {
        true
    }

    fn is_remote(&self) -> bool {
        self.0.archive.is_remote()
    }

    fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        let offset = offset.min(self.size());
        let fresh = || self.0.unpacker(offset).map_err(|cause| self.0.explain(cause));
        let mut unpacker = self.resume(offset).map_or_else(fresh, Ok)?;
        let before = offset - unpacker.at;
        io::copy(&mut (&mut unpacker).take(before), &mut io::sink())?;
        Ok(Box::new(Pausing(Some(unpacker))))
    }
}
