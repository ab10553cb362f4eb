//! One version of an object.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectStore};

use super::request::io_error;
use crate::files::storage::ranged::{Ranged, Version};
use crate::files::storage::{CHANGED, Stat};

#[derive(Clone)]
pub struct Object {
    store: Arc<dyn ObjectStore>,
    key: Key,
    tag: Option<String>,
    size: u64,
}

impl Object {
    pub fn open(store: Arc<dyn ObjectStore>, key: Key, stat: &Stat) -> Ranged<Self> {
        Ranged::new(Self { store, key, tag: super::tag_of(stat), size: stat.size })
    }
}

impl Version for Object {
    fn size(&self) -> u64 {
        self.size
    }

    async fn get(self, range: Range<u64>) -> io::Result<Bytes> {
        let options = GetOptions { if_match: self.tag, range: Some(range.clone().into()), ..GetOptions::default() };
        let reply = self.store.get_opts(&self.key, options).await.map_err(io_error)?;
        let (size, bytes) = (reply.meta.size, reply.bytes().await.map_err(io_error)?);
        let is_whole = size == self.size && bytes.len() as u64 == range.end - range.start;
        is_whole.then_some(bytes).ok_or_else(|| io::Error::other(CHANGED))
    }
}
