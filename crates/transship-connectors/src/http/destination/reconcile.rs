//! Compares rows with their records: in the ledger, and in the API itself where a stream has `read` or `find`.

use chrono::DateTime;
use transship_core::{Commit, Fate, Finding, Observer, Result, names, parallel};
use transship_transform::fingerprint;

use super::Api;
use super::book::{Draft, Entry, Record};
use super::find::Search;
use super::request::values_of;
use super::route::Form;
use super::staging::key_text;
use super::stream::{Planned, Stream};
use crate::http::json::{Json, plain};

const GONE: &str = "it was loaded, and the API no longer has it";

pub fn all(api: &Api, commits: &[Commit], owner: &str, forgets: bool, observer: &dyn Observer) -> Result<Vec<bool>> {
    let account = api.account(owner)?;
    if forgets {
        account.refuse_guess()?;
    }
    let one = |stream: &Stream| {
        stream.reconcile(owner, forgets, observer).map_err(|error| error.at(stream.outlet.route.place()))
    };
    api.streams(&account, commits)?.iter().map(one).collect()
}

/// Whether a value came back as it was sent, but for how numbers, moments, line ends and nothing are written.
fn is_same(ours: &str, theirs: &str) -> bool {
    let text = |json: &str| key_text(&[json]).unwrap_or_default().replace("\r\n", "\n");
    let (ours, theirs) = (text(ours), text(theirs));
    let moment = |text: &str| DateTime::parse_from_rfc3339(text).ok();
    ours == theirs || moment(&ours).is_some_and(|ours| Some(ours) == moment(&theirs))
}

/// The names of the values that both have, and that differ. Other shapes than were sent are the API's own.
fn differences(ours: &str, theirs: &str, path: &str, found: &mut Vec<String>) {
    let within = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    match (Json::parse(ours), Json::parse(theirs)) {
        (Ok(Json::Object(_, ours)), Ok(theirs @ Json::Object(..))) => {
            for (name, value) in &ours {
                match theirs.member(name) {
                    Some(other) => differences(value.get(), other, &within(name), found),
                    // A record is often sent in an envelope, and listed without.
                    None if ours.len() == 1 && path.is_empty() => differences(value.get(), theirs.text(), name, found),
                    None => {}
                }
            }
        }
        (Ok(Json::Array(_, ours)), Ok(Json::Array(_, theirs))) => {
            let plain_values = |all: &[&serde_json::value::RawValue]| {
                let all = all.iter().map(|own| (!own.get().starts_with(['{', '['])).then(|| plain(own.get())));
                all.collect::<Option<std::collections::BTreeSet<_>>>()
            };
            found.extend(
                plain_values(&ours)
                    .zip(plain_values(&theirs))
                    .filter(|(ours, theirs)| ours != theirs)
                    .map(|_| path.to_owned()),
            );
        }
        // In the place of a null the API may have a default.
        (Ok(Json::Other(ours)), Ok(Json::Other(theirs))) if ours != "null" && !is_same(ours, theirs) => {
            found.push(path.to_owned())
        }
        _ => {}
    }
}

impl Stream<'_> {
    /// `find` comes first, since only it can show a second record.
    fn ways_to_ask(&self) -> impl Iterator<Item = &Form> {
        self.outlet.route.find.iter().chain(&self.outlet.route.read)
    }

    fn reconcile(&self, owner: &str, forgets: bool, observer: &dyn Observer) -> Result<bool> {
        let mut seen: Vec<u64> = Vec::new();
        let short = |key: &str| fingerprint::of_text(key.as_bytes()) as u64;
        let see = |key: &str, row: &str, id: Option<&String>, fate| {
            observer.see(Finding { stream: &self.name, key, row, id: id.map(|id| plain(id)).as_deref(), fate })
        };
        for rows in self.rows() {
            let mut planned = self.plan(rows?)?;
            planned.retain(|row| !matches!(row.draft, Err(Fate::Unchanged)));
            seen.extend(planned.iter().map(|row| short(&row.key)));
            let threads = if self.ways_to_ask().next().is_some() { self.outlet.client.concurrency } else { 1 };
            let fates = parallel::map(&planned, threads, |row| observer.may_go_on().and_then(|()| self.examine(row)))?;
            for (Planned { key, row, entry, .. }, (fate, twins)) in planned.iter().zip(fates) {
                if forgets && fate == Fate::Refused(GONE.to_owned()) {
                    self.outlet.book.put(&[(key, Entry::default())])?;
                }
                see(key, &row.text, entry.record.as_ref().and_then(|record| record.id.as_ref()), fate)?;
                twins.iter().try_for_each(|id| {
                    see(key, "", id.as_ref(), Fate::Extra("the API has a second record of this row".to_owned()))
                })?;
            }
        }
        seen.sort_unstable();
        self.outlet.book.each(|key, entry| match entry.record {
            Some(record) if record.origin.owner == owner && seen.binary_search(&short(key)).is_err() => see(
                key,
                "",
                record.id.as_ref(),
                Fate::Extra("it was loaded, and the source no longer has it".to_owned()),
            ),
            _ => Ok(()),
        })?;
        Ok(self.ways_to_ask().next().is_some())
    }

    /// Also gives the ids of further records that answer to the row's key.
    fn examine(&self, planned @ Planned { entry, draft, row, .. }: &Planned) -> Result<(Fate, Vec<Option<String>>)> {
        let refusal = entry.refusal.as_ref().map(|refusal| refusal.why.clone());
        let fate = match (draft, &entry.record, &entry.intent) {
            (Err(fate), ..) if self.is_repeat(row.spot) => fate.clone(),
            (_, _, Some(intent)) => {
                Fate::InDoubt(intent.why.clone().unwrap_or_else(|| "a run ended while it was being sent".to_owned()))
            }
            _ if self.is_mended(planned) => Fate::Unchanged,
            (Err(Fate::Waiting(why)), Some(_), _) => Fate::Differs(why.clone()),
            (Err(fate), ..) => fate.clone(),
            (Ok(_), None, _) => Fate::Refused(refusal.unwrap_or_else(|| "it has not been sent".to_owned())),
            (Ok(draft), Some(record), _) if record.holds(draft) => return self.read_back(draft, record),
            (Ok(_), Some(_), _) => {
                Fate::Differs(refusal.unwrap_or_else(|| "it has changed since it was loaded".to_owned()))
            }
        };
        Ok((fate, Vec::new()))
    }

    fn read_back(&self, draft: &Draft, record: &Record) -> Result<(Fate, Vec<Option<String>>)> {
        let (outlet, mut twins, mut differing) = (&self.outlet, Vec::new(), Vec::new());
        let values = record.with_id(values_of(&draft.row, outlet.route.kept())?);
        for form in self.ways_to_ask() {
            let mut found = match outlet.search(form, &values)? {
                Search::Found(found) => found,
                Search::Absent => {
                    return Ok((Fate::Refused(GONE.to_owned()), twins));
                }
                Search::Unclear(why) => return Ok((Fate::Differs(format!("it could not be checked: {why}")), twins)),
            };
            let id = record.id.as_deref().map(plain).filter(|_| !outlet.route.keeps_key);
            let is_own =
                |theirs: &Option<String>| id.is_none() || theirs.is_none() || theirs.as_deref().map(plain) == id;
            let Some(own) = found.iter().position(|found| is_own(&found.id)).map(|at| found.remove(at)) else {
                return Ok((Fate::Differs("the API has it under another id than it was given".to_owned()), twins));
            };
            twins.extend(found.into_iter().map(|twin| twin.id));
            differences(&outlet.sent(draft)?, &own.json, "", &mut differing);
        }
        differing.retain(|name| outlet.unless_id(name.rsplit('.').next().unwrap_or(name)).is_some());
        differing.sort();
        differing.dedup();
        let fate = if differing.is_empty() {
            Fate::Unchanged
        } else {
            Fate::Differs(format!("the API has other values in {}", names::listed(&differing)))
        };
        Ok((fate, twins))
    }
}
