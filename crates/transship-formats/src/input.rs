//! A file to be read, wherever its bytes are kept.

use std::io::{self, Read};
use std::sync::Arc;

use crate::Format;

/// Bytes that can be read again, from any offset.
pub trait Stored: Send + Sync {
    fn size(&self) -> u64;
    fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>>;
}

#[derive(Clone)]
pub struct Input {
    /// As messages show it.
    pub name: String,
    pub format: Format,
    pub bytes: Arc<dyn Stored>,
}
