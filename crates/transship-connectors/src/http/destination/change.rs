//! Changes and removes records. Such a request is harmless to repeat.

use transship_core::{Error, Fate, Kind, Result};

use super::answer::{Answer, PAGE, complains};
use super::book::{Draft, Entry, Origin, Record, Refusal};
use super::create::{Alarm, Landing, is_general};
use super::outlet::Outlet;
use crate::fault::{self, Point};
use crate::http::client::{Failure, Request};
use crate::http::json::Json;

/// Why a request came to nothing.
enum Setback {
    Absent(String),
    Refused(String),
    /// It may have had its effect all the same.
    Failing(String),
}

impl Outlet<'_> {
    fn keep(&self, key: &str, record: Option<Record>, refusal: Option<Refusal>) -> Result<()> {
        self.book.put(&[(key, Entry { record, refusal, ..Entry::default() })])
    }

    /// The record is noted as `unsure` before the request leaves.
    fn insist(&self, request: Result<Request>, key: &str, unsure: &Record) -> Result<Option<Setback>> {
        let request = match request {
            Err(error) if error.kind() == Kind::Data => return Ok(Some(Setback::Refused(error.message().to_owned()))),
            request => request?,
        };
        let announce = || self.keep(key, Some(unsure.clone()), None).and_then(|()| self.book.0.sync());
        let outcome = self.client.retry(|| match self.client.call_once(&request, &announce, Answer::read) {
            Ok(Ok(Answer { is_page: true, .. })) => Err(Failure::Passing(Error::system(PAGE))),
            Ok(answer) => answer.map_err(Failure::Passing),
            Err(Failure::Passing(unreachable)) => Err(Failure::Final(unreachable)),
            Err(failure) => Err(failure),
        });
        fault::pass(Point::AfterDecision);
        let has_failed = |reply: &Json| complains(reply) && self.id_of(reply, None).is_none() && !self.echoes(reply);
        Ok(Some(match outcome {
            Ok(Answer { text, .. }) if Json::parse(&text).is_ok_and(|reply| has_failed(&reply)) => {
                Setback::Refused(format!("the API refused it: {}", self.client.quote(text.as_bytes())))
            }
            Ok(_) => return Ok(None),
            Err(Failure::Refused(status, error)) if [404, 410].contains(&status.as_u16()) => {
                Setback::Absent(error.message().to_owned())
            }
            Err(Failure::Refused(status, error)) if !is_general(status) => Setback::Refused(error.message().to_owned()),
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
        let (record, why, alarm) = match self.insist(request, &key, &unsure)? {
            Some(Setback::Absent(why) | Setback::Refused(why)) => (record.clone(), why, None),
            Some(Setback::Failing(why)) => (unsure, why, Some(Alarm::Failing)),
            None => {
                let mut changed = self.record(draft, record.id.clone())?;
                changed.origin = Origin { parents: changed.origin.parents, ..record.origin.clone() };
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
        self.update(&Draft { key, row, content: String::new(), stands_for: None, origin }, record).map(drop)
    }

    /// Gives why the record stays, if it does.
    pub fn remove(&self, key: &str, record: &Record) -> Result<Option<String>> {
        let form = self.route.undo.as_ref().ok_or_else(|| Error::data("the API's stream has no `undo`"));
        let request = form.and_then(|form| self.request(form, &record.with_id(record.values.clone())));
        match self.insist(request, key, &Record { is_leaving: true, ..record.clone() })? {
            None | Some(Setback::Absent(_)) => self.keep(key, None, None).map(|()| None),
            Some(Setback::Failing(why)) => Ok(Some(why)),
            Some(Setback::Refused(why)) => self.keep(key, Some(record.clone()), None).map(|()| Some(why)),
        }
    }
}
