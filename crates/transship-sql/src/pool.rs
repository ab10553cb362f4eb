//! Shares out a query's memory.
//!
//! In DataFusion's own pools, the merge of one sort takes all that is free, and the next sort fails for want of it.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

#[derive(Debug, Default)]
pub struct Pool {
    bytes: usize,
    /// How many operators have started that spill. One that has read its input still merges, so this never falls.
    sharers: AtomicUsize,
    /// What the operators hold that cannot spill, by [`cost`].
    pinned: AtomicUsize,
}

enum Role {
    /// Spills, or merges fewer files at once, when it is refused.
    Shares,
    /// Holds batches on their way to another thread.
    Queues,
    Pins,
}

fn role(consumer: &MemoryConsumer) -> Role {
    match consumer.name() {
        name if name.starts_with("ExternalSorterMerge") => Role::Shares,
        _ if !consumer.can_spill() => Role::Pins,
        name if name.starts_with("Repartition") => Role::Queues,
        _ => Role::Shares,
    }
}

/// The bytes that a reservation stands for. Only a sort also reserves for the copies that it makes.
fn cost(consumer: &MemoryConsumer, bytes: usize) -> usize {
    match consumer.name() {
        name if name.contains("Sort") => bytes,
        name if name.contains("Aggregate") => bytes.saturating_mul(3),
        _ => bytes.saturating_mul(2),
    }
}

impl Pool {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, ..Self::default() }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} bytes", self.bytes)
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "shares"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        if consumer.can_spill() && matches!(role(consumer), Role::Shares) {
            self.sharers.fetch_add(1, Relaxed);
        }
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        if let Role::Pins = role(reservation.consumer()) {
            self.pinned.fetch_add(cost(reservation.consumer(), bytes), Relaxed);
        }
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        if let Role::Pins = role(reservation.consumer()) {
            self.pinned.fetch_sub(cost(reservation.consumer(), bytes), Relaxed);
        }
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let (consumer, pinned, sharers) =
            (reservation.consumer(), self.pinned.load(Relaxed), self.sharers.load(Relaxed));
        let held = cost(consumer, reservation.size());
        let (held, limit) = match role(consumer) {
            Role::Shares => (held, self.bytes.saturating_sub(pinned).max(self.bytes / 3) / sharers.max(1)),
            Role::Queues => (held, self.bytes / 16),
            // A join's copy is gone before any row is written, so it may use the writer's room.
            Role::Pins => (pinned, self.bytes.saturating_mul(2)),
        };
        if held.saturating_add(cost(consumer, bytes)) > limit {
            return resources_err!("{} holds {held} bytes, and {bytes} more would pass {limit}", consumer.name());
        }
        self.grow(reservation, bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.pinned.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.bytes)
    }
}
