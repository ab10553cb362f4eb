//! A queue between two threads, bounded in bytes.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::{Error, Result};

struct Shared<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
    limit: usize,
}

struct State<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
    closed: bool,
}

/// One end of a queue. Dropping either end closes it; what was sent can still be received.
pub struct End<T>(Arc<Shared<T>>);

/// Both ends of a queue that holds `limit` bytes, or a single item of any size.
pub fn bounded<T>(limit: usize) -> (End<T>, End<T>) {
    let state = Mutex::new(State { items: VecDeque::new(), bytes: 0, closed: false });
    let shared = Arc::new(Shared { state, changed: Condvar::new(), limit });
    (End(shared.clone()), End(shared))
}

impl<T> End<T> {
    /// Waits for room.
    pub fn send(&self, item: T, bytes: usize) -> Result<()> {
        let mut state = self.0.state.lock();
        let full =
            |state: &mut State<T>| !state.closed && !state.items.is_empty() && state.bytes + bytes > self.0.limit;
        self.0.changed.wait_while(&mut state, full);
        if state.closed {
            return Err(Error::cancelled());
        }
        state.bytes += bytes;
        state.items.push_back((item, bytes));
        self.0.changed.notify_all();
        Ok(())
    }

    /// Waits for an item. `None` once the queue is closed and empty.
    pub fn receive(&self) -> Option<T> {
        let mut state = self.0.state.lock();
        self.0.changed.wait_while(&mut state, |state| !state.closed && state.items.is_empty());
        let (item, bytes) = state.items.pop_front()?;
        state.bytes -= bytes;
        self.0.changed.notify_all();
        Some(item)
    }
}

impl<T> Drop for End<T> {
    fn drop(&mut self) {
        self.0.state.lock().closed = true;
        self.0.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn never_holds_more_than_its_limit_but_passes_an_oversized_item() {
        let (sender, receiver) = bounded(10);
        let producer = std::thread::spawn(move || [4, 4, 4, 50, 4].map(|bytes| sender.send(bytes, bytes).unwrap()));
        let mut received = Vec::new();
        while let Some(item) = receiver.receive() {
            let state = receiver.0.state.lock();
            assert!(state.bytes <= 10 || state.items.len() == 1);
            received.push(item);
        }
        producer.join().unwrap();
        assert_eq!(received, [4, 4, 4, 50, 4]);
    }
}
