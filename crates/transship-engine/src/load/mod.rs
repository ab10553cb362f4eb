//! What surrounds a load: its approval, its delivery to an API, its reconciliation and its undoing.

pub mod approval;
pub mod delivery;
pub mod notes;
mod page;
pub mod reconciliation;
pub mod undo;
pub mod verification;
mod workbook;
