//! Sends staged streams: parents first, and all else side by side.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use transship_core::{Commit, Error, Fate, Finding, Kind, Notice, Observer, Result, parallel};

use super::Api;
use super::book::{Draft, Entry, Record, Refusal};
use super::change::Removal;
use super::create::{Alarm, Landing};
use super::graph::{self, Circle, Web};
use super::request::values_of;
use super::staging::Spot;
use super::stream::{Planned, Row, Stream, digest};
use crate::http::template::Values;

/// So many streams are sent at once.
const MOST_STREAMS: usize = 6;
const PLANNED_AT_ONCE: usize = 256;
const BATCH_BYTES: usize = 4 << 20;
/// After so many rows in a row that the server failed on, or so many forbidden before any success, the step stops.
const MOST_FAILING: u64 = 16;
const MOST_FORBIDDEN: u64 = 100;
const OUTAGE_PAUSE: std::time::Duration = std::time::Duration::from_millis(500);

struct Delivery<'a> {
    streams: Vec<Stream<'a>>,
    tallies: Vec<Tally>,
    mended: bool,
    observer: &'a dyn Observer,
    has_failed: AtomicBool,
}

#[derive(Default)]
struct Tally {
    has_succeeded: AtomicBool,
    alarms: AtomicU64,
    /// The rows that were sent without a parent, and what became of them.
    partial: Mutex<Vec<graph::Node>>,
    first_fates: Mutex<HashMap<Spot, Fate>>,
    /// The rows in a ring that nothing can close.
    stuck: Mutex<HashSet<Spot>>,
}

enum Job {
    Create(Vec<(Planned, Draft)>),
    Update(Box<(Planned, Draft, Record)>),
    Recover(Box<Planned>),
    Remove(Box<(Planned, Record)>),
}

/// Jobs that wait for a thread, and the batch that is being filled.
#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    batch: Vec<(Planned, Draft)>,
    shared: Values,
    bytes: usize,
}

impl Queue {
    fn close_batch(&mut self) {
        if !self.batch.is_empty() {
            self.jobs.push_back(Job::Create(std::mem::take(&mut self.batch)));
            self.bytes = 0;
        }
    }
}

pub fn all(api: &Api, commits: &[Commit], mended: bool, observer: &dyn Observer) -> Result<Vec<Notice>> {
    let Some(first) = commits.first() else { return Ok(Vec::new()) };
    let account = api.account(&first.load.target.owner)?;
    let mut streams = api.streams(&account, commits)?;
    streams.iter_mut().for_each(|stream| stream.outlet.observer = Some(observer));
    let (tallies, circles) = (streams.iter().map(|_| Tally::default()).collect(), graph::circles(&streams));
    let finished: Vec<OnceLock<()>> = streams.iter().map(|_| OnceLock::new()).collect();
    let delivery = Delivery { streams, tallies, mended, observer, has_failed: AtomicBool::new(false) };
    let outcome = parallel::map(&circles, MOST_STREAMS, |circle| {
        circle.needs.iter().for_each(|parent| _ = finished[*parent].wait());
        let outcome = delivery.guarded(|| delivery.send_circle(circle));
        circle.members.iter().for_each(|member| _ = finished[*member].set(()));
        outcome
    });
    delivery.streams.iter().try_for_each(|stream| stream.outlet.book.0.sync())?;
    outcome?;
    delivery.streams.iter().try_for_each(|stream| account.prove_find(&stream.outlet))?;
    Ok(account.notice.clone().into_iter().collect())
}

impl Delivery<'_> {
    /// A failure stops all other work.
    fn guarded(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        parallel::guarded(work).inspect_err(|_| self.has_failed.store(true, Relaxed))
    }

    fn may_go_on(&self) -> Result<()> {
        if self.has_failed.load(Relaxed) { Err(Error::cancelled()) } else { self.observer.may_go_on() }
    }

    fn send_circle(&self, circle: &Circle) -> Result<()> {
        let (streams, mut web) = (&self.streams, Web::default());
        for at in circle.members.iter().copied() {
            self.send(at, streams[at].rows, streams[at].rows().map(|rows| web.sift(at, streams, circle, rows?)))?;
        }
        for wave in web.waves(streams, circle) {
            for at in circle.members.iter().copied() {
                let nodes: Vec<_> = wave.iter().filter(|(node, _)| node.stream == at).collect();
                let row = |(node, is_stuck): &&(graph::Node, bool)| {
                    node.row(streams).inspect(|row| self.tallies[at].stuck.lock().extend(is_stuck.then_some(row.spot)))
                };
                self.send(
                    at,
                    nodes.len() as u64,
                    nodes.chunks(PLANNED_AT_ONCE).map(|nodes| nodes.iter().map(row).collect()),
                )?;
            }
        }
        for at in circle.members.iter().copied() {
            let rows = std::mem::take(&mut *self.tallies[at].partial.lock());
            self.send(
                at,
                rows.len() as u64,
                rows.chunks(PLANNED_AT_ONCE).map(|nodes| nodes.iter().map(|node| node.row(streams)).collect()),
            )?;
        }
        // A child must not outlive the note of its parent's id.
        circle.members.iter().try_for_each(|at| streams[*at].outlet.book.0.sync())
    }

    /// Sends rows that need none of each other.
    fn send(&self, at: usize, count: u64, pages: impl Iterator<Item = Result<Vec<Row>>> + Send) -> Result<()> {
        let (stream, waiting) = (&self.streams[at], Mutex::new((Queue::default(), pages.fuse())));
        let next = || -> Result<Option<Job>> {
            let (queue, pages) = &mut *waiting.lock();
            while queue.jobs.is_empty() {
                self.may_go_on()?;
                let Some(rows) = pages.next() else {
                    queue.close_batch();
                    break;
                };
                stream.plan(rows?)?.into_iter().try_for_each(|planned| self.enqueue(at, planned, queue))?;
            }
            Ok(queue.jobs.pop_front())
        };
        let work =
            |(): &()| self.guarded(|| std::iter::from_fn(|| next().transpose()).try_for_each(|job| self.run(at, job?)));
        let threads = stream.outlet.client.concurrency.min(count as usize);
        let outcome = parallel::map(&vec![(); threads], threads, work).map(drop);
        outcome.map_err(
            |error| if error.kind() == Kind::Cancelled { error } else { error.at(stream.outlet.route.place()) },
        )
    }

    fn enqueue(&self, at: usize, planned: Planned, queue: &mut Queue) -> Result<()> {
        let (outlet, Entry { record, intent, refusal, .. }) = (&self.streams[at].outlet, &planned.entry);
        if self.streams[at].load.removes {
            match record.clone() {
                _ if intent.is_some() => queue.jobs.push_back(Job::Recover(planned.into())),
                Some(record) => queue.jobs.push_back(Job::Remove((planned, record).into())),
                None => self.report(at, &planned, Fate::Unchanged)?,
            }
            return Ok(());
        }
        let mut draft = match &planned.draft {
            _ if self.streams[at].is_mended(&planned) => return self.report(at, &planned, Fate::Unchanged),
            Ok(draft) => draft.clone(),
            // If it is mended, its record must know which row it stands for.
            Err(Fate::Waiting(why)) if !self.mended => {
                let refusal = Some(Refusal { source: digest(&planned.row.text), why: why.clone() });
                outlet.book.put(&[(&planned.key, Entry { refusal, ..planned.entry.clone() })])?;
                return self.report(at, &planned, Fate::Waiting(why.clone()));
            }
            Err(fate) => return self.report(at, &planned, fate.clone()),
        };
        if self.mended {
            draft.stands_for =
                refusal.as_ref().map(|refusal| refusal.source.clone()).filter(|own| *own != draft.source);
        }
        match record.clone() {
            _ if intent.is_some() || record.as_ref().is_some_and(|record| record.is_leaving) => {
                queue.jobs.push_back(Job::Recover(planned.into()))
            }
            // Its change can wait until its parent is there.
            Some(record) if record.holds(&draft) || planned.is_partial => {
                outlet.witness.get_or_init(|| values_of(&draft.row, outlet.route.kept()).unwrap_or_default());
                self.report(at, &planned, Fate::Unchanged)?;
            }
            Some(record) if outlet.route.update.is_some() || outlet.route.batch.is_none() || !outlet.puts_at_key() => {
                queue.jobs.push_back(Job::Update((planned, draft, record).into()));
            }
            _ => {
                let size = outlet.route.batch.as_ref().map_or(1, |batch| batch.size.unwrap_or(100));
                let shared = values_of(&draft.row, outlet.route.shared().filter(|_| size > 1))?;
                if shared != queue.shared || queue.bytes + draft.row.len() > BATCH_BYTES {
                    queue.close_batch();
                }
                (queue.shared, queue.bytes) = (shared, queue.bytes + draft.row.len());
                draft.origin.owner = record.as_ref().map_or(draft.origin.owner, |record| record.origin.owner.clone());
                queue.batch.push((planned, draft));
                if queue.batch.len() as u64 >= size {
                    queue.close_batch();
                }
            }
        }
        Ok(())
    }

    fn run(&self, at: usize, job: Job) -> Result<()> {
        let stream = &self.streams[at];
        self.may_go_on()?;
        match job {
            Job::Create(rows) => {
                let (rows, drafts): (Vec<Planned>, Vec<Draft>) = rows.into_iter().unzip();
                let (landings, rows) = (stream.outlet.create(drafts)?, rows.iter().map(|row| (row.key.as_str(), row)));
                let rows: HashMap<&str, &Planned> = rows.collect();
                let mut landed =
                    landings.iter().filter_map(|landing| Some((*rows.get(landing.key.as_str())?, landing)));
                landed.clone().try_for_each(|(row, landing)| self.report(at, row, landing.fate.clone()))?;
                landed
                    .find(|(_, landing)| landing.alarm.is_none())
                    .or(landings.first().and_then(|first| Some((*rows.get(first.key.as_str())?, first))))
                    .map_or(Ok(()), |(row, landing)| self.watch(at, row, landing))
            }
            Job::Update(update) => {
                let landing = stream.outlet.update(&update.1, &update.2)?;
                self.report(at, &update.0, landing.fate.clone()).and_then(|()| self.watch(at, &update.0, &landing))
            }
            Job::Remove(removal) => {
                let fate = match stream.outlet.remove(&removal.0.key, &removal.1)? {
                    Removal::Done => Fate::Updated,
                    Removal::NotFound(why) | Removal::Stays(why) => {
                        Fate::Refused(format!("its record could not be removed: {why}"))
                    }
                };
                self.report(at, &removal.0, fate)
            }
            Job::Recover(earlier) => {
                match earlier.entry.record.as_ref().filter(|record| record.is_leaving) {
                    Some(record) => drop(stream.outlet.remove(&earlier.key, record)?),
                    None => stream.outlet.recover(&earlier.key)?,
                }
                let mut queue = Queue::default();
                for mut planned in stream.plan(vec![earlier.row])? {
                    if let Some(intent) = &planned.entry.intent {
                        return self.report(at, &planned, Fate::InDoubt(intent.why.clone().unwrap_or_default()));
                    }
                    if planned.entry.record.as_ref().is_some_and(|record| record.is_leaving) {
                        return self.report(
                            at,
                            &planned,
                            Fate::Refused("an `undo` began to remove its record; run that again".to_owned()),
                        );
                    }
                    self.tallies[at]
                        .first_fates
                        .lock()
                        .extend(planned.entry.record.as_ref().map(|_| (planned.row.spot, Fate::Made)));
                    planned.was_tried = true;
                    self.enqueue(at, planned, &mut queue)?;
                }
                queue.close_batch();
                queue.jobs.into_iter().try_for_each(|job| self.run(at, job))
            }
        }
    }

    /// Stops the step when all its rows are likely to be set aside. A row that failed before is no sign of that.
    fn watch(&self, at: usize, row: &Planned, Landing { fate, alarm, .. }: &Landing) -> Result<()> {
        let Tally { has_succeeded, alarms, .. } = &self.tallies[at];
        let (Some(alarm), Fate::Refused(why) | Fate::InDoubt(why)) = (alarm, fate) else {
            has_succeeded.fetch_or(matches!(fate, Fate::Made | Fate::Updated), Relaxed);
            alarms.store(0, Relaxed);
            return Ok(());
        };
        if row.was_tried || (*alarm == Alarm::Forbidden && has_succeeded.load(Relaxed)) {
            return Ok(());
        }
        match (alarm, alarms.fetch_add(1, Relaxed) + 1) {
            (Alarm::Unread, _) if !has_succeeded.load(Relaxed) => Err(Error::system(why)
                .hint("correct `new_id`, and run the command again; the replies are kept, and nothing is sent twice")),
            (Alarm::Forbidden, MOST_FORBIDDEN..) => {
                Err(Error::system(format!("the first {MOST_FORBIDDEN} records were refused: {why}"))
                    .hint("check the stream's path, and what the account may write"))
            }
            (Alarm::Failing | Alarm::Unread, MOST_FAILING..) => {
                Err(Error::system(format!("{MOST_FAILING} requests in a row failed: {why}"))
                    .hint("run the command again once the API works; nothing is sent twice"))
            }
            // Each further row that is sent into an outage may be one more for a person to look for.
            (Alarm::Failing, 2..) => {
                std::thread::sleep(OUTAGE_PAUSE);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Tells each row's fate once. A row that lacks a parent has a second turn.
    fn report(&self, at: usize, planned @ Planned { row, key, .. }: &Planned, fate: Fate) -> Result<()> {
        let (stream, tally) = (&self.streams[at], &self.tallies[at]);
        let fate = match (tally.first_fates.lock().remove(&row.spot), fate) {
            (Some(Fate::Made), Fate::Unchanged | Fate::Updated) => Fate::Made,
            (_, Fate::Made) if planned.entry.record.is_some() => Fate::Updated,
            (_, Fate::Waiting(why)) if tally.stuck.lock().contains(&row.spot) => Fate::Refused(format!(
                "{why}; rows that refer to each other in a ring need the API's stream to have `update`"
            )),
            (_, fate) => fate,
        };
        if planned.is_partial && matches!(fate, Fate::Made | Fate::Unchanged) {
            tally.first_fates.lock().insert(row.spot, fate);
            tally.partial.lock().push(graph::Node::new(&self.streams, at, row.clone())?);
            return Ok(());
        }
        self.observer.see(Finding { stream: &stream.name, key, row: &row.text, id: None, fate })
    }
}
