//! What the tests share.

mod mariadb;
pub mod place;
pub mod read;
mod sandbox;
mod server;

use std::path::{Path, PathBuf};

pub use mariadb::MariaDb;
pub use sandbox::{Outcome, Sandbox};
pub use server::Database;

/// A file or folder of the public data sets, which are not part of the repository.
pub fn data(name: &str) -> PathBuf {
    // From the crate's folder, where Cargo runs tests. A path fixed at build time could be another checkout's.
    let beside = || PathBuf::from("../../../shared/data");
    let path = std::env::var_os("TRANSSHIP_TEST_DATA").map_or_else(beside, PathBuf::from).join(name);
    path.canonicalize().unwrap_or_else(|_| panic!("{} is missing; set TRANSSHIP_TEST_DATA", path.display()))
}

/// The names in a folder, sorted.
pub fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    sorted(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect())
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// Checks every item, so that one failure does not hide the next. Each failure prints its own message.
#[track_caller]
pub fn check_each<N: ToString, T>(items: impl IntoIterator<Item = (N, T)>, check: impl Fn(&str, T)) {
    let (mut count, mut failed) = (0, Vec::new());
    for (name, item) in items {
        let name = name.to_string();
        count += 1;
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&name, item))).is_err() {
            eprintln!("^ in {name}");
            failed.push(name);
        }
    }
    assert!(count > 0, "there is nothing to check");
    assert!(failed.is_empty(), "{} of {count} failed: {failed:?}", failed.len());
}

/// Like `assert_eq!`, but shows only the first difference of two long lists.
#[track_caller]
pub fn assert_same<T: PartialEq + std::fmt::Debug>(found: &[T], wanted: &[T]) {
    if let Some(at) = found.iter().zip(wanted).position(|(found, wanted)| found != wanted) {
        panic!(
            "row {at} differs\n found: {:.600}\nwanted: {:.600}",
            format!("{:?}", found[at]),
            format!("{:?}", wanted[at])
        );
    }
    assert_eq!(found.len(), wanted.len(), "the number of rows differs");
}
