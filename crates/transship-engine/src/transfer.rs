//! Stages one stream, starting again when its types turn out otherwise than guessed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_schema::SchemaRef;
use transship_core::{
    Commit, Destination, Error, Kind, Load, Mode, Notice, Reading, Result, Source, Staged, Wishes, set_flag,
};
use transship_transform::Patterns;

use crate::job::Job;
use crate::parts::{Attempt, Lanes};
use crate::plan::{self, Planner, Yielded};
use crate::progress::Tally;
use crate::{Progress, StreamReport};

/// What all the streams of a run share.
pub struct Transfer<'a> {
    pub source: &'a dyn Source,
    pub destination: &'a dyn Destination,
    pub progress: &'a Progress,
    pub lanes: Lanes,
    pub is_one_of_many: bool,
}

/// A stream whose rows are all staged.
pub struct Ready {
    pub source_schema: SchemaRef,
    pub commit: Commit,
    pub report: StreamReport,
    pub notices: Vec<Notice>,
}

impl Transfer<'_> {
    fn wishes(&self, Job { options, opened, .. }: &Job, select: Patterns) -> Wishes {
        let abilities = self.destination.abilities();
        Wishes {
            declared: options.columns.clone().into_iter().collect(),
            existing: opened.existing.as_ref().and_then(|existing| existing.schema.clone()),
            selects: Arc::new(move |name| select.may_choose(name)),
            system: abilities.system,
            nested: abilities.nested,
            threads: self.lanes.count,
            ..Wishes::default()
        }
    }

    pub fn stage(&self, job @ Job { stream, .. }: &Job) -> Result<Ready> {
        let select = Patterns::parse(&job.options.select)?;
        let mut reading = self.source.open(stream, &self.wishes(job, select.clone()))?;
        self.progress.total.fetch_add(reading.splits().iter().map(|split| split.weight).sum(), Relaxed);
        self.progress.total.fetch_sub(stream.weight, Relaxed);
        self.stage_reading(&mut *reading, job, &select).map_err(|error| {
            // Why a column stayed text is often why it does not fit.
            let is_cause = |notice: &Notice| notice.text_column.is_some() && notice.text_column == error.place().column;
            let causes: Vec<Notice> = reading.notices().into_iter().filter(is_cause).collect();
            causes.into_iter().fold(error, |error, notice| error.hint(notice.message))
        })
    }

    fn stage_reading(&self, reading: &mut dyn Reading, job: &Job, select: &Patterns) -> Result<Ready> {
        let (Job { stream, options, target, opened, .. }, destination) = (job, self.destination);
        let existing = opened.existing.as_ref();
        let planner = Planner {
            options,
            mode: target.mode,
            select,
            stream,
            destination,
            existing,
            is_one_of_many: self.is_one_of_many,
        };
        let (mut yielded, mut surprises, mut first_refusals) = (Yielded::new(), 0, HashMap::new());
        if !destination.abilities().stages_unseen && !reading.is_settled() {
            reading.settle(0)?;
        }
        loop {
            let plan = match planner.plan(&reading.schema(), &yielded) {
                // A column that is named may first appear beyond the sample.
                Err(_) if !reading.is_settled() => {
                    reading.settle(0)?;
                    continue;
                }
                plan => plan?,
            };
            let (key, partition_by) = (plan.key.clone(), plan.partition_by.clone());
            let load = Load {
                target: target.clone(),
                fence: opened.fence.clone(),
                existing: existing.cloned(),
                schema: plan.schema.clone(),
                yielded: plan.yielded(),
                key,
                cursor: None,
                refs: Vec::new(),
                partition_by,
            };
            destination.prepare(&load)?;
            let tally = Tally::new(self.progress);
            let attempt = Attempt {
                reading,
                splits: reading.splits(),
                plan: &plan,
                destination,
                load: &load,
                tally: &tally,
                lanes: &self.lanes,
            };
            let mut failure = match attempt.run() {
                Ok(parts) => {
                    let commit = self.seal(job, load, parts, tally.rows())?;
                    let columns = plan::type_names(&plan.schema);
                    let report = StreamReport {
                        name: target.name.to_string(),
                        read: tally.rows(),
                        columns,
                        ..StreamReport::default()
                    };
                    return Ok(Ready {
                        source_schema: reading.schema(),
                        commit,
                        report,
                        notices: plan.notices(reading.notices()),
                    });
                }
                Err(failure) => failure,
            };
            match failure.error.kind() {
                Kind::Surprise if !reading.is_settled() => {
                    // Splits that fitted one guess may not fit the next, so a second surprise examines them all.
                    let read_well = if surprises == 0 { failure.split } else { 0 };
                    surprises += 1;
                    reading.settle(read_well)?;
                    yielded.clear();
                }
                Kind::Unfit => match plan.yielding_column(failure.error.clone()) {
                    Ok(column) => {
                        first_refusals.entry((column.clone(), failure.split, failure.row)).or_insert(failure.error);
                        *yielded.entry(column).or_default() += 1;
                    }
                    Err(error) => {
                        // Where no type takes the value, the first refusal says best what was expected.
                        let value = (error.place().column.clone().unwrap_or_default(), failure.split, failure.row);
                        failure.error = first_refusals
                            .remove(&value)
                            .and_then(|first| plan.yielding_column(first).err())
                            .unwrap_or(error);
                        return Err(attempt.explain(failure));
                    }
                },
                _ => return Err(attempt.explain(failure)),
            }
            tally.take_back();
        }
    }

    /// Makes the commit, if the staged rows may land.
    fn seal(&self, job: &Job, load: Load, parts: Vec<Staged>, read: u64) -> Result<Commit> {
        let name = job.stream.name.to_string();
        if read == 0
            && load.is(Mode::Replace)
            && job.finds_rows()
            && !(job.options.allow_empty || job.stream.may_be_empty)
        {
            return Err(Error::data(format!("the stream {name:?} has no rows, and would replace rows that are there"))
                .hint(format!("if it really is empty, use {}", set_flag("allow_empty", true))));
        }
        let commit = Commit { load, parts, position: job.position(read)? };
        match commit.rows() {
            staged if staged == read => Ok(commit),
            staged => {
                Err(Error::system(format!("{read} rows of {name:?} were read, but the destination took {staged}")))
            }
        }
    }
}
