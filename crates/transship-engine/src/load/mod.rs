//! What surrounds a load: its approval, its reconciliation and its undoing.

pub mod approval;
