//! Formats that a program adds.

use std::io::{BufRead, BufReader, Read};
use std::sync::{Arc, OnceLock};

use arrow_array::RecordBatch;
use transship_core::{Error, Reading, Result};

use crate::{Batches, Input, Syntax};

/// Each one's extension, once they are installed.
pub static SYNTAXES: OnceLock<Vec<(&'static str, Syntax)>> = OnceLock::new();

/// A format, with its options. Listing, compression, staging and commits are not its concern.
pub trait Codec: Send + Sync {
    fn decode(&self, file: Box<dyn BufRead>) -> Result<Batches>;

    /// A file is what this gives for each batch, one after the other.
    fn encode(&self, _rows: &RecordBatch, _out: &mut Vec<u8>) -> Result<()> {
        Err(read_only())
    }
}

pub(crate) fn read_only() -> Error {
    Error::usage("this format cannot be written here")
}

pub fn open(input: &Input, codec: Arc<dyn Codec>) -> Result<Box<dyn Reading>> {
    let file = input.clone();
    Batches::reading(&input.name, input.bytes.size(), move || {
        let unpack = |stored: Box<dyn Read + Send>| match file.format.compression {
            Some(compression) => compression.decoder(stored),
            None => Ok(stored),
        };
        let bytes = file.bytes.read_from(0).and_then(unpack).map_err(|cause| Error::io("read", &file.name, cause))?;
        codec.decode(Box::new(BufReader::new(bytes)))
    })
}
