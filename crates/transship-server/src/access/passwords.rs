//! Passwords: their rule, their Argon2id hashes, and checking them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use transship_core::{Error, Result, Secret};
use transship_store::Account;

use super::throttle::{Peer, Throttle};
use crate::app::blocking;
use crate::problem::{Problem, Reply};

const CHARACTERS: RangeInclusive<usize> = 12..=1000;
/// Each takes 19 MiB.
const HASHES_AT_ONCE: usize = 2;

pub struct Passwords {
    turns: Arc<Semaphore>,
    throttle: Throttle,
}

impl Default for Passwords {
    fn default() -> Self {
        Self { turns: Arc::new(Semaphore::new(HASHES_AT_ONCE)), throttle: Throttle::default() }
    }
}

fn hashed(password: &Secret) -> Result<String> {
    let hash: PasswordHash = Argon2::default().hash_password(password.expose().as_bytes()).map_err(Error::system)?;
    Ok(hash.to_string())
}

fn matches(password: &Secret, hash: Option<&str>) -> Result<bool> {
    match hash.and_then(|hash| PasswordHash::new(hash).ok()) {
        Some(hash) => Ok(Argon2::default().verify_password(password.expose().as_bytes(), &hash).is_ok()),
        // It takes as long as for an account that exists.
        None => hashed(password).map(|_| false),
    }
}

impl Passwords {
    async fn turn(&self) -> Reply<OwnedSemaphorePermit> {
        self.turns.clone().acquire_owned().await.map_err(|_| Problem::fault())
    }

    pub async fn hash(&self, password: Secret) -> Reply<String> {
        if !CHARACTERS.contains(&password.expose().chars().count()) {
            let message = format!("a password needs {} to {} characters", CHARACTERS.start(), CHARACTERS.end());
            return Err(Problem::invalid(message).hint("a few unrelated words make a good one"));
        }
        let turn = self.turn().await?;
        blocking(move || {
            let _turn = turn;
            hashed(&password)
        })
        .await
    }

    /// `hash` is that of the account called `name`, if there is one.
    pub async fn verify(&self, name: &str, hash: Option<String>, password: Secret, peer: Peer) -> Reply<bool> {
        let turn = self.turn().await?;
        let charge = self.throttle.charge(&Account::folded(name), peer)?;
        let check = move || matches(&password, hash.as_deref()).map(|is_right| (is_right, turn));
        let (is_right, _turn) = blocking(check).await?;
        if is_right {
            self.throttle.refund(charge);
        }
        Ok(is_right)
    }
}
