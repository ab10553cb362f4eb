//! A service's token, and its limit on the requests in every sliding second.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

const WINDOW: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default, Serialize)]
pub struct Traffic {
    requests: u64,
    /// Those that were over the limit.
    refused: u64,
    most_in_a_second: usize,
    /// From the first to the last.
    seconds: f64,
}

#[derive(Default)]
struct Arrivals {
    first: Option<Instant>,
    latest: VecDeque<Instant>,
    traffic: Traffic,
}

pub struct Gate {
    pub authorization: String,
    limit: Option<usize>,
    arrivals: Mutex<Arrivals>,
}

impl Gate {
    pub fn new(token: &str, limit: Option<usize>) -> Self {
        Self { authorization: format!("Bearer {token}"), limit, arrivals: Mutex::default() }
    }

    /// A refused request counts too.
    pub fn admits(&self) -> bool {
        let Arrivals { first, latest, traffic } = &mut *self.arrivals.lock();
        let now = Instant::now();
        latest.drain(..latest.partition_point(|arrival| now - *arrival >= WINDOW));
        latest.push_back(now);
        traffic.requests += 1;
        traffic.most_in_a_second = traffic.most_in_a_second.max(latest.len());
        traffic.seconds = (now - *first.get_or_insert(now)).as_secs_f64();
        if self.limit.is_some_and(|limit| latest.len() > limit) {
            traffic.refused += 1;
            return false;
        }
        true
    }

    pub fn traffic(&self) -> Traffic {
        self.arrivals.lock().traffic
    }
}
