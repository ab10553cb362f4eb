//! The messages that may be committed without the broker knowing it. They are the position, since a queue has no offsets.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use transship_core::Position;

const FORMAT: &str = "1:";

#[derive(Default)]
pub struct Doubts {
    /// Committed under an earlier connection.
    earlier: HashSet<u64>,
    /// Delivered since the last acknowledgement, each with whether it has an id of its own.
    open: Vec<(u64, bool)>,
    seen: HashSet<u64>,
    /// Once two messages without ids were alike, a likeness no longer shows a redelivery.
    has_twins: bool,
}

impl Doubts {
    pub fn after(position: Option<&Position>) -> Self {
        let bytes =
            position.and_then(|position| STANDARD.decode(position.0.strip_prefix(FORMAT)?).ok()).unwrap_or_default();
        Self { earlier: bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect(), ..Self::default() }
    }

    /// Says whether the message is yet to be committed.
    pub fn admit(&mut self, hash: u64, has_id: bool, is_redelivered: bool) -> bool {
        // What went back into a queue is ahead of all that is new.
        if !is_redelivered {
            self.earlier.clear();
        }
        self.open.push((hash, has_id));
        self.has_twins |= !has_id && !self.seen.insert(hash);
        !self.earlier.remove(&hash)
    }

    fn all(&self) -> impl Iterator<Item = u64> {
        let open = self.open.iter().filter(|(_, has_id)| *has_id || !self.has_twins);
        self.earlier.iter().copied().chain(open.map(|(hash, _)| *hash))
    }

    pub fn position(&self) -> Position {
        Position(FORMAT.to_owned() + &STANDARD.encode(self.all().flat_map(u64::to_le_bytes).collect::<Vec<_>>()))
    }

    pub fn acknowledged(&mut self) {
        self.open.clear();
        if self.seen.len() > 50_000 {
            self.seen.clear();
        }
    }

    /// All that is open will be delivered again.
    pub fn disconnected(&mut self) {
        *self = Self { earlier: self.all().collect(), has_twins: self.has_twins, ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_a_crash(delivered: &[(u64, bool)]) -> Doubts {
        let mut doubts = Doubts::default();
        assert!(delivered.iter().all(|(hash, has_id)| doubts.admit(*hash, *has_id, false)));
        Doubts::after(Some(&doubts.position()))
    }

    #[test]
    fn only_a_redelivery_of_what_was_committed_is_dropped() {
        let mut doubts = after_a_crash(&[(1, false), (2, true), (3, false)]);
        let admitted = [(1, true), (1, true), (2, true), (4, true), (3, false)]
            .map(|(hash, again)| doubts.admit(hash, false, again));
        assert_eq!(admitted, [false, true, false, true, true]);
    }

    #[test]
    fn messages_without_ids_are_all_kept_where_some_are_alike() {
        let mut doubts = after_a_crash(&[(1, false), (1, false), (2, true)]);
        assert_eq!([doubts.admit(1, false, true), doubts.admit(2, true, true)], [true, false]);
    }
}
