//! Keeps a link in a row from reaching this machine or its network.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use ipnet::IpNet;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use serde::Deserialize;
use transship_core::{Error, Result};
use url::{Host, Origin, Url};

/// A host that links may lead to, though it is private.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub enum Allowed {
    Name(String),
    Range(IpNet),
}

impl TryFrom<String> for Allowed {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match (text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)), Host::parse(&text)) {
            (Ok(range), _) => Ok(Self::Range(range)),
            (_, Ok(Host::Domain(name))) if !name.contains('*') => Ok(Self::Name(name)),
            _ => Err("it takes host names, addresses, or ranges such as 10.1.0.0/16, without a port"),
        }
    }
}

fn is_private(address: IpAddr) -> bool {
    let within = |high: u16, low: u16| is_private(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into());
    match address {
        IpAddr::V4(address) => {
            let is_reserved =
                matches!(address.octets(), [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
            is_reserved || address.is_private() || address.is_loopback() || address.is_link_local()
        }
        IpAddr::V6(address) => match address.segments() {
            // These carry an IPv4 address: mapped, through NAT64, and through 6to4.
            [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                within(high, low)
            }
            [first, ..] => !(0x2000..0x4000).contains(&first),
        },
    }
}

/// Refuses the first of `addresses` that is private and not allowed.
fn judge(allowed: &[Allowed], host: &str, mut addresses: impl Iterator<Item = IpAddr>) -> Result<()> {
    let is_allowed = |address: &IpAddr| {
        allowed.iter().any(|own| matches!(own, Allowed::Range(range) if range.contains(&address.to_canonical())))
    };
    match addresses.find(|address| is_private(*address) && !is_allowed(address)) {
        Some(_) => Err(Error::data(format!(
            "the link leads to {host}, a private or link-local address that `allow` does not list"
        ))),
        None => Ok(()),
    }
}

pub struct Guard {
    own: Vec<Host>,
    allowed: Arc<[Allowed]>,
    /// The verdict on each name that a link has led to.
    judged: Mutex<HashMap<String, Result<()>>>,
}

impl Guard {
    pub fn new(origins: &[Origin], allowed: &[Allowed]) -> Self {
        let host = |origin: &Origin| if let Origin::Tuple(_, host, _) = origin { Some(host.clone()) } else { None };
        Self { own: origins.iter().filter_map(host).collect(), allowed: allowed.into(), judged: Mutex::default() }
    }

    /// A name is looked up here too, since a proxy would look it up out of our sight.
    pub fn check(&self, url: &Url) -> Result<()> {
        let Some(host) = url.host().map(|host| host.to_owned()).filter(|host| !self.own.contains(host)) else {
            return Ok(());
        };
        let literal = |address: IpAddr| judge(&self.allowed, &address.to_string(), [address].into_iter());
        let name = match host {
            Host::Ipv4(address) => return literal(address.into()),
            Host::Ipv6(address) => return literal(address.into()),
            Host::Domain(name) => name,
        };
        if self.allowed.iter().any(|own| matches!(own, Allowed::Name(own) if *own == name)) {
            return Ok(());
        }
        let judge = |name: &String| {
            let found = (name.as_str(), 0).to_socket_addrs().into_iter().flatten();
            judge(&self.allowed, name, found.map(|address| address.ip()))
        };
        self.judged.lock().entry(name).or_insert_with_key(judge).clone()
    }
}

impl Resolve for Guard {
    /// Judges the very addresses that are connected to, as a name may answer otherwise the second time. A name that no
    /// link has led to is a proxy's, or the connection's own.
    fn resolve(&self, name: Name) -> Resolving {
        let allowed = self.judged.lock().contains_key(name.as_str()).then(|| self.allowed.clone());
        Box::pin(async move {
            let found: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            allowed.iter().try_for_each(|allowed| judge(allowed, name.as_str(), found.iter().map(SocketAddr::ip)))?;
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(guard: &Guard, host: &str) -> bool {
        guard.check(&Url::parse(&format!("http://{host}/file")).unwrap()).is_ok()
    }

    #[test]
    fn private_addresses_are_known_in_every_spelling() {
        let guard = Guard::new(&[], &[]);
        let private = "10.0.0.1 172.31.0.1 192.168.0.1 127.0.0.2 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 2130706434 \
                       0x7f.2 0177.0.0.2 [::] [::1] [::ffff:10.0.0.1] [64:ff9b::a00:1] [2002:a00:1::] [fe80::1] [fd00::1]";
        assert_eq!(private.split(' ').find(|host| passes(&guard, host)), None);
        let public = "192.0.2.1 172.32.0.1 100.128.0.1 [2001:db8::1] [::ffff:192.0.2.1] [64:ff9b::c000:201]";
        assert_eq!(public.split(' ').find(|host| !passes(&guard, host)), None);
    }

    #[test]
    fn only_the_own_host_and_what_is_listed_pass() {
        let own = Url::parse("https://10.0.0.1:8443/v1/").unwrap().origin();
        let guard = Guard::new(&[own], &["10.1.0.0/16", "fd00::1"].map(|own| own.to_owned().try_into().unwrap()));
        let hosts = ["10.0.0.1:80", "10.1.2.3", "[::ffff:10.1.2.3]", "[fd00::1]", "10.0.0.2", "[fd00::2]"];
        assert_eq!(hosts.map(|host| passes(&guard, host)), [true, true, true, true, false, false]);
    }

    #[test]
    fn a_name_that_turns_private_is_not_connected_to() {
        let (guard, runtime) = (Guard::new(&[], &[]), tokio::runtime::Builder::new_current_thread().build().unwrap());
        let resolves = || runtime.block_on(guard.resolve("localhost".parse().unwrap())).is_ok();
        assert!(resolves());
        guard.judged.lock().insert("localhost".to_owned(), Ok(()));
        assert!(!resolves());
    }
}
