//! The demo's three services on one loopback port: the old system, and the new one's test and live accounts.

mod account;
mod gate;
mod old;

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use oxhttp::model::header::{AUTHORIZATION, CONTENT_TYPE, HeaderName, RETRY_AFTER};
use oxhttp::model::{Body, HeaderValue, Request, Response, StatusCode};
use oxhttp::{ListeningServer, Server};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use transship_core::{Error, Result, id};

pub use self::account::{Account, Totals};
use self::gate::Gate;
use self::old::OldSystem;

pub const SETTINGS: &str = "services/settings.json";
const FORMAT: u32 = 1;
const CLIENT: &str = "importer";
/// By their names in the project. They guard only made-up rows.
pub const SECRETS: [(&str, &str); 3] =
    [("old_token", "demo-old-token"), ("trial_secret", "demo-trial-secret"), ("live_token", "demo-live-token")];

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    format: u32,
    /// It must stay, since the ledger knows an account by its URL.
    port: u16,
    /// How many the old system has. The other streams grow with them.
    pub candidates: u32,
    /// How many candidates have a résumé.
    pub files: u32,
    /// The most requests that each service takes in any one second.
    rate: Option<usize>,
}

impl Settings {
    pub fn on_a_free_port() -> Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|socket| socket.local_addr());
        let port = address.map_err(|cause| Error::io("listen on", Ipv4Addr::LOCALHOST, cause))?.port();
        Ok(Self { format: FORMAT, port, candidates: 200, files: 160, rate: Some(500) })
    }

    fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read(path).map_err(|cause| Error::io("read", path.display(), cause))?;
        match serde_json::from_slice::<Self>(&text) {
            Ok(settings) if settings.format == FORMAT => Ok(settings),
            Ok(_) => Err(Error::usage(format!("{} is from another version of transship", path.display()))),
            Err(cause) => Err(Error::usage(format!("{} is not valid: {cause}", path.display()))),
        }
        .map_err(|error| error.hint("make a new demo in an empty folder"))
    }

    pub fn text(&self) -> String {
        format!("{:#}\n", json!(self))
    }

    pub fn url(&self) -> String {
        format!("http://{}:{}", Ipv4Addr::LOCALHOST, self.port)
    }
}

type Reply = Response<Body>;

fn with_header(mut reply: Reply, name: HeaderName, value: &str) -> Reply {
    reply.headers_mut().extend(HeaderValue::from_str(value).map(|value| (name, value)));
    reply
}

fn reply(status: StatusCode, json: impl ToString) -> Reply {
    let mut reply = Response::new(Body::from(json.to_string()));
    *reply.status_mut() = status;
    with_header(reply, CONTENT_TYPE, "application/json")
}

fn refusal(status: StatusCode, why: &str) -> Reply {
    reply(status, json!({"error": why}))
}

fn not_found() -> Reply {
    refusal(StatusCode::NOT_FOUND, "there is no such record")
}

fn form(text: &[u8]) -> HashMap<String, String> {
    url::form_urlencoded::parse(text).into_owned().collect()
}

fn query(request: &Request<Body>) -> HashMap<String, String> {
    form(request.uri().query().unwrap_or_default().as_bytes())
}

pub struct Services {
    pub settings: Settings,
    pub old: OldSystem,
    pub trial: Account,
    pub live: Account,
    /// In that order.
    gates: [Gate; 3],
    trial_token: String,
}

impl Services {
    /// The accounts go on from what they have kept in the project's folder.
    pub fn start(folder: &Path) -> Result<(Arc<Self>, ListeningServer)> {
        let path = folder.join(SETTINGS);
        let (settings, trial_token) = (Settings::read(&path)?, id::random()?);
        let services = Arc::new(Self {
            settings,
            old: OldSystem::new(settings),
            trial: Account::open(&path.with_file_name("trial.jsonl"), 7_000_001)?,
            live: Account::open(&path.with_file_name("live.jsonl"), 9_000_001)?,
            gates: [SECRETS[0].1, &trial_token, SECRETS[2].1].map(|token| Gate::new(token, settings.rate)),
            trial_token,
        });
        let shared = services.clone();
        let server = Server::new(move |request| shared.answer(request)).bind((Ipv4Addr::LOCALHOST, settings.port));
        let busy =
            |cause| Error::io("listen on", settings.url(), cause).hint("the demo's services may be running already");
        Ok((services, server.spawn().map_err(busy)?))
    }

    fn answer(&self, request: &mut Request<Body>) -> Reply {
        let path = request.uri().path().to_owned();
        let path: Vec<&str> = path.split('/').skip(1).collect();
        let (gate, account, rest) = match &path[..] {
            ["token"] => return self.token(request),
            ["totals"] => return reply(StatusCode::OK, self.totals()),
            ["old", rest @ ..] => (&self.gates[0], None, rest),
            ["trial", rest @ ..] => (&self.gates[1], Some(&self.trial), rest),
            ["live", rest @ ..] => (&self.gates[2], Some(&self.live), rest),
            _ => return not_found(),
        };
        if !gate.admits() {
            return with_header(refusal(StatusCode::TOO_MANY_REQUESTS, "too many requests"), RETRY_AFTER, "1");
        }
        if request.headers().get(AUTHORIZATION).is_none_or(|given| *given != gate.authorization) {
            return refusal(StatusCode::UNAUTHORIZED, "the token is missing or wrong");
        }
        match account {
            Some(account) => account.answer(request, rest),
            None => self.old.answer(request, rest).unwrap_or_else(not_found),
        }
    }

    /// OAuth 2 with client credentials, for the test account.
    fn token(&self, request: &mut Request<Body>) -> Reply {
        let (fields, secret) = (form(&account::small_body(request)), SECRETS[1].1);
        let basic = format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(format!("{CLIENT}:{secret}")));
        let has = |name: &str, value: &str| fields.get(name).is_some_and(|given| given == value);
        let is_in_header = request.headers().get(AUTHORIZATION).is_some_and(|given| *given == basic);
        match is_in_header || (has("client_id", CLIENT) && has("client_secret", secret)) {
            true => reply(StatusCode::OK, json!({"access_token": self.trial_token, "expires_in": 3600})),
            false => refusal(StatusCode::UNAUTHORIZED, "invalid_client"),
        }
    }

    /// What each service has, and how it has been asked since it started.
    pub fn totals(&self) -> Value {
        let [old, trial, live] = self.gates.each_ref().map(Gate::traffic);
        json!({
            "old": {"has": self.old.totals(), "traffic": old},
            "trial": {"has": self.trial.totals(), "traffic": trial},
            "live": {"has": self.live.totals(), "traffic": live},
        })
    }
}
