//! Reads and writes with many requests under way, so that a distant server is not waited for at each.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{try_join, try_join_all};
use russh_sftp::protocol::{FileAttributes, OpenFlags};

use super::session::{Session, io_error};
use super::stat;
use crate::background::{self, Task};
use crate::files::storage::ranged::Version;
use crate::files::storage::{CHANGED, NewFile, Stat};

/// How much of one file may be sent and not yet confirmed.
const UNCONFIRMED_BYTES: u64 = 2 << 20;

#[derive(Clone)]
pub struct Download {
    pub session: Arc<Session>,
    pub path: String,
    pub stat: Stat,
}

/// A server may send less than it is asked for.
async fn read_all(session: &Session, handle: &[u8], range: Range<u64>) -> io::Result<Vec<u8>> {
    let (mut bytes, length) = (Vec::new(), (range.end - range.start) as usize);
    while bytes.len() < length {
        let read = session.requests.read(handle, range.start + bytes.len() as u64, (length - bytes.len()) as u32).await;
        match read.map_err(io_error) {
            Ok(read) if !read.data.is_empty() => bytes.extend(read.data),
            Err(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => return Err(cause),
            _ => return Err(io::Error::other(CHANGED)),
        }
    }
    bytes.truncate(length);
    Ok(bytes)
}

fn close_unawaited(session: Arc<Session>, handle: Vec<u8>) {
    background::start(async move { session.requests.close(handle).await.is_ok() });
}

impl Version for Download {
    fn size(&self) -> u64 {
        self.stat.size
    }

    async fn get(self, range: Range<u64>) -> io::Result<Bytes> {
        let (session, step) = (&self.session, self.session.request_bytes);
        let opened = session.requests.open(self.path, OpenFlags::READ, FileAttributes::empty()).await;
        let handle = opened.map_err(io_error)?.handle.into_bytes();
        let pieces = range.clone().step_by(step as usize).map(|start| start..range.end.min(start + step));
        let reads = try_join_all(pieces.map(|piece| read_all(session, &handle, piece)).collect::<Vec<_>>());
        let read = try_join(reads, async { session.requests.fstat(&handle[..]).await.map_err(io_error) }).await;
        close_unawaited(session.clone(), handle);
        let (pieces, now) = read?;
        let is_same = stat(&now.attrs).is_some_and(|now| now.revision == self.stat.revision);
        is_same.then(|| pieces.concat().into()).ok_or_else(|| io::Error::other(CHANGED))
    }
}

pub struct Upload {
    session: Arc<Session>,
    /// Empty once the file is closed.
    handle: Vec<u8>,
    /// When the file that this one replaces was written.
    earlier: Option<u32>,
    offset: u64,
    buffer: Vec<u8>,
    unconfirmed: VecDeque<Task<io::Result<()>>>,
}

impl Upload {
    pub fn new(session: Arc<Session>, handle: Vec<u8>, earlier: Option<u32>) -> Self {
        Self { session, handle, earlier, offset: 0, buffer: Vec::new(), unconfirmed: VecDeque::new() }
    }

    fn confirm(&mut self, most_left: usize) -> io::Result<()> {
        let count = self.unconfirmed.len().saturating_sub(most_left);
        self.unconfirmed.drain(..count).try_for_each(|write| write.wait()?)
    }

    fn send(&mut self) -> io::Result<()> {
        if !self.buffer.is_empty() {
            let sent = self.session.requests.write_nowait(&self.handle, self.offset, &self.buffer).map_err(io_error)?;
            self.unconfirmed.push_back(background::start(async { sent.await.map(drop).map_err(io_error) }));
            self.offset += self.buffer.len() as u64;
            self.buffer.clear();
        }
        self.confirm((UNCONFIRMED_BYTES / self.session.request_bytes) as usize)
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() as u64 == self.session.request_bytes {
            self.send()?;
        }
        let count = bytes.len().min(self.session.request_bytes as usize - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Upload {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.send().and_then(|()| self.confirm(0))?;
        let (session, handle, earlier) = (self.session.clone(), std::mem::take(&mut self.handle), self.earlier);
        let finish = async move {
            let requests = &session.requests;
            // Times are whole seconds, and two writings of a file must not look alike.
            if let Some(earlier) = earlier
                && requests.fstat(&handle[..]).await?.attrs.mtime <= Some(earlier)
            {
                let later = Some(earlier.saturating_add(1));
                let _ = requests
                    .fsetstat(&handle[..], FileAttributes { atime: later, mtime: later, ..FileAttributes::empty() })
                    .await;
            }
            if session.can_sync {
                requests.fsync(&handle[..]).await?;
            }
            requests.close(handle).await
        };
        background::run(finish)?.map(drop).map_err(io_error)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if !self.handle.is_empty() {
            close_unawaited(self.session.clone(), std::mem::take(&mut self.handle));
        }
    }
}
