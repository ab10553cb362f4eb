//! The requests of Microsoft Graph that a drive needs.

use std::collections::HashSet;
use std::path::{Component, Path};

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use transship_core::{Error, Result, names};
use url::Url;

use super::address::{Library, decoded, escaped};
use crate::Connection;
use crate::files::storage::Stat;
use crate::http::client::{Client, Failure, Outcome, Payload, Reply, Request};

const GRAPH: &str = "https://graph.microsoft.com/v1.0";
const REPLY_BYTES: usize = 16 << 20;
/// What is to happen if a name is taken: `fail` or `replace`.
pub const ON_CONFLICT: &str = "@microsoft.graph.conflictBehavior";

/// A file, a folder or a library.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Item {
    pub id: String,
    pub name: String,
    size: u64,
    pub e_tag: String,
    /// Unlike the eTag, it stays the same when the file is moved.
    pub c_tag: String,
    folder: Option<IgnoredAny>,
    /// A OneNote notebook, which is neither a file nor a folder.
    pub package: Option<IgnoredAny>,
    web_url: String,
}

impl Item {
    /// `None` for a folder.
    pub fn stat(&self) -> Option<Stat> {
        self.folder.is_none().then(|| Stat { size: self.size, revision: format!("{} {}", self.id, self.e_tag) })
    }
}

/// The id and the eTag of the item that a [`Stat`] is of.
pub fn revision(stat: &Stat) -> (&str, &str) {
    stat.revision.split_once(' ').unwrap_or_default()
}

#[derive(Deserialize)]
struct Page {
    value: Vec<Item>,
    #[serde(rename = "@odata.nextLink")]
    next: Option<String>,
}

/// Makes a refusal with one of these statuses no error.
pub fn unless<T>(statuses: &[StatusCode], outcome: Outcome<T>) -> Result<Option<T>> {
    match outcome {
        Err(Failure::Refused(status, _)) if statuses.contains(&status) => Ok(None),
        Err(Failure::Refused(StatusCode::LOCKED, error)) => Err(error.hint("someone has the file open or checked out")),
        outcome => Ok(Some(outcome?)),
    }
}

pub fn optional<T>(outcome: Outcome<T>) -> Result<Option<T>> {
    unless(&[StatusCode::NOT_FOUND], outcome)
}

pub fn parsed<T: DeserializeOwned>(mut reply: Reply) -> Outcome<T> {
    // The library's message could quote a link that is a secret.
    serde_json::from_slice(&reply.block(REPLY_BYTES)?).map_err(|_| {
        let error = Error::system(format!("the reply to {} is not one of Microsoft Graph", reply.label));
        error.hint("check the connection's `endpoint` and `proxy`").into()
    })
}

pub fn text(path: &Path, spell: fn(&str) -> String) -> String {
    let names = path.components().filter(|part| *part != Component::CurDir);
    names.map(|name| spell(&name.as_os_str().to_string_lossy())).collect::<Vec<_>>().join("/")
}

/// The connection, as an API at Graph's address.
pub fn api(connection: &Connection) -> Result<Connection> {
    if connection.auth.ways() == 0 {
        return Err(Error::usage("a SharePoint connection needs `auth`")
            .hint("give it `oauth2`, with `token_url`, `client_id`, `client_secret` and `scope`"));
    }
    let url = connection.endpoint.as_deref().unwrap_or(GRAPH).to_owned().into();
    Ok(Connection { url, ..connection.clone() })
}

pub struct Graph {
    pub client: Client,
    /// Such as `drives/ID`.
    drive: String,
}

impl Graph {
    pub fn new(client: Client, library: &Library) -> Result<Self> {
        client.prepare()?;
        let mut graph = Self { client, drive: String::new() };
        let id = match library {
            Library::Drive(id) => id.clone(),
            Library::Named { site, name } => graph.library(site, name)?,
        };
        graph.drive = format!("drives/{}", escaped(&id));
        Ok(graph)
    }

    /// A library goes by one name in its URL, and may show another: `Shared Documents` is `Documents`.
    fn library(&self, site: &str, name: &str) -> Result<String> {
        let no_site =
            || Error::usage(format!("there is no site {}", decoded(site).replace(':', ""))).hint("check the URL");
        let all = self.list(self.client.resolve(&format!("sites/{site}/drives"))?)?.ok_or_else(no_site)?;
        let in_urls: Vec<String> =
            all.iter().map(|own| decoded(own.web_url.rsplit('/').next().unwrap_or_default())).collect();
        let shown: Vec<&String> = all.iter().map(|own| &own.name).collect();
        let found = names::line_up(&[name], &in_urls)[0].or(names::line_up(&[name], &shown)[0]);
        let missing = || Error::usage(format!("the site has no library {name:?}")).hint(names::suggest(name, &shown));
        found.map(|at| all[at].id.clone()).ok_or_else(missing)
    }

    /// `action` is empty, or starts with a slash.
    pub fn at(&self, path: &Path, action: &str) -> Result<Url> {
        self.client.resolve(&match (text(path, escaped).as_str(), action) {
            ("", _) => format!("{}/root{action}", self.drive),
            (path, "") => format!("{}/root:/{path}", self.drive),
            (path, _) => format!("{}/root:/{path}:{action}", self.drive),
        })
    }

    pub fn of(&self, id: &str, action: &str) -> Result<Url> {
        self.client.resolve(&format!("{}/items/{}{action}", self.drive, escaped(id)))
    }

    pub fn request(method: Method, url: Url, body: &Value) -> Request {
        Request { method, body: Some(Payload::json(body.to_string())), ..Request::get(url) }
    }

    pub fn item(&self, path: &Path) -> Result<Option<Item>> {
        optional(self.client.call(&Request::get(self.at(path, "")?), parsed))
    }

    /// `None` if there is no such list.
    pub fn list(&self, first: Url) -> Result<Option<Vec<Item>>> {
        let (mut items, mut seen) = (Vec::new(), HashSet::new());
        let Some(mut page) = optional(self.client.call(&Request::get(first), parsed::<Page>))? else { return Ok(None) };
        loop {
            items.append(&mut page.value);
            let Some(next) = page.next else { return Ok(Some(items)) };
            let next = Url::parse(&next).ok().filter(|next| self.client.trusts(next) && seen.insert(next.clone()));
            let next = next.ok_or_else(|| Error::system("the pages of a listing repeat, or lead to another server"))?;
            page = self.client.call(&Request::get(next), parsed)?;
        }
    }

    /// The id of a folder, which is made if it is missing.
    pub fn folder(&self, path: &Path) -> Result<String> {
        if let Some(found) = self.item(path)? {
            return Ok(found.id);
        }
        let gone =
            || Error::usage("the library does not exist, or its folder was removed meanwhile").hint("check the URL");
        let (name, parent) = path.file_name().zip(path.parent()).ok_or_else(gone)?;
        let body = json!({"name": name.to_string_lossy(), "folder": {}, ON_CONFLICT: "fail"});
        let request = Self::request(Method::POST, self.of(&self.folder(parent)?, "/children")?, &body);
        let made = unless(&[StatusCode::CONFLICT], self.client.call(&request, parsed::<Item>))?;
        Ok(made.map_or_else(|| self.item(path), |made| Ok(Some(made)))?.ok_or_else(gone)?.id)
    }

    /// False if `from` is missing, or `to` is taken and is not to be replaced.
    pub fn shift(&self, from: &Path, to: &Path, replaces: bool) -> Result<bool> {
        let Some(Item { id, .. }) = self.item(from)? else { return Ok(false) };
        let parent = self.folder(to.parent().unwrap_or(Path::new("")))?;
        let body = json!({"name": crate::files::file_name(to), "parentReference": {"id": parent}});
        let url = self.of(&id, &format!("?{ON_CONFLICT}={}", if replaces { "replace" } else { "fail" }))?;
        let lost: &[_] =
            if replaces { &[StatusCode::NOT_FOUND] } else { &[StatusCode::NOT_FOUND, StatusCode::CONFLICT] };
        let moved = unless(lost, self.client.call(&Self::request(Method::PATCH, url, &body), |_| Ok(())))?;
        // The refusal may be of a second try, after the reply to the first was lost.
        Ok(moved.is_some() || self.item(to)?.is_some_and(|there| there.id == id))
    }

    pub fn delete(&self, path: &Path) -> Result<()> {
        let request = Request { method: Method::DELETE, ..Request::get(self.at(path, "")?) };
        optional(self.client.call(&request, |_| Ok(()))).map(drop)
    }
}
