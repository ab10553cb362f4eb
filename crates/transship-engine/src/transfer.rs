//! Stages one stream, starting again when its types turn out otherwise than guessed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use transship_core::{
    Commit, Destination, Error, Kind, Load, Mode, Notice, Opened, Position, Reading, Result, Source, Stream, Target,
    Wishes, set_flag,
};
use transship_transform::Patterns;

use crate::parts::{Attempt, Lanes};
use crate::plan::{self, Planner, Yielded};
use crate::progress::Tally;
use crate::{Progress, Step, StreamReport};

/// What all the streams of a run share.
pub struct Transfer<'a> {
    pub step: &'a Step,
    pub select: Patterns,
    pub source: &'a dyn Source,
    pub destination: &'a dyn Destination,
    pub progress: &'a Progress,
    pub lanes: Lanes,
    pub stream_count: usize,
}

pub struct Ready {
    pub commit: Commit,
    pub report: StreamReport,
    pub notices: Vec<Notice>,
}

impl Transfer<'_> {
    fn wishes(&self, opened: &Opened) -> Wishes {
        let (abilities, select) = (self.destination.abilities(), self.select.clone());
        Wishes {
            declared: self.step.columns.clone().into_iter().collect(),
            existing: opened.existing.as_ref().and_then(|existing| existing.schema.clone()),
            selects: Arc::new(move |name| select.may_choose(name)),
            verbatim: false,
            system: abilities.system,
            nested: abilities.nested,
            threads: self.lanes.count,
        }
    }

    pub fn stage(&self, stream: &Stream, target: &Target, opened: &Opened) -> Result<Ready> {
        let mut reading = self.source.open(stream, &self.wishes(opened))?;
        self.progress.total.fetch_add(reading.splits().iter().map(|split| split.weight).sum(), Relaxed);
        self.progress.total.fetch_sub(stream.weight, Relaxed);
        self.stage_reading(&mut *reading, stream, target, opened).map_err(|error| {
            // Why a column stayed text is often why it does not fit.
            let is_cause = |notice: &Notice| notice.text_column.is_some() && notice.text_column == error.place().column;
            let causes: Vec<Notice> = reading.notices().into_iter().filter(is_cause).collect();
            causes.into_iter().fold(error, |error, notice| error.hint(notice.message))
        })
    }

    fn stage_reading(
        &self,
        reading: &mut dyn Reading,
        stream: &Stream,
        target: &Target,
        opened: &Opened,
    ) -> Result<Ready> {
        let Self { step, destination, .. } = *self;
        let existing = opened.existing.as_ref();
        let planner = Planner {
            step,
            select: &self.select,
            stream,
            destination,
            existing,
            is_one_of_many: self.stream_count > 1,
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
                    return self.ready(stream, load, parts, tally.rows(), plan.notices(reading.notices()));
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

    fn ready(
        &self,
        stream: &Stream,
        load: Load,
        parts: Vec<transship_core::Staged>,
        read: u64,
        notices: Vec<Notice>,
    ) -> Result<Ready> {
        let loses_rows = load.is(Mode::Replace) && load.existing.as_ref().is_some_and(|existing| existing.has_rows);
        if read == 0 && loses_rows && !(self.step.allow_empty || stream.may_be_empty) {
            return Err(Error::data(format!(
                "the stream {:?} has no rows, and would replace rows that are there",
                stream.name.to_string()
            ))
            .hint(format!("if it really is empty, use {}", set_flag("allow_empty", true))));
        }
        // Replacing and merging can safely be repeated, so they keep no position.
        let position = matches!(load.target.mode, None | Some(Mode::Append)).then(|| Position(read.to_string()));
        let columns = load.schema.fields().iter().map(|field| (field.name().clone(), plan::type_name(field))).collect();
        let commit = Commit { load, parts, position };
        if commit.rows() != read {
            return Err(Error::system(format!(
                "{read} rows of {} were read, but the destination took {}",
                stream.name,
                commit.rows()
            )));
        }
        Ok(Ready {
            report: StreamReport {
                name: commit.load.target.name.to_string(),
                read,
                columns,
                ..StreamReport::default()
            },
            commit,
            notices,
        })
    }
}
