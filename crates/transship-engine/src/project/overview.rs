//! A pipeline for a person to look at: its steps as they are written, and how far each has come.

use serde::Serialize;
use transship_core::{Result, without_passwords};
use transship_store::PipelineRecord;
use utoipa::ToSchema;

use super::schedule::{Missed, Schedule, iso_time};
use super::standing::{PipelineState, Standing};
use super::{Job, PastRun, Project};
use crate::settings::node::{Node, Value};
use crate::{StepFigures, StepState};

const SHOWN_TIMES: usize = 5;

#[derive(Serialize, ToSchema)]
pub struct PipelineOverview {
    pub name: String,
    pub state: PipelineState,
    /// Whether a start continues an unfinished run.
    pub is_resumable: bool,
    pub steps: Vec<StepOverview>,
    pub schedule: Option<ScheduleOverview>,
    /// Why its schedule starts nothing.
    pub schedule_error: Option<String>,
    /// Its latest job, unless a run from a shell has followed. It may be running.
    pub job: Option<Job>,
    /// Its latest run, without the streams.
    pub run: Option<PastRun>,
}

#[derive(Serialize, ToSchema)]
pub struct StepOverview {
    #[serde(flatten)]
    pub figures: StepFigures,
    /// A connection's name, or a place as it is written, with no reference filled in. So is `to`.
    pub from: String,
    pub to: String,
    /// Those that it last wrote, or else those that it names.
    pub streams: Vec<StreamOverview>,
    /// Its rejects that nobody has dealt with yet, from any run.
    pub open_rejects: i64,
    pub needs_approval: bool,
    pub has_sample: bool,
    pub has_mappings: bool,
    pub keeps_records: bool,
    /// Whether it writes to an API that says how to remove what it has made.
    pub can_undo: bool,
    /// Whether `when` may turn it off.
    pub is_optional: bool,
}

#[derive(Default, Serialize, ToSchema)]
pub struct StreamOverview {
    pub name: String,
    pub read: u64,
    pub written: u64,
    pub rejected: u64,
}

#[derive(Serialize, ToSchema)]
pub struct ScheduleOverview {
    /// None if the pipeline is always to run.
    pub cron: Option<String>,
    pub zone: String,
    /// Also in an environment that it is not on in, until a person resumes it there.
    pub is_paused: bool,
    pub missed: Missed,
    pub retries: u32,
    /// The next due time, unless it is paused.
    pub next: Option<String>,
    /// The times that `cron` names next.
    pub upcoming: Vec<String>,
}

impl ScheduleOverview {
    pub(super) fn of(schedule: &Schedule, record: &PipelineRecord, after: i64) -> Self {
        let is_paused = record.is_paused.unwrap_or(!schedule.is_on);
        let times = std::iter::successors(schedule.cron().and(schedule.after(after)), |time| schedule.after(*time));
        let upcoming: Vec<String> = times.take(SHOWN_TIMES).map(iso_time).collect();
        Self {
            cron: schedule.cron().map(str::to_owned),
            zone: schedule.zone().to_owned(),
            is_paused,
            missed: schedule.missed,
            retries: schedule.retries,
            next: upcoming.first().filter(|_| !is_paused).cloned(),
            upcoming,
        }
    }
}

/// A URL's query may hold a key.
fn place(connection: Option<&Node>) -> String {
    let Some(node) = connection else { return String::new() };
    let text = node.get("url").or(node.get("use")).unwrap_or(node).text("").unwrap_or_default();
    let kind = ["tap", "target"].into_iter().find(|key| text.is_empty() && node.get(key).is_some());
    let text = if text.contains("://") { text.split('?').next().unwrap_or_default() } else { text };
    if text.contains([':', '=']) { without_passwords(text) } else { kind.unwrap_or(text).to_owned() }
}

/// Whether the step, or one of its streams, has the option.
pub(super) fn has_option(step: &Node, key: &str) -> bool {
    let streams = step.get("streams").and_then(|streams| streams.entries("").ok()).unwrap_or_default();
    let mut options = streams.values().chain([step]).filter_map(|own| own.get(key));
    options.any(|option| !option.is_null() && option.text("").ok() != Some("false"))
}

fn named_streams(step: &Node) -> Vec<String> {
    let names = step.get("streams").map(|streams| match &streams.value {
        Value::Map(streams) => streams.keys().cloned().collect(),
        _ => streams.leaves("").into_iter().map(|(_, name, _)| name.to_owned()).collect(),
    });
    names.unwrap_or_default()
}

impl Project {
    fn step_overview(
        &self,
        mut figures: StepFigures,
        node: &Node,
        run: Option<&PastRun>,
        open_rejects: i64,
    ) -> StepOverview {
        if figures.state == StepState::Flagged && open_rejects == 0 {
            figures.state = StepState::Done;
        }
        let step = &self.file.with_files(node, 0).unwrap_or_else(|_| node.clone());
        let written = run.iter().flat_map(|run| &run.streams).filter(|own| own.step.as_ref() == Some(&figures.name));
        let mut streams: Vec<_> = written
            .map(|own| StreamOverview {
                name: own.name.clone(),
                read: own.read,
                written: own.written,
                rejected: own.rejected,
            })
            .collect();
        if streams.is_empty() {
            let names = named_streams(step).into_iter().filter(|name| !name.starts_with('!'));
            streams.extend(names.map(|name| StreamOverview { name, ..StreamOverview::default() }));
        }
        let to = step.get("to").and_then(|to| self.file.connection(to, 0).ok());
        StepOverview {
            figures,
            from: place(step.get("from")),
            to: place(step.get("to")),
            streams,
            open_rejects,
            needs_approval: has_option(step, "approve"),
            has_sample: has_option(step, "sample"),
            has_mappings: has_option(step, "map"),
            keeps_records: has_option(step, "records"),
            can_undo: to.is_some_and(|to| has_option(&to, "undo")),
            is_optional: step.get("when").is_some_and(|when| !when.is_null()),
        }
    }

    fn overview_of(&self, name: &str, standing: Standing, served: &str, now: i64) -> Result<PipelineOverview> {
        let (open, run) = (self.state.open_steps(name)?, self.runs_before(Some(name), None, 1)?.pop());
        // A run that goes on, or was killed, has left no figures in the history.
        let is_live = |job: &&Job| run.as_ref().is_some_and(|run| run.steps.is_empty() && job.run == Some(run.id));
        let live = standing.run_job().filter(is_live).map(|job| &job.steps);
        let known = live.or(run.as_ref().map(|run| &run.steps));
        let mut rejects = self.state.board().rejects_of_steps()?;
        rejects.retain(|(environment, pipeline, ..)| *environment == self.file.environment && pipeline == name);
        let step = |(name, node): (&String, &Node)| {
            let figures = known.into_iter().flatten().find(|step| step.name == *name).cloned().unwrap_or_else(|| {
                let is_done = open.contains(&(name.clone(), true));
                let state = if is_done { StepState::Done } else { StepState::Pending };
                StepFigures { name: name.clone(), state, ..StepFigures::default() }
            });
            let open_rejects = rejects.iter().find(|(_, _, step, _)| step == name).map_or(0, |(.., count)| *count);
            self.step_overview(figures, node, run.as_ref(), open_rejects)
        };
        let steps = self.file.pipeline(Some(name))?.1.steps.iter().filter(|(_, node)| !node.is_null()).map(step);
        let (steps, schedule) = (steps.collect(), self.file.schedule(name, served));
        Ok(PipelineOverview {
            name: name.to_owned(),
            state: standing.state,
            is_resumable: !open.is_empty() && standing.state != PipelineState::Running,
            steps,
            schedule_error: schedule.as_ref().err().map(|error| error.message().to_owned()),
            schedule: schedule.ok().flatten().map(|schedule| ScheduleOverview::of(&schedule, &standing.record, now)),
            job: standing.job,
            run: run.map(|run| PastRun { streams: Vec::new(), ..run }),
        })
    }

    /// All pipelines, or one. It touches no connection. `served` is the environment that the server was started for.
    pub fn overviews(&self, only: Option<&str>, served: &str) -> Result<Vec<PipelineOverview>> {
        only.map(|name| self.file.pipeline(Some(name))).transpose()?;
        let board = self.state.board();
        let mut standings = Standing::all(&board, |record| record.environment == self.file.environment)?;
        let (now, names) = (board.now()?, self.file.pipelines.keys());
        let overview = |name: &String| {
            let own = standings.iter().position(|standing| standing.record.pipeline == *name);
            self.overview_of(name, own.map(|own| standings.swap_remove(own)).unwrap_or_default(), served, now)
        };
        names.filter(|name| only.is_none_or(|only| only == *name)).map(overview).collect()
    }

    /// With the due times that follow `after`, in milliseconds from 1970, or that follow now.
    pub fn schedule_overview(&self, pipeline: &str, served: &str, after: Option<i64>) -> Result<ScheduleOverview> {
        let (schedule, board) = (self.file.required_schedule(pipeline, served)?, self.state.board());
        let is_own = |own: &PipelineRecord| own.environment == self.file.environment && own.pipeline == pipeline;
        let record = board.pipelines()?.into_iter().find(is_own).unwrap_or_default();
        Ok(ScheduleOverview::of(&schedule, &record, after.map_or_else(|| board.now(), Ok)?))
    }

    /// A run that is going is left alone.
    pub fn pause_schedule(&self, pipeline: &str, served: &str, is_paused: bool) -> Result<ScheduleOverview> {
        self.file.required_schedule(pipeline, served)?;
        self.state.board().pause(&self.file.environment, pipeline, is_paused)?;
        self.schedule_overview(pipeline, served, None)
    }
}
