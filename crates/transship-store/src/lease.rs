//! Leases, by which instances that share a state keep out of each other's way.
//!
//! A lease lasts while its process renews it, by the database's clock. So neither a dead instance nor a paused one holds
//! it for long. It only saves work: what keeps a late writer out is the destination's fence.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use transship_core::{Error, Kind, Result, id};

use crate::State;
use crate::database::{Database, Link, params};
use crate::key::cipher;
use crate::secrets::{seal, unseal};

/// How often an instance that waits for a lease asks for it.
pub const POLL: Duration = Duration::from_millis(15);
/// For the leases that take the place of locks on files.
pub(crate) const LOCK_TIME: Duration = Duration::from_secs(6);
const LABEL: &str = "transship leases 1";
const LIVE: &str = "environment = ?1 and expires > @now";

/// Held until it is dropped, or is not renewed in time.
pub struct Lease {
    database: Database,
    pub(crate) holder: String,
    /// Ends the thread that renews it.
    _renewal: Sender<()>,
}

impl Lease {
    pub(crate) fn check_in(&self, link: &dyn Link) -> Result<()> {
        let query = "select 1 from @leases where holder = ?1 and (expires > @now or name = kin)";
        link.value::<i64>(query, params![self.holder])?.map(drop).ok_or_else(|| {
            Error::new(Kind::Superseded, "this instance was silent for too long, and has lost its lease")
                .hint("run the same command again; it writes nothing twice")
        })
    }

    /// Fails once another instance may have taken its place.
    pub fn check(&self) -> Result<()> {
        self.database.with(|link| self.check_in(link))
    }

    /// Sorts before those of later leases, as far as the instances' clocks agree.
    pub fn ticket(&self) -> &str {
        &self.holder
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = self.database.execute("delete from @leases where holder = ?1", params![self.holder]);
    }
}

/// Another instance's lease on some files.
#[derive(Debug, PartialEq, Eq)]
pub struct Holding {
    pub ticket: String,
    pub keys: Vec<u64>,
}

/// Waits until no rival is left, as happens when they are dead. Fails with `if_held` once one shows to be alive.
fn outlast(rivals: impl Fn() -> Result<Vec<(String, i64)>>, if_held: &str) -> Result<()> {
    let first = rivals()?;
    let mut left = first.clone();
    while !left.is_empty() {
        if left.iter().any(|rival| !first.contains(rival)) {
            return Err(Error::system(if_held).hint("wait until it ends"));
        }
        thread::sleep(POLL * 5);
        left = rivals()?;
    }
    Ok(())
}

impl State {
    /// `None` while another has one of this name. One that is named after its kin is exclusive, and so revives after a
    /// pause if nobody has taken it; one that covers something does not.
    fn lease(&self, (name, kin): (&str, &str), time: Duration, covers: &[u8]) -> Result<Option<Lease>> {
        let cipher = cipher(&self.key_for(LABEL)?[..])?;
        let sealed = if covers.is_empty() { Vec::new() } else { seal(&cipher, LABEL, covers)? };
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        let (holder, millis) = (format!("{now:020}{}", id::random()?), time.as_millis() as i64);
        let take = format!(
            "insert into @leases select ?1, ?2, ?3, ?4, @now + ?5, ?6 where not exists (select 1 from @leases where \
             {LIVE} and name = ?2) on conflict (environment, name) do update set holder = ?4, expires = @now + ?5 \
             where @leases.expires <= @now"
        );
        if self.database.execute(&take, params![self.environment, name, kin, holder, millis, sealed])? == 0 {
            return Ok(None);
        }
        let ((renewal, ended), database, own) = (mpsc::channel::<()>(), self.database.clone(), holder.clone());
        let renew =
            "update @leases set expires = @now + ?2 where holder = ?1 and (expires > @now or length(sealed) = 0)";
        thread::spawn(move || {
            while ended.recv_timeout((time / 4).min(Duration::from_secs(1))) == Err(RecvTimeoutError::Timeout) {
                let _ = database.execute(renew, params![own, millis]);
            }
        });
        Ok(Some(Lease { database: self.database.clone(), holder, _renewal: renewal }))
    }

    /// One of any number with this kin.
    fn lease_among(&self, kin: &str, time: Duration, covers: &[u8]) -> Result<Lease> {
        self.database.execute("delete from @leases where expires < @now - 86400000", &[])?;
        self.lease((&id::random()?, kin), time, covers)?.ok_or_else(|| Error::system("a lease's name is taken"))
    }

    pub(crate) fn await_lease(&self, name: &str, time: Duration, is_wanted: &dyn Fn() -> Result<()>) -> Result<Lease> {
        loop {
            if let Some(lease) = self.lease((name, name), time, &[])? {
                return Ok(lease);
            }
            is_wanted()?;
            thread::sleep(POLL);
        }
    }

    /// Fails with `if_held` if a living instance has a lease that meets the condition on `value`.
    pub(crate) fn refuse_leases(&self, condition: &str, value: &str, if_held: &str) -> Result<()> {
        let query = format!("select holder, expires from @leases where expires > @now and ({condition})");
        let rival = |row: &crate::database::Row| Ok((row.get(0)?, row.get(1)?));
        outlast(|| self.database.rows(&query, params![self.environment, value], rival), if_held)
    }

    /// Like a lock that is held alone.
    pub(crate) fn lease_alone(&self, name: &str, if_held: &str) -> Result<Lease> {
        loop {
            if let Some(lease) = self.lease((name, name), LOCK_TIME, &[])? {
                return self
                    .refuse_leases("environment = ?1 and kin = ?2 and name <> kin", name, if_held)
                    .map(|()| lease);
            }
            self.refuse_leases("environment = ?1 and name = ?2", name, if_held)?;
        }
    }

    /// Like a lock that is shared.
    pub(crate) fn lease_together(&self, name: &str, if_held: &str) -> Result<Lease> {
        let lease = self.lease_among(name, LOCK_TIME, &[])?;
        self.refuse_leases("environment = ?1 and name = ?2", name, if_held).map(|()| lease)
    }

    /// Waits until this instance alone may write for the step. Steps of a pipeline with the same `at` share one turn.
    pub fn take_turn(
        &self,
        (pipeline, step): (&str, &str),
        at: &str,
        time: Duration,
        is_wanted: &dyn Fn() -> Result<()>,
    ) -> Result<Arc<Lease>> {
        let turn = Arc::new(self.await_lease(&format!("turn {:?}", [pipeline, at]), time, is_wanted)?);
        self.turns.lock().insert((pipeline.to_owned(), step.to_owned()), Arc::downgrade(&turn));
        Ok(turn)
    }

    pub(crate) fn turn(&self, pipeline: &str, step: &str) -> Option<Arc<Lease>> {
        self.turns.lock().get(&(pipeline.to_owned(), step.to_owned())).and_then(Weak::upgrade)
    }

    /// Leases some of a step's files, by their keys. The caller has the step's turn.
    pub fn lease_files(&self, (pipeline, step): (&str, &str), keys: &[u64], time: Duration) -> Result<Lease> {
        let covers: Vec<u8> = keys.iter().flat_map(|key| key.to_le_bytes()).collect();
        self.lease_among(&format!("files {:?}", [pipeline, step]), time, &covers)
    }

    /// The leases on a step's files that have not lapsed.
    pub fn leased_files(&self, (pipeline, step): (&str, &str)) -> Result<Vec<Holding>> {
        let cipher = cipher(&self.key_for(LABEL)?[..])?;
        let query = format!("select holder, sealed from @leases where {LIVE} and kin = ?2 order by holder");
        self.database.rows(&query, params![self.environment, format!("files {:?}", [pipeline, step])], |row| {
            let covers = unseal(&cipher, LABEL, &row.get::<Vec<u8>>(1)?).unwrap_or_default();
            Ok(Holding {
                ticket: row.get(0)?,
                keys: covers.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect(),
            })
        })
    }
}
