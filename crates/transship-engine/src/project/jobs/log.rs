//! A job's log. All that reaches it has had its secrets masked and its protected values withheld.

use std::collections::VecDeque;

use chrono::{SecondsFormat, Utc};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Kind, Notice, Result};
use transship_store::State;
use utoipa::ToSchema;

use crate::{Event, Project, Status};

const LONGEST_LINE: usize = 2000;
/// So many lines wait to be written. Beyond that the oldest go.
const UNWRITTEN: usize = 500;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct JobLine {
    #[serde(skip_deserializing)]
    pub number: i64,
    pub time: String,
    /// `info`, `warning` or `error`.
    pub level: String,
    pub message: String,
}

#[derive(Default)]
pub(super) struct JobLog {
    /// With the number of those that were dropped.
    unwritten: Mutex<(VecDeque<JobLine>, u64)>,
}

fn line(level: &str, message: &str) -> JobLine {
    let kept = &message[..message.floor_char_boundary(LONGEST_LINE)];
    JobLine {
        number: 0,
        time: Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true),
        level: level.to_owned(),
        message: if kept.len() < message.len() { format!("{kept}...") } else { kept.to_owned() },
    }
}

impl JobLog {
    fn add(&self, level: &str, message: &str) {
        let (lines, dropped) = &mut *self.unwritten.lock();
        if lines.len() == UNWRITTEN {
            lines.pop_front();
            *dropped += 1;
        }
        lines.push_back(line(level, message));
    }

    pub fn info(&self, message: &str) {
        self.add("info", message);
    }

    pub fn notice(&self, notice: &Notice) {
        self.add(if notice.warning { "warning" } else { "info" }, &notice.message);
    }

    pub fn error(&self, error: &Error) {
        let (message, at) = (error.message(), error.place().to_string());
        let level = if error.kind() == Kind::Waiting { "warning" } else { "error" };
        self.add(level, &if at.is_empty() { message.to_owned() } else { format!("{message} (at {at})") });
    }

    pub fn event(&self, event: &Event) {
        match event {
            Event::RunStarted { run, .. } => self.info(&format!("run {run} has started")),
            Event::StepStarted { step } => self.info(&format!("{step}: started")),
            Event::Stream(stream) => {
                let counts = format!("{} read, {} written, {} rejected", stream.read, stream.written, stream.rejected);
                let fate = if stream.resumed { "written before" } else { &counts };
                self.info(&format!("{}/{}: {fate}", stream.step.as_deref().unwrap_or_default(), stream.name));
            }
            Event::Notice(notice) | Event::Trouble(notice) => self.notice(notice),
            Event::StepFinished { step, status: Status::Done | Status::Flagged, seconds } => {
                self.info(&format!("{step}: done in {seconds:.2} s"));
            }
            Event::StepFinished { .. } => {}
            Event::Watching { .. } => self.info("watching for new files"),
            Event::PassFinished(report) => report.error.iter().for_each(|error| self.error(error)),
        }
    }

    pub fn write(&self, state: &State, job: i64) -> Result<()> {
        let (mut lines, dropped) = std::mem::take(&mut *self.unwritten.lock());
        if dropped > 0 {
            lines.push_front(line("warning", &format!("{dropped} lines came too fast to be kept")));
        }
        let lines: Vec<_> = lines.iter().map(serde_json::to_vec).collect::<Result<_, _>>().map_err(Error::system)?;
        state.add_job_lines(job, &lines)
    }
}

impl Project {
    /// In order: the first lines after a number, or without one the last.
    pub fn job_log(&self, id: i64, after: Option<i64>, most: u32) -> Result<Vec<JobLine>> {
        let lines = self.state.job_lines(self.job_record(id)?.id, after, most)?;
        let read =
            |(number, json): (i64, Vec<u8>)| serde_json::from_slice(&json).map(|line| JobLine { number, ..line });
        lines.into_iter().map(read).collect::<Result<_, _>>().map_err(Error::system)
    }
}
