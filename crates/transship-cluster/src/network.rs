//! The cluster's ports and connections: in the clear on loopback, and otherwise with mutual TLS.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig};
use transship_connectors::http::Tls;
use transship_connectors::postgres::tls::{Verifier, certificates, unreadable};
use transship_core::{Error, Result};

use crate::address::Address;
use crate::wire::{Peer, root_cause};

/// A process that is silent for this long is taken for lost.
pub const PATIENCE: Duration = Duration::from_secs(5);
const PING_EVERY: Duration = Duration::from_secs(1);
const STREAM_WINDOW: u32 = 4 << 20;
/// So large that a call which nobody reads holds up no other.
const CONNECTION_WINDOW: u32 = 1 << 30;

const HOW_TO_SET: &str = "give --ca-file, --cert-file and --key-file to a scheduler or an executor, or set \
    TRANSSHIP_CLUSTER_CA_FILE, TRANSSHIP_CLUSTER_CERT_FILE and TRANSSHIP_CLUSTER_KEY_FILE for any command";

#[derive(Clone)]
pub struct Network(Option<Arc<Credentials>>);

struct Credentials {
    authority: Certificate,
    identity: Identity,
    key_file: PathBuf,
    /// For executors, whose addresses come and go.
    any_name: Arc<Verifier>,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| unreadable(path, cause))
}

fn needs_tls(what: String) -> Error {
    Error::usage(format!("{what}, so it needs mutual TLS")).hint(HOW_TO_SET)
}

impl Credentials {
    fn unusable(&self, cause: &tonic::transport::Error) -> Error {
        unreadable(&self.key_file, root_cause(cause)).hint("the key must be that of the certificate")
    }
}

impl Network {
    /// The environment gives the files that `tls` does not.
    pub fn new(tls: &Tls) -> Result<Self> {
        let file = |given: &Option<PathBuf>, name: &str| {
            let set = std::env::var_os(format!("TRANSSHIP_CLUSTER_{name}_FILE")).filter(|path| !path.is_empty());
            given.clone().or(set.map(PathBuf::from))
        };
        let (ca_file, cert_file, key_file) =
            match (file(&tls.ca_file, "CA"), file(&tls.cert_file, "CERT"), file(&tls.key_file, "KEY")) {
                (None, None, None) => return Ok(Self(None)),
                (Some(authority), Some(own), key) => (authority, own.clone(), key.unwrap_or(own)),
                _ => {
                    return Err(Error::usage("mutual TLS needs the authority's certificate, and one of its own")
                        .hint(HOW_TO_SET));
                }
            };
        for path in [&ca_file, &cert_file] {
            if certificates(path)?.is_empty() {
                return Err(unreadable(path, "it holds no certificate"));
            }
        }
        Ok(Self(Some(Arc::new(Credentials {
            authority: Certificate::from_pem(read(&ca_file)?),
            identity: Identity::from_pem(read(&cert_file)?, read(&key_file)?),
            any_name: Arc::new(Verifier::new(Some(certificates(&ca_file)?), false)),
            key_file,
        }))))
    }

    pub fn scheme(&self) -> &'static str {
        if self.0.is_some() { "https" } else { "http" }
    }

    /// Gives the address that it got, and the service, which ends only if it fails.
    pub fn listen(
        &self,
        address: SocketAddr,
        router: axum::Router,
    ) -> Result<(SocketAddr, BoxFuture<'static, Result<()>>)> {
        let mut server = Server::builder()
            .http2_keepalive_interval(Some(PING_EVERY))
            .http2_keepalive_timeout(Some(PATIENCE))
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        match &self.0 {
            Some(own) => {
                let tls = ServerTlsConfig::new().identity(own.identity.clone()).client_ca_root(own.authority.clone());
                server = server.tls_config(tls.timeout(PATIENCE)).map_err(|cause| own.unusable(&cause))?;
            }
            None if address.ip().is_loopback() => {}
            None => return Err(needs_tls(format!("the address {address} is not on loopback"))),
        }
        let failed = |cause: std::io::Error| {
            Error::system(format!("cannot listen on {address}: {cause}")).hint("choose another address with `--listen`")
        };
        let incoming = TcpIncoming::bind(address).map_err(failed)?.with_nodelay(Some(true));
        let bound = incoming.local_addr().map_err(failed)?;
        let service = server.add_routes(Routes::from(router)).serve_with_incoming(incoming);
        Ok((bound, service.map(|outcome| outcome.map_err(|cause| Error::system(root_cause(&cause)))).boxed()))
    }

    /// Connects at the first call, which must be made within a runtime, as must this.
    pub fn scheduler(&self, address: &Address) -> Result<Peer> {
        self.peer(address, format!("the scheduler at {address}"), true)
    }

    /// Likewise. Any certificate of the cluster's authority will do.
    pub fn executor(&self, address: &Address) -> Result<Peer> {
        self.peer(address, format!("the executor at {address}"), false)
    }

    fn peer(&self, address: &Address, name: String, checks_name: bool) -> Result<Peer> {
        let endpoint = Endpoint::from_shared(format!("{}://{address}", self.scheme()))
            .map_err(|_| Error::usage(format!("{:?} is not the name of a host", address.host)))?
            .connect_timeout(PATIENCE)
            .http2_keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PATIENCE)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        let endpoint = match &self.0 {
            Some(own) => {
                let tls = ClientTlsConfig::new().identity(own.identity.clone()).timeout(PATIENCE);
                let secured = if checks_name {
                    endpoint.tls_config(tls.ca_certificate(own.authority.clone()))
                } else {
                    endpoint.tls_config_with_verifier(tls, own.any_name.clone())
                };
                secured.map_err(|cause| own.unusable(&cause))?
            }
            None if address.is_secure => return Err(needs_tls(format!("the URL of {name} asks for encryption"))),
            None if !address.is_loopback() => return Err(needs_tls(format!("{name} is not on loopback"))),
            None => endpoint,
        };
        Ok(Peer { channel: endpoint.connect_lazy(), name: name.into() })
    }
}
