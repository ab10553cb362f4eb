//! From one page to the next, and guesses at those after it.

use serde::{Deserialize, Serialize};
use transship_core::{Error, Result};
use url::Url;

use super::options::{Pages, Paginate};
use crate::http::JsonPath;
use crate::http::client::Reply;
use crate::http::json::{Json, plain};

/// Keys by which a reply commonly says that it is not the last.
const SIGNS_OF_MORE: [&str; 12] = [
    "next",
    "has_more",
    "hasMore",
    "has_next",
    "hasNext",
    "next_page",
    "next_cursor",
    "nextCursor",
    "next_page_token",
    "nextPageToken",
    "nextRecordsUrl",
    "@odata.nextLink",
];

/// What the next request asks for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Position {
    First,
    Link(String),
    /// As JSON.
    Token(String),
    Number(u64),
    /// An export was started. This is the server's reply, and where to ask about it.
    Export(String, String),
}

#[derive(Debug)]
enum Scheme {
    /// Nothing was said, so links are followed, and other signs of more pages are errors.
    Unstated,
    Single,
    Link,
    Next(JsonPath),
    Cursor(JsonPath, String),
    Page(String),
    Offset(String),
}

#[derive(Debug)]
pub struct Paging {
    scheme: Scheme,
    pub options: Pages,
}

/// The one query parameter in which two links differ: its place, and its number in each.
fn difference(one: &Url, other: &Url) -> Option<(usize, u64, u64)> {
    let pairs = one.query_pairs().zip(other.query_pairs()).enumerate();
    let mut differing = pairs.filter(|(_, (one, other))| one != other);
    let (at, ((_, one), (_, other))) = differing.next().filter(|_| differing.next().is_none())?;
    Some((at, one.parse().ok()?, other.parse().ok()?))
}

/// The links after `next`, if they count up evenly to `last`.
fn links_between(before: &str, next: &str, last: &Url, most: usize) -> Option<Vec<Position>> {
    let next = Url::parse(next).ok()?;
    let (at, from, to) = difference(&Url::parse(before).ok()?, &next)?;
    let (_, _, end) = difference(&next, last).filter(|(own, ..)| *own == at)?;
    let step = to.checked_sub(from).filter(|step| *step > 0)?;
    let link = |number: u64| {
        let (mut pairs, mut url): (Vec<&str>, _) = (next.query()?.split('&').collect(), next.clone());
        let pair = format!("{}={number}", pairs.get(at)?.split('=').next()?);
        pairs[at] = &pair;
        url.set_query(Some(&pairs.join("&")));
        Some(Position::Link(url.into()))
    };
    (to..=end).step_by(step.try_into().ok()?).skip(1).take(most).map(link).collect()
}

impl Paging {
    pub fn of(paginate: Option<&Paginate>) -> Result<Self> {
        let simple = |scheme| Ok(Self { scheme, options: Pages::default() });
        let options = match paginate {
            None => return simple(Scheme::Unstated),
            Some(Paginate::None) => return simple(Scheme::Single),
            Some(Paginate::Link) => return simple(Scheme::Link),
            Some(Paginate::By(options)) => (**options).clone(),
        };
        let Pages { next, cursor, param, page, offset, .. } = options.clone();
        let scheme = match (next, cursor, param, page, offset) {
            (Some(path), None, None, None, None) => Scheme::Next(path),
            (None, Some(path), Some(param), None, None) => Scheme::Cursor(path, param),
            (None, None, None, Some(param), None) => Scheme::Page(param),
            (None, None, None, None, Some(param)) => Scheme::Offset(param),
            _ => {
                return Err(Error::usage("`paginate` takes one of `next`, `cursor` with `param`, `page` and `offset`"));
            }
        };
        if options.size.is_some() && (options.limit.is_none() || options.size == Some(0)) {
            return Err(Error::usage(
                "`paginate.size` takes a number above 0, and needs `limit`, the parameter for it",
            ));
        }
        Ok(Self { scheme, options })
    }

    pub fn follows_links(&self) -> bool {
        matches!(self.scheme, Scheme::Unstated | Scheme::Single | Scheme::Link | Scheme::Next(_))
    }

    pub fn counts_rows(&self) -> bool {
        matches!(self.scheme, Scheme::Page(_) | Scheme::Offset(_))
    }

    pub fn reads_json(&self) -> bool {
        matches!(self.scheme, Scheme::Next(_) | Scheme::Cursor(..)) || self.options.more.is_some()
    }

    pub fn first(&self) -> Position {
        match self.scheme {
            Scheme::Page(_) => Position::Number(self.options.start.unwrap_or(1)),
            Scheme::Offset(_) => Position::Number(self.options.start.unwrap_or(0)),
            _ => Position::First,
        }
    }

    /// Each parameter's name, and its value as JSON.
    pub fn params(&self, position: &Position) -> impl Iterator<Item = (&str, String)> {
        let own = match (&self.scheme, position) {
            (Scheme::Cursor(_, param), Position::Token(token)) => Some((param.as_str(), token.clone())),
            (Scheme::Page(param) | Scheme::Offset(param), Position::Number(at)) => {
                Some((param.as_str(), at.to_string()))
            }
            _ => None,
        };
        let limit = self.options.limit.as_deref().map(|limit| (limit, self.options.size.unwrap_or(100).to_string()));
        own.into_iter().chain(limit)
    }

    /// A short page is not the end, since servers cap and filter them. An empty one is, where pages are counted.
    pub fn next(&self, at: &Position, reply: &Reply, json: Option<&Json>, rows: u64) -> Result<Option<Position>> {
        let value = |path| json.and_then(|json| json.value(path));
        let more =
            self.options.more.as_ref().and_then(value).map(|more| !["false", "0"].contains(&plain(more).as_str()));
        let link = |url: Url| Position::Link(url.into());
        let next = match (&self.scheme, at) {
            _ if more == Some(false) => None,
            (Scheme::Unstated | Scheme::Link, _) => reply.related("next")?.map(link),
            (Scheme::Next(path), _) => value(path).map(|next| reply.link(&plain(next))).transpose()?.map(link),
            (Scheme::Cursor(path, _), _) => {
                value(path).filter(|token| *token != "false").map(|token| Position::Token(token.into()))
            }
            (Scheme::Page(_), Position::Number(page)) if rows > 0 || more.is_some() => {
                Some(Position::Number(page.saturating_add(1)))
            }
            (Scheme::Offset(_), Position::Number(offset)) if rows > 0 => {
                Some(Position::Number(offset.saturating_add(rows)))
            }
            _ => None,
        };
        // Some APIs end with an empty page that leads to itself.
        let next = next.filter(|next| rows > 0 || next != at);
        // With `more`, it is that which must be heeded. Otherwise a wrong scheme would end at the first page, unnoticed.
        let may_be_wrong = !matches!(self.scheme, Scheme::Single) && !self.counts_rows() && *at == Position::First;
        let sign = || sign_of_more(reply, json, rows).filter(|_| may_be_wrong && more.is_none());
        match self.options.more.as_ref().filter(|_| more == Some(true)).map(ToString::to_string).or_else(sign) {
            Some(sign) if next.is_none() => Err(Error::data(format!(
                "the reply to {} says by {sign} that there are more rows, but does not lead to them",
                reply.label
            ))
            .hint("set `paginate` to the way in which this API's pages follow each other, or to `none`")),
            _ => Ok(next),
        }
    }

    /// Up to `most` positions that probably follow `next`. `even` pages in a row have had as many rows as the one before.
    pub fn guesses(
        &self,
        (at, next): (&Position, &Position),
        last: Option<&Url>,
        even: usize,
        most: usize,
    ) -> Vec<Position> {
        match (at, next, last) {
            (Position::Link(at), Position::Link(next), Some(last)) => {
                links_between(at, next, last, most).unwrap_or_default()
            }
            // The end is not known, so the guesses grow only as they prove right.
            (Position::Number(at), Position::Number(next), _) => {
                let after = |count: usize| next.saturating_add((next - at).saturating_mul(count as u64));
                (1..=even.saturating_sub(2).min(most)).map(after).map(Position::Number).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// Of a range such as `items 0-24/100`.
fn ends_early(range: &str) -> Option<bool> {
    let (last, total) = range.rsplit_once('-')?.1.split_once('/')?;
    Some(last.parse::<u64>().ok()?.saturating_add(1) < total.parse().ok()?)
}

fn sign_of_more(reply: &Reply, json: Option<&Json>, rows: u64) -> Option<String> {
    let is_set = |key: &&&str| json.is_some_and(|json| json.telling(key).is_some());
    let total = reply.header("x-total-count").and_then(|total| total.parse::<u64>().ok());
    let counted = (json.is_some() && total > Some(rows)).then_some("X-Total-Count");
    let linked = reply.related("next").ok().flatten().map(|_| "its Link header");
    let is_part = reply.header("content-range").and_then(ends_early).unwrap_or(reply.status == 206);
    let of_headers = counted.or(linked).or(is_part.then_some("its Content-Range"));
    SIGNS_OF_MORE.iter().find(is_set).map(|key| format!("{key:?}")).or(of_headers.map(str::to_owned))
}
