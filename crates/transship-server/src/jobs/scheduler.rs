//! The loop that looks at each state twice a second. All that it decides is written there first.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use transship_core::{Error, Notice, Result, parallel};
use transship_engine::{Roster, Timetable};
use transship_store::{Board, JobRecord};

use super::child::Child;
use crate::app::App;

const PERIOD: Duration = Duration::from_millis(500);
const TENDING: Duration = Duration::from_secs(10);
const MAX_RUNS: usize = 4;

pub struct Scheduler {
    app: App,
    /// Found at the start, since an upgrade may replace it.
    program: PathBuf,
    children: Vec<Child>,
    /// What went wrong in the last round, and has been told.
    troubles: Vec<String>,
    tended: Instant,
}

/// A state that is busy has its turn next time.
fn tend(timetable: &Timetable) {
    timetable.rosters.iter().for_each(|roster| drop(roster.state().tend_file()));
}

impl Scheduler {
    pub fn new(app: App) -> Result<Self> {
        let program = std::env::current_exe().map_err(|cause| Error::io("find", "this program", cause))?;
        tend(&*app.timetable()?);
        Ok(Self { app, program, children: Vec::new(), troubles: Vec::new(), tended: Instant::now() })
    }

    pub fn run(mut self) {
        loop {
            self.round();
            let jobs = &self.app.jobs;
            let mut bell = jobs.bell.lock();
            jobs.rung.wait_while_for(&mut bell, |bell| !bell.has_rung, PERIOD);
            bell.has_rung = false;
            if bell.is_closing {
                break;
            }
        }
        Child::dismiss(self.children);
    }

    fn round(&mut self) {
        self.children.retain(|child| !child.has_ended());
        let (timetable, mut errors) = match self.app.timetable() {
            Ok(timetable) => (Some(timetable), Vec::new()),
            // If the file is at fault, due runs then fail where people see it, and are retried.
            Err(error) => (self.app.jobs.last_timetable(), vec![error.hint("the schedules stay as they were")]),
        };
        for roster in timetable.iter().flat_map(|timetable| &timetable.rosters) {
            errors.extend(parallel::guarded(|| self.attend(roster)).err());
        }
        if let Some(timetable) = timetable.filter(|_| self.tended.elapsed() > TENDING) {
            tend(&timetable);
            self.tended = Instant::now();
        }
        let troubles: Vec<String> = errors.iter().map(|error| format!("the scheduler: {error}")).collect();
        let news = troubles.iter().filter(|trouble| !self.troubles.contains(trouble));
        news.for_each(|trouble| self.app.tell(&Notice::warning(trouble)));
        self.troubles = troubles;
    }

    fn attend(&mut self, roster: &Roster) -> Result<()> {
        let board = roster.board()?;
        let queued = roster.queue_due(&board);
        let (open, now) = (board.open_jobs()?, board.now()?);
        for job in &open {
            match self.children.iter_mut().find(|child| child.is_of(job)) {
                Some(child) => child.is_endless = job.is_endless,
                None if job.due <= now => self.start(roster, &board, job)?,
                None => {}
            }
        }
        queued
    }

    fn start(&mut self, roster: &Roster, board: &Board, job: &JobRecord) -> Result<()> {
        // Its process has died before it could stop.
        if let Some(stopper) = &job.stopped_by {
            return board.stop(&job.environment, job.id, stopper);
        }
        // An endless job would keep its place for good.
        let taken = self.children.iter().filter(|child| !child.is_endless).count();
        let has_room = job.is_endless || taken < self.app.options.max_runs.map_or(MAX_RUNS, |most| most.get().into());
        if has_room
            && roster.may_start(board, job)?
            && let Some(holder) = board.claim(job)?
        {
            self.children.push(Child::start(&self.app, &self.program, roster.state(), job, holder));
        }
        Ok(())
    }
}
