//! Credentials that have to be fetched: a session, or an OAuth 2 token.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use indexmap::IndexMap;
use reqwest::Method;
use reqwest::header::{HeaderMap, SET_COOKIE};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use transship_core::{Error, Memory, Result, Secret, id};
use url::Url;

use super::auth::Credential;
use super::redactor::SHORTEST_KEY;
use super::{Client, Failure, Outcome, Payload, Request, header, web_url};
use crate::http::json::{Json, JsonPath, plain};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Login {
    /// The path to log in at.
    post: Option<String>,
    /// The fields to send as JSON.
    #[schemars(with = "IndexMap<String, String>")]
    body: IndexMap<String, Secret>,
    /// The fields to send as a form.
    #[schemars(with = "IndexMap<String, String>")]
    form: IndexMap<String, Secret>,
    /// Where the reply has the session's token, such as `$.token`. Without it, the reply's cookies are the session.
    #[schemars(with = "Option<String>")]
    token: Option<JsonPath>,
    /// The header that carries the token, if not `Authorization: Bearer`.
    header: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OAuth2 {
    /// Where tokens are fetched.
    #[schemars(with = "String")]
    token_url: Secret,
    /// The client's id.
    client_id: Option<String>,
    /// The client's secret.
    #[schemars(with = "Option<String>")]
    client_secret: Option<Secret>,
    /// Where the secret goes: `basic` or `body`. Without it, the second is tried if the first is refused.
    client_auth: Option<ClientAuth>,
    /// The scopes to ask for, with spaces between them.
    scope: Option<String>,
    /// The first refresh token. Each that the server gives in its place is saved.
    #[schemars(with = "Option<String>")]
    refresh_token: Option<Secret>,
    /// A signed assertion to exchange for tokens.
    jwt: Option<Jwt>,
    /// More fields for the token request, such as `audience`.
    params: IndexMap<String, String>,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ClientAuth {
    Basic,
    Body,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Jwt {
    /// An RSA private key, as PEM text.
    #[schemars(with = "String")]
    private_key: Secret,
    /// The claim `iss`, if it is not `client_id`.
    issuer: Option<String>,
    /// The claim `sub`.
    subject: Option<String>,
    /// The claim `aud`, if it is not `token_url`.
    audience: Option<String>,
    /// The key's id.
    key_id: Option<String>,
}

fn post_form<'a>(url: Url, fields: impl Iterator<Item = (&'a str, &'a str)>) -> Request {
    let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    Request {
        method: Method::POST,
        body: Some(Payload::of("application/x-www-form-urlencoded", form)),
        ..Request::get(url)
    }
}

fn text_at(reply: &[u8], path: &JsonPath) -> Option<String> {
    Json::parse(std::str::from_utf8(reply).ok()?).ok()?.value(path).map(plain)
}

impl Login {
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.body.values().chain(self.form.values())
    }

    pub fn request(&self, client: &Client) -> Result<Request> {
        let url = client.resolve(self.post.as_deref().unwrap_or_default())?;
        if !client.trusts(&url) {
            return Err(Error::usage("`auth.login` is at another origin than `url`").hint("list it in `origins`"));
        }
        if self.post.is_none() || self.body.is_empty() == self.form.is_empty() {
            return Err(Error::usage("`auth.login` takes `post`, and either `body` or `form`"));
        }
        let mut request = post_form(url, self.form.iter().map(|(name, value)| (name.as_str(), value.expose())));
        if !self.body.is_empty() {
            let body: Value = self.body.iter().map(|(name, value)| (name, value.expose())).collect();
            request.body = Some(Payload::json(body.to_string()));
        }
        Ok(Request { headers: client.headers.clone(), ..request })
    }

    pub fn fetch(&self, client: &Client) -> Result<Credential> {
        let (headers, reply) = client.call_for_token(&self.request(client)?)?;
        let lacks = |what: &str| {
            Error::system(format!("the reply to the login has {what}")).hint("check `auth.login` and its password")
        };
        let Some(path) = &self.token else {
            let cookies =
                headers.get_all(SET_COOKIE).iter().filter_map(|cookie| cookie.to_str().ok()?.split(';').next());
            let cookies: IndexMap<&str, &str> = cookies.filter_map(|cookie| cookie.split_once('=')).collect();
            cookies.values().filter(|value| value.len() >= SHORTEST_KEY).for_each(|value| client.redactor.add(value));
            let pairs: Vec<String> = cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
            return if pairs.is_empty() {
                Err(lacks("no cookie"))
            } else {
                Credential::fetched("cookie", &pairs.join("; "), None)
            };
        };
        let token = text_at(&reply, path).ok_or_else(|| lacks(&format!("nothing at {path}")))?;
        client.redactor.add(&token);
        match &self.header {
            Some(name) => Credential::fetched(name, &token, None),
            None => Credential::fetched("authorization", &format!("Bearer {token}"), None),
        }
    }
}

impl Jwt {
    fn key(&self) -> Result<RsaKeyPair> {
        let key = match PrivateKeyDer::from_pem_slice(self.private_key.expose().as_bytes()) {
            Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
            Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
            _ => None,
        };
        key.ok_or_else(|| {
            Error::usage("`jwt.private_key` is not an unencrypted RSA key of 2048 to 4096 bits, as PEM text")
        })
    }

    fn assertion(&self, oauth2: &OAuth2) -> Result<String> {
        let encoded = |mut part: Value| {
            part.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
            BASE64_URL_SAFE_NO_PAD.encode(part.to_string())
        };
        let (key, now) = (self.key()?, chrono::Utc::now().timestamp());
        let claims = json!({
            "iss": self.issuer.as_ref().or(oauth2.client_id.as_ref()),
            "sub": self.subject,
            "aud": self.audience.as_deref().unwrap_or(oauth2.token_url.expose()),
            "scope": oauth2.scope,
            "iat": now,
            "exp": now + 180,
            "jti": id::random()?,
        });
        let signed = [json!({"alg": "RS256", "typ": "JWT", "kid": self.key_id}), claims].map(encoded).join(".");
        let mut signature = vec![0; key.public().modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &ring::rand::SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(|_| Error::system("the assertion could not be signed"))?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}

impl OAuth2 {
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.client_secret.iter().chain(&self.refresh_token).chain(self.jwt.iter().map(|jwt| &jwt.private_key))
    }

    pub fn url(&self) -> Result<Url> {
        web_url("`token_url`", Url::parse(self.token_url.expose()))
    }

    pub fn rotates(&self) -> bool {
        self.refresh_token.is_some()
    }

    pub fn check(&self) -> Result<()> {
        self.url()?;
        match (&self.jwt, &self.refresh_token) {
            (Some(_), Some(_)) => Err(Error::usage("`auth.oauth2` takes `jwt` or `refresh_token`, but not both")),
            (Some(jwt), None) => jwt.key().map(drop),
            (None, None) if self.client_id.is_none() || self.client_secret.is_none() => {
                Err(Error::usage("`auth.oauth2` needs `client_id` and `client_secret`, or `refresh_token`, or `jwt`"))
            }
            (None, _) => Ok(()),
        }
    }

    pub fn fetch(&self, client: &Client, memory: Option<&dyn Memory>) -> Result<Credential> {
        let (asked, mut reply) = (Instant::now(), Vec::new());
        let field = |reply: &[u8], name: &str| text_at(reply, &name.to_owned().try_into().ok()?);
        if let Some((first, memory)) = self.refresh_token.as_ref().zip(memory) {
            // Named after the first token, so that a newly configured one starts a new line.
            let name = format!("refresh token {} {}", self.url()?.origin().ascii_serialization(), first.expose());
            memory.change(&name, &mut |saved| {
                let token = saved.as_ref().unwrap_or(first).expose();
                client.redactor.add(token);
                reply = self.exchange(client, &[("grant_type", "refresh_token"), ("refresh_token", token)])?;
                Ok(field(&reply, "refresh_token").inspect(|next| client.redactor.add(next)).map(Secret::from))
            })?;
        } else if let Some(jwt) = &self.jwt {
            let assertion = jwt.assertion(self)?;
            client.redactor.add(&assertion);
            let grant = [("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &assertion)];
            reply = self.exchange(client, &grant)?;
        } else {
            reply = self.exchange(client, &[("grant_type", "client_credentials")])?;
        }
        let token = field(&reply, "access_token").ok_or_else(|| {
            let said = field(&reply, "error").map(|error| format!(": {}", client.quote(error.as_bytes())));
            Error::system(format!("the reply from `token_url` has no access_token{}", said.unwrap_or_default()))
        })?;
        client.redactor.add(&token);
        let life = field(&reply, "expires_in").and_then(|seconds| seconds.parse::<u32>().ok()).filter(|life| *life > 0);
        let renew_at = life.map(|seconds| asked + Duration::from_secs(seconds.into()).mul_f32(0.9));
        Credential::fetched("authorization", &format!("Bearer {token}"), renew_at)
    }

    fn exchange(&self, client: &Client, grant: &[(&str, &str)]) -> Result<Vec<u8>> {
        let (id, secret) = (self.client_id.as_deref(), self.client_secret.as_ref().map(Secret::expose));
        let send = |way| -> Outcome<Vec<u8>> {
            let (mut optional, mut headers) = (vec![("scope", self.scope.as_deref())], HeaderMap::new());
            match (way, id.zip(secret)) {
                (ClientAuth::Basic, Some((id, secret))) => {
                    headers = Credential::basic(id, secret, &client.redactor)?.headers
                }
                _ => optional.extend([("client_id", id), ("client_secret", secret)]),
            }
            headers.extend([header("accept", "application/json")?]);
            let given = optional.into_iter().filter_map(|(name, value)| Some((name, value?)));
            let more = self.params.iter().map(|(name, value)| (name.as_str(), value.as_str()));
            let request = post_form(self.url()?, grant.iter().copied().chain(given).chain(more));
            client.call_for_token(&Request { headers, ..request }).map(|(_, reply)| reply)
        };
        let may_switch = self.client_auth.is_none() && secret.is_some();
        Ok(match send(self.client_auth.unwrap_or(ClientAuth::Basic)) {
            // To offer a refused grant again could get all its tokens revoked.
            Err(Failure::Refused(_, error)) if may_switch && !error.message().contains("invalid_grant") => {
                send(ClientAuth::Body)
            }
            other => other,
        }?)
    }
}
