//! The connections beneath a client: TLS, proxies and timeouts.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::blocking::Client;
use reqwest::{Certificate, Identity, Proxy, redirect};
use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::{Error, Kind, Result};
use url::Url;

use super::guard::Guard;
use super::redactor::Redactor;
use super::{Failure, web_url};
use crate::Connection;

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tls {
    /// A PEM file of private authorities to trust, beside the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM file with the certificate to show the API, for mutual TLS.
    pub cert_file: Option<PathBuf>,
    /// A PEM file with that certificate's private key, if `cert_file` does not hold it.
    pub key_file: Option<PathBuf>,
}

impl Tls {
    pub fn resolve_paths(&mut self, folder: &Path) {
        for path in [&mut self.ca_file, &mut self.cert_file, &mut self.key_file].into_iter().flatten() {
            *path = folder.join(&path);
        }
    }
}

pub struct Transport {
    pub timeout: Duration,
    /// Only for links that rows give.
    pub guard: Option<Arc<Guard>>,
    tls: Tls,
    proxy: Option<Url>,
    /// For plain HTTP, which need not load the system's authorities; for TLS; and for TLS with our certificate.
    clients: [OnceLock<Result<Client>>; 3],
}

fn read(path: &PathBuf) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| Error::io("read", path.display(), cause).with_kind(Kind::Usage))
}

impl Transport {
    pub fn new(connection: &Connection) -> Result<Self> {
        if connection.tls.key_file.is_some() && connection.tls.cert_file.is_none() {
            return Err(Error::usage("`tls.key_file` needs `tls.cert_file`"));
        }
        Ok(Self {
            timeout: connection.timeout.map_or(Duration::from_secs(60), |timeout| timeout.0),
            guard: None,
            tls: connection.tls.clone(),
            proxy: connection.proxy.as_ref().map(|url| web_url("`proxy`", Url::parse(url.expose()))).transpose()?,
            clients: Default::default(),
        })
    }

    pub fn guarded(&self, guard: Guard) -> Self {
        let (tls, proxy) = (self.tls.clone(), self.proxy.clone());
        Self { timeout: self.timeout, guard: Some(Arc::new(guard)), tls, proxy, clients: Default::default() }
    }

    pub fn certificates(&self) -> Result<(Vec<Certificate>, Option<Identity>)> {
        let authorities = |path: &PathBuf| {
            let found = Certificate::from_pem_bundle(&read(path)?).ok().filter(|found| !found.is_empty());
            found.ok_or_else(|| Error::usage(format!("{} holds no PEM certificate", path.display())))
        };
        let identity = |path: &PathBuf| {
            let key = self.tls.key_file.as_ref().map(read).transpose()?.unwrap_or_default();
            Identity::from_pem(&[read(path)?, key].join(&b'\n')).map_err(|_| {
                Error::usage("`tls.cert_file` and `tls.key_file` do not hold a PEM certificate and its unencrypted key")
            })
        };
        let authorities = self.tls.ca_file.as_ref().map(authorities).transpose()?.unwrap_or_default();
        Ok((authorities, self.tls.cert_file.as_ref().map(identity).transpose()?))
    }

    /// Our certificate is a credential, and is shown only to a server that `is_trusted`.
    pub fn client(&self, url: &Url, is_trusted: bool) -> Result<&Client> {
        let uses_tls = self.proxy.iter().chain([url]).any(|url| url.scheme() == "https");
        let shows_identity = uses_tls && is_trusted && self.tls.cert_file.is_some();
        let build = || {
            let (authorities, identity) = self.certificates()?;
            let builder = Client::builder()
                .use_rustls_tls()
                .tls_built_in_root_certs(uses_tls)
                .redirect(redirect::Policy::none())
                .user_agent(concat!("transship/", env!("CARGO_PKG_VERSION")))
                .timeout(self.timeout);
            let mut builder = authorities.into_iter().fold(builder, |builder, own| builder.add_root_certificate(own));
            if let Some(identity) = identity.filter(|_| shows_identity) {
                builder = builder.identity(identity);
            }
            if let Some(guard) = &self.guard {
                builder = builder.dns_resolver(guard.clone());
            }
            if let Some(proxy) = &self.proxy {
                builder = builder.proxy(Proxy::all(proxy.clone()).map_err(|_| Error::usage("`proxy` cannot be used"))?);
            }
            builder.build().map_err(|cause| Error::usage(format!("`tls` cannot be used: {}", first_cause(&cause))))
        };
        let [plain, anonymous, identified] = &self.clients;
        let client = match (uses_tls, shows_identity) {
            (false, _) => plain,
            (true, false) => anonymous,
            (true, true) => identified,
        };
        client.get_or_init(build).as_ref().map_err(Error::clone)
    }
}

pub fn first_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), first_cause)
}

/// Says why a request got no answer.
pub fn failure(label: &str, cause: reqwest::Error, redactor: &Redactor) -> Failure {
    let cause = redactor.redact(&first_cause(&cause.without_url()));
    let error = Error::system(format!("{label} failed: {cause}"));
    // The libraries beneath keep their errors' types to themselves.
    let lasting = [
        ("invalid peer certificate", "if a private authority signed the server's certificate, set `tls.ca_file`"),
        ("received fatal alert", "if the server wants a certificate from its callers, check `tls.cert_file`"),
        ("corrupt message", "check whether the URL should start with http://"),
        ("proxy authorization", "check the user and the password in `proxy`"),
    ];
    match lasting.iter().find(|(words, _)| cause.contains(words)) {
        Some((_, hint)) => Failure::Final(error.hint(hint)),
        None if cause.contains("tunnel") => {
            Failure::Passing(error.hint("the proxy did not let it through: check `proxy`, and its user and password"))
        }
        None => Failure::Passing(error),
    }
}
