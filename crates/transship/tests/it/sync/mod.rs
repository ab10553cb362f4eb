//! Keeping a destination in step: cursors, rejects, verification, and runs that are killed.

mod cursors;
mod files;
#[cfg(debug_assertions)]
mod kill;
mod postgres;
mod rejects;
mod verify;

use crate::support::{Sandbox, sorted};

/// The rows of a place as sorted CSV lines, without the header.
#[track_caller]
pub fn rows(sandbox: &Sandbox, from: &str) -> Vec<String> {
    sorted(sandbox.copy(&format!("{from} - --format csv")).stdout.lines().skip(1).map(str::to_owned).collect())
}

/// Runs a command, and gives what its first stream read, wrote and rejected.
#[track_caller]
pub fn counts(sandbox: &Sandbox, command: &str) -> [u64; 3] {
    let outcome = sandbox.run(&format!("transship {command} --json"));
    assert!([0, 3].contains(&outcome.code), "{outcome}");
    let counts = ["read", "written", "rejected"].map(|count| outcome.report()["streams"][0][count].as_u64().unwrap());
    assert_eq!(outcome.code == 3, counts[2] > 0, "{outcome}");
    counts
}

/// A project with one pipeline, of one step called `load`.
pub fn project(step: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    set_step(&sandbox, step);
    sandbox
}

pub fn set_step(sandbox: &Sandbox, step: &str) {
    sandbox.write("transship.yaml", format!("pipelines:\n  sync:\n    steps:\n      load: {step}\n"));
}

pub fn sqlite(sandbox: &Sandbox, file: &str, sql: &str) {
    rusqlite::Connection::open(sandbox.path(file)).unwrap().execute_batch(sql).unwrap();
}
