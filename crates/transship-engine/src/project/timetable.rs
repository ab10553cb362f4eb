//! The pipelines of all environments, as the project file had them at one moment, and queueing those that are due.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde::Serialize;
use transship_core::{Error, Kind, Result};
use transship_store::{Board, JobRecord, JobStatus, NewJob, PipelineRecord, ServerState, State};
use utoipa::ToSchema;

use super::file::ProjectFile;
use super::overview::{ScheduleOverview, has_option};
use super::schedule::{Missed, Schedule};
use super::standing::{PipelineState, Standing};
use super::{DEFAULT_ENVIRONMENT, Job, ListedEnvironment, Project, RunOptions, Surroundings, Work};
use crate::settings::node::Node;

/// With `missed: skip`, a run may start so many milliseconds late.
const GRACE: i64 = 60_000;
/// After so long, a state that could not be opened is tried again.
const SECOND_CHANCE: Duration = Duration::from_secs(10);
const RECENT_JOBS: usize = 20;

pub struct Timetable {
    /// One for each state, since an environment may have its own.
    pub rosters: Vec<Roster>,
    /// Why environments or schedules are left out.
    pub problems: Vec<Error>,
    read: Instant,
    /// The environments that had been added in the console.
    added: HashSet<String>,
}

pub struct Roster {
    state: ServerState,
    /// By environment and pipeline.
    entries: IndexMap<String, IndexMap<String, Entry>>,
    /// Whether the state has been told these schedules. It is told once, so that servers with different files do not
    /// keep correcting each other.
    is_told: AtomicBool,
}

struct Entry {
    schedule: Option<Schedule>,
    /// Why it has none, although one is written.
    fault: Option<String>,
    /// Whether it uses the store or records, which are in one project folder.
    stays_home: bool,
}

#[derive(Serialize, ToSchema)]
pub struct ScheduledPipeline {
    pub environment: String,
    pub name: String,
    pub state: PipelineState,
    pub schedule: Option<ScheduleOverview>,
    /// Why its schedule starts nothing.
    pub schedule_error: Option<String>,
}

impl ProjectFile {
    fn stays_home(&self, step: &Node) -> bool {
        let step = self.with_files(step, 0).unwrap_or_default();
        let sides = ["from", "to"].into_iter().filter_map(|side| self.connection(step.get(side)?, 0).ok());
        let names_store =
            |node: Node| node.leaves("").iter().any(|(_, text, _)| super::resolve::mentions(text, "store"));
        has_option(&step, "records") || sides.chain([step.clone()]).any(names_store)
    }
}

impl Timetable {
    /// `served` is the environment that the server was started for.
    pub fn read(folder: &Path, served: &str) -> Result<Self> {
        let common = ProjectFile::read(&Surroundings { folder, environment: DEFAULT_ENVIRONMENT, variables: &[] })?;
        let added = common.added_environments()?.into_iter().map(|(name, _)| name).collect();
        let listed = Project::listed_environments(folder)?;
        let mut timetable = Self { added, rosters: Vec::new(), problems: Vec::new(), read: Instant::now() };
        for ListedEnvironment { name, like, .. } in &listed {
            let file = common.in_environment(like.as_ref().unwrap_or(name), &[]);
            let file = file.map(|file| ProjectFile { environment: name.clone(), ..file });
            if let Err(error) = file.and_then(|file| timetable.add(&file, served)) {
                timetable.problems.push(error.hint(format!("nothing is started in the environment {name}")));
            }
        }
        let names: Vec<String> = listed.into_iter().map(|own| own.name).collect();
        let own = timetable.rosters.iter().filter_map(|roster| roster.entries.get(served)).flat_map(IndexMap::values);
        timetable.problems.extend(own.filter_map(|entry| entry.schedule.as_ref()?.unknown_environment(&names)));
        Ok(timetable)
    }

    /// Whether it must be read again although the file is the same. Asking takes no lock.
    pub fn is_stale(&self) -> Result<bool> {
        for (_, board) in self.boards(|environment| environment == DEFAULT_ENVIRONMENT)? {
            if board.added_environments()? != self.added {
                return Ok(true);
            }
        }
        Ok(self.read.elapsed() > SECOND_CHANCE && self.problems.iter().any(|error| error.kind() == Kind::System))
    }

    /// In the environments that one `sees`: the open jobs, and the latest of those that are their pipeline's last.
    pub fn jobs(&self, sees: impl Fn(&str) -> bool) -> Result<(Vec<Job>, Vec<Job>)> {
        let (mut open, mut ended) = (Vec::new(), Vec::new());
        for (roster, board) in self.boards(&sees)? {
            let is_wanted = |job: &JobRecord| sees(&job.environment) && roster.has_environment(&job.environment);
            open.extend(board.open_jobs()?.into_iter().filter(is_wanted).map(Job::from));
            let last = board.last_jobs(&board.pipelines()?)?;
            ended.extend(last.into_iter().filter(is_wanted).filter(|job| job.ended.is_some()));
        }
        ended.sort_by(|one, other| (&other.ended, other.id).cmp(&(&one.ended, one.id)));
        Ok((open, ended.into_iter().take(RECENT_JOBS).map(Job::from).collect()))
    }

    /// In the environments that one `sees`. Those that are paused come last.
    pub fn schedules(&self, sees: impl Fn(&str) -> bool) -> Result<Vec<ScheduledPipeline>> {
        let mut all = Vec::new();
        for (roster, board) in self.boards(&sees)? {
            let (now, unknown) = (board.now()?, Standing::default());
            let standings = Standing::all(&board, |record| sees(&record.environment))?;
            let standings: HashMap<_, _> =
                standings.iter().map(|own| ((&own.record.environment, &own.record.pipeline), own)).collect();
            for (environment, entries) in roster.entries.iter().filter(|(environment, _)| sees(environment)) {
                for (name, entry) in entries.iter().filter(|(_, own)| own.schedule.is_some() || own.fault.is_some()) {
                    let standing = standings.get(&(environment, name)).copied().unwrap_or(&unknown);
                    all.push(ScheduledPipeline {
                        environment: environment.clone(),
                        name: name.clone(),
                        state: standing.state,
                        schedule: entry.schedule.as_ref().map(|own| ScheduleOverview::of(own, &standing.record, now)),
                        schedule_error: entry.fault.clone(),
                    });
                }
            }
        }
        all.sort_by_key(|own| own.schedule.as_ref().is_some_and(|schedule| schedule.is_paused));
        Ok(all)
    }

    /// The states of the environments that one `sees`.
    pub fn boards(&self, sees: impl Fn(&str) -> bool) -> Result<Vec<(&Roster, Board)>> {
        let seen = self.rosters.iter().filter(|roster| roster.entries.keys().any(|environment| sees(environment)));
        seen.map(|roster| Ok((roster, roster.board()?))).collect()
    }

    fn add(&mut self, file: &ProjectFile, served: &str) -> Result<()> {
        let (place, mut entries) = (file.state_place()?, IndexMap::new());
        for (name, pipeline) in &file.pipelines {
            let mut fault = None;
            let schedule = file.schedule(name, served).unwrap_or_else(|error| {
                fault = Some(error.message().to_owned());
                self.problems.push(error.hint(format!("{name} is not scheduled in {}", file.environment)));
                None
            });
            let stays_home = pipeline.steps.values().any(|step| file.stays_home(step));
            entries.insert(name.clone(), Entry { schedule, fault, stays_home });
        }
        let own = (file.environment.clone(), entries);
        match self.rosters.iter_mut().find(|roster| roster.state.is_at(&place)) {
            Some(roster) => roster.entries.extend([own]),
            None => {
                let keys = file.keys()?.into();
                let state = State::open_sealed(&place, &file.working_folder(), &file.environment, keys)?.for_server();
                self.rosters.push(Roster { state, entries: [own].into(), is_told: AtomicBool::new(false) });
            }
        }
        Ok(())
    }
}

impl Roster {
    pub fn state(&self) -> &ServerState {
        &self.state
    }

    pub fn board(&self) -> Result<Board> {
        self.state.board()
    }

    pub fn has_environment(&self, environment: &str) -> bool {
        self.entries.contains_key(environment)
    }

    fn entry(&self, environment: &str, pipeline: &str) -> Option<&Entry> {
        self.entries.get(environment)?.get(pipeline)
    }

    pub fn has_pipeline(&self, environment: &str, pipeline: &str) -> bool {
        self.entry(environment, pipeline).is_some()
    }

    /// Whether this server can run the job now.
    pub fn may_start(&self, board: &Board, job: &JobRecord) -> Result<bool> {
        let stays_home = self.entry(&job.environment, &job.pipeline).is_none_or(|entry| entry.stays_home);
        Ok(self.has_environment(&job.environment)
            && !(stays_home && self.state.has_other_home(board, &job.environment)?)
            && !(job.has_pipeline() && board.is_running(&job.environment, &job.pipeline)?))
    }

    /// Queues a run of each pipeline that is due and not running.
    pub fn queue_due(&self, board: &Board) -> Result<()> {
        let (now, records, is_told) = (board.now()?, board.pipelines()?, self.is_told.load(Relaxed));
        let records: HashMap<_, _> = records.iter().map(|own| ((&own.environment, &own.pipeline), own)).collect();
        let (open, mut outcome) = (board.open_jobs()?, Ok(()));
        for (environment, entries) in &self.entries {
            for (pipeline, entry) in entries {
                let new = || PipelineRecord {
                    environment: environment.clone(),
                    pipeline: pipeline.clone(),
                    ..PipelineRecord::default()
                };
                let seen = records.get(&(environment, pipeline)).map_or_else(new, |seen| (*seen).clone());
                outcome = outcome.and(match &entry.schedule {
                    Some(schedule) if !seen.is_paused.unwrap_or(!schedule.is_on) => {
                        Turn { board, schedule, seen, now }.take(&open, is_told)
                    }
                    None if !is_told && seen.rule.is_some() => board.advance(&seen, None, None),
                    _ => Ok(()),
                });
            }
        }
        outcome.map(|()| self.is_told.store(true, Relaxed))
    }
}

/// One look at one schedule that is on.
struct Turn<'a> {
    board: &'a Board,
    schedule: &'a Schedule,
    seen: PipelineRecord,
    now: i64,
}

impl Turn<'_> {
    fn advance(&self, due: Option<i64>, job: Option<&NewJob>) -> Result<()> {
        self.board.advance(&self.seen, Some((&self.schedule.rule(), due.unwrap_or(i64::MAX))), job)
    }

    fn take(&self, open: &[JobRecord], is_told: bool) -> Result<()> {
        let Self { schedule, now, seen: PipelineRecord { environment, pipeline, rule, due, .. }, .. } = self;
        let is_always = schedule.cron().is_none();
        let Some(due) = due.filter(|_| is_told || *rule == Some(schedule.rule())) else {
            return self.advance(if is_always { Some(*now) } else { schedule.after(*now) }, None);
        };
        if due > *now {
            return Ok(());
        }
        let is_own = |job: &&JobRecord| job.environment == *environment && job.pipeline == *pipeline;
        let awaits_retry = |job: &JobRecord| job.status == JobStatus::Queued && job.failures > 0 && !job.is_endless;
        let is_busy = open.iter().filter(is_own).any(|job| job.has_pipeline() && !awaits_retry(job))
            || self.board.is_running(environment, pipeline)?;
        // After an outage, the latest due time may still be recent.
        let is_late = schedule.after(now - GRACE).is_none_or(|recent| recent > *now);
        if schedule.missed == Missed::Skip && !is_always && (is_busy || is_late) {
            return self.advance(schedule.after(*now), None);
        }
        if is_busy {
            return Ok(());
        }
        let work = Work::Run(RunOptions { pipeline: Some(pipeline.clone()), ..RunOptions::default() });
        let (retries, retry_delay) = (schedule.retries, schedule.retry_delay.as_millis() as i64);
        let job = NewJob { retries, retry_delay, ..work.job(environment, "run", pipeline, pipeline.clone())? };
        self.advance(schedule.after(*now), Some(&job))
    }
}
