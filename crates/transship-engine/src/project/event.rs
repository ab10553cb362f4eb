//! What happens in a run, told as it happens.

use serde::Serialize;
use transship_core::Notice;

use crate::{Status, StreamReport};

/// Its texts have their secrets masked.
#[derive(Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event<'a> {
    RunStarted { pipeline: &'a str, environment: &'a str, run: i64 },
    StepStarted { step: &'a str },
    Stream(&'a StreamReport),
    Notice(&'a Notice),
    StepFinished { step: &'a str, status: Status, seconds: f64 },
}

pub type Listener<'a> = &'a dyn Fn(Event);
