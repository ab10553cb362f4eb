//! Microsoft Graph's files, as its documentation has them, over a local folder. Transfers go to a second origin.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::http::mock::{Answer, Asked, Mock, field, ok, status};

pub const SECRET: &str = "client-s3cret";
pub const SIGNATURE: &str = "signed-by-the-server";
const TOKEN: &str = "Bearer graph-token";
const ON_CONFLICT: &str = "@microsoft.graph.conflictBehavior";
const PAGE: usize = 3;

/// Is handed each request and the means to serve it.
type Meddler = dyn Fn(&Asked, &dyn Fn() -> Answer) -> Answer + Send + Sync;

pub struct Graph {
    pub api: Mock,
    pub transfers: Mock,
}

struct Session {
    path: PathBuf,
    replaces: bool,
    bytes: Vec<u8>,
}

struct Drive {
    root: PathBuf,
    transfers: String,
    sessions: HashMap<String, Session>,
    begun: usize,
}

fn refuse(code: u16, name: &str) -> Answer {
    status(code, json!({"error": {"code": name, "message": name}}))
}

fn decoded(text: &str) -> String {
    field(&format!("x={}", text.replace('+', "%2B")), "x").unwrap()
}

fn item(path: &Path) -> Option<Value> {
    let found = fs::metadata(path).ok()?;
    // A file system may give a removed file's number to the next.
    let born =
        found.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok()).unwrap_or_default();
    let (id, written) =
        (format!("{}!{}", found.ino(), born.as_nanos()), format!("{}.{}", found.mtime_nsec(), found.len()));
    let mut item = json!({
        "id": id, "name": path.file_name()?.to_str(), "size": found.len(),
        "cTag": format!("\"c:{id},{written}\""), "eTag": format!("\"{id},{written},{}\"", found.ctime_nsec()),
    });
    item[if found.is_dir() { "folder" } else { "file" }] = json!({});
    Some(item)
}

fn store(path: &Path, bytes: &[u8], replaces: bool) -> Answer {
    if path.exists() && !replaces {
        return refuse(409, "nameAlreadyExists");
    }
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    status(201, item(path).unwrap())
}

impl Drive {
    fn by_id(&self, id: &str) -> PathBuf {
        let mut all = WalkDir::new(&self.root).into_iter().flatten().map(walkdir::DirEntry::into_path);
        all.find(|path| item(path).is_some_and(|item| item["id"] == id)).unwrap_or(self.root.join("no/such/item"))
    }

    /// The item that a request is about, and what follows it in the path.
    fn address<'a>(&self, rest: &'a str) -> Option<(PathBuf, &'a str)> {
        if let Some(rest) = rest.strip_prefix("items/") {
            let (id, action) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            return Some((self.by_id(id), action));
        }
        let rest = rest.strip_prefix("root")?;
        let (path, action) = rest.strip_prefix(":/").map_or(("", rest), |own| own.split_once(':').unwrap_or((own, "")));
        Some((self.root.join(decoded(path)), action))
    }

    fn serve(&mut self, asked: &Asked) -> Answer {
        if asked.path() == "/token" {
            let is_known = field(&asked.body, "client_secret").is_some_and(|own| own == SECRET);
            return if is_known {
                ok(json!({"access_token": &TOKEN[7..], "expires_in": 3599}))
            } else {
                refuse(401, "client")
            };
        }
        if asked.header("authorization") != TOKEN {
            return refuse(401, "InvalidAuthenticationToken");
        }
        if asked.path() == "/v1.0/sites/acme.sharepoint.com:/sites/hr:/drives" {
            let address = "https://acme.sharepoint.com/sites/hr/Shared%20Documents";
            return ok(json!({"value": [{"id": "b!1", "name": "Documents", "webUrl": address}]}));
        }
        let address = asked.path().strip_prefix("/v1.0/drives/b!1/").and_then(|rest| self.address(rest));
        let Some((path, action)) = address else { return refuse(404, "itemNotFound") };
        let (found, body) = (item(&path), serde_json::from_str::<Value>(&asked.body).unwrap_or_default());
        let condition = asked.header("if-match");
        if !condition.is_empty() && found.as_ref().is_none_or(|found| found["eTag"] != condition) {
            return refuse(412, "resourceModified");
        }
        let replaces =
            asked.param(ON_CONFLICT).is_some_and(|own| own == "replace") || body["item"][ON_CONFLICT] == "replace";
        match (asked.method.as_str(), action, found) {
            ("PUT", "/content", _) => store(&path, &asked.bytes, replaces),
            ("POST", "/createUploadSession", _) => {
                self.begun += 1;
                let name = format!("/up/{SIGNATURE}-{}", self.begun);
                self.sessions.insert(name.clone(), Session { path, replaces, bytes: Vec::new() });
                ok(json!({"uploadUrl": format!("{}{name}", self.transfers)}))
            }
            (_, _, None) => refuse(404, "itemNotFound"),
            ("GET", "", Some(found)) => ok(found),
            ("GET", "/content", Some(found)) => status(302, "").with(
                "location",
                format!("{}/down/{}?tempauth={SIGNATURE}", self.transfers, found["id"].as_str().unwrap()),
            ),
            ("GET", "/children", _) => {
                let all = WalkDir::new(&path).min_depth(1).max_depth(1).sort_by_file_name().into_iter().flatten();
                let after = asked.param("$skiptoken").unwrap_or_default();
                let all = all.filter_map(|entry| item(entry.path()));
                let mut items: Vec<Value> = all.filter(|own| own["name"].as_str().unwrap() > after.as_str()).collect();
                let mut page = json!({});
                if items.len() > PAGE {
                    items.truncate(PAGE);
                    let last: String =
                        items[PAGE - 1]["name"].as_str().unwrap().bytes().map(|byte| format!("%{byte:02X}")).collect();
                    page["@odata.nextLink"] =
                        format!("http://{}{}?$skiptoken={last}", asked.header("host"), asked.path()).into();
                }
                page["value"] = items.into();
                ok(page)
            }
            ("POST", "/children", _) => {
                let folder = path.join(body["name"].as_str().unwrap());
                fs::create_dir(&folder)
                    .map_or_else(|_| refuse(409, "nameAlreadyExists"), |()| status(201, item(&folder).unwrap()))
            }
            ("PATCH", "", _) => {
                let to =
                    self.by_id(body["parentReference"]["id"].as_str().unwrap()).join(body["name"].as_str().unwrap());
                match () {
                    () if to.exists() && !replaces => refuse(409, "nameAlreadyExists"),
                    () => {
                        fs::rename(&path, &to).map_or_else(|_| refuse(404, "itemNotFound"), |()| ok(item(&to).unwrap()))
                    }
                }
            }
            ("DELETE", "", _) => {
                fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
                status(204, "")
            }
            _ => refuse(400, "invalidRequest"),
        }
    }

    fn transfer(&mut self, asked: &Asked) -> Answer {
        if !asked.header("authorization").is_empty() {
            return refuse(401, "no credentials belong here");
        }
        if let Some(id) = asked.path().strip_prefix("/down/") {
            return fs::read(self.by_id(id))
                .map_or_else(|_| refuse(404, "itemNotFound"), |body| Answer { body, ..ok("") });
        }
        let Some(session) = self.sessions.get_mut(asked.path()) else { return refuse(404, "itemNotFound") };
        let expected = |session: &Session| json!({"nextExpectedRanges": [format!("{}-", session.bytes.len())]});
        if asked.method == "GET" {
            return ok(expected(session));
        }
        let range: Vec<usize> =
            asked.header("content-range")[6..].split(['-', '/']).map(|own| own.parse().unwrap()).collect();
        let (count, is_last) = (asked.bytes.len(), range[1] + 1 == range[2]);
        if range[0] != session.bytes.len() {
            return refuse(416, "invalidRange");
        }
        if count != range[1] + 1 - range[0] || count >= 60 << 20 || !(is_last || count.is_multiple_of(320 << 10)) {
            return refuse(400, "invalidRange");
        }
        session.bytes.extend(&asked.bytes);
        if !is_last {
            return status(202, expected(session));
        }
        let Session { path, replaces, bytes } = self.sessions.remove(asked.path()).unwrap();
        store(&path, &bytes, replaces)
    }
}

impl Graph {
    pub fn over(root: PathBuf) -> Self {
        Self::meddled(root, |_, serve| serve())
    }

    pub fn meddled(
        root: PathBuf,
        meddler: impl Fn(&Asked, &dyn Fn() -> Answer) -> Answer + Send + Sync + 'static,
    ) -> Self {
        fs::create_dir_all(&root).unwrap();
        let drive = Arc::new(Mutex::new(Drive { root, transfers: String::new(), sessions: HashMap::new(), begun: 0 }));
        let meddler: Arc<Meddler> = Arc::new(meddler);
        let mock = |serve: fn(&mut Drive, &Asked) -> Answer| {
            let (drive, meddler) = (drive.clone(), meddler.clone());
            Mock::new(move |asked| meddler(asked, &|| serve(&mut drive.lock().unwrap(), asked)))
        };
        let graph = Self { api: mock(Drive::serve), transfers: mock(Drive::transfer) };
        drive.lock().unwrap().transfers.clone_from(&graph.transfers.url);
        graph
    }

    /// A connection's options.
    pub fn options(&self, url: &str) -> Value {
        let oauth2 =
            json!({"token_url": format!("{}/token", self.api.url), "client_id": "app", "client_secret": SECRET});
        json!({"url": url, "endpoint": format!("{}/v1.0", self.api.url), "auth": {"oauth2": oauth2}})
    }
}
