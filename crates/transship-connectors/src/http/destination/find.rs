//! Asks the API for a row's record.

use std::time::Duration;

use transship_core::{Error, Kind, Result};

use super::answer::{Answer, PAGE, complaint};
use super::outlet::Outlet;
use super::request::value_of;
use super::route::{Form, NEW_ID};
use super::staging::key_text;
use crate::http::JsonPath;
use crate::http::client::Failure;
use crate::http::json::{Json, plain};
use crate::http::template::{Values, fill_text};

pub struct Match {
    pub json: String,
    pub id: Option<String>,
}

pub enum Search {
    Absent,
    Found(Vec<Match>),
    /// Why the answer proves nothing.
    Unclear(String),
}

/// The items of an envelope such as `{"data": [], "total": 0}`.
fn only_list<'a>(reply: &Json<'a>) -> Option<Vec<&'a str>> {
    let lists: Vec<&str> =
        reply.keys().into_iter().filter_map(|name| reply.member(name)).filter(|own| own.starts_with('[')).collect();
    let [list] = lists[..] else { return None };
    Json::parse(list).ok()?.rows(&JsonPath::default()).filter(|items| items.iter().all(|item| item.starts_with('{')))
}

impl Outlet<'_> {
    /// `None` if the API says that there is no such thing.
    fn ask(&self, form: &Form, values: &Values) -> Result<Option<Answer>> {
        let read = |reply| match Answer::read(reply)? {
            Answer { is_page: true, .. } => Err(Failure::Passing(Error::system(PAGE))),
            answer => Ok(answer),
        };
        match self.client.call(&self.request(form, values)?, read) {
            Err(Failure::Refused(status, _)) if [404, 410].contains(&status.as_u16()) => Ok(None),
            Err(Failure::Refused(status, error)) if status != 401 => Err(error.with_kind(Kind::Data)),
            answer => Ok(Some(answer?)),
        }
    }

    pub fn search(&self, form: &Form, values: &Values) -> Result<Search> {
        let answer = match self.ask(form, values) {
            Err(error) if error.kind() == Kind::Data => return Ok(Search::Unclear(error.message().to_owned())),
            answer => answer?,
        };
        let Some(answer) = answer else { return Ok(Search::Absent) };
        let unclear = |why: &str| Ok(Search::Unclear(format!("{why}: {}", self.client.quote(answer.text.as_bytes()))));
        let Ok(reply) = Json::parse(&answer.text) else { return unclear("the search did not answer with JSON") };
        let is_by_id = form.address().any(|name| name == NEW_ID);
        let own_id = self.id_of(&reply, form.call.new_id.as_ref());
        let rows = match (&form.call.rows, &self.route.rows) {
            (Some(path), _) => reply.rows(path),
            (None, Some(path)) if own_id.is_none() && !is_by_id && reply.find(path).is_some() => reply.rows(path),
            _ if own_id.is_none() && complaint(&reply, "", None).is_some() => None,
            _ if own_id.is_none() && !is_by_id && only_list(&reply).is_some() && !self.names_key(&reply) => {
                only_list(&reply)
            }
            // Such an object may be a record, or hold an empty list of them.
            _ if own_id.is_none() && !is_by_id && matches!(reply, Json::Object(..)) && !self.names_key(&reply) => None,
            _ => reply.rows(&JsonPath::default()),
        };
        let Some(rows) = rows else {
            return unclear("the search's `rows` or `new_id` must say where the records are in this reply");
        };
        let mut conditions = Vec::new();
        for (path, wanted) in &form.call.conditions {
            conditions.push((JsonPath::try_from(path.clone()).map_err(Error::usage)?, fill_text(wanted, values)?));
        }
        let (mut found, mut others) = (Vec::new(), 0);
        for row in rows.into_iter().filter_map(|row| Json::parse(row).ok()) {
            let is_other = |name: &str| {
                let theirs = self.unless_id(name).and_then(|name| row.member(name));
                theirs.zip(values.get(name)).is_some_and(|(theirs, ours)| key_text(&[theirs]) != key_text(&[ours]))
            };
            if conditions.is_empty() && !is_by_id && form.placeholders().any(is_other) {
                others += 1;
            } else if conditions.iter().all(|(path, wanted)| row.find(path).map(plain).as_ref() == Some(wanted)) {
                found.push(Match { id: self.id_of(&row, form.call.new_id.as_ref()), json: row.text().to_owned() });
            }
        }
        match (found.is_empty(), others) {
            (false, _) => Ok(Search::Found(found)),
            (true, 0) => Ok(Search::Absent),
            (true, _) => unclear(
                "`find` gave only other records, so the API may ignore its filter; if it is only loose, add `where`",
            ),
        }
    }

    fn names_key(&self, reply: &Json) -> bool {
        !self.key.is_empty() && self.key.iter().all(|column| value_of(reply, column) != "null")
    }

    /// Like [`Self::search`] with `find`, whose silence counts only if it does find a record that is known to be there.
    /// It counts only after `unsettled` more milliseconds, too.
    pub fn find(&self, find: &Form, values: &Values, unsettled: i64) -> Result<Search> {
        let mut search = self.search(find, values)?;
        if matches!(search, Search::Absent) && unsettled > 0 {
            std::thread::sleep(Duration::from_millis(unsettled.unsigned_abs()));
            search = self.search(find, values)?;
        }
        let Some(witness) = self.witness.get().filter(|_| matches!(search, Search::Absent)) else { return Ok(search) };
        let finds = self.finds_witness.get_or_init(|| Ok(matches!(self.search(find, witness)?, Search::Found(_))));
        Ok(if finds.clone()? {
            search
        } else {
            Search::Unclear("`find` does not even find a record that was made".to_owned())
        })
    }
}
