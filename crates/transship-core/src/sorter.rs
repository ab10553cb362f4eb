//! Sorts any number of records that start with a hash, in buckets that overflow into the spool.

use std::sync::Arc;

use crate::{Blob, Result, Spool};

const BUCKET_BYTES: usize = 96 << 10;

pub struct Sorter<const N: usize> {
    spool: Arc<dyn Spool>,
    /// One for each first byte: the records in memory, and those in the spool.
    buckets: Vec<(Vec<u8>, Vec<Blob>)>,
}

impl<const N: usize> Sorter<N> {
    pub fn new(spool: Arc<dyn Spool>) -> Self {
        Self { spool, buckets: vec![Default::default(); 256] }
    }

    /// Adds the record that `parts` make up, which must be `N` bytes in all.
    pub fn push(&mut self, parts: &[&[u8]]) -> Result<()> {
        let (records, spilled) = &mut self.buckets[usize::from(parts[0][0])];
        parts.iter().for_each(|part| records.extend_from_slice(part));
        if records.len() >= BUCKET_BYTES {
            spilled.push(self.spool.put(std::mem::take(records))?);
        }
        Ok(())
    }

    /// Visits, in order, each group of records that share their first `shared` bytes.
    pub fn groups(self, shared: usize, mut visit: impl FnMut(&[[u8; N]]) -> Result<()>) -> Result<()> {
        for (mut bytes, spilled) in self.buckets {
            bytes.reserve_exact(spilled.iter().map(|blob| blob.length).sum());
            for blob in spilled {
                bytes.extend(self.spool.get(blob)?);
            }
            let records: &mut [[u8; N]] = bytes.as_chunks_mut().0;
            records.sort_unstable();
            records.chunk_by(|a, b| a[..shared] == b[..shared]).try_for_each(&mut visit)?;
        }
        Ok(())
    }
}

/// The `N` bytes of a record from `start` on.
pub fn part<const N: usize>(record: &[u8], start: usize) -> [u8; N] {
    std::array::from_fn(|at| record[start + at])
}
