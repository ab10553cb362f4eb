//! What happens in a run, told as it happens.

use serde::Serialize;
use transship_core::Notice;

use crate::{Report, Status, StreamReport};

/// Its texts have their secrets masked.
#[derive(Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event<'a> {
    RunStarted {
        pipeline: &'a str,
        environment: &'a str,
        run: i64,
    },
    StepStarted {
        step: &'a str,
    },
    Stream(&'a StreamReport),
    Notice(&'a Notice),
    StepFinished {
        step: &'a str,
        status: Status,
        seconds: f64,
    },
    /// The run goes on until it is stopped, with a pass through its steps whenever files have arrived.
    Watching {
        pipeline: &'a str,
    },
    PassFinished(&'a Report),
    /// A watched source cannot be listed.
    Trouble(&'a Notice),
}

pub type Listener<'a> = &'a dyn Fn(Event);
