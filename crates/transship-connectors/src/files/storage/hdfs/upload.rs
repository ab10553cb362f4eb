//! Writes a file that is on the DataNodes' disks once it is finished.

use std::io::{self, Write};

use hdfs_native::file::FileWriter;
use hdfs_native::{Client, WriteOptions};

use super::request;
use crate::files::storage::NewFile;

/// A smaller file is only begun when it is finished, which many can be side by side.
const HELD_BYTES: usize = 256 << 10;

pub struct Upload {
    client: Client,
    path: String,
    options: WriteOptions,
    held: Vec<u8>,
    file: Option<FileWriter>,
}

impl Upload {
    pub fn new(client: Client, path: String, permission: u32) -> Self {
        // A folder that has gone was removed by a later writer, and must not come back.
        let options = WriteOptions::default().overwrite(true).create_parent(false).permission(permission);
        Self { client, path, options, held: Vec::new(), file: None }
    }

    async fn send(&mut self) -> request::Reply<&mut FileWriter> {
        let file = match self.file.take() {
            Some(file) => file,
            None => self.client.create(&self.path, &self.options).await?,
        };
        let file = self.file.insert(file);
        file.write_bytes(std::mem::take(&mut self.held).into()).await?;
        Ok(file)
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(HELD_BYTES);
        self.held.extend_from_slice(&bytes[..count]);
        if self.held.len() >= HELD_BYTES {
            request::run(self.send())?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Upload {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        request::run(async {
            let file = self.send().await?;
            file.hsync().await?;
            file.close().await
        })
    }
}
