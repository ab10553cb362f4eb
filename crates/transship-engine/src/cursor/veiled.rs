//! A window's file, which under `protect` is encrypted: it has cursor values, and hashes from which rows can be guessed.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use crate::protect::Custody;

/// Ends the name of a file that is encrypted.
pub const VEILED: &str = "-veiled1";

pub struct Veiled {
    pub file: File,
    name: String,
    custody: Option<Arc<Custody>>,
}

impl Veiled {
    pub fn new(file: File, name: &str, custody: &Option<Arc<Custody>>) -> Self {
        Self { file, name: name.to_owned(), custody: custody.clone().filter(|_| name.ends_with(VEILED)) }
    }

    fn veil(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.custody
            .iter()
            .try_for_each(|custody| custody.keys()?.veil(&self.name, offset, bytes))
            .map_err(io::Error::other)
    }
}

impl Read for Veiled {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (offset, count) = (self.file.stream_position()?, self.file.read(buffer)?);
        self.veil(offset, &mut buffer[..count]).map(|()| count)
    }
}

impl Write for Veiled {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (offset, mut bytes) = (self.file.stream_position()?, bytes.to_vec());
        self.veil(offset, &mut bytes).and_then(|()| self.file.write(&bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for Veiled {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}
