//! Fetches all the pages of one request.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use chrono::{DateTime, Utc};
use reqwest::Method;
use transship_core::{Error, Result, parallel};
use twox_hash::XxHash3_128;
use url::Url;

use super::ApiSource;
use super::options::Carrier;
use super::paging::Position;
use super::plan::Plan;
use super::receive::Received;
use super::shelf::{Mark, Page, Shelf, Walked};
use crate::http::client::{Failure, Outcome, Payload, Request, header};
use crate::http::json::plain;
use crate::http::template::{Values, fill_text, fill_url, set_param};

const MOST_PAGES: usize = 1_000_000;
/// So many pages in a row may be empty, or be like earlier ones, before the server is taken to go in circles.
const MOST_EMPTY: usize = 1000;
const MOST_REPEATS: usize = 2;

pub struct Walk<'a> {
    pub api: &'a ApiSource,
    pub shelf: &'a Shelf,
    pub plan: &'a Plan,
    pub values: Values,
    /// The cursor parameter's value, as JSON.
    pub bound: Option<&'a str>,
    /// The server's time at the stream's first reply.
    pub clock: &'a OnceLock<DateTime<Utc>>,
}

pub fn digest(text: &str) -> u128 {
    XxHash3_128::oneshot(text.as_bytes())
}

#[derive(Default)]
struct LoopGuard {
    positions: HashSet<u128>,
    contents: HashSet<u128>,
    empty: usize,
    repeats: usize,
}

impl LoopGuard {
    /// Says what is wrong with going on.
    fn pass(&mut self, at: &Position, Received { content, next, .. }: &Received) -> Option<String> {
        self.positions.insert(digest(&format!("{at:?}")));
        (self.empty, self.repeats) = match content {
            None => (self.empty + 1, self.repeats),
            Some(content) if self.contents.insert(*content) => (0, 0),
            Some(_) => (0, self.repeats + 1),
        };
        Some(match next.as_ref()? {
            next if self.positions.contains(&digest(&format!("{next:?}"))) => {
                format!("repeats an earlier {}", if matches!(next, Position::Link(_)) { "link" } else { "cursor" })
            }
            _ if self.repeats > MOST_REPEATS => "repeats the same rows on every page".to_owned(),
            _ if self.empty >= MOST_EMPTY => format!("has sent {MOST_EMPTY} empty pages in a row"),
            _ if self.positions.len() >= MOST_PAGES => format!("has sent {MOST_PAGES} pages, which is the limit"),
            _ => return None,
        })
    }
}

impl Walk<'_> {
    /// A link is followed as it is given.
    pub fn request(&self, at: &Position) -> Result<Request> {
        let Plan { endpoint, paging, path, method, .. } = self.plan;
        let mut url = self.api.client.resolve(&fill_url(path, &self.values)?)?;
        for (name, value) in &endpoint.params {
            set_param(&mut url, name, Some(&fill_text(value, &self.values)?));
        }
        let (mut body, cursor) = (endpoint.body.clone(), endpoint.cursor.as_ref().zip(self.bound));
        let bound = cursor.map(|(cursor, bound)| ((cursor.param.as_str(), bound.to_owned()), cursor.carrier));
        for ((name, json), carrier) in paging.params(at).map(|param| (param, paging.options.carrier)).chain(bound) {
            match body.as_mut().filter(|_| carrier != Some(Carrier::Query)) {
                Some(body) => body.set(name, &json)?,
                None => set_param(&mut url, name, Some(&plain(&json))),
            }
        }
        let headers = endpoint.headers.iter().map(|(name, value)| header(name, &fill_text(value, &self.values)?));
        let mut request = Request {
            method: method.clone(),
            url,
            headers: headers.collect::<Result<_>>()?,
            body: body.map(|body| body.filled(&self.values)).transpose()?.map(Payload::json),
        };
        if let Position::Link(link) = at {
            request.url = Url::parse(link).map_err(Error::system)?;
            if endpoint.export.is_some() {
                (request.method, request.body) = (Method::GET, None);
            }
        }
        Ok(request)
    }

    fn fetch(&self, at: &Position) -> Outcome<Received> {
        let fetched = match (&self.plan.endpoint.export, at) {
            (Some(export), Position::First | Position::Export(..)) => {
                self.advance_export(export, at).map(|next| Received { next: Some(next), ..Received::default() })
            }
            _ => self.api.client.call(&self.request(at)?, |reply| self.receive(at, reply)),
        };
        // Later on, a refused link or token has lapsed, and the rows behind it would be lost.
        let may_be_absent = matches!(at, Position::First | Position::Number(_));
        match fetched {
            Err(Failure::Refused(status, _))
                if may_be_absent && self.plan.endpoint.ignore.iter().any(|own| own == status.as_str()) =>
            {
                Ok(Received::default())
            }
            Err(Failure::Refused(status, error)) if may_be_absent && status == 404 && self.plan.parent.is_some() => {
                Err(Failure::Refused(status, error.hint("if that only means no rows, give the stream `ignore: [404]`")))
            }
            other => other,
        }
    }

    /// `stream` stands for all that the request is made of but its values. `width` pages may be asked for at once.
    pub fn run(&self, stream: u128, width: usize) -> Outcome<Vec<Page>> {
        let name = digest(&format!("{stream} {:?}", self.values));
        let walked = self.resume_or_start(name, width);
        // The pages before a reply that will not pass may be at fault too, so the next run asks for them again.
        if let Err(Failure::Refused(..) | Failure::Final(_)) = walked {
            let next = Some(self.plan.paging.first());
            self.shelf.mark(&Mark { walk: name, is_first: true, page: Page::default(), next })?;
        }
        walked
    }

    fn resume_or_start(&self, name: u128, width: usize) -> Outcome<Vec<Page>> {
        if let Some(earlier) = self.shelf.resume(name) {
            match self.go_on(name, earlier, width) {
                // Tokens and links lapse.
                Err(Failure::Refused(..)) => {}
                other => return other,
            }
        }
        self.go_on(name, Walked { pages: Vec::new(), next: Some(self.plan.paging.first()) }, width)
    }

    fn go_on(&self, walk: u128, Walked { mut pages, mut next }: Walked, width: usize) -> Outcome<Vec<Page>> {
        let (mut guard, mut guesses, mut even, mut last_rows) = (LoopGuard::default(), Vec::new(), 0, 0);
        while let Some(first) = &next {
            let positions: Vec<Position> = [first.clone()].into_iter().chain(guesses.drain(..)).collect();
            let fetched = parallel::map(&positions, positions.len(), |at| Ok(self.fetch(at)))?;
            for (at, received) in positions.iter().zip(fetched) {
                // A guess counts, and so does its failure, only if the page before it leads there.
                if next.as_ref() != Some(at) {
                    break;
                }
                let received = received?;
                if let Some(fault) = guard.pass(at, &received) {
                    let place = self.api.client.shown(&self.request(at)?.url);
                    return Err(Error::data(format!("{place} {fault}, so its pages would never end"))
                        .hint("check that `paginate` names the parameters that this API knows")
                        .into());
                }
                self.api.context.fetched_rows.fetch_add(received.rows, Relaxed);
                (even, last_rows) =
                    (if received.rows == last_rows && last_rows > 0 { even + 1 } else { 0 }, received.rows);
                let guess = |next| self.plan.paging.guesses((at, next), received.last.as_ref(), even, width - 1);
                guesses = received.next.as_ref().map(guess).unwrap_or_default();
                let mark = Mark { walk, is_first: pages.is_empty(), page: received.page, next: received.next };
                self.shelf.mark(&mark)?;
                pages.push(mark.page);
                next = mark.next;
            }
        }
        Ok(pages)
    }
}
