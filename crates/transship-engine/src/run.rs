//! Runs a step: opens every stream, stages them side by side, and only then commits them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use transship_connectors::fault::{self, Point};
use transship_connectors::{Connection, Context};
use transship_core::{
    Destination, Error, Notice, Opened, Place, Result, Source, Stream, StreamName, Target, id, parallel,
};
use transship_store::{EncryptedSpool, Keys};
use transship_transform::Patterns;

use crate::parts::Lanes;
use crate::transfer::Transfer;
use crate::{Progress, Report, Status, Step, StreamReport, choose};

/// What one lane needs at most: a row group as arrays, and encoded.
const LANE_BYTES: u64 = 64 << 20;

/// The resources that runs may use.
#[derive(Debug, Clone, Copy)]
pub struct Engine {
    /// By default as many as there are cores and `memory` has room for.
    pub threads: Option<usize>,
    pub memory: u64,
}

impl Default for Engine {
    fn default() -> Self {
        Self { threads: None, memory: 256 << 20 }
    }
}

struct Job {
    stream: Stream,
    target: Target,
    opened: Opened,
}

impl Job {
    /// The rows that an interrupted run of the same command committed, if they can still be there.
    fn already_written(&self) -> Option<u64> {
        let (rows, existing) = (self.opened.position.as_ref()?.0.parse().ok()?, self.opened.existing.as_ref());
        (rows == 0 || existing?.has_rows).then_some(rows)
    }
}

impl Engine {
    fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // One lane's worth is left for what waits its turn.
        self.threads.unwrap_or(cores.min((self.memory / LANE_BYTES).saturating_sub(1) as usize)).max(1)
    }

    /// Runs one step. A failure is in the report, and leaves the destination as it was unless the report says otherwise.
    pub fn copy(&self, step: &Step, progress: &Progress) -> Report {
        let (started, mut report) = (Instant::now(), Report { is_untouched: true, ..Report::default() });
        let outcome = Keys::from_environment().map(Arc::new).and_then(|keys| {
            let lent = keys.clone();
            let context = Context {
                spools: Arc::new(move || Arc::new(EncryptedSpool::new(lent.clone()))),
                threads: self.threads(),
            };
            let outcome = parallel::guarded(|| run(step, &context, progress, &mut report));
            report.notices.extend(keys.notice());
            outcome
        });
        let status = if outcome.is_ok() { Status::Done } else { Status::Failed };
        Report { status, error: outcome.err(), seconds: started.elapsed().as_secs_f64(), ..report }
    }
}

/// Stands for the command and its input, so that a rerun finds its own unfinished run and no other's.
fn owner(step: &Step, report: &Report, streams: &[(Stream, StreamName)]) -> String {
    // Secrets print as a placeholder, so a changed password changes nothing here.
    let settings = Step {
        from: Connection { password: None, ..step.from.clone() },
        to: Connection { password: None, ..step.to.clone() },
        ..step.clone()
    };
    let inputs: Vec<&str> = streams.iter().map(|(stream, _)| stream.revision.as_str()).collect();
    id::digest(&format!("{} {} {settings:?} {inputs:?}", report.from, report.to))
}

fn run(step: &Step, context: &Context, progress: &Progress, report: &mut Report) -> Result<()> {
    let to = Connection { format: step.format.or(step.to.format), ..step.to.clone() };
    let (reader, writer) = (transship_connectors::find(&step.from)?, transship_connectors::find(&to)?);
    (report.from, report.to) = (reader.label(&step.from)?, writer.label(&to)?);
    let destination = writer.destination(&to, context)?;
    let abilities = destination.abilities();
    if !step.partition_by.is_empty() && !abilities.partitions {
        return Err(Error::usage("partition_by needs a folder to write to")
            .hint("end the destination with a slash, as in out/"));
    }
    let source = reader.source(&step.from, context)?;
    report.notices.extend(source.notices());
    let streams = source.streams()?;
    report.notices.extend(choose::left_out(step, &streams));
    let streams = choose::streams(step, streams, &abilities)?;
    let owner = owner(step, report, &streams);

    let mut jobs = Vec::new();
    let outcome = streams.into_iter().try_for_each(|(stream, name)| {
        let parts = step
            .key
            .iter()
            .flat_map(|key| key.split(',').map(str::trim).chain(key.contains(',').then_some(key.as_str())));
        let key = if step.key.is_empty() { stream.key.clone() } else { parts.map(str::to_owned).collect() };
        let target = Target { name, mode: step.mode, key, owner: owner.clone() };
        jobs.push(Job { opened: destination.open(&target)?, stream, target });
        fault::pass(Point::Opened);
        progress.check()
    });
    let outcome = outcome.and_then(|()| transfer(step, (source, &*destination), &jobs, (context, progress), report));
    for job in jobs.iter().filter(|job| outcome.is_err() || job.already_written().is_some()) {
        destination.abandon(&job.target, &job.opened.fence);
    }
    outcome?;
    fault::pass(Point::Committed);
    destination.release(&owner)
}

fn transfer(
    step: &Step,
    (source, destination): (Box<dyn Source>, &dyn Destination),
    jobs: &[Job],
    (context, progress): (&Context, &Progress),
    report: &mut Report,
) -> Result<()> {
    let entry = |job: &Job| {
        let rows = job.already_written();
        StreamReport {
            name: job.target.name.to_string(),
            read: rows.unwrap_or(0),
            written: rows.unwrap_or(0),
            resumed: rows.is_some(),
            ..StreamReport::default()
        }
    };
    report.streams = jobs.iter().map(entry).collect();
    let mut pending: Vec<(usize, &Job)> =
        jobs.iter().enumerate().filter(|(_, job)| job.already_written().is_none()).collect();
    if pending.len() < jobs.len() {
        report
            .notices
            .push(Notice::note("this command was interrupted before; what it had written then is not written again"));
    }
    if let Some((_, job)) = pending
        .iter()
        .find(|(_, job)| step.mode.is_none() && job.opened.existing.as_ref().is_some_and(|existing| existing.has_rows))
    {
        let place = if destination.abilities().many_streams {
            format!("{:?} in {}", job.target.name.to_string(), report.to)
        } else {
            report.to.clone()
        };
        return Err(Error::usage(format!("{place} is not empty"))
            .hint("say what is to happen with `--mode append`, `--mode replace` or `--mode merge`"));
    }
    progress.total.store(pending.iter().map(|(_, job)| job.stream.weight).sum(), Relaxed);
    // The largest first, so that no lane is left with it alone at the end.
    pending.sort_by_key(|(_, job)| std::cmp::Reverse(job.stream.weight));

    let (select, lanes) = (Patterns::parse(&step.select)?, Lanes::new(context.threads));
    let transfer = Transfer { step, select, source: &*source, destination, progress, lanes, stream_count: jobs.len() };
    report.is_untouched = destination.abilities().stages_unseen;
    let stage = |(_, job): &(usize, &Job)| {
        let staged = transfer.stage(&job.stream, &job.target, &job.opened);
        staged.inspect_err(|_| progress.failed.store(true, Relaxed)).map_err(|error| {
            let is_unplaced = jobs.len() > 1 && error.place().source.is_none();
            if is_unplaced {
                error.at(Place::source(format!("stream {:?}", job.stream.name.to_string())))
            } else {
                error
            }
        })
    };
    let ready = parallel::map(&pending, context.threads, stage)?;
    // A source in the same database holds locks that the commit would wait for.
    drop(source);
    fault::pass(Point::AllStaged);

    let (mut commits, mut notices) = (Vec::new(), Vec::new());
    for ((index, _), ready) in pending.iter().zip(ready) {
        let prefix = if jobs.len() > 1 { format!("{}: ", ready.report.name) } else { String::new() };
        notices.extend(
            ready.notices.into_iter().map(|notice| Notice { message: format!("{prefix}{}", notice.message), ..notice }),
        );
        report.streams[*index] = ready.report;
        commits.push(ready.commit);
    }
    progress.check()?;
    progress.committing.store(true, Relaxed);
    if !commits.is_empty() {
        let committed = destination.commit(&commits);
        report.is_untouched &= committed.as_ref().is_err_and(|error| error.kind() != transship_core::Kind::System);
        notices.extend(committed?);
    }
    report.notices.extend(notices);
    report.streams.iter_mut().for_each(|stream| stream.written = stream.read);
    Ok(())
}
