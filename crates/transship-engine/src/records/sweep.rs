//! Reprocessing of all records, or of those that meet a condition. It goes a page at a time, and outlasts a stop.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use transship_core::{Error, Kind, Nested, Result, Sql, Wishes, names, tag};
use transship_formats::{Input, Syntax, json};
use transship_sql::Predicate;
use transship_store::records::Digest;
use transship_transform::Aligner;

use super::keeper::{Keeper, from_note};
use super::record::{Record, one_line};

pub const SWEEPS: &str = "sweeps";
const PAGE_BYTES: usize = 4 << 20;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sweep {
    pub filter: Option<String>,
    pub after: Option<Digest>,
    /// Those of its command.
    pub headers: String,
}

/// What one page has done.
pub enum Swept {
    /// So many records are in the outbox.
    Leaving(u64),
    /// The filter cannot be tested, and its sweep is given up.
    Failed(String, Error),
}

/// Which of the JSON lines meet the filter. A field that none of them has is null, and a line that cannot be
/// tested meets it.
fn meeting(filter: &str, lines: Vec<u8>) -> Result<Vec<bool>> {
    let input = Input {
        name: "the records".to_owned(),
        format: Syntax::Jsonl.into(),
        bytes: Arc::new(bytes::Bytes::from(lines)),
    };
    let words = filter
        .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .chain(filter.split('"').skip(1).step_by(2));
    let words: indexmap::IndexSet<String> = words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect();
    let named = words.clone();
    let selects = Arc::new(move |name: &str| named.contains(&name.to_lowercase()));
    let mut reading = json::open(
        &[input],
        &json::JsonOptions::default(),
        &Wishes { nested: Nested::Json, selects, keeps_bad_rows: true, ..Wishes::default() },
    )?;
    reading.settle(0)?;
    let (own, words) = (reading.schema(), Vec::from_iter(words));
    let lacking =
        names::line_up(&words, &names::of(own.fields())).into_iter().zip(&words).filter(|(at, _)| at.is_none());
    let fields = own.fields().iter().cloned().chain(lacking.map(|(_, name)| tag::json(name).into()));
    let schema = Arc::new(arrow_schema::Schema::new(fields.collect::<Vec<_>>()));
    let (predicate, aligner) = (Predicate::new(&Sql::from(filter.to_owned()), &schema)?, Aligner::new(&own, &schema));
    let mut meets = Vec::new();
    for split in reading.splits() {
        reading.read(&split, &mut |chunk| {
            let first = meets.len();
            meets.extend(predicate.test(&aligner.apply(&chunk.rows)?)?.iter().map(|truth| truth == Some(true)));
            chunk.bad.iter().for_each(|bad| meets[first + bad.row] = true);
            Ok(())
        })?;
    }
    Ok(meets)
}

impl Keeper {
    /// The records among the next `most` that the sweep wants, and the last that it has looked at.
    fn wanted(&self, sweep: &Sweep, most: usize) -> Result<(Vec<Digest>, Option<Digest>)> {
        let (mut digests, mut lines, mut last) = (Vec::new(), Vec::new(), None);
        for digest in self.records.digests(false, sweep.after, most)? {
            if let Some(record) = self.current(&digest)?.filter(Record::is_scraped) {
                digests.push(digest);
                lines.extend(one_line(record.result()).chain([b'\n']));
            }
            last = Some(digest);
            if lines.len() > PAGE_BYTES {
                break;
            }
        }
        if let Some(filter) = sweep.filter.as_ref().filter(|_| !digests.is_empty()) {
            let mut meets = meeting(filter, lines)?.into_iter();
            digests.retain(|_| meets.next() == Some(true));
        }
        Ok((digests, last))
    }

    /// Does a page of the oldest sweep. `None` if there is none.
    pub fn sweep(&self, most: usize) -> Result<Option<Swept>> {
        let sweeps: Vec<Sweep> = from_note(self.records.note(SWEEPS)?)?.unwrap_or_default();
        let Some(sweep) = sweeps.first() else { return Ok(None) };
        let ((digests, last), failure) = match self.wanted(sweep, most) {
            Err(error) if error.kind() != Kind::System => (Default::default(), Some(error)),
            wanted => (wanted?, None),
        };
        self.transact(true, |batch| {
            let mut sweeps: Vec<Sweep> = batch.note(SWEEPS)?.unwrap_or_default();
            // A command may have started it again meanwhile.
            match sweeps.first_mut().filter(|first| *first == sweep) {
                Some(first) if last.is_some() => first.after = last,
                Some(_) => drop(sweeps.remove(0)),
                None => {}
            }
            batch.set_note(SWEEPS, &sweeps)?;
            batch.cause.clone_from(&sweep.headers);
            let leaving = digests.iter().map(|digest| batch.reprocess(digest).map(u64::from)).sum::<Result<u64>>()?;
            let failed = |error| Swept::Failed(sweep.filter.clone().unwrap_or_default(), error);
            Ok(Some(failure.map_or(Swept::Leaving(leaving), failed)))
        })
    }
}
