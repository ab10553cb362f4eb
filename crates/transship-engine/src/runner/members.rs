//! Takes the members of objects that a catalog leaves out from the records.

use std::collections::HashSet;

use transship_core::{Error, Result};
use transship_formats::singer::{Verdict, prune, record_start};

/// For each stream that has any, how its records start, and the members' paths as [`prune`] spells them.
#[derive(Default)]
pub struct LeftOut(Vec<(Vec<u8>, HashSet<Vec<u8>>)>);

impl LeftOut {
    pub fn add(&mut self, stream: &str, paths: &[Vec<&str>]) {
        let spelt = paths.iter().map(|path| format!("\0record\0{}", path.join("\0")).into_bytes());
        self.0.extend((!paths.is_empty()).then(|| (record_start(stream), spelt.collect())));
    }

    /// `lines` are one stream's records, perhaps after a SCHEMA. `None` if that stream loses nothing.
    pub fn taken_from(&self, lines: &[u8]) -> Result<Option<Vec<u8>>> {
        let messages = || lines.split_inclusive(|byte| *byte == b'\n');
        let found = self.0.iter().find(|(start, _)| messages().take(2).any(|line| line.starts_with(start)));
        let (Some((_, paths)), mut kept) = (found, Vec::new()) else { return Ok(None) };
        for line in messages() {
            let mut judge =
                |path: &[u8]| Verdict { is_kept: !paths.contains(path), looks_inside: !paths.contains(path) };
            prune(line, &mut judge, &mut kept)
                .ok_or_else(|| Error::data("a record is nested too deeply to select in"))?;
            kept.push(b'\n');
        }
        Ok(Some(kept))
    }
}
