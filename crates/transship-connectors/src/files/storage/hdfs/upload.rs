//! Writes a file that is on the DataNodes' disks once it is finished.

use std::io::{self, Write};
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, HdfsError, WriteOptions};

use super::request;
use crate::files::storage::NewFile;

/// A smaller file is only begun when it is finished, which many can be side by side.
const HELD_BYTES: usize = 256 << 10;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// How the NameNode says that a file is closed already.
const CLOSED: &str = "is not open for writing";

pub struct Upload {
    client: Client,
    path: String,
    options: WriteOptions,
    held: Vec<u8>,
    length: usize,
    file: Option<FileWriter>,
}

impl Upload {
    pub fn new(client: Client, path: String, permission: u32) -> Self {
        // A folder that has gone was removed by a later writer, and must not come back.
        let options = WriteOptions::default().overwrite(true).create_parent(false).permission(permission);
        Self { client, path, options, held: Vec::new(), length: 0, file: None }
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
        self.length += count;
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
        let (client, path, length) = (self.client.clone(), self.path.clone(), self.length);
        request::run(async {
            let file = self.send().await?;
            file.hsync().await?;
            // The NameNode often hears of the last block just after the first try to close, and the client would then
            // sleep for half a second.
            if let Either::Left((closed, _)) = select(pin!(file.close()), pin!(reported(&client, &path, length))).await
            {
                return closed;
            }
            match file.close().await {
                // The first try closed it after all.
                Err(HdfsError::RPCError(_, message) | HdfsError::FileNotFound(message)) if message.contains(CLOSED) => {
                    Ok(())
                }
                closed => closed,
            }
        })
    }
}

/// Waits until all of a file's blocks are complete. The last can be only once the NameNode has had a call to close.
async fn reported(client: &Client, path: &str, length: usize) {
    for tries in 1.. {
        tokio::time::sleep(FIRST_PAUSE * tries).await;
        if client.read(path).await.is_ok_and(|file| file.file_length() == length) {
            return;
        }
    }
}
