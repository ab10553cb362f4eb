//! Makes on an executor the step, the reading and the plan that the coordinator has, and runs one task with them.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use transship_connectors::fault::{self, Point};
use transship_core::{
    Abilities, Chunk, Destination, Emit, Error, Exchange, Existing, Fence, Load, Mode, Place, Reading, Result, Split,
    Spools, Spread, StreamName, Target, Task,
};
use transship_store::Keys;

use super::opening::{Inquiry, Means};
use super::wire::{self, Brief, Errand, Order, Staging, Told};
use super::{Placement, Worker};
use crate::choose::{self, Chosen};
use crate::cursor::{Cursor, Returned};
use crate::feed::{Feed, Shared};
use crate::home::Home;
use crate::parts::{Attempt, Failure};
use crate::plan::Planner;
use crate::progress::{Side, Tally};
use crate::project::recipe::{Cooked, KeySettings};
use crate::protect::Guard;
use crate::rejects::Gathered;
use crate::run::Run;
use crate::shape::Plan;
use crate::shaper::Shaper;
use crate::sources::{Connected, Sources};
use crate::{Progress, Step};

const BETWEEN_COUNTS: Duration = Duration::from_millis(200);

type Say<'a> = &'a (dyn Fn(&Told, &[u8]) -> Result<()> + Sync);

/// A step.
pub struct Guest {
    step: Step,
    home: Home,
    brief: Brief,
    /// `from` and `to`, as messages show them.
    places: [String; 2],
    connected: Arc<Connected>,
    destination: Option<Box<dyn Destination>>,
    /// Holds a state that has no folder on this machine.
    _scratch: Option<tempfile::TempDir>,
}

/// What it has made of a job.
pub enum Taken {
    Probe,
    Inquiry(Box<Inquiry>),
    Errand(Box<Work>),
}

impl Taken {
    /// Whether no later stage depends on the task.
    pub fn is_last(&self, task: Task) -> bool {
        if let Self::Errand(work) = self { work.is_last(task) } else { true }
    }
}

/// One attempt at one of its streams.
pub struct Work {
    reading: Box<dyn Reading>,
    cursor: Option<Arc<Cursor>>,
    guard: Option<Arc<Guard>>,
    spread: Option<Spread>,
    splits: Vec<Split>,
    /// Two tries at a part take turns, since each would take the other's rows for delivered ones.
    parts: Vec<(usize, Range<usize>, Mutex<()>)>,
    staging: Option<(Shaper, Plan, Load, String)>,
    spools: Spools,
}

fn unshared(what: String) -> Error {
    Error::usage(what)
        .hint("every executor needs the same files under the same paths, as on a shared disk; or use a bucket")
}

fn unlike(stream: &StreamName) -> Error {
    Error::usage(format!("the stream {:?} has other columns than on the coordinator", stream.to_string()))
        .hint("give every executor the coordinator's settings and environment, and keep the source unchanged")
}

fn in_run<T>(worker: &Worker, step: &Step, home: &Home, work: impl FnOnce(&mut Run) -> Result<T>) -> Result<T> {
    // The error goes to the coordinator as it is, and is censored there.
    let (report, outcome) = worker.engine.with_run(step, home, &Progress::default(), |run| Ok(work(run)));
    outcome.unwrap_or_else(|| Err(report.error.unwrap_or_else(Error::cancelled)))
}

impl Guest {
    pub fn new(worker: &Worker, keys: (&KeySettings, &Arc<Keys>), mut brief: Brief) -> Result<Self> {
        let Cooked { mut step, state, scratch } = brief.recipe.cook(keys, &brief.state)?;
        // Nothing that only the coordinator reads is connected to, or started.
        let streams = std::mem::take(&mut step.streams);
        let stays = |own: &crate::StreamOptions| Placement::of(&step, own).stays();
        if streams.iter().map(|(_, own)| own).chain([&step.options]).all(stays) {
            return Err(Error::usage("the step has no stream for executors"));
        }
        step.streams = streams.into_iter().filter(|(_, own)| !(own.is_computed() && stays(own))).collect();
        let home = Home { keys: worker.keys.clone(), state };
        let made = in_run(worker, &step, &home, |run| {
            Ok((run.step.clone(), brief.stages.then(|| run.destination()).transpose()?.map(|(own, _)| own)))
        });
        let (step, destination) = made.map_err(|error| error.rewritten(|text| step.mask.apply(text)))?;
        let connected = Arc::new(Connected::to(std::mem::take(&mut brief.snapshots)));
        let label = |side: &crate::Connection| transship_connectors::find(side)?.label(side);
        let places = match brief.places.take() {
            Some(places) => places,
            None => [label(&step.from)?, label(&step.to)?],
        };
        Ok(Self { step, home, brief, places, connected, destination, _scratch: scratch })
    }

    /// The error as the coordinator would have put it.
    pub fn as_coordinator(&self, error: Error) -> Error {
        let column = error.place().column.clone();
        let error = error.rewritten(|text| self.brief.recipe.as_typed(&self.step.mask.apply(text)));
        column.iter().fold(error, |error, column| error.in_column(column))
    }

    /// The step's streams, if those for executors are as the coordinator has found them.
    fn choose<'a>(&self, run: &Run<'a>) -> Result<Vec<Chosen<'a>>> {
        let sources = Sources::over(run.step, run.context, self.connected.clone());
        let mut chosen = choose::streams(run.step, &sources).map_err(|error| match error.is_absent() {
            true => unshared(error.message().to_owned()),
            false => error,
        })?;
        for (name, revision) in &self.brief.streams {
            if !chosen.iter().any(|own| own.stream.name == *name && own.stream.revision == *revision) {
                let (name, from) = (name.to_string(), &self.places[0]);
                return Err(unshared(format!(
                    "the files of {name:?} in {from} are not those that the coordinator sees"
                ))
                .hint("if they were being written, run the same command again"));
            }
        }
        crate::plugin::transform::add(&mut chosen)?;
        crate::protect::add(run, &mut chosen, &sources).map(|()| chosen)
    }

    fn require_sight(&self, target: &Target, fence: &Fence) -> Result<()> {
        match self.destination.as_ref().and_then(|destination| destination.guests()) {
            Some(guests) if guests.sees(target, fence)? => Ok(()),
            _ => Err(unshared(format!("{} is not the place that the coordinator has opened", self.places[1]))
                .hint("if another run has started writing to it, let that finish")),
        }
    }

    /// Hands `work` the step's streams.
    fn with_streams<T>(&self, worker: &Worker, work: impl FnOnce(Vec<Chosen>, &Shared) -> Result<T>) -> Result<T> {
        in_run(worker, &self.step, &self.home, |run| {
            [run.report.from, run.report.to] = self.places.clone();
            let resources = worker.resources.clone().for_cluster(self.brief.now);
            work(self.choose(run)?, &Shared { resources, is_one_of_many: self.brief.is_one_of_many, ..run.shared() })
        })
    }

    fn means<'a>(&self, stream: &StreamName, all: Vec<Chosen<'a>>, shared: &'a Shared<'a>) -> Result<Means<'a>> {
        let chosen = all.into_iter().find(|own| own.stream.name == *stream).ok_or_else(|| unlike(stream))?;
        // A query takes no wishes from its destination.
        Ok((chosen, self.destination.as_ref().map_or(Abilities::of_json(""), |own| own.abilities()), shared))
    }

    pub fn take_on(&self, worker: &Worker, order: Order) -> Result<Taken> {
        self.with_streams(worker, |all, shared| match order {
            Order::Probe(None) => Ok(Taken::Probe),
            Order::Probe(Some((target, fence))) => self.require_sight(&target, &fence).map(|()| Taken::Probe),
            Order::Inquiry(inquiry) => Ok(Taken::Inquiry(inquiry)),
            Order::Errand(errand) => {
                let means = self.means(&errand.opening.stream, all, shared)?;
                Ok(Taken::Errand(Box::new(self.rebuild(means, *errand)?)))
            }
        })
    }

    pub fn run(
        &self,
        (worker, taken): (&Worker, &Taken),
        (task, exchange): (Task, Arc<dyn Exchange>),
        progress: &Progress,
        say: Say,
    ) -> Result<(), Failure> {
        match taken {
            Taken::Probe => Ok(()),
            Taken::Errand(work) => work.run(self, (task, exchange), progress, say),
            Taken::Inquiry(inquiry) => {
                let findings = self.with_streams(worker, |all, shared| {
                    inquiry.answer(task.index, self.means(&inquiry.opening.stream, all, shared)?, &progress.stop)
                })?;
                Ok(say(&Told::Findings, findings.as_bytes())?)
            }
        }
    }

    fn rebuild(&self, means: Means, errand: Errand) -> Result<Work> {
        let Errand { opening, cuts, columns, suspects, spread, splits, parts, staging } = errand;
        let (spools, guard) = (means.2.context.spools.clone(), means.0.additions.guard.clone());
        let (mut feed, cursor) = opening.open(means)?;
        let is_cut_alike = cuts.is_none_or(|cuts| feed.reading.recut(&cuts, splits.len()));
        if !is_cut_alike || wire::digest(&feed.reading.schema()) != columns {
            // A sample need not be the same each time.
            return Err(if feed.reading.is_settled() { unlike(&opening.stream) } else { Error::surprise() });
        }
        for (mut own, is_guarded) in suspects {
            own.guard = guard.clone().filter(|_| is_guarded);
            feed.suspects.push(Arc::new(own));
        }
        let staging = staging.map(|staging| self.plan(&feed, staging)).transpose()?;
        let parts = parts.into_iter().map(|(part, splits)| (part, splits, Mutex::new(()))).collect();
        Ok(Work { reading: feed.reading, cursor, guard, spread, splits, parts, staging, spools })
    }

    fn plan(&self, feed: &Feed, staging: Staging) -> Result<(Shaper, Plan, Load, String)> {
        let Staging { target, fence, existing, frozen, yielded, columns, invitation } = staging;
        self.require_sight(&target, &fence)?;
        let existing = existing.map(|(schema, has_rows, key, partition_by)| Existing {
            schema: schema.map(|own| own.0),
            has_rows,
            key,
            partition_by,
        });
        let planner = Planner {
            chosen: &feed.chosen,
            mode: target.mode,
            destination: self.destination.as_deref().ok_or_else(Error::cancelled)?,
            existing: existing.as_ref(),
            frozen: frozen.map(|own| own.0),
        };
        let shaper = feed.shaper(target.mode == Some(Mode::Merge))?;
        let plan = planner.plan(&shaper, &yielded)?;
        let load = planner.load((&target, &fence), &shaper, &plan);
        if wire::digest(&load.schema) == columns {
            Ok((shaper, plan, load, invitation))
        } else {
            Err(unlike(&target.name))
        }
    }
}

impl Work {
    fn is_last(&self, task: Task) -> bool {
        self.spread.as_ref().is_none_or(|spread| task.stage + 1 == spread.stages.len())
    }

    fn run(
        &self,
        guest: &Guest,
        (task, exchange): (Task, Arc<dyn Exchange>),
        progress: &Progress,
        say: Say,
    ) -> Result<(), Failure> {
        let (tally, told) = (Tally::new(progress), Mutex::new(Instant::now()));
        let is_wanted = || -> Result<()> {
            progress.check()?;
            let mut told = told.lock();
            if told.elapsed() >= BETWEEN_COUNTS {
                *told = Instant::now();
                say(&Told::Counts(tally.counts()), &[])?;
            }
            Ok(())
        };
        let query = &*self.reading;
        let share = self.spread.as_ref().map(|spread| Share { query, spread, task, exchange, tally: &tally });
        let reading = share.as_ref().map_or(query, |share| share as &dyn Reading);
        match self.staging.as_ref().zip(guest.destination.as_deref()).filter(|_| self.is_last(task)) {
            Some(((shaper, plan, load, invitation), destination)) => {
                let (splits, rejects) = (&self.splits[..], &Gathered::new((self.spools)()));
                let attempt = Attempt { reading, splits, shaper, plan, destination, load, tally: &tally, rejects };
                self.stage(&attempt, (task.index, invitation.as_str()), &is_wanted, say)?;
            }
            None => {
                let split = Split::whole(task.index, 0);
                let mut meter = tally.meter(&split);
                let mut send = |Chunk { rows, reached, .. }: Chunk| {
                    meter.advance(reached, 0);
                    is_wanted()?;
                    if rows.num_rows() == 0 { Ok(()) } else { say(&Told::Rows, &wire::encode(&rows)?) }
                };
                tally.timed(Side::Source, || reading.read(&split, &mut send))?;
            }
        }
        let remarks = query.take_remarks();
        if !remarks.is_empty() {
            say(&Told::Remarks(remarks), &[])?;
        }
        Ok(say(&Told::Counts(tally.counts()), &[])?)
    }

    fn stage(
        &self,
        attempt: &Attempt,
        (index, invitation): (usize, &str),
        is_wanted: &(dyn Fn() -> Result<()> + Sync),
        say: Say,
    ) -> Result<(), Failure> {
        let (part, splits, turn) = self.parts.get(index).ok_or_else(Error::cancelled)?;
        let _turn = self.cursor.as_ref().map(|_| turn.lock());
        let guests = attempt.destination.guests().ok_or_else(Error::cancelled)?;
        let stager = guests.stage_as_guest(attempt.load, invitation, *part)?;
        let staged = attempt.fill(stager, splits.clone(), false, is_wanted);
        let hand_back = |split| self.cursor.as_ref()?.hand_back(split);
        let passes: Vec<Returned> = self.splits[splits.clone()].iter().filter_map(hand_back).collect();
        let staged = staged?;
        fault::pass(Point::PartStaged);
        for mut pass in passes {
            pass.take_records(&mut |records| say(&Told::Records, records))?;
            say(&Told::Pass(pass), &[])?;
        }
        attempt.rejects.each_batch(|split, rows, rejects| say(&Told::Rejects(split, rows), rejects))?;
        let files = || self.splits[splits.clone()].iter().map(|split| split.piece);
        self.guard.iter().try_for_each(|guard| say(&Told::Witnessed(guard.witnessed(files())), &[]))?;
        let parents = attempt.shaper.parents.lock().range(splits.clone()).map(|(at, rows)| (*at, *rows)).collect();
        Ok(say(&Told::Staged(staged, parents), &[])?)
    }
}

/// One task's share of a query.
struct Share<'a> {
    query: &'a dyn Reading,
    spread: &'a Spread,
    task: Task,
    exchange: Arc<dyn Exchange>,
    tally: &'a Tally<'a>,
}

impl Reading for Share<'_> {
    fn schema(&self) -> SchemaRef {
        self.query.schema()
    }

    fn splits(&self) -> Vec<Split> {
        self.spread.splits()
    }

    /// Its split weighs nothing, so the progress is that of the inputs.
    fn read(&self, _: &Split, emit: Emit) -> Result<()> {
        let mut before = 0;
        self.query.read_spread(self.spread, self.task, self.exchange.clone(), &mut |chunk| {
            self.tally.add(chunk.reached.saturating_sub(before), 0);
            before = before.max(chunk.reached);
            emit(chunk)
        })
    }

    fn locate(&self, _: &Split, _: u64) -> Place {
        Place::default()
    }
}
