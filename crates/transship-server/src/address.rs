//! Where the server listens, and the names under which it answers.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use transship_core::{Error, Result};
use transship_engine::ServerOptions;
use url::{Host, Url};

const PORT: u16 = 8080;

pub struct Address {
    /// What people type, such as `https://transship.example.com`.
    pub origin: String,
    /// The name in `url`.
    name: Option<String>,
    has_tls: bool,
}

/// The socket that the options ask for. Plain HTTP leaves the machine only if they say so.
pub fn socket(options: &ServerOptions) -> Result<SocketAddr> {
    let text = options.listen.as_deref().unwrap_or("127.0.0.1");
    let of_port = text.trim_start_matches(':').parse::<u16>().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    let of_host = || text.parse::<IpAddr>().ok().map(|host| SocketAddr::new(host, PORT));
    let resolved = || text.to_socket_addrs().ok()?.min();
    let socket: SocketAddr = of_port.or_else(of_host).or_else(resolved).ok_or_else(|| {
        Error::usage(format!("{text:?} is no address to listen on")).hint("write it like 127.0.0.1:8080")
    })?;
    if options.tls.certificate.is_some() != options.tls.key.is_some() {
        return Err(Error::usage("TLS needs both a certificate and its key").hint("give `--tls-cert` and `--tls-key`"));
    }
    if !socket.ip().is_loopback() && options.tls.key.is_none() && !options.behind_proxy {
        return Err(Error::usage(format!("on {socket}, passwords and data would cross the network unencrypted"))
            .hint("give a certificate with `--tls-cert` and `--tls-key`")
            .hint("if a proxy in front does the TLS, say so with `--behind-proxy --url https://NAME`"));
    }
    if options.behind_proxy && options.url.is_none() {
        return Err(Error::usage("behind a proxy, the server must know the address that people use")
            .hint("give it like `--url https://transship.example.com`"));
    }
    Ok(socket)
}

/// Whether what is sent there is encrypted, or stays on the machine.
pub fn is_private(url: &Url) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(host)) => host.is_loopback(),
        Some(Host::Ipv6(host)) => host.is_loopback(),
        None => false,
    };
    url.scheme() == "https" || url.scheme() == "http" && is_loopback
}

impl Address {
    pub fn new(options: &ServerOptions, socket: SocketAddr) -> Result<Self> {
        let has_tls = options.tls.key.is_some();
        let Some(text) = &options.url else {
            let scheme = if has_tls { "https" } else { "http" };
            let origin = match socket.ip().is_unspecified() {
                true => format!("{scheme}://localhost:{}", socket.port()),
                false => format!("{scheme}://{socket}"),
            };
            return Ok(Self { origin, name: None, has_tls });
        };
        let url = Url::parse(text).ok().filter(|url| is_private(url) && url.path() == "/" && url.query().is_none());
        let url = url.ok_or_else(|| {
            Error::usage(format!("the server's url {text:?} must be https:// and a name, with no path"))
                .hint("write it like https://transship.example.com")
        })?;
        Ok(Self { origin: url.origin().ascii_serialization(), name: url.host_str().map(str::to_owned), has_tls })
    }

    pub fn is_https(&self) -> bool {
        self.origin.starts_with("https:")
    }

    /// A stranger's name that is made to resolve to this machine would let their pages in. With TLS, the certificate
    /// keeps such names out.
    pub fn answers_to(&self, host: &str) -> bool {
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || host.eq_ignore_ascii_case("localhost")
            || self.name.as_ref().map_or(self.has_tls, |name| host.eq_ignore_ascii_case(name))
    }
}
