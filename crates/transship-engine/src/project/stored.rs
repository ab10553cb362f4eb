//! Looks into an environment's store, and nowhere else: a name is only ever compared with those that the store has.

use std::io::ErrorKind;
use std::sync::Arc;

use serde::Serialize;
use transship_connectors::Connection;
use transship_connectors::files::store_name;
use transship_core::{Error, Result, Sql, Wishes, names};
use transship_sql::{Input, Resources};
use utoipa::ToSchema;

use super::Project;
use crate::Engine;
use crate::shown::{ShownRows, Spot};
use crate::sources::{Listed, Located};

#[derive(Debug, Serialize, ToSchema)]
pub struct StoredStream {
    /// `store.NAME.stream`.
    pub name: String,
    /// That name as SQL spells it.
    pub sql_name: String,
    pub key: Vec<String>,
    /// What its files take.
    pub bytes: u64,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Preview {
    #[serde(flatten)]
    pub stream: StoredStream,
    #[serde(flatten)]
    pub rows: ShownRows,
    /// The `after` of the next page, if there is one.
    pub next: Option<String>,
}

struct Entry {
    store: String,
    located: Located,
}

fn quoted(name: &str) -> String {
    let is_plain = name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

impl Entry {
    fn name(&self) -> String {
        format!("store.{}.{}", self.store, self.located.stream.name)
    }

    fn described(&self) -> StoredStream {
        let stream = &self.located.stream;
        let sql_name = format!("store.{}.{}", quoted(&self.store), quoted(&stream.name.to_string()));
        StoredStream { name: self.name(), sql_name, key: stream.key.clone(), bytes: stream.weight }
    }
}

/// A name may leave out `store.`, and the store's name too if only one has such a stream.
fn find<'a>(entries: &'a [Entry], name: &str) -> Result<&'a Entry> {
    let known: Vec<String> = entries.iter().map(Entry::name).collect();
    let in_full = |name: &str| names::line_up(&[name], &known)[0];
    if let Some(at) = in_full(name).or_else(|| in_full(&format!("store.{name}"))) {
        return Ok(&entries[at]);
    }
    let is_meant = |entry: &&Entry| entry.located.stream.name.to_string().eq_ignore_ascii_case(name);
    match entries.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] => Err(Error::absent(format!("this environment's store has no stream {name:?}"))
            .hint(names::suggest(name, &known))),
        ref several => {
            let choices: Vec<String> = several.iter().map(|entry| entry.name()).collect();
            Err(Error::usage(format!("several stores have a stream {name:?}"))
                .hint(format!("choose from: {}", names::listed(&choices))))
        }
    }
}

fn spot(after: &str) -> Option<Spot> {
    let (split, row) = after.split_once('-')?;
    Some(Spot { split: split.parse().ok()?, row: row.parse().ok()? })
}

impl Project {
    fn stored(&self) -> Result<Vec<Entry>> {
        let (context, mut entries) = (self.home().context(1), Vec::new());
        let Some(store) = &context.store else { return Ok(entries) };
        let mut urls: Vec<String> = match std::fs::read_dir(&store.folder) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
            folders => {
                let folders = folders.map_err(|cause| Error::io("list", "the store", cause))?.flatten();
                folders.map(|folder| format!("store.{}", folder.file_name().display())).collect()
            }
        };
        urls.sort();
        for (url, store) in urls.iter().filter_map(|url| Some((url, store_name(url)?))) {
            let listed = match Listed::connect(&Connection::new(url.as_str()), &context) {
                Err(error) if error.is_absent() => continue,
                listed => listed?,
            };
            let all = listed.streams.iter().map(|stream| listed.located(stream, false));
            entries.extend(all.map(|located| Entry { store: store.to_owned(), located }));
        }
        Ok(entries)
    }

    pub fn stored_streams(&self) -> Result<Vec<StoredStream>> {
        Ok(self.stored()?.iter().map(Entry::described).collect())
    }

    /// Up to `most` rows of a stored stream, in its own order.
    pub fn preview(&self, name: &str, after: Option<&str>, most: usize) -> Result<Preview> {
        let from = after.map_or(Some(Spot::default()), spot);
        let from = from.ok_or_else(|| Error::usage("`after` is not the `next` of an earlier page"))?;
        let entries = self.stored()?;
        let entry = find(&entries, name)?;
        let (rows, next) = ShownRows::read(entry.located.open(&Wishes::default())?, from, most)?;
        Ok(Preview { stream: entry.described(), rows, next: next.map(|Spot { split, row }| format!("{split}-{row}")) })
    }

    /// The first rows of a query over the store, and whether it has more. No reference in it is filled in.
    ///
    /// A function can take any time and memory, so SQL that is not trusted belongs in a process of its own.
    pub fn query_store(&self, engine: &Engine, sql: &str, most: usize) -> Result<(ShownRows, bool)> {
        let (sql, entries) = (Sql::from(sql.to_owned()), self.stored()?);
        let input = |reference: Vec<String>| {
            let located = find(&entries, &reference.join("."))?.located.clone();
            let weight = located.stream.weight;
            Ok(Input {
                reference,
                weight,
                is_partial: false,
                open: Arc::new(move |wishes: &Wishes| located.open(wishes)),
            })
        };
        let inputs = transship_sql::tables(&sql)?.into_iter().map(input).collect::<Result<Vec<_>>>()?;
        let resources = Resources::new(engine.memory, 1, self.home().context(1).spools);
        let reading = transship_sql::open(&sql, inputs, &Wishes::default(), &resources)?;
        ShownRows::read(reading, Spot::default(), most).map(|(rows, next)| (rows, next.is_some()))
    }
}
