//! Hands the library the bytes that it asks for.

use std::io::{self, BufReader, Cursor, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use crate::Stored;

/// What all the columns of a remote row group may hold at once, beyond their current pages.
const WINDOWS_BYTES: u64 = 6 << 20;
const LEAST_WINDOW_BYTES: u64 = 16 << 10;

/// Starts the message of a read that failed, to tell it from a file that is damaged.
pub const UNREADABLE: &str = "unreadable: ";

fn unreadable(cause: io::Error) -> ParquetError {
    ParquetError::General(format!("{UNREADABLE}{cause}"))
}

/// One column's bytes, of which a stretch is in memory.
struct Window {
    column: Range<u64>,
    length: u64,
    held: Mutex<(u64, Bytes)>,
}

#[derive(Clone)]
pub struct Chunks {
    stored: Arc<dyn Stored>,
    windows: Arc<[Window]>,
}

impl Chunks {
    pub fn new(stored: &Arc<dyn Stored>) -> Self {
        Self { stored: stored.clone(), windows: Arc::default() }
    }

    /// For reading `columns` side by side. The library asks for each page apart, which over a network is slow.
    pub fn of_columns(stored: &Arc<dyn Stored>, mut columns: Vec<Range<u64>>) -> io::Result<Self> {
        if !stored.is_remote() {
            return Ok(Self::new(stored));
        }
        columns.sort_by_key(|column| column.start);
        let total = columns.iter().map(|column| column.end - column.start).fold(0, u64::saturating_add);
        let share = |column: &Range<u64>| {
            ((column.end - column.start) / total.div_ceil(WINDOWS_BYTES).max(1)).max(LEAST_WINDOW_BYTES)
        };
        let first = |column: &Range<u64>| column.start..column.end.min(column.start.saturating_add(share(column)));
        let held = stored.read_ranges(&columns.iter().map(first).collect::<Vec<_>>())?;
        let window = |(column, held): (Range<u64>, Bytes)| Window {
            length: share(&column),
            held: Mutex::new((column.start, held)),
            column,
        };
        Ok(Self { stored: stored.clone(), windows: columns.into_iter().zip(held).map(window).collect() })
    }

    fn window(&self, start: u64) -> Option<&Window> {
        let index = self.windows.partition_point(|window| window.column.end <= start);
        self.windows.get(index).filter(|window| window.column.contains(&start))
    }

    fn fetch(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let range = start..start.saturating_add(length);
        Ok(self.stored.read_ranges(std::slice::from_ref(&range))?.pop().unwrap_or_default())
    }

    /// At least `length` bytes from `start`, if the file has them.
    fn at_least(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let Some(window) = self.window(start) else { return self.fetch(start, length) };
        let mut held = window.held.lock();
        if start < held.0 || start.saturating_add(length) > held.0 + held.1.len() as u64 {
            *held = (
                start,
                self.fetch(start, window.length.saturating_add(length).min(window.column.end - start).max(length))?,
            );
        }
        Ok(held.1.slice((start - held.0) as usize..))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.stored.size()
    }
}

impl ChunkReader for Chunks {
    type T = Box<dyn Read + Send>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        if self.window(start).is_none() {
            return Ok(Box::new(BufReader::with_capacity(512, self.stored.read_from(start).map_err(unreadable)?)));
        }
        let held = self.at_least(start, 1).map_err(unreadable)?;
        let rest = self.stored.read_from(start + held.len() as u64)?;
        Ok(Box::new(Cursor::new(held).chain(rest)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let bytes =
            Some(self.at_least(start, length as u64).map_err(unreadable)?).filter(|bytes| bytes.len() >= length);
        Ok(bytes.ok_or_else(|| ParquetError::EOF("the file ends too soon".to_owned()))?.slice(..length))
    }
}
