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
    pub status: u16,
    /// The request and the status, for messages.
    pub label: String,
    pub text: String,
    /// The id that its `Location` ends in, as JSON.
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
        let (status, text) = (reply.status.as_u16(), String::from_utf8_lossy(&bytes).trim().to_owned());
        let path = reply.header("location").and_then(|location| location.split(['?', '#']).next());
        let place = path
            .and_then(|path| path.trim_end_matches('/').rsplit('/').next())
            .map(|last| last.trim_end_matches(".json"));
        let json = |id: &str| {
            if id.parse::<u64>().is_ok_and(|number| number.to_string() == id) { id.to_owned() } else { quoted(id) }
        };
        // After a 303 it may as well be a page that says thanks, or one to log in.
        let is_record = |id: &&str| {
            status == 201
                || text.is_empty() && status < 300
                || status == 303 && id.contains(|own: char| own.is_ascii_digit())
        };
        let (label, place) = (format!("{} answered {}", reply.label, reply.status), place.filter(is_record).map(json));
        Ok(Self { is_page: reply.is_page(&bytes) && status < 300 && place.is_none(), status, label, text, place })
    }
}

pub const PAGE: &str = "the API answered with a web page";

/// What a reply with a good status says against itself.
#[derive(PartialEq)]
pub enum Complaint {
    /// It says outright that it has failed.
    Flat,
    /// It has an error or a bad status, which may also be part of a record.
    Vague,
    Failing,
}

/// Values that were `sent` say nothing when they come back.
pub fn complaint(result: &Json, sent: &str, batch: Option<&Batch>) -> Option<Complaint> {
    let is_echo = |name: &&str| Json::parse(sent).is_ok_and(|sent| sent.member(name) == result.member(name));
    let own = |name: &'static str| Some(name).filter(|name| result.member(name).is_some() && !is_echo(name));
    let told = |path: &JsonPath| result.value(path).filter(|error| !["false", "[]", "{}", "0"].contains(error));
    let status = match batch.and_then(|batch| batch.status.as_ref()) {
        Some(path) => result.value(path),
        None => own("status").and_then(|name| result.member(name)),
    };
    let status = status.map(|status| plain(status).to_lowercase()).unwrap_or_default();
    let has_error = match batch.and_then(|batch| batch.error.as_ref()) {
        Some(path) if told(path).is_some() => return Some(Complaint::Flat),
        Some(_) => false,
        None => ["error", "errors"].into_iter().filter_map(own).any(|name| result.telling(name).is_some()),
    };
    match status.parse::<u16>() {
        Ok(500..600) if batch.is_some() => Some(Complaint::Failing),
        _ if ["success", "ok"].into_iter().filter_map(own).any(|name| result.member(name) == Some("false")) => {
            Some(Complaint::Flat)
        }
        Ok(300..500) if batch.is_some() => Some(Complaint::Vague),
        _ => (has_error || ["error", "failed", "failure"].contains(&status.as_str())).then_some(Complaint::Vague),
    }
}

fn id_in<'a>(result: &Json<'a>, path: Option<&JsonPath>) -> Option<&'a str> {
    result.value(path?).filter(|id| !id.starts_with(['{', '[']) && !["true", "false"].contains(id))
}

impl Outlet<'_> {
    /// The start of what the API said, after a few words of ours.
    pub fn citing(&self, words: &str, text: &str) -> String {
        if text.is_empty() || text.starts_with('<') {
            words.to_owned()
        } else {
            format!("{words}: {}", self.client.quote(text.as_bytes()))
        }
    }

    fn refusal(&self, text: &str) -> Verdict {
        Verdict::Refused(self.citing("the API refused it", text))
    }

    pub fn sent(&self, draft: &Draft) -> Result<String> {
        self.record_body(&draft.row, &self.sent_values(&draft.row)?)
    }

    /// The verdict on one record, from its whole reply or its result in a batch.
    pub fn judge(&self, text: &str, draft: &Draft) -> Result<Verdict> {
        let (batch, path) = (self.route.batch.as_ref(), self.route.new_id.as_ref());
        let lacks_id =
            || if self.needs_id && path.is_some() { Verdict::Unread(text.to_owned()) } else { Verdict::Made(None) };
        let Ok(result) = Json::parse(text) else { return Ok(lacks_id()) };
        let bare = || id_in(&result, Some(&JsonPath::default())).filter(|_| batch.is_some() && path.is_some());
        let id = id_in(&result, path).or_else(bare);
        let names_record = id.is_some_and(|id| !["0", "-1", draft.key.as_str()].contains(&plain(id).as_str()));
        // Most replies have no such word, and what was sent is then not needed.
        let found = complaint(&result, "", batch).map(|_| self.sent(draft)).transpose()?;
        Ok(match found.and_then(|sent| complaint(&result, &sent, batch)) {
            Some(Complaint::Failing) => Verdict::Silent(self.citing("the API failed on it", text)),
            Some(Complaint::Vague) if names_record => {
                Verdict::Silent(self.citing("the reply has both an id and an error", text))
            }
            Some(_) => self.refusal(text),
            None if result.text() == "null" && batch.is_some() => {
                Verdict::Silent("the reply has a null for it".to_owned())
            }
            None => id.map_or_else(lacks_id, |id| Verdict::Made(Some(id.to_owned()))),
        })
    }

    /// Why a reply to new records tells nothing, so that the same request might get a better one.
    pub fn blank(&self, Answer { text, status, place, is_page, label }: &Answer) -> Option<String> {
        let is_assent = || {
            *status != 200
                || ["", "ok", "created", "success", "done"].contains(&text.to_lowercase().trim_end_matches('.'))
        };
        let is_enough = match self.route.new_id {
            _ if *is_page => return Some(PAGE.to_owned()),
            _ if *status == 303 => place.is_some(),
            Some(_) => place.is_some() || (!self.needs_id && is_assent()) || Json::parse(text).is_ok(),
            None => true,
        };
        (!is_enough).then(|| self.citing(&format!("{label}, but with no JSON"), text))
    }

    /// A verdict for each of `drafts`.
    pub fn verdicts(&self, drafts: &[Draft], answer: &Answer) -> Result<Vec<Verdict>> {
        let Some(batch) = &self.route.batch else {
            let one = |draft| {
                Ok(match (self.judge(&answer.text, draft)?, &answer.place) {
                    (Verdict::Unread(_) | Verdict::Made(None), Some(id)) if self.route.new_id.is_some() => {
                        Verdict::Made(Some(id.clone()))
                    }
                    (verdict, _) => verdict,
                })
            };
            return drafts.iter().map(one).collect();
        };
        let for_all = |verdict: Verdict| Ok(vec![verdict; drafts.len()]);
        let unclear = |why: &str| for_all(Verdict::Silent(self.citing(why, &answer.text)));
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
        let has_failed = |error| {
            Json::parse(error).is_ok_and(|error| complaint(&error, "", Some(batch)) == Some(Complaint::Failing))
        };
        let verdict = |((result, error), draft)| match (error, result) {
            (Some(error), _) if has_failed(error) => self.judge(error, draft),
            (Some(error), _) => Ok(self.refusal(error)),
            (None, Some(result)) => self.judge(result, draft),
            (None, None) => Ok(Verdict::Silent("the reply to its batch leaves it out".to_owned())),
        };
        results.into_iter().zip(errors).zip(drafts).map(verdict).collect()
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
