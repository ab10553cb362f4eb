//! A file of random salts, one for each record.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ring::rand::{SecureRandom, SystemRandom};
use transship_core::{Error, Result};

use crate::disk;

pub const FILE: &str = "salts";
const BYTES: u64 = size_of::<Salt>() as u64;
const SHREDDED: Salt = [0; 16];

pub type Salt = [u8; 16];

pub struct Salts(File);

/// Salts that are on disk and unused.
pub struct Fresh {
    pub slot: u64,
    ahead: std::vec::IntoIter<Salt>,
}

impl Fresh {
    pub fn from_slot(slot: u64) -> Self {
        Self { slot, ahead: Vec::new().into_iter() }
    }
}

fn failed(cause: io::Error) -> Error {
    Error::io("use", "the salts of the kept records", cause)
}

impl Salts {
    pub fn open(folder: &Path) -> Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(folder.join(FILE));
        file.and_then(|file| disk::sync_folder(folder).map(|()| Self(file))).map_err(failed)
    }

    /// `None` if it is shredded.
    pub fn read(&self, slot: u64) -> Result<Option<Salt>> {
        let mut salt = SHREDDED;
        self.0.read_exact_at(&mut salt, slot.saturating_mul(BYTES)).map_err(failed)?;
        Ok(Some(salt).filter(|salt| *salt != SHREDDED))
    }

    /// An unused slot and its salt. Salts are made and synced many at a time, before any record needs them.
    pub fn take(&self, fresh: &mut Fresh) -> Result<(u64, Salt)> {
        if fresh.ahead.len() == 0 {
            let mut salts = vec![SHREDDED; fresh.slot.clamp(64, 1 << 16) as usize];
            let bytes = salts.as_flattened_mut();
            SystemRandom::new().fill(bytes).map_err(|_| Error::system("no random numbers are to be had"))?;
            self.0.write_all_at(bytes, fresh.slot * BYTES).and_then(|()| self.0.sync_data()).map_err(failed)?;
            fresh.ahead = salts.into_iter();
        }
        fresh.slot += 1;
        fresh.ahead.next().map(|salt| (fresh.slot - 1, salt)).ok_or_else(super::damaged)
    }

    pub fn shred(&self, slots: &[u64]) -> Result<()> {
        slots.iter().try_for_each(|slot| self.0.write_all_at(&SHREDDED, slot * BYTES)).map_err(failed)?;
        if slots.is_empty() { Ok(()) } else { self.0.sync_data().map_err(failed) }
    }
}
