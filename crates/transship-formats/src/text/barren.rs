//! The documents that have nothing at the path of the rows.

use std::collections::BTreeSet;
use std::fmt::Display;

use parking_lot::Mutex;
use transship_core::{Notice, Split, names};

use super::TextFile;

#[derive(Default)]
pub struct Barren(pub Mutex<BTreeSet<usize>>);

impl Barren {
    pub fn note(&self, split: &Split, has_rows: bool) {
        if !has_rows && split.start == 0 && split.end.is_none() {
            self.0.lock().insert(split.piece);
        }
    }

    pub fn notice(&self, files: &[TextFile], path: impl Display) -> Option<Notice> {
        let names: Vec<&str> = self.0.lock().iter().map(|piece| files[*piece].input.name.as_str()).collect();
        (!names.is_empty())
            .then(|| Notice::warning(format!("there are no rows at {path} in {}", names::listed(&names))))
    }
}
