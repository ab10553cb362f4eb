//! How an executor comes to the coordinator's reading: it opens and settles its own in the same way.
//!
//! Where that takes a look at every row, the executors share the looking, and each is then told what all have found.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use transship_core::{Abilities, Error, Examinable, Examiner, Result, Split, Stage, StreamName, Wishes};

use super::hearing::Said;
use super::wire::Order;
use super::{Link, Placement};
use crate::Progress;
use crate::choose::Chosen;
use crate::cursor::{Cursor, Lent};
use crate::feed::{Feed, Shared};
use crate::job::Job;
use crate::padded::Known;
use crate::parts;
use crate::progress::Tally;
use crate::transfer::Asked;

/// The most that one task examines, and so that is lost with an executor.
const EXAMINED_WEIGHT: u64 = 4 << 30;

#[derive(Clone, Serialize, Deserialize)]
pub struct Opening {
    /// In the source.
    pub stream: StreamName,
    name: StreamName,
    child: Option<(String, Vec<String>)>,
    pub asked: Asked,
    cursor: Option<Lent>,
    /// What the reading was told each time that it was settled.
    settles: Vec<usize>,
    /// The answers that its [`Examiner`] has given.
    findings: VecDeque<Result<String>>,
}

/// A job that examines the splits which the opening has no findings for.
#[derive(Serialize, Deserialize)]
pub struct Inquiry {
    pub opening: Opening,
    /// Each task's splits.
    shares: Vec<Range<usize>>,
}

/// On the coordinator, follows how a stream is opened.
pub struct Opener {
    pub(super) link: Arc<Link>,
    pub(super) placement: Placement,
    pub(super) cursor: Option<Arc<Cursor>>,
    /// As far as it is not in the other fields.
    opening: Mutex<Opening>,
    settles: Arc<Mutex<Vec<usize>>>,
}

impl Opener {
    /// `None` for a stream whose options keep it with the coordinator.
    pub fn new(link: &Arc<Link>, job: &Job, asked: Asked, cursor: Option<Arc<Cursor>>) -> Option<Arc<Self>> {
        let mut placement = *link.placements.get(&job.target.name)?;
        if cursor.as_ref().is_some_and(|cursor| !cursor.can_be_lent()) {
            placement = Placement::Coordinator("its cursor knows too many rows at its boundary to tell the executors");
        }
        let Chosen { stream, name, child, .. } = &job.chosen;
        let (stream, name, child) = (stream.name.clone(), name.clone(), child.clone());
        let opening =
            Opening { stream, name, child, asked, cursor: None, settles: Vec::new(), findings: VecDeque::new() };
        Some(Arc::new(Self { link: link.clone(), placement, cursor, opening: opening.into(), settles: Arc::default() }))
    }

    pub fn open<'a>(self: &Arc<Self>, chosen: &Chosen<'a>, wishes: Wishes, shared: &'a Shared<'a>) -> Result<Feed<'a>> {
        let examiner = (!self.placement.stays()).then(|| self.clone() as Arc<dyn Examiner>);
        let mut feed = Feed::open(chosen, self.cursor.clone(), &Wishes { examiner, ..wishes }, shared)?;
        feed.settles = self.settles.clone();
        Ok(feed)
    }

    pub(super) fn opening(&self) -> Opening {
        let (cursor, settles) = (self.cursor.as_ref().map(|cursor| cursor.lend()), self.settles.lock().clone());
        Opening { cursor, settles, ..self.opening.lock().clone() }
    }

    fn inquire(&self, splits: &[Split], reading: &dyn Examinable) -> Result<String> {
        let shares = parts::group(splits, EXAMINED_WEIGHT, self.link.slots());
        let mut said: Vec<Said> = shares.iter().map(|_| Said::default()).collect();
        let (stages, progress) =
            ([Stage::plain(shares.len())], Progress { stop: self.link.stop.clone(), ..Progress::default() });
        let order = Order::Inquiry(Box::new(Inquiry { opening: self.opening(), shares }));
        self.link.hear(&order, &stages, &Tally::new(&progress), &mut said).map_err(|failure| failure.error)?;
        let findings = |said: Said| {
            let mut text = Vec::new();
            said.each(&self.link, &mut |_, bytes| {
                text = bytes;
                Ok(())
            })?;
            String::from_utf8(text).map_err(Error::system)
        };
        reading.unite(&mut said.into_iter().map(findings))
    }
}

impl Examiner for Opener {
    fn examine(&self, splits: &[Split], reading: &dyn Examinable) -> Result<String> {
        let findings = self.inquire(splits, reading);
        self.opening.lock().findings.push_back(findings.clone());
        findings
    }
}

/// On an executor, gives the coordinator's answers again. At the first question without one, it does its share and stops.
struct Replay {
    findings: Mutex<VecDeque<Result<String>>>,
    share: Range<usize>,
    found: OnceLock<Result<String>>,
    progress: Progress,
}

impl Examiner for Replay {
    fn examine(&self, splits: &[Split], reading: &dyn Examinable) -> Result<String> {
        let known = self.findings.lock().pop_front();
        known.unwrap_or_else(|| {
            let share = splits.get(self.share.clone()).ok_or_else(astray)?;
            self.found.get_or_init(|| reading.examine(share, &|| self.progress.check()));
            Err(astray())
        })
    }
}

fn astray() -> Error {
    Error::system("the source was read otherwise than on the coordinator")
        .hint("run the same command again once nothing is writing to the source")
}

/// What an executor opens a stream with.
pub type Means<'a> = (Chosen<'a>, Abilities, &'a Shared<'a>);

impl Opening {
    fn replay(&self, share: Range<usize>, stop: Arc<AtomicBool>) -> Arc<Replay> {
        let (findings, progress) = (self.findings.clone().into(), Progress { stop, ..Progress::default() });
        Arc::new(Replay { findings, share, found: OnceLock::new(), progress })
    }

    pub fn open<'a>(&self, means: Means<'a>) -> Result<(Feed<'a>, Option<Arc<Cursor>>)> {
        self.open_with(means, self.replay(0..0, Arc::default()))
    }

    fn open_with<'a>(&self, means: Means<'a>, replay: Arc<Replay>) -> Result<(Feed<'a>, Option<Arc<Cursor>>)> {
        let (mut chosen, abilities, shared) = means;
        (chosen.name, chosen.child) = (self.name.clone(), self.child.clone());
        if let Some(((_, input), known)) = chosen.inputs.first_mut().zip(self.asked.known.clone()) {
            input.known = Some(Known { columns: Arc::new(known.into()), may_lack: false });
        }
        let cursor = self.cursor.clone().map(|lent| Cursor::borrowed(lent, (shared.context.spools)()).map(Arc::new));
        let (cursor, examiner) = (cursor.transpose()?, Some(replay as Arc<dyn Examiner>));
        let wishes = Wishes { examiner, ..self.asked.wishes(&abilities, chosen.options) };
        let mut feed = Feed::open(&chosen, cursor.clone(), &wishes, shared)?;
        self.settles.iter().try_for_each(|read_well| feed.settle(*read_well))?;
        Ok((feed, cursor))
    }
}

impl Inquiry {
    /// The findings of one task.
    pub fn answer(&self, task: usize, means: Means, stop: &Arc<AtomicBool>) -> Result<String> {
        let replay = self.opening.replay(self.shares.get(task).ok_or_else(astray)?.clone(), stop.clone());
        let failure = self.opening.open_with(means, replay.clone()).err();
        replay.found.get().cloned().unwrap_or_else(|| Err(failure.unwrap_or_else(astray)))
    }
}
