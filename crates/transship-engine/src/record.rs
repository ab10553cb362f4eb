//! What the state keeps of a stream's commit: its rejects before, and its columns and position after.

use transship_core::{Error, Mode, Result};
use transship_store::{StreamId, StreamRecord};

use crate::claim::Purpose;
use crate::cursor::{Reached, Shelf};
use crate::drift::Outline;
use crate::home::Home;
use crate::increment::{self, Increment};
use crate::job::Job;
use crate::rejects::SetAside;
use crate::{OnError, SchemaChange};

pub struct Outcome {
    pub id: StreamId,
    pub tag: String,
    pub set_aside: SetAside,
    /// Whether a row that an API refuses stops the step.
    pub stops: bool,
    pub is_retry: bool,
    merges: bool,
    is_partial: bool,
    /// Whether this read brings every earlier reject again, or has it mended.
    is_whole: bool,
    /// Only a pipeline's step is remembered.
    record: Option<StreamRecord>,
    window: Option<(Shelf, Reached)>,
}

impl Outcome {
    pub fn new(
        job: &Job,
        home: &Home,
        set_aside: SetAside,
        outline: &Outline,
        increment: Option<&Increment>,
    ) -> Result<Self> {
        let (merges, is_step) = (job.chosen.mode() == Some(Mode::Merge), job.claim.purpose == Purpose::Step);
        let rereads_database = merges && job.chosen.stream.revision.is_empty() && increment.is_none();
        let portion = job.chosen.options.portion.as_ref();
        let position = portion.map_or_else(|| increment.map(Increment::shown), |portion| portion.shown.clone());
        let is_withheld = job.claim.custody.is_some()
            && (portion.is_some() || job.chosen.options.hides_cursor() || job.chosen.options.rules().is_none());
        let record = StreamRecord {
            columns: serde_json::to_string(outline).map_err(Error::system)?,
            position: position
                .map(|shown| if is_withheld { "withheld, since the step has `protect`".to_owned() } else { shown }),
            is_sealed: job.claim.is_in_store || portion.is_some(),
            appends: increment.is_some() && !merges,
            reset: job.reset(),
        };
        let window = |reached| increment::shelf(job, home).map(|shelf| (shelf, reached));
        Ok(Self {
            id: job.claim.stream.clone(),
            tag: job.commit_tag(),
            set_aside,
            stops: job.chosen.options.on_error == Some(OnError::Stop),
            is_retry: job.claim.purpose == Purpose::Retry,
            merges,
            is_partial: increment.is_some(),
            is_whole: is_step && (rereads_database || matches!(job.target.mode, None | Some(Mode::Replace))),
            record: is_step.then_some(record),
            window: increment.and_then(|increment| increment.cursor.clone()).map(window).transpose()?,
        })
    }

    /// An API is offered every row that it lacks, whatever the mode, unless only new rows are read.
    pub fn note_ledger(&mut self) {
        self.is_whole |= self.record.as_ref().is_some_and(|record| record.position.is_none()) && !self.is_partial;
    }

    /// Before the commit, so that no crash loses a row.
    pub fn keep_rejects(&self, home: &Home) -> Result<()> {
        let state = if self.set_aside.count > 0 { Some(home.state_or_new()?) } else { home.state.clone() };
        // Where all others are about to be forgotten, none may stand in for a new one.
        state.map_or(Ok(()), |state| self.set_aside.keep(&state, &self.id, &self.tag, self.merges && !self.is_whole))
    }

    /// After a commit that is known not to have happened.
    pub fn withdraw(&self, home: &Home) {
        if self.set_aside.count > 0 {
            let _ = home.state_or_new().and_then(|state| state.withdraw_rejects(&self.id, &self.tag));
        }
    }
}

/// After the commit.
pub fn remember(home: &Home, outcomes: Vec<(Outcome, Vec<SchemaChange>)>) -> Result<()> {
    let mut records = Vec::new();
    for (Outcome { id, tag, is_whole, record, window, .. }, changes) in outcomes {
        window.inspect(|(shelf, reached)| shelf.tidy(Some(&reached.window)));
        home.state.iter().filter(|_| is_whole).try_for_each(|state| state.supersede_rejects(&id, &tag))?;
        let changes = changes.into_iter().map(|SchemaChange { column, before, after }| (column, before, after));
        records.extend(record.map(|record| (id, record, changes.collect())));
    }
    home.state.iter().filter(|_| !records.is_empty()).try_for_each(|state| state.record_streams(&records))
}
