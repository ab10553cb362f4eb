//! HashiCorp Vault: its KV v2 engine for secrets, and its Transit engine for the master key.

use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};
use secrecy::zeroize::Zeroizing;
use serde_json::{Map, Value, json};
use transship_core::{Error, Kind, Result};

use crate::http::{Reply, Server};
use crate::options::{VaultOptions, variable};

/// How often a change to an entry starts again because someone else has changed it.
const MOST_CONFLICTS: usize = 10;

pub struct Vault {
    server: Server,
    headers: HeaderMap,
    token: Zeroizing<String>,
}

/// The fields of a KV entry.
pub type Fields = Map<String, Value>;

impl Vault {
    pub fn new(options: &VaultOptions) -> Result<Self> {
        let missing = |what: &str, how: &str| Error::usage(format!("Vault's {what} is not set")).hint(how);
        let url = options.url.clone().or_else(|| variable("VAULT_ADDR"));
        let url = url.ok_or_else(|| missing("address", "set VAULT_ADDR, or `vault.url` in the project file"))?;
        let of_login = || std::fs::read_to_string(dirs::home_dir()?.join(".vault-token")).ok();
        let token = options.token.as_ref().map(|token| token.expose().to_owned());
        let token =
            token.or_else(|| variable("VAULT_TOKEN")).or_else(of_login).filter(|token| !token.trim().is_empty());
        let token = token.ok_or_else(|| missing("token", "set VAULT_TOKEN, or run `vault login`"))?;
        let token = Zeroizing::new(token.trim().to_owned());
        let namespace = options.namespace.clone().or_else(|| variable("VAULT_NAMESPACE"));
        let mut headers = HeaderMap::new();
        for (name, value) in [("x-vault-token", Some(&*token)), ("x-vault-namespace", namespace.as_ref())] {
            let Some(value) = value else { continue };
            let unfit = |_| Error::usage(format!("the value for Vault's header {name} has a control character"));
            headers.insert(name, HeaderValue::from_str(value).map_err(unfit)?);
        }
        let ca_file = options.ca_file.clone().or_else(|| variable("VAULT_CACERT").map(PathBuf::from));
        Ok(Self { server: Server::new("Vault", &url, ca_file.as_deref())?, headers, token })
    }

    /// With a body it writes, and without one it reads.
    fn call(&self, path: &[&str], body: Option<&Value>) -> Result<Reply> {
        if path.iter().flat_map(|part| part.split('/')).any(|part| part == "." || part == "..") {
            return Err(Error::usage(format!("the Vault path {} has a `.` or `..` in it", path.join("/"))));
        }
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let reply = self.server.call(&method, &[&["v1"], path].concat(), &self.headers, body);
        reply.map_err(|error| {
            let origin = self.server.url.origin().ascii_serialization();
            error.hint(format!("check {origin}; for a private authority, set VAULT_CACERT"))
        })
    }

    fn data(&self, path: &[&str], mut reply: Reply) -> Result<Value> {
        if reply.status.is_success() {
            return Ok(reply.body.get_mut("data").map(Value::take).unwrap_or_default());
        }
        let reasons = reply.body["errors"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let words: Vec<&str> =
            reasons.flat_map(str::split_whitespace).filter(|word| *word != self.token.as_str()).collect();
        let message = format!("Vault answers {} for {}: {}", reply.status, path.join("/"), words.join(" "));
        let kind = if reply.is_passing() { Kind::System } else { Kind::Usage };
        let error = Error::new(kind, message.trim_end_matches([':', ' ']));
        Err(match reply.status {
            StatusCode::FORBIDDEN => error.hint("check that the token is valid, and that its policy allows that path"),
            StatusCode::NOT_FOUND => error.hint("check `mount` and the name in the project file"),
            status if status.is_redirection() => error.hint("no redirect is followed: name the active server"),
            _ => error,
        })
    }

    fn write(&self, path: &[&str], body: &Value) -> Result<Value> {
        self.data(path, self.call(path, Some(body))?)
    }

    /// An entry's fields and version. One that is absent or deleted has no fields.
    pub fn entry(&self, mount: &str, name: &str) -> Result<(Fields, u64)> {
        let path = [mount, "data", name];
        let reply = self.call(&path, None)?;
        let is_absent =
            reply.status == StatusCode::NOT_FOUND && reply.body.is_object() && reply.body["errors"][0].is_null();
        let data = if is_absent { reply.body["data"].clone() } else { self.data(&path, reply)? };
        Ok((data["data"].as_object().cloned().unwrap_or_default(), data["metadata"]["version"].as_u64().unwrap_or(0)))
    }

    /// Writes the next version of an entry, if `change` says that it changed something.
    pub fn change_entry(&self, mount: &str, name: &str, change: impl Fn(&mut Fields) -> bool) -> Result<bool> {
        let mut conflicts = 0;
        loop {
            let (mut fields, version) = self.entry(mount, name)?;
            if !change(&mut fields) {
                return Ok(false);
            }
            match self.write(&[mount, "data", name], &json!({"options": {"cas": version}, "data": fields})) {
                Err(error) if error.message().contains("check-and-set") && conflicts < MOST_CONFLICTS => conflicts += 1,
                outcome => return outcome.map(|_| true),
            }
        }
    }

    pub fn encrypt(&self, mount: &str, key: &str, bytes: &[u8]) -> Result<Vec<u8>> {
        // Vault would make a key for a mistyped name. A token that may not look it up is given the benefit of the doubt.
        if self.call(&[mount, "keys", key], None)?.status == StatusCode::NOT_FOUND {
            return Err(Error::usage(format!("Vault has no key {key:?} in {mount}"))
                .hint(format!("check the name, or make it with `vault write -f {mount}/keys/{key}`")));
        }
        let data = self.write(&[mount, "encrypt", key], &json!({"plaintext": BASE64_STANDARD.encode(bytes)}))?;
        Ok(data["ciphertext"].as_str().unwrap_or_default().into())
    }

    pub fn decrypt(&self, mount: &str, key: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        let data = self.write(&[mount, "decrypt", key], &json!({"ciphertext": String::from_utf8_lossy(sealed)}))?;
        Ok(BASE64_STANDARD.decode(data["plaintext"].as_str().unwrap_or_default()).unwrap_or_default())
    }

    /// Adds a version to the key. The earlier ones still decrypt.
    pub fn rotate(&self, mount: &str, key: &str) -> Result<()> {
        self.write(&[mount, "keys", key, "rotate"], &json!({})).map(drop)
    }
}
