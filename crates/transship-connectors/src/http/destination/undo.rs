//! Removes the records that one step made, so that none that stays is left without its parent.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use transship_core::{Blob, Error, Fate, Finding, Observer, Result, Spool, names, parallel};
use transship_transform::fingerprint;

use super::Api;
use super::book::{Book, Entry, Record, decode, encode};
use super::change::Removal;
use super::outlet::Outlet;
use crate::http::json::plain;

const PAGE_ROWS: usize = 1000;

/// A stream's place among the outlets, a key, and its record.
type Doomed = (usize, String, Record);

struct Undo<'a> {
    outlets: Vec<Outlet<'a>>,
    owner: &'a str,
    believes_404: bool,
    observer: &'a dyn Observer,
    spool: Arc<dyn Spool>,
    /// The hashes of the records that one which stays refers to.
    held: Mutex<HashSet<u64>>,
}

fn name(stream: &str, key: &str) -> u64 {
    fingerprint::of_text(format!("{stream:?} {key}").as_bytes()) as u64
}

pub fn all(api: &Api, owner: &str, believes_404: bool, observer: &dyn Observer) -> Result<()> {
    api.client.prepare()?;
    let account = api.account(owner)?;
    account.refuse_guess()?;
    let (mut books, mut outlets, mut held, mut lacking) = (HashMap::new(), Vec::new(), HashSet::new(), Vec::new());
    for stream in account.keys()?.into_keys().collect::<std::collections::BTreeSet<_>>() {
        let (book, mut has_own) = (account.book(&stream)?, false);
        book.each(|_, Entry { record, intent, .. }| {
            let origin = record.map(|record| record.origin).or(intent.map(|intent| intent.draft.origin));
            has_own |= origin.as_ref().is_some_and(|origin| origin.owner == owner);
            let parents = origin.filter(|origin| origin.owner != owner).into_iter().flat_map(|origin| origin.parents);
            held.extend(parents.map(|(stream, key)| name(&stream, &key)));
            Ok(())
        })?;
        match has_own.then(|| api.outlet(&account, &stream)).transpose()? {
            Some(outlet) if outlet.route.undo.is_none() && !outlet.route.goes_with_parent => {
                lacking.push(stream.clone())
            }
            outlet => outlets.extend(outlet),
        }
        books.insert(stream, book);
    }
    if !lacking.is_empty() {
        return Err(Error::usage(format!("the API's streams do not say how to undo {}", names::listed(&lacking)))
            .hint("add `undo: {delete: \"PATH/{new_id}\"}`, or `undo: {with_parent: true}` if removing a parent removes them"));
    }
    // An incremental step must read everything again.
    account.keep_positions(owner, &HashMap::new())?;
    let undo = Undo { outlets, owner, believes_404, observer, spool: (api.context.spools)(), held: held.into() };
    let outcome = undo.remove_all(api.client.concurrency).and_then(|()| undo.forget_dependents(&books));
    undo.outlets.iter().try_for_each(|outlet| outlet.book.0.sync()).and(outcome)
}

impl Undo<'_> {
    fn tell(&self, outlet: &Outlet, key: &str, record: Option<&Record>, fate: Fate) -> Result<()> {
        let id = record.and_then(|record| record.id.as_deref()).map(plain);
        self.observer.see(Finding { stream: &outlet.route.name, key, row: "", id: id.as_deref(), fate })
    }

    fn hold(&self, parents: &[(String, String)]) {
        self.held.lock().extend(parents.iter().map(|(stream, key)| name(stream, key)));
    }

    /// The step's records by their depth, in pages. What was in doubt is settled first, and rings are opened.
    fn gather(&self) -> Result<BTreeMap<u32, Vec<Blob>>> {
        let (mut pages, mut page) = (BTreeMap::<u32, Vec<Blob>>::new(), Vec::<Doomed>::new());
        let mut turn = |page: &mut Vec<Doomed>| -> Result<()> {
            page.sort_by_key(|(.., record)| record.origin.depth);
            for level in std::mem::take(page).chunk_by(|a, b| a.2.origin.depth == b.2.origin.depth) {
                pages.entry(level[0].2.origin.depth).or_default().push(self.spool.put(encode(&level)?)?);
            }
            Ok(())
        };
        for (at, outlet) in self.outlets.iter().enumerate().filter(|(_, outlet)| !outlet.route.goes_with_parent) {
            outlet.book.each(|key, mut entry| {
                if entry.intent.as_ref().is_some_and(|intent| intent.draft.origin.owner == self.owner) {
                    entry = outlet.recover(key).and_then(|()| outlet.book.entry(key))?;
                }
                if let Some(intent) = entry.intent.as_ref().filter(|intent| intent.draft.origin.owner == self.owner) {
                    self.hold(&intent.draft.origin.parents);
                    self.tell(outlet, key, None, Fate::InDoubt(intent.why.clone().unwrap_or_default()))?;
                }
                if let Some(record) = entry.record.as_ref().filter(|own| own.origin.unlinked.is_some())
                    && record.origin.owner == self.owner
                    && !self.held.lock().contains(&name(&outlet.route.name, key))
                {
                    entry = outlet.unlink(key, record).and_then(|()| outlet.book.entry(key))?;
                }
                page.extend(
                    entry
                        .record
                        .filter(|record| record.origin.owner == self.owner)
                        .map(|record| (at, key.to_owned(), record)),
                );
                if page.len() < PAGE_ROWS { Ok(()) } else { turn(&mut page) }
            })?;
        }
        turn(&mut page).map(|()| pages)
    }

    fn remove_all(&self, threads: usize) -> Result<()> {
        // A 404 means that a record is gone, once its stream's path is known to work.
        let mut works = vec![self.believes_404; self.outlets.len()];
        for blob in self.gather()?.into_values().rev().flatten() {
            let page: Vec<Doomed> = decode(Some(&self.spool.get(blob)?))?;
            let removals =
                parallel::map(&page, threads, |(at, key, record)| self.remove(&self.outlets[*at], key, record))?;
            page.iter().zip(&removals).for_each(|((at, ..), removal)| works[*at] |= matches!(removal, Removal::Done));
            for ((at, key, record), removal) in page.iter().zip(removals) {
                let outlet = &self.outlets[*at];
                let why = match removal {
                    Removal::Done => None,
                    Removal::NotFound(_) if works[*at] => outlet.book.put(&[(key, Entry::default())]).map(|()| None)?,
                    Removal::NotFound(why) => {
                        Some(format!("{why}; check the path of `undo`, or add `--gone` if the record really is gone"))
                    }
                    Removal::Stays(why) => Some(why),
                };
                why.iter().for_each(|_| self.hold(&record.origin.parents));
                self.tell(outlet, key, Some(record), why.map_or(Fate::Removed, Fate::Refused))?;
            }
        }
        Ok(())
    }

    fn remove(&self, outlet: &Outlet, key: &str, record: &Record) -> Result<Removal> {
        self.observer.may_go_on()?;
        if self.held.lock().contains(&name(&outlet.route.name, key)) {
            return Ok(Removal::Stays(
                "a record that stays refers to it; if another step made that, undo that step first".to_owned(),
            ));
        }
        outlet.remove(key, record)
    }

    /// Forgets the records that went with their parents, and then those that went with these.
    fn forget_dependents(&self, books: &HashMap<String, Book>) -> Result<()> {
        let is_gone = |(stream, key): &(String, String)| {
            books.get(stream).map_or(Ok(true), |book| Ok(book.entry(key)?.record.is_none()))
        };
        let dependents = || self.outlets.iter().filter(|outlet| outlet.route.goes_with_parent);
        let (mut has_forgotten, mut is_last) = (true, false);
        while !is_last {
            is_last = !std::mem::take(&mut has_forgotten);
            for outlet in dependents() {
                outlet.book.each(|key, Entry { record, intent, .. }| {
                    let origin = record
                        .as_ref()
                        .map(|record| &record.origin)
                        .or(intent.as_ref().map(|intent| &intent.draft.origin));
                    let Some(origin) = origin.filter(|origin| origin.owner == self.owner) else { return Ok(()) };
                    if origin.parents.iter().map(is_gone).collect::<Result<Vec<bool>>>()?.contains(&true) {
                        has_forgotten = true;
                        outlet.book.put(&[(key, Entry::default())])?;
                        self.tell(outlet, key, record.as_ref(), Fate::Removed)?;
                    } else if is_last {
                        self.tell(
                            outlet,
                            key,
                            record.as_ref(),
                            Fate::Refused("it goes only with a parent, and none of its parents has gone".to_owned()),
                        )?;
                    }
                    Ok(())
                })?;
            }
        }
        Ok(())
    }
}
