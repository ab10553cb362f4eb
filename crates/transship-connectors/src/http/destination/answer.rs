//! What a successful reply says of each record. A status of 200 alone proves nothing.

use std::collections::HashMap;

use transship_core::{Error, Result};

use super::book::Draft;
use super::options::Batch;
use super::outlet::Outlet;
use super::staging::key_text;
use crate::http::JsonPath;
use crate::http::client::{Outcome, Reply};
use crate::http::json::{Json, plain, quoted};

const MOST_BYTES: usize = 16 << 20;

pub struct Answer {
    pub text: String,
    /// The last part of its `Location`.
    pub place: Option<String>,
    pub is_page: bool,
}

#[derive(Clone)]
pub enum Verdict {
    /// With the record's id, as JSON.
    Made(Option<String>),
    Refused(String),
    /// The reply is not about the record.
    Silent(String),
    /// The reply, which tells of success but has no id where one was expected.
    Unread(String),
}

impl Answer {
    pub fn read(mut reply: Reply) -> Outcome<Self> {
        let bytes = reply.block(MOST_BYTES + 1)?;
        if bytes.len() > MOST_BYTES {
            return Err(Error::data(format!("the reply to {} is larger than 16 MB", reply.label)).into());
        }
        let text = String::from_utf8_lossy(&bytes).trim().to_owned();
        let path = reply.header("location").and_then(|location| location.split(['?', '#']).next());
        let place = path.and_then(|path| path.trim_end_matches('/').rsplit('/').next()).map(str::to_owned);
        let is_html = reply.header("content-type").is_some_and(|kind| kind.contains("html"));
        let starts = |tag: &str| text.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
        Ok(Self {
            is_page: (is_html && text.starts_with('<')) || starts("<!doctype html") || starts("<html"),
            text,
            place,
        })
    }
}

pub const PAGE: &str = "the API answered with a web page";

/// The status that a result gives itself.
fn status_of(result: &Json, batch: Option<&Batch>) -> Option<u16> {
    let status = batch?.status.as_ref().map_or_else(|| result.member("status"), |path| result.value(path))?;
    plain(status).parse().ok().filter(|status| (200..600).contains(status))
}

/// Whether a reply with a good status says that it failed all the same.
pub fn complains(result: &Json) -> bool {
    let is_false = |name: &str| result.member(name) == Some("false");
    let has_failed = |status: &str| ["error", "failed", "failure"].contains(&plain(status).to_lowercase().as_str());
    result.telling("error").or(result.telling("errors")).is_some()
        || is_false("success")
        || is_false("ok")
        || result.member("status").is_some_and(has_failed)
}

fn id_in<'a>(result: &Json<'a>, path: Option<&JsonPath>) -> Option<&'a str> {
    result.value(path?).filter(|id| !id.starts_with(['{', '[']) && !["true", "false"].contains(id))
}

impl Outlet<'_> {
    fn refusal(&self, text: &str) -> Verdict {
        Verdict::Refused(format!("the API refused it: {}", self.client.quote(text.as_bytes())))
    }

    /// The verdict on one record, from its whole reply or its result in a batch.
    pub fn judge(&self, text: &str) -> Verdict {
        let (batch, path) = (self.route.batch.as_ref(), self.route.new_id.as_ref());
        let lacks_id =
            || if self.needs_id && path.is_some() { Verdict::Unread(text.to_owned()) } else { Verdict::Made(None) };
        let Ok(result) = Json::parse(text) else { return lacks_id() };
        let is_told =
            |path: &JsonPath| result.value(path).is_some_and(|error| !["false", "[]", "{}", "0"].contains(&error));
        let id = id_in(&result, path)
            .or_else(|| id_in(&result, Some(&JsonPath::default())).filter(|_| batch.is_some() && path.is_some()));
        // A record that is echoed may have a column called `error` or `status`. In a batch, an id may be the sender's own.
        let has_failed = match batch.and_then(|batch| batch.error.as_ref()) {
            Some(path) => is_told(path),
            None => (id.is_none() || batch.is_some()) && complains(&result) && !self.echoes(&result),
        };
        match status_of(&result, batch) {
            Some(500..) => Verdict::Silent(format!("the API failed on it: {}", self.client.quote(text.as_bytes()))),
            Some(300..) => self.refusal(text),
            _ if has_failed => self.refusal(text),
            _ if result.text() == "null" && batch.is_some() => {
                Verdict::Silent("the reply has a null for it".to_owned())
            }
            _ => id.map_or_else(lacks_id, |id| Verdict::Made(Some(id.to_owned()))),
        }
    }

    /// Whether what looks like a complaint is in a column of the rows.
    pub fn echoes(&self, result: &Json) -> bool {
        let is_ours = |name: &&str| self.columns.iter().any(|column| column == name);
        let own = result
            .keys()
            .into_iter()
            .filter(|name| !is_ours(name))
            .filter_map(|name| Some((name, result.member(name)?)));
        let rest = super::request::object(own);
        self.key.iter().all(|column| result.member(column).is_some())
            && Json::parse(&rest).is_ok_and(|rest| !complains(&rest))
    }

    /// A verdict for each of `drafts`.
    pub fn verdicts(&self, drafts: &[Draft], answer: &Answer) -> Result<Vec<Verdict>> {
        let for_all = |verdict: Verdict| Ok(vec![verdict; drafts.len()]);
        let Some(batch) = &self.route.batch else {
            return for_all(match (&answer.place, answer.text.is_empty() && self.route.new_id.is_some()) {
                (Some(id), true) => {
                    Verdict::Made(Some(if id.parse::<u64>().is_ok_and(|number| number.to_string() == *id) {
                        id.clone()
                    } else {
                        quoted(id)
                    }))
                }
                _ => self.judge(&answer.text),
            });
        };
        let unclear =
            |why: &str| for_all(Verdict::Silent(format!("{why}: {}", self.client.quote(answer.text.as_bytes()))));
        let Ok(reply) = Json::parse(&answer.text) else {
            let expects_more = self.needs_id || batch.results.is_some() || !answer.text.is_empty();
            return if expects_more { unclear("the reply is not JSON") } else { for_all(Verdict::Made(None)) };
        };
        let place = |path: &Option<JsonPath>, usual: &str| {
            path.as_ref().map_or_else(|| reply.member(usual), |path| reply.find(path))
        };
        let whole = (batch.results.is_none() && (matches!(reply, Json::Array(..)) || batch.keyed_by.is_some()))
            .then(|| reply.text());
        let results = self.share_out(drafts, place(&batch.results, "results").or(whole), true)?;
        let errors = self.share_out(drafts, place(&batch.errors, "errors"), false)?;
        if results.iter().chain(&errors).all(Option::is_none) {
            return unclear(
                "no result in the reply can be matched with its record; check the batch's `results` and `match`",
            );
        }
        let verdict = |(result, error): (Option<&str>, Option<&str>)| match (
            error.map(|error| (self.judge(error), error)),
            result,
        ) {
            (Some((silent @ Verdict::Silent(_), _)), _) => silent,
            (Some((_, error)), _) => self.refusal(error),
            (None, Some(result)) => self.judge(result),
            (None, None) => Verdict::Silent("the reply to its batch leaves it out".to_owned()),
        };
        Ok(results.into_iter().zip(errors).map(verdict).collect())
    }

    /// Gives each draft its member or element of `all`. Their order counts only where nothing else tells.
    fn share_out<'a>(&self, drafts: &[Draft], all: Option<&'a str>, may_count: bool) -> Result<Vec<Option<&'a str>>> {
        let labels = drafts.iter().map(|draft| Ok(self.label(draft)?.unwrap_or_else(|| draft.key.clone())));
        let elements: Vec<Json> = match all.and_then(|all| Json::parse(all).ok()) {
            Some(Json::Array(_, elements)) => elements.iter().filter_map(|own| Json::parse(own.get()).ok()).collect(),
            Some(members) => return labels.map(|label: Result<String>| Ok(members.member(&label?))).collect(),
            None => Vec::new(),
        };
        let by = |name: &dyn Fn(&Json<'a>) -> Option<&'a str>| -> Option<HashMap<String, &'a str>> {
            elements.iter().map(|element| Some((key_text(&[name(element)?])?, element.text()))).collect()
        };
        let told = self.route.batch.as_ref().and_then(|batch| batch.key.as_ref());
        let column = match &self.key[..] {
            [column] => self.unless_id(column),
            _ => None,
        };
        let by_key = by(&|element| told.map_or_else(|| element.member(column?), |path| element.value(path)));
        let by_key = by_key.filter(|found| told.is_some() || drafts.iter().any(|draft| found.contains_key(&draft.key)));
        Ok(match (by_key, by(&|element| element.member("index"))) {
            (Some(found), _) => drafts.iter().map(|draft| found.get(&draft.key).copied()).collect(),
            (None, Some(found)) if told.is_none() && (found.contains_key("0") || !may_count) => {
                (0..drafts.len()).map(|index| found.get(&index.to_string()).copied()).collect()
            }
            // Some may lack the key, as a refusal does that only says why.
            _ if may_count && elements.len() == drafts.len() => {
                let name =
                    |element: &Json<'a>| told.map_or_else(|| element.member(column?), |path| element.value(path));
                let agrees = |(element, draft): (&Json<'a>, &Draft)| {
                    name(element).is_none_or(|own| key_text(&[own]).as_ref() == Some(&draft.key))
                };
                let is_in_order = elements.iter().zip(drafts).all(agrees);
                elements.iter().map(|element| is_in_order.then(|| element.text())).collect()
            }
            _ => vec![None; drafts.len()],
        })
    }

    /// A column's name, unless a reply has the new id under it.
    pub fn unless_id<'c>(&self, column: &'c str) -> Option<&'c str> {
        let is_id = |path: &JsonPath| path.to_string().rsplit('.').next() == Some(column);
        (!self.route.new_id.as_ref().is_some_and(is_id)).then_some(column)
    }

    pub fn id_of(&self, found: &Json, own: Option<&JsonPath>) -> Option<String> {
        id_in(found, own.or(self.route.new_id.as_ref())).map(str::to_owned)
    }
}
