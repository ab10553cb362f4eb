//! A pipeline's `schedule`.

use std::time::Duration;

use arrow_array::timezone::Tz;
use chrono::{DateTime, SecondsFormat};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Result, names};
use utoipa::ToSchema;

use super::file::ProjectFile;
use crate::settings::node::{Node, Value};
use crate::settings::{from_node, without_references};

const ALWAYS: &str = "always";
/// In milliseconds, how often a pipeline that is always to run is started at most.
const ALWAYS_PAUSE: i64 = 60_000;
const RETRIES: u32 = 2;
const RETRY_DELAY: Duration = Duration::from_secs(30);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScheduleOptions {
    /// When `transship serve` starts the pipeline, as in `0 2 * * *`. See [scheduler.md](scheduler.md).
    cron: Option<String>,
    /// The time zone of `cron`, such as `Europe/Berlin`, if it is not UTC.
    zone: Option<String>,
    /// In the place of `cron`: whether the pipeline is started whenever it is not running.
    always: bool,
    /// The environments that it is on in, by name or pattern. By default, only the one that the server is started for.
    environments: Vec<String>,
    /// What becomes of due times that pass while no server runs, or while the pipeline does: `once` or `skip`.
    missed: Missed,
    /// How often a failed run is tried again. 2 by default.
    retries: Option<u32>,
    /// The pause before the first retry, which doubles with each. `30s` by default.
    retry_delay: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Missed {
    #[default]
    Once,
    Skip,
}

/// A schedule as one environment has it. Its times are in milliseconds from 1970.
#[derive(Debug, Clone)]
pub struct Schedule {
    /// With its text. `None` if the pipeline is always to run.
    cron: Option<(Cron, String)>,
    zone: (Tz, String),
    environments: Vec<glob::Pattern>,
    /// Until a person pauses or resumes it.
    pub is_on: bool,
    pub missed: Missed,
    pub retries: u32,
    pub retry_delay: Duration,
}

pub(super) fn iso_time(millis: i64) -> String {
    DateTime::from_timestamp_millis(millis).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// A text alone is `always`, or else `cron`.
pub(super) fn spelt_out(schedule: Node) -> Node {
    let entry = match &schedule.value {
        Value::Text(text) if text == ALWAYS => Node::from("true").under(ALWAYS),
        Value::Text(_) => schedule.clone().under("cron"),
        _ => return schedule,
    };
    schedule.with(entry.value)
}

/// Looks no reference up.
pub fn check(schedule: &Node) -> Result<()> {
    if schedule.is_null() {
        return Ok(());
    }
    Schedule::of(from_node(&without_references(schedule), "schedule", &[])?, schedule).map(drop)
}

impl Schedule {
    fn of(options: ScheduleOptions, node: &Node) -> Result<Self> {
        let wrong = |key: &str, why: &str| node.get(key).unwrap_or(node).error(format!("schedule.{key}: {why}"));
        if options.always && options.cron.is_some() {
            return Err(wrong(ALWAYS, "it cannot stand beside `cron`").hint("keep one of them"));
        }
        let pattern = |text: &String| glob::Pattern::new(text).map_err(|cause| wrong("environments", cause.msg));
        let environments = options.environments.iter().map(pattern).collect::<Result<_>>()?;
        // So `0 2,14 * * *` runs once when the clocks go back, as `0 2 * * *` does.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let cron =
            options.cron.map(|text| parser.parse(&text).map(|cron| (cron, text))).transpose().map_err(|cause| {
                wrong("cron", &cause.to_string())
                    .hint("write minute, hour, day, month and weekday, as in \"0 2 * * *\"")
            })?;
        let name = options.zone.unwrap_or_else(|| "UTC".to_owned());
        let unknown = |_| wrong("zone", &format!("there is no time zone {name:?}")).hint("name one like Europe/Berlin");
        let zone: Tz = name.parse().map_err(unknown)?;
        let delay = |text: String| {
            let delay = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(&text));
            let unfit = || wrong("retry_delay", "it takes a time of up to a day").hint("write it like 30s or 5m");
            delay.ok().filter(|delay| *delay <= LONGEST_RETRY_DELAY).ok_or_else(unfit)
        };
        Ok(Self {
            cron,
            zone: (zone, name),
            environments,
            is_on: false,
            missed: options.missed,
            retries: options.retries.unwrap_or(RETRIES),
            retry_delay: options.retry_delay.map_or(Ok(RETRY_DELAY), delay)?,
        })
    }

    pub fn cron(&self) -> Option<&str> {
        self.cron.as_ref().map(|(_, text)| text.as_str())
    }

    pub fn zone(&self) -> &str {
        &self.zone.1
    }

    /// It is no error in the file, since an environment may be added in the console.
    pub fn unknown_environment(&self, known: &[String]) -> Option<Error> {
        let name = self.environments.iter().find(|own| !known.iter().any(|name| own.matches(name)))?.as_str();
        Some(
            Error::usage(format!("schedule.environments: there is no environment {name:?}"))
                .hint(names::suggest(name, known)),
        )
    }

    /// Differs whenever the due times do.
    pub fn rule(&self) -> String {
        self.cron().map_or(ALWAYS.to_owned(), |cron| format!("{cron} {}", self.zone()))
    }

    /// The first due time after this one.
    pub fn after(&self, time: i64) -> Option<i64> {
        let Some((cron, _)) = &self.cron else { return Some(time + ALWAYS_PAUSE) };
        let start = DateTime::from_timestamp(time.div_euclid(1000), 0)?.with_timezone(&self.zone.0);
        cron.find_next_occurrence(&start, false).ok().map(|due| due.timestamp_millis())
    }
}

impl ProjectFile {
    /// `served` is the environment that the server was started for.
    pub(super) fn schedule(&self, pipeline: &str, served: &str) -> Result<Option<Schedule>> {
        let node = &self.pipeline(Some(pipeline))?.1.schedule;
        let options: ScheduleOptions = self.section("schedule", Some(node).filter(|node| !node.is_null()))?;
        if options.cron.is_none() && !options.always {
            let lacks = node.get("zone").is_some() && [ALWAYS, "cron"].iter().all(|key| node.get(key).is_none());
            return if lacks { Err(node.error("the schedule has no `cron`")) } else { Ok(None) };
        }
        let path = ["environments", &self.environment, "pipelines", pipeline, "schedule"];
        let own = path.iter().try_fold(&self.written, |node, key| node.get(key)).cloned().map(spelt_out);
        let mut schedule = Schedule::of(options, node)?;
        schedule.is_on = own.is_some_and(|own| own.get("cron").or(own.get(ALWAYS)).is_some())
            || schedule.environments.iter().any(|pattern| pattern.matches(&self.environment))
            || (schedule.environments.is_empty() && self.environment == served);
        match schedule.after(chrono::Utc::now().timestamp_millis()) {
            Some(_) => Ok(Some(schedule)),
            None => Err(node.error("schedule.cron: that time never comes")),
        }
    }

    pub(super) fn required_schedule(&self, pipeline: &str, served: &str) -> Result<Schedule> {
        self.schedule(pipeline, served)?
            .ok_or_else(|| Error::absent(format!("the pipeline {pipeline:?} has no schedule")))
    }
}
