//! Tokens. New values are appended to a log in the state, a sealed block at a time, and whoever is first to append a
//! block's number has it. That is all that processes share.
//!
//! A token is its value's place in the log and its block's random salt, encrypted. Nothing of the value goes into it, and
//! the salt keeps a state that was restored from giving a lost token to another value.
//!
//! A block is its salt, and then each value after its length in four bytes.

use std::collections::BTreeMap;
use std::sync::Arc;

use aes_gcm::aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt};
use aes_gcm::aes::{Aes256, Block};
use aes_gcm::{Aes256Gcm, KeyInit};
use parking_lot::RwLock;
use secrecy::zeroize::Zeroizing;
use transship_core::sorter::part;
use transship_core::{Error, Result, id};

use super::Keyed;
use super::index::{Digest, Index, Place, Salt, place};
use crate::State;
use crate::key::cipher;
use crate::secrets::{seal, unseal};

pub const MOST_IN_BLOCK: usize = 1 << 18;
const BLOCKS_AT_ONCE: u32 = 4;

pub type Token = [u8; 16];

struct Log {
    state: Arc<State>,
    cipher: Aes256Gcm,
}

struct Opened(Zeroizing<Vec<u8>>);

impl Opened {
    fn salt(&self) -> Salt {
        part(&self.0, 0)
    }

    fn values(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.0[size_of::<Salt>()..];
        std::iter::from_fn(move || {
            let (length, more) = rest.split_first_chunk()?;
            let value;
            (value, rest) = more.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            Some(value)
        })
    }
}

fn damaged() -> Error {
    Error::system("the tokens in the state are damaged").hint("restore the state from a backup")
}

impl Log {
    fn open(&self, number: u32, sealed: &[u8]) -> Result<Opened> {
        unseal(&self.cipher, &number.to_string(), sealed).map(Opened).ok_or_else(damaged)
    }

    fn block(&self, number: u32) -> Result<Option<Opened>> {
        self.state.blocks(number, 1)?.first().map(|(_, sealed)| self.open(number, sealed)).transpose()
    }
}

pub struct Tokens {
    log: Log,
    digests: Keyed,
    places: Aes256,
    /// Read on first need, since revealing takes none.
    index: RwLock<Option<Index>>,
}

impl Tokens {
    pub fn open(state: Arc<State>) -> Result<Self> {
        Ok(Self {
            digests: Keyed::new(&state.key_for("transship token digests 1")?)?,
            places: Aes256::new_from_slice(&state.key_for("transship token places 1")?[..]).map_err(Error::system)?,
            log: Log { cipher: cipher(&state.key_for("transship token blocks 1")?[..])?, state },
            index: RwLock::new(None),
        })
    }

    /// Takes in the blocks that the index lacks.
    fn catch_up(&self, index: &mut Index) -> Result<()> {
        while let blocks @ [_, ..] = &self.log.state.blocks(index.next, BLOCKS_AT_ONCE)?[..] {
            for (_, sealed) in blocks {
                // A block opens only under its own number, so none can be missing.
                let block = self.log.open(index.next, sealed)?;
                index.add(block.salt(), &block.values().map(|value| self.digests.digest(value)).collect::<Vec<_>>())?;
            }
        }
        Ok(())
    }

    /// Gives the values that have no place one. `looked_at` is what the index had filed when they were looked for.
    fn append(
        &self,
        values: &[&[u8]],
        digests: &[Digest],
        places: &mut [Option<Place>],
        mut looked_at: Option<u32>,
    ) -> Result<()> {
        let mut guard = self.index.write();
        let index = match &mut *guard {
            Some(index) => index,
            unread => {
                let salt_of = |number| Ok(self.log.block(number)?.map(|block| block.salt()));
                let mut index = Index::open(self.log.state.folder().join("tokens"), salt_of)?;
                self.catch_up(&mut index)?;
                unread.insert(index)
            }
        };
        loop {
            index.make_room(places.iter().filter(|place| place.is_none()).count())?;
            if looked_at.replace(index.filed()) != Some(index.filed()) {
                index.find(digests, places)?;
            }
            let (number, salt): (u32, Salt) = (index.next, id::random_bytes()?);
            let mut block = Zeroizing::new(salt.to_vec());
            index.propose(salt, digests, places, |at| {
                block.extend_from_slice(&(values[at].len() as u32).to_be_bytes());
                block.extend_from_slice(values[at]);
            });
            if block.len() == salt.len() {
                return Ok(());
            }
            let sealed = seal(&self.log.cipher, &number.to_string(), &block);
            let is_first = sealed.and_then(|sealed| self.log.state.append_block(number, &sealed));
            if matches!(is_first, Ok(true)) {
                return index.confirm(salt);
            }
            index.withdraw(places);
            is_first?;
            self.catch_up(index)?;
            if index.next == number {
                return Err(damaged());
            }
        }
    }

    /// For at most [`MOST_IN_BLOCK`] values, each shorter than 4 GiB.
    pub fn obtain(&self, values: &[&[u8]]) -> Result<Vec<Token>> {
        let digests: Vec<Digest> = values.iter().map(|value| self.digests.digest(value)).collect();
        let mut places = vec![None; values.len()];
        let looked_at =
            self.index.read().as_ref().map(|index| index.find(&digests, &mut places).map(|()| index.filed()));
        let looked_at = looked_at.transpose()?;
        if places.contains(&None) {
            self.append(values, &digests, &mut places, looked_at)?;
        }
        let padded = |place: Option<Place>| {
            let mut block = Block::default();
            block[..size_of::<Place>()].copy_from_slice(&place?);
            Some(block)
        };
        let mut blocks: Vec<Block> = places.into_iter().map(padded).collect::<Option<_>>().ok_or_else(damaged)?;
        self.places.encrypt_blocks(&mut blocks);
        Ok(blocks.into_iter().map(Into::into).collect())
    }

    pub fn values(&self, tokens: &[Option<Token>]) -> Result<Vec<Option<Vec<u8>>>> {
        let mut wanted = BTreeMap::<u32, Vec<(usize, Place)>>::new();
        for (at, token) in tokens.iter().enumerate() {
            let Some(mut block) = token.map(Block::from) else { continue };
            self.places.decrypt_block(&mut block);
            if block[size_of::<Place>()..] == [0; 4] {
                wanted.entry(u32::from_be_bytes(part(&block, 0))).or_default().push((at, part(&block, 0)));
            }
        }
        let mut found = vec![None; tokens.len()];
        for (number, places) in wanted {
            let Some(block) = self.log.block(number)? else { continue };
            let values: Vec<&[u8]> = block.values().collect();
            for (at, own) in places {
                let position = u32::from_be_bytes([0, own[4], own[5], own[6]]) as usize;
                let is_its_own = own == place(number, position, block.salt());
                found[at] = values.get(position).filter(|_| is_its_own).map(|value| value.to_vec());
            }
        }
        Ok(found)
    }
}
