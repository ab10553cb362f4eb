//! A staged stream: its rows' keys, and each row as it is to be sent.

use std::collections::HashMap;
use std::sync::Arc;

use transship_core::sorter::{Sorter, part};
use transship_core::{Commit, Error, Fate, Load, Mode, Ref, Result, names};
use transship_transform::{Ordinal, fingerprint, rank};

use super::Api;
use super::account::Account;
use super::book::{Draft, Entry, Origin};
use super::link::{Link, Parents};
use super::outlet::Outlet;
use super::request::{column_of, object, parse, value_of};
use super::staging::{Pages, Spot, key_text};
use crate::http::json::{Json, plain};

/// The hash of a key, the rank of a cursor, a spot, and the hash of a row.
const RECORD_BYTES: usize = 16 + 16 + 8 + 16;

const WAITS: &str = "it waits for";

pub struct Stream<'a> {
    /// As the step calls it.
    pub name: String,
    /// Its place among the connection's streams.
    pub listed_at: Option<usize>,
    pub load: &'a Load,
    pub rows: u64,
    pub outlet: Outlet<'a>,
    pub links: Vec<Link>,
    /// For each link, how many rows name no parent.
    pub unlinked: Vec<u64>,
    pub pages: Arc<Pages>,
    repeats: HashMap<Spot, Repeat>,
}

/// A row that has the key of another.
#[derive(Clone, Copy)]
enum Repeat {
    /// That other stands for it.
    Outdone,
    Clash,
    /// With no key, equal rows are counted.
    Nth(usize),
}

#[derive(Clone)]
pub struct Row {
    pub spot: Spot,
    pub text: String,
    /// A bit for each link whose parent may be missing for now, since the two refer to each other.
    pub may_lack: u64,
}

/// A row, with what is known of it.
pub struct Planned {
    pub row: Row,
    pub key: String,
    pub entry: Entry,
    /// Or else why it is not sent.
    pub draft: Result<Draft, Fate>,
    /// Whether the draft lacks a parent.
    pub is_partial: bool,
    /// Whether an earlier run failed on it.
    pub was_tried: bool,
}

fn hash(json: &str) -> u128 {
    fingerprint::of_document(json.as_bytes()).unwrap_or(0)
}

pub fn digest(json: &str) -> String {
    format!("{:032x}", hash(json))
}

fn columns_text(row: &Json, columns: &[String]) -> Option<String> {
    key_text(&columns.iter().map(|column| value_of(row, column)).collect::<Vec<_>>())
}

impl Api {
    /// Refuses all that is wrong with the settings, before any row is sent.
    pub(super) fn streams<'a>(&'a self, account: &Account, commits: &'a [Commit]) -> Result<Vec<Stream<'a>>> {
        for Commit { load, .. } in commits.iter().filter(|commit| commit.rows() > 0) {
            let route = self.route(&load.target.name.to_string())?;
            account.fix_key(&route.name, &load.key).map_err(|error| error.at(route.place()))?;
        }
        let one = |commit: &'a Commit| {
            let route = self.route(&commit.load.target.name.to_string())?;
            self.stream(account, commit).map_err(|error| error.at(route.place()))
        };
        let mut streams = commits.iter().map(one).collect::<Result<Vec<_>>>()?;
        let links: Vec<&Link> = streams.iter().flat_map(|stream| &stream.links).collect();
        let of = |stream: &Stream| {
            let own = links.iter().filter(|link| link.parent == stream.outlet.route.name);
            (own.clone().any(|link| link.translates), own.filter_map(|link| link.index.clone()).collect::<Vec<_>>())
        };
        let wanted: Vec<_> = streams.iter().map(of).collect();
        for (stream, (needs_id, indexes)) in streams.iter_mut().zip(wanted) {
            stream.outlet.needs_id |= needs_id;
            stream
                .survey(Sorter::new((self.context.spools)()), &indexes)
                .map_err(|error| error.at(stream.outlet.route.place()))?;
        }
        Ok(streams)
    }

    fn stream<'a>(&'a self, account: &Account, commit @ Commit { load, .. }: &'a Commit) -> Result<Stream<'a>> {
        let (name, columns) = (load.target.name.to_string(), names::of(load.schema.fields()));
        let outlet =
            Outlet { columns: columns.iter().map(|name| (*name).to_owned()).collect(), ..self.outlet(account, &name)? };
        let (route, mut used, mut links) = (outlet.route, Vec::new(), Vec::new());
        let sends = commit.rows() > 0 && !load.removes;
        for name in route.sent().chain(route.shared()).chain(route.kept()).filter(|_| sends) {
            let missing = || {
                names::missing("a request", name, &columns)
                    .hint("braces that are to be sent need a space after the first")
            };
            used.push(column_of(name, &columns).ok_or_else(missing)?.0);
        }
        for reference in load.refs.iter().filter(|_| sends) {
            let Some(own) = names::line_up(&reference.columns, &columns).into_iter().collect::<Option<Vec<_>>>() else {
                continue;
            };
            let own: Vec<String> = own.into_iter().map(|at| columns[at].to_owned()).collect();
            let is_sent = route.sends_rows() || own.iter().any(|column| used.contains(&column.as_str()));
            links.extend(self.link(account, reference, own, is_sent)?);
        }
        if links.len() > u64::BITS as usize {
            return Err(Error::usage("a stream that goes to an API can have at most 64 `refs`"));
        }
        let (unlinked, pages) = (vec![0; links.len()], self.pages(load)?);
        Ok(Stream {
            name,
            listed_at: self.routes.get_index_of(&route.name),
            load,
            rows: commit.rows(),
            outlet,
            links,
            unlinked,
            pages,
            repeats: HashMap::new(),
        })
    }

    fn link(&self, account: &Account, reference: &Ref, columns: Vec<String>, is_sent: bool) -> Result<Option<Link>> {
        let (name, column) = (reference.parent.to_string(), columns.join(", "));
        let wrong = |why: &str| Error::usage(format!("{column} refers to {name}, {why}"));
        let parent = match self.route(&name).ok().filter(|_| !self.connection.streams.is_empty()) {
            Some(parent) => parent,
            None if !is_sent => return Ok(None),
            None => {
                return Err(wrong("which this API is not sent, so its values would be the source's ids")
                    .hint(format!("load {name} too, or leave the column out"))
                    .hint(format!("if the values are right as they are, set `refs: {{{column}: none}}`")));
            }
        };
        let translates = is_sent && columns.len() == 1;
        if translates && !parent.has_ids() {
            return Err(wrong("whose new ids are not known")
                .hint("say where a reply has them, as in `new_id: $.id`; or set `keeps_key: true` there if the API keeps the keys"));
        }
        let (key, theirs) = (account.keys()?.remove(&parent.name), &reference.parent_columns);
        if key.as_ref().is_some_and(Vec::is_empty) && theirs.is_empty() {
            return Err(wrong("which has no key").hint(format!("give {name} a `key`")));
        }
        let is_key = theirs.is_empty() || key.is_some_and(|key| key.join(",").eq_ignore_ascii_case(&theirs.join(",")));
        let index =
            (!is_key).then(|| account.index(&parent.name, theirs).map(|index| (theirs.clone(), index))).transpose()?;
        Ok(Some(Link { columns, parent: parent.name.clone(), book: account.book(&parent.name)?, index, translates }))
    }
}

impl Stream<'_> {
    /// `None` if a part of it is null.
    pub fn key(&self, spot: Spot, row: &Json) -> Option<String> {
        match (&self.load.key[..], self.repeats.get(&spot)) {
            ([], Some(Repeat::Nth(number))) => Some(format!("{}-{number}", digest(row.text()))),
            ([], _) => Some(digest(row.text())),
            (columns, _) => columns_text(row, columns),
        }
    }

    /// Finds the keys that repeat, and fills the indexes by which other streams refer to this one.
    fn survey(
        &mut self,
        mut sorter: Sorter<RECORD_BYTES>,
        indexes: &[(Vec<String>, Arc<dyn transship_core::Table>)],
    ) -> Result<()> {
        for (columns, _) in indexes.iter().filter(|_| self.rows > 0) {
            names::require("another stream's `refs`", columns, &self.outlet.columns)?;
        }
        let pages = self.pages.clone();
        for page in pages.read() {
            let (page, mut indexed) = (page?, vec![Vec::new(); indexes.len()]);
            for (spot, text) in &page {
                let row = parse(text)?;
                let Some(key) = self.key(*spot, &row) else { continue };
                let cursor = self
                    .load
                    .cursor
                    .as_ref()
                    .and_then(|column| Ordinal::parse(plain(value_of(&row, column)).as_bytes()));
                let [key_hash, row_hash] = [fingerprint::of_text(key.as_bytes()), hash(text)].map(u128::to_be_bytes);
                sorter.push(&[&key_hash, &rank(cursor), &spot.0.to_be_bytes(), &spot.1.to_be_bytes(), &row_hash])?;
                for (count, link) in self.unlinked.iter_mut().zip(&self.links) {
                    *count += u64::from(link.values(&row).is_empty());
                }
                for (entries, (columns, _)) in indexed.iter_mut().zip(indexes) {
                    entries.extend(columns_text(&row, columns).map(|value| (value, key.clone())));
                }
            }
            for (entries, (_, index)) in indexed.iter().zip(indexes) {
                index.put(
                    &entries.iter().map(|(value, key)| (value.as_str(), Some(key.as_bytes()))).collect::<Vec<_>>(),
                )?;
            }
        }
        sorter.groups(16, |group| {
            let merges = self.load.is(Mode::Merge) && !self.load.key.is_empty();
            let winner = if merges { group.len() - 1 } else { 0 };
            for (at, record) in group.iter().enumerate().filter(|(at, _)| *at != winner) {
                let repeat = match () {
                    () if self.load.key.is_empty() => Repeat::Nth(at + 1),
                    () if merges || record[40..] == group[winner][40..] => Repeat::Outdone,
                    () => Repeat::Clash,
                };
                self.repeats.insert([32, 36].map(|start| u32::from_be_bytes(part(record, start))).into(), repeat);
            }
            Ok(())
        })
    }

    /// Whether a mended form of the row was loaded in its place.
    pub fn is_mended(&self, Planned { entry, row, .. }: &Planned) -> bool {
        let record = entry.record.as_ref().filter(|record| record.stands_for.is_some() && !self.is_repeat(row.spot));
        record.is_some_and(|record| record.mends(&digest(&row.text)))
    }

    /// Whether another row with the same key is sent in its place.
    pub fn is_repeat(&self, spot: Spot) -> bool {
        matches!(self.repeats.get(&spot), Some(Repeat::Outdone | Repeat::Clash))
    }

    pub fn rows(&self) -> impl Iterator<Item = Result<Vec<Row>>> {
        self.pages
            .read()
            .map(|page| Ok(page?.into_iter().map(|(spot, text)| Row { spot, text, may_lack: 0 }).collect()))
    }

    /// Looks rows up in the ledger, and their parents too.
    pub fn plan(&self, rows: Vec<Row>) -> Result<Vec<Planned>> {
        let parsed = rows.iter().map(|row| parse(&row.text)).collect::<Result<Vec<_>>>()?;
        let keys: Vec<Option<String>> = rows.iter().zip(&parsed).map(|(row, json)| self.key(row.spot, json)).collect();
        let entries =
            self.outlet.book.get(&keys.iter().map(|key| key.as_deref().unwrap_or("\0")).collect::<Vec<_>>())?;
        let named = |link: &Link| link.parents(parsed.iter().flat_map(|row| link.values(row)).collect());
        let parents = self.links.iter().map(named).collect::<Result<Vec<_>>>()?;
        let mut drafts = Vec::new();
        for ((row, json), key) in rows.iter().zip(&parsed).zip(&keys) {
            drafts.push(match (key, self.repeats.get(&row.spot)) {
                (None, _) => Err(Fate::Refused(format!("its key ({}) has no value", self.load.key.join(", ")))),
                (_, Some(Repeat::Outdone)) => Err(Fate::Unchanged),
                (_, Some(Repeat::Clash)) => {
                    Err(Fate::Refused("an earlier row has the same key, with other values".to_owned()))
                }
                _ if self.load.removes => Err(Fate::Unchanged),
                (Some(key), _) => self.draft(key, json, row.may_lack, &parents)?,
            });
        }
        let planned = rows.into_iter().zip(keys).zip(entries).zip(drafts).map(|(((row, key), entry), draft)| Planned {
            row,
            key: key.unwrap_or_default(),
            was_tried: entry.refusal.as_ref().is_some_and(|refusal| !refusal.why.starts_with(WAITS)),
            entry,
            is_partial: matches!(draft, Ok((_, true))),
            draft: draft.map(|(draft, _)| draft),
        });
        Ok(planned.collect())
    }

    /// Also says whether it lacks a parent.
    fn draft(&self, key: &str, json: &Json, may_lack: u64, parents: &[Parents]) -> Result<Result<(Draft, bool), Fate>> {
        let mut origin =
            Origin { owner: self.load.target.owner.clone(), depth: 0, parents: Vec::new(), unlinked: None };
        let (mut translated, mut is_partial) = (HashMap::new(), false);
        for (at, (link, parents)) in self.links.iter().zip(parents).enumerate() {
            for value in link.values(json) {
                let Link { parent, .. } = link;
                match parents.get(&value) {
                    Some((_, record)) if link.translates && record.id.is_none() => {
                        return Ok(Err(Fate::Refused(format!(
                            "the API gave no id for {parent} {value}, which it refers to"
                        ))));
                    }
                    Some((key, record)) => {
                        origin.depth = origin.depth.max(record.origin.depth + 1);
                        origin.parents.push((parent.clone(), key.clone()));
                    }
                    None if may_lack & (1 << at) != 0 => is_partial = true,
                    None => {
                        return Ok(Err(Fate::Waiting(format!("{WAITS} {parent} {value}, which is not loaded"))));
                    }
                }
            }
            let column = link.columns[0].as_str();
            translated.extend(link.translates.then(|| (column, Link::translated(value_of(json, column), parents))));
        }
        let member = |name| Some((name, translated.get(name).map(String::as_str).or(json.member(name))?));
        let row = if translated.is_empty() {
            json.text().to_owned()
        } else {
            object(json.keys().into_iter().filter_map(member))
        };
        origin.unlinked = is_partial.then(|| row.clone());
        let values = self.outlet.sent_values(&row)?;
        // The body has the values that it names, and what is left of them says where it goes.
        let in_body: Vec<&str> =
            super::route::names_in(self.outlet.route.create.call.body.iter().flat_map(|body| body.texts())).collect();
        let others =
            values.iter().filter(|(name, _)| !in_body.contains(&name.as_str()) && !self.outlet.route.sends_rows());
        let others = object(others.map(|(name, value)| (name.as_str(), value.as_str())));
        let content = digest(&format!("[{},{others}]", self.outlet.record_body(&row, &values)?));
        Ok(Ok((
            Draft { key: key.to_owned(), row, content, source: digest(json.text()), stands_for: None, origin },
            is_partial,
        )))
    }
}
