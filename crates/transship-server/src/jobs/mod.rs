//! Runs the jobs that wait in the state, each in a process of its own, and queues those that schedules make due.

mod child;
mod scheduler;

use std::collections::HashSet;
use std::fs;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex};
use transship_core::{Error, Notice, Result};
use transship_engine::{Timetable, Work};

pub use transship_engine::Job;

use self::scheduler::Scheduler;
use crate::prelude::*;

/// So many looks at jobs are remembered, so that following one makes a single entry in the audit log.
const REMEMBERED_LOOKS: usize = 10_000;

#[derive(Default)]
pub struct Jobs {
    timetable: Mutex<Option<Known>>,
    bell: Mutex<Bell>,
    rung: Condvar,
    scheduler: Mutex<Option<JoinHandle<()>>>,
    looks: Mutex<HashSet<(String, String, i64)>>,
}

struct Known {
    /// The project file's text.
    file: Vec<u8>,
    timetable: Arc<Timetable>,
}

#[derive(Default)]
struct Bell {
    has_rung: bool,
    is_closing: bool,
}

impl Jobs {
    pub async fn start(&self, environment: &Environment, work: Work, caller: &Caller) -> Reply<Job> {
        let asker = caller.name.clone();
        let job = environment.with(move |project| project.queue(&work, &asker)).await?;
        caller.note(format!("job {}", job.id));
        self.ring();
        Ok(job)
    }

    /// Makes the scheduler look now.
    pub fn ring(&self) {
        self.bell.lock().has_rung = true;
        self.rung.notify_one();
    }

    pub fn is_first_look(&self, caller: &Caller, environment: &str, job: i64) -> bool {
        let mut looks = self.looks.lock();
        if looks.len() >= REMEMBERED_LOOKS {
            looks.clear();
        }
        looks.insert((caller.name.clone(), environment.to_owned(), job))
    }

    fn last_timetable(&self) -> Option<Arc<Timetable>> {
        self.timetable.lock().as_ref().map(|known| known.timetable.clone())
    }
}

impl App {
    /// Blocks. It is read again once the project file or the list of environments has changed.
    pub fn timetable(&self) -> Result<Arc<Timetable>> {
        let mut known = self.jobs.timetable.lock();
        let file = fs::read(self.folder.join("transship.yaml")).unwrap_or_default();
        if let Some(known) = known.as_ref()
            && known.file == file
            && !known.timetable.is_stale()?
        {
            return Ok(known.timetable.clone());
        }
        let timetable = Arc::new(Timetable::read(&self.folder, &self.home)?);
        let is_told = |problem: &&Error| {
            let earlier = known.iter().flat_map(|known| &known.timetable.problems);
            earlier.map(Error::to_string).any(|earlier| earlier == problem.to_string())
        };
        timetable.problems.iter().filter(|own| !is_told(own)).for_each(|own| self.tell(&Notice::warning(own)));
        *known = Some(Known { file, timetable: timetable.clone() });
        Ok(timetable)
    }
}

pub async fn start(app: &App) -> Result<()> {
    let own = app.clone();
    let scheduler = tokio::task::spawn_blocking(move || Scheduler::new(own)).await.map_err(Error::system)??;
    let thread = thread::Builder::new().spawn(move || scheduler.run()).map_err(Error::system)?;
    *app.jobs.scheduler.lock() = Some(thread);
    Ok(())
}

/// Interrupts this server's jobs, which the next server to look resumes.
pub async fn stop(app: &App) {
    app.jobs.bell.lock().is_closing = true;
    app.jobs.ring();
    let scheduler = app.jobs.scheduler.lock().take();
    let _ = tokio::task::spawn_blocking(move || scheduler.map(JoinHandle::join)).await;
}
