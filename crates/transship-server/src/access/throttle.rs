//! Slows the guessing of passwords. Its memory is fixed, and it treats names that exist and names that do not alike.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::time::Instant;

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::request::Parts;
use parking_lot::Mutex;

use crate::app::App;
use crate::problem::{Problem, Reply};

const SLOTS: usize = 1 << 15;

/// So many failures pass at once, and then one in each period.
struct Allowance {
    burst: u64,
    period_seconds: u64,
}

/// For a name from one address, for a name, and for an address. The first is the tightest, so that one guesser does not
/// lock the name's owner out.
const ALLOWANCES: [Allowance; 3] = [
    Allowance { burst: 5, period_seconds: 60 },
    Allowance { burst: 30, period_seconds: 20 },
    Allowance { burst: 50, period_seconds: 2 },
];

pub struct Throttle {
    /// For each allowance and slot, the second at which its failures will have been forgiven. Keys may share a slot,
    /// but nobody can tell which do.
    forgiven_at: Mutex<Vec<u64>>,
    hasher: RandomState,
    started: Instant,
}

/// An attempt, which counts as failed unless it is refunded.
pub struct Charge([usize; 3]);

impl Default for Throttle {
    fn default() -> Self {
        let forgiven_at = Mutex::new(vec![0; SLOTS * ALLOWANCES.len()]);
        Self { forgiven_at, hasher: RandomState::new(), started: Instant::now() }
    }
}

impl Throttle {
    pub fn charge(&self, name: &str, peer: Peer) -> Reply<Charge> {
        let (network, now) = (peer.network(), self.started.elapsed().as_secs());
        let hashes = [self.hasher.hash_one((name, network)), self.hasher.hash_one(name), self.hasher.hash_one(network)];
        let slots: [usize; 3] = std::array::from_fn(|at| at * SLOTS + hashes[at] as usize % SLOTS);
        let mut forgiven_at = self.forgiven_at.lock();
        let wait = |(slot, allowance): (&usize, &Allowance)| {
            forgiven_at[*slot].saturating_sub(now + (allowance.burst - 1) * allowance.period_seconds)
        };
        if let Some(seconds @ 1..) = slots.iter().zip(&ALLOWANCES).map(wait).max() {
            return Err(Problem::too_often("there have been too many wrong passwords", seconds));
        }
        for (slot, allowance) in slots.iter().zip(&ALLOWANCES) {
            forgiven_at[*slot] = forgiven_at[*slot].max(now) + allowance.period_seconds;
        }
        Ok(Charge(slots))
    }

    pub fn refund(&self, Charge(slots): Charge) {
        let mut forgiven_at = self.forgiven_at.lock();
        for (slot, allowance) in slots.iter().zip(&ALLOWANCES) {
            forgiven_at[*slot] = forgiven_at[*slot].saturating_sub(allowance.period_seconds);
        }
    }
}

/// The client's address. Behind a proxy, it is the last one in `X-Forwarded-For`, which the proxy itself has added.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

impl Peer {
    /// One subscriber has a whole /64.
    fn network(self) -> IpAddr {
        match self.0.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        }
    }
}

impl FromRequestParts<App> for Peer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Reply<Self> {
        let forwarded = || {
            let header = parts.headers.get_all("x-forwarded-for").iter().next_back()?.to_str().ok()?;
            let last = header.rsplit(',').next()?.trim();
            last.parse::<IpAddr>().ok().or_else(|| last.parse::<SocketAddr>().ok().map(|socket| socket.ip()))
        };
        let direct = parts.extensions.get::<ConnectInfo<SocketAddr>>().map(|info| info.0.ip());
        app.options.behind_proxy.then(forwarded).flatten().or(direct).map(Self).ok_or_else(Problem::fault)
    }
}
