//! Chooses small files to fold into one, so that frequent small commits do not pile them up.
//!
//! Only the last files of a partition are folded, since the new file's name sorts last. A file is folded once those
//! after it have twice its rows, so each row is written again a logarithmic number of times.

use std::path::Path;

use indexmap::IndexMap;

use crate::files::listing::DataFile;

/// A partition is left alone until it ends in this many small files.
const MANY_FILES: usize = 8;
const SMALL_BYTES: u64 = 16 << 20;
/// The most that one commit folds. The next goes on.
const BUDGET_BYTES: u64 = 128 << 20;

/// The first of the files, given by their rows, to fold together with all after it.
fn first_to_fold(rows: &[u64]) -> Option<usize> {
    let mut later: u64 = rows.iter().sum();
    let is_outgrown = |own: &u64| {
        later -= own;
        own * 2 <= later
    };
    rows.iter().position(is_outgrown).filter(|_| rows.len() >= MANY_FILES)
}

/// Groups of places in `files`, which are in the order of their names. None has more than `file_bytes`.
pub fn groups(files: &[DataFile], file_bytes: u64) -> Vec<Vec<usize>> {
    let mut tails: IndexMap<&Path, Vec<(usize, u64)>> = IndexMap::new();
    for (index, file) in files.iter().enumerate() {
        let tail = tails.entry(file.partition_folder()).or_default();
        match file.written.as_ref().filter(|written| written.bytes < SMALL_BYTES) {
            Some(written) => tail.push((index, written.rows())),
            None => tail.clear(),
        }
    }
    let mut budget = BUDGET_BYTES;
    let group = |tail: Vec<(usize, u64)>| {
        let mut left = budget.min(file_bytes);
        let fits =
            |(index, _): &&(usize, u64)| left.checked_sub(files[*index].size()).map(|rest| left = rest).is_some();
        let (mut places, rows): (Vec<usize>, Vec<u64>) =
            tail[tail.len() - tail.iter().rev().take_while(fits).count()..].iter().copied().unzip();
        let group = places.split_off(first_to_fold(&rows)?);
        budget -= group.iter().map(|index| files[*index].size()).sum::<u64>();
        Some(group)
    };
    tails.into_values().filter_map(group).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_stay_few_and_rows_are_seldom_written_again() {
        let (mut files, mut rewritten) = (Vec::new(), 0);
        for commit in 1..=100_000 {
            if let Some(first) = first_to_fold(&files) {
                let folded: u64 = files.drain(first..).sum();
                files.push(folded);
                rewritten += folded;
            }
            files.push(1);
            assert!(files.len() <= if commit <= 100 { 10 } else { 24 }, "{files:?}");
        }
        assert!(rewritten <= 11 * 100_000, "{rewritten}");
    }
}
