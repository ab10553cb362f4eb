//! Moves an endless source's messages in small commits, each stream on a thread of its own.

mod batch;
mod collector;
mod landing;
mod progress;
mod screen;
mod sink;
pub(crate) mod tracer;
mod unit;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use transship_connectors::fault::{self, Point};
use transship_core::{Endless, Error, Kind, Message, Result, Start, id, parallel};
use transship_store::StreamId;

use self::landing::Landing;
pub(crate) use self::landing::place;
use self::progress::Reached;
pub(crate) use self::screen::members;
use self::sink::Sink;
pub use self::tracer::Tracer;
use self::unit::Unit;
pub(crate) use self::unit::validate;
use crate::rejects::{Reject, SetAside};
use crate::run::{Membership, Run};
use crate::{Report, StreamReport};

const WAIT: Duration = Duration::from_millis(100);
const TICK: Duration = Duration::from_millis(10);
/// A commit of fewer messages is followed by a pause, so that a trickle does not keep a table busy.
const MANY_MESSAGES: usize = 500;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(crate) fn broker(run: &Run) -> Result<Option<Box<dyn Endless>>> {
    let mut from = run.step.from.clone();
    from.timeout = from.timeout.or(landing::patience(run.step));
    transship_connectors::find(&from)?.endless(&from, run.context)
}

/// Runs a step whose source is a broker.
pub(crate) fn run(run: &mut Run, membership: Option<Membership>) -> Result<String> {
    let source = broker(run)?.ok_or_else(|| Error::system("the source is no broker"))?;
    pump(run, membership, &*source)
}

pub(crate) fn preview(run: &mut Run) -> Result<()> {
    run.report.is_dry_run = true;
    run.destination()?;
    let entry = |unit: &Unit| StreamReport { name: unit.name.to_string(), ..StreamReport::default() };
    run.report.streams = Unit::all(run, broker(run)?.as_deref(), None)?.iter().map(entry).collect();
    Ok(())
}

/// Goes on until it is stopped, or every stream is drained. It gives the digest of an attempt that no other run has.
pub(crate) fn pump(run: &mut Run, membership: Option<Membership>, source: &dyn Endless) -> Result<String> {
    let (sink, units) = (Sink::open(run)?, Unit::all(run, Some(source), None)?);
    let (membership, halt) = (membership.unwrap_or_default(), Arc::new(AtomicBool::new(false)));
    let mut landings = Vec::new();
    for unit in units {
        let mut landing = Landing::new(run, unit, &sink, &membership, &halt)?;
        landings.push(landing.begin().map(|()| landing)?);
    }
    let outcomes: Vec<(Report, Result<()>)> = std::thread::scope(|scope| {
        let start = |mut landing: Landing<'_>| {
            let outcome = parallel::guarded(|| follow(&mut landing, source, &halt));
            halt.fetch_or(outcome.is_err(), Relaxed);
            (landing.report, outcome)
        };
        let threads: Vec<_> = landings.into_iter().map(|landing| scope.spawn(move || start(landing))).collect();
        while !threads.iter().all(|thread| thread.is_finished()) {
            halt.fetch_or(run.progress.check().is_err(), Relaxed);
            std::thread::sleep(TICK);
        }
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    let mut failure = None;
    for (report, outcome) in outcomes {
        run.report.add_commit(report)?;
        failure = failure.or(outcome.err().filter(|error| error.kind() != Kind::Cancelled));
    }
    flag(&mut run.report);
    failure.map_or_else(id::random, Err)
}

fn flag(report: &mut Report) {
    report.notices.retain(|notice| !notice.message.contains(Report::SET_ASIDE));
    report.flag_rejects();
}

fn follow(landing: &mut Landing, source: &dyn Endless, halt: &AtomicBool) -> Result<()> {
    let start = Start { after: landing.reached.position.clone(), drains: landing.drains() };
    let mut subscription = source.subscribe(&landing.unit.source, start)?;
    landing.infers_types = subscription.is_of_rows();
    landing.declare(subscription.declared(), subscription.relies_on_position());
    while !halt.load(Relaxed)
        && let Some(messages) = subscription.poll(landing.most_messages(), WAIT)?
    {
        if messages.is_empty() {
            continue;
        }
        let (started, is_few) = (Instant::now(), messages.len() < MANY_MESSAGES);
        landing.take(messages, subscription.position())?;
        fault::pass(Point::Committed);
        subscription.acknowledge()?;
        if is_few && landing.is_costly() {
            let end = Instant::now() + (started.elapsed() * 3).min(LONGEST_PAUSE);
            while Instant::now() < end && !halt.load(Relaxed) {
                std::thread::sleep(TICK / 5);
            }
        }
    }
    landing.end(subscription.position())
}

/// Sends rejects through the transforms of the stream that is written as `name`, and leaves its position alone.
pub(crate) fn retry(
    run: &mut Run,
    (membership, name): (&Membership, &str),
    batches: impl Iterator<Item = Result<Vec<Message>>>,
) -> Result<()> {
    let (sink, source) = (Sink::open(run)?, broker(run)?);
    let unit = Unit::all(run, source.as_deref(), Some(name))?.into_iter().find(|unit| unit.name.to_string() == name);
    let unit = unit.ok_or_else(|| Error::usage(format!("the step no longer writes {name:?}")))?;
    let mut landing = Landing::new(run, unit, &sink, membership, &run.progress.stop)?;
    landing.reached = Reached::for_retry(&membership.setting);
    let outcome = { batches }.try_for_each(|messages| landing.take(messages?, None));
    let report = landing.report;
    run.report.add_commit(report)?;
    flag(&mut run.report);
    outcome
}

/// Keeps messages whole, each with its `fault`.
pub(crate) fn set_aside(run: &Run, stream: &StreamId, messages: &[Message]) -> Result<()> {
    let rejects: Vec<Reject> =
        messages.iter().map(|message| Reject::of_message(message, &stream.stream, run.step)).collect();
    keep(run, (stream, &id::random()?), &rejects)
}

fn keep(run: &Run, (stream, tag): (&StreamId, &str), rejects: &[Reject]) -> Result<()> {
    let mut set_aside = SetAside::new((run.context.spools)());
    set_aside.add(rejects)?;
    set_aside.keep(&*run.home.state_or_new()?, stream, tag, false)
}
