//! A nameless temporary file of AES-256-GCM blobs.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use aes_gcm::aead::AeadInOut;
use aes_gcm::{Aes256Gcm, Nonce};
use parking_lot::Mutex;
use transship_core::{Blob, Error, Result, Spool};

use crate::Keys;

const TAG_BYTES: usize = 16;

/// Needs no key and no file until something is put in it.
pub struct EncryptedSpool {
    keys: Arc<Keys>,
    opened: OnceLock<Result<(Aes256Gcm, Mutex<File>)>>,
    end: AtomicU64,
}

fn failed(cause: std::io::Error) -> Error {
    Error::io("use the temporary folder", std::env::temp_dir().display(), cause).hint("TMPDIR names another folder")
}

/// The key belongs to this spool alone and no offset is used twice, so no nonce repeats.
fn nonce(offset: u64) -> Nonce<aes_gcm::aead::consts::U12> {
    let mut nonce = [0; 12];
    nonce[4..].copy_from_slice(&offset.to_be_bytes());
    nonce.into()
}

impl EncryptedSpool {
    pub fn new(keys: Arc<Keys>) -> Self {
        Self { keys, opened: OnceLock::new(), end: AtomicU64::new(0) }
    }

    fn opened(&self) -> Result<&(Aes256Gcm, Mutex<File>)> {
        let open = || Ok((self.keys.single_use_cipher()?, Mutex::new(tempfile::tempfile().map_err(failed)?)));
        self.opened.get_or_init(open).as_ref().map_err(Error::clone)
    }
}

impl Spool for EncryptedSpool {
    fn put(&self, mut bytes: Vec<u8>) -> Result<Blob> {
        let (cipher, file) = self.opened()?;
        let length = bytes.len() + TAG_BYTES;
        let offset = self.end.fetch_add(length as u64, Relaxed);
        cipher.encrypt_in_place(&nonce(offset), b"", &mut bytes).map_err(Error::system)?;
        let mut file = file.lock();
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(&bytes)).map_err(failed)?;
        Ok(Blob { offset, length })
    }

    fn get(&self, blob: Blob) -> Result<Vec<u8>> {
        let (cipher, file) = self.opened()?;
        let mut bytes = vec![0; blob.length];
        {
            let mut file = file.lock();
            file.seek(SeekFrom::Start(blob.offset)).and_then(|_| file.read_exact(&mut bytes)).map_err(failed)?;
        }
        let decrypted = cipher.decrypt_in_place(&nonce(blob.offset), b"", &mut bytes);
        decrypted.map(|()| bytes).map_err(|_| Error::system("the temporary file was altered"))
    }
}
