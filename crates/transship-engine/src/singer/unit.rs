//! The streams that a step makes of Singer messages, and what each asks of the tap.

use indexmap::IndexMap;
use transship_connectors::Context;
use transship_connectors::singer::tap::{Entry, ReplicationMethod, Segment, Wish};
use transship_core::{Error, Mode, Notice, Result, StreamName, names};
use transship_store::StreamId;
use transship_transform::{Paths, Patterns};

use super::bookmark::{Bookmark, Checkpoint, Standing};
use crate::choose::{self, Chosen};
use crate::settings::cascade::rule_for;
use crate::sources::Sources;
use crate::step::split_names;
use crate::{Step, StreamOptions};

/// A stream as it is written.
pub struct Unit {
    /// Its key in a step's `streams`, and its name in the destination.
    pub rule: String,
    pub name: String,
    pub options: StreamOptions,
    /// The tap's streams that it reads.
    pub inputs: Vec<Entry>,
    /// Its `select`, where that can be applied to the messages themselves.
    pub fields: Option<Paths>,
    /// Whether every run brings all its rows.
    pub is_whole: bool,
    /// `None` until the destination has been asked.
    pub found: Option<Found>,
    pub reached: Checkpoint,
}

/// A stream as the destination has it.
#[derive(Default)]
pub struct Found {
    pub id: StreamId,
    pub own: Option<Bookmark>,
    pub reset: i64,
    pub has_rows: bool,
    /// Whether its next commit replaces rows that were not read by a bookmark.
    pub replaces: bool,
    /// Whether this run has committed rows of no version, which a later ACTIVATE_VERSION may be meant to keep.
    pub has_unversioned: bool,
}

fn paths(entry: &Entry) -> Vec<String> {
    entry.outline().into_keys().collect()
}

fn method(options: &StreamOptions, entry: &Entry) -> Option<ReplicationMethod> {
    let has_key = options.replication_key.is_some() || options.cursor.is_some();
    options.replication_method.or(has_key.then_some(ReplicationMethod::Incremental)).or(entry.method)
}

impl Unit {
    fn new(rule: String, options: &StreamOptions, inputs: Vec<Entry>, may_prune: bool) -> Result<Self> {
        if options.new_files || options.query.is_some() {
            return Err(
                Error::usage("`new_files` and `query` are not for a tap").hint("use `replication_key`, or `sql`")
            );
        }
        let is_full = |entry| method(options, entry) == Some(ReplicationMethod::FullTable);
        let is_partial = |entry| method(options, entry).is_some() && !is_full(entry);
        let replaces = options.mode == Some(Mode::Replace);
        if replaces && inputs.iter().any(is_partial) {
            return Err(Error::usage(format!("the stream {rule:?} is incremental, so it cannot replace"))
                .hint("leave `mode` out: it merges with a key, and appends without one; or set `replication_method: full_table`"));
        }
        let selected = inputs.first().filter(|_| may_prune && !options.select.is_empty());
        let fields = |entry: &Entry| -> Result<Paths> {
            let mut fields = Patterns::parse(&options.select)?.over(&paths(entry));
            let own = options.key.iter().flat_map(|key| split_names(key));
            fields.add_key(&own.chain(entry.key()).filter(|name| paths(entry).contains(name)).collect::<Vec<_>>());
            Ok(fields)
        };
        Ok(Self {
            name: options.rename.as_deref().map_or_else(|| rule.clone(), |name| StreamName::dotted(name).to_string()),
            fields: selected.map(fields).transpose()?,
            is_whole: replaces || inputs.iter().all(is_full),
            options: options.clone(),
            rule,
            inputs,
            found: None,
            reached: Checkpoint::default(),
        })
    }

    /// For a stream that no catalog has. `None` if the step does not move it.
    pub fn unlisted(step: &Step, name: &str) -> Result<Option<Self>> {
        let mut rules: Vec<(&str, &StreamOptions)> =
            step.streams.iter().map(|(rule, own)| (rule.as_str(), own)).collect();
        if rules.iter().all(|(rule, _)| rule.starts_with('!')) {
            rules.insert(0, ("*", &step.options));
        }
        let found = rule_for(name, &rules.iter().map(|(rule, _)| (*rule).to_owned()).collect::<Vec<_>>());
        let options = found.map(|at| rules[at].1).filter(|options| !options.is_computed());
        options.map(|options| Self::new(name.to_owned(), options, vec![Entry::unlisted(name)], true)).transpose()
    }

    /// Those of the catalog's streams, and of SQL.
    pub fn listed(step: &Step, catalog: &[Entry], context: &Context, notices: &mut Vec<Notice>) -> Result<Vec<Self>> {
        let (mut step, mut entries) = (step.clone(), catalog.to_vec());
        if catalog.is_empty() {
            let has_own_sql = step.options.is_computed();
            step.streams.retain(|(_, own)| own.is_computed());
            if step.streams.is_empty() && !has_own_sql {
                return Ok(Vec::new());
            }
            for sql in step.streams.iter().map(|(_, own)| own).chain([&step.options]).flat_map(|own| &own.sql) {
                entries.extend(
                    transship_sql::tables(sql)?
                        .iter()
                        .filter(|parts| parts.len() == 1)
                        .map(|parts| Entry::unlisted(&parts[0])),
                );
            }
        }
        let sources =
            Sources::new(&step, context, Some(Box::new(Segment::listing(entries.iter().map(Entry::stream)))))?;
        let chosen = choose::streams(&step, &sources)?;
        let read = |chosen: &Chosen| -> Vec<String> {
            chosen
                .inputs
                .iter()
                .filter(|(_, input)| input.is_own)
                .map(|(_, input)| input.stream.name.to_string())
                .collect()
        };
        let of_sql: Vec<String> = chosen.iter().filter(|chosen| chosen.options.is_computed()).flat_map(read).collect();
        let unit = |chosen: &Chosen| {
            let inputs: Vec<Entry> = read(chosen)
                .iter()
                .filter_map(|name| entries.iter().find(|entry| entry.name == *name))
                .cloned()
                .collect();
            let may_prune = inputs.iter().all(|entry| !of_sql.contains(&entry.name));
            Self::new(chosen.stream.name.to_string(), chosen.options, inputs, may_prune)
        };
        let units = chosen.iter().map(unit).collect::<Result<Vec<_>>>()?;
        units.iter().try_for_each(|unit| unit.refuse_misspelt(&units, notices)).map(|()| units)
    }

    /// Whether a field that is kept may be the one that `name` was meant to leave out.
    fn may_miss(&self, name: &str, entry: &Entry) -> bool {
        let is_meant = |path: &String| {
            let parts: Vec<&str> = path.split('.').collect();
            let spellings = [path.as_str(), parts[parts.len() - 1], &format!("{}.{path}", entry.name)];
            spellings.iter().any(|spelling| names::is_slip(name, spelling))
                && self.fields.as_ref().is_some_and(|fields| fields.keeps(&parts))
        };
        paths(entry).iter().any(is_meant)
    }

    /// Streams that share an option need not all have the fields that it names.
    fn refuse_misspelt(&self, all: &[Self], notices: &mut Vec<Notice>) -> Result<()> {
        let (options, Some(entry)) = (&self.options, self.inputs.first().filter(|_| !self.options.is_computed()))
        else {
            return Ok(());
        };
        let (own, place) = (entry.outline(), transship_core::Place::source(format!("stream {:?}", self.rule)));
        if own.is_empty() {
            return Ok(());
        }
        let known = |shares: &dyn Fn(&StreamOptions) -> bool| -> IndexMap<String, String> {
            all.iter()
                .filter(|other| shares(&other.options))
                .flat_map(|other| &other.inputs)
                .flat_map(Entry::outline)
                .collect()
        };
        let require = |setting: &str, name: &str, shares: &dyn Fn(&StreamOptions) -> bool| {
            let has = |outline: &IndexMap<String, String>| {
                // An object that lists no fields may have any.
                let is_open = |path: &String| {
                    let within = format!("{path}.");
                    name.starts_with(&within) && !outline.keys().any(|other| other.starts_with(&within))
                };
                outline.keys().any(|path| path.to_lowercase() == name.to_lowercase() || is_open(path))
            };
            if has(&own) || has(&known(shares)) {
                return Ok(());
            }
            Err(names::missing(setting, name, &own.keys().collect::<Vec<_>>()).at(place.clone()))
        };
        for (name, is_left_out) in self.fields.iter().flat_map(Paths::plain_names) {
            match require("`select`", name, &|other| other.select == options.select) {
                // One list serves many taps, and an API may drop a field.
                Err(_) if is_left_out && !self.may_miss(name, entry) => notices.push(
                    Notice::warning(format!("`select` leaves out {name:?}, which the catalog lacks")).about(&self.name),
                ),
                found => found
                    .map_err(|error| error.hint("a pattern that leaves out, such as `!/^name$/`, need not match"))?,
            }
        }
        options
            .columns
            .keys()
            .try_for_each(|name| require("`columns`", name, &|other| other.columns.contains_key(name)))?;
        options
            .replication_key
            .iter()
            .chain(&options.cursor)
            .try_for_each(|name| require("`replication_key`", name, &|_| false))
    }

    pub fn wishes(&self) -> impl Iterator<Item = (String, Wish)> {
        self.inputs.iter().map(|entry| {
            let key = self.options.replication_key.as_ref().or(self.options.cursor.as_ref());
            let spelt = |key: &String| {
                names::line_up(&[key], &paths(entry))[0].map_or_else(|| key.clone(), |at| paths(entry).swap_remove(at))
            };
            let method = if self.is_whole && self.options.mode == Some(Mode::Replace) {
                Some(ReplicationMethod::FullTable)
            } else {
                method(&self.options, entry)
            };
            (entry.name.clone(), Wish { method, replication_key: key.map(spelt), fields: self.fields.clone() })
        })
    }

    /// What its entries in a state go by.
    pub fn ids(&self) -> Vec<String> {
        self.inputs.iter().flat_map(|entry| entry.ids.clone()).collect()
    }

    pub fn own(&self) -> Option<&Bookmark> {
        self.found.as_ref()?.own.as_ref()
    }

    pub fn standing(&self) -> Standing {
        (
            self.name.clone(),
            self.own().map_or(0, |own| own.checkpoint.number),
            self.found.as_ref().map_or(0, |found| found.reset),
        )
    }
}
