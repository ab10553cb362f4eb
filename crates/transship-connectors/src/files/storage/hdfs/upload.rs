//! Writes a file that is on the DataNodes' disks once it is finished.

use std::io::{self, Write};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{Either, select};
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, HdfsError, WriteOptions};

use super::protection::Protection;
use super::request::{self, Reply, Tries};
use crate::files::storage::NewFile;

/// A smaller file is only begun when it is finished, which many can be side by side.
const HELD_BYTES: usize = 256 << 10;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// How the NameNode says that a file is closed already.
const CLOSED: &str = "is not open for writing";
/// Longer than a DataNode's heartbeat, since asking again starts the recovery again.
const RECOVERY_PAUSE: Duration = Duration::from_secs(4);
const RECOVERY_TRIES: u32 = 6;

pub struct Upload {
    client: Client,
    protection: Arc<Protection>,
    path: String,
    options: WriteOptions,
    held: Vec<u8>,
    length: usize,
    file: Option<FileWriter>,
}

impl Upload {
    pub fn new(client: Client, protection: Arc<Protection>, path: String, permission: u32) -> Self {
        // A folder that has gone was removed by a later writer, and must not come back.
        let options = WriteOptions::default().overwrite(true).create_parent(false).permission(permission);
        Self { client, protection, path, options, held: Vec::new(), length: 0, file: None }
    }

    async fn send(&mut self, is_last: bool) -> Reply<()> {
        let (bytes, mut tries) = (Bytes::from(std::mem::take(&mut self.held)), Tries::default());
        while let Err(cause) = self.try_to_send(bytes.clone(), is_last).await {
            tries.after(&self.client, cause).await?;
        }
        Ok(())
    }

    /// A failure leaves no `file`.
    async fn try_to_send(&mut self, mut bytes: Bytes, is_last: bool) -> Reply<()> {
        let mut file = match self.file.take() {
            Some(file) => file,
            None if bytes.len() == self.length => self.client.create(&self.path, &self.options).await?,
            // The NameNode is called only once the DataNodes have all earlier bytes, so what is missing is in hand.
            None => {
                let missing = self.length.checked_sub(self.recovered_length().await?);
                let start = missing.and_then(|missing| bytes.len().checked_sub(missing));
                bytes = bytes.slice(start.ok_or_else(unrecovered)?..);
                self.client.append(&self.path).await?
            }
        };
        file.write_bytes(bytes).await?;
        if is_last {
            return self.close(file).await;
        }
        self.file = Some(file);
        Ok(())
    }

    /// Has the NameNode close the file with what the DataNodes have of it.
    async fn recovered_length(&self) -> Reply<usize> {
        for tries in 1..=RECOVERY_TRIES {
            if self.client.recover_lease(&self.path).await? {
                return Ok(self.client.get_file_info(&self.path).await?.length);
            }
            tokio::time::sleep(RECOVERY_PAUSE * tries).await;
        }
        Err(unrecovered())
    }

    async fn close(&self, mut file: FileWriter) -> Reply<()> {
        match file.hsync().await {
            // HDFS cannot sync such a file.
            Err(HdfsError::OperationFailed(message)) if message.contains("erasure-coded") => {}
            synced => synced?,
        }
        // The NameNode often hears of the last block just after the first try to close, and the client would then
        // sleep for half a second.
        if let Either::Left((closed, _)) =
            select(pin!(file.close()), pin!(reported(&self.client, &self.path, self.length))).await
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
    }
}

fn unrecovered() -> HdfsError {
    io::Error::other("a file that was being written could not be recovered").into()
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // One byte has the NameNode choose DataNodes, which can then be asked before they get any.
        let asks = self.length == 0 && !self.protection.is_assured();
        let count = bytes.len().min(if asks { 1 } else { HELD_BYTES });
        self.held.extend_from_slice(&bytes[..count]);
        self.length += count;
        if asks || self.held.len() >= HELD_BYTES {
            request::run(self.send(false))?;
        }
        if asks {
            self.protection.check(&self.path)?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Upload {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        request::run(self.send(true))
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
