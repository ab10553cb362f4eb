//! A pipeline's `schedule`.

use arrow_array::timezone::Tz;
use croner::Cron;
use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::Result;

use crate::settings::node::Node;
use crate::settings::{from_node, without_references};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScheduleOptions {
    /// When the pipeline is due, as in `0 2 * * *`. Nothing starts it yet: call `transship run` from cron or Airflow.
    cron: Option<String>,
    /// The time zone of `cron`, such as `Europe/Berlin`, if it is not UTC.
    zone: Option<String>,
}

/// Looks no reference up.
pub fn check(schedule: &Node) -> Result<()> {
    if schedule.is_null() {
        return Ok(());
    }
    let ScheduleOptions { cron, zone } = from_node(&without_references(schedule), "schedule", &[])?;
    let wrong = |key: &str, why: String| schedule.get(key).unwrap_or(schedule).error(format!("schedule.{key}: {why}"));
    if let Some(Err(cause)) = cron.map(|cron| cron.parse::<Cron>()) {
        return Err(
            wrong("cron", cause.to_string()).hint("write minute, hour, day, month and weekday, as in \"0 2 * * *\"")
        );
    }
    match zone.filter(|zone| zone.parse::<Tz>().is_err()) {
        Some(zone) => Err(wrong("zone", format!("there is no time zone {zone:?}")).hint("name one like Europe/Berlin")),
        None => Ok(()),
    }
}
