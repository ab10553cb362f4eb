//! Reads a stream ahead of its move, to find the values that repeat and those that name no parent.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use transship_core::sorter::{Sorter, part};
use transship_core::{Error, Mode, Ref, Result, Wishes, names, tag};

use super::{Check, Suspects, places, stored_keys};
use crate::choose::Chosen;
use crate::cursor;
use crate::feed::{Feed, Shared};
use crate::protect::Guard;
use crate::sources::{Delivered, Sources};

const MOST_SUSPECTS: usize = 1_000_000;
/// Stands in the place of a split for a value that is known from elsewhere. It sorts first.
const ELSEWHERE: u32 = 0;

/// A value's hash, the number of its split counted from 1, its row's number there, and its row's cursor.
type Record = [u8; 16 + 4 + 8 + 16];
type Values = Mutex<Sorter<{ size_of::<Record>() }>>;

fn split_of(record: &Record) -> u32 {
    u32::from_be_bytes(part(record, 16))
}

pub struct Survey<'a> {
    pub sources: &'a Sources<'a>,
    /// The step's streams, each with what it does to the destination's rows.
    pub moved: Vec<(&'a Chosen<'a>, Option<Mode>)>,
    pub destination: &'a Delivered,
    pub shared: &'a Shared<'a>,
}

impl<'a> Survey<'a> {
    /// Whether the destination may be unable to tell which row of a key wins its merge.
    fn may_need_latest(chosen @ Chosen { options, .. }: &Chosen) -> bool {
        let may_hide_cursor = options.cursor.as_ref().is_some_and(|name| {
            !options.select.is_empty()
                || options.hides_cursor()
                || cursor::parts(name).len() > 1
                || options.columns.values().any(|rule| rule.0.format.is_some())
        });
        let renews = options.portion.as_ref().is_some_and(|portion| portion.renews);
        let is_hidden = chosen.child.is_some() || renews || (may_hide_cursor && options.sql.is_none());
        is_hidden && chosen.mode() == Some(Mode::Merge) && !chosen.has_unique_key()
    }

    pub fn is_needed(chosen: &Chosen) -> bool {
        Self::may_need_latest(chosen) || chosen.options.checks.iter().any(|check| Check::parse(check).needs_survey())
    }

    /// Gives the feed its suspects. `above` are the streams whose own surveys wait for this one.
    pub fn run(&self, feed: &mut Feed<'a>, mode: Option<Mode>, above: &[String]) -> Result<()> {
        let Chosen { stream, options, .. } = feed.chosen.clone();
        let checks: Vec<Check> = options.checks.iter().map(Check::parse).filter(Check::needs_survey).collect();
        let shows_cursor =
            feed.chosen.child.is_none() && feed.checked().is_ok_and(|shaper| shaper.cursor_column().is_some());
        let needs_latest = Self::may_need_latest(&feed.chosen) && !shows_cursor;
        if checks.is_empty() && !needs_latest {
            return Ok(());
        }
        feed.settle(0)?;
        let schema = feed.checked()?.schema;
        if schema.fields().is_empty() {
            return Ok(());
        }
        let key = || options.key_of(&stream, |name| schema.index_of(name).is_ok());
        // Orphans go first, so that none of them counts as the first of its kind.
        for columns in
            checks.iter().filter_map(|check| if let Check::NoOrphans(columns) = check { Some(columns) } else { None })
        {
            let mut refs = options.refs_of(&stream);
            refs.retain(|found| {
                columns.is_empty() || names::line_up(&found.columns, columns).iter().any(Option::is_some)
            });
            if refs.is_empty() && !(self.shared.is_one_of_many && columns.is_empty()) {
                return Err(
                    Error::usage("`no_orphans` has no `refs` to check").hint("add them, like `refs: {job_id: jobs}`")
                );
            }
            for found in refs {
                let suspects = self.orphans(feed, &found, above)?;
                feed.suspects.push(Arc::new(suspects));
            }
        }
        for columns in
            checks.iter().filter_map(|check| if let Check::Unique(columns) = check { Some(columns) } else { None })
        {
            let suspects = self.repeats(feed, if columns.is_empty() { key() } else { columns.clone() }, mode)?;
            feed.suspects.push(Arc::new(suspects));
        }
        if needs_latest {
            let suspects = self.latest(feed, key())?;
            feed.suspects.push(Arc::new(suspects));
        }
        Ok(())
    }

    fn values(&self) -> Values {
        Mutex::new(Sorter::new((self.sources.context.spools)()))
    }

    /// The stream as the destination has it now.
    fn delivered(&self, name: &str) -> Result<Option<Chosen<'a>>> {
        Ok(self.destination.stream(name, self.sources.context)?.map(Chosen::as_it_is))
    }

    /// All of a stream, settled.
    pub fn open(&self, chosen: &Chosen<'a>, wishes: &Wishes) -> Result<Feed<'a>> {
        let mut feed = Feed::open(chosen, None, wishes, self.shared)?;
        feed.settle(0).map(|()| feed)
    }

    fn repeats(&self, feed: &Feed, columns: Vec<String>, mode: Option<Mode>) -> Result<Suspects> {
        if columns.is_empty() {
            return Err(
                Error::usage("`unique` has no columns, and the stream no key").hint("write it like `unique(id)`")
            );
        }
        let (values, mut guard) = (self.values(), None);
        if let Some(earlier) =
            if mode == Some(Mode::Append) { self.delivered(&feed.chosen.name.to_string())? } else { None }
        {
            let wishes = Wishes { existing: Some(feed.checked()?.schema), ..only(&columns) };
            let earlier = self.open(&earlier, &wishes)?;
            if places(&columns, &earlier.reading.schema()).is_ok() {
                gather(&earlier, &columns, (false, None), &values, |_| ELSEWHERE)?;
                guard.clone_from(&feed.chosen.additions.guard);
            }
        }
        gather(feed, &columns, (false, guard.as_ref()), &values, |split| split as u32 + 1)?;
        let found = suspects(values, |group| {
            let is_repeated = group.len() > 1 && split_of(&group[group.len() - 1]) != ELSEWHERE;
            is_repeated.then(|| split_of(&group[0]).checked_sub(1).map(|split| (split, 0)))
        })?;
        Ok(Suspects { columns, reads_text: false, found, guard, fault: Some("is not unique".to_owned()) })
    }

    fn latest(&self, feed: &Feed, columns: Vec<String>) -> Result<Suspects> {
        let values = self.values();
        gather(feed, &columns, (false, None), &values, |split| split as u32 + 1)?;
        let found = suspects(values, |group| {
            let latest = (0..group.len()).max_by_key(|at| &group[*at][28..]).filter(|_| group.len() > 1)?;
            let split = split_of(&group[latest]);
            Some(Some((split - 1, (latest - group.partition_point(|record| split_of(record) < split)) as u32)))
        })?;
        Ok(Suspects { columns, reads_text: false, found, guard: None, fault: None })
    }

    /// A parent's rows are those that this step moves and those that the destination keeps, or else its source's.
    fn orphans(&self, feed: &Feed, found: &Ref, above: &[String]) -> Result<Suspects> {
        let (name, values) = (found.parent.to_string(), self.values());
        let is_named = |chosen: &Chosen| {
            [&chosen.name, &chosen.stream.name].iter().any(|own| own.to_string().eq_ignore_ascii_case(&name))
        };
        let moved = self.moved.iter().find(|(chosen, _)| chosen.child.is_none() && is_named(chosen));
        let mut parents = Vec::new();
        if moved.is_none_or(|(_, mode)| matches!(mode, Some(Mode::Append | Mode::Merge))) {
            parents.extend(self.delivered(&moved.map_or(name.clone(), |(chosen, _)| chosen.name.to_string()))?);
        }
        let is_delivered = !parents.is_empty();
        let guard_of = |feed: &Feed| feed.chosen.additions.guard.clone().filter(|_| is_delivered);
        match moved {
            Some((chosen, _)) => parents.insert(0, (*chosen).clone()),
            None if parents.is_empty() => {
                let parts: Vec<String> = name.split('.').map(str::to_owned).collect();
                parents.push(Chosen::as_it_is(self.sources.find(&parts)?));
            }
            None => {}
        }
        let above = [above, &[feed.chosen.name.to_string()]].concat();
        let mut columns: Vec<String> =
            found.parent_columns.iter().map(|name| parents[0].options.renamed(name)).collect();
        let mut opened = Vec::new();
        for parent in &parents {
            let mut parent = self.open(parent, &Wishes::default())?;
            if !above.contains(&parent.chosen.name.to_string()) {
                self.run(&mut parent, None, &above)?;
            }
            let schema = parent.checked()?.schema;
            if schema.fields().is_empty() {
                continue;
            }
            if columns.is_empty() {
                let key = parent.chosen.options.key_of(&parent.chosen.stream, |name| schema.index_of(name).is_ok());
                let guesses = [key, vec!["id".to_owned()], found.columns.clone()];
                columns = guesses
                    .into_iter()
                    .find(|guess| !guess.is_empty() && places(guess, &schema).is_ok())
                    .unwrap_or_default();
            }
            if columns.len() != found.columns.len() {
                return Err(Error::usage(format!(
                    "it is not clear which columns of {name} {} refers to",
                    found.columns.join(", ")
                ))
                .hint(format!("give {name} a `key`, or write it like `{name}(id)`")));
            }
            opened.push(parent);
        }
        let mut reads_text = !is_text(feed, &found.columns)?;
        opened.iter().try_for_each(|parent| is_text(parent, &columns).map(|is_text| reads_text |= !is_text))?;
        opened.iter().try_for_each(|parent| {
            gather(parent, &columns, (reads_text, guard_of(parent).as_ref()), &values, |_| ELSEWHERE)
        })?;
        gather(feed, &found.columns, (reads_text, guard_of(feed).as_ref()), &values, |_| 1)?;
        let orphans = suspects(values, |group| (split_of(&group[0]) != ELSEWHERE).then_some(None))?;
        Ok(Suspects {
            columns: found.columns.clone(),
            reads_text,
            found: orphans,
            guard: guard_of(feed),
            fault: Some(format!("is an orphan: {name} has no such row")),
        })
    }
}

fn is_text(feed: &Feed, columns: &[String]) -> Result<bool> {
    let schema = feed.checked()?.schema;
    Ok(places(columns, &schema)?.into_iter().all(|at| tag::is_plain_text(schema.field(at))))
}

fn only(columns: &[String]) -> Wishes {
    let columns: Vec<String> = columns.iter().map(|name| name.to_lowercase()).collect();
    Wishes { selects: Arc::new(move |name| columns.contains(&name.to_lowercase())), ..Wishes::default() }
}

fn gather(
    feed: &Feed,
    columns: &[String],
    (reads_text, guard): (bool, Option<&Arc<Guard>>),
    values: &Values,
    number: impl Fn(usize) -> u32 + Sync,
) -> Result<()> {
    let shaper = feed.checked()?;
    let columns = places(columns, &shaper.schema)?;
    feed.scan(&shaper, |rows, (split, first_row)| {
        let keys = stored_keys(&rows.batch, &columns, reads_text, guard)?;
        let (split, mut values) = (number(split).to_be_bytes(), values.lock());
        keys.into_iter().enumerate().try_for_each(|(row, key)| {
            let (number, rank) = ((first_row + row as u64).to_be_bytes(), rows.rank(row));
            key.map_or(Ok(()), |key| values.push(&[&key.to_be_bytes(), &split, &number, &rank]))
        })
    })
}

/// `judge` is given the records of one value, in the order of their rows.
fn suspects<T>(values: Values, judge: impl Fn(&[Record]) -> Option<T>) -> Result<HashMap<u128, T>> {
    let mut found = HashMap::new();
    values.into_inner().groups(16, |group| {
        found.extend(judge(group).map(|verdict| (u128::from_be_bytes(part(&group[0], 0)), verdict)));
        let too_many = || {
            Error::data(format!("more than {MOST_SUSPECTS} different values repeat or fail a check"))
                .hint("correct the source, or the check")
        };
        if found.len() > MOST_SUSPECTS { Err(too_many()) } else { Ok(()) }
    })?;
    Ok(found)
}
