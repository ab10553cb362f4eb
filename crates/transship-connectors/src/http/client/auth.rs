//! The ways to prove who is calling, and the one credential that all of a connection's requests share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::{Error, Memory, Result, Secret};
use url::Url;

use super::redactor::Redactor;
use super::tokens::{Login, OAuth2};
use super::{Client, Failure, Outcome, Request, decoded, header};
use crate::Connection;
use crate::http::template::set_param;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    /// A token for the header `Authorization: Bearer`.
    #[schemars(with = "Option<String>")]
    pub bearer: Option<Secret>,
    /// A user and a password.
    pub basic: Option<Basic>,
    /// A key in a header or in the query.
    pub api_key: Option<ApiKey>,
    /// A request that begins a session.
    pub login: Option<Login>,
    /// Tokens from an OAuth 2 server.
    pub oauth2: Option<OAuth2>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Basic {
    /// The user, or a key that stands for one.
    #[schemars(with = "String")]
    #[serde(alias = "username")]
    user: Secret,
    /// The password, if there is one.
    #[schemars(with = "Option<String>")]
    password: Option<Secret>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ApiKey {
    /// The header that carries the key.
    header: Option<String>,
    /// The query parameter that carries the key.
    query: Option<String>,
    /// The key.
    #[schemars(with = "String")]
    value: Secret,
}

impl Auth {
    pub fn ways(&self) -> usize {
        let Self { bearer, basic, api_key, login, oauth2 } = self;
        let ways = [bearer.is_some(), basic.is_some(), api_key.is_some(), login.is_some(), oauth2.is_some()];
        ways.into_iter().filter(|is_set| *is_set).count()
    }

    pub(super) fn secrets(&self) -> Vec<&str> {
        // Without a password, the user is the secret.
        let basic = self.basic.iter().map(|Basic { user, password }| {
            password.as_ref().filter(|password| !password.expose().is_empty()).unwrap_or(user)
        });
        let fixed = self.bearer.iter().chain(basic).chain(self.api_key.iter().map(|key| &key.value));
        let fetching = self.login.iter().flat_map(Login::secrets).chain(self.oauth2.iter().flat_map(OAuth2::secrets));
        fixed.chain(fetching).map(Secret::expose).collect()
    }
}

#[derive(Default)]
pub struct Credential {
    pub headers: HeaderMap,
    param: Option<(String, Secret)>,
    pub is_renewable: bool,
    renew_at: Option<Instant>,
    has_served: AtomicBool,
}

impl Credential {
    fn in_header(name: &str, value: &str) -> Result<Self> {
        Ok(Self { headers: HeaderMap::from_iter([header(name, value)?]), ..Self::default() })
    }

    pub fn basic(user: &str, password: &str, redactor: &Redactor) -> Result<Self> {
        let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
        redactor.add(&encoded);
        Self::in_header("authorization", &format!("Basic {encoded}"))
    }

    pub fn fetched(name: &str, value: &str, renew_at: Option<Instant>) -> Result<Self> {
        Ok(Self { is_renewable: true, renew_at, ..Self::in_header(name, value)? })
    }

    pub fn apply(&self, request: &mut Request) {
        request.headers.extend(self.headers.clone());
        if let Some((name, key)) = &self.param {
            set_param(&mut request.url, name, Some(key.expose()));
        }
    }

    /// Whether the server has ever accepted it.
    pub fn has_served(&self) -> bool {
        self.has_served.load(Relaxed)
    }

    pub fn note_served(&self) {
        self.has_served.store(true, Relaxed);
    }
}

pub struct Authenticator {
    auth: Auth,
    memory: Option<Arc<dyn Memory>>,
    /// A failed login is kept too, since to repeat it for each request could lock the account.
    current: Mutex<Option<Result<Arc<Credential>>>>,
}

impl Authenticator {
    pub fn new(
        connection: &Connection,
        base: &Url,
        memory: Option<Arc<dyn Memory>>,
        redactor: &Redactor,
    ) -> Result<Self> {
        let mut auth = connection.auth.clone();
        if auth.ways() == 0 && !base.username().is_empty() {
            let password = base.password().map(|password| decoded(password).into()).or(connection.password.clone());
            auth.basic = Some(Basic { user: decoded(base.username()).into(), password });
            auth.secrets().into_iter().for_each(|secret| redactor.add(secret));
        }
        let fixed = match &auth {
            _ if auth.ways() > 1 => {
                return Err(Error::usage("`auth` takes only one of bearer, basic, api_key, login and oauth2"));
            }
            Auth { bearer: Some(secret), .. }
            | Auth { basic: Some(Basic { user: secret, password: None }), .. }
            | Auth { api_key: Some(ApiKey { value: secret, .. }), .. }
                if secret.expose().trim().is_empty() =>
            {
                return Err(Error::usage("`auth` has no value for `bearer`, `basic.user` or `api_key.value`"));
            }
            Auth { bearer: Some(token), .. } => {
                Some(Credential::in_header("authorization", &format!("Bearer {}", token.expose().trim()))?)
            }
            Auth { basic: Some(Basic { user, password }), .. } => {
                Some(Credential::basic(user.expose(), password.as_ref().map_or("", Secret::expose), redactor)?)
            }
            Auth { api_key: Some(ApiKey { header, query, value }), .. } => Some(match (header, query) {
                (Some(name), None) => Credential::in_header(name, value.expose())?,
                (None, Some(name)) => {
                    Credential { param: Some((name.clone(), value.clone())), ..Credential::default() }
                }
                _ => return Err(Error::usage("`auth.api_key` takes either `header` or `query`")),
            }),
            _ => (auth.ways() == 0).then(Credential::default),
        };
        Ok(Self { auth, memory, current: Mutex::new(fixed.map(|fixed| Ok(Arc::new(fixed)))) })
    }

    pub fn check(&self, client: &Client) -> Result<()> {
        self.auth.login.iter().try_for_each(|login| login.request(client).map(drop))?;
        self.auth.oauth2.iter().try_for_each(|oauth2| oauth2.check())
    }

    pub fn check_memory(&self) -> Result<()> {
        match self.auth.oauth2.as_ref().is_some_and(OAuth2::rotates) && self.memory.is_none() {
            true => {
                Err(Error::usage("a server may replace a `refresh_token`, and only a project can save the new one")
                    .hint("name the connection in transship.yaml"))
            }
            false => Ok(()),
        }
    }

    pub fn is_set(&self) -> bool {
        self.auth.ways() > 0
    }

    pub fn is_token_url(&self, url: &Url) -> bool {
        self.auth.oauth2.as_ref().is_some_and(|oauth2| oauth2.url().is_ok_and(|own| own == *url))
    }

    /// Fetches one if there is none, while the other requests wait.
    pub fn credential(&self, client: &Client) -> Outcome<Arc<Credential>> {
        let mut current = self.current.lock();
        let is_due = |known: &Arc<Credential>| known.renew_at.is_some_and(|due| due <= Instant::now());
        current.take_if(|known| known.as_ref().is_ok_and(is_due));
        let fetch = || match (&self.auth.login, &self.auth.oauth2) {
            (Some(login), _) => login.fetch(client),
            (_, Some(oauth2)) => oauth2.fetch(client, self.memory.as_deref()),
            _ => Ok(Credential::default()),
        };
        current.get_or_insert_with(|| fetch().map(Arc::new)).clone().map_err(Failure::Final)
    }

    /// Has the next request fetch a new credential, unless another has done so since `refused` was handed out.
    pub fn forget(&self, refused: &Arc<Credential>) {
        self.current.lock().take_if(|known| known.as_ref().is_ok_and(|known| Arc::ptr_eq(known, refused)));
    }

    /// A server may repeat our key in a link to another.
    pub fn remove_from(&self, url: &mut Url) {
        if let Some(ApiKey { query: Some(name), value, .. }) = &self.auth.api_key
            && url.query_pairs().any(|(own, key)| own == *name && key == value.expose())
        {
            set_param(url, name, None);
        }
    }
}
