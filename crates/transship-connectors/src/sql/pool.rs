//! The cap on a database's connections.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::{Condvar, Mutex};

use crate::Connection;

/// What a connection's options allow.
pub fn cap(connection: &Connection) -> usize {
    connection.max_connections.map_or(usize::MAX, usize::from)
}

/// Things that are lent to one thread at a time: connections, or the right to have one.
pub struct Pool<T> {
    idle: Mutex<Vec<T>>,
    returned: Condvar,
    waiting: AtomicUsize,
}

/// No run has more threads than this, so a higher cap is none.
const MOST_SEATS: usize = 1024;

impl<T: Default> Pool<T> {
    /// Seats that are empty at first. The one that was used last is lent first, so few are ever filled.
    pub fn of_seats(count: usize) -> Self {
        Self::new(std::iter::repeat_with(T::default).take(count.clamp(1, MOST_SEATS)).collect())
    }
}

impl<T> Pool<T> {
    pub fn new(items: Vec<T>) -> Self {
        Self { idle: Mutex::new(items), returned: Condvar::new(), waiting: AtomicUsize::new(0) }
    }

    /// Waits until one is free.
    pub fn take(&self) -> Lease<'_, T> {
        let mut idle = self.idle.lock();
        loop {
            if let Some(item) = idle.pop() {
                return Lease { pool: self, item: vec![item] };
            }
            self.waiting.fetch_add(1, Relaxed);
            self.returned.wait(&mut idle);
            self.waiting.fetch_sub(1, Relaxed);
        }
    }

    pub fn is_awaited(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }
}

pub struct Lease<'a, T> {
    pool: &'a Pool<T>,
    /// Exactly one, in a form that can be moved out on dropping.
    item: Vec<T>,
}

impl<T> Deref for Lease<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item[0]
    }
}

impl<T> DerefMut for Lease<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.item[0]
    }
}

impl<T> Drop for Lease<'_, T> {
    fn drop(&mut self) {
        self.pool.idle.lock().append(&mut self.item);
        self.pool.returned.notify_one();
    }
}
