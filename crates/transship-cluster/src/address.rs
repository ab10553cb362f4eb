//! Addresses as people write them.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use transship_core::{Error, Result, without_passwords};
use url::Url;

pub const SCHEDULER_PORT: u16 = 50050;
const SCHEMES: [&str; 7] = ["http", "https", "grpc", "grpcs", "df", "ballista", "tcp"];

/// Where a process of the cluster answers.
#[derive(Debug, Clone)]
pub struct Address {
    /// An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
    /// Whether the URL itself asks for TLS.
    pub is_secure: bool,
}

impl Address {
    pub fn new(host: &str, port: u16) -> Self {
        Self { host: host.trim_matches(['[', ']']).to_owned(), port, is_secure: false }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
        let scheme = scheme.to_lowercase();
        // Under a scheme of no meaning, the ports 80 and 443 are kept.
        let url = Url::parse(&format!("cluster://{rest}")).ok().filter(|url| {
            SCHEMES.contains(&scheme.as_str()) && !url.authority().contains('@') && url.path().len() <= 1
        });
        let address = url.and_then(|url| Some(Self::new(url.host_str()?, url.port().unwrap_or(SCHEDULER_PORT))));
        let address = address.filter(|address| !address.host.is_empty()).ok_or_else(|| {
            Error::usage(format!("{:?} is not the address of a scheduler", without_passwords(text)))
                .hint("write it like `http://127.0.0.1:50050` or `https://scheduler.example.com:50050`")
        })?;
        Ok(Self { is_secure: scheme.ends_with('s'), ..address })
    }

    pub fn is_loopback(&self) -> bool {
        self.host.eq_ignore_ascii_case("localhost") || self.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Reads an address to listen on. A port alone is on loopback, and a host alone has the `usual` port.
pub fn listening(text: &str, usual: u16) -> Result<SocketAddr> {
    if let Ok(port) = text.trim_start_matches(':').parse::<u16>()
        && text.parse::<IpAddr>().is_err()
    {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text.to_socket_addrs().or_else(|_| (text, usual).to_socket_addrs()).ok();
    found.and_then(|found| found.min_by_key(SocketAddr::is_ipv6)).ok_or_else(|| {
        Error::usage(format!("{text:?} is not an address to listen on")).hint("write it like `127.0.0.1:50050`")
    })
}
