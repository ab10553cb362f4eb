//! New links for those that have expired, from their rows as the API gives them now.

use std::collections::HashMap;

use transship_connectors::http::fetch::Unsigned;
use transship_connectors::http::json::{Json, quoted};
use transship_core::{Result, parallel};

use super::links::{Identity, Linker};
use super::origin::{Link, Origin};
use crate::StreamOptions;

/// A link's row, and its place among that row's.
pub type Spot<'a> = (&'a Json<'a>, usize);

pub struct Refresher<'a> {
    pub stream: &'a str,
    pub options: &'a StreamOptions,
    pub origin: &'a Origin,
    pub linker: &'a Linker,
    pub identity: &'a Identity<'a>,
}

fn unsigned(link: &Link) -> Option<Unsigned> {
    if let Link::Url(url) = link { Some(Unsigned::of(url)) } else { None }
}

impl Refresher<'_> {
    fn links(&self, row: &Json) -> Vec<Option<Link>> {
        self.linker.links(self.origin, row).into_iter().map(|link| link?.ok()).collect()
    }

    /// The row under the names that `columns` gives.
    fn renamed(&self, row: &str) -> String {
        let Ok(Json::Object(_, members)) = Json::parse(row) else { return "{}".to_owned() };
        let members = members.iter().map(|(name, value)| format!("{}:{value}", quoted(&self.options.renamed(name))));
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    }

    /// What a row is known by. Without a key, that is any of its files.
    fn marks(&self, row: &Json) -> Vec<Vec<String>> {
        if !self.identity.key.is_empty() {
            return vec![self.identity.key_of(row)];
        }
        let files = self.links(row).into_iter().filter_map(|link| unsigned(&link?));
        files.filter(|file| file.names_file).map(|file| vec![file.link]).collect()
    }

    /// The link to the same file. Where links do not show that, it is the one in the same place of a like list.
    fn counterpart(&self, (old, index): Spot, new: &Json) -> Option<Link> {
        let (old, mut new) = (self.links(old), self.links(new));
        let file = |link: &Option<Link>| Some(unsigned(link.as_ref()?)?.link);
        let wanted = file(old.get(index)?);
        let same: Vec<usize> = (0..new.len()).filter(|at| file(&new[*at]) == wanted).collect();
        let is_like = old.len() == new.len() && !self.identity.key.is_empty();
        let at = if let [only] = same[..] { Some(only) } else { is_like.then_some(index) };
        new.swap_remove(at?)
    }

    pub fn renew(&self, spots: &[Spot]) -> Result<Vec<Option<Link>>> {
        let Origin::Web(fetcher) = self.origin else { return Ok(Vec::new()) };
        if spots.is_empty() || self.linker.column().is_none() {
            return Ok(Vec::new());
        }
        if self.linker.refresh_path(spots[0].0).is_some() {
            return parallel::map(spots, fetcher.concurrency(), |spot| {
                // A row that has gone leaves its own link expired, and no other's.
                let path = self.linker.refresh_path(spot.0).and_then(Result::ok);
                let rows = path.and_then(|path| fetcher.rows_at(self.stream, &path).ok()).unwrap_or_default();
                Ok(rows.iter().find_map(|row| {
                    let row = self.renamed(row);
                    let row = Json::parse(&row).ok()?;
                    let is_other = |name: &String| row.member(name).is_some() && self.marks(&row) != self.marks(spot.0);
                    self.counterpart(*spot, &row).filter(|_| !self.identity.key.iter().any(is_other))
                }))
            });
        }
        let (mut renewed, mut awaited) = (vec![None; spots.len()], HashMap::<_, Vec<usize>>::new());
        for (at, (row, _)) in spots.iter().enumerate() {
            self.marks(row).into_iter().for_each(|mark| awaited.entry(mark).or_default().push(at));
        }
        if !awaited.is_empty() {
            fetcher.read_again(self.stream, &mut |row| {
                let row = self.renamed(row);
                let Ok(row) = Json::parse(&row) else { return true };
                for at in self.marks(&row).iter().filter_map(|mark| awaited.remove(mark)).flatten() {
                    renewed[at] = renewed[at].take().or_else(|| self.counterpart(spots[at], &row));
                }
                !awaited.is_empty()
            })?;
        }
        Ok(renewed)
    }
}
