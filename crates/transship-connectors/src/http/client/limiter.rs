//! Decides when a request may leave.
//!
//! A server counts a request at some instant between its leaving and its answer. So each holds its place in the rate's
//! window until a window after the answer, and no delay on the way can crowd them. Most of the time that even the
//! quickest answer takes is taken off, since it delays all requests alike.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use url::Origin;

use super::reply::{clock, date, header};
use crate::http::Rate;

/// The first request waits for one gap, or for this long, since another process may just have sent one.
const FIRST_WAIT: Duration = Duration::from_secs(2);
/// The quickest of fewer answers may itself have been held up on its way there.
const LEAST_TIMED: u64 = 5;
pub const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
/// What a 429 adds to the time between requests, at first and at most. Each success takes a little of it back.
const EXTRA_GAP: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(100)];

pub struct Limiter {
    rate: Option<Rate>,
    concurrency: usize,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// Requests whose reply is not yet read, and those of them that have no answer.
    open: usize,
    unanswered: usize,
    /// When the answers of the last window came.
    answers: VecDeque<Instant>,
    next: Instant,
    extra_gap: Duration,
    slowed: Instant,
    /// Requests that left before it had to connect first, so only those after it are timed.
    first_answer: Option<Instant>,
    timed: u64,
    quickest: Duration,
}

impl State {
    /// How long an answer keeps its place.
    fn hold(&self, window: Duration) -> Duration {
        match self.timed {
            ..LEAST_TIMED => window,
            _ => window.saturating_sub(self.quickest.mul_f32(0.9).saturating_sub(Duration::from_millis(1))),
        }
    }
}

pub struct Permit {
    limiter: Arc<Limiter>,
    left: Instant,
    is_answered: bool,
}

fn seconds(count: f64) -> Duration {
    Duration::from_secs_f64(count.clamp(0.0, 1e9))
}

/// How long the server asks to be left alone: by `Retry-After`, or because it says that the allowance is used up.
pub fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let number = |name: &str| header(headers, name)?.parse::<f64>().ok().filter(|number| number.is_finite());
    let until = |epoch: f64| seconds(epoch - clock(headers).timestamp() as f64);
    let dated = || header(headers, "retry-after").and_then(date).map(|time| until(time.timestamp() as f64));
    let reset = |prefix: &str| {
        number(&format!("{prefix}-remaining")).filter(|remaining| *remaining <= 0.0)?;
        Some(match number(&format!("{prefix}-reset"))? {
            millis @ 1e12.. => until(millis / 1000.0),
            epoch @ 1e9.. => until(epoch),
            count => seconds(count),
        })
    };
    number("retry-after").map(seconds).or_else(dated).or_else(|| reset("x-ratelimit")).or_else(|| reset("ratelimit"))
}

impl Limiter {
    /// Connections to one origin with the same limits share them, in all the steps of a process.
    pub fn shared(origin: Origin, rate: Option<Rate>, concurrency: usize) -> Arc<Self> {
        type Key = (Origin, Option<Rate>, usize);
        static ALL: LazyLock<Mutex<HashMap<Key, Arc<Limiter>>>> = LazyLock::new(Mutex::default);
        let (now, extra_gap) = (Instant::now(), Duration::ZERO);
        let next = now + rate.map_or(Duration::ZERO, |rate| (rate.window / rate.requests).min(FIRST_WAIT));
        let state = State {
            open: 0,
            unanswered: 0,
            answers: VecDeque::new(),
            next,
            extra_gap,
            slowed: now,
            first_answer: None,
            timed: 0,
            quickest: Duration::MAX,
        };
        let new = Self { rate, concurrency, state: Mutex::new(state), changed: Condvar::new() };
        ALL.lock().entry((origin, rate, concurrency)).or_insert(Arc::new(new)).clone()
    }

    /// Waits for a turn. Turns are evenly spaced, since some servers allow no burst.
    pub fn admit(self: &Arc<Self>) -> Permit {
        let Rate { requests, window } = self.rate.unwrap_or(Rate { requests: u32::MAX, window: Duration::ZERO });
        let mut state = self.state.lock();
        loop {
            let (now, hold) = (Instant::now(), state.hold(window));
            while state.answers.pop_front_if(|answer| *answer + hold <= now).is_some() {}
            let is_full = state.unanswered + state.answers.len() >= requests as usize;
            let turn = if is_full { state.answers.front().map(|first| *first + hold) } else { Some(state.next) };
            match turn.filter(|_| state.open < self.concurrency) {
                None => self.changed.wait(&mut state),
                Some(turn) if turn > now => _ = self.changed.wait_until(&mut state, turn),
                Some(_) => {
                    let gap = window / requests + state.extra_gap;
                    // Waking a little late must not lower the rate.
                    let is_on_time = now - state.next < (gap / 4).max(Duration::from_millis(2));
                    state.next = if is_on_time { state.next } else { now } + gap;
                    (state.open, state.unanswered) = (state.open + 1, state.unanswered + 1);
                    return Permit { limiter: self.clone(), left: now, is_answered: false };
                }
            }
        }
    }
}

impl Permit {
    pub fn answered(&mut self, status: StatusCode, headers: &HeaderMap) {
        let (now, asked) = (Instant::now(), asked_wait(headers).filter(|wait| *wait <= LONGEST_WAIT));
        let mut state = self.limiter.state.lock();
        self.is_answered = true;
        state.unanswered -= 1;
        if *state.first_answer.get_or_insert(now) < self.left {
            (state.quickest, state.timed) = (state.quickest.min(now - self.left), state.timed + 1);
        }
        state.answers.push_back(now);
        // With a success, `Retry-After` is about that one resource.
        if let Some(wait) = asked.filter(|_| status.as_u16() >= 400 || !headers.contains_key("retry-after")) {
            state.next = state.next.max(now + wait);
        }
        if status != StatusCode::TOO_MANY_REQUESTS {
            state.extra_gap = state.extra_gap.mul_f32(0.97);
        } else if self.left >= state.slowed {
            // Requests that left together and are refused together count once.
            (state.extra_gap, state.slowed) = (state.extra_gap.mul_f32(1.5).clamp(EXTRA_GAP[0], EXTRA_GAP[1]), now);
        }
        if self.limiter.rate.is_some() {
            self.limiter.changed.notify_all();
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.limiter.state.lock();
        state.open -= 1;
        if !self.is_answered {
            state.unanswered -= 1;
            state.answers.push_back(Instant::now());
        }
        self.limiter.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_first_request_keeps_its_place_for_a_whole_window() {
        let (origin, window) = (url::Url::parse("https://example.com").unwrap().origin(), Duration::from_millis(50));
        let limiter = Limiter::shared(origin, Some(Rate { requests: 1, window }), 1);
        let mut first = limiter.admit();
        std::thread::sleep(window);
        let arrived = Instant::now();
        first.answered(StatusCode::OK, &HeaderMap::new());
        drop(first);
        assert!(limiter.admit().left >= arrived + window);
    }
}
