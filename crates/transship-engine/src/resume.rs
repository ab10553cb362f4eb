//! Lets a killed load of a table that is read in ranges of its key go on at the ranges that it had not finished.
//!
//! A range of keys means the same in any snapshot, so each key is still delivered at most once.

use std::collections::HashMap;
use std::ops::Range;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use transship_core::{Destination, Error, Finished, Load, Notice, Result, Resumable, Staged, id};

use crate::checks::Survey;
use crate::choose::Chosen;
use crate::cursor::{Cursor, Hold};
use crate::feed::Feed;
use crate::job::Job;
use crate::parts;

/// Parts that were left for longer are read again, so that a load does not mix rows of different days.
const LONGEST_PAUSE_SECONDS: u64 = 24 * 3600;
/// A table has about so many parts, of which a kill loses those that are under way.
const PARTS: u64 = 8;
/// Each part has files of its own, in every partition, and they should not be small.
const LEAST_WEIGHT: u64 = 4 << 20;
const LEAST_PARTITIONED_WEIGHT: u64 = 128 << 20;

#[derive(Serialize, Deserialize)]
struct Outline {
    /// Stands for the attempt, and for all that shapes its files.
    work: String,
    fence: String,
    cuts: String,
    parts: Vec<Range<usize>>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    /// Seconds from 1970.
    at: u64,
    hold: Option<Hold>,
}

pub struct Resumption<'a> {
    destination: &'a dyn Resumable,
    load: &'a Load,
    cursor: Option<&'a Cursor>,
    /// The splits of each part.
    pub parts: Vec<Range<usize>>,
    /// By the part's number.
    pub finished: HashMap<usize, Staged>,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::system)
}

/// Whether reading a row leaves nothing behind but that row: no reject, token, count or child row.
pub fn is_possible(chosen: &Chosen, destination: &dyn Destination) -> bool {
    let is_plain = !chosen.options.rejects() && !chosen.options.makes_rows() && chosen.additions.all().next().is_none();
    destination.resumable().is_some() && is_plain && chosen.child.is_none() && !Survey::is_needed(chosen)
}

/// Equal for loads whose staged files can stand for each other.
fn work(job: &Job, load: &Load) -> String {
    let column =
        |field: &arrow_schema::FieldRef| format!("{:?} {} {}", field.name(), field.data_type(), field.is_nullable());
    let columns = |schema: &arrow_schema::SchemaRef| schema.fields().iter().map(column).collect::<Vec<_>>();
    let (own, existing) = (columns(&load.schema), load.existing_schema().map(columns));
    id::digest(&format!("{} {:?} {own:?} {existing:?} {:?}", job.claim.attempt, load.target.mode, load.partition_by))
}

impl<'a> Resumption<'a> {
    /// Prepares the destination. `None` if the load is not one that can be resumed.
    pub fn prepare(
        destination: &'a dyn Destination,
        (job, load): (&Job, &'a Load),
        (feed, cursor): (&mut Feed, Option<&'a Cursor>),
        lanes: usize,
    ) -> Result<Option<Self>> {
        // The cuts are values of the key, so they go only where the key goes.
        let is_allowed =
            is_possible(&job.chosen, destination) && !load.key.is_empty() && cursor.is_none_or(Cursor::can_hold);
        let Some((resumable, cuts)) = destination.resumable().filter(|_| is_allowed).zip(feed.reading.cuts()) else {
            return destination.prepare(load).map(|()| None);
        };
        let splits = feed.reading.splits();
        let least = if load.partition_by.is_empty() { LEAST_WEIGHT } else { LEAST_PARTITIONED_WEIGHT };
        let weight = (splits.iter().map(|split| split.weight).sum::<u64>() / PARTS).max(least);
        let parts = parts::group(&splits, weight.min(destination.abilities().part_weight), lanes);
        let (mut outline, mut finished) =
            (Outline { work: work(job, load), fence: load.fence.0.clone(), cuts, parts }, HashMap::new());
        if let Some((earlier, kept)) = resumable.kept(load)? {
            let notes: Vec<Note> = kept.iter().filter_map(|own| serde_json::from_str(&own.note).ok()).collect();
            let is_fresh =
                notes.len() == kept.len() && notes.iter().any(|note| note.at >= now() - LONGEST_PAUSE_SECONDS);
            let is_same =
                |earlier: &Outline| is_fresh && earlier.work == outline.work && earlier.fence != outline.fence;
            let earlier = serde_json::from_str(&earlier).ok().filter(is_same);
            let covers = |own: &Outline| {
                own.parts.iter().try_fold(0, |at, part| (part.start == at && part.end > at).then_some(part.end))
            };
            if let Some(earlier) =
                earlier.filter(|own| covers(own).is_some_and(|count| feed.reading.recut(&own.cuts, count)))
            {
                cursor.inspect(|cursor| {
                    cursor.hold_at(notes.iter().filter_map(|note| note.hold).max_by_key(|hold| hold.from))
                });
                finished = kept.into_iter().map(|own| (own.part, own.staged)).collect();
                outline = Outline { fence: outline.fence, ..earlier };
                resumable.spare(load);
            }
        }
        destination.prepare(load)?;
        resumable.keep_outline(load, &json(&outline)?)?;
        Ok(Some(Self { destination: resumable, load, cursor, parts: outline.parts, finished }))
    }

    pub fn keep(&self, part: usize, staged: &Staged) -> Result<()> {
        let note = json(&Note { at: now(), hold: self.cursor.and_then(Cursor::hold) })?;
        self.destination.keep_part(self.load, &Finished { part, staged: staged.clone(), note })
    }

    pub fn notice(&self) -> Option<Notice> {
        let (kept, all) = (self.finished.len(), self.parts.len());
        (kept > 0).then(|| {
            Notice::warning(format!(
                "resumed at the unfinished ranges: {kept} of {all} were read by a run that was killed, so this load spans two snapshots of the source"
            ))
        })
    }
}
