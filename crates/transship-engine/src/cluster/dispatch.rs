//! Sends each attempt at a stream to the executors, and takes in what they have found as a lane would have left it.

use std::ops::Range;

use arrow_schema::SchemaRef;
use transship_core::spread::is_short_of_memory;
use transship_core::{Chunk, Emit, Error, Notice, Place, Reading, Remark, Result, Split, Spread, Stage, Staged};

use super::hearing::{Listener, Said};
use super::link::stay_notice;
use super::wire::{self, Columns, Errand, Order, Staging, Told};
use super::{Link, Opener, Placement};
use crate::cursor::Cursor;
use crate::feed::Feed;
use crate::job::Job;
use crate::parts::{self, Attempt, Failure, Lanes};
use crate::plan::{Planner, Yielded};
use crate::resume::Resumption;

/// Parts grow beyond what their destination prefers, rather than give the scheduler more tasks than this.
const MOST_TASKS: u64 = 20_000;

pub struct Dispatch<'a> {
    link: &'a Link,
    job: &'a Job<'a>,
    opener: &'a Opener,
    cursor: Option<&'a Cursor>,
    placement: Placement,
    spread: Option<Spread>,
    thrift: usize,
    /// Whether the last attempt has failed only for the way in which it was shared out.
    is_void: bool,
}

impl<'a> Dispatch<'a> {
    pub fn new(opener: &'a Opener, job: &'a Job) -> Self {
        let (link, cursor, placement) = (&*opener.link, opener.cursor.as_deref(), opener.placement);
        Self { link, job, opener, cursor, placement, spread: None, thrift: 0, is_void: false }
    }

    /// How many parts can be staged at once, if executors stage them.
    pub fn slots(&self) -> Option<usize> {
        (self.placement == Placement::Executors).then(|| self.link.slots())
    }

    /// The splits of the next attempt.
    pub fn splits(&mut self, feed: &Feed) -> Result<Vec<Split>> {
        // A survey and a cursor know rows by their places in the reading's own splits.
        let may_spread =
            !self.placement.stays() && self.cursor.is_none() && feed.suspects.iter().all(|own| own.are_none());
        self.spread = if may_spread { feed.reading.spread(self.link.slots(), self.thrift)? } else { None };
        // To `protect`, another piece is another file.
        let of_one_piece = |split: Split| Split { start: split.piece as u64, piece: 0, ..split };
        let splits = self.spread.as_ref().map(|spread| spread.splits().into_iter().map(of_one_piece).collect());
        Ok(splits.unwrap_or_else(|| feed.reading.splits()))
    }

    pub fn tries_again(&mut self, error: &Error) -> bool {
        let is_short = self.spread.is_some() && is_short_of_memory(error);
        self.thrift += usize::from(is_short);
        is_short || std::mem::take(&mut self.is_void)
    }

    /// Says so if the executors had no share in the stream after all.
    pub fn notice(&self) -> Option<Notice> {
        match self.placement {
            Placement::Queried(why) | Placement::Coordinator(why) if self.spread.is_none() => {
                Some(stay_notice(&self.job.target.name, why))
            }
            _ => None,
        }
    }

    pub fn run(
        &mut self,
        (attempt, feed): (&Attempt, &Feed),
        (planner, yielded): (&Planner, &Yielded),
        (lanes, resumption): (&Lanes, Option<&Resumption>),
    ) -> Result<Vec<Staged>, Failure> {
        let (load, guests) = (attempt.load, attempt.destination.guests());
        let Some(guests) = guests.filter(|_| self.placement == Placement::Executors) else {
            return if self.spread.is_some() {
                self.fetch(attempt, feed, lanes)
            } else {
                attempt.run(lanes, resumption)
            };
        };
        let columns = |schema: &Option<SchemaRef>| schema.clone().map(Columns);
        let existing = load.existing.as_ref();
        let invitation = guests.invite(load)?;
        let staging = Staging {
            target: load.target.clone(),
            fence: load.fence.clone(),
            existing: existing
                .map(|own| (columns(&own.schema), own.has_rows, own.key.clone(), own.partition_by.clone())),
            frozen: columns(&planner.frozen),
            yielded: yielded.clone(),
            columns: wire::digest(&load.schema),
            invitation: invitation.clone(),
        };
        let outcome = self.stage(attempt, feed, staging, resumption);
        guests.dismiss(load, &invitation, outcome.as_deref().ok())?;
        outcome
    }

    fn parts(&self, attempt: &Attempt) -> Vec<Range<usize>> {
        if self.spread.is_some() {
            return (0..attempt.splits.len()).map(|index| index..index + 1).collect();
        }
        let total: u64 = attempt.splits.iter().map(|split| split.weight).sum();
        let weight = attempt.destination.abilities().part_weight.max(total / MOST_TASKS);
        parts::group(attempt.splits, weight, self.link.slots())
    }

    fn send(
        &self,
        (attempt, feed): (&Attempt, &Feed),
        parts: Vec<(usize, Range<usize>)>,
        staging: Option<Staging>,
        listener: &mut dyn Listener,
    ) -> Result<(), Failure> {
        if parts.is_empty() {
            return Ok(());
        }
        let stages = self.spread.as_ref().map_or_else(|| vec![Stage::plain(parts.len())], |own| own.stages.clone());
        let (cuts, mut opening) = (feed.reading.cuts(), self.opener.opening());
        // An executor must cut by keys exactly if the coordinator has.
        opening.asked.resumes = cuts.is_some();
        let errand = Errand {
            opening,
            cuts,
            columns: wire::digest(&feed.reading.schema()),
            suspects: feed.suspects.iter().map(|own| ((**own).clone(), own.guard.is_some())).collect(),
            spread: self.spread.clone(),
            splits: attempt.splits.to_vec(),
            parts,
            staging,
        };
        self.link.hear(&Order::Errand(errand.into()), &stages, attempt.tally, listener)
    }

    fn stage(
        &mut self,
        attempt: &Attempt,
        feed: &Feed,
        staging: Staging,
        resumption: Option<&Resumption>,
    ) -> Result<Vec<Staged>, Failure> {
        let parts = resumption.map_or_else(|| self.parts(attempt), |own| own.parts.clone());
        let inherited = |(part, splits): (usize, &Range<usize>)| attempt.inherited(resumption, part, splits.clone());
        let staged: Vec<Option<Staged>> = parts.iter().enumerate().map(inherited).collect();
        let open: Vec<_> = parts.into_iter().enumerate().filter(|(part, _)| staged[*part].is_none()).collect();
        let numbers = open.iter().map(|(part, _)| *part).collect();
        let mut intake = Intake { dispatch: self, attempt, resumption, numbers, staged, is_void: false };
        let outcome = self.send((attempt, feed), open, Some(staging), &mut intake);
        let Intake { staged, is_void, .. } = intake;
        if is_void {
            self.is_void = true;
            self.placement = Placement::Coordinator("its cursor had to compare rows of different parts");
            self.cursor.inspect(|cursor| cursor.restart());
        }
        outcome?;
        let untold = || Error::system("a task has ended without a receipt for its part");
        Ok(staged.into_iter().collect::<Option<_>>().ok_or_else(untold)?)
    }

    /// The executors run the SQL, and the lanes then take its rows from the spool.
    fn fetch(&self, attempt: &Attempt, feed: &Feed, lanes: &Lanes) -> Result<Vec<Staged>, Failure> {
        let said = attempt.splits.iter().map(|_| Said::default()).collect();
        let mut fetched = Fetched { link: self.link, query: attempt.reading, splits: attempt.splits, said };
        self.send((attempt, feed), self.parts(attempt).into_iter().enumerate().collect(), None, &mut fetched)?;
        Attempt { reading: &fetched, ..*attempt }.run(lanes, None)
    }
}

/// Takes in the parts that executors have staged.
struct Intake<'a> {
    dispatch: &'a Dispatch<'a>,
    attempt: &'a Attempt<'a>,
    resumption: Option<&'a Resumption<'a>>,
    /// Each task's part.
    numbers: Vec<usize>,
    staged: Vec<Option<Staged>>,
    is_void: bool,
}

impl Listener for Intake<'_> {
    fn ended(&mut self, index: usize, said: Said) -> Result<()> {
        let (Dispatch { link, job, cursor, .. }, attempt) = (self.dispatch, self.attempt);
        let (part, mut pass) = (self.numbers[index], None);
        said.each(link, &mut |told, bytes| {
            match (told, cursor) {
                (Told::Rejects(split, rows), _) => attempt.rejects.add_batch(split, rows, bytes)?,
                (Told::Records, Some(cursor)) => {
                    cursor.take_records(*pass.get_or_insert_with(|| cursor.next_number()), &bytes)?;
                }
                (Told::Pass(returned), Some(cursor)) => {
                    self.is_void |= !cursor.take_back(pass.take().unwrap_or_else(|| cursor.next_number()), returned);
                }
                (Told::Witnessed(witnessed), _) => {
                    job.chosen.additions.guard.iter().zip([witnessed]).for_each(|(guard, own)| guard.take_in(own));
                }
                (Told::Staged(staged, parents), _) => {
                    attempt.shaper.parents.lock().extend(parents);
                    self.resumption.map_or(Ok(()), |own| own.keep(part, &staged))?;
                    self.staged[part] = Some(staged);
                }
                _ => {}
            }
            Ok(())
        })?;
        if self.is_void { Err(Error::cancelled()) } else { Ok(()) }
    }

    fn remarked(&self, remark: Remark) {
        self.attempt.reading.add_remark(remark);
    }
}

/// A query's result, as the tasks of its last stage have sent it.
struct Fetched<'a> {
    link: &'a Link,
    query: &'a dyn Reading,
    splits: &'a [Split],
    said: Vec<Said>,
}

impl Listener for Fetched<'_> {
    fn ended(&mut self, index: usize, said: Said) -> Result<()> {
        self.said.ended(index, said)
    }

    fn remarked(&self, remark: Remark) {
        self.query.add_remark(remark);
    }
}

impl Reading for Fetched<'_> {
    fn schema(&self) -> SchemaRef {
        self.query.schema()
    }

    fn splits(&self) -> Vec<Split> {
        self.splits.to_vec()
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        self.said[split.start as usize].each(self.link, &mut |_, bytes| emit(Chunk::new(wire::decode(&bytes)?, 0)))
    }

    fn locate(&self, _: &Split, _: u64) -> Place {
        Place::default()
    }
}
