//! Makes records, so that no failure and no crash makes one twice.

use std::cell::Cell;
use std::time::{Duration, Instant};

use chrono::Utc;
use reqwest::StatusCode;
use transship_core::{Error, Fate, Kind, Result, id};

use super::answer::{Answer, Verdict};
use super::book::{Draft, Entry, Intent, Record, Refusal};
use super::find::Search;
use super::outlet::Outlet;
use super::request::values_of;
use crate::fault::{self, Point};
use crate::http::client::{Failure, Outcome, Request, header};
use crate::http::json::plain;

/// After so many failures under one key, `find` is asked: the API may only be repeating its first answer.
const MOST_REPEATS: u32 = 3;
/// A refusal with such a word may be of the repeat, and not of the record.
const OF_REPEATS: [&str; 5] = ["idempoten", "key", "duplicate", "already", "exist"];

/// What has become of a row. A row in doubt keeps its intent.
pub struct Landing {
    pub key: String,
    pub fate: Fate,
    /// Whether other rows would likely fare no better: the fault lies with the server or the settings.
    pub alarm: Option<Alarm>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Alarm {
    Failing,
    Forbidden,
    Unread,
}

/// One request that makes records, through all its sendings.
struct Flight<'a> {
    outlet: &'a Outlet<'a>,
    /// Those whose fate is open. They share their request's name and times.
    open: Vec<Intent>,
    /// Why that is in doubt, if the request may have arrived.
    doubt: Option<String>,
    /// Whether a row that is found to have no record is sent again, or else forgotten.
    resends: bool,
    has_left: Cell<bool>,
    /// When a record of it would be sure to show, in milliseconds from 1970.
    settled: i64,
    repeats: u32,
    landed: Vec<Landing>,
}

fn now() -> i64 {
    Utc::now().timestamp_millis()
}

/// Whether a refusal is about the caller or the address, and so about every row.
pub fn is_general(status: StatusCode) -> bool {
    status.is_redirection() || [401, 407].contains(&status.as_u16())
}

fn batch_name(request: &str) -> String {
    format!("\0{request}")
}

impl<'a> Flight<'a> {
    fn new(outlet: &'a Outlet<'a>, open: Vec<Intent>, doubt: Option<String>) -> Self {
        let settled = open.first().map_or(0, |intent| intent.left) + outlet.route.settle.as_millis() as i64;
        let (resends, has_left) = (doubt.is_none(), Cell::new(doubt.is_some()));
        Self { outlet, open, resends, has_left, settled, repeats: 0, doubt, landed: Vec::new() }
    }

    fn drafts(&self) -> Vec<Draft> {
        self.open.iter().map(|intent| intent.draft.clone()).collect()
    }

    /// Writes the entries of `rows`. A batch's list of members lasts only while it can be repeated whole.
    fn write(&self, rows: &[(Intent, Entry)], members: Vec<String>) -> Result<()> {
        let mut entries: Vec<(&str, Entry)> =
            rows.iter().map(|(intent, entry)| (intent.draft.key.as_str(), entry.clone())).collect();
        let name =
            rows.first().filter(|_| self.outlet.route.batch.is_some()).map(|(intent, _)| batch_name(&intent.request));
        entries.extend(name.as_deref().map(|name| (name, Entry { members, ..Entry::default() })));
        self.outlet.book.put(&entries)
    }

    /// Takes each open row's verdict. Those that the reply is silent on stay open.
    fn conclude(&mut self, verdicts: Vec<Verdict>, alarm: Option<Alarm>) -> Result<()> {
        let mut rows = Vec::new();
        for (mut intent, verdict) in std::mem::take(&mut self.open).into_iter().zip(verdicts) {
            let (draft, mut entry) = (&intent.draft, Entry::default());
            let (fate, alarm) = match verdict {
                Verdict::Made(id) => {
                    let record = entry.record.insert(self.outlet.record(draft, id)?);
                    self.outlet.witness.get_or_init(|| record.values.clone());
                    (Fate::Made, None)
                }
                Verdict::Refused(why) => {
                    entry = Entry { refusal: Some(Refusal::of(draft, &why)), ..intent.undone() };
                    (Fate::Refused(why), alarm)
                }
                other => {
                    // Under the same key the API would give the same answer.
                    intent.repeatable_until = 0;
                    match other {
                        Verdict::Unread(reply) => intent.reply = Some(reply),
                        Verdict::Silent(why) => self.doubt = Some(why),
                        _ => {}
                    }
                    self.doubt.get_or_insert_default();
                    rows.push((intent.clone(), Entry { intent: Some(intent.clone()), ..entry }));
                    self.open.push(intent);
                    continue;
                }
            };
            self.landed.push(Landing { key: draft.key.clone(), fate, alarm });
            rows.push((intent, entry));
        }
        self.write(&rows, Vec::new())
    }

    /// Leaves rows in doubt for a later run or a person.
    fn give_up(&mut self, intents: Vec<(Intent, String)>) -> Result<()> {
        for (intent, why) in intents {
            let alarm = if intent.reply.is_some() { Alarm::Unread } else { Alarm::Failing };
            let (key, intent) = (intent.draft.key.clone(), Intent { why: Some(why.clone()), ..intent });
            self.outlet.book.put(&[(&key, Entry { intent: Some(intent), ..Entry::default() })])?;
            self.landed.push(Landing { key, fate: Fate::InDoubt(why), alarm: Some(alarm) });
        }
        Ok(())
    }

    /// Forgets the open rows' intents, since they have made nothing.
    fn withdraw(&mut self) -> Result<Vec<Draft>> {
        let rows: Vec<_> =
            std::mem::take(&mut self.open).into_iter().map(|intent| (intent.clone(), intent.undone())).collect();
        (self.doubt, self.repeats) = (None, 0);
        if self.has_left.replace(false) {
            self.write(&rows, Vec::new())?;
        }
        Ok(rows.into_iter().map(|(intent, _)| intent.draft).collect())
    }

    /// Looks for the open rows' records. Those that have none are left, with new intents if they are to be sent again.
    fn look_up(&mut self, doubt: &str) -> Result<()> {
        let (outlet, mut absent) = (self.outlet, Vec::new());
        for intent in std::mem::take(&mut self.open) {
            let doubt = match (&intent.reply, &outlet.route.new_id) {
                (Some(reply), Some(path)) => {
                    format!("the reply has no id at {path}: {}", outlet.client.quote(reply.as_bytes()))
                }
                _ => doubt.to_owned(),
            };
            let find =
                |form| outlet.find(form, &values_of(&intent.draft.row, outlet.route.kept())?, self.settled - now());
            let why = match outlet.route.find.as_ref().map(find).transpose() {
                Ok(Some(Search::Absent)) if intent.reply.is_none() => {
                    absent.push(intent);
                    continue;
                }
                Ok(Some(Search::Found(mut found)))
                    if found.len() == 1 && (found[0].id.is_some() || !outlet.needs_id || outlet.route.keeps_key) =>
                {
                    self.open = vec![intent];
                    self.conclude(vec![Verdict::Made(found.pop().and_then(|found| found.id))], None)?;
                    continue;
                }
                Ok(Some(Search::Found(found))) if found.len() == 1 => {
                    format!("{doubt}; `find` gives a record with no id at its `new_id`")
                }
                Ok(Some(Search::Found(found))) => format!("{doubt}; `find` gives {} records", found.len()),
                Ok(Some(Search::Unclear(why))) => format!("{doubt}; {why}"),
                Ok(Some(Search::Absent) | None) => doubt,
                Err(error) => format!("{doubt}; then {}", error.message()),
            };
            self.give_up(vec![(intent, why)])?;
        }
        self.open = absent;
        let drafts = self.withdraw()?;
        self.open = if self.resends { outlet.intents(drafts)? } else { Vec::new() };
        Ok(())
    }

    fn request(&self) -> Result<Request> {
        let mut request = self.outlet.creation(&self.drafts())?;
        if let Some(((name, _), intent)) = self.outlet.route.idempotency.as_ref().zip(self.open.first()) {
            request.headers.extend([header(name, &intent.request)?]);
        }
        Ok(request)
    }

    /// The intents are on disk before their request leaves.
    fn announce(&self) -> Result<()> {
        // The wait for a turn may have been long.
        self.outlet.observer.map_or(Ok(()), |observer| observer.may_go_on())?;
        if !self.has_left.replace(true) {
            let entry = |intent: &Intent| {
                (intent.clone(), Entry { intent: Some(Intent { left: now(), ..intent.clone() }), ..Entry::default() })
            };
            let members = self.open.iter().map(|intent| intent.draft.key.clone()).collect();
            self.write(&self.open.iter().map(entry).collect::<Vec<_>>(), members)?;
            self.outlet.book.0.sync()?;
            fault::pass(Point::BeforeDecision);
        }
        Ok(())
    }

    fn is_repeatable(&self) -> bool {
        let is_harmless = self.outlet.route.is_repeatable || self.outlet.puts_at_key();
        self.open.iter().all(|intent| intent.reply.is_none() && (now() < intent.repeatable_until || is_harmless))
    }

    fn attempt(&mut self) -> Outcome<()> {
        let has_find = self.outlet.route.find.is_some();
        if let Some(doubt) =
            self.doubt.clone().filter(|_| !self.is_repeatable() || (has_find && self.repeats >= MOST_REPEATS))
        {
            self.look_up(&doubt)?;
        }
        if self.open.is_empty() {
            return Ok(());
        }
        let request = match self.request() {
            Err(error) if error.kind() == Kind::Data && self.doubt.is_none() => {
                return Ok(self.refuse(error.message())?);
            }
            Err(error) if error.kind() == Kind::Data => return self.doubt_again(error.message(), false),
            request => request?,
        };
        let started = Cell::new(Instant::now());
        let announce = || self.announce().map(|()| started.set(Instant::now()));
        let outcome = self.outlet.client.call_once(&request, &announce, Answer::read);
        // A server that was slow may be at it for as long again.
        self.settled = now() + (self.outlet.route.settle + started.get().elapsed()).as_millis() as i64;
        match outcome {
            Ok(Ok(answer)) => self.take(&answer),
            Ok(Err(doubt)) => self.doubt_again(doubt.message(), true),
            // This redirect may follow on success.
            Err(Failure::Refused(StatusCode::FOUND, error)) => self.doubt_again(error.message(), false),
            Err(Failure::Refused(status, error)) if !is_general(status) => {
                self.take_refusal(status.as_u16(), error.message())
            }
            Err(failure) => {
                if self.doubt.is_none() && !matches!(failure, Failure::Final(_)) {
                    self.withdraw()?;
                }
                Err(Failure::Final(failure.into()))
            }
        }
    }

    fn take(&mut self, answer: &Answer) -> Outcome<()> {
        let outlet = self.outlet;
        if let Some(why) = outlet.blank(answer).filter(|_| answer.status < 400) {
            return self.doubt_again(&why, true);
        }
        fault::pass(Point::AfterDecision);
        let verdicts = outlet.verdicts(&self.drafts(), answer)?;
        // A batch may be refused for its bad records, though its good ones were made.
        let has_made = |verdict: &Verdict| matches!(verdict, Verdict::Made(Some(id)) if self.open.iter().all(|own| own.draft.key != plain(id)));
        if answer.status >= 400 && !(outlet.route.batch.is_some() && verdicts.iter().any(has_made)) {
            return self.take_refusal(answer.status, &outlet.citing(&answer.label, &answer.text));
        }
        (self.doubt, self.settled) = (None, now() + outlet.route.settle.as_millis() as i64);
        self.conclude(verdicts, None)?;
        self.doubt.clone().filter(|_| !self.open.is_empty()).map_or(Ok(()), |doubt| self.doubt_again(&doubt, true))
    }

    fn take_refusal(&mut self, status: u16, why: &str) -> Outcome<()> {
        let (is_forbidden, said) =
            ((403..=405).contains(&status), why.rsplit(" answered ").next().unwrap_or(why).to_lowercase());
        match self.doubt.is_some() {
            // The first sending may still be under way.
            true if status == 409 => self.doubt_again(why, true),
            true if is_forbidden || OF_REPEATS.iter().any(|word| said.contains(word)) => self.doubt_again(why, false),
            false if is_forbidden => {
                Ok(self.conclude(vec![Verdict::Refused(why.to_owned()); self.open.len()], Some(Alarm::Forbidden))?)
            }
            _ if self.open.len() > 1 && status != 413 && self.outlet.route.find.is_some() && self.resends => {
                self.settled = 0;
                self.look_up(why)?;
                Ok(self.halve()?)
            }
            _ => Ok(self.refuse(why)?),
        }
    }

    /// Asks for another attempt, where one can tell more.
    fn doubt_again(&mut self, why: &str, may_repeat: bool) -> Outcome<()> {
        (self.doubt, self.repeats) = (Some(why.to_owned()), self.repeats + 1);
        self.open.iter_mut().filter(|_| !may_repeat).for_each(|intent| intent.repeatable_until = 0);
        if self.is_repeatable() || self.outlet.route.find.is_some() {
            Err(Failure::Passing(Error::system(why)))
        } else {
            Ok(self.look_up(why)?)
        }
    }

    fn refuse(&mut self, why: &str) -> Result<()> {
        if self.open.len() == 1 { self.conclude(vec![Verdict::Refused(why.to_owned())], None) } else { self.halve() }
    }

    /// Sends a batch again in halves, since one of its records may have spoilt it.
    fn halve(&mut self) -> Result<()> {
        let mut first = self.withdraw()?;
        let second = first.split_off(first.len() / 2);
        for half in [first, second].into_iter().filter(|half| self.resends && !half.is_empty()) {
            self.landed.extend(self.outlet.create(half)?);
        }
        Ok(())
    }

    fn fly(mut self) -> Result<Vec<Landing>> {
        let client = self.outlet.client;
        match client.retry(|| self.attempt()) {
            Err(Failure::Passing(error)) => {
                self.look_up(error.message())?;
                self.conclude(
                    vec![Verdict::Refused(error.message().to_owned()); self.open.len()],
                    Some(Alarm::Failing),
                )?;
            }
            outcome => outcome?,
        }
        Ok(self.landed)
    }
}

impl Outlet<'_> {
    fn intents(&self, drafts: Vec<Draft>) -> Result<Vec<Intent>> {
        let (request, left) = (uuid::Builder::from_random_bytes(id::random_bytes()?).into_uuid().to_string(), now());
        // The API's clock starts later than ours, but a repeat may wait for its turn.
        let life = |(_, expiry): &(_, Duration)| left.saturating_add(expiry.mul_f32(0.9).as_millis() as i64);
        let repeatable_until = self.route.idempotency.as_ref().map_or(0, life);
        let overwrites = self.route.batch.is_some() && self.puts_at_key();
        let keys: Vec<&str> = drafts.iter().filter(|_| overwrites).map(|draft| draft.key.as_str()).collect();
        let unsure = |record| Box::new(Record { content: String::new(), stands_for: None, ..record });
        let mut earlier = self.book.get(&keys)?.into_iter().map(|entry| entry.record.map(unsure));
        let intent = |draft| {
            let (request, earlier) = (request.clone(), earlier.next().flatten());
            Intent { draft, request, left, repeatable_until, reply: None, why: None, earlier }
        };
        Ok(drafts.into_iter().map(intent).collect())
    }

    /// Makes the records of rows that have none, in one request.
    pub fn create(&self, drafts: Vec<Draft>) -> Result<Vec<Landing>> {
        Flight::new(self, self.intents(drafts)?, None).fly()
    }

    /// Finds out what an earlier run's request did for a row, and for the rest of its batch. Its entry then says.
    pub fn recover(&self, key: &str) -> Result<()> {
        let _alone = self.route.batch.as_ref().map(|_| self.recovering.lock());
        let Some(mut intent) = self.book.entry(key)?.intent else { return Ok(()) };
        let doubt = intent.why.clone().unwrap_or_else(|| "an earlier run ended while it was being sent".to_owned());
        // The settings may have been corrected since.
        if let Some(verdict @ Verdict::Made(_)) =
            intent.reply.as_ref().map(|reply| self.judge(reply, &intent.draft)).transpose()?
        {
            return Flight::new(self, vec![intent], Some(doubt)).conclude(vec![verdict], None);
        }
        if self.route.idempotency.is_none() {
            intent.repeatable_until = 0;
        }
        let mut open = Vec::new();
        if self.route.batch.is_some() && intent.repeatable_until > 0 {
            let members = self.book.entry(&batch_name(&intent.request))?.members;
            let entries = self.book.get(&members.iter().map(String::as_str).collect::<Vec<_>>())?;
            let whole = entries.into_iter().map(|entry| entry.intent.filter(|own| own.request == intent.request));
            open = whole.collect::<Option<_>>().unwrap_or_default();
            intent.repeatable_until = 0;
        }
        Flight::new(self, if open.is_empty() { vec![intent] } else { open }, Some(doubt)).fly().map(drop)
    }
}
