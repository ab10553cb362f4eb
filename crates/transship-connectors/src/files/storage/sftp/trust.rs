//! A server's key is always checked: against a stated fingerprint, or else against `known_hosts`.

use std::path::PathBuf;
use std::sync::Arc;

use russh::client::Handler;
use russh::keys::known_hosts::known_host_keys_path;
use russh::keys::{Algorithm, HashAlg, PublicKey, PublicKeyOrCertificate};
use transship_core::{Error, Result, set_flag};

use super::address::{Address, USUAL_PORT};
use crate::Connection;
use crate::files::disk::OnPath;

const SYSTEM_FILE: &str = "/etc/ssh/ssh_known_hosts";

#[derive(Clone, Default)]
pub struct Trust {
    stated: Option<String>,
    /// The server's keys, each with its file and line.
    known: Vec<(PublicKey, String)>,
    revoked: Vec<PublicKey>,
}

/// Why no session came about.
#[derive(Debug)]
pub enum Failure {
    Untrusted(Box<PublicKey>),
    Protocol(russh::Error),
}

impl From<russh::Error> for Failure {
    fn from(cause: russh::Error) -> Self {
        Self::Protocol(cause)
    }
}

fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

/// The fingerprint in `host_key`, which may also be a whole key, or a line that `ssh-keygen -l` prints.
pub fn stated(connection: &Connection) -> Result<Option<String>> {
    let Some(text) = &connection.host_key else { return Ok(None) };
    let digest = |word: &str| {
        let digest = word.strip_prefix("SHA256:").unwrap_or(word).trim_end_matches('=');
        (digest.len() == 43).then(|| format!("SHA256:{digest}"))
    };
    let of_key = |word: &str| russh::keys::parse_public_key_base64(word).ok().as_ref().map(fingerprint);
    text.split_whitespace().find_map(|word| digest(word).or_else(|| of_key(word))).map(Some).ok_or_else(|| {
        Error::usage("`host_key` is not a fingerprint")
            .hint("it starts with SHA256:, as `ssh-keygen -lf KEY.pub` prints it")
    })
}

/// An RSA key signs with any hash.
pub fn is_same_kind(a: &Algorithm, b: &Algorithm) -> bool {
    a == b || matches!((a, b), (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }))
}

impl Trust {
    pub fn new(connection: &Connection, address: &Address) -> Result<Self> {
        let mut trust = Self { stated: stated(connection)?, ..Self::default() };
        let usual = dirs::home_dir().map(|home| home.join(".ssh/known_hosts")).into_iter().chain([SYSTEM_FILE.into()]);
        let files: Vec<PathBuf> = match &connection.known_hosts {
            _ if trust.stated.is_some() => Vec::new(),
            Some(file) => vec![file.clone()],
            None => usual.filter(|file| file.exists()).collect(),
        };
        for file in files {
            let text = std::fs::read_to_string(&file).on("read", file.display())?;
            let revoked = text.lines().filter(|line| line.starts_with("@revoked"));
            let keys = revoked.filter_map(|line| line.split_whitespace().nth(3));
            trust.revoked.extend(keys.filter_map(|key| russh::keys::parse_public_key_base64(key).ok()));
            let known = known_host_keys_path(&address.host, address.port, &file)
                .map_err(|cause| Error::usage(format!("cannot use {}: {cause}", file.display())))?;
            trust.known.extend(known.into_iter().map(|(_, key)| (key, file.display().to_string())));
        }
        Ok(trust)
    }

    fn accepts(&self, key: &PublicKey) -> bool {
        let is_it = |other: &PublicKey| other.key_data() == key.key_data();
        let is_known = self.known.iter().any(|(known, _)| is_it(known)) && !self.revoked.iter().any(is_it);
        self.stated.as_ref().map_or(is_known, |stated| *stated == fingerprint(key))
    }

    /// The kinds of key to ask for, those that are known first.
    pub fn kinds(&self) -> Vec<Algorithm> {
        let mut kinds = russh::Preferred::DEFAULT.key.to_vec();
        kinds.sort_by_key(|kind| !self.known.iter().any(|(key, _)| is_same_kind(&key.algorithm(), kind)));
        kinds
    }

    /// A fingerprint does not tell which of the server's keys it is of.
    pub fn may_mean_another_key(&self) -> bool {
        self.stated.is_some()
    }

    pub fn refusal(&self, key: &PublicKey, address: &Address) -> Error {
        let (shown, Address { root, host, port, .. }) = (fingerprint(key), address);
        let expected = self.stated.as_ref().map(|_| "`host_key`").or(self.known.first().map(|(_, file)| file.as_str()));
        if let Some(expected) = expected {
            return Error::system(format!("the host key of {root} is {shown}, which {expected} does not vouch for"))
                .hint("someone may be in between: ask the server's administrator whether its key has changed")
                .hint(format!("only if it has, put the new one in {expected}"));
        }
        let name = if *port == USUAL_PORT { host.clone() } else { format!("[{host}]:{port}") };
        Error::usage(format!("the host key of {root} is not known; its fingerprint is {shown}"))
            .hint("have the server's administrator confirm that fingerprint")
            .hint(format!(
                "then state it as the connection's `host_key`, as in {} or `to.host_key`",
                set_flag("from.host_key", &shown)
            ))
            .hint(format!(
                "or add this line to ~/.ssh/known_hosts: {name} {}",
                key.to_openssh().unwrap_or_default().trim()
            ))
    }
}

impl Handler for Checker {
    type Error = Failure;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool, Failure> {
        match presented {
            PublicKeyOrCertificate::PublicKey { key, .. } if self.0.accepts(key) => Ok(true),
            PublicKeyOrCertificate::PublicKey { key, .. } => Err(Failure::Untrusted(key.clone().into())),
            PublicKeyOrCertificate::Certificate(_) => Ok(false),
        }
    }
}

pub struct Checker(pub Arc<Trust>);
