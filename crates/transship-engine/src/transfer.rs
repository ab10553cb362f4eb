//! Stages one stream, starting again when its types turn out otherwise than guessed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_schema::{Fields, Schema, SchemaRef};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use transship_connectors::Context;
use transship_core::{
    Abilities, Commit, Destination, Error, Kind, Load, Mode, Notice, Result, Secret, Staged, WholeRows, Wishes, names,
    set_flag, tag,
};
use transship_transform::nested::Nesting;

use crate::checks::Survey;
use crate::claim::Purpose;
use crate::cluster::{Columns, Dispatch, Link, Opener};
use crate::cursor::Cursor;
use crate::drift::{self, Outline};
use crate::feed::{self, Feed, Shared};
use crate::home::Home;
use crate::increment::{Increment, Remainder};
use crate::job::Job;
use crate::parts::{Attempt, Lanes};
use crate::plan::{Planner, Yielded};
use crate::progress::Tally;
use crate::record::Outcome;
use crate::rejects::{Gathered, SetAside, Shape};
use crate::resume::{self, Resumption};
use crate::shape::Plan;
use crate::{SchemaRule, StreamOptions, StreamReport};

/// What all the streams of a run share.
pub struct Transfer<'a> {
    pub destination: &'a dyn Destination,
    pub call: Option<&'a Secret>,
    pub home: &'a Home,
    pub context: &'a Context,
    pub shared: &'a Shared<'a>,
    pub lanes: Lanes,
    /// If executors do some of the lanes' work.
    pub link: Option<&'a Arc<Link>>,
    /// Those of streams that have nothing to commit.
    pub idle_notices: Mutex<Vec<Notice>>,
}

/// What a stream's reading is told of the destination and of earlier runs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Asked {
    pub existing: Option<Columns>,
    /// An append knows its delivered rows by their values, which a system's own encoding would tie to their types.
    pub compares_rows: bool,
    pub resumes: bool,
    /// For an incremental read, the columns that the source has had.
    pub known: Option<Outline>,
}

impl Asked {
    pub fn wishes(&self, abilities: &Abilities, options: &StreamOptions) -> Wishes {
        let compares_rows = self.compares_rows;
        Wishes {
            existing: self.existing.clone().map(|columns| columns.0),
            inspects: Arc::new(move |_| compares_rows),
            system: abilities.system,
            whole_rows: options.whole_rows,
            nested: abilities.nested,
            resumes: self.resumes,
            ..Wishes::default()
        }
    }
}

/// A stream whose source is open.
pub struct Begun<'a> {
    feed: Feed<'a>,
    remainder: Remainder<'a>,
    opener: Option<Arc<Opener>>,
}

impl<'a> Begun<'a> {
    pub fn survey(&mut self, survey: &Survey<'a>, mode: Option<Mode>) -> Result<()> {
        survey.run(&mut self.feed, mode, &[])?;
        if self.remainder.must_repeat() {
            self.feed.suspects.clear();
            survey.run(&mut self.feed, mode, &[])?;
        }
        Ok(())
    }
}

/// A stream whose rows are all staged.
pub struct Ready {
    pub commit: Commit,
    pub outcome: Outcome,
    /// As the commit's position has it.
    pub increment: Option<Increment>,
    pub report: StreamReport,
    pub notices: Vec<Notice>,
    /// The rules in `columns` that name one of its columns.
    pub used_rules: Vec<String>,
}

impl Job<'_> {
    /// The columns at the last commit, if the state remembers one.
    fn last_outline(&self) -> Option<Outline> {
        serde_json::from_str(&self.claim.remembered.as_ref()?.columns)
            .ok()
            .filter(|outline: &Outline| !outline.is_empty())
    }

    fn frozen(&self) -> Option<Outline> {
        self.last_outline().filter(|_| self.chosen.options.schema == SchemaRule::Freeze)
    }

    /// Instances read a few files at a time. Where the destination keeps no types, as MongoDB, a column would then be
    /// text in one file's rows and a number in the next's. So this adds the columns that have been text to `existing`.
    fn with_earlier_text(&self, existing: Option<SchemaRef>) -> Option<SchemaRef> {
        let options = self.chosen.options;
        let continues = options.new_files && options.nested == Nesting::Keep && self.finds_rows();
        let Some(outline) = self.last_outline().filter(|_| continues) else { return existing };
        let known: Fields = existing.as_ref().map(|schema| schema.fields().clone()).unwrap_or_default();
        let places = names::line_up(&outline.keys().collect::<Vec<_>>(), &names::of(&known));
        let texts = outline.iter().zip(places).filter(|((_, kind), at)| at.is_none() && kind.as_str() == "text");
        let texts: Vec<_> = texts.map(|((name, _), _)| Arc::new(tag::text(name))).collect();
        if texts.is_empty() {
            return existing;
        }
        Some(Arc::new(Schema::new(known.iter().cloned().chain(texts).collect::<Vec<_>>())))
    }

    /// A new file need not have every column, and no rows show none for sure.
    fn changes(&self, plan: &Plan) -> Vec<crate::SchemaChange> {
        let is_part = self.chosen.options.tracer.is_some()
            || (self.chosen.options.portion.is_some() && self.chosen.options.schema != SchemaRule::Freeze);
        let may_lack =
            self.chosen.options.new_files || plan.columns.is_empty() || self.chosen.child.is_some() || is_part;
        // Rejects come back as JSON, whose types say nothing of the source.
        let mut changes = self
            .last_outline()
            .filter(|_| self.claim.purpose != Purpose::Retry)
            .map_or_else(Vec::new, |last| drift::changes(&last, &drift::outline(&plan.schema), may_lack));
        changes.retain(|change| self.chosen.options.portion.is_none() || !change.is_of_digits());
        changes
    }

    /// Where the state knows no columns, those of the destination are the frozen ones.
    fn refuse_changes(&self, plan: &Plan) -> Result<()> {
        let existing = self.opened.existing.as_ref().and_then(|existing| existing.schema.as_ref());
        match (self.chosen.options.schema, self.last_outline(), existing) {
            (SchemaRule::Freeze, Some(_), _) => drift::refuse(&self.changes(plan)),
            (SchemaRule::Freeze, None, Some(existing)) => {
                let any_type = names::of(existing.fields()).into_iter().map(|name| (name.to_owned(), String::new()));
                drift::refuse(&drift::changes(&any_type.collect(), &drift::type_names(&plan.schema), true))
            }
            _ => Ok(()),
        }
    }
}

impl<'a> Transfer<'a> {
    /// `None` if nothing is new.
    pub fn begin(&self, job: &Job<'a>) -> Result<Option<Begun<'a>>> {
        let Some(remainder) = Remainder::of(job, self.home, self.context)? else { return Ok(None) };
        let abilities = self.destination.abilities();
        let existing = job.opened.existing.as_ref().and_then(|existing| existing.schema.clone());
        let existing = existing.or_else(|| job.frozen().map(|frozen| drift::frozen_fields(&frozen)));
        let is_shared = self.home.state.as_ref().is_some_and(|state| state.is_shared());
        let known = remainder.chosen.inputs.first().and_then(|(_, input)| input.known.as_ref());
        let asked = Asked {
            existing: if is_shared { job.with_earlier_text(existing) } else { existing }.map(Columns),
            compares_rows: remainder.cursor.is_some() && job.chosen.mode() != Some(Mode::Merge),
            resumes: resume::is_possible(&job.chosen, self.destination),
            known: known.map(|known| known.columns.lock().clone()),
        };
        let wishes = asked.wishes(&abilities, job.chosen.options);
        let opener = self.link.and_then(|link| Opener::new(link, job, asked, remainder.cursor.clone()));
        let feed = match &opener {
            Some(opener) => opener.open(&remainder.chosen, wishes, self.shared)?,
            None => Feed::open(&remainder.chosen, remainder.cursor.clone(), &wishes, self.shared)?,
        };
        Ok(Some(Begun { feed, remainder, opener }))
    }

    /// `None` if there is nothing to commit.
    pub fn stage(&self, job: &Job, Begun { mut feed, remainder, opener }: Begun) -> Result<Option<Ready>> {
        let progress = self.shared.progress;
        progress.total.fetch_add(feed.reading.splits().iter().map(|split| split.weight).sum(), Relaxed);
        progress.total.fetch_sub(job.chosen.stream.weight, Relaxed);
        let cursor = remainder.cursor.as_deref();
        let mut dispatch = opener.as_ref().map(|opener| Dispatch::new(opener, job));
        let mut staged = self.stage_feed(&mut feed, job, cursor, &mut dispatch);
        if staged.is_ok() && remainder.must_repeat() {
            staged = staged.and_then(|(.., tally, _)| {
                tally.take_back();
                self.stage_feed(&mut feed, job, cursor, &mut dispatch)
            });
        }
        let (plan, load, parts, tally, set_aside) = staged.map_err(|error| {
            // Why a column stayed text is often why it does not fit.
            let is_cause = |notice: &Notice| notice.text_column.is_some() && notice.text_column == error.place().column;
            let causes: Vec<Notice> = feed.reading.notices().into_iter().filter(is_cause).collect();
            causes.into_iter().fold(error, |error, notice| error.hint(notice.message))
        })?;
        if remainder.found_nothing() {
            self.idle_notices
                .lock()
                .extend(remainder.notices().into_iter().map(|notice| notice.about(&job.target.name.to_string())));
            return Ok(None);
        }
        let (written, rejected) = (tally.rows(), set_aside.count);
        self.refuse_losses(job, &load, &parts, (written, rejected))?;
        let written = written - tally.parents.load(Relaxed);
        let mut notices = plan.notices(feed.reading.notices());
        notices.extend(remainder.notices().into_iter().chain(dispatch.as_ref().and_then(Dispatch::notice)));
        let (increment, mut schema_changes) = (remainder.finish(job, written)?, job.changes(&plan));
        // Without records, the types are only those that a tap has announced.
        let is_announced = job.chosen.options.portion.is_some() && written == 0;
        schema_changes.retain(|_| !is_announced);
        let mut outline = job.last_outline().unwrap_or_default();
        outline.retain(|name, _| !schema_changes.iter().any(|change| change.column == *name));
        outline.extend(drift::outline(&plan.schema).into_iter().filter(|_| !is_announced));
        let (costs, inputs) = (tally.costs(), remainder.chosen.inputs.iter().map(|(_, input)| input.stream.weight));
        let report = StreamReport {
            name: job.target.name.to_string(),
            read: written + rejected,
            rejected,
            columns: drift::type_names(&plan.schema),
            schema_changes,
            // Only a file's weight is its size.
            bytes: if job.chosen.stream.revision.is_empty() { costs.bytes } else { inputs.sum() },
            ..costs
        };
        let mut used_rules = feed::matched(&job.chosen.options.columns, &feed.reading.schema());
        used_rules.extend(feed.used_by_sql);
        Ok(Some(Ready {
            outcome: Outcome::new(job, self.home, set_aside, &outline, increment.as_ref())?,
            commit: Commit { load, parts, position: job.position((written, rejected), increment.clone())? },
            increment,
            report,
            notices,
            used_rules,
        }))
    }

    fn stage_feed(
        &self,
        feed: &mut Feed,
        job: &Job,
        cursor: Option<&Cursor>,
        dispatch: &mut Option<Dispatch>,
    ) -> Result<(Plan, Load, Vec<Staged>, Tally<'a>, SetAside)> {
        let (destination, existing) = (self.destination, job.opened.existing.as_ref());
        let frozen = job.frozen().map(|frozen| drift::frozen_fields(&frozen));
        let planner = Planner { chosen: &job.chosen, mode: job.target.mode, destination, existing, frozen };
        let (mut yielded, mut surprises, mut first_refusals) = (Yielded::new(), 0, HashMap::new());
        if !destination.abilities().stages_unseen || job.chosen.options.whole_rows != WholeRows::No {
            feed.settle(0)?;
        }
        loop {
            let planned = feed.shaper(job.target.mode == Some(Mode::Merge)).and_then(|shaper| {
                let plan = planner.plan(&shaper, &yielded)?;
                job.refuse_changes(&plan)?;
                job.chosen.additions.guard.iter().try_for_each(|guard| guard.look_into_inputs(feed))?;
                Ok((shaper, plan))
            });
            let (shaper, mut plan) = match planned {
                // A column that is named may first appear beyond the sample.
                Err(_) if !feed.reading.is_settled() => {
                    feed.settle(0)?;
                    continue;
                }
                planned => planned?,
            };
            if let Some(guard) = job.chosen.additions.guard.as_ref().filter(|_| !destination.abilities().stages_unseen)
            {
                guard.look_ahead(feed, &shaper)?;
            }
            let load = planner.load((&job.target, &job.opened.fence), &shaper, &plan);
            let lanes = dispatch.as_ref().and_then(Dispatch::slots).unwrap_or(self.lanes.count);
            let resumption = Resumption::prepare(destination, (job, &load), (&mut *feed, cursor), lanes)?;
            plan.notices.extend(resumption.as_ref().and_then(Resumption::notice));
            let (tally, rejects) = (Tally::new(self.shared.progress), Gathered::new((self.context.spools)()));
            let reading = &*feed.reading;
            let splits = &dispatch.as_mut().map_or_else(|| Ok(reading.splits()), |dispatch| dispatch.splits(feed))?;
            let attempt = Attempt {
                reading,
                splits,
                shaper: &shaper,
                plan: &plan,
                destination,
                load: &load,
                tally: &tally,
                rejects: &rejects,
            };
            let outcome = match dispatch {
                Some(dispatch) => {
                    dispatch.run((&attempt, &*feed), (&planner, &yielded), (&self.lanes, resumption.as_ref()))
                }
                None => attempt.run(&self.lanes, resumption.as_ref()),
            };
            let mut failure = match outcome {
                Ok(parts) => {
                    let shape = Shape {
                        columns: Shape::columns(&reading.schema()),
                        ruled: feed.used_by_sql.iter().cloned().collect(),
                        selected: feed.has_selected()
                            || job.chosen.options.portion.is_some() && job.chosen.options.select.is_empty(),
                        call: self.call.map(|call| call.expose().to_owned()),
                        shaped: None,
                        is_protected: job.claim.custody.is_some(),
                    };
                    let set_aside = rejects.locate(reading, splits, &shape)?;
                    tally.parents.store(shaper.parents.into_inner().into_values().sum(), Relaxed);
                    return Ok((plan, load, parts, tally, set_aside));
                }
                Err(failure) => failure,
            };
            match failure.error.kind() {
                _ if dispatch.as_mut().is_some_and(|dispatch| dispatch.tries_again(&failure.error)) => {}
                Kind::Surprise if !reading.is_settled() => {
                    // Splits that fitted one guess may not fit the next, so a second surprise examines them all.
                    feed.settle(if surprises == 0 { failure.split } else { 0 })?;
                    surprises += 1;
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

    /// Fails unless the staged rows may land.
    fn refuse_losses(&self, job: &Job, load: &Load, parts: &[Staged], (written, rejected): (u64, u64)) -> Result<()> {
        let (stream, options) = (&job.chosen.stream, job.chosen.options);
        let (name, staged) = (stream.name.to_string(), parts.iter().map(|part| part.rows).sum::<u64>());
        // A list may well be empty in every row.
        let may_be_empty = options.allow_empty || stream.may_be_empty || job.chosen.child.is_some();
        if written == 0 && load.is(Mode::Replace) && job.finds_rows() && !may_be_empty {
            let rows = if rejected > 0 { "good rows" } else { "rows" };
            return Err(Error::data(format!(
                "the stream {name:?} has no {rows}, and would replace rows that are there"
            ))
            .hint(format!("if it really is empty, use {}", set_flag("allow_empty", true))));
        }
        if staged != written {
            return Err(Error::system(format!(
                "{written} rows of {name:?} were read, but the destination took {staged}"
            )));
        }
        Ok(())
    }
}
