//! Writes an object as it is made: in one request if it is small, and otherwise in parts.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use object_store::path::Path as Key;
use object_store::{Attributes, MultipartUpload, ObjectStore, PutPayloadMut};

use super::request::{self, Pending, Reply, io_error};
use crate::files::storage::NewFile;

/// The least that S3 takes. It takes 10,000 parts, so they double in size after each [`PARTS_OF_A_SIZE`].
const PART_BYTES: usize = 5 << 20;
const PARTS_OF_A_SIZE: usize = 2000;
/// Shared among all uploads in parts, each of which may have at least one.
const PARTS_UNDER_WAY: usize = 4;

static UPLOADS: AtomicUsize = AtomicUsize::new(0);

pub struct Upload {
    store: Arc<dyn ObjectStore>,
    key: Key,
    attributes: Attributes,
    buffer: PutPayloadMut,
    multipart: Option<Box<dyn MultipartUpload>>,
    parts: usize,
    under_way: VecDeque<Pending<()>>,
    /// Once a part is lost, the object must never be completed.
    has_failed: bool,
}

impl Upload {
    pub fn new(store: Arc<dyn ObjectStore>, key: Key, attributes: Attributes) -> Self {
        let (buffer, under_way) = (PutPayloadMut::new(), VecDeque::new());
        Self { store, key, attributes, buffer, multipart: None, parts: 0, under_way, has_failed: false }
    }

    fn wait_until(&mut self, left: usize) -> Reply<()> {
        let count = self.under_way.len().saturating_sub(left);
        self.under_way.drain(..count).try_for_each(Pending::wait)
    }

    fn send_part(&mut self) -> Reply<()> {
        self.wait_until((PARTS_UNDER_WAY / UPLOADS.load(Relaxed).max(1)).saturating_sub(1))?;
        let (store, key, options) = (self.store.clone(), self.key.clone(), self.attributes.clone().into());
        let begin = || request::run(async move { store.put_multipart_opts(&key, options).await });
        let multipart = self.multipart.take().map_or_else(begin, Ok)?;
        let part = self.multipart.insert(multipart).put_part(std::mem::take(&mut self.buffer).freeze());
        self.under_way.push_back(request::start(part));
        if self.parts == 0 {
            UPLOADS.fetch_add(1, Relaxed);
        }
        self.parts += 1;
        Ok(())
    }

    fn complete(&mut self) -> Reply<()> {
        if self.has_failed {
            return Err(request::failure("a part of it was not written"));
        }
        if self.multipart.is_some() && !self.buffer.is_empty() {
            self.send_part()?;
        }
        self.wait_until(0)?;
        let (store, key, options) = (self.store.clone(), self.key.clone(), self.attributes.clone().into());
        let (multipart, bytes) = (self.multipart.take(), std::mem::take(&mut self.buffer).freeze());
        request::run(async move {
            match multipart {
                Some(mut multipart) => match multipart.complete().await {
                    Err(cause) => multipart.abort().await.or(Ok(())).and(Err(cause)),
                    Ok(_) => Ok(()),
                },
                None => store.put_opts(&key, bytes, options).await.map(drop),
            }
        })
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part_bytes = PART_BYTES << (self.parts / PARTS_OF_A_SIZE).min(4);
        let count = bytes.len().min(part_bytes - self.buffer.content_length());
        self.buffer.extend_from_slice(&bytes[..count]);
        if self.buffer.content_length() == part_bytes {
            self.send_part().inspect_err(|_| self.has_failed = true).map_err(io_error)?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Upload {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.complete().map_err(io_error)
    }
}

impl Drop for Upload {
    /// Parts are billed until their upload is ended.
    fn drop(&mut self) {
        UPLOADS.fetch_sub(self.parts.min(1), Relaxed);
        if let Some(mut multipart) = self.multipart.take() {
            let _ = self.wait_until(0);
            let _ = request::run(async move { multipart.abort().await });
        }
    }
}
