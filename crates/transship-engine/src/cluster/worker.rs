//! An executor's side: keeps what it has made of each step and job, and runs their tasks.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use transship_core::{Error, Exchange, Kind, Result, Spools, Task, parallel};
use transship_sql::Resources;
use transship_store::{EncryptedSpool, Keys, ParcelKey};

use super::rebuilt::{Guest, Taken};
use super::wire::{self, Cover, Parcel, Told};
use crate::parts::Failure;
use crate::project::recipe::KeySettings;
use crate::{Engine, Progress};

/// A step's connections are closed after so long without a task: between its jobs, and within one.
const IDLE: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(120)];

type Visits = Mutex<HashMap<Vec<u8>, Arc<Visit>>>;
type Made<T> = OnceLock<Result<T>>;

pub struct Worker {
    pub(super) engine: Engine,
    /// Those of its spools, which end with the process.
    pub(super) keys: Arc<Keys>,
    pub(super) resources: Resources,
    visits: Arc<Visits>,
}

/// One step.
struct Visit {
    cover: Made<Opened>,
    guest: Made<Guest>,
    jobs: Mutex<HashMap<Vec<u8>, Arc<Made<Taken>>>>,
    used: Mutex<Instant>,
}

struct Opened {
    settings: KeySettings,
    keys: Arc<Keys>,
    key: Option<ParcelKey>,
}

fn made<T>(slot: &Made<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    slot.get_or_init(|| parallel::guarded(make)).as_ref().map_err(Error::clone)
}

fn open_cover(cover: &[u8]) -> Result<Opened> {
    let (Cover { keys: settings, key }, _) = wire::unpack(cover, None)?;
    let keys = Arc::new(settings.keys()?);
    let unwrap = |(wrapped, why)| {
        keys.parcel_key(wrapped)?.ok_or_else(|| {
            Error::usage(format!("the coordinator's master key is needed, since {why}"))
                .hint("start the executors with TRANSSHIP_KEY set to what `transship key export` prints")
        })
    };
    Ok(Opened { key: key.map(unwrap).transpose()?, settings, keys })
}

/// Says where a step could not be made, since the coordinator has made it.
fn on_this_executor(error: Error) -> Error {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    error.prefixed(format!("{}: ", format!("on the executor {host}").trim()))
}

fn close_idle(visits: &Weak<Visits>) {
    while let Some(visits) = visits.upgrade() {
        let is_idle = |visit: &Arc<Visit>| {
            let patience = IDLE[usize::from(!visit.jobs.lock().is_empty())];
            Arc::strong_count(visit) == 1 && visit.used.lock().elapsed() > patience
        };
        // Closing a connection may take a while, so they are dropped outside the lock.
        let idle: Vec<_> = visits.lock().extract_if(|_, visit| is_idle(visit)).collect();
        drop((idle, visits));
        std::thread::sleep(IDLE[0] / 4);
    }
}

fn spools(keys: &Arc<Keys>) -> Spools {
    let keys = keys.clone();
    Arc::new(move || Arc::new(EncryptedSpool::new(keys.clone())))
}

impl Worker {
    pub fn new(engine: Engine) -> Result<Self> {
        let (keys, visits) = (Arc::new(Keys::throwaway()?), Arc::<Visits>::default());
        let watched = Arc::downgrade(&visits);
        std::thread::spawn(move || close_idle(&watched));
        Ok(Self { engine, resources: Resources::new(engine.memory, engine.threads(), spools(&keys)), keys, visits })
    }

    /// How many tasks it should be given at once.
    pub fn threads(&self) -> usize {
        self.engine.threads()
    }

    /// They need no master key.
    pub fn spools(&self) -> Spools {
        spools(&self.keys)
    }

    /// For a job that has ended.
    pub fn forget(&self, job: &[u8]) {
        let Ok(parcel) = Parcel::parse(job) else { return };
        let visit = self.visits.lock().get(parcel.step_id).cloned();
        visit.inspect(|visit| _ = visit.jobs.lock().remove(parcel.job_id));
    }

    /// A failure of the work is told to the coordinator. An error says that the task must not count as done: it was
    /// stopped, has lost its input or its listener, or has failed while later stages depend on it.
    pub fn run(
        &self,
        job: &[u8],
        task: Task,
        exchange: Arc<dyn Exchange>,
        stop: &Arc<AtomicBool>,
        tell: &(dyn Fn(Vec<u8>) -> Result<()> + Sync),
    ) -> Result<()> {
        let (parcel, (cover, guest, jobs)) = (Parcel::parse(job)?, Default::default());
        let new = || Arc::new(Visit { cover, guest, jobs, used: Mutex::new(Instant::now()) });
        let visit = self.visits.lock().entry(parcel.step_id.to_vec()).or_insert_with(new).clone();
        let slot = visit.jobs.lock().entry(parcel.job_id.to_vec()).or_default().clone();
        let opened = made(&visit.cover, || open_cover(parcel.cover));
        let key = opened.as_ref().ok().and_then(|opened| opened.key.as_ref());
        let say = |told: &Told, bytes: &[u8]| tell(wire::pack(told, bytes, key)?);
        let guest = opened.and_then(|Opened { settings, keys, .. }| {
            made(&visit.guest, || Guest::new(self, (settings, keys), wire::unpack(parcel.brief, key)?.0))
        });
        let work =
            guest.clone().and_then(|guest| made(&slot, || guest.take_on(self, wire::unpack(parcel.order, key)?.0)));
        let progress = Progress { stop: stop.clone(), ..Progress::default() };
        let as_told = |error: Error| guest.iter().fold(error, |error, guest| guest.as_coordinator(error));
        let is_told = || Error::system("the task has failed, and the coordinator knows why");
        let refuse = |error| say(&Told::Refused(on_this_executor(as_told(error))), &[]).and(Err(is_told()));
        let outcome = match (&guest, work) {
            (Ok(guest), Ok(work)) => {
                let outcome = parallel::guarded(|| Ok(guest.run((self, work), (task, exchange), &progress, &say)));
                match outcome.unwrap_or_else(|error| Err(error.into())) {
                    Ok(()) => Ok(()),
                    Err(failure) if failure.error.kind() == Kind::Cancelled => Err(failure.error),
                    Err(failure) => say(&Told::Failed(Failure { error: as_told(failure.error), ..failure }), &[])
                        .and_then(|()| if work.is_last(task) { Ok(()) } else { Err(is_told()) }),
                }
            }
            (Err(error), _) => refuse(error.clone()),
            (_, Err(error)) => refuse(error),
        };
        *visit.used.lock() = Instant::now();
        outcome
    }
}
