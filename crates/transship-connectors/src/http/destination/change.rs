//! Changes and removes records. Such a request is harmless to repeat.

use transship_core::{Error, Fate, Kind, Result};

use super::answer::{Answer, Complaint, PAGE, complaint};
use super::book::{Draft, Entry, Origin, Record, Refusal};
use super::create::{Alarm, Landing, is_general};
use super::find::Search;
use super::outlet::Outlet;
use crate::fault::{self, Point};
use crate::http::client::{Failure, Request};
use crate::http::json::Json;

/// Why a request came to nothing.
enum Setback {
    /// The first sending found no such record.
    Absent(String),
    /// A repeat found none, so an earlier sending may have removed it.
    Gone(String),
    Refused(String),
    /// It may have had its effect all the same.
    Failing(String),
}

/// Each text says why.
pub enum Removal {
    Done,
    /// The record is gone already, or the path is wrong. The ledger still has it.
    NotFound(String),
    Stays(String),
}

impl Outlet<'_> {
    fn keep(&self, key: &str, record: Option<Record>, refusal: Option<Refusal>) -> Result<()> {
        self.book.put(&[(key, Entry { record, refusal, ..Entry::default() })])
    }

    /// The record is noted as `unsure` before the request leaves.
    fn insist(&self, request: Result<Request>, (key, sent): (&str, &str), unsure: &Record) -> Result<Option<Setback>> {
        let request = match request {
            Err(error) if error.kind() == Kind::Data => return Ok(Some(Setback::Refused(error.message().to_owned()))),
            request => request?,
        };
        let announce = || self.keep(key, Some(unsure.clone()), None).and_then(|()| self.book.0.sync());
        let mut has_failed = false;
        let outcome = self.client.retry(|| {
            let answer = match self.client.call_once(&request, &announce, Answer::read) {
                Ok(Ok(Answer { is_page: true, .. })) => Err(Error::system(PAGE)),
                Err(Failure::Passing(unreachable)) => return Err(Failure::Final(unreachable)),
                answer => answer?,
            };
            has_failed |= answer.is_err();
            answer.map_err(Failure::Passing)
        });
        fault::pass(Point::AfterDecision);
        let refuses = |reply: Json| {
            complaint(&reply, sent, None)
                .is_some_and(|own| own == Complaint::Flat || self.id_of(&reply, None).is_none())
        };
        Ok(Some(match outcome {
            Ok(Answer { status, label, text, .. }) if status >= 400 || Json::parse(&text).is_ok_and(refuses) => {
                Setback::Refused(self.citing(&label, &text))
            }
            Ok(_) => return Ok(None),
            Err(Failure::Refused(status, error)) if !is_general(status) => {
                match (status.as_u16(), error.message().to_owned()) {
                    (404, why) if !has_failed => Setback::Absent(why),
                    (404 | 410, why) => Setback::Gone(why),
                    (_, why) => Setback::Refused(why),
                }
            }
            Err(Failure::Passing(error)) => Setback::Failing(error.message().to_owned()),
            Err(failure) => return Err(failure.into()),
        }))
    }

    pub fn update(&self, draft: &Draft, record: &Record) -> Result<Landing> {
        let request = match &self.route.update {
            Some(form) => self.change(form, draft, record),
            None if self.puts_at_key() => self.creation(std::slice::from_ref(draft)),
            None => Err(Error::data("it has changed since it was loaded, and the API's stream has no `update`")),
        };
        let (key, unsure) = (draft.key.clone(), Record { content: String::new(), stands_for: None, ..record.clone() });
        let (record, why, alarm) = match self.insist(request, (&key, &self.sent(draft)?), &unsure)? {
            Some(Setback::Absent(why) | Setback::Gone(why) | Setback::Refused(why)) => (record.clone(), why, None),
            Some(Setback::Failing(why)) => (unsure, why, Some(Alarm::Failing)),
            None => {
                let mut changed = self.record(draft, record.id.clone())?;
                // A ring is opened before it is undone, so its closing adds no depth.
                let depth =
                    if record.origin.unlinked.is_some() { 0 } else { changed.origin.depth }.max(record.origin.depth);
                changed.origin = Origin { parents: changed.origin.parents, depth, ..record.origin.clone() };
                self.keep(&key, Some(changed), None)?;
                return Ok(Landing { key, fate: Fate::Updated, alarm: None });
            }
        };
        self.keep(&key, Some(record), Some(Refusal::of(draft, &why)))?;
        Ok(Landing { key, fate: Fate::Refused(why), alarm })
    }

    /// Opens the ring that a record closes, since the API may remove none of its records otherwise.
    pub fn unlink(&self, key: &str, record: &Record) -> Result<()> {
        let Some(row) = record.origin.unlinked.clone().filter(|_| !record.is_leaving) else { return Ok(()) };
        let (key, origin) = (key.to_owned(), record.origin.clone());
        self.update(
            &Draft { key, row, content: String::new(), source: String::new(), stands_for: None, origin },
            record,
        )
        .map(drop)
    }

    pub fn remove(&self, key: &str, record: &Record) -> Result<Removal> {
        let form = self.route.undo.as_ref().ok_or_else(|| Error::data("the API's stream has no `undo`"));
        let values = record.with_id(record.values.clone());
        let request = form.and_then(|form| self.request(form, &values));
        let removal = match self.insist(request, (key, ""), &Record { is_leaving: true, ..record.clone() })? {
            None | Some(Setback::Gone(_)) => Removal::Done,
            Some(Setback::Absent(_)) if record.is_leaving => Removal::Done,
            Some(Setback::Absent(why)) => {
                let way = self.route.read.iter().chain(&self.route.find).find(|form| self.can_fill(form, record));
                match way.map(|form| self.search(form, &values)).transpose()? {
                    Some(Search::Found(_)) => {
                        Removal::Stays(format!("{why}, but the record is there; check the path of `undo`"))
                    }
                    _ => Removal::NotFound(why),
                }
            }
            Some(Setback::Failing(why)) => return Ok(Removal::Stays(why)),
            Some(Setback::Refused(why)) => Removal::Stays(why),
        };
        self.keep(key, (!matches!(removal, Removal::Done)).then(|| record.clone()), None).map(|()| removal)
    }
}
