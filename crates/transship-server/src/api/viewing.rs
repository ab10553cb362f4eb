//! What the operations on rows and records have in common.

use transship_core::Result;
use transship_engine::{Clearance, Project};

use crate::prelude::*;

const USUAL_LIMIT: u32 = 50;
const HIGHEST_LIMIT: u32 = 1000;

pub fn limited(limit: Option<u32>) -> u32 {
    limit.unwrap_or(USUAL_LIMIT).clamp(1, HIGHEST_LIMIT)
}

/// A form sends an empty text for what was left out.
pub fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

/// Runs work that may meet the clear values of a step with `protect`, which are for administrators alone.
pub async fn cleared<T: Send + 'static>(
    environment: &Environment,
    (caller, reason): (&Caller, Option<String>),
    work: impl FnOnce(&Project, &Clearance) -> Result<T> + Send + 'static,
) -> Reply<T> {
    let clearance = Clearance { asker: caller.asker(given(reason)), is_refused: caller.role() < Role::Administrator };
    environment.with(move |project| Ok(work(project, &clearance))).await?.map_err(|error| match error {
        error if Clearance::is_lacked(&error) => Problem::from(error).with_status(StatusCode::FORBIDDEN),
        error if error.is_absent() => Problem::from(error).with_status(StatusCode::NOT_FOUND),
        error => error.into(),
    })
}
